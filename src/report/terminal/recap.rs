//! The lines that sum up a run.

use std::path::Path;

use super::progress::finding_lines;
use super::{Style, Tone};
use crate::base::count;
use crate::event::{RunState, StepKind};
use crate::report::text::{self, headline};

const FAILURES_LISTED: usize = 30;
const MESSAGE_CHARACTERS: usize = 200;

/// Writes a run's verdict, what went wrong, and where its result and its evidence are.
pub fn recap(state: &RunState, evidence: &Path, style: Style) -> String {
    let run = &state.run;
    let time = text::duration(state.seconds());
    let title = format!("{} ({}) in {time}: {}", run.plan.name, run.run_id, text::tally(state));
    let mut lines = style.line(Tone::of_run(state.status), &state.status.to_string().to_uppercase(), &title);
    let changed = text::changed_expectations(state);
    if !changed.is_empty() {
        lines += &style.line(Tone::Careful, "review", &text::changed_expectations_title(state));
        lines += &finding_lines(changed, style);
    }
    for waiver in &state.waivers {
        lines += &style.line(Tone::Careful, "waiver", &text::waiver(waiver));
    }
    let mut add = |word: &str, text: &str| lines += &style.line(Tone::Plain, word, text);

    if run.dirty {
        add("start", &format!("{}{}", run.start.commit.short(), text::uncommitted(run)));
    }
    if let Some(cause) = &state.stopped_by {
        add("cause", cause);
    }
    let failures = state.nodes.iter().filter_map(|node| Some((&node.id, node.failure.as_ref()?)));
    for (node, failure) in failures.take(FAILURES_LISTED) {
        add("node", &format!("{node} ({}): {}", failure.reason, headline(&failure.message, MESSAGE_CHARACTERS)));
    }
    if run.gates.is_empty() {
        add("gates", text::why_unchecked(run));
    } else if let Some(round) = state.result_round() {
        for gate in &round.gates {
            add("gate", &format!("{} {}: {}", gate.gate, text::gate_word(gate), gate.proof));
        }
    } else {
        add("gates", "the result has had no round");
    }
    if let Some(landed) = &state.landed {
        add("result", &format!("{} on the branch {}", count(landed.nodes.len(), "commit"), landed.branch));
    } else {
        add("result", "nothing landed");
    }
    if let Some(total) = text::step_total(state, StepKind::Setup) {
        add("setup", &total);
    }
    if !state.calls.is_empty() {
        add("cost", &format!("{}, {}", text::cost(state.usage()), count(state.calls.len(), "agent call")));
    }
    add("evidence", &evidence.display().to_string());
    lines
}
