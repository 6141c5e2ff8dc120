//! The main loop: it logs each order, hands it to a thread, logs the fact that comes back, and tells the scheduler.

use std::sync::Arc;
use std::thread::Scope;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::Engine;
use super::workers::Workers;
use crate::base::describe;
use crate::event::{Fact, Order, RunStart, TreeId};
use crate::plan::NodeId;
use crate::process::{Halt, Halted};
use crate::schedule::Scheduler;

/// How soon a signal or the run's deadline is noticed.
const TICK: Duration = Duration::from_millis(50);

impl Engine<'_> {
    /// Runs until the scheduler has closed the run.
    pub(super) fn drive<'s>(&'s self, run: Arc<RunStart>, threads: &'s Scope<'s, '_>) -> Result<()> {
        let began = Instant::now();
        let mut workers = Workers::new(threads);
        let (mut scheduler, mut orders) = Scheduler::start(run);
        let (mut is_stopping, mut is_budget_spent, mut has_sent_back) = (false, false, false);
        loop {
            for order in orders.drain(..) {
                has_sent_back |= matches!(order, Order::SentBack { .. });
                self.journal.record_order(if has_sent_back { order.clone().shortened() } else { order.clone() })?;
                if matches!(order, Order::RunFinished { .. }) {
                    return Ok(());
                }
                self.carry_out(order, &mut workers)?;
            }

            let (answer, error) = match workers.next_answer(TICK) {
                Some(Ok(fact)) => (Some(fact), None),
                Some(Err(error)) => (None, Some(error)),
                None => (None, None),
            };

            // The scheduler must hear of a spent budget or a stop before an answer that would make it start more work.
            let mut facts = Vec::new();
            if !is_budget_spent && answer.is_some() && self.agents.budget_spent() {
                is_budget_spent = true;
                facts.push(Fact::BudgetSpent);
            }
            if !is_stopping && let Some(cause) = self.cause_to_stop(error, began) {
                is_stopping = true;
                self.tools.launcher.halt.set();
                facts.push(Fact::Stopping { cause });
            }
            facts.extend(answer);
            if is_stopping && workers.are_idle() {
                facts.push(Fact::Stopped);
            }
            for fact in facts {
                orders.extend(scheduler.apply(&fact));
                self.journal.record_fact(fact)?;
            }
        }
    }

    /// Says why the run must stop, if it must. `error` is what a worker has just returned in place of a fact.
    fn cause_to_stop(&self, error: Option<anyhow::Error>, began: Instant) -> Option<String> {
        let limit = self.tools.policy.limits.run_seconds;
        if let Some(signal) = Halt::signal() {
            Some(format!("received {signal}"))
        } else if let Some(error) = error.filter(|error| !error.is::<Halted>()) {
            Some(describe(&error))
        } else if self.journal.is_full() {
            Some("its log is as long as a receipt can hold; split the manifest".to_owned())
        } else if began.elapsed() >= Duration::from_secs(limit.into()) {
            Some(format!("it reached the policy's `run_seconds` of {limit}"))
        } else {
            None
        }
    }

    fn carry_out<'s>(&'s self, order: Order, workers: &mut Workers<'s, '_>) -> Result<()> {
        match order {
            Order::BaselineStarted => workers.start(|| self.take_baseline())?,
            Order::CombineStarted { node, changes, complete, .. } => workers.start(move || {
                Ok(Fact::Combined { outcome: self.combine(node.as_ref(), &changes, complete)?, node })
            })?,
            Order::ConditionAsked { node, input } => workers.start(move || self.ask_condition(&node, &input))?,
            Order::ApprovalAsked { node, tree, given_by } => workers.start(move || {
                Ok(Fact::ApprovalAnswered { by: given_by.or_else(|| self.ask_in_person(&node, &tree)), node, tree })
            })?,
            Order::AttemptStarted(attempt) => workers.start(move || self.attempt(&attempt))?,
            Order::NodeEnded { node, .. } => self.worktrees.release(&node),
            Order::SentBack { .. } | Order::RunFinished { .. } => {}
        }
        Ok(())
    }

    /// Asks the user at the terminal, if there is one, and returns their name if they approve.
    fn ask_in_person(&self, node: &NodeId, tree: &TreeId) -> Option<String> {
        let ask = self.request.ask.as_ref()?;
        ask(node, tree, &|| self.tools.launcher.halt.is_set()).then(|| self.request.checkout.user_name())
    }
}
