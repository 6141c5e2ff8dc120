//! Each node: what it was asked, why any attempt was refused, and what it answered.

use std::collections::HashSet;

use super::{badge, escape, findings, left_out, tone};
use crate::base::help_line;
use crate::event::{Failure, NodeRecord, NodeStatus, RunState};
use crate::evidence::Blobs;
use crate::plan::{Node, Task};
use crate::report::text::{self, count, headline};

const EXCERPT_BYTES: usize = 2000;
/// The nodes of a larger run get their explanations only until this much is used.
const DETAIL_BYTES: usize = 1 << 20;
const MOST_OPEN: usize = 5;

pub fn render(state: &RunState, shown: &HashSet<&str>, blobs: &Blobs) -> String {
    let mut nodes: Vec<_> = state.nodes.iter().zip(&state.run.plan.nodes).collect();
    nodes.retain(|(node, _)| shown.contains(node.id.as_str()));
    nodes.sort_by_key(|(node, _)| node.status != NodeStatus::Failed);
    let mut out = String::new();
    for (index, (node, planned)) in nodes.iter().enumerate() {
        let notes = [
            node.failure.as_ref().map(|failure| failure.reason.to_string()),
            planned.agent().map(|agent| format!("{} on {}", agent.role, agent.escalation.at(node.attempts()).cli)),
            (node.attempts() > 1).then(|| count(node.attempts() as usize, "attempt")),
            node.inherited().map(|run| format!("inherited from {run}")),
            state.is_brief(node).then(|| "no change (brief)".to_owned()),
            node.seconds().map(text::duration),
        ];
        let body = if out.len() < DETAIL_BYTES { body(state, node, planned, blobs) } else { String::new() };
        out += &format!(
            "<details{}><summary>{} <b>{id}</b> <small>{}</small></summary><div id=\"node-{id}\">{body}</div></details>\n",
            if index < MOST_OPEN && (node.failure.is_some() || node.refusals().next().is_some()) {
                " open"
            } else {
                ""
            },
            badge(tone(node.status), &node.status.to_string()),
            escape(&notes.into_iter().flatten().collect::<Vec<_>>().join(" · ")),
            id = escape(&node.id),
        );
    }
    let more = left_out(state.nodes.len() - nodes.len(), "node");
    if out.is_empty() { out } else { format!("<div class=\"card list long\">{out}</div>{more}") }
}

fn body(state: &RunState, node: &NodeRecord, planned: &Node, blobs: &Blobs) -> String {
    let mut out = match &planned.task {
        Task::Agent(agent) => excerpt("Prompt", &agent.prompt),
        Task::Command(command) => excerpt("Command", command),
    };
    if !planned.depends_on.is_empty() {
        out += &format!("<p>After {}</p>", escape(&headline(&planned.depends_on.join(", "), 300)));
    }
    let approvals = state.approvals.iter().filter(|approval| approval.node == node.id);
    out.extend(approvals.map(|approval| format!("<p>Approved by {}</p>", escape(&approval.by))));
    out.extend(node.refusals().map(|(attempt, failure)| refusal(&format!("Attempt {attempt}"), failure)));
    let unexplained = node.failure.iter().filter(|failure| node.refusals().all(|(_, known)| known != *failure));
    out.extend(unexplained.map(|failure| refusal("Failed", failure)));
    if let Some(work) = &node.work {
        let output = String::from_utf8_lossy(&blobs.get(&work.output).unwrap_or_default()).into_owned();
        if node.failure.as_ref().is_none_or(|failure| failure.detail.trim() != output.trim()) {
            out += &excerpt("Output", &output);
        }
        let link = |(name, digest)| format!(r#"<li><a href="blobs/{digest}">{}</a></li>"#, escape(name));
        let files: String = work.files.iter().take(20).map(|(name, digest)| link((name.as_str(), digest))).collect();
        out.extend(
            (!files.is_empty()).then(|| format!("<h3>{}</h3><ul>{files}</ul>", count(work.files.len(), "file"))),
        );
    }
    out
}

fn refusal(title: &str, Failure { reason, message, findings: found, detail, hint }: &Failure) -> String {
    let mut why = if found.is_empty() { excerpt("", detail) } else { findings(found) };
    if let Some(hint) = hint {
        why += &format!("<p>{}</p>", escape(&help_line(hint)));
    }
    format!("<div class=\"notice bad\"><b>{title} ({reason})</b> {}{why}</div>", escape(&headline(message, 400)))
}

fn excerpt(title: &str, text: &str) -> String {
    let text = text.trim_end();
    let start = &text[..text.floor_char_boundary(EXCERPT_BYTES)];
    let title = if title.is_empty() { String::new() } else { format!("<h3>{title}</h3>") };
    let cut = if start.len() < text.len() { "\n…" } else { "" };
    if text.is_empty() { String::new() } else { format!("{title}<pre>{}{cut}</pre>", escape(start)) }
}
