//! The lines that sum up a run.

use std::path::Path;
use std::time::Duration;

use super::progress::finding_lines;
use super::{Style, Tone};
use crate::base::{count, help_line};
use crate::event::{RunState, RunStatus, StepKind};
use crate::report::failed::{ALLOWED, FailedNode, failed_nodes};
use crate::report::output::likeliest_cause;
use crate::report::{html, sandbox, text};

const FAILURES_LISTED: usize = 30;
const MESSAGE_CHARACTERS: usize = 200;

/// Writes a run's verdict, what went wrong, and where its result and its evidence are.
///
/// `waited` is how long the user has waited for the run, if it has just ended. That is longer than its log shows.
pub fn recap(state: &RunState, evidence: &Path, waited: Option<Duration>, style: Style) -> String {
    let run = &state.run;
    let time = text::duration(waited.map_or_else(|| state.seconds(), |waited| waited.as_secs_f64()));
    let mut title = format!("{} ({}) in {time}: {}", run.plan.name, run.run_id, text::tally(state));
    if run.gates.is_empty() && state.status == RunStatus::Passed {
        title += ", with no gate";
    }
    let mut lines = style.line(Tone::of_run(state.status), &state.status.to_string().to_uppercase(), &title);
    let changed = text::changed_expectations(state);
    if !changed.is_empty() {
        lines += &style.line(Tone::Careful, "review", &text::changed_expectations_title(state));
        lines += &finding_lines(changed, style);
    }
    for waiver in &state.waivers {
        lines += &style.line(Tone::Careful, "waiver", &text::waiver(waiver));
    }
    if run.dirty {
        lines += &style.line(Tone::Plain, "start", &format!("{}{}", run.start.commit.short(), text::uncommitted(run)));
    }
    if let Some(after) = &run.after {
        let start = format!("{}, where run {} ended", run.start.commit.short(), after.run_id);
        lines += &style.line(Tone::Plain, "start", &start);
    }
    if let Some(cause) = &state.stopped_by {
        lines += &style.line(Tone::Plain, "cause", cause);
    }
    lines + &failure_lines(state, style) + &outcome_lines(state, evidence, style)
}

fn failure_lines(state: &RunState, style: Style) -> String {
    let failed = failed_nodes(state);
    let mut lines = String::new();
    for FailedNode { node, failure, is_allowed } in failed.iter().take(FAILURES_LISTED) {
        let who = if *is_allowed { format!("{}, {ALLOWED}", node.id) } else { node.id.to_string() };
        lines += &style.line(Tone::Plain, "node", &text::failure_headline(&who, failure, MESSAGE_CHARACTERS));
        if let Some(cause) = likeliest_cause(failure).filter(|cause| !failure.message.contains(cause)) {
            lines += &style.quote([text::headline(&cause, MESSAGE_CHARACTERS).as_str()]);
        }
        if let Some(hint) = &failure.hint {
            lines += &style.line(Tone::Plain, "", &help_line(hint));
        }
    }
    if failed.len() > FAILURES_LISTED {
        lines += &style.line(Tone::Plain, "", &format!("and {} more", failed.len() - FAILURES_LISTED));
    }
    lines
}

/// Writes what the gates said, what landed, what the run cost, and where its evidence is.
fn outcome_lines(state: &RunState, evidence: &Path, style: Style) -> String {
    let run = &state.run;
    let mut lines = String::new();
    let mut add = |word: &str, text: &str| lines += &style.line(Tone::Plain, word, text);
    if run.gates.is_empty() {
        add("gates", text::why_unchecked(run));
    } else if let Some(round) = state.result_round() {
        for gate in &round.gates {
            add("gate", &text::gate_verdict(gate, round, run));
            if let Some(hint) = &gate.hint {
                add("", &help_line(hint));
            }
        }
    } else {
        add("gates", "they have not run on a result");
    }
    if let Some(landed) = &state.landed {
        let commits = count(landed.nodes.len(), "commit");
        // In the Action the branch is on the runner alone, until delivery says where the result went.
        match run.identity.stage {
            Some(_) => add("result", &format!("{commits}, ending at {}", landed.commit.short())),
            None => add("result", &format!("{commits} on the branch {}, for you to merge", landed.branch)),
        }
    } else {
        add("result", text::why_no_result(state));
    }
    if let Some(hosts) = sandbox::refused_hosts(state) {
        add("network", &format!("refused {hosts}"));
    }
    if let Some(total) = text::step_total(state, StepKind::Setup) {
        add("setup", &total);
    }
    if !state.calls.is_empty() {
        add("cost", &format!("{}, {}", text::cost(state.usage()), count(state.calls.len(), "agent call")));
    }
    add("evidence", &evidence.display().to_string());
    let page = evidence.join(html::FILE_NAME);
    if page.is_file() {
        add("report", &page.display().to_string());
    }
    lines
}
