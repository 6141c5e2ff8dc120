//! Finds the log or the patch that the flags of `paraph show` ask for.

use anyhow::{Context, Result, bail};

use super::ShowArgs;
use crate::base::{help_line, shell_word, with_hint};
use crate::cli::console;
use crate::event::{AttemptRecord, CandidateRecord, Failure, Level, Reason, Round, RunState, StepResult, Work};
use crate::plan::{Digest, suggest};
use crate::report::terminal::{self, Tone};
use crate::report::text;

/// What `--log` prints.
pub struct FoundLogs {
    /// The blobs for stdout.
    pub blobs: Vec<Digest>,
    /// The lines for stderr, which say whose logs these are and how that ended.
    pub notes: String,
}

/// What one candidate of an attempt made, and why that was refused.
struct FoundWork<'a> {
    work: &'a Work,
    refusal: Option<&'a Failure>,
}

/// Finds the logs of a node or, if no node has that name, of a gate or of the last `setup`.
pub fn find_logs(state: &RunState, name: &str, args: &ShowArgs) -> Result<FoundLogs> {
    let is_node = state.node(name).is_some();
    if !is_node && state.run.gates.iter().any(|gate| gate == name) {
        return gate_logs(state, state.rounds.last(), name);
    }
    if let Some(kind) = &args.step {
        return find_step(state, Some(name), kind, args).map(step_logs);
    }
    if !is_node && name == "setup" {
        return find_step(state, None, name, args).map(step_logs);
    }

    let found = find_work(state, name, args);
    // A node that its `when` or its `setup` stopped has no log but that step's.
    if found.is_err()
        && args.attempt.is_none()
        && args.gate.is_none()
        && let Some(result) = state.steps.iter().rfind(|result| result.step.owner.node.as_deref() == Some(name))
    {
        return Ok(step_logs(result));
    }
    let found = found?;
    let round = found.work.diff.as_ref().and_then(|diff| state.round_on(&diff.tree));
    match &args.gate {
        Some(gate) => gate_logs(state, round, gate),
        None => Ok(work_logs(&found, round)),
    }
}

/// Finds the patch of a node's change, whether or not it was accepted.
pub fn find_patch(state: &RunState, node: &str, args: &ShowArgs) -> Result<Digest> {
    let work = find_work(state, node, args)?.work;
    let diff = work.diff.as_ref().with_context(|| format!("attempt {} of `{node}` left no patch", work.attempt))?;
    Ok(diff.patch.clone())
}

fn gate_logs(state: &RunState, round: Option<&Round>, name: &str) -> Result<FoundLogs> {
    let gates = &state.run.gates;
    if !gates.iter().any(|gate| gate == name) {
        bail!(with_hint(format!("this run has no gate `{name}`"), suggest(name, gates.iter().map(String::as_str))));
    }
    let not_judged = || format!("gate `{name}` has not judged that tree");
    let round = round.with_context(not_judged)?;
    let gate = round.gates.iter().find(|gate| gate.gate == name).with_context(not_judged)?;
    let verdict = format!("gate {name} {} on {}: {}", text::gate_word(gate), round.tree.short(), gate.proof);
    let style = console::err_style();
    // A runner that writes a report may print nothing of its failures.
    let failures = gate.findings.iter().filter(|finding| finding.level == Level::Failure);
    let notes = style.line(Tone::Plain, &round.round.to_string(), &verdict)
        + &terminal::finding_lines(failures, style)
        + &hint_line(&gate.hint);
    Ok(FoundLogs { blobs: gate.logs.clone(), notes })
}

fn hint_line(hint: &Option<String>) -> String {
    hint.as_ref().map(|hint| console::err_style().line(Tone::Plain, "", &help_line(hint))).unwrap_or_default()
}

fn step_logs(result: &StepResult) -> FoundLogs {
    FoundLogs { blobs: vec![result.log.clone()], notes: terminal::step_line(result, console::err_style()) }
}

/// Gives the logs of some work, with why it was refused. `round` is the last round on the tree that it made.
fn work_logs(FoundWork { work, refusal }: &FoundWork, round: Option<&Round>) -> FoundLogs {
    let style = console::err_style();
    let mut notes = style.line(Tone::Plain, "attempt", &format!("{} of {} {}", work.attempt, work.node, work.exit));
    if let Some(failure) = refusal {
        // A gate's message names its reason itself.
        let word = if failure.reason == Reason::Gate { "refused".to_owned() } else { failure.reason.to_string() };
        notes += &style.line(Tone::Careful, &word, &failure.message);
        for finding in &failure.findings {
            notes += &style.line(Tone::Plain, "", &finding.to_string());
        }
        notes += &hint_line(&failure.hint);
    }
    if let Some(round) = round {
        for gate in round.gates.iter().filter(|gate| !gate.lets_through()) {
            let advice = format!("add `--gate {}` for that gate's own log", shell_word(&gate.gate));
            notes += &style.line(Tone::Plain, "next", &advice);
        }
    }
    FoundLogs { blobs: vec![work.stdout.clone(), work.stderr.clone()], notes }
}

/// Finds the last step of one kind that a node ran or, with no node, that the run ran.
fn find_step<'a>(state: &'a RunState, node: Option<&str>, kind: &str, args: &ShowArgs) -> Result<&'a StepResult> {
    let is_wanted = |result: &&StepResult| {
        let owner = &result.step.owner;
        result.step.kind.to_string() == kind
            && node.is_none_or(|id| owner.node.as_deref() == Some(id) && owner.round.is_none())
            && args.attempt.is_none_or(|attempt| owner.attempt == Some(attempt))
            && args.candidate.is_none_or(|candidate| owner.candidate == Some(candidate))
    };
    let whose = node.map_or("this run".to_owned(), |id| format!("`{id}`"));
    let found = state.steps.iter().rfind(is_wanted);
    found.with_context(|| with_hint(format!("{whose} has run no such `{kind}`"), "`paraph show` lists the steps"))
}

/// Finds the work of the attempt and the candidate that the flags ask for.
fn find_work<'a>(state: &'a RunState, id: &str, args: &ShowArgs) -> Result<FoundWork<'a>> {
    let Some(node) = state.node(id) else {
        let nodes = state.nodes.iter().map(|node| node.id.as_str());
        let gates = state.run.gates.iter().map(String::as_str);
        bail!(with_hint(format!("this run has no node `{id}`"), suggest(id, nodes.chain(gates))));
    };
    let has_work = |attempt: &&AttemptRecord| attempt.candidates.values().any(|candidate| candidate.work.is_some());
    let Some(last) = node.history.iter().rfind(has_work) else {
        let why = node.failure.as_ref().map(|failure| format!(": {}", failure.message)).unwrap_or_default();
        bail!("`{id}` has finished no attempt; it is {}{why}", node.status);
    };
    let missing = || {
        with_hint(format!("`{id}` has no such attempt or candidate"), format!("its last attempt is {}", last.number))
    };
    let number = args.attempt.unwrap_or(last.number);
    let attempt =
        node.history.iter().filter(has_work).find(|attempt| attempt.number == number).with_context(missing)?;
    let work_of_number = |number: u32| work_of(attempt.candidates.get(&number)?);
    let found = match args.candidate {
        Some(number) => work_of_number(number),
        None => attempt.chosen.iter().chain(attempt.candidates.keys()).copied().find_map(work_of_number),
    };
    found.with_context(missing)
}

fn work_of(candidate: &CandidateRecord) -> Option<FoundWork<'_>> {
    Some(FoundWork { work: candidate.work.as_ref()?, refusal: candidate.refusal.as_ref() })
}
