//! The blocks about nodes: their graph, a table of their statuses, and why any of them failed.

use super::{MOST_DETAILS, MOST_ROWS, bullets, code, findings_and_output, message, plain, quote, table};
use crate::base::help_line;
use crate::event::{NodeRecord, NodeStatus, Reason, RunState};
use crate::plan::Plan;
use crate::report::failed::{ALLOWED, FailedNode};
use crate::report::text::{self, headline};

// GitHub does not draw much larger graphs, and nobody could read them.
const MOST_NODES_DRAWN: usize = 60;
const MOST_EDGES_DRAWN: usize = 200;
const NOTE_CHARACTERS: usize = 200;

/// Draws a plan in Mermaid, unless it has no edge or is too large. With a state, each node is marked with its status.
pub fn graph(plan: &Plan, state: Option<&RunState>) -> Option<String> {
    let edges: usize = plan.nodes.iter().map(|node| node.depends_on.len()).sum();
    if edges == 0 || plan.nodes.len() > MOST_NODES_DRAWN || edges > MOST_EDGES_DRAWN {
        return None;
    }
    let graph = plan.graph();
    let mut text = String::from("```mermaid\nflowchart LR\n");
    for (index, node) in plan.nodes.iter().enumerate() {
        // An id such as `end` is a keyword in Mermaid, so an id is only ever a label.
        let mut label = node.id.to_string();
        label.retain(|character| character.is_alphanumeric() || "-_.".contains(character));
        if let Some(record) = state.and_then(|state| state.node(&node.id)) {
            label = format!("{} {label}", mark(record.status));
        }
        text += &format!("  n{index}[\"{label}\"]\n");
        for dependency in &graph.dependencies[index] {
            text += &format!("  n{dependency} --> n{index}\n");
        }
    }
    Some(text + "```")
}

/// Makes a table of the nodes. If not all of them fit, those that failed come first and those that succeeded last.
pub fn statuses(state: &RunState) -> String {
    let mut nodes: Vec<&NodeRecord> = state.nodes.iter().collect();
    let left_out = nodes.len().saturating_sub(MOST_ROWS);
    if left_out > 0 {
        nodes.sort_by_key(|node| (node.failure.is_none(), node.status == NodeStatus::Succeeded));
    }
    let headings = ["Node", "Status", "Attempts", "Time", "Note"].map(str::to_owned);
    let mut text = table(&headings, nodes.into_iter().take(MOST_ROWS).map(row));
    if left_out > 0 {
        text += &format!("\n\nAnd {left_out} more.");
    }
    text
}

/// Says in a few lines how far a run has got.
pub fn progress(state: &RunState) -> String {
    if state.nodes.is_empty() {
        return "The gates are running.".to_owned();
    }
    bullets(&state.nodes, MOST_DETAILS, |node| {
        let attempt = if node.attempts() > 1 { format!(", attempt {}", node.attempts()) } else { String::new() };
        format!("{} {}: {}{attempt}", mark(node.status), code(&node.id), node.status)
    })
}

fn row(node: &NodeRecord) -> Vec<String> {
    let note = match (&node.failure, node.inherited()) {
        (Some(failure), _) if failure.reason == Reason::Gate => message(&headline(&failure.message, NOTE_CHARACTERS)),
        (Some(failure), _) => format!("{}: {}", failure.reason, message(&headline(&failure.message, NOTE_CHARACTERS))),
        (None, Some(run)) => format!("inherited from run {}", plain(run)),
        (None, None) => String::new(),
    };
    let time = node.seconds().map(text::duration).unwrap_or_default();
    vec![code(&node.id), format!("{} {}", mark(node.status), node.status), node.attempts().to_string(), time, note]
}

/// Says why a node failed, if there is more to say than its row in the table does.
pub fn explanation(FailedNode { node, failure, is_allowed }: &FailedNode) -> Option<String> {
    let output = failure.detail.trim();
    let mut blocks = Vec::new();
    if failure.reason == Reason::NoPlan {
        return Some(format!("It made no plan, and said:\n\n{}\n\nAsk again with what is missing.", quote(output)));
    } else if failure.reason == Reason::NoChange && !output.is_empty() {
        blocks.push(format!("The agent said:\n\n{}", quote(output)));
    } else {
        blocks.extend(findings_and_output(&failure.findings, MOST_DETAILS, output));
    }
    if let Some(hint) = &failure.hint {
        blocks.push(message(&help_line(hint)));
    }
    if blocks.is_empty() {
        return None;
    }
    let note = if *is_allowed { format!(" ({ALLOWED})") } else { String::new() };
    Some(format!("**Why {} failed**{note}\n\n{}", code(&node.id), blocks.join("\n\n")))
}

fn mark(status: NodeStatus) -> &'static str {
    match status {
        NodeStatus::Succeeded => "✅",
        NodeStatus::Failed => "❌",
        NodeStatus::Blocked | NodeStatus::Cancelled => "🚫",
        NodeStatus::Skipped => "➖",
        NodeStatus::Waiting | NodeStatus::Pending | NodeStatus::Running => "⏳",
    }
}
