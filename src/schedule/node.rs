//! Takes one node from the end of its dependencies to its own end.

use super::Scheduler;
use super::lineage::Lineage;
use super::state::{NodePhase, OrderKind};
use crate::event::{Attempt, Combination, Fact, Failure, NodeStatus, Order, Reason, TreeId};
use crate::plan::{NodeId, RunIf};

impl Scheduler {
    /// Decides whether a node whose dependencies have ended is to run at all.
    pub(super) fn consider(&mut self, index: usize) {
        let (node, dependencies) = (self.node(index), &self.graph.dependencies[index]);
        let ended_as = |index: usize, status| self.nodes[index].phase == NodePhase::Ended(status);
        let is_blocked =
            dependencies.iter().any(|&need| ended_as(need, NodeStatus::Blocked) || self.fails_the_run(need));
        let follows_a_failure = is_blocked || dependencies.iter().any(|&need| ended_as(need, NodeStatus::Failed));

        if !self.nodes[index].in_shard {
            self.end(index, NodeStatus::Skipped, None);
        } else if self.broken_baseline.is_some() && !node.is_plain() {
            self.end(index, NodeStatus::Failed, self.broken_baseline.clone());
        } else if node.run_if == RunIf::Success && is_blocked {
            match self.nodes[index].failure_if_blocked.clone() {
                Some(failure) => self.end(index, NodeStatus::Failed, Some(failure)),
                None => self.end(index, NodeStatus::Blocked, None),
            }
        } else if node.run_if == RunIf::Failure && !follows_a_failure {
            self.end(index, NodeStatus::Skipped, None);
        } else {
            self.nodes[index].input = self.outputs_of(dependencies.iter().chain(&self.nodes[index].onto));
            self.enqueue(index, OrderKind::Combine);
        }
    }

    /// Queues a node for the first kind of order that it needs, from `earliest` on.
    fn enqueue(&mut self, index: usize, earliest: OrderKind) {
        let (node, state) = (self.node(index), &self.nodes[index]);
        let kind = if earliest <= OrderKind::Combine && state.input.tree.is_none() {
            OrderKind::Combine
        } else if earliest <= OrderKind::Condition && node.when.is_some() && self.offer(index).is_none() {
            OrderKind::Condition
        } else if earliest <= OrderKind::Approval && node.interactive && state.approved != state.input.tree {
            OrderKind::Approval
        } else {
            OrderKind::Attempt
        };
        self.nodes[index].phase = NodePhase::Waiting;
        self.queue.insert(index, kind);
    }

    /// Gives a node its next order, for which it has got its slots.
    pub(super) fn give_order(&mut self, index: usize, kind: OrderKind) {
        let node = self.node(index).id.clone();
        let order = match (kind, self.nodes[index].input.tree.clone()) {
            (OrderKind::Combine, _) | (_, None) => {
                let changes = self.accepted_changes(self.nodes[index].input.changes.iter().copied());
                Order::CombineStarted { node: Some(node), changes, more_changes: None, complete: false }
            }
            (OrderKind::Condition, Some(input)) => Order::ConditionAsked { node, input },
            (OrderKind::Approval, Some(tree)) => {
                Order::ApprovalAsked { given_by: self.standing_approval(index, &tree), node, tree }
            }
            (OrderKind::Attempt, Some(input)) => match self.why_no_agent_call(index) {
                Some(failure) => return self.end(index, NodeStatus::Failed, Some(failure)),
                None => Order::AttemptStarted(self.next_attempt(index, input)),
            },
        };
        self.nodes[index].phase = NodePhase::Asked(kind);
        self.busy_slots += self.slots_for(index, kind);
        self.unanswered += 1;
        self.orders.push(order);
    }

    /// Says why a node that needs to call an agent may not do so now.
    fn why_no_agent_call(&self, index: usize) -> Option<Failure> {
        if self.node(index).agent().is_none() || self.offer(index).is_some() {
            None
        } else if self.run.no_agents {
            let missing =
                Failure::new(Reason::MissingWork, "agents may not run here, and no resumed run did this work");
            Some(self.nodes[index].last_failure.clone().unwrap_or(missing))
        } else if self.run.waivers.iter().any(|waiver| waiver.node == self.node(index).id) {
            let missing =
                Failure::new(Reason::MissingWork, "the waived patch was made on another input than it has now");
            Some(self.nodes[index].last_failure.clone().unwrap_or(missing))
        } else if self.budget_spent {
            Some(Failure::new(Reason::Budget, "the run's budget is spent"))
        } else {
            None
        }
    }

    fn next_attempt(&mut self, index: usize, input: TreeId) -> Attempt {
        let offer = self.offers.remove(&(index, input.clone()));
        let (node, state) = (&self.run.plan.nodes[index], &mut self.nodes[index]);
        let clean = !state.has_run_on_input || node.fresh_context;
        // Inherited work keeps its number, so that a later attempt is numbered as it would be in one run.
        state.attempts = state.attempts.saturating_add(1).max(offer.as_ref().map_or(0, |offer| offer.attempt));
        state.is_inherited = offer.is_some();
        state.has_run_on_input = true;
        state.failure_if_blocked = None;
        let inherited = offer.map(|offer| offer.run_id);
        Attempt { node: node.id.clone(), attempt: state.attempts, input, clean, inherited }
    }

    /// Takes in the answer to a node's open order.
    pub(super) fn take_answer(&mut self, node: &NodeId, answer: &Fact) {
        let Some(index) = self.graph.index_of(node) else { return };
        let NodePhase::Asked(kind) = self.nodes[index].phase else { return };
        self.busy_slots -= self.slots_for(index, kind);
        self.unanswered -= 1;
        self.nodes[index].phase = NodePhase::Waiting;
        match answer {
            Fact::Combined { outcome: Combination::Tree(tree), .. } => {
                self.nodes[index].input.tree = Some(tree.clone());
                self.enqueue(index, OrderKind::Condition);
            }
            Fact::Combined { outcome: Combination::Fault(fault), .. } => {
                self.stalled.insert(index, fault.clone());
            }
            Fact::ConditionAnswered { failure: Some(failure), .. } => {
                self.end(index, NodeStatus::Failed, Some(failure.clone()));
            }
            Fact::ConditionAnswered { holds: true, .. } => self.enqueue(index, OrderKind::Approval),
            Fact::ConditionAnswered { holds: false, .. } => self.end(index, NodeStatus::Skipped, None),
            Fact::ApprovalAnswered { by: Some(_), tree, .. } => {
                self.nodes[index].approved = Some(tree.clone());
                self.enqueue(index, OrderKind::Attempt);
            }
            Fact::AttemptFinished { failure: Some(failure), .. } => self.retry_or_fail(index, failure),
            Fact::AttemptFinished { failure: None, tree, .. } => {
                self.nodes[index].accepted.clone_from(tree);
                self.end(index, NodeStatus::Succeeded, None);
            }
            // A node that nobody has approved stays open, and the run ends as `waiting`.
            _ => {}
        }
    }

    fn retry_or_fail(&mut self, index: usize, failure: &Failure) {
        let state = &mut self.nodes[index];
        state.last_failure = Some(failure.clone());
        if state.is_inherited && !self.run.no_agents {
            state.grant_another_attempt();
        }
        if !failure.reason.is_worth_retrying() || state.attempts >= state.allowed_attempts {
            return self.end(index, NodeStatus::Failed, Some(failure.clone()));
        }
        if state.is_inherited {
            self.use_up_approval(index);
        }
        self.enqueue(index, OrderKind::Approval);
    }

    /// Ends a node, and releases the dependents that waited only for it.
    pub(super) fn end(&mut self, index: usize, status: NodeStatus, failure: Option<Failure>) {
        let state = &self.nodes[index];
        let output = match &state.accepted {
            Some(tree) => state.input.with(index, tree.clone()),
            None if state.onto.is_empty() && state.input.tree.is_some() => state.input.clone(),
            None => self.outputs_of(self.graph.dependencies[index].iter()),
        };
        let state = &mut self.nodes[index];
        state.output = output;
        state.phase = NodePhase::Ended(status);
        state.last_failure.clone_from(&failure);
        self.orders.push(Order::NodeEnded { node: self.node(index).id.clone(), status, failure });

        // `released` is a stack, so this order makes the first dependent come off it first.
        for &dependent in self.graph.dependents[index].iter().rev() {
            self.nodes[dependent].open_dependencies -= 1;
            if self.nodes[dependent].open_dependencies == 0 {
                self.released.push(dependent);
            }
        }
    }

    /// Joins what these nodes hand on to their dependents.
    fn outputs_of<'a>(&self, indices: impl Iterator<Item = &'a usize>) -> Lineage {
        Lineage::join(indices.map(|index| &self.nodes[*index].output), &self.run.start.tree)
    }
}
