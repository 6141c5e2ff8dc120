//! `paraph run` turns its flags into a request, shows the run, and says what to do next.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::builder::NonEmptyStringValueParser;

use super::repository::{self, RepositoryArgs};
use super::{BAD_INPUT, console, progress};
use crate::base::{count, shell_word, with_hint};
use crate::engine::{self, Document, Mode, OneAgent, Rejection, RunRequest, WaiverRequest};
use crate::event::{AdvanceApproval, NodeRecord, NodeStatus, RunStatus, Shard, TreeId};
use crate::evidence::{LOG, PATCH, Signer};
use crate::git::Git;
use crate::plan::{Digest, Node, Policy};
use crate::process::{Halt, variable};
use crate::report::failed::failed_nodes;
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
    console::err_line(Tone::Plain, "next", &next_commands(&sealed, &root, &args).join("\n"));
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

/// Writes the command that adds a result's changes to the working files of the checkout at `root`.
fn apply_command(evidence: &Path, root: &Path) -> String {
    let patch = shell_word(&evidence.join(PATCH).display().to_string());
    if std::env::current_dir().is_ok_and(|here| here == root) {
        return format!("git apply {patch}");
    }
    // In a subdirectory, git would pass over the files outside it.
    format!("git -C {} apply {patch}", shell_word(&root.display().to_string()))
}

/// Lists the commands that the user is likely to want after a run.
fn next_commands(sealed: &Sealed, root: &Path, args: &RunArgs) -> Vec<String> {
    let (state, key) = (&sealed.state, args.signing_key.as_deref());
    let id = &state.run.run_id;
    let key_flag =
        key.map(|key| format!(" --signing-key {}", shell_word(&key.display().to_string()))).unwrap_or_default();
    let mut resume = text::resume_command(state) + &key_flag;
    match state.status {
        RunStatus::Passed => {
            let mut verify = format!("paraph verify {id}");
            // Without a flag, `verify` trusts only the user's own key.
            if key.is_some() || variable("PARAPH_SIGNING_KEY").is_some() {
                verify += " --public-key YOUR_KEY.pub.pem";
            }
            match &state.landed {
                // The branch also holds the uncommitted files, so git would refuse to merge it over them.
                Some(landed) if state.run.dirty => {
                    let diff = format!("git diff {} {}", state.run.start.commit.short(), landed.branch);
                    vec![diff, apply_command(&sealed.evidence, root), verify]
                }
                Some(landed) => {
                    let mut commands = vec![
                        format!("git diff HEAD...{}", landed.branch),
                        format!("git merge {}", landed.branch),
                        verify,
                    ];
                    if let Some(agent) = state.run.plan.nodes.iter().rfind(|node| node.changes()).and_then(Node::agent)
                    {
                        let mut follow_up =
                            format!("paraph run --after {id}{key_flag} --agent {}", shell_word(&agent.role));
                        follow_up.extend(args.cli.iter().map(|cli| format!(" --cli {}", shell_word(cli))));
                        follow_up.extend(args.model.iter().map(|model| format!(" --model {}", shell_word(model))));
                        commands.push(follow_up + " --goal 'what else to do'");
                    }
                    commands
                }
                None => vec![verify],
            }
        }
        RunStatus::Waiting => {
            for node in &state.nodes {
                if node.status == NodeStatus::Waiting && node.awaits.is_some() {
                    resume += &format!(" --approve {}", node.id);
                }
            }
            vec![resume]
        }
        RunStatus::Partial => vec![format!("{resume} --resume OTHER_SHARDS")],
        RunStatus::Failed => {
            let mut show = format!("paraph show {id}");
            let failed: Vec<&NodeRecord> = failed_nodes(state).iter().map(|failed| failed.node).collect();
            if let Some(node) = failed.iter().find(|node| node.attempts() > 0) {
                show += &format!(" --log {}", node.id);
            }
            let mut commands = vec![show];
            let has_turns = |node: &&NodeRecord| state.calls.iter().any(|call| call.node.as_ref() == Some(&node.id));
            commands
                .extend(failed.into_iter().find(has_turns).map(|node| format!("paraph show {id} --turns {}", node.id)));
            let waivable: Vec<_> = state.waivable().map(|(node, _)| node).collect();
            if waivable.is_empty() {
                commands.push(resume);
            } else {
                commands.extend(waivable.iter().map(|node| format!("paraph show {id} --patch {node}")));
                let flags: String = waivable.iter().map(|node| format!(" --waive {node}")).collect();
                commands.push(resume.clone());
                commands.push("or, to take what was refused as it is, in your name:".to_owned());
                commands.push(resume + &flags);
            }
            commands
        }
        RunStatus::Interrupted | RunStatus::Running => vec![resume],
    }
}
