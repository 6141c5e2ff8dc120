//! Takes back an accepted change that does not go with those before it, and whatever was built on it.

use std::collections::BTreeSet;

use super::state::{Lineage, NodePhase};
use super::{RunPhase, Scheduler};
use crate::event::{Failure, Fault, NodeStatus, Order, Reason};

impl Scheduler {
    /// Called only while nothing runs, so the state that it starts from is the same in every run of a plan.
    pub(super) fn send_back(&mut self, fault: Fault) {
        let Some(culprit) = self.graph.index_of(&fault.node).filter(|index| self.nodes[*index].accepted.is_some())
        else {
            return self.finish(false);
        };
        self.phase = RunPhase::Nodes;
        let affected = self.built_on(culprit);
        let retry = self.nodes[culprit].attempts < self.nodes[culprit].allowed
            && !self.lost_its_sequel(culprit, &fault, &affected);
        let reopened = affected.iter().filter(|index| self.nodes[**index].has_ended());
        let reopened = reopened.map(|index| self.node(*index).id.clone()).collect();

        if retry {
            for earlier in fault
                .onto
                .iter()
                .filter_map(|id| self.graph.index_of(id))
                .filter(|at| *at < culprit)
                .collect::<Vec<_>>()
            {
                if !self.graph.dependencies[culprit].contains(&earlier) && self.nodes[culprit].onto.insert(earlier) {
                    self.graph.dependents[earlier].push(culprit);
                }
            }
        }
        // Other stalled nodes ask again, since the answer may be different now.
        let stalled = std::mem::take(&mut self.stalled);
        let open: BTreeSet<usize> = affected.into_iter().chain(stalled.into_keys()).collect();
        for &index in &open {
            self.reopen(index, culprit);
        }
        for &index in open.iter().rev() {
            let needs = self.graph.dependencies[index].iter().chain(&self.nodes[index].onto);
            self.nodes[index].unmet = needs.filter(|need| !self.nodes[**need].has_ended()).count();
            if self.nodes[index].unmet == 0 && (retry || index != culprit) {
                self.released.push(index);
            }
        }

        self.nodes[culprit].last_failure = Some(fault.failure.clone());
        let onto = if retry { fault.onto } else { Vec::new() };
        self.orders.push(Order::SentBack { node: fault.node, failure: fault.failure.clone(), onto, reopened });
        if !retry {
            self.end(culprit, NodeStatus::Failed, Some(fault.failure));
        }
    }

    /// The node and all that follow it.
    fn built_on(&self, culprit: usize) -> BTreeSet<usize> {
        let (mut found, mut frontier) = (BTreeSet::from([culprit]), vec![culprit]);
        while let Some(index) = frontier.pop() {
            frontier.extend(self.graph.dependents[index].iter().filter(|follower| found.insert(**follower)));
        }
        found
    }

    /// Tests written first are red because the code that was to follow failed. Writing them again cannot help.
    fn lost_its_sequel(&self, culprit: usize, fault: &Fault, followers: &BTreeSet<usize>) -> bool {
        let failed_change = |index: &usize| {
            self.node(*index).changes() && self.nodes[*index].phase == NodePhase::Ended(NodeStatus::Failed)
        };
        self.node(culprit).defer_gates
            && fault.failure.reason != Reason::Conflict
            && followers.iter().any(failed_change)
    }

    fn reopen(&mut self, index: usize, culprit: usize) {
        let orphaned = || {
            Failure::new(
                Reason::Dependency,
                format!("it was built on `{}`, which did not land", self.run.plan.nodes[culprit].id),
            )
        };
        let state = &mut self.nodes[index];
        if index != culprit && state.has_ended() {
            let failure = state.last_failure.take();
            state.if_blocked = state.accepted.is_some().then(orphaned).or(failure);
            if !state.clean {
                state.grant_another_attempt();
            }
        }
        state.phase = NodePhase::Pending;
        state.input = Lineage::default();
        state.accepted = None;
        let has_run = !std::mem::replace(&mut state.clean, true);
        if has_run {
            self.use_up_approval(index);
        }
    }
}
