//! Suggests the commands that a user is likely to want after a run.

use std::path::Path;

use crate::base::shell_word;
use crate::event::{NodeRecord, NodeStatus, Reason, Round, RunState, RunStatus, StepKind};
use crate::evidence::PATCH;
use crate::plan::Node;
use crate::process::variable;
use crate::report::failed::failed_nodes;
use crate::report::text;
use crate::seal::Sealed;

/// The flags of `paraph run` that a later command has to repeat.
pub struct RepeatedFlags<'a> {
    pub signing_key: Option<&'a Path>,
    pub cli: Option<&'a str>,
    pub model: Option<&'a str>,
}

/// `root` is the root of the checkout in which the run was started.
pub fn after_run(sealed: &Sealed, root: &Path, flags: &RepeatedFlags) -> Vec<String> {
    let state = &sealed.state;
    let mut resume = text::resume_command(state) + &key_flag(flags);
    match state.status {
        RunStatus::Passed => after_pass(sealed, root, flags),
        RunStatus::Failed => after_failure(state, resume),
        RunStatus::Waiting => {
            for node in &state.nodes {
                if node.status == NodeStatus::Waiting && node.awaits.is_some() {
                    resume += &format!(" --approve {}", node.id);
                }
            }
            vec![resume]
        }
        RunStatus::Partial => vec![format!("{resume} --resume OTHER_SHARDS")],
        RunStatus::Interrupted | RunStatus::Running => vec![resume],
    }
}

fn key_flag(flags: &RepeatedFlags) -> String {
    let flag = |key: &Path| format!(" --signing-key {}", shell_word(&key.display().to_string()));
    flags.signing_key.map(flag).unwrap_or_default()
}

fn after_pass(sealed: &Sealed, root: &Path, flags: &RepeatedFlags) -> Vec<String> {
    let run = &sealed.state.run;
    let mut verify = format!("paraph verify {}", run.run_id);
    // Without a flag, `verify` trusts only the user's own key.
    if flags.signing_key.is_some() || variable("PARAPH_SIGNING_KEY").is_some() {
        verify += " --public-key YOUR_KEY.pub.pem";
    }
    let Some(landed) = &sealed.state.landed else { return vec![verify] };
    // The branch also holds the uncommitted files, so git would refuse to merge it over them.
    if run.dirty {
        let diff = format!("git diff {} {}", run.start.commit.short(), landed.branch);
        return vec![diff, apply_command(&sealed.evidence, root), verify];
    }
    let mut commands =
        vec![format!("git diff HEAD...{}", landed.branch), format!("git merge {}", landed.branch), verify];
    if let Some(agent) = run.plan.nodes.iter().rfind(|node| node.changes()).and_then(Node::agent) {
        let mut follow_up =
            format!("paraph run --after {}{} --agent {}", run.run_id, key_flag(flags), shell_word(&agent.role));
        follow_up.extend(flags.cli.map(|cli| format!(" --cli {}", shell_word(cli))));
        follow_up.extend(flags.model.map(|model| format!(" --model {}", shell_word(model))));
        commands.push(follow_up + " --goal 'what else to do'");
    }
    commands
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

fn after_failure(state: &RunState, resume: String) -> Vec<String> {
    let show = format!("paraph show {}", state.run.run_id);
    let failed: Vec<&NodeRecord> = failed_nodes(state).iter().map(|failed| failed.node).collect();
    let mut commands = vec![match log_with_the_error(state, &failed) {
        Some(log) => format!("{show} --log {log}"),
        None => show.clone(),
    }];
    let has_turns = |node: &&NodeRecord| state.calls.iter().any(|call| call.node.as_ref() == Some(&node.id));
    commands.extend(failed.into_iter().find(has_turns).map(|node| format!("{show} --turns {}", node.id)));
    let waivable: Vec<_> = state.waivable().map(|(node, _)| node).collect();
    commands.extend(waivable.iter().map(|node| format!("{show} --patch {node}")));
    commands.push(resume.clone());
    if !waivable.is_empty() {
        let flags: String = waivable.iter().map(|node| format!(" --waive {node}")).collect();
        commands.push("or, to take what was refused as it is, in your name:".to_owned());
        commands.push(resume + &flags);
    }
    commands
}

/// Gives the words after `--log` for the log that is most likely to hold the error.
fn log_with_the_error(state: &RunState, failed: &[&NodeRecord]) -> Option<String> {
    if let Some(node) = failed.iter().find(|node| node.attempts() > 0) {
        let is_refused_by_gate = node.failure.as_ref().is_some_and(|failure| failure.reason == Reason::Gate);
        let diff = node.work.as_ref().and_then(|work| work.diff.as_ref()).filter(|_| is_refused_by_gate);
        return Some(match diff.and_then(|diff| red_gate(state.round_on(&diff.tree)?)) {
            Some(gate) => format!("{} --gate {}", node.id, shell_word(gate)),
            None => node.id.to_string(),
        });
    }
    let last_setup = state.steps.iter().rfind(|result| result.step.kind == StepKind::Setup);
    let name = if last_setup.is_some_and(|setup| !setup.exit.is_success()) {
        "setup"
    } else {
        red_gate(state.result_round()?)?
    };
    // To `--log`, a name means a node if there is one of that name.
    state.node(name).is_none().then(|| shell_word(name).to_string())
}

fn red_gate(round: &Round) -> Option<&str> {
    round.gates.iter().find(|gate| !gate.lets_through()).map(|gate| gate.gate.as_str())
}
