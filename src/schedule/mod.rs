//! Decides what runs next: `(state, fact) -> orders`. It does no I/O, reads no clock and asks no model.
//!
//! The outcome does not depend on who finishes first. A node's fate follows from its own results and those of its
//! ancestors. The one exception is a change that is sent back, so that waits until nothing else is running.
//!
//! This file steers the run as a whole, and [`node`] takes each node from order to order. Within this folder, a node is
//! known by its index in plan order.

mod approval;
mod combine;
mod lineage;
mod node;
pub mod replay;
mod resume;
mod send_back;
mod shard;
mod state;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

pub use combine::{AppliedChange, CombineOutcome, Combiner, Judgement, Merged, merge_and_judge};
pub use resume::carry_over;
pub use shard::shards;
use state::{NodePhase, NodeState, OrderKind};

use crate::event::{Change, Combination, Fact, Failure, Fault, NodeStatus, Offer, Order, RunStart, RunStatus, TreeId};
use crate::plan::{Graph, Node};

/// The version of the rules here. It rises whenever the same facts would lead to other orders.
pub const VERSION: u32 = 1;

pub struct Scheduler {
    run: Arc<RunStart>,
    graph: Graph,
    /// The work of earlier runs that has not been taken over yet, by node and input tree.
    offers: HashMap<(usize, TreeId), Offer>,
    nodes: Vec<NodeState>,
    phase: RunPhase,
    /// The nodes whose dependencies have all ended, and of which it is not yet decided whether they run.
    released: Vec<usize>,
    /// The nodes that wait for a slot, each with the kind of its next order.
    queue: BTreeMap<usize, OrderKind>,
    busy_slots: u32,
    /// How many orders for nodes have not been answered yet.
    unanswered: usize,
    /// The nodes whose input could not be combined, each with the change at fault.
    stalled: BTreeMap<usize, Fault>,
    /// Why a gate could not run on the start tree. No agent or change starts then.
    broken_baseline: Option<Failure>,
    budget_spent: bool,
    /// The orders that have been decided and not yet returned.
    orders: Vec<Order>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum RunPhase {
    /// The gates are running on the start tree.
    Baseline,
    Nodes,
    /// The accepted changes are being combined and judged. One that is sent back leads to `Nodes` again.
    Result,
    /// The run has been interrupted, and waits for its children to end.
    Stopping,
    Finished,
}

impl Scheduler {
    /// Makes the scheduler of a run that has just started, and returns it with its first orders.
    pub fn start(run: Arc<RunStart>) -> (Self, Vec<Order>) {
        let graph = run.plan.graph();
        let in_shard = shard::membership(&run.plan, &graph, run.shard);
        let mut nodes = Vec::new();
        for (index, node) in run.plan.nodes.iter().enumerate() {
            nodes.push(NodeState::new(node, graph.dependencies[index].len(), in_shard[index]));
        }

        let mut offers = HashMap::new();
        for offer in &run.offers {
            let Some(index) = graph.index_of(&offer.node) else { continue };
            // A node may always reach the attempt that it inherits. If that was sent back, it gets one more.
            let needed = offer.attempt.saturating_add((offer.sent_back && !run.no_agents).into());
            nodes[index].allowed_attempts = nodes[index].allowed_attempts.max(needed);
            offers.insert((index, offer.input.clone()), offer.clone());
        }

        let mut scheduler = Self {
            released: (0..nodes.len()).rev().filter(|index| nodes[*index].open_dependencies == 0).collect(),
            phase: RunPhase::Nodes,
            orders: Vec::new(),
            queue: BTreeMap::new(),
            busy_slots: 0,
            unanswered: 0,
            stalled: BTreeMap::new(),
            broken_baseline: None,
            budget_spent: false,
            run,
            graph,
            offers,
            nodes,
        };
        if scheduler.run.plan.can_change() && !scheduler.run.gates.is_empty() {
            scheduler.phase = RunPhase::Baseline;
            scheduler.orders.push(Order::BaselineStarted);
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
            // These are answers that came after the run was told to stop.
            Fact::BaselineTaken { .. } | Fact::Combined { node: None, .. } => {}
            Fact::Combined { node: Some(node), .. }
            | Fact::ConditionAnswered { node, .. }
            | Fact::ApprovalAnswered { node, .. }
            | Fact::AttemptFinished { node, .. } => self.take_answer(node, fact),
            Fact::BudgetSpent => self.budget_spent = true,
            Fact::Stopping { .. } => self.phase = RunPhase::Stopping,
            Fact::Stopped => self.close(NodeStatus::Cancelled, RunStatus::Interrupted),
            Fact::RunStarted(_) => {}
        }
        self.advance()
    }

    /// Makes every decision that needs no further fact, and returns the orders that have come of it.
    fn advance(&mut self) -> Vec<Order> {
        while self.phase == RunPhase::Nodes {
            if let Some(index) = self.released.pop() {
                self.consider(index);
            } else if let Some((index, kind)) = self.next_that_fits() {
                self.give_order(index, kind);
            } else if self.unanswered > 0 {
                break;
            } else if let Some((_, fault)) = self.stalled.first_key_value() {
                self.send_back(fault.clone());
            } else {
                self.phase = RunPhase::Result;
                let changes = self.accepted_changes(0..self.nodes.len());
                let complete = !self.awaits_approval();
                self.orders.push(Order::CombineStarted { node: None, changes, more_changes: None, complete });
            }
        }
        std::mem::take(&mut self.orders)
    }

    /// Takes the first node off the queue, if there are enough free slots for its order.
    fn next_that_fits(&mut self) -> Option<(usize, OrderKind)> {
        let (&index, &kind) = self.queue.first_key_value()?;
        let fits = self.busy_slots + self.slots_for(index, kind) <= self.run.slots.max(1);
        if fits { self.queue.pop_first() } else { None }
    }

    fn slots_for(&self, index: usize, kind: OrderKind) -> u32 {
        match kind {
            OrderKind::Approval => 0,
            OrderKind::Combine | OrderKind::Condition => 1,
            OrderKind::Attempt => self.node(index).best_of.min(self.run.slots).max(1),
        }
    }

    /// Gives the verdict of a run in which nothing more can happen.
    fn finish(&mut self, result_passed: bool) {
        let status = if (0..self.nodes.len()).any(|index| self.fails_the_run(index)) {
            RunStatus::Failed
        } else if self.awaits_approval() {
            RunStatus::Waiting
        } else if self.run.shard.is_some() {
            // Another shard may mend a start tree that is red, so the run that joins the shards decides.
            RunStatus::Partial
        } else if result_passed {
            RunStatus::Passed
        } else {
            RunStatus::Failed
        };
        self.close(NodeStatus::Waiting, status);
    }

    /// Ends every node that is still open with `open_nodes`, and then the run with `status`.
    fn close(&mut self, open_nodes: NodeStatus, status: RunStatus) {
        for (node, state) in self.run.plan.nodes.iter().zip(&self.nodes) {
            if !state.has_ended() {
                self.orders.push(Order::NodeEnded { node: node.id.clone(), status: open_nodes, failure: None });
            }
        }
        self.phase = RunPhase::Finished;
        self.orders.push(Order::RunFinished { status });
    }

    /// This is only asked when nothing is running or stalled, so any node that has not ended waits for a person.
    fn awaits_approval(&self) -> bool {
        !self.nodes.iter().all(NodeState::has_ended)
    }

    fn fails_the_run(&self, index: usize) -> bool {
        self.nodes[index].phase == NodePhase::Ended(NodeStatus::Failed) && !self.node(index).allow_failure
    }

    fn node(&self, index: usize) -> &Node {
        &self.run.plan.nodes[index]
    }

    /// Finds an earlier run's work for this node on its present input.
    fn offer(&self, index: usize) -> Option<&Offer> {
        self.offers.get(&(index, self.nodes[index].input.tree.clone()?))
    }

    /// Lists the accepted changes among these nodes.
    fn accepted_changes(&self, indices: impl Iterator<Item = usize>) -> Vec<Change> {
        let mut changes = Vec::new();
        for index in indices {
            let (node, state) = (self.node(index), &self.nodes[index]);
            let (Some(base), Some(tree)) = (&state.input.tree, &state.accepted) else { continue };
            let built_on = state.input.changes.iter().map(|earlier| self.node(*earlier));
            changes.push(Change {
                node: node.id.clone(),
                base: base.clone(),
                tree: tree.clone(),
                deferred: node.defer_gates,
                deferred_ancestors: built_on
                    .filter(|earlier| earlier.defer_gates)
                    .map(|earlier| earlier.id.clone())
                    .collect(),
            });
        }
        changes
    }
}
