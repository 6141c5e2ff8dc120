//! Events and summaries as lines of text.

use std::fmt::Write;
use std::path::Path;

use super::text::{self, count, headline, sanitize};
use crate::base::help_line;
use crate::event::{
    Event, Fact, Failure, Finding, Level, NodeStatus, Note, Order, Reason, Review, Round, RoundKind, RunState,
    RunStatus, StepKind, StepResult,
};
use crate::evidence::Blobs;
use crate::plan::{Digest, NodeId};
use crate::process::without_colour;

/// From the end of each output. The rest is in the evidence.
const FOLDED_BYTES: usize = 32 << 10;
const BRIEF: &str = ": no change (brief)";
const FINDINGS_SHOWN: usize = 8;
const OUTPUT_LINES_SHOWN: usize = 12;
/// Beyond this many nodes, a recap lists only those that did not succeed.
const NODES_LISTED: usize = 30;

#[derive(Clone, Copy)]
pub struct Style {
    pub colour: bool,
}

#[derive(Clone, Copy)]
pub enum Tone {
    Good,
    Bad,
    Careful,
    Plain,
}

impl Style {
    pub fn paint(self, tone: Tone, text: &str) -> String {
        let code = match tone {
            Tone::Good => "1;32",
            Tone::Bad => "1;31",
            Tone::Careful => "1;33",
            Tone::Plain => "2",
        };
        if self.colour { format!("\x1b[{code}m{text}\x1b[0m") } else { text.to_owned() }
    }

    /// A word in the margin, then text.
    pub fn line(self, tone: Tone, word: &str, text: &str) -> String {
        format!("{} {}\n", self.paint(tone, &format!("{word:>11}")), sanitize(text).replace('\n', "\n            "))
    }

    fn quote<'a>(self, lines: impl Iterator<Item = &'a str>) -> String {
        lines
            .map(|line| {
                format!(
                    "{:>12}{} {}\n",
                    "",
                    self.paint(Tone::Plain, "│"),
                    sanitize(&line[..line.floor_char_boundary(300)])
                )
            })
            .collect()
    }
}

/// What to print when an event happens; often nothing. `state` has already taken it in.
pub fn progress(event: &Event, state: &RunState, style: Style) -> String {
    match event {
        Event::Fact(Fact::RunStarted(run)) => {
            let nodes = count(run.plan.nodes.len(), "node");
            let line = format!(
                "{} as {}: {nodes} from {}, sandbox {}",
                run.plan.name,
                run.run_id,
                run.start.commit.short(),
                run.isolation.backend
            );
            style.line(Tone::Plain, "running", &line)
        }
        Event::Note(Note::Warning { message }) => style.line(Tone::Careful, "warning", message),
        Event::Order(Order::AttemptStarted(attempt)) => {
            let node = state.planned(&attempt.node);
            let mut notes: Vec<String> = node
                .and_then(|node| node.agent())
                .map(|agent| agent.escalation.at(attempt.attempt).cli.to_owned())
                .into_iter()
                .collect();
            notes.extend((attempt.attempt > 1).then(|| format!("attempt {}", attempt.attempt)));
            match &attempt.inherited {
                Some(run) => style.line(Tone::Plain, "inherited", &format!("{} from run {run}", attempt.node)),
                None if notes.is_empty() => style.line(Tone::Plain, "started", &attempt.node),
                None => style.line(Tone::Plain, "started", &format!("{} ({})", attempt.node, notes.join(", "))),
            }
        }
        Event::Note(Note::Refused { node, candidate, failure, .. }) => {
            let several = state.planned(node).is_some_and(|node| node.best_of > 1);
            let who = if several { format!("{node}, candidate {candidate}") } else { node.to_string() };
            let word = if matches!(failure.reason, Reason::Exit | Reason::Timeout | Reason::Auth | Reason::CouldNotRun)
            {
                "error"
            } else {
                "refused"
            };
            style.line(Tone::Careful, word, &format!("{who}: {}", failure.message)) + &explanation(failure, style)
        }
        Event::Order(Order::SentBack { node, failure, .. }) => {
            style.line(Tone::Careful, "sent back", &format!("{node}: {}", failure.message))
                + &explanation(failure, style)
        }
        Event::Fact(Fact::BaselineTaken { error: Some(failure) }) => {
            style.line(Tone::Bad, "error", &failure.message) + &explanation(failure, style)
        }
        Event::Fact(Fact::ConditionAnswered { node, failure: Some(failure), .. }) => {
            style.line(Tone::Careful, "error", &format!("{node}: {}", failure.message)) + &explanation(failure, style)
        }
        Event::Order(Order::NodeEnded { node, status, failure }) => {
            let time = state
                .node(node)
                .and_then(|node| node.seconds())
                .map(|seconds| format!(" in {}", text::duration(seconds)));
            let reason = failure.as_ref().map(|failure| format!(" ({})", failure.reason));
            let brief = if state.node(node).is_some_and(|node| state.is_brief(node)) { BRIEF } else { "" };
            style.line(
                node_tone(*status),
                &status.to_string(),
                &format!("{node}{}{brief}", reason.or(time).unwrap_or_default()),
            )
        }
        // A `setup` can take minutes, so its start is worth a line too.
        Event::Note(Note::StepStarted(step)) if step.kind == StepKind::Setup => {
            style.line(Tone::Plain, "started", &text::step_title(step))
        }
        Event::Note(Note::StepFinished(result)) => step_line(result, style),
        // A candidate's round shows as its node's fate.
        Event::Note(Note::RoundFinished(round))
            if !matches!(round.round, RoundKind::Candidate | RoundKind::Combined) =>
        {
            round_lines(round, style)
        }
        Event::Note(Note::Reviewed(Review { node, approved: true, .. })) => {
            style.line(Tone::Plain, "reviewed", &format!("{node}: approved"))
        }
        Event::Fact(Fact::ApprovalAnswered { node, by: Some(by), .. }) => {
            style.line(Tone::Plain, "approved", &format!("{node} by {by}"))
        }
        Event::Fact(Fact::BudgetSpent) => style.line(Tone::Bad, "budget", "spent; no further agent will start"),
        Event::Fact(Fact::Stopping { cause }) => style.line(Tone::Bad, "stopping", cause),
        _ => String::new(),
    }
}

pub fn step_line(result: &StepResult, style: Style) -> String {
    let time = text::duration(result.duration().as_secs_f64());
    style.line(Tone::Plain, "step", &format!("{} {} after {time}", text::step_title(&result.step), result.exit))
}

/// For a GitHub Actions log: what a node or a gate has just printed, as groups that open on a click.
pub fn folded_output(event: &Event, blobs: &Blobs) -> String {
    let group = |title: String, parts: &[&Digest]| {
        let mut bytes = Vec::new();
        for part in parts.iter().filter_map(|part| blobs.get(part).ok()) {
            // Each part was masked by itself, so the end of one must not run into the start of the next.
            if bytes.last().is_some_and(|last| *last != b'\n') {
                bytes.push(b'\n');
            }
            bytes.extend(part);
        }
        let text = String::from_utf8_lossy(&bytes[bytes.len().saturating_sub(FOLDED_BYTES)..]);
        let lines = Style { colour: false }.quote(without_colour(&text).lines());
        if lines.is_empty() { lines } else { format!("::group::{title}\n{lines}::endgroup::\n") }
    };
    match event {
        Event::Note(Note::WorkFinished(work)) => {
            group(format!("output of {}", work.node), &[&work.output, &work.stderr])
        }
        Event::Note(Note::StepFinished(result)) => {
            group(format!("output of {}", text::step_title(&result.step)), &[&result.log])
        }
        Event::Note(Note::RoundFinished(round)) if !round.reused => {
            let title = |gate: &str| {
                format!(
                    "output of gate {gate} ({})",
                    round.node.as_ref().map_or_else(|| round.round.to_string(), NodeId::to_string)
                )
            };
            round.gates.iter().map(|gate| group(title(&gate.gate), &Vec::from_iter(gate.logs.last()))).collect()
        }
        _ => String::new(),
    }
}

fn round_lines(round: &Round, style: Style) -> String {
    let lines = round.gates.iter().map(|gate| {
        let tone = if round.round != RoundKind::Result {
            Tone::Plain
        } else if gate.lets_through() {
            Tone::Good
        } else {
            Tone::Bad
        };
        let line = style.line(
            tone,
            &round.round.to_string(),
            &format!("gate {} {}: {}", gate.gate, text::gate_word(gate), gate.proof),
        );
        if gate.lets_through() { line } else { line + &findings(&gate.findings, style) }
    });
    lines.collect()
}

fn explanation(failure: &Failure, style: Style) -> String {
    let message_says_it_all = failure.findings.len() == 1
        && matches!(failure.reason, Reason::ProtectedPath | Reason::OutOfScope | Reason::Secret | Reason::Conflict);
    let mut out = if message_says_it_all {
        String::new()
    } else if failure.findings.is_empty() {
        let lines: Vec<&str> = failure.detail.lines().collect();
        style.quote(lines[lines.len().saturating_sub(OUTPUT_LINES_SHOWN)..].iter().copied())
    } else {
        findings(&failure.findings, style)
    };
    if let Some(hint) = &failure.hint {
        out += &style.quote(help_line(hint).lines());
    }
    out
}

fn findings(all: &[Finding], style: Style) -> String {
    let all: Vec<&Finding> = all.iter().filter(|finding| finding.level < Level::Notice).collect();
    let mut lines: Vec<String> =
        all.iter().take(FINDINGS_SHOWN).map(|finding| headline(&finding.to_string(), 240)).collect();
    lines.extend((all.len() > FINDINGS_SHOWN).then(|| format!("and {} more", all.len() - FINDINGS_SHOWN)));
    style.quote(lines.iter().map(String::as_str))
}

pub fn node_tone(status: NodeStatus) -> Tone {
    match status {
        NodeStatus::Succeeded => Tone::Good,
        NodeStatus::Failed => Tone::Bad,
        NodeStatus::Blocked | NodeStatus::Cancelled | NodeStatus::Waiting => Tone::Careful,
        NodeStatus::Skipped | NodeStatus::Pending | NodeStatus::Running => Tone::Plain,
    }
}

pub fn run_tone(status: RunStatus) -> Tone {
    match status {
        RunStatus::Passed => Tone::Good,
        RunStatus::Failed | RunStatus::Interrupted => Tone::Bad,
        RunStatus::Waiting | RunStatus::Partial | RunStatus::Running => Tone::Careful,
    }
}

/// The verdict, what went wrong, and where everything is.
pub fn recap(state: &RunState, evidence: &Path, style: Style) -> String {
    let time = text::duration(state.updated.duration_since(state.started).as_secs_f64());
    let title = format!("{} ({}) in {time}: {}", state.run.plan.name, state.run.run_id, text::tally(state));
    let mut out = style.line(run_tone(state.status), &state.status.to_string().to_uppercase(), &title);
    let mut row = |word: &str, text: &str| out.push_str(&style.line(Tone::Plain, word, text));
    state.stopped_by.iter().for_each(|cause| row("cause", cause));
    for (node, failure) in state.nodes.iter().filter_map(|node| Some((node, node.failure.as_ref()?))).take(NODES_LISTED)
    {
        row("node", &format!("{} ({}): {}", node.id, failure.reason, headline(&failure.message, 200)));
    }
    match state.result_round() {
        _ if state.run.gates.is_empty() => row("gates", text::why_unchecked(&state.run)),
        Some(round) => round
            .gates
            .iter()
            .for_each(|gate| row("gate", &format!("{} {}: {}", gate.gate, text::gate_word(gate), gate.proof))),
        None => row("gates", "the result has had no round"),
    }
    match &state.landed {
        Some(landed) => {
            row("result", &format!("{} on the branch {}", count(landed.nodes.len(), "commit"), landed.branch))
        }
        None => row("result", "nothing landed"),
    }
    if let Some(total) = text::step_total(state, StepKind::Setup) {
        row("setup", &total);
    }
    if !state.calls.is_empty() {
        let mut cost = text::cost(state.usage());
        let _ = write!(cost, ", {}", count(state.calls.len(), "agent call"));
        row("cost", &cost);
    }
    row("evidence", &evidence.display().to_string());
    out
}
