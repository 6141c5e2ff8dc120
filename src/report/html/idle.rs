//! Says why a node did not run, or did not finish, and what a person can do about it.

use maud::{Markup, html};

use super::parts::{links, some_of};
use super::quotes::{QUOTE_BYTES, quote};
use super::source::PageSource;
use crate::event::{NodeRecord, NodeStatus, RunState, StepKind};
use crate::plan::{Node, RunIf};
use crate::report::failed::is_allowed_failure;
use crate::report::text::{resume_command, short_digest};

/// Gives nothing for a node that ran to its end.
pub fn why(source: &PageSource, node: &NodeRecord, planned: &Node) -> Markup {
    let state = source.state;
    match node.status {
        NodeStatus::Blocked => blocked(source, planned),
        NodeStatus::Skipped => skipped(source, planned),
        NodeStatus::Waiting => waiting(source, node, planned),
        NodeStatus::Cancelled | NodeStatus::Pending | NodeStatus::Running => html! {
            p.why {
                "The run was interrupted before this node " (if node.attempts() > 0 { "ended" } else { "started" }) ". "
                (how_to_resume(state))
            }
        },
        NodeStatus::Succeeded | NodeStatus::Failed => Markup::default(),
    }
}

fn blocked(source: &PageSource, planned: &Node) -> Markup {
    let state = source.state;
    let direct = blockers(state, planned);
    // Dependencies come earlier in plan order, so this chain is no longer than the plan.
    let chain = std::iter::successors(direct.first().copied(), |node| {
        let planned = state.planned(&node.id).filter(|_| node.status == NodeStatus::Blocked)?;
        blockers(state, planned).first().copied()
    });
    let cause = chain.take(state.nodes.len()).last();
    html! {
        p.why {
            "It needs " (some_of(direct.iter().map(|node| source.node_link(&node.id)))) ", which did not succeed. "
            @if let Some(cause) = cause { "Mend what made " (source.node_link(&cause.id)) " fail. " }
            (how_to_resume(state))
        }
    }
}

fn blockers<'a>(state: &'a RunState, planned: &Node) -> Vec<&'a NodeRecord> {
    let blocks = |node: &&NodeRecord| {
        matches!(node.status, NodeStatus::Blocked | NodeStatus::Failed) && !is_allowed_failure(state, node)
    };
    planned.depends_on.iter().filter_map(|id| state.node(id)).filter(blocks).collect()
}

fn skipped(source: &PageSource, planned: &Node) -> Markup {
    let steps = source.activity(&planned.id).into_iter().flat_map(|activity| &activity.steps);
    let condition = steps.rev().find(|result| result.step.kind == StepKind::When && !result.exit.is_success());
    let has_failed = |node: &NodeRecord| matches!(node.status, NodeStatus::Failed | NodeStatus::Blocked);
    let follows_a_failure = planned.depends_on.iter().filter_map(|id| source.state.node(id)).any(has_failed);
    html! {
        @if let (Some(result), Some(test)) = (condition, &planned.when) {
            p.why { "Its " code { "when" } " test " (result.exit) ", so it was not needed. This blocks nothing." }
            (quote(test, QUOTE_BYTES))
            (links(source.link(&result.log, "log of when")))
        } @else if planned.run_if == RunIf::Failure && !follows_a_failure {
            p.why {
                "It has " code { "run_if: failure" } ", and no node that it depends on failed. Nothing is to be done."
            }
        } @else if let Some(shard) = source.state.run.shard {
            p.why {
                "It is not part of shard " (shard.number) "/" (shard.of) ". "
                "Another shard runs it, or else the run that resumes them all."
            }
        }
    }
}

fn waiting(source: &PageSource, node: &NodeRecord, planned: &Node) -> Markup {
    let state = source.state;
    let dependencies = planned.depends_on.iter().filter_map(|id| state.node(id));
    let open: Vec<&NodeRecord> = dependencies.filter(|node| node.status == NodeStatus::Waiting).collect();
    html! {
        p.why {
            @if let Some(tree) = &node.awaits {
                "It needs a person's approval to start on the tree " code { (tree.short()) } ". "
                (how_to_approve(state, &[node]))
            } @else if open.is_empty() {
                "It goes on once the run has the approval that it waits for."
            } @else {
                "It starts after " (some_of(open.iter().map(|node| source.node_link(&node.id))))
                ", once the run has the approval that it waits for."
            }
        }
    }
}

pub fn how_to_resume(state: &RunState) -> Markup {
    html! {
        @if state.run.identity.stage.is_some() {
            "To go on, run the workflow again."
        } @else {
            "To go on, and keep the finished work: " code { (resume_command(state)) }
        }
    }
}

pub fn how_to_approve(state: &RunState, nodes: &[&NodeRecord]) -> Markup {
    html! {
        @if state.run.identity.stage.is_some() {
            "A job with the inputs " code { "resume" } " and " code { "approve" } " gives that."
        } @else {
            "To give that: " code { (resume_command(state)) @for node in nodes { " --approve " (node.id) } }
        }
    }
}

pub fn how_to_waive(state: &RunState, node: &NodeRecord) -> Markup {
    let patch = node.patches().next_back().and_then(|work| work.diff.as_ref());
    html! {
        @if let Some(diff) = patch {
            p.hint {
                "To take this patch as it is, in your name: "
                @if state.run.identity.stage.is_some() {
                    "comment " code { "/paraph waive " (node.id) " " (short_digest(&diff.patch)) }
                } @else {
                    code { (resume_command(state)) " --waive " (node.id) }
                }
            }
        }
    }
}
