//! Seals a receipt for planning that no run follows, since the manager's calls were paid for all the same.
//!
//! It is an ordinary run with one node, `plan`, and no gate. Resuming it uses the manifest that it stored.

use std::collections::VecDeque;
use std::sync::Arc;

use anyhow::Result;

use super::start::Preparation;
use super::{CheckedRequest, RunRequest, planner};
use crate::event::{Carried, Combination, Fact, Order, RunStart};
use crate::evidence::Blobs;
use crate::plan::{Manifest, NodeId, Plan};
use crate::process::Halted;
use crate::schedule::Scheduler;
use crate::seal::Sealed;

const MANIFEST: &str = "
name: planning
nodes:
  - {id: plan, agent: manager, max_attempts: 1, prompt: 'Write a manifest for this goal: {goal}'}
";

impl CheckedRequest {
    /// Ends a request that was only for a plan.
    pub fn seal_planning(self) -> Result<Sealed> {
        self.preparation.seal_planning(None)
    }
}

impl Preparation {
    /// `error` says why the run could not start, if it was meant to.
    pub fn seal_planning(&self, error: Option<&anyhow::Error>) -> Result<Sealed> {
        let plan = planning_plan(&self.request)?;
        let blobs = Blobs::create(&self.evidence)?;
        let run = Arc::new(RunStart {
            gates: Vec::new(),
            shard: None,
            advance_approvals: Vec::new(),
            only_planned: true,
            // The node must start even where a failure is only passed on, or it would fail for want of an agent.
            no_agents: false,
            ..self.first_event(plan, Carried::default(), &blobs)?
        });
        let journal = self.open_journal(Arc::clone(&run), blobs, &|_, _| {})?;
        self.record_warnings(&journal)?;

        let (mut scheduler, first_orders) = Scheduler::start(Arc::clone(&run));
        let mut orders = VecDeque::from(first_orders);
        while let Some(order) = orders.pop_front() {
            journal.record_order(order.clone())?;
            let facts = match order {
                Order::AttemptStarted(attempt) => {
                    self.early_notes.copy_to(&journal)?;
                    how_planning_ended(attempt.node, error)
                }
                Order::CombineStarted { node, .. } => {
                    vec![Fact::Combined { node, outcome: Combination::Tree(run.start.tree.clone()) }]
                }
                _ => Vec::new(),
            };
            for fact in facts {
                orders.extend(scheduler.apply(&fact));
                journal.record_fact(fact)?;
            }
        }
        self.seal(journal)
    }
}

/// Makes the plan whose one node stands for planning.
pub fn planning_plan(request: &RunRequest) -> Result<Plan> {
    let manifest = Manifest::read("the planning manifest", MANIFEST.as_bytes())?;
    Ok(Plan::new(&manifest, &request.policy.parsed, request.goal.as_deref()))
}

fn how_planning_ended(node: NodeId, error: Option<&anyhow::Error>) -> Vec<Fact> {
    if let Some(halted) = error.filter(|error| error.is::<Halted>()) {
        return vec![Fact::Stopping { cause: format!("{halted:#}") }, Fact::Stopped];
    }
    let failure = error.map(planner::as_failure);
    vec![Fact::AttemptFinished { node, attempt: 1, candidate: 1, tree: None, failure }]
}
