//! Takes back an accepted change that does not go with those before it, and reopens whatever was built on it.

use std::collections::BTreeSet;

use super::lineage::Lineage;
use super::state::NodePhase;
use super::{RunPhase, Scheduler};
use crate::event::{Failure, Fault, NodeStatus, Order, Reason};

impl Scheduler {
    /// Gives the node at fault another attempt on top of the changes before it, or fails it if it has none left.
    ///
    /// This is called only while nothing runs, so it starts from the same state in every run of a plan.
    pub(super) fn send_back(&mut self, fault: Fault) {
        let culprit = self.graph.index_of(&fault.node).filter(|index| self.nodes[*index].accepted.is_some());
        let Some(culprit) = culprit else { return self.finish(false) };
        self.phase = RunPhase::Nodes;
        let affected = self.with_descendants(culprit);
        let has_attempts_left = self.nodes[culprit].attempts < self.nodes[culprit].allowed_attempts;
        let tries_again = has_attempts_left && !self.waited_for_a_failed_change(culprit, &fault, &affected);
        let had_ended = affected.iter().filter(|index| self.nodes[**index].has_ended());
        let reopened = had_ended.map(|index| self.node(*index).id.clone()).collect();
        if tries_again {
            self.build_on_earlier_changes(culprit, &fault);
        }

        // The other stalled nodes combine their inputs again, since the answer may be different now.
        let stalled = std::mem::take(&mut self.stalled);
        let open: BTreeSet<usize> = affected.into_iter().chain(stalled.into_keys()).collect();
        for &index in &open {
            self.reopen(index, culprit);
        }
        for &index in open.iter().rev() {
            let needs = self.graph.dependencies[index].iter().chain(&self.nodes[index].onto);
            self.nodes[index].open_dependencies = needs.filter(|need| !self.nodes[**need].has_ended()).count();
            if self.nodes[index].open_dependencies == 0 && (tries_again || index != culprit) {
                self.released.push(index);
            }
        }

        self.nodes[culprit].last_failure = Some(fault.failure.clone());
        let onto = if tries_again { fault.onto } else { Vec::new() };
        self.orders.push(Order::SentBack { node: fault.node, failure: fault.failure.clone(), onto, reopened });
        if !tries_again {
            self.end(culprit, NodeStatus::Failed, Some(fault.failure));
        }
    }

    fn with_descendants(&self, index: usize) -> BTreeSet<usize> {
        let mut found = BTreeSet::from([index]);
        let mut unvisited = vec![index];
        while let Some(index) = unvisited.pop() {
            for &dependent in &self.graph.dependents[index] {
                if found.insert(dependent) {
                    unvisited.push(dependent);
                }
            }
        }
        found
    }

    /// Tells whether the culprit is a deferred change, such as tests written first, that is red because the change
    /// which was to make it pass has failed. Writing those tests again cannot help.
    fn waited_for_a_failed_change(&self, culprit: usize, fault: &Fault, descendants: &BTreeSet<usize>) -> bool {
        let is_failed_change = |&index: &usize| {
            self.node(index).changes() && self.nodes[index].phase == NodePhase::Ended(NodeStatus::Failed)
        };
        self.node(culprit).defer_gates
            && fault.failure.reason != Reason::Conflict
            && descendants.iter().any(is_failed_change)
    }

    /// Makes the culprit depend on the changes that it did not go with. Only those before it in plan order count, so
    /// that no cycle can form.
    fn build_on_earlier_changes(&mut self, culprit: usize, fault: &Fault) {
        for id in &fault.onto {
            let Some(earlier) = self.graph.index_of(id).filter(|index| *index < culprit) else { continue };
            if !self.graph.dependencies[culprit].contains(&earlier) && self.nodes[culprit].onto.insert(earlier) {
                self.graph.dependents[earlier].push(culprit);
            }
        }
    }

    fn reopen(&mut self, index: usize, culprit: usize) {
        let message = format!("it was built on `{}`, which did not land", self.node(culprit).id);
        let state = &mut self.nodes[index];
        let has_run = state.has_run_on_input;
        if index != culprit && state.has_ended() {
            let own_failure = state.last_failure.take();
            state.failure_if_blocked =
                if state.accepted.is_some() { Some(Failure::new(Reason::Dependency, message)) } else { own_failure };
            if has_run {
                state.grant_another_attempt();
            }
        }
        state.phase = NodePhase::Waiting;
        state.input = Lineage::default();
        state.accepted = None;
        state.has_run_on_input = false;
        if has_run {
            self.use_up_approval(index);
        }
    }
}
