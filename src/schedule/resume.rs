//! Decides what a run carries over from the runs that it resumes, and so need not do again.

use std::collections::{BTreeMap, BTreeSet};

use crate::event::{AwaitedApproval, Carried, CarriedWork, NodeStatus, RunState, TreeId};
use crate::plan::{Node, NodeId, Plan, RunIf};

/// The best work that is known for each node and input tree.
type BestWork = BTreeMap<(NodeId, TreeId), CarriedWork>;

/// Works out what a run of `plan` takes from the `earlier` runs, which are of the same manifest and start commit.
///
/// The `waived` work is taken whatever became of it.
pub fn carry_over(plan: &Plan, earlier: &[&RunState], waived: Vec<CarriedWork>, no_agents: bool) -> Carried {
    let mut carried = Carried::default();
    let mut best = BestWork::new();
    for run in earlier {
        for work in finished_work(run).into_values() {
            keep_if_better(&mut best, work);
        }
        add_new(&mut carried.reviews, run.run.carried.reviews.iter().chain(&run.reviews));
        add_new(&mut carried.approvals, run.run.carried.approvals.iter().chain(&run.approvals));
        add_new(&mut carried.awaited, &awaited_approvals(run));
    }

    let nodes: BTreeMap<&str, &Node> = plan.nodes.iter().map(|node| (node.id.as_str(), node)).collect();
    best.retain(|(id, _), work| nodes.get(id.as_str()).is_some_and(|node| is_worth_carrying(node, work, no_agents)));
    best.extend(waived.into_iter().map(|work| (key(&work), work)));
    let again = plain_commands_to_run_again(plan, earlier, &best);
    carried.work = best.into_values().filter(|carried| !again.contains(carried.work.node.as_str())).collect();
    carried
}

/// Lists the work that a run finished, and what it carried and never got to.
fn finished_work(run: &RunState) -> BestWork {
    let mut found = BestWork::new();
    for attempt in run.nodes.iter().flat_map(|node| &node.history) {
        // Of candidates that are equally good, the lowest number is kept, so it comes last.
        for (number, candidate) in attempt.candidates.iter().rev() {
            let Some(work) = candidate.work.clone().filter(|work| work.complete) else { continue };
            let accepted = attempt.chosen == Some(*number) && attempt.failure.is_none();
            let sent_back = accepted && attempt.sent_back.is_some();
            let refusal = candidate.refusal.clone();
            let run_id = run.run.run_id.clone();
            keep_if_better(&mut found, CarriedWork { run_id, work, accepted, refusal, sent_back });
        }
    }
    for carried in &run.run.carried.work {
        // What this run concluded of a node counts for more than what it was told.
        let is_settled =
            |own: &CarriedWork| own.accepted || own.refusal.is_some() || own.work.attempt > carried.work.attempt;
        if !found.get(&key(carried)).is_some_and(is_settled) {
            found.insert(key(carried), carried.clone());
        }
    }
    found
}

fn key(carried: &CarriedWork) -> (NodeId, TreeId) {
    (carried.work.node.clone(), carried.work.input.clone())
}

/// Accepted work is best, and work that was never judged beats refused work. Of equals, the newcomer is kept.
fn keep_if_better(best: &mut BestWork, newcomer: CarriedWork) {
    let rank = |work: &CarriedWork| (work.accepted, work.refusal.is_none());
    if best.get(&key(&newcomer)).is_none_or(|known| rank(known) <= rank(&newcomer)) {
        best.insert(key(&newcomer), newcomer);
    }
}

fn add_new<'a, T: PartialEq + Clone + 'a>(list: &mut Vec<T>, items: impl IntoIterator<Item = &'a T>) {
    for item in items {
        if !list.contains(item) {
            list.push(item.clone());
        }
    }
}

/// Lists the trees that a run showed to a person and got no answer for, and those that it was told of and never met.
fn awaited_approvals(run: &RunState) -> Vec<AwaitedApproval> {
    let mut awaited = Vec::new();
    for node in &run.nodes {
        if let Some(tree) = node.awaits.clone().filter(|_| node.status == NodeStatus::Waiting) {
            awaited.push(AwaitedApproval { node: node.id.clone(), tree });
        } else {
            awaited.extend(run.run.carried.awaited.iter().filter(|earlier| earlier.node == node.id).cloned());
        }
    }
    awaited
}

fn is_worth_carrying(node: &Node, work: &CarriedWork, no_agents: bool) -> bool {
    if node.is_plain() {
        // A command that needed an approval has had its effect, so not even a recheck runs it again.
        return work.accepted && (node.interactive || !no_agents);
    }
    match &work.refusal {
        // Where agents may not run, judging their work again is all that can be done.
        Some(_) if no_agents => node.agent().is_some(),
        // A change that only lacked a gate, or a reviewer's budget or key, may pass now. Other refused work is redone.
        Some(refusal) => node.changes() && work.work.diff.is_some() && !refusal.reason.is_worth_retrying(),
        // A report's `done_when` needs the worktree in which it was written, and that is gone.
        None => work.accepted || node.changes() || node.done_when.is_none(),
    }
}

/// Finds the plain commands that follow a failure which may now be mended, and those whose files in the shared
/// worktree may be needed by a node that is still to run.
fn plain_commands_to_run_again<'a>(plan: &'a Plan, earlier: &[&RunState], best: &BestWork) -> BTreeSet<&'a str> {
    let carried: BTreeSet<&str> = best.keys().map(|(id, _)| id.as_str()).collect();
    let went_wrong = |id: &str| {
        let mut records = earlier.iter().filter_map(|run| run.node(id));
        !carried.contains(id) && records.any(|node| matches!(node.status, NodeStatus::Failed | NodeStatus::Blocked))
    };
    let graph = plan.graph();
    let (mut is_stale, mut will_run) = (Vec::new(), Vec::new());
    for (node, needs) in plan.nodes.iter().zip(&graph.dependencies) {
        let follows_a_failure = node.is_plain() && needs.iter().any(|need| is_stale[*need]);
        let is_idle_remedy = node.run_if == RunIf::Failure && !needs.iter().any(|need| will_run[*need]);
        is_stale.push(follows_a_failure || went_wrong(&node.id));
        will_run.push(follows_a_failure || !(carried.contains(node.id.as_str()) || is_idle_remedy));
    }
    for index in (0..plan.nodes.len()).rev() {
        will_run[index] |= graph.dependents[index].iter().any(|dependent| will_run[*dependent]);
    }

    let mut again = BTreeSet::new();
    for (node, runs) in plan.nodes.iter().zip(will_run) {
        if runs && node.is_plain() && !node.interactive {
            again.insert(node.id.as_str());
        }
    }
    again
}
