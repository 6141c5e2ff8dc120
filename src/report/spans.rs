//! Each attempt, step and gate of a run, with its start and its end. The timeline and the trace draw these.

use std::collections::HashMap;

use jiff::{SignedDuration, Timestamp};

use crate::event::{AttemptRecord, Entry, Event, GateResult, Note, Round, RunState, StepResult};

/// The time during which one activity was under way.
pub struct ActivitySpan<'a> {
    pub start: Timestamp,
    pub end: Timestamp,
    pub activity: SpanSubject<'a>,
}

pub enum SpanSubject<'a> {
    Attempt { node: &'a str, attempt: &'a AttemptRecord },
    Gate(&'a Round, &'a GateResult),
    Step(&'a StepResult),
}

/// Lists everything that ran, in the order in which it started.
pub fn spans<'a>(state: &'a RunState, entries: &'a [Entry]) -> Vec<ActivitySpan<'a>> {
    let mut spans = attempts(state);
    spans.extend(steps_and_gates(entries));
    spans.sort_by_key(|span| span.start);
    spans
}

/// Lists the attempts. One that was cut short lasts until the run's last event.
fn attempts(state: &RunState) -> Vec<ActivitySpan<'_>> {
    let mut spans = Vec::new();
    for node in &state.nodes {
        for attempt in &node.history {
            spans.push(ActivitySpan {
                start: attempt.started,
                end: attempt.ended.unwrap_or(state.updated).max(attempt.started),
                activity: SpanSubject::Attempt { node: &node.id, attempt },
            });
        }
    }
    spans
}

/// Lists the steps and the gates from the log, because the state knows how long they took but not when they ran.
fn steps_and_gates(entries: &[Entry]) -> Vec<ActivitySpan<'_>> {
    let mut spans = Vec::new();
    let mut gate_starts = HashMap::new();
    for Entry { time, event } in entries {
        match event {
            Event::Note(Note::StepFinished(result)) => {
                let start = time.checked_sub(result.duration()).unwrap_or(*time);
                spans.push(ActivitySpan { start, end: *time, activity: SpanSubject::Step(result) });
            }
            Event::Note(Note::GateStarted { gate, tree, .. }) => {
                gate_starts.insert((gate, tree), *time);
            }
            Event::Note(Note::RoundFinished(round)) => {
                for gate in &round.gates {
                    // A gate whose verdict was reused has no start of its own.
                    if let Some(start) = gate_starts.remove(&(&gate.gate, &round.tree))
                        && let Some(end) = end_of_gate(start, gate)
                    {
                        spans.push(ActivitySpan { start, end, activity: SpanSubject::Gate(round, gate) });
                    }
                }
            }
            _ => {}
        }
    }
    spans
}

fn end_of_gate(start: Timestamp, gate: &GateResult) -> Option<Timestamp> {
    let millis = i64::try_from(gate.millis).ok()?;
    start.checked_add(SignedDuration::from_millis(millis)).ok()
}
