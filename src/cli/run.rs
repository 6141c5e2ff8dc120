//! `paraph run` turns its flags into a request, shows the run, and says what to do next.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::builder::NonEmptyStringValueParser;

use super::next_commands::{self, RepeatedFlags};
use super::repository::{self, RepositoryArgs};
use super::{BAD_INPUT, console, progress};
use crate::base::{count, with_hint};
use crate::engine::{self, Document, Mode, OneAgent, Rejection, RunRequest, WaiverRequest};
use crate::event::{AdvanceApproval, Shard, TreeId};
use crate::evidence::{LOG, Signer};
use crate::git::Git;
use crate::plan::{Digest, Policy};
use crate::process::{Halt, variable};
use crate::report::terminal::Tone;
use crate::report::{self, text};
use crate::seal::Sealed;

/// Run a manifest or a goal from HEAD; with neither, run only the gates
#[derive(clap::Args)]
pub struct RunArgs {
    /// The manifest: a path, or the name of one in .paraph/tasks
    manifest: Option<PathBuf>,
    /// Fills {goal} in prompts. With no manifest, the manager role writes one for it
    #[arg(long, short)]
    goal: Option<String>,
    /// Give the goal to one agent of this role, such as backend, with no manifest and no planning
    #[arg(long, value_name = "ROLE", requires = "goal")]
    agent: Option<String>,
    /// With --agent: the agent program [default: the role's]
    #[arg(long, value_name = "NAME", requires = "agent", value_parser = NonEmptyStringValueParser::new())]
    cli: Option<String>,
    /// With --agent: the model [default: the role's]
    #[arg(long, value_name = "NAME", requires = "agent", value_parser = NonEmptyStringValueParser::new())]
    model: Option<String>,
    /// Start from this run's result, and tell agents what was asked and said in it: an id, a directory or a zip
    #[arg(long, value_name = "RUN", conflicts_with_all = ["resume", "dirty"])]
    after: Option<PathBuf>,
    /// Start from the uncommitted files too: staged, unstaged, and untracked unless ignored
    #[arg(long)]
    dirty: bool,
    /// Write the evidence here, not under the git directory
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Run at most this many nodes at a time [default: the policy's limit, or 8]
    #[arg(long, short, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1024))]
    jobs: Option<u32>,
    #[command(flatten)]
    repository: RepositoryArgs,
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
    /// Take this node's last patch from the resumed run, and excuse its edits to tests and to `protect`. Can be repeated
    #[arg(long, value_name = "NODE", requires = "resume")]
    waive: Vec<String>,
    /// Also judge the commits since HEAD left this branch, as in a pull request
    #[arg(long, value_name = "REF")]
    base: Option<String>,
    /// Do only the Kth of N parts of the agents and changes
    #[arg(long, value_name = "K/N")]
    shard: Option<Shard>,
    /// Call no agent: judge resumed work afresh, and run every plain command again
    #[arg(long)]
    no_agents: bool,
    /// Take no caches, worktrees or baseline from earlier runs, and keep none
    #[arg(long)]
    no_cache: bool,
    /// Print one JSON document on stdout
    #[arg(long)]
    json: bool,
}

pub fn execute(args: RunArgs) -> Result<u8> {
    let halt = Halt::on_signals();
    let request = request(&args, &halt)?;
    if request.starts_with_planning() {
        console::err_line(Tone::Plain, "planning", "the gates run first, so that the manager knows what fails");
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
    let root = checked.request().checkout.root.clone();
    let log = checked.evidence().join(LOG);
    let Some(sealed) = progress::show_run(checked) else {
        // Without a log, nothing ran.
        return Ok(if log.exists() { 1 } else { BAD_INPUT });
    };
    let flags = RepeatedFlags {
        signing_key: args.signing_key.as_deref(),
        cli: args.cli.as_deref(),
        model: args.model.as_deref(),
    };
    console::err_line(Tone::Plain, "next", &next_commands::after_run(&sealed, &root, &flags).join("\n"));
    if args.json {
        print_json(&sealed)?;
    }
    Ok(sealed.state.status.exit_code())
}

fn request(args: &RunArgs, halt: &Halt) -> Result<RunRequest> {
    let base = args.repository.request(Signer::choose(args.signing_key.as_deref())?)?;
    let manifest = match &args.agent {
        Some(role) => Some(one_agents_manifest(role, args, &base.policy.parsed)?),
        None => args.manifest.as_deref().map(repository::read_manifest).transpose()?,
    };
    ensure!(
        manifest.is_some() || args.goal.is_some() || !args.resume.is_empty() || !base.policy.parsed.gates.is_empty(),
        with_hint(
            "there is nothing to run: no manifest, no goal and no gate",
            "give a manifest or `--goal`; `paraph init` writes a first policy and manifest"
        )
    );
    check_goal(args.goal.as_deref())?;
    let approval = |node: &String| AdvanceApproval { node: node.clone(), by: base.checkout.user_name() };
    let waiver = |node: &String| WaiverRequest { node: node.clone(), patch: None, by: base.checkout.user_name() };
    let mut request = RunRequest {
        manifest,
        goal: args.goal.clone(),
        out: args.out.clone(),
        jobs: args.jobs,
        no_cache: args.no_cache,
        resume: args.resume.iter().map(|name| super::find_run(Some(name))).collect::<Result<_>>()?,
        after: args.after.as_ref().map(|name| super::find_run(Some(name))).transpose()?,
        resume_digests: args.resume_digest.clone(),
        shard: args.shard,
        mode: if args.no_agents { Mode::Recheck } else { Mode::Work },
        approvals: args.approve.iter().map(approval).collect(),
        waivers: args.waive.iter().map(waiver).collect(),
        keeps_waivers: true,
        merge_base: args.base.as_deref().map(|name| merge_base(&base, name, halt)).transpose()?,
        hidden: args.signing_key.iter().cloned().collect(),
        ..base
    };
    if args.dirty {
        request.start_from_uncommitted(halt)?;
    } else if args.after.is_none() {
        request.warnings.extend(repository::unseen_edits(&request.checkout, request.manifest.as_ref(), halt));
    }
    request.identity.repository = variable("GITHUB_REPOSITORY");
    if progress::can_ask() {
        request.ask = Some(Box::new(progress::ask_approval));
    }
    Ok(request)
}

fn one_agents_manifest(role: &str, args: &RunArgs, policy: &Policy) -> Result<Document> {
    ensure!(
        args.manifest.is_none(),
        with_hint("`--agent` takes no manifest", "put the whole task into `--goal`, in quotes; or leave `--agent` out")
    );
    let agent = OneAgent { role, cli: args.cli.as_deref(), model: args.model.as_deref() };
    let document = Document::for_one_agent(agent, args.goal.as_deref().unwrap_or_default(), None)?;
    // The user wrote no manifest, so a mistake must not be shown as a place in one.
    ensure!(
        document.as_manifest().is_ok(),
        with_hint(
            format!("`{role}` is not the name of a role"),
            "give one such as `backend`; the task goes into `--goal`"
        )
    );
    ensure!(
        policy.role(role).is_some() || policy.cli_names().all(|cli| cli != role),
        with_hint(
            format!("`{role}` is an agent program, and not a role"),
            format!("say `--agent backend --cli {role}`")
        )
    );
    Ok(document)
}

/// Finds the tree at which HEAD left a branch.
fn merge_base(request: &RunRequest, branch: &str, halt: &Halt) -> Result<TreeId> {
    let checkout = &request.checkout;
    let (base, head) = (checkout.resolve(branch)?.commit, checkout.head()?.commit);
    let found = Git::as_user(&checkout.root, halt)?.text(&["merge-base", base.as_str(), head.as_str()]).ok();
    let commit = found.with_context(|| {
        with_hint(
            format!("HEAD and `{branch}` have no commit in common"),
            "in a shallow clone, run `git fetch --unshallow`",
        )
    })?;
    Ok(checkout.resolve(&commit)?.tree)
}

/// Fails if a goal was given but is blank.
pub fn check_goal(goal: Option<&str>) -> Result<()> {
    let is_blank = goal.is_some_and(|goal| goal.trim().is_empty());
    ensure!(!is_blank, with_hint("the goal is empty", "say what is to be done"));
    Ok(())
}

fn print_json(sealed: &Sealed) -> Result<()> {
    let mut document = report::json::document(&sealed.state, &sealed.evidence);
    document["receipt_digest"] = sealed.receipt.to_string().into();
    console::json(&document)
}

/// Says what planning cost and where its receipt is, when no run follows it.
pub fn planning_receipt(sealed: &Sealed) -> String {
    let state = &sealed.state;
    let style = console::err_style();
    let calls = count(state.calls.len(), "agent call");
    let mut lines = style.line(Tone::Plain, "planning", &format!("cost {}, {calls}", text::cost(state.usage())));
    lines += &style.line(Tone::Plain, "evidence", &sealed.evidence.display().to_string());
    lines += &style.line(Tone::Plain, "report", &sealed.evidence.join(report::html::FILE_NAME).display().to_string());
    if state.run.manifest.is_some() {
        let resume = format!("{} runs the manifest without planning again", text::resume_command(state));
        lines += &style.line(Tone::Plain, "next", &resume);
    }
    lines
}
