//! The wording that several views share, and the functions that shorten other people's text and make it safe to print.

use std::time::Duration;

use indexmap::IndexMap;
use jiff::Timestamp;
pub use paraph_verify::account::{NO_CHANGE, NOTHING_CHECKED};
pub use paraph_verify_cli::terminal::{hides_text, sanitize};

use crate::base::count;

use crate::event::{
    Failure, Finding, GateResult, GateStatus, Reason, Round, RoundKind, RunStart, RunState, RunStatus, Step, StepKind,
    StepResult, Usage, Waiver,
};
use crate::plan::{Digest, NodeId};

/// This marks a node that could have made a change, and passed with an answer alone.
pub const BRIEF: &str = "no change (brief)";

/// A cost below this many dollars gets four decimals, so that it does not look like nothing.
const SMALL_COST_USD: f64 = 0.1;
const NAMES_IN_A_WAIVER: usize = 5;
pub const SHORT_DIGEST_DIGITS: usize = 12;

/// Says why a run that lists no gate checked nothing.
pub fn why_unchecked(run: &RunStart) -> &'static str {
    if run.only_planned { "nothing was checked: the run got no further than planning" } else { NOTHING_CHECKED }
}

/// Writes what follows the id of a start commit that was made of uncommitted files. It is empty for any other.
pub fn uncommitted(run: &RunStart) -> String {
    run.head.as_ref().map(|head| format!(" (uncommitted files on {})", head.short())).unwrap_or_default()
}

/// Names a step and what it ran for, such as "setup for the baseline round" or "done_when of fix".
pub fn step_title(step: &Step) -> String {
    let name = if step.kind == StepKind::EarlierGate { "an earlier gate".to_owned() } else { step.kind.to_string() };
    match (&step.owner.node, step.owner.round) {
        (Some(node), Some(round)) => format!("{name} for the {round} round of {node}"),
        (None, Some(round)) => format!("{name} for the {round} round"),
        (Some(node), None) => format!("{name} of {node}"),
        (None, None) => format!("{name} of the shared worktree"),
    }
}

/// Says what all of a run's steps of one kind took, such as "ran 3 times, 1m 05s in all", unless there were none.
pub fn step_total(state: &RunState, kind: StepKind) -> Option<String> {
    let steps = state.steps.iter().filter(|result| result.step.kind == kind);
    let times: Vec<Duration> = steps.map(StepResult::duration).collect();
    if times.is_empty() {
        return None;
    }
    let total = times.iter().map(Duration::as_secs_f64).sum();
    Some(format!("ran {}, {} in all", count(times.len(), "time"), duration(total)))
}

/// Names a gate and whom it judges, such as "gate tests (fix)", or "gate tests (baseline)" in a round of no node.
pub fn gate_title(gate: &str, round: RoundKind, node: Option<&NodeId>) -> String {
    match node {
        Some(node) => format!("gate {gate} ({node})"),
        None => format!("gate {gate} ({round})"),
    }
}

/// Gives a gate's status in a word or two. Lost tests stop a tree although the gate's own command passed.
pub fn gate_word(gate: &GateResult) -> String {
    if gate.status == GateStatus::Passed && !gate.lets_through() {
        "lost tests".to_owned()
    } else {
        gate.status.to_string()
    }
}

/// Lists what the result's tests no longer expect. A reviewer is to see this before anything else.
pub fn changed_expectations(state: &RunState) -> Vec<&Finding> {
    state.result_round().iter().flat_map(|round| &round.gates).flat_map(GateResult::changed_expectations).collect()
}

/// Counts the tests that pass only as edited. There can be more of them than findings.
pub fn changed_expectations_title(state: &RunState) -> String {
    let gates = state.result_round().into_iter().flat_map(|round| &round.gates);
    let number =
        gates.map(|gate| gate.rewritten.count.saturating_add(gate.weakened.count)).fold(0, usize::saturating_add);
    format!("{} rewritten", count(number, "test"))
}

/// Says who waived which patch, and what that excused.
pub fn waiver(waiver: &Waiver) -> String {
    let excused: Vec<String> = waiver
        .excused
        .iter()
        .map(|excused| format!("{} ({})", excused.reason, excused.what.listed(NAMES_IN_A_WAIVER)))
        .collect();
    let what = if excused.is_empty() { "nothing".to_owned() } else { excused.join(", ") };
    let run = waiver.run_id.as_ref().map(|id| format!(" in run {id}")).unwrap_or_default();
    format!("{} waived {what} for the patch {} of {}{run}", waiver.by, short_digest(&waiver.patch), waiver.node)
}

pub fn short_digest(digest: &Digest) -> String {
    format!("{digest:.SHORT_DIGEST_DIGITS$}")
}

/// Gives a gate's name, status and proof. A result that is only the start tree says so, if a change was expected.
pub fn gate_verdict(gate: &GateResult, round: &Round, run: &RunStart) -> String {
    let place = if is_untouched_result(round, run) { " on the untouched start tree" } else { "" };
    format!("{} {}{place}: {}", gate.gate, gate_word(gate), gate.proof)
}

pub fn is_untouched_result(round: &Round, run: &RunStart) -> bool {
    round.round == RoundKind::Result && round.tree == run.start.tree && run.plan.can_change()
}

/// Writes the command that takes a run up again.
pub fn resume_command(state: &RunState) -> String {
    format!("paraph run{} --resume {}", if state.run.dirty { " --dirty" } else { "" }, state.run.run_id)
}

/// Says why a run has no result to merge.
pub fn why_no_result(state: &RunState) -> &'static str {
    if state.status == RunStatus::Passed { NO_CHANGE } else { "nothing landed" }
}

/// Writes who failed and why, such as "fix (exit): the command exited with 1". A gate's message names its reason itself.
pub fn failure_headline(who: &str, failure: &Failure, most: usize) -> String {
    let reason = if failure.reason == Reason::Gate { String::new() } else { format!(" ({})", failure.reason) };
    format!("{who}{reason}: {}", headline(&failure.message, most))
}

/// Counts a run's nodes by status, such as "2 succeeded, 1 failed".
pub fn tally(state: &RunState) -> String {
    if state.nodes.is_empty() {
        return "gates only".to_owned();
    }
    let mut counts = IndexMap::<String, usize>::new();
    for node in &state.nodes {
        *counts.entry(node.status.to_string()).or_default() += 1;
    }
    let parts: Vec<String> = counts.iter().map(|(status, count)| format!("{count} {status}")).collect();
    parts.join(", ")
}

/// Writes a length of time, such as "4.2s", "1m 05s" or "2h 30m".
pub fn duration(seconds: f64) -> String {
    match seconds as u64 {
        0..60 => format!("{seconds:.1}s"),
        whole @ 60..3600 => format!("{}m {:02}s", whole / 60, whole % 60),
        whole => format!("{}h {:02}m", whole / 3600, whole / 60 % 60),
    }
}

/// Writes a point in time, to the minute.
pub fn date(time: Timestamp) -> String {
    time.strftime("%Y-%m-%d %H:%M UTC").to_string()
}

/// Writes what some usage cost in dollars, or as much of that as is known.
pub fn money(usage: Usage) -> String {
    match usage.cost_usd() {
        Some(amount) => dollars(amount),
        None if usage.priced_usd > 0.0 => format!("unknown, at least {}", dollars(usage.priced_usd)),
        None => "unknown".to_owned(),
    }
}

/// Writes the money and, if any were counted, the tokens, such as "$0.42 (9000 tokens)".
pub fn cost(usage: Usage) -> String {
    match usage.tokens() {
        0 => money(usage),
        tokens => format!("{} ({tokens} tokens)", money(usage)),
    }
}

pub fn dollars(amount: f64) -> String {
    if amount > 0.0 && amount < SMALL_COST_USD { format!("${amount:.4}") } else { format!("${amount:.2}") }
}

/// Takes the first line of a text, and cuts it to `most` characters and an ellipsis if it is longer.
pub fn headline(text: &str, most: usize) -> String {
    let line = text.trim().lines().next().unwrap_or_default();
    match line.char_indices().nth(most) {
        Some((end, _)) => format!("{}…", &line[..end]),
        None => line.to_owned(),
    }
}

/// Takes at most `most` lines from the end of a text.
pub fn last_lines(text: &str, most: usize) -> impl Iterator<Item = &str> {
    text.lines().skip(text.lines().count().saturating_sub(most))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shortening_never_splits_a_character() {
        assert_eq!(headline("\néé é\nmore", 2), "éé…");
        assert_eq!(last_lines("a\nb\nc\n", 2).collect::<Vec<_>>(), ["b", "c"]);
    }
}
