//! Wording that several views share, and what keeps other people's text harmless in each.

use std::time::Duration;

use crate::event::{GateResult, RunStart, RunState, Step, StepKind, StepResult, Usage};

pub const NOTHING_CHECKED: &str = "nothing was checked: the policy has no gate";

/// Says why a run that lists no gate checked nothing.
pub fn why_unchecked(run: &RunStart) -> &'static str {
    if run.only_planned { "nothing was checked: the run got no further than planning" } else { NOTHING_CHECKED }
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

/// Says what all of a run's steps of one kind took, such as "3 times, 1m 05s in all", unless there were none.
pub fn step_total(state: &RunState, kind: StepKind) -> Option<String> {
    let times: Vec<Duration> =
        state.steps.iter().filter(|result| result.step.kind == kind).map(StepResult::duration).collect();
    let total = times.iter().map(Duration::as_secs_f64).sum();
    (!times.is_empty()).then(|| format!("ran {}, {} in all", count(times.len(), "time"), duration(total)))
}

/// Safe for a terminal and for a runner's log, which takes `::` at the start of a line and `##[` anywhere as a command.
pub fn sanitize(text: &str) -> String {
    let visible = |letter: char| match letter {
        '\n' | '\t' => letter,
        '\r' | '\u{85}' | '\u{2028}' | '\u{2029}' => ' ',
        '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => '\u{fffd}',
        _ if letter.is_control() => '\u{fffd}',
        _ => letter,
    };
    let text = text.chars().map(visible).collect::<String>().replace("##[", "## [");
    let disarm =
        |line: &str| if line.trim_start().starts_with("::") { line.replacen("::", ": :", 1) } else { line.to_owned() };
    text.split_inclusive('\n').map(disarm).collect()
}

/// The first line, cut to `most` characters.
pub fn headline(text: &str, most: usize) -> String {
    let line = text.trim().lines().next().unwrap_or_default();
    line.char_indices().nth(most).map_or_else(|| line.to_owned(), |(end, _)| format!("{}…", &line[..end]))
}

pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

pub fn duration(seconds: f64) -> String {
    match seconds as u64 {
        0..60 => format!("{seconds:.1}s"),
        whole @ 60..3600 => format!("{}m {:02}s", whole / 60, whole % 60),
        whole => format!("{}h {:02}m", whole / 3600, whole / 60 % 60),
    }
}

pub fn cost(usage: Usage) -> String {
    let dollars =
        |amount: f64| if amount > 0.0 && amount < 0.1 { format!("${amount:.4}") } else { format!("${amount:.2}") };
    let money = match usage.cost_usd() {
        Some(amount) => dollars(amount),
        None if usage.priced_usd > 0.0 => format!("unknown, at least {}", dollars(usage.priced_usd)),
        None => "unknown".to_owned(),
    };
    if usage.tokens() == 0 { money } else { format!("{money} ({} tokens)", usage.tokens()) }
}

/// A gate's status in a word. Lost tests stop a tree although the gate's own command passed.
pub fn gate_word(gate: &GateResult) -> String {
    if gate.status == crate::event::GateStatus::Passed && !gate.lets_through() {
        "lost tests".to_owned()
    } else {
        gate.status.to_string()
    }
}

/// Such as "2 succeeded, 1 failed".
pub fn tally(state: &RunState) -> String {
    let mut counts: Vec<(String, usize)> = Vec::new();
    for status in state.nodes.iter().map(|node| node.status.to_string()) {
        match counts.iter_mut().find(|(known, _)| *known == status) {
            Some((_, count)) => *count += 1,
            None => counts.push((status, 1)),
        }
    }
    let parts: Vec<String> = counts.iter().map(|(status, count)| format!("{count} {status}")).collect();
    if parts.is_empty() { "gates only".to_owned() } else { parts.join(", ") }
}

/// As one word of a shell command that the reader is to paste.
pub fn shell_word(text: &str) -> String {
    let is_plain =
        !text.is_empty() && text.chars().all(|letter| letter.is_alphanumeric() || "/._-+=:@,".contains(letter));
    if is_plain { text.to_owned() } else { format!("'{}'", text.replace('\'', r"'\''")) }
}
