//! What was under way when: each attempt, step and gate, with its start and end. Timelines and traces draw these.

use std::collections::HashMap;

use jiff::{SignedDuration, Timestamp};

use crate::event::{Entry, Event, Fact, Failure, GateResult, Note, Order, Round, StepResult};

pub struct Span<'a> {
    pub start: Timestamp,
    pub end: Timestamp,
    pub activity: Activity<'a>,
}

pub enum Activity<'a> {
    /// With no outcome, it was cut short.
    Attempt {
        node: &'a str,
        number: u32,
        outcome: Option<Result<(), &'a Failure>>,
    },
    Gate(&'a Round, &'a GateResult),
    Step(&'a StepResult),
}

pub fn spans(entries: &[Entry]) -> Vec<Span<'_>> {
    let last = entries.last().map(|entry| entry.time).unwrap_or_default();
    let (mut spans, mut attempts, mut gates) = (Vec::new(), HashMap::new(), HashMap::new());
    for Entry { time, event } in entries {
        match event {
            Event::Order(Order::AttemptStarted(attempt)) => {
                attempts.insert(&attempt.node, spans.len());
                let activity = Activity::Attempt { node: &attempt.node, number: attempt.attempt, outcome: None };
                spans.push(Span { start: *time, end: last.max(*time), activity });
            }
            Event::Fact(Fact::AttemptFinished { node, attempt, failure, .. }) => {
                if let Some(span) = attempts.remove(node).map(|index| &mut spans[index]) {
                    let outcome = Some(failure.as_ref().map_or(Ok(()), Err));
                    span.activity = Activity::Attempt { node, number: *attempt, outcome };
                    span.end = span.start.max(*time);
                }
            }
            Event::Note(Note::StepFinished(result)) => {
                let start = time.checked_sub(result.duration()).unwrap_or(*time);
                spans.push(Span { start, end: *time, activity: Activity::Step(result) });
            }
            Event::Note(Note::GateStarted { gate, tree, .. }) => drop(gates.insert((gate, tree), *time)),
            Event::Note(Note::RoundFinished(round)) => spans.extend(round.gates.iter().filter_map(|result| {
                let start = gates.remove(&(&result.gate, &round.tree))?;
                let end = start.checked_add(SignedDuration::from_millis(result.millis.try_into().ok()?)).ok()?;
                Some(Span { start, end, activity: Activity::Gate(round, result) })
            })),
            _ => {}
        }
    }
    spans
}
