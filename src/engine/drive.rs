//! The main loop: log an order, start a thread for it, log what comes back, and tell the scheduler.

use std::sync::Arc;
use std::sync::mpsc::{self, Sender};
use std::thread::{self, Scope};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};

use super::Engine;
use crate::event::{Event, ObjectId, Recorder, RoundKind, RunStart};
use crate::process::{Halt, Halted};
use crate::schedule::Scheduler;

/// How soon a signal or the run's deadline is noticed.
const TICK: Duration = Duration::from_millis(50);

impl Engine<'_> {
    pub(super) fn drive<'s>(&'s self, run: Arc<RunStart>, threads: &'s Scope<'s, '_>) -> Result<()> {
        let halt = &self.tools.launcher.halt;
        let limit = self.tools.policy.limits.run_seconds;
        let deadline = Instant::now() + Duration::from_secs(limit.into());
        let (answers, inbox) = mpsc::channel();
        let (mut scheduler, mut orders) = Scheduler::start(run);
        let (mut busy, mut stopping, mut budget_spent) = (0, false, false);
        loop {
            for order in std::mem::take(&mut orders) {
                self.journal.record(order.clone())?;
                match &order {
                    Event::RunFinished { .. } => return Ok(()),
                    Event::NodeEnded { node, .. } => self.worktrees.release(node),
                    Event::SentBack { .. } => {}
                    _ => {
                        self.dispatch(order, threads, answers.clone())?;
                        busy += 1;
                    }
                }
            }

            let mut facts = Vec::new();
            let mut trouble = None;
            if let Ok(answer) = inbox.recv_timeout(if busy == 0 { Duration::ZERO } else { TICK }) {
                busy -= 1;
                match answer {
                    Ok(fact) => facts.push(fact),
                    Err(error) => trouble = (!error.is::<Halted>()).then(|| format!("{error:#}")),
                }
            }
            let overdue =
                || (Instant::now() >= deadline).then(|| format!("it reached the policy's `run_seconds` of {limit}"));
            if let Some(cause) = Halt::signal()
                .map(|signal| format!("received {signal}"))
                .or(trouble)
                .or_else(overdue)
                .filter(|_| !stopping)
            {
                stopping = true;
                halt.set();
                facts.insert(0, Event::Stopping { cause });
            }
            if !budget_spent && !facts.is_empty() && self.agents.budget_spent() {
                budget_spent = true;
                facts.insert(0, Event::BudgetSpent);
            }
            if stopping && busy == 0 {
                facts.push(Event::Stopped);
            }
            for fact in facts {
                orders.extend(scheduler.apply(&fact));
                self.journal.record(fact)?;
            }
        }
    }

    fn dispatch<'s>(&'s self, order: Event, threads: &'s Scope<'s, '_>, answers: Sender<Result<Event>>) -> Result<()> {
        let work = move || {
            // Even a bug must end in a sealed run, not in a loop that waits for ever.
            let answer = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| self.carry_out(order)));
            let _ = answers
                .send(answer.unwrap_or_else(|_| Err(anyhow!("paraph has a bug; please report the message above"))));
        };
        thread::Builder::new().spawn_scoped(threads, work).map(drop).context("cannot start a thread")
    }

    fn carry_out(&self, order: Event) -> Result<Event> {
        match order {
            Event::BaselineStarted => {
                let verdict = self.gates.round(RoundKind::Baseline, None, &self.run.start.tree, &[])?;
                Ok(Event::BaselineTaken { error: verdict.error() })
            }
            Event::CombineStarted { node, changes, complete } => {
                Ok(Event::Combined { outcome: self.combine(node.as_deref(), &changes, complete)?, node })
            }
            Event::ConditionAsked { node, input } => self.ask_condition(&node, &input),
            Event::ApprovalAsked { node, tree, given_by } => {
                Ok(Event::ApprovalAnswered { by: given_by.or_else(|| self.ask_in_person(&node, &tree)), node, tree })
            }
            Event::AttemptStarted(attempt) => self.attempt(&attempt),
            other => Err(anyhow!("{other:?} is not work")),
        }
    }

    /// Asks the user at the terminal, if there is one, and returns their name if they approve.
    fn ask_in_person(&self, node: &str, tree: &ObjectId) -> Option<String> {
        let ask = self.request.ask.as_ref()?;
        ask(node, tree, &|| self.tools.launcher.halt.is_set()).then(|| self.request.checkout.user_name())
    }
}
