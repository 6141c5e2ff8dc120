//! The lines of `paraph show` that list a run's warnings, nodes and steps.

use crate::base::count;
use crate::event::{NodeRecord, NodeStatus, RunState, Usage};
use crate::report::terminal::{self, Style, Tone};
use crate::report::text::{self, BRIEF};

/// Beyond this many nodes, only those that went wrong or are under way are listed.
const NODES_LISTED: usize = 100;
/// Beyond this many steps, only those that exited with an error are listed.
const STEPS_LISTED: usize = 30;
const REFUSAL_CHARACTERS: usize = 160;

pub fn render(state: &RunState, style: Style) -> String {
    let mut lines = String::new();
    for warning in &state.warnings {
        lines += &style.line(Tone::Careful, "warning", warning);
    }

    let nodes = listed_nodes(state);
    let id_width = nodes.iter().map(|node| node.id.len()).max().unwrap_or(0);
    let usage_by_node = state.usage_by_node();
    for node in &nodes {
        let description = describe(node, usage_by_node.get(node.id.as_str()), state, id_width);
        lines += &style.line(Tone::of_node(node.status), &node.status.to_string(), &description);
    }
    let left_out = state.nodes.len() - nodes.len();
    if left_out > 0 {
        lines += &style.line(Tone::Plain, "", &format!("{} not listed; --json has them all", count(left_out, "node")));
    }

    let all_steps_fit = state.steps.len() <= STEPS_LISTED;
    for result in state.steps.iter().filter(|result| all_steps_fit || !result.exit.is_success()).take(STEPS_LISTED) {
        lines += &terminal::step_line(result, style);
    }
    lines
}

fn listed_nodes(state: &RunState) -> Vec<&NodeRecord> {
    let mut nodes: Vec<&NodeRecord> = state.nodes.iter().collect();
    if nodes.len() > NODES_LISTED {
        nodes.retain(|node| matches!(node.status, NodeStatus::Failed | NodeStatus::Running | NodeStatus::Waiting));
        nodes.truncate(NODES_LISTED);
    }
    nodes
}

/// Writes a node's id, time and notes in columns, and below them a line for each attempt that was refused.
fn describe(node: &NodeRecord, usage: Option<&Usage>, state: &RunState, id_width: usize) -> String {
    let mut notes = Vec::new();
    if node.attempts() > 0
        && let Some(agent) = state.planned(&node.id).and_then(|planned| planned.agent())
    {
        notes.push(agent.escalation.at(node.attempts()).cli.to_owned());
    }
    if node.attempts() > 1 {
        notes.push(count(node.attempts() as usize, "attempt"));
    }
    if state.is_brief(node) {
        notes.push(BRIEF.to_owned());
    }
    if let Some(run) = node.inherited() {
        notes.push(format!("inherited from {run}"));
    }
    if let Some(usage) = usage {
        notes.push(format!("cost {}", text::cost(*usage)));
    }
    let seconds = node.seconds().or(node.seconds_until(state.updated));
    let time = seconds.map(text::duration).unwrap_or_default();
    let mut text = format!("{:id_width$} {time:>8}  {}", node.id, notes.join(", ")).trim_end().to_owned();
    for (attempt, failure) in node.refusals() {
        text += &format!("\n  {}", text::failure_headline(&format!("attempt {attempt}"), failure, REFUSAL_CHARACTERS));
    }
    text
}
