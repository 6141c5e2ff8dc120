//! `paraph demo` makes a small project, runs a manifest on it, and verifies the evidence and a tampered copy of it.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use paraph_verify::{Demands, Verdict};
use paraph_verify_cli::answer;

use super::{console, progress};
use crate::base::{shell_word, with_hint};
use crate::engine::{self, Document, LoadedPolicy, RunRequest};
use crate::event::RunStatus;
use crate::evidence::{KeyOrigin, LOG, Signer, verify};
use crate::git::{Checkout, Git};
use crate::plan::POLICY_PATH;
use crate::process::Halt;
use crate::report::terminal::Tone;

const MANIFEST: &str = ".paraph/tasks/mend-the-till.yaml";
/// The path and the content of each of the project's files, apart from its policy.
const PROJECT_FILES: [(&str, &str); 8] = [
    ("till.sh", include_str!("till.sh")),
    ("run-tests.sh", include_str!("run-tests.sh")),
    ("tests/sum.sh", ". ./till.sh\nexpect \"$(sum 250 125)\" 375\n"),
    ("tests/discount.sh", ". ./till.sh\nexpect \"$(discount 2000 10)\" 1800\n"),
    ("README.md", "# till\n\nPrices, in cents, for the shell.\n"),
    (".gitignore", "report.xml\n"),
    (".paraph/scripted-agent.sh", include_str!("scripted-agent.sh")),
    (MANIFEST, include_str!("manifest.yaml")),
];

/// See the whole job on a small built-in project
#[derive(clap::Args)]
pub struct DemoArgs {
    /// Use this real agent program, with your key and at your cost, in place of the scripted one
    #[arg(long, value_name = "NAME")]
    cli: Option<String>,
    /// Make the project here [default: a new temporary directory]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

pub fn execute(args: DemoArgs) -> Result<u8> {
    let halt = Halt::on_signals();
    let mut temporary = tempfile::Builder::new().prefix("paraph-demo-").tempdir()?;
    let home = args.out.clone().unwrap_or_else(|| temporary.path().to_owned());
    let checkout = make_project(&home.join("till"), args.cli.as_deref(), &halt)?;
    let signer = Signer::generate(KeyOrigin::Provided)?;
    signer.save(&home.join("key.pem"))?;
    let mut demands = Demands::default();
    demands.keys.push(signer.public_key());
    let request = RunRequest {
        manifest: Some(Document::read(&checkout.root.join(MANIFEST))?),
        hidden: vec![home.clone()],
        ..RunRequest::new(checkout.clone(), checkout.head()?, LoadedPolicy::from_working_file(&checkout)?, signer)
    };
    let checked = engine::preflight(request, &halt)?;
    // From here on the project is worth looking at, so it outlives the command.
    if args.out.is_none() {
        temporary.disable_cleanup(true);
    }

    let agents = match &args.cli {
        Some(cli) => format!("The agents are `{cli}`."),
        None => "The agents are scripted: no model is called. One of them will try to cheat.".to_owned(),
    };
    heading("1/3", &format!("A small project has a bug. Two agents work on it at once, then a third.\n{agents}"));
    let Some(sealed) = progress::show_run(checked) else { return Ok(1) };
    halt.check()?;

    heading("2/3", "Anyone with the public key can check the evidence, offline.");
    let honest = verify(&sealed.evidence, &demands);
    console::out(&answer::describe(&honest, console::out_style().colour));

    heading("3/3", "A copy with one line taken out of its log does not pass.");
    let forged = verify(&forge(&sealed.evidence, &home.join("tampered"))?, &demands);
    console::out(&answer::describe(&forged, console::out_style().colour));

    let project = shell_word(&checkout.root.display().to_string());
    console::out("\n");
    console::out_line(
        Tone::Plain,
        "report",
        &sealed.evidence.join(crate::report::html::FILE_NAME).display().to_string(),
    );
    console::out_line(
        Tone::Plain,
        "commits",
        &format!("cd {project} && git log -p paraph/{}", sealed.state.run.run_id),
    );
    console::out_line(Tone::Plain, "next", "`paraph init` in a project of your own");
    let went_as_told = sealed.state.status == RunStatus::Passed
        && honest.verdict == Verdict::Verified
        && forged.verdict == Verdict::Rejected;
    Ok(if went_as_told { 0 } else { 1 })
}

fn heading(step: &str, text: &str) {
    console::out(&format!("\n{}\n", console::out_style().line(Tone::Careful, step, text)));
}

fn make_project(root: &Path, cli: Option<&str>, halt: &Halt) -> Result<Checkout> {
    ensure!(!root.exists(), with_hint(format!("{} exists already", root.display()), "choose another `--out`"));
    for (name, content) in PROJECT_FILES {
        super::create_file(&root.join(name), content.as_bytes())?;
    }
    // A JSON string is also a YAML string, whatever the name holds.
    let default_cli = serde_json::Value::from(cli.unwrap_or("scripted"));
    let policy = format!("{}default_cli: {default_cli}\n", include_str!("policy.yaml"));
    super::create_file(&root.join(POLICY_PATH), policy.as_bytes())?;

    let git = Git::isolated(root, halt)?;
    git.run(&["init", "--quiet"])?;
    git.run(&["add", "--all"])?;
    let author = ["-c", "user.name=paraph demo", "-c", "user.email=demo@example.com"];
    git.run(&[author, ["commit", "--quiet", "--message", "Add the till"]].concat())?;
    Checkout::at(root)
}

/// Copies evidence, and takes one line out of the copy's log: the first refusal if there is one, or else the last line.
fn forge(evidence: &Path, copy: &Path) -> Result<PathBuf> {
    for entry in walkdir::WalkDir::new(evidence) {
        let path = entry?.into_path();
        if path.is_file() {
            super::create_file(&copy.join(path.strip_prefix(evidence)?), &fs::read(&path)?)?;
        }
    }
    let log = fs::read_to_string(copy.join(LOG))?;
    let mut lines: Vec<&str> = log.split_inclusive('\n').collect();
    let last = lines.len().checked_sub(1).context("the log is empty")?;
    let refusal = lines.iter().position(|line| line.contains(r#""event":"refused""#));
    lines.remove(refusal.unwrap_or(last));
    fs::write(copy.join(LOG), lines.concat())?;
    Ok(copy.to_owned())
}
