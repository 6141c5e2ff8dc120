//! `paraph doctor`

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::{BAD_INPUT, console, run};
use crate::agent;
use crate::base::{describe, hint_of};
use crate::engine::{self, CheckedRequest, Document, RunRequest};
use crate::event::{Event, GateResult, GateStatus, Note, RunStatus};
use crate::evidence::{Blobs, Signer};
use crate::git::{Checkout, remove_tree};
use crate::plan::{POLICY_PATH, Policy};
use crate::process::{Halt, Halted, find_program};
use crate::report::terminal::Tone;

/// Check that a run would start, and that the gates work in the sandbox
#[derive(clap::Args)]
pub struct DoctorArgs {
    /// The manifest to check [default: every one in .paraph/tasks]
    manifest: Option<PathBuf>,
    #[command(flatten)]
    origin: run::Origin,
    /// The key that runs will be signed with [default: PARAPH_SIGNING_KEY, or your own key]
    #[arg(long, value_name = "FILE")]
    signing_key: Option<PathBuf>,
}

#[derive(Default)]
struct Findings {
    problems: usize,
}

impl Findings {
    fn ok(&self, text: &str) {
        console::out(&console::out_style().line(Tone::Good, "ok", text));
    }

    fn note(&self, text: &str) {
        console::out(&console::out_style().line(Tone::Careful, "note", text));
    }

    fn problem(&mut self, text: &str, fix: &str) {
        self.problems += 1;
        console::out(
            &(console::out_style().line(Tone::Bad, "problem", text)
                + &console::out_style().line(Tone::Plain, "fix", fix)),
        );
    }
}

pub fn execute(args: DoctorArgs) -> Result<u8> {
    let halt = Halt::on_signals();
    let mut findings = Findings::default();
    let preflight = |manifest: Option<Document>| {
        let mut request = args.origin.request(Signer::choose(args.signing_key.as_deref())?)?;
        // The evidence of this trial is thrown away, so it is not worth a timestamp.
        request.policy.rules.timestamp_authority = None;
        let hidden = args.signing_key.iter().cloned().collect();
        anyhow::Ok(engine::preflight(RunRequest { manifest, hidden, ..request }, &halt)?)
    };
    let checked = preflight(None)?;
    let (checkout, policy) = (checked.request().checkout.clone(), checked.request().policy.rules.clone());
    let isolation = checked.isolation();
    findings.ok(&format!("repository: {} at {}", checkout.project().display(), checked.request().start.commit.short()));
    findings.ok(&format!("signing key: {}", checked.request().signer.public_key().fingerprint()));
    findings.ok(&format!("sandbox: {} ({})", isolation.backend, isolation.enforced.join(", ")));
    let mut said = checked.request().warnings.clone();
    said.extend(run::unseen_edits(&checkout, None, &halt));
    said.iter().for_each(|warning| findings.note(warning));

    let mut would_start = true;
    for path in args.manifest.clone().map_or_else(|| tasks(&checkout), |path| vec![path]) {
        let name = path.strip_prefix(&checkout.root).unwrap_or(&path).display();
        match run::read_manifest(&path).and_then(|manifest| preflight(Some(manifest))) {
            Ok(checked) => {
                findings.ok(&format!("manifest: {name}"));
                checked
                    .request()
                    .warnings
                    .iter()
                    .filter(|warning| !said.contains(warning))
                    .for_each(|warning| findings.note(warning));
            }
            Err(error) => {
                would_start = false;
                findings.problem(&format!("{name}: {error:#}"), hint_of(&error).unwrap_or("correct the manifest"));
            }
        }
    }
    match agent::check(&policy, policy.default_cli()) {
        Ok(warnings) => {
            findings.ok(&format!("default agent program: {}", policy.default_cli()));
            warnings.iter().for_each(|warning| findings.note(warning));
        }
        Err(error) => {
            findings.note(&format!("only manifests without agents can use the default: {}", describe(&error)))
        }
    }
    if let Some(link) = editable_install(&checkout, &policy) {
        findings.problem(
            &format!("{} is an editable install that points at your checkout, so gates would not test an agent's code", link.display()),
            "install the project in each worktree: `setup: python3 -m venv .venv && .venv/bin/pip install -e . pytest`,\nand call `.venv/bin/pytest` in the gate; or put `PYTHONPATH=src` before the gate's command",
        );
    }
    if policy.gates.is_empty() {
        findings.problem(
            "there is no gate, so nothing is checked and no change can land",
            &format!("run `paraph init`, or add `gates` to {POLICY_PATH}"),
        );
    } else {
        try_gates(checked, &mut findings)?;
    }

    let (tone, word, text) = match findings.problems {
        0 => (Tone::Good, "READY", "`paraph run` will start".to_owned()),
        problems => (Tone::Bad, "NOT READY", crate::report::text::count(problems, "problem")),
    };
    console::out(&format!("\n{}", console::out_style().line(tone, word, &text)));
    Ok(if would_start { u8::from(findings.problems > 0) } else { BAD_INPUT })
}

fn tasks(checkout: &Checkout) -> Vec<PathBuf> {
    let entries = fs::read_dir(checkout.project().join(".paraph/tasks")).into_iter().flatten().flatten();
    let is_yaml = |path: &PathBuf| {
        path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("yaml") || ending.eq_ignore_ascii_case("yml"))
    };
    let mut paths: Vec<PathBuf> = entries.map(|entry| entry.path()).filter(is_yaml).collect();
    paths.sort();
    paths
}

/// A real run of the gates alone, whose evidence is then thrown away.
fn try_gates(checked: CheckedRequest, findings: &mut Findings) -> Result<()> {
    let sealed = checked.run(&|event, _| {
        let what = match event {
            Event::Note(Note::StepStarted(step)) => step.kind.to_string(),
            Event::Note(Note::GateStarted { gate, .. }) => format!("gate {gate}"),
            _ => return,
        };
        console::err(&console::err_style().line(Tone::Plain, "trying", &what));
    })?;
    if let Some(setup) = sealed.state.steps.first().filter(|setup| setup.exit.is_success()) {
        let time = crate::report::text::duration(setup.duration().as_secs_f64());
        findings.ok(&format!("setup took {time}; it runs afresh for each worktree and each round of gates"));
    }
    for gate in sealed.state.result_round().into_iter().flat_map(|round| &round.gates) {
        let log = gate.logs.last().and_then(|log| Blobs::at(&sealed.evidence).get(log).ok()).unwrap_or_default();
        judge(gate, &String::from_utf8_lossy(&log), findings);
    }
    remove_tree(&sealed.evidence);
    match (sealed.state.status, sealed.state.stopped_by) {
        (RunStatus::Interrupted, _) if Halt::signal().is_some() => Err(Halted.into()),
        (_, Some(cause)) => Err(anyhow::anyhow!("the gate round stopped: {cause}")),
        _ => Ok(()),
    }
}

fn judge(gate: &GateResult, log: &str, findings: &mut Findings) {
    let verdict = format!("gate {} {}: {}", gate.gate, gate.status, gate.proof);
    let lines: Vec<&str> = log.trim_end().lines().collect();
    let with_log =
        lines[lines.len().saturating_sub(10)..].iter().fold(verdict.clone(), |text, line| format!("{text}\n│ {line}"));
    let ran_no_test = gate.tests.is_some_and(|tests| tests.total == tests.skipped);
    match gate.status {
        GateStatus::Passed => findings.ok(&verdict),
        GateStatus::Error if gate.exit.never_ran() => {
            findings.problem(
                &with_log,
                "install the missing tool and put it on PATH, or install it in the policy's `setup`",
            );
        }
        GateStatus::Error => {
            findings.problem(&with_log, "correct the policy's `setup`, or the gate's command and report")
        }
        GateStatus::Failed if !ran_no_test => findings.note(&format!(
            "{with_log}\nEach change must turn this green, unless the gate has `only_new_failures: true`"
        )),
        GateStatus::Failed | GateStatus::Empty => {
            findings.problem(&with_log, "it ran no test: see that the command finds committed tests, and that `junit` or `sarif` names the file it writes");
        }
    }
}

/// A file in the site-packages of the Python on PATH that sends imports to the user's checkout.
fn editable_install(checkout: &Checkout, policy: &Policy) -> Option<PathBuf> {
    let has_own_python = |command: &str| {
        [".venv", "uv run", "poetry run", "tox", "PYTHONPATH"].iter().any(|sign| command.contains(sign))
    };
    let uses_python = |command: &str| {
        command.contains("python") || command.contains("pytest") || checkout.project().join("pyproject.toml").exists()
    };
    policy.gates.values().find(|gate| uses_python(&gate.command) && !has_own_python(&gate.command))?;

    let entries =
        |directory: PathBuf| fs::read_dir(directory).into_iter().flatten().flatten().map(|entry| entry.path());
    let programs = ["python", "python3", "pytest"].into_iter().filter_map(find_program);
    let prefixes = programs.filter_map(|program| Some(program.parent()?.parent()?.to_owned()));
    let installed = prefixes
        .flat_map(|prefix| entries(prefix.join("lib")))
        .flat_map(|version| entries(version.join("site-packages")));
    let is_link = |path: &Path| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        name.ends_with(".pth") || name.ends_with(".egg-link") || name.starts_with("__editable__")
    };
    let points_here = |text: String| {
        text.split(['\'', '"', '\n'])
            .any(|word| Path::new(word).starts_with(&checkout.root) && !word.contains("site-packages"))
    };
    installed.filter(|path| is_link(path)).find(|path| fs::read_to_string(path).is_ok_and(points_here))
}
