//! Derives every decision of a run again, by telling today's scheduler the facts in its log.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::event::{Entry, Event, Fact, Failure, NodeStatus, Note, Order};
use crate::schedule::Scheduler;

#[derive(Debug, serde::Serialize)]
pub struct Replay {
    /// How many were the same, up to the first that was not.
    pub decisions: usize,
    pub difference: Option<Difference>,
}

#[derive(Debug, serde::Serialize)]
pub struct Difference {
    pub line: usize,
    /// `None` where the log ends too early.
    pub logged: Option<Order>,
    /// `None` where the scheduler had nothing to order.
    pub derived: Option<Order>,
}

/// A log that was sealed must run to its end. `None` if the entries do not begin with the start of a run.
pub fn replay(entries: &[Entry], is_sealed: bool) -> Option<Replay> {
    let Event::Fact(Fact::RunStarted(run)) = &entries.first()?.event else { return None };
    let late = entries.iter().position(|entry| entry.event == Event::Note(Note::SealedLate));
    let mut entries = &entries[..late.unwrap_or(entries.len())];
    // A late seal cancels what was open. No scheduler decided that.
    while let (Some(_), [earlier @ .., last]) = (late, entries)
        && matches!(last.event, Event::Order(Order::NodeEnded { status: NodeStatus::Cancelled, .. }))
    {
        entries = earlier;
    }

    let (mut scheduler, first) = Scheduler::start(Arc::clone(run));
    let (mut orders, mut decisions) = (VecDeque::from(first), 0);
    for (line, Entry { event, .. }) in (1..).zip(entries) {
        let logged = match event {
            Event::Order(order) => order,
            Event::Fact(fact) => {
                orders.extend(scheduler.apply(fact));
                continue;
            }
            Event::Note(_) | Event::Unknown => continue,
        };
        let derived = orders.pop_front();
        if derived.clone().map(decision) != Some(decision(logged.clone())) {
            let difference = Some(Difference { line, logged: Some(logged.clone()), derived });
            return Some(Replay { decisions, difference });
        }
        decisions += 1;
    }
    let is_closed = entries.last().is_some_and(|entry| matches!(entry.event, Event::Order(Order::RunFinished { .. })));
    let difference = (is_sealed && late.is_none() && !is_closed).then(|| Difference {
        line: entries.len() + 1,
        logged: None,
        derived: orders.pop_front(),
    });
    Some(Replay { decisions, difference })
}

/// An order without its prose, in which a secret may have been masked.
fn decision(mut order: Order) -> Order {
    if let Order::SentBack { failure, .. } | Order::NodeEnded { failure: Some(failure), .. } = &mut order {
        *failure = Failure::new(failure.reason, "");
    }
    order
}
