//! Decides when an interactive node needs an approval, and whether one has already been given.
//!
//! One approval starts a command once, with the attempts that its manifest allows. A command may deploy or publish,
//! so running it again is not what its approver agreed to.

use super::Scheduler;
use crate::event::TreeId;

/// The version of the scheduler's rules from which a command's approval is used up. Logs of version 0 let it be used
/// again, and their replay must follow them.
const SINGLE_USE_SINCE: u32 = 1;

impl Scheduler {
    /// Finds who has approved this node on this tree already. Without an answer here, a person has to be asked.
    pub(super) fn standing_approval(&mut self, index: usize, tree: &TreeId) -> Option<String> {
        let (node, carried) = (&self.run.plan.nodes[index], &self.run.carried);
        let starts_a_command = node.agent().is_none() && self.offer(index).is_none();
        let state = &mut self.nodes[index];
        let is_first_question = !std::mem::replace(&mut state.was_asked_for_approval, true);

        let earlier = carried.approvals.iter().find(|approval| approval.node == node.id && approval.tree == *tree);
        if let Some(approval) = earlier.filter(|_| !starts_a_command) {
            return Some(approval.by.clone());
        }

        // `--approve` is for the tree that the node waited on, or else for the first tree that it meets.
        let given = self.run.advance_approvals.iter().find(|approval| approval.node == node.id.as_str())?;
        let shown: Vec<&TreeId> =
            carried.awaited.iter().filter(|awaited| awaited.node == node.id).map(|awaited| &awaited.tree).collect();
        let is_meant = if shown.is_empty() { is_first_question } else { shown.contains(&tree) };
        if !is_meant || state.used_advance_approval {
            return None;
        }
        state.used_advance_approval = true;
        Some(given.by.clone())
    }

    /// Uses up the approval of a command that has run, so that it cannot start afresh without another.
    pub(super) fn use_up_approval(&mut self, index: usize) {
        if self.node(index).agent().is_none() && self.run.scheduler_version >= SINGLE_USE_SINCE {
            self.nodes[index].approved = None;
        }
    }
}
