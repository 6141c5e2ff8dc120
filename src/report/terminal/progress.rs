//! The lines that are printed as the events of a run happen.

use super::{Style, Tone};
use crate::base::{count, help_line};
use crate::event::{
    Attempt, Event, Fact, Failure, Finding, Level, NodeRecord, NodeStatus, Note, Order, Reason, Review, Round,
    RoundKind, RunStart, RunState, StepKind, StepResult,
};
use crate::evidence::Blobs;
use crate::process::telling_lines;
use crate::report::failed::{ALLOWED, is_allowed_failure};
use crate::report::output::is_explained_by;
use crate::report::text::{self, BRIEF, headline};

const FINDINGS_SHOWN: usize = 8;
const FINDING_CHARACTERS: usize = 400;
const OUTPUT_LINES_SHOWN: usize = 12;

/// Writes the lines for an event, which are often none. `state` has already taken the event in.
pub fn progress(event: &Event, state: &RunState, blobs: &Blobs, style: Style) -> String {
    match event {
        Event::Order(order) => order_lines(order, state, style),
        Event::Fact(fact) => fact_lines(fact, style),
        Event::Note(note) => note_lines(note, state, blobs, style),
        Event::Unknown => String::new(),
    }
}

fn order_lines(order: &Order, state: &RunState, style: Style) -> String {
    match order {
        Order::AttemptStarted(attempt) => attempt_line(attempt, state, style),
        Order::SentBack { node, failure, .. } => failure_lines("sent back", node, failure, style),
        Order::NodeEnded { node, status, failure } => ending_line(node, *status, failure.as_ref(), state, style),
        _ => String::new(),
    }
}

fn fact_lines(fact: &Fact, style: Style) -> String {
    match fact {
        Fact::RunStarted(run) => start_line(run, style),
        Fact::BaselineTaken { error: Some(failure) } => {
            style.line(Tone::Bad, "error", &failure.message) + &explanation(failure, style)
        }
        Fact::ConditionAnswered { node, failure: Some(failure), .. } => failure_lines("error", node, failure, style),
        Fact::ApprovalAnswered { node, by: Some(by), .. } => {
            style.line(Tone::Plain, "approved", &format!("{node} by {by}"))
        }
        Fact::BudgetSpent => style.line(Tone::Bad, "budget", "spent; no further agent will start"),
        Fact::Stopping { cause } => style.line(Tone::Bad, "stopping", cause),
        _ => String::new(),
    }
}

fn note_lines(note: &Note, state: &RunState, blobs: &Blobs, style: Style) -> String {
    match note {
        Note::Warning { message } => style.line(Tone::Careful, "warning", message),
        Note::Refused { node, candidate, failure, .. } => {
            let has_candidates = state.planned(node).is_some_and(|planned| planned.best_of > 1);
            let who = if has_candidates { format!("{node}, candidate {candidate}") } else { node.to_string() };
            let word = match failure.reason {
                Reason::Exit
                | Reason::Timeout
                | Reason::Memory
                | Reason::Processes
                | Reason::Auth
                | Reason::CouldNotRun => "error",
                _ => "refused",
            };
            failure_lines(word, &who, failure, style)
        }
        // A `setup` can take minutes, so its start is worth a line too.
        Note::StepStarted(step) if step.kind == StepKind::Setup => {
            style.line(Tone::Plain, "started", &text::step_title(step))
        }
        Note::StepFinished(result) => step_line(result, style),
        Note::RoundFinished(Round { remembered_from: Some(run), .. }) => {
            style.line(Tone::Plain, "baseline", &format!("remembered from run {run}, in which every gate passed"))
        }
        // The baseline of a goal was shown when it ran, before planning.
        Note::RoundFinished(round) if round.round == RoundKind::Baseline && round.reused => String::new(),
        // The other rounds need no lines, because the line about their node says how they went.
        Note::RoundFinished(round)
            if matches!(round.round, RoundKind::Baseline | RoundKind::MergeBase | RoundKind::Result) =>
        {
            round_lines(round, &state.run, blobs, style)
        }
        Note::Reviewed(Review { node, approved: true, .. }) => {
            style.line(Tone::Plain, "reviewed", &format!("{node}: approved"))
        }
        _ => String::new(),
    }
}

fn start_line(run: &RunStart, style: Style) -> String {
    let line = format!(
        "{} as {}: {} from {}{}, sandbox {}",
        run.plan.name,
        run.run_id,
        count(run.plan.nodes.len(), "node"),
        run.start.commit.short(),
        text::uncommitted(run),
        run.isolation.backend
    );
    style.line(Tone::Plain, "running", &line)
}

fn attempt_line(attempt: &Attempt, state: &RunState, style: Style) -> String {
    let node = &attempt.node;
    if let Some(run) = &attempt.inherited {
        return style.line(Tone::Plain, "inherited", &format!("{node} from run {run}"));
    }
    let mut notes = Vec::new();
    if let Some(agent) = state.planned(node).and_then(|planned| planned.agent()) {
        notes.push(agent.escalation.at(attempt.attempt).cli.to_owned());
    }
    if attempt.attempt > 1 {
        notes.push(format!("attempt {}", attempt.attempt));
    }
    let line = if notes.is_empty() { node.to_string() } else { format!("{node} ({})", notes.join(", ")) };
    style.line(Tone::Plain, "started", &line)
}

fn ending_line(id: &str, status: NodeStatus, failure: Option<&Failure>, state: &RunState, style: Style) -> String {
    let node = state.node(id);
    let mut line = id.to_owned();
    if let Some(failure) = failure {
        line += &format!(" ({})", failure.reason);
    } else if let Some(seconds) = node.and_then(NodeRecord::seconds) {
        line += &format!(" in {}", text::duration(seconds));
    }
    if node.is_some_and(|node| state.is_brief(node)) {
        line += &format!(": {BRIEF}");
    } else if node.is_some_and(|node| is_allowed_failure(state, node)) {
        line += &format!(": {ALLOWED}");
    }
    style.line(Tone::of_node(status), &status.to_string(), &line)
}

/// Writes how a step ended and how long it took.
pub fn step_line(result: &StepResult, style: Style) -> String {
    let time = text::duration(result.duration().as_secs_f64());
    style.line(Tone::Plain, "step", &format!("{} {} after {time}", text::step_title(&result.step), result.exit))
}

fn round_lines(round: &Round, run: &RunStart, blobs: &Blobs, style: Style) -> String {
    let mut lines = String::new();
    for gate in &round.gates {
        // Only the result's round decides the run. A red baseline may be just what the run is there to mend.
        let tone = if round.round == RoundKind::Result && !text::is_untouched_result(round, run) {
            Tone::of_gate(gate)
        } else {
            Tone::Plain
        };
        let verdict = format!("gate {}", text::gate_verdict(gate, round, run));
        lines += &style.line(tone, &round.round.to_string(), &verdict);
        if !gate.lets_through() {
            lines += &finding_lines(&gate.findings, style);
            if round.round == RoundKind::Result && !is_explained_by(&gate.findings) {
                let log = gate.logs.last().and_then(|log| blobs.get(log).ok()).unwrap_or_default();
                lines += &style.quote(telling_lines(&String::from_utf8_lossy(&log), OUTPUT_LINES_SHOWN));
            }
        } else if round.round == RoundKind::Result && (gate.changed_coverage.is_some() || gate.tolerated > 0) {
            // These are the changed lines that no test ran, and the errors that are new beside the old failures.
            lines += &finding_lines(gate.findings.iter().filter(|finding| finding.title.is_none()), style);
        }
        if let Some(hint) = &gate.hint {
            lines += &style.quote(help_line(hint).lines());
        }
    }
    lines
}

fn failure_lines(word: &str, who: &str, failure: &Failure, style: Style) -> String {
    style.line(Tone::Careful, word, &format!("{who}: {}", failure.message)) + &explanation(failure, style)
}

/// Quotes a failure's findings, the end of its output if those do not explain it, and then its hint.
fn explanation(failure: &Failure, style: Style) -> String {
    let message_names_the_finding = failure.findings.len() == 1
        && matches!(failure.reason, Reason::ProtectedPath | Reason::OutOfScope | Reason::Secret | Reason::Conflict);
    let mut lines = String::new();
    if !message_names_the_finding {
        lines += &finding_lines(&failure.findings, style);
    }
    if !is_explained_by(&failure.findings) {
        lines += &style.quote(telling_lines(&failure.detail, OUTPUT_LINES_SHOWN));
    }
    if let Some(hint) = &failure.hint {
        lines += &style.quote(help_line(hint).lines());
    }
    lines
}

/// Quotes the first findings that are more than notices.
pub fn finding_lines<'a>(findings: impl IntoIterator<Item = &'a Finding>, style: Style) -> String {
    let serious: Vec<&Finding> = findings.into_iter().filter(|finding| finding.level != Level::Notice).collect();
    let mut lines = Vec::new();
    for finding in serious.iter().take(FINDINGS_SHOWN) {
        lines.push(headline(&finding.to_string(), FINDING_CHARACTERS));
    }
    if serious.len() > FINDINGS_SHOWN {
        lines.push(format!("and {} more", serious.len() - FINDINGS_SHOWN));
    }
    style.quote(lines.iter().map(String::as_str))
}
