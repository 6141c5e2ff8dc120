//! Reads what the agents of a run said in their final messages.

use std::collections::HashSet;

use crate::event::{NodeRecord, NodeStatus, Reason, RunState};
use crate::plan::{Digest, NodeId};

/// An agent that makes a change is asked to name it on a line that starts like this.
const SUBJECT: &str = "subject:";

/// An agent's final message.
pub struct FinalMessage {
    pub node: NodeId,
    /// The agent's own name for its change, if it gave one.
    pub subject: Option<String>,
    /// The rest of the message.
    pub text: String,
}

/// The final messages that are meant for people, in plan order.
#[derive(Default)]
pub struct AgentWords {
    /// What the authors of the landed changes said.
    pub of_changes: Vec<FinalMessage>,
    /// The reports that no later agent took up.
    pub answers: Vec<FinalMessage>,
}

impl FinalMessage {
    /// Reads the message of the work that counts for an agent's node. `read_blob` gives a blob of the run's evidence.
    pub fn of(state: &RunState, node: &NodeRecord, read_blob: impl Fn(&Digest) -> Option<Vec<u8>>) -> Option<Self> {
        let planned = state.planned(&node.id).filter(|planned| planned.agent().is_some())?;
        let output = read_blob(&node.work.as_ref()?.output)?;
        let output = String::from_utf8_lossy(&output);
        let mut lines: Vec<&str> = output.lines().collect();
        let mut is_in_code = false;
        let is_subject = |line: &&str| {
            is_in_code ^= line.trim_start().starts_with("```");
            !is_in_code && subject_in(line).is_some()
        };
        let position = lines.iter().position(is_subject).filter(|_| planned.changes());
        let subject = position.and_then(|position| subject_in(lines.remove(position))).map(str::to_owned);
        Some(Self { node: node.id.clone(), subject, text: lines.join("\n").trim().to_owned() })
    }
}

impl AgentWords {
    pub fn of(state: &RunState, read_blob: impl Fn(&Digest) -> Option<Vec<u8>>) -> Self {
        let agents = state.run.plan.nodes.iter().filter(|node| node.agent().is_some());
        let taken_up: HashSet<&NodeId> = agents.flat_map(|agent| &agent.depends_on).collect();
        let landed: HashSet<&NodeId> = state.landed.iter().flat_map(|landed| &landed.nodes).collect();
        let mut words = Self::default();
        for node in state.nodes.iter().filter(|node| node.status == NodeStatus::Succeeded) {
            let message = || FinalMessage::of(state, node, &read_blob);
            if landed.contains(&node.id) {
                words.of_changes.extend(message());
            } else if node.accepted.is_none() && !taken_up.contains(&node.id) {
                words.answers.extend(message());
            }
        }
        words
    }

    /// Gives the one text that best answers whoever asked for the run: the reports, or else what was said of the
    /// changes, or else why an agent made none.
    pub fn answer(&self, state: &RunState) -> String {
        let messages = if self.answers.is_empty() { &self.of_changes } else { &self.answers };
        let mut texts: Vec<&str> = messages.iter().map(|message| message.text.as_str()).collect();
        if texts.is_empty() {
            let failures = state.nodes.iter().filter_map(|node| node.failure.as_ref());
            let declined = failures.filter(|failure| matches!(failure.reason, Reason::NoChange | Reason::NoPlan));
            texts.extend(declined.map(|failure| failure.detail.as_str()));
        }
        texts.join("\n\n")
    }
}

/// Reads the subject from a line, which a model may have set in bold or in backticks.
fn subject_in(line: &str) -> Option<&str> {
    let line = line.trim().trim_start_matches(['*', '`']);
    let (start, subject) = line.split_at_checked(SUBJECT.len())?;
    let subject = subject.trim_matches(['*', ' ']);
    let subject = if subject.matches('`').count() % 2 == 1 { subject.trim_end_matches('`') } else { subject };
    Some(subject).filter(|subject| start.eq_ignore_ascii_case(SUBJECT) && !subject.is_empty())
}
