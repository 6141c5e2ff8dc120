//! Each node: what it was asked, and then its attempts, or why it had none.

use maud::{Markup, html};

use super::parts::{badge, left_out, links, some_of};
use super::quotes::{QUOTE_BYTES, quote};
use super::source::PageSource;
use super::{attempts, calls, idle, invisible, refusals};
use crate::base::count;
use crate::event::{AgentCall, Failure, NodeRecord, NodeStatus, RunState};
use crate::plan::{Node, Task};
use crate::report::failed::{ALLOWED, is_allowed_failure};
use crate::report::text::{self, BRIEF};
use crate::report::tone::Tone;

/// Once the section is this large, further nodes get only their one line.
const SECTION_BYTES: usize = 1536 << 10;

pub fn render(source: &PageSource) -> Markup {
    let state = source.state;
    let mut nodes: Vec<_> = state.nodes.iter().zip(&state.run.plan.nodes).collect();
    nodes.retain(|(node, _)| source.shows(&node.id));
    // In a run too large to show whole, the agents and changes get the room before the plain commands do.
    let is_crowded = state.nodes.len() > source.nodes_shown();
    nodes.sort_by_key(|(node, planned)| {
        (node.status != NodeStatus::Failed, is_allowed_failure(state, node), is_crowded && planned.is_plain())
    });

    let mut items = vec![planning(source)];
    let mut bytes_used = 0;
    for (node, planned) in nodes {
        let item = html! {
            details {
                summary {
                    (badge(node_tone(state, node), &node.status.to_string()))
                    " " b { (node.id) } " " small { (notes(state, node, planned).join(" · ")) }
                }
                // A link to something inside the fold opens it. The style sheet moves this anchor up beside the name.
                span.anchor id={ "node-" (node.id) } {}
                div {
                    @if bytes_used < SECTION_BYTES { (body(source, node, planned)) } @else { (no_room(state, node)) }
                }
            }
        };
        bytes_used += invisible::final_text(&item).len();
        items.push(item);
    }
    html! {
        @if !state.nodes.is_empty() {
            div.card.list { @for item in &items { (item) } }
            (left_out(state.nodes.len() - source.nodes_shown(), "node"))
        }
    }
}

/// Gives a node's colour, in which a failure that is allowed does not look like one that fails the run.
pub fn node_tone(state: &RunState, node: &NodeRecord) -> Tone {
    if is_allowed_failure(state, node) { Tone::Careful } else { Tone::of_node(node.status) }
}

/// Shows the calls that wrote the manifest for a goal, which belong to no node.
fn planning(source: &PageSource) -> Markup {
    let run = &source.state.run;
    let resumed = run.resumes.iter().filter(|earlier| !earlier.followed).flat_map(|earlier| &earlier.agents);
    let planner: Vec<&AgentCall> = resumed.chain(&source.state.calls).filter(|call| call.node.is_none()).collect();
    html! {
        @if !planner.is_empty() {
            details {
                summary { (badge(Tone::Plain, "planning")) " " small { (count(planner.len(), "agent call")) } }
                div { (calls::render(source, &planner)) }
            }
        }
    }
}

/// Lists the short facts that stand beside a node's name.
fn notes(state: &RunState, node: &NodeRecord, planned: &Node) -> Vec<String> {
    let mut notes = Vec::new();
    if let Some(failure) = &node.failure {
        notes.push(failure.reason.to_string());
    }
    if is_allowed_failure(state, node) {
        notes.push(ALLOWED.to_owned());
    }
    if let Some(agent) = planned.agent() {
        notes.push(format!("{} on {}", agent.role, agent.escalation.at(node.attempts()).cli));
    }
    if node.attempts() > 1 {
        notes.push(count(node.attempts() as usize, "attempt"));
    }
    if let Some(run) = node.inherited() {
        notes.push(format!("inherited from {run}"));
    }
    if state.is_brief(node) {
        notes.push(BRIEF.to_owned());
    }
    if let Some(seconds) = node.seconds() {
        notes.push(text::duration(seconds));
    }
    notes
}

fn no_room(state: &RunState, node: &NodeRecord) -> Markup {
    html! { p.left-out { "Not on this page. See " code { "paraph show " (state.run.run_id) " --log " (node.id) } } }
}

fn body(source: &PageSource, node: &NodeRecord, planned: &Node) -> Markup {
    let is_of_an_attempt = |failure: &Failure| node.refusals().any(|(_, refusal)| refusal == failure);
    html! {
        (idle::why(source, node, planned))
        @if let Some(failure) = node.failure.as_ref().filter(|failure| !is_of_an_attempt(failure)) {
            div.notice.bad {
                (refusals::of_node(source, failure, attempts::round_behind(source, node, failure)))
                (links(attempts::last_logs(source, node)))
            }
        }
        @match &planned.task {
            Task::Agent(agent) => { h3 { "Task" } (quote(&agent.prompt, QUOTE_BYTES)) }
            Task::Command(command) => { h3 { "Command" } (quote(command, QUOTE_BYTES)) }
        }
        @if !planned.depends_on.is_empty() {
            p { "After " (some_of(planned.depends_on.iter().map(|id| source.node_link(id)))) }
        }
        @for approval in source.state.approvals.iter().filter(|approval| approval.node == node.id) {
            p { "Approved by " (approval.by) }
        }
        (attempts::render(source, node, planned))
        (earlier_calls(source, node))
    }
}

/// Shows the calls that were made for a node in the runs that this one resumes.
fn earlier_calls(source: &PageSource, node: &NodeRecord) -> Markup {
    let earlier = source.activity(&node.id).map_or(&[][..], |activity| &activity.earlier_calls);
    let mut runs: Vec<&str> = earlier.iter().map(|(run, _)| *run).collect();
    runs.dedup();
    html! {
        @if !earlier.is_empty() {
            h3 { "Before, in run " (some_of(runs.into_iter())) }
            (calls::render(source, &earlier.iter().map(|(_, call)| *call).collect::<Vec<_>>()))
        }
    }
}
