//! Each node: what it was asked, why any attempt was refused, and what it answered.

use maud::{Markup, html};

use super::ShownNodes;
use super::parts::{MESSAGE_CHARACTERS, badge, final_text, findings, left_out};
use crate::base::{count, first_bytes, help_line};
use crate::event::{Failure, NodeRecord, NodeStatus, RunState, Work};
use crate::evidence::Blobs;
use crate::plan::{Node, Task};
use crate::report::text::{self, BRIEF, headline};
use crate::report::tone::Tone;

const EXCERPT_BYTES: usize = 2000;
const DEPENDENCIES_CHARACTERS: usize = 300;
const FILES_LISTED: usize = 20;
/// Once the section is this large, further nodes get only their one line.
const SECTION_BYTES: usize = 1 << 20;
/// Of this many nodes at the top, those that had trouble start out unfolded.
const MOST_OPEN: usize = 5;

pub fn render(state: &RunState, shown: &ShownNodes, blobs: &Blobs) -> Markup {
    let mut nodes: Vec<_> = state.nodes.iter().zip(&state.run.plan.nodes).collect();
    nodes.retain(|(node, _)| shown.contains(node.id.as_str()));
    nodes.sort_by_key(|(node, _)| node.status != NodeStatus::Failed);

    let mut items = Vec::new();
    let mut bytes_used = 0;
    for (index, (node, planned)) in nodes.into_iter().enumerate() {
        let had_trouble = node.failure.is_some() || node.refusals().next().is_some();
        let item = html! {
            details open[index < MOST_OPEN && had_trouble] {
                summary {
                    (badge(Tone::of_node(node.status), &node.status.to_string()))
                    " " b { (node.id) } " " small { (notes(state, node, planned).join(" · ")) }
                }
                div id={ "node-" (node.id) } {
                    @if bytes_used < SECTION_BYTES { (body(state, node, planned, blobs)) }
                }
            }
        };
        bytes_used += final_text(&item).len();
        items.push(item);
    }
    html! {
        @if !items.is_empty() {
            div.card.list.long { @for item in &items { (item) } }
            (left_out(state.nodes.len() - items.len(), "node"))
        }
    }
}

/// Lists the short facts that stand beside a node's name.
fn notes(state: &RunState, node: &NodeRecord, planned: &Node) -> Vec<String> {
    let mut notes = Vec::new();
    if let Some(failure) = &node.failure {
        notes.push(failure.reason.to_string());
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

fn body(state: &RunState, node: &NodeRecord, planned: &Node, blobs: &Blobs) -> Markup {
    let is_of_an_attempt = |failure: &Failure| node.refusals().any(|(_, refusal)| refusal == failure);
    html! {
        @match &planned.task {
            Task::Agent(agent) => (excerpt(Some("Prompt"), &agent.prompt)),
            Task::Command(command) => (excerpt(Some("Command"), command)),
        }
        @if !planned.depends_on.is_empty() {
            p { "After " (headline(&planned.depends_on.join(", "), DEPENDENCIES_CHARACTERS)) }
        }
        @for approval in &state.approvals {
            @if approval.node == node.id { p { "Approved by " (approval.by) } }
        }
        @for (attempt, failure) in node.refusals() { (refusal(&format!("Attempt {attempt}"), failure)) }
        @if let Some(failure) = &node.failure {
            @if !is_of_an_attempt(failure) { (refusal("Failed", failure)) }
        }
        @if let Some(work) = &node.work { (outputs(node, work, blobs)) }
    }
}

/// Shows a node's output, unless its failure has just quoted that, and links to the files that it wrote.
fn outputs(node: &NodeRecord, work: &Work, blobs: &Blobs) -> Markup {
    let bytes = blobs.get(&work.output).unwrap_or_default();
    let output = String::from_utf8_lossy(&bytes);
    let is_quoted = node.failure.as_ref().is_some_and(|failure| failure.detail.trim() == output.trim());
    html! {
        @if !is_quoted { (excerpt(Some("Output"), &output)) }
        @if !work.files.is_empty() {
            h3 { (count(work.files.len(), "file")) }
            ul {
                @for (name, digest) in work.files.iter().take(FILES_LISTED) {
                    li { a href={ "blobs/" (digest) } { (name) } }
                }
            }
        }
    }
}

fn refusal(title: &str, failure: &Failure) -> Markup {
    html! {
        div.notice.bad {
            b { (title) " (" (failure.reason) ")" } " " (headline(&failure.message, MESSAGE_CHARACTERS))
            @if failure.findings.is_empty() {
                (excerpt(None, &failure.detail))
            } @else {
                (findings(&failure.findings))
            }
            @if let Some(hint) = &failure.hint { p { (help_line(hint)) } }
        }
    }
}

/// Shows the start of a text under a title, or nothing at all if the text is blank.
fn excerpt(title: Option<&str>, text: &str) -> Markup {
    let text = text.trim_end();
    html! {
        @if !text.is_empty() {
            @if let Some(title) = title { h3 { (title) } }
            pre {
                (first_bytes(text, EXCERPT_BYTES))
                @if text.len() > EXCERPT_BYTES { "\n…" }
            }
        }
    }
}
