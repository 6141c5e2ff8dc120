//! Decides what runs next: `(state, fact) -> orders`. It does no I/O, reads no clock and asks no model.
//!
//! The outcome does not depend on who finishes first. A node's fate follows from its own results and its
//! ancestors', with one exception, a change that is sent back; so that waits until nothing else is running.

mod approval;
mod combine;
pub mod replay;
mod resume;
mod send_back;
mod shard;
mod state;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

pub use combine::{Combined, Combiner, combine};
pub use resume::carry_over;
pub use shard::shards;
use state::{Lineage, NodePhase, NodeState, NodeStep};

use crate::event::{
    Attempt, Change, Combination, Fact, Failure, Fault, NodeStatus, Offer, Order, Reason, RunStart, RunStatus, TreeId,
};
use crate::plan::{Graph, Node, RunIf};

/// The version of the rules here. It rises whenever the same facts would lead to other orders.
pub const VERSION: u32 = 1;

pub struct Scheduler {
    run: Arc<RunStart>,
    graph: Graph,
    offers: HashMap<(usize, TreeId), Offer>,
    nodes: Vec<NodeState>,
    phase: RunPhase,
    /// Nodes whose dependencies have all ended, not yet looked at.
    released: Vec<usize>,
    /// What waits for a slot, in plan order.
    queue: BTreeMap<usize, NodeStep>,
    busy_slots: u32,
    unanswered: usize,
    /// Nodes whose input could not be combined, and why.
    stalled: BTreeMap<usize, Fault>,
    /// Why no agent or change may start.
    broken_baseline: Option<Failure>,
    budget_spent: bool,
    orders: Vec<Order>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum RunPhase {
    Baseline,
    Nodes,
    Result,
    Stopping,
    Finished,
}

impl Scheduler {
    /// The scheduler of a run that has just started, and its first orders.
    pub fn start(run: Arc<RunStart>) -> (Self, Vec<Order>) {
        let graph = run.plan.graph();
        let here = shard::membership(&run.plan, &graph, run.shard);
        let nodes: Vec<NodeState> = (run.plan.nodes.iter().zip(&graph.dependencies).zip(here))
            .map(|((node, dependencies), here)| NodeState::new(node, dependencies.len(), here))
            .collect();
        let offers = run
            .offers
            .iter()
            .filter_map(|offer| Some(((graph.index_of(&offer.node)?, offer.input.clone()), offer.clone())));
        let needs_baseline = run.plan.can_change() && !run.gates.is_empty();
        let mut scheduler = Self {
            offers: offers.collect(),
            released: (0..nodes.len()).rev().filter(|node| nodes[*node].unmet == 0).collect(),
            phase: if needs_baseline { RunPhase::Baseline } else { RunPhase::Nodes },
            orders: needs_baseline.then_some(Order::BaselineStarted).into_iter().collect(),
            queue: BTreeMap::new(),
            busy_slots: 0,
            unanswered: 0,
            stalled: BTreeMap::new(),
            broken_baseline: None,
            budget_spent: false,
            run,
            graph,
            nodes,
        };
        for ((index, _), offer) in &scheduler.offers {
            // Inherited attempts are never too many, and a resumed change that was sent back gets one more.
            let needed = offer.attempt.saturating_add((offer.sent_back && !scheduler.run.no_agents).into());
            scheduler.nodes[*index].allowed = scheduler.nodes[*index].allowed.max(needed);
        }
        let orders = scheduler.advance();
        (scheduler, orders)
    }

    /// Takes in one fact, and returns what is to happen next.
    pub fn apply(&mut self, fact: &Fact) -> Vec<Order> {
        match fact {
            _ if self.phase == RunPhase::Finished => {}
            Fact::BaselineTaken { error } if self.phase == RunPhase::Baseline => {
                self.broken_baseline.clone_from(error);
                self.phase = RunPhase::Nodes;
            }
            Fact::Combined { node: None, outcome } if self.phase == RunPhase::Result => match outcome {
                Combination::Fault(fault) => self.send_back(fault.clone()),
                Combination::Tree(_) => self.finish(true),
                Combination::Red => self.finish(false),
            },
            Fact::Combined { node: Some(node), .. }
            | Fact::ConditionAnswered { node, .. }
            | Fact::ApprovalAnswered { node, .. }
            | Fact::AttemptFinished { node, .. } => self.take_answer(node, fact),
            Fact::BudgetSpent => self.budget_spent = true,
            Fact::Stopping { .. } => self.phase = RunPhase::Stopping,
            Fact::Stopped => {
                self.end_the_rest(NodeStatus::Cancelled);
                self.close(RunStatus::Interrupted);
            }
            _ => {}
        }
        self.advance()
    }

    fn advance(&mut self) -> Vec<Order> {
        while self.phase == RunPhase::Nodes {
            if let Some(node) = self.released.pop() {
                self.consider(node);
            } else if let Some((node, step)) = self.next_that_fits() {
                self.take_step(node, step);
            } else if self.unanswered > 0 {
                break;
            } else if let Some((_, fault)) = self.stalled.first_key_value() {
                self.send_back(fault.clone());
            } else {
                self.phase = RunPhase::Result;
                let changes = self.changes(0..self.nodes.len());
                self.orders.push(Order::CombineStarted { node: None, changes, complete: !self.awaits_approval() });
            }
        }
        std::mem::take(&mut self.orders)
    }

    /// Decides whether a node whose dependencies have ended is to run at all.
    fn consider(&mut self, index: usize) {
        let run = Arc::clone(&self.run);
        let node = &run.plan.nodes[index];
        let went_wrong = |need: &&usize| {
            matches!(self.nodes[**need].phase, NodePhase::Ended(NodeStatus::Failed | NodeStatus::Blocked))
        };
        let wrong: Vec<usize> = self.graph.dependencies[index].iter().filter(went_wrong).copied().collect();
        let blocked = wrong
            .iter()
            .any(|need| self.nodes[*need].phase == NodePhase::Ended(NodeStatus::Blocked) || self.fails_the_run(*need));

        if !self.nodes[index].in_shard {
            self.end(index, NodeStatus::Skipped, None);
        } else if let Some(failure) = self.broken_baseline.clone().filter(|_| !node.is_plain()) {
            self.end(index, NodeStatus::Failed, Some(failure));
        } else if node.run_if == RunIf::Success && blocked {
            let failure = self.nodes[index].if_blocked.clone();
            self.end(index, if failure.is_some() { NodeStatus::Failed } else { NodeStatus::Blocked }, failure);
        } else if node.run_if == RunIf::Failure && wrong.is_empty() {
            self.end(index, NodeStatus::Skipped, None);
        } else {
            self.nodes[index].input =
                self.lineage_of(self.graph.dependencies[index].iter().chain(&self.nodes[index].onto));
            self.enqueue_next(index, None);
        }
    }

    /// Queues the first step after `done` that the node needs.
    fn enqueue_next(&mut self, index: usize, done: Option<NodeStep>) {
        let node = &self.run.plan.nodes[index];
        let taken_over = self.offer(index).is_some();
        let needed = [
            (NodeStep::Combine, self.nodes[index].input.tree.is_none()),
            (NodeStep::Condition, node.when.is_some() && !taken_over),
            (NodeStep::Approval, node.interactive && self.nodes[index].approved != self.nodes[index].input.tree),
        ];
        let next = needed.into_iter().find(|(step, needed)| *needed && Some(*step) > done);
        self.nodes[index].phase = NodePhase::Queued;
        self.queue.insert(index, next.map_or(NodeStep::Attempt, |(step, _)| step));
    }

    fn next_that_fits(&mut self) -> Option<(usize, NodeStep)> {
        let (&index, &step) = self.queue.first_key_value()?;
        let fits = self.busy_slots + self.slots_for(index, step) <= self.run.slots.max(1);
        if fits { self.queue.pop_first() } else { None }
    }

    fn slots_for(&self, index: usize, step: NodeStep) -> u32 {
        match step {
            NodeStep::Approval => 0,
            NodeStep::Combine | NodeStep::Condition => 1,
            NodeStep::Attempt => self.run.plan.nodes[index].best_of.min(self.run.slots).max(1),
        }
    }

    fn take_step(&mut self, index: usize, step: NodeStep) {
        let node = self.run.plan.nodes[index].id.clone();
        let order = match (step, self.nodes[index].input.tree.clone()) {
            (NodeStep::Combine, _) | (_, None) => {
                let changes = self.changes(self.nodes[index].input.changes.iter().copied());
                Order::CombineStarted { node: Some(node), changes, complete: false }
            }
            (NodeStep::Condition, Some(input)) => Order::ConditionAsked { node, input },
            (NodeStep::Approval, Some(tree)) => {
                Order::ApprovalAsked { given_by: self.standing_approval(index, &tree), node, tree }
            }
            (NodeStep::Attempt, Some(input)) => match self.obstacle(index) {
                Some(failure) => return self.end(index, NodeStatus::Failed, Some(failure)),
                None => Order::AttemptStarted(self.next_attempt(index, input)),
            },
        };
        self.nodes[index].phase = NodePhase::Asked(step);
        self.busy_slots += self.slots_for(index, step);
        self.unanswered += 1;
        self.orders.push(order);
    }

    /// Why an agent cannot be called now.
    fn obstacle(&self, index: usize) -> Option<Failure> {
        if self.run.plan.nodes[index].agent().is_none() || self.offer(index).is_some() {
            None
        } else if self.run.no_agents {
            let missing =
                || Failure::new(Reason::MissingWork, "agents may not run here, and no resumed run did this work");
            Some(self.nodes[index].last_failure.clone().unwrap_or_else(missing))
        } else {
            self.budget_spent.then(|| Failure::new(Reason::Budget, "the run's budget is spent"))
        }
    }

    fn next_attempt(&mut self, index: usize, input: TreeId) -> Attempt {
        let offer = self.offers.remove(&(index, input.clone()));
        let (node, state) = (&self.run.plan.nodes[index], &mut self.nodes[index]);
        // Inherited work keeps its number, so that a later attempt is numbered as it would be in one run.
        state.attempts = offer.as_ref().map_or(0, |offer| offer.attempt).max(state.attempts.saturating_add(1));
        state.inherited = offer.is_some();
        state.if_blocked = None;
        let clean = std::mem::replace(&mut state.clean, false) || node.fresh_context;
        Attempt {
            node: node.id.clone(),
            attempt: state.attempts,
            input,
            clean,
            inherited: offer.map(|offer| offer.run_id),
        }
    }

    fn take_answer(&mut self, node: &str, answer: &Fact) {
        let Some(index) = self.graph.index_of(node) else { return };
        let NodePhase::Asked(step) = self.nodes[index].phase else { return };
        self.busy_slots -= self.slots_for(index, step);
        self.unanswered -= 1;
        self.nodes[index].phase = NodePhase::Parked;
        match answer {
            Fact::Combined { outcome: Combination::Tree(tree), .. } => {
                self.nodes[index].input.tree = Some(tree.clone());
                self.enqueue_next(index, Some(step));
            }
            Fact::Combined { outcome: Combination::Fault(fault), .. } => {
                drop(self.stalled.insert(index, fault.clone()))
            }
            Fact::ConditionAnswered { failure: Some(failure), .. } => {
                self.end(index, NodeStatus::Failed, Some(failure.clone()))
            }
            Fact::ConditionAnswered { holds: true, .. } => self.enqueue_next(index, Some(step)),
            Fact::ConditionAnswered { .. } => self.end(index, NodeStatus::Skipped, None),
            Fact::ApprovalAnswered { by: Some(_), tree, .. } => {
                self.nodes[index].approved = Some(tree.clone());
                self.enqueue_next(index, Some(step));
            }
            Fact::AttemptFinished { failure: Some(failure), .. } => self.retry_or_fail(index, failure),
            Fact::AttemptFinished { tree, .. } => {
                self.nodes[index].accepted.clone_from(tree);
                self.nodes[index].last_failure = None;
                self.end(index, NodeStatus::Succeeded, None);
            }
            _ => {}
        }
    }

    fn retry_or_fail(&mut self, index: usize, failure: &Failure) {
        let state = &mut self.nodes[index];
        state.last_failure = Some(failure.clone());
        if state.inherited && !self.run.no_agents {
            state.grant_another_attempt();
        }
        if failure.reason.is_worth_retrying() && state.attempts < state.allowed {
            if state.inherited {
                self.use_up_approval(index);
            }
            self.enqueue_next(index, Some(NodeStep::Condition));
        } else {
            self.end(index, NodeStatus::Failed, Some(failure.clone()));
        }
    }

    fn end(&mut self, index: usize, status: NodeStatus, failure: Option<Failure>) {
        self.nodes[index].output = match &self.nodes[index].accepted {
            Some(tree) => self.nodes[index].input.with(index, tree.clone()),
            None if self.nodes[index].onto.is_empty() && self.nodes[index].input.tree.is_some() => {
                self.nodes[index].input.clone()
            }
            None => self.lineage_of(self.graph.dependencies[index].iter()),
        };
        self.nodes[index].phase = NodePhase::Ended(status);
        self.nodes[index].last_failure.clone_from(&failure);
        self.orders.push(Order::NodeEnded { node: self.run.plan.nodes[index].id.clone(), status, failure });
        for &follower in self.graph.dependents[index].iter().rev() {
            self.nodes[follower].unmet -= 1;
            if self.nodes[follower].unmet == 0 {
                self.released.push(follower);
            }
        }
    }

    fn finish(&mut self, result_passed: bool) {
        let status = if (0..self.nodes.len()).any(|index| self.fails_the_run(index)) {
            RunStatus::Failed
        } else if self.awaits_approval() {
            RunStatus::Waiting
        } else if self.run.shard.is_some() {
            // A red start tree may be mended by another shard; the resuming run decides.
            RunStatus::Partial
        } else if result_passed {
            RunStatus::Passed
        } else {
            RunStatus::Failed
        };
        self.end_the_rest(NodeStatus::Waiting);
        self.close(status);
    }

    fn end_the_rest(&mut self, status: NodeStatus) {
        let open = self.run.plan.nodes.iter().zip(&self.nodes).filter(|(_, state)| !state.has_ended());
        self.orders.extend(open.map(|(node, _)| Order::NodeEnded { node: node.id.clone(), status, failure: None }));
    }

    fn close(&mut self, status: RunStatus) {
        self.phase = RunPhase::Finished;
        self.orders.push(Order::RunFinished { status });
    }

    /// Asked only when nothing is running or stalled, so whatever has not ended waits for a person.
    fn awaits_approval(&self) -> bool {
        !self.nodes.iter().all(NodeState::has_ended)
    }

    fn fails_the_run(&self, index: usize) -> bool {
        self.nodes[index].phase == NodePhase::Ended(NodeStatus::Failed) && !self.node(index).allow_failure
    }

    fn node(&self, index: usize) -> &Node {
        &self.run.plan.nodes[index]
    }

    fn offer(&self, index: usize) -> Option<&Offer> {
        self.offers.get(&(index, self.nodes[index].input.tree.clone()?))
    }

    fn lineage_of<'a>(&self, nodes: impl Iterator<Item = &'a usize>) -> Lineage {
        Lineage::join(nodes.map(|node| &self.nodes[*node].output), &self.run.start.tree)
    }

    /// The accepted changes among these nodes.
    fn changes(&self, nodes: impl Iterator<Item = usize>) -> Vec<Change> {
        let change = |index: usize| {
            let state = &self.nodes[index];
            let tree = state.accepted.clone()?;
            let carried = state.input.changes.iter().map(|earlier| self.node(*earlier)).filter(|node| node.defer_gates);
            Some(Change {
                node: self.node(index).id.clone(),
                base: state.input.tree.clone()?,
                tree,
                deferred: self.node(index).defer_gates,
                carries: carried.map(|node| node.id.clone()).collect(),
            })
        };
        nodes.filter_map(change).collect()
    }
}
