//! Derives every decision of a run again, by telling today's scheduler the facts in its log.

use std::collections::VecDeque;
use std::sync::Arc;

use super::Scheduler;
use crate::event::{Entry, Event, Fact, Failure, NodeStatus, Note, Order};

#[derive(Debug, serde::Serialize)]
pub struct Replay {
    /// The number of decisions that were the same, up to the first that was not.
    pub decisions: usize,
    pub difference: Option<ReplayDifference>,
}

#[derive(Debug, serde::Serialize)]
pub struct ReplayDifference {
    pub line: usize,
    /// The order in the log, or `None` if the log ends too early.
    pub logged: Option<Order>,
    /// The scheduler's order, or `None` if it had nothing to order.
    pub derived: Option<Order>,
}

/// Replays a log, which must reach the end of its run if it was sealed. Returns `None` if it does not start a run.
pub fn replay(entries: &[Entry], is_sealed: bool) -> Option<Replay> {
    let Event::Fact(Fact::RunStarted(run)) = &entries.first()?.event else { return None };
    let before_late_seal = before_late_seal(entries);
    let must_finish = is_sealed && before_late_seal.is_none();
    let entries = before_late_seal.unwrap_or(entries);

    let (mut scheduler, first_orders) = Scheduler::start(Arc::clone(run));
    let mut orders = VecDeque::from(first_orders);
    let mut decisions = 0;
    for (line, Entry { event, .. }) in (1..).zip(entries) {
        match event {
            Event::Fact(fact) => orders.extend(scheduler.apply(fact)),
            Event::Order(logged) => {
                let is_shortened = matches!(logged, Order::CombineStarted { more_changes: Some(_), .. });
                let derived = orders.pop_front().map(|order| if is_shortened { order.shortened() } else { order });
                if derived.as_ref().map(without_prose) != Some(without_prose(logged)) {
                    let difference = ReplayDifference { line, logged: Some(logged.clone()), derived };
                    return Some(Replay { decisions, difference: Some(difference) });
                }
                decisions += 1;
            }
            Event::Note(_) | Event::Unknown => {}
        }
    }
    let has_finished = entries.last().is_some_and(|last| matches!(last.event, Event::Order(Order::RunFinished { .. })));
    if must_finish && !has_finished {
        let difference = ReplayDifference { line: entries.len() + 1, logged: None, derived: orders.pop_front() };
        return Some(Replay { decisions, difference: Some(difference) });
    }
    Some(Replay { decisions, difference: None })
}

/// Cuts off a late seal and the cancellations before it, which no scheduler decided. Returns `None` if there is none.
fn before_late_seal(entries: &[Entry]) -> Option<&[Entry]> {
    let seal = entries.iter().position(|entry| entry.event == Event::Note(Note::SealedLate))?;
    let mut entries = &entries[..seal];
    while let [earlier @ .., last] = entries
        && matches!(last.event, Event::Order(Order::NodeEnded { status: NodeStatus::Cancelled, .. }))
    {
        entries = earlier;
    }
    Some(entries)
}

/// Reduces the failure in an order to its reason, since a secret may have been masked in its text.
fn without_prose(order: &Order) -> Order {
    let mut order = order.clone();
    if let Order::SentBack { failure, .. } | Order::NodeEnded { failure: Some(failure), .. } = &mut order {
        *failure = Failure::new(failure.reason, "");
    }
    order
}
