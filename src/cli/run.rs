//! `paraph run`

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::{BAD_INPUT, console, progress, trust};
use crate::base::with_hint;
use crate::engine::{self, Document, Mode, Rejection, RunRequest, Sealed};
use crate::event::{AdvanceApproval, NodeStatus, RunStatus, Shard};
use crate::evidence::{LOG, Signer};
use crate::git::Checkout;
use crate::plan::{Digest, POLICY_PATH};
use crate::process::{Halt, variable};
use crate::report::terminal::Tone;
use crate::report::text::shell_word;
use crate::report::{self, text};

/// Run a manifest or a goal from HEAD; with neither, run only the gates
#[derive(clap::Args)]
pub struct RunArgs {
    /// The manifest: a path, or the name of one in .paraph/tasks
    manifest: Option<PathBuf>,
    /// Fills {goal} in prompts. With no manifest, the manager role writes one for it
    #[arg(long, short)]
    goal: Option<String>,
    /// Write the evidence here, not under the git directory
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Run at most this many nodes at a time [default: the policy's limit, or 8]
    #[arg(long, short, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1024))]
    jobs: Option<u32>,
    #[command(flatten)]
    origin: Origin,
    /// Sign with this PKCS#8 PEM key [default: PARAPH_SIGNING_KEY, or your own key]
    #[arg(long, value_name = "FILE")]
    signing_key: Option<PathBuf>,
    /// Take over finished work from this run: an id, a directory or a zip. Can be repeated
    #[arg(long, value_name = "EVIDENCE")]
    resume: Vec<PathBuf>,
    /// Accept resumed evidence by the SHA-256 of its receipt, whoever signed it. Can be repeated
    #[arg(long, value_name = "HEX")]
    resume_digest: Vec<Digest>,
    /// Approve an interactive node. Can be repeated
    #[arg(long, value_name = "NODE")]
    approve: Vec<String>,
    /// Do only the Kth of N parts of the agents and changes
    #[arg(long, value_name = "K/N")]
    shard: Option<Shard>,
    /// Call no agent: judge resumed work afresh, and run every plain command again
    #[arg(long)]
    no_agents: bool,
    /// Print one JSON document on stdout
    #[arg(long)]
    json: bool,
}

/// What `run`, `plan` and `doctor` start from.
#[derive(clap::Args)]
pub struct Origin {
    /// Trust this repository for this one command
    #[arg(long)]
    trust: bool,
    /// Read the policy from this commit, not from the working file
    #[arg(long, value_name = "REF")]
    pub policy_ref: Option<String>,
}

impl Origin {
    pub fn request(&self, signer: Signer) -> Result<RunRequest> {
        let checkout = super::checkout()?;
        let (start, policy) = (checkout.head()?, super::policy(&checkout, self.policy_ref.as_deref())?);
        ensure!(
            self.policy_ref.is_some()
                || policy.document.is_some()
                || checkout.read(&start.tree, &checkout.path_of(POLICY_PATH))?.is_none(),
            with_hint(
                format!("{POLICY_PATH} is committed, but is not in the working tree"),
                "check it out, or pass `--policy-ref HEAD`"
            )
        );
        if !self.trust {
            trust::require(&checkout)?;
        }
        Ok(RunRequest::new(checkout, start, policy, signer))
    }
}

pub fn execute(args: RunArgs) -> Result<u8> {
    let halt = Halt::on_signals();
    let base = args.origin.request(Signer::choose(args.signing_key.as_deref())?)?;
    let manifest = args.manifest.as_deref().map(read_manifest).transpose()?;
    ensure!(
        manifest.is_some() || args.goal.is_some() || !args.resume.is_empty() || !base.policy.rules.gates.is_empty(),
        with_hint(
            "there is nothing to run: no manifest, no goal and no gate",
            "give a manifest or `--goal`; `paraph init` writes a first policy and manifest"
        )
    );
    let mut request = RunRequest {
        warnings: unseen_edits(&base.checkout, manifest.as_ref(), &halt).into_iter().collect(),
        manifest,
        goal: goal(args.goal)?,
        out: args.out,
        jobs: args.jobs,
        resume: args.resume.iter().map(|name| super::find_run(Some(name))).collect::<Result<_>>()?,
        resume_digests: args.resume_digest,
        shard: args.shard,
        mode: if args.no_agents { Mode::Recheck } else { Mode::Work },
        approvals: args
            .approve
            .into_iter()
            .map(|node| AdvanceApproval { node, by: base.checkout.user_name() })
            .collect(),
        hidden: args.signing_key.iter().cloned().collect(),
        ..base
    };
    request.identity.repository = variable("GITHUB_REPOSITORY");
    if progress::can_ask() {
        request.ask = Some(Box::new(progress::ask_approval));
    }

    let checked = match engine::preflight(request, &halt) {
        Ok(checked) => checked,
        Err(Rejection { error, planning: Some(sealed), .. }) => {
            console::err(&planning_receipt(&sealed));
            if args.json {
                print_json(&sealed)?;
            }
            return Err(error);
        }
        Err(rejection) => return Err(rejection.error),
    };
    let log = checked.evidence().join(LOG);
    // Without a log, nothing ran.
    let Some(sealed) = progress::show_run(checked) else { return Ok(if log.exists() { 1 } else { BAD_INPUT }) };
    console::err(&next_steps(&sealed, args.signing_key.as_deref()));
    if args.json {
        print_json(&sealed)?;
    }
    Ok(sealed.state.status.exit_code())
}

fn print_json(sealed: &Sealed) -> Result<()> {
    let mut document = report::json::document(&sealed.state, &sealed.evidence);
    document["receipt_digest"] = sealed.receipt.to_string().into();
    console::json(&document)
}

/// Says what planning cost and where its receipt is, when no run follows it.
pub fn planning_receipt(sealed: &Sealed) -> String {
    let (state, style) = (&sealed.state, console::err_style());
    let calls = text::count(state.calls.len(), "agent call");
    let mut lines = style.line(Tone::Plain, "planning", &format!("cost {}, {calls}", text::cost(state.usage())));
    lines += &style.line(Tone::Plain, "evidence", &sealed.evidence.display().to_string());
    if state.run.manifest.is_some() {
        let resume = format!("paraph run --resume {} runs the manifest without planning again", state.run.run_id);
        lines += &style.line(Tone::Plain, "next", &resume);
    }
    lines
}

pub fn read_manifest(path: &Path) -> Result<Document> {
    let in_tasks = || {
        let tasks = super::checkout().ok()?.project().join(".paraph/tasks");
        ["yaml", "yml"].iter().map(|ending| tasks.join(path).with_added_extension(ending)).find(|path| path.is_file())
    };
    let found = if path.exists() && !path.is_dir() { None } else { in_tasks() };
    Document::read(found.as_deref().unwrap_or(path))
        .with_context(|| format!("cannot read the manifest {}", path.display()))
}

pub fn goal(text: Option<String>) -> Result<Option<String>> {
    ensure!(
        text.as_ref().is_none_or(|text| !text.trim().is_empty()),
        with_hint("the goal is empty", "say what is to be done")
    );
    Ok(text)
}

pub fn unseen_edits(checkout: &Checkout, manifest: Option<&Document>, halt: &Halt) -> Option<String> {
    // The manifest and the policy are read from the working files, and workflows are not read at all.
    let manifest = manifest.and_then(|manifest| Path::new(&manifest.name).canonicalize().ok());
    let is_settings = |path: &String| {
        [&checkout.path_of(".paraph/"), ".github/"].iter().any(|directory| {
            path.starts_with(directory) && ["/", ".yaml", ".yml"].iter().any(|ending| path.ends_with(ending))
        })
    };
    let is_read = |path: &String| is_settings(path) || manifest.as_ref() == Some(&checkout.root.join(path));
    let edits: Vec<String> = checkout.uncommitted(halt).ok()?.into_iter().filter(|path| !is_read(path)).collect();
    let more = if edits.len() > 1 { format!(" and {} more", edits.len() - 1) } else { String::new() };
    Some(format!("uncommitted edits are not seen, since a run starts from HEAD: {}{more}", edits.first()?))
}

fn next_steps(sealed: &Sealed, key: Option<&Path>) -> String {
    let state = &sealed.state;
    let id = &state.run.run_id;
    let with_key =
        key.map(|key| format!(" --signing-key {}", shell_word(&key.display().to_string()))).unwrap_or_default();
    let resume = format!("paraph run --resume {id}{with_key}");
    let pinned =
        if key.is_some() || variable("PARAPH_SIGNING_KEY").is_some() { " --public-key YOUR_KEY.pub.pem" } else { "" };
    let steps = match state.status {
        RunStatus::Passed => {
            let merge = state.landed.iter().flat_map(|landed| {
                [format!("git diff HEAD...{}", landed.branch), format!("git merge {}", landed.branch)]
            });
            merge.chain([format!("paraph verify {id}{pinned}")]).collect()
        }
        RunStatus::Waiting => {
            let waiting = state.nodes.iter().filter(|node| node.status == NodeStatus::Waiting && node.awaits.is_some());
            vec![waiting.fold(resume, |command, node| format!("{command} --approve {}", node.id))]
        }
        RunStatus::Partial => vec![format!("{resume} --resume OTHER_SHARDS")],
        RunStatus::Failed => {
            let failed = state.nodes.iter().find(|node| node.status == NodeStatus::Failed && node.attempts() > 0);
            vec![
                failed
                    .map_or_else(|| format!("paraph show {id}"), |node| format!("paraph show {id} --log {}", node.id)),
                resume,
            ]
        }
        RunStatus::Interrupted | RunStatus::Running => vec![resume],
    };
    console::err_style().line(Tone::Plain, "next", &steps.join("\n"))
}
