//! What each check says. A check vouches only for the tree of its own commit.

use serde::{Deserialize, Serialize};

use super::delivery::Delivery;
use crate::event::{Finding, Round, RunState, RunStatus, TreeId};
use crate::report::markdown;
use crate::report::text::{self, NOTHING_CHECKED};

#[derive(Clone, Serialize, Deserialize)]
pub struct CheckVerdict {
    pub conclusion: Conclusion,
    pub title: String,
    /// In Markdown.
    pub summary: String,
    pub findings: Vec<Finding>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Conclusion {
    Success,
    Neutral,
    Failure,
    Cancelled,
    ActionRequired,
}

impl Conclusion {
    /// Whether GitHub lets a pull request merge on it.
    pub fn passes(self) -> bool {
        matches!(self, Self::Success | Self::Neutral)
    }
}

/// The conclusion and the title of the run's check on the head. `objection` fails a run whatever its own status.
pub fn of_head(summary: &RunState, delivery: &Delivery, objection: Option<&str>) -> (Conclusion, String) {
    let failure = |title: &str| (Conclusion::Failure, text::headline(title, 200));
    let on_head = summary.round_on(&summary.run.start.tree);
    match (summary.status, objection) {
        (RunStatus::Interrupted | RunStatus::Running, _) => (
            Conclusion::Cancelled,
            format!("Interrupted: {}", summary.stopped_by.as_deref().unwrap_or("it was stopped")),
        ),
        (_, Some(objection)) => failure(&format!("Failed: {objection}")),
        (RunStatus::Waiting, _) => {
            let waiting: Vec<&str> =
                summary.nodes.iter().filter(|node| node.awaits.is_some()).map(|node| node.id.as_str()).collect();
            (Conclusion::ActionRequired, format!("Waiting for the approval of {}", waiting.join(", ")))
        }
        (RunStatus::Failed, _) => failure(&format!("Failed: {}", cause(summary))),
        (RunStatus::Partial, _) => (Conclusion::ActionRequired, "This shard has done its part".to_owned()),
        (RunStatus::Passed, _) if delivery.refusal.is_some() => {
            failure("The result passed, but could not be delivered")
        }
        (RunStatus::Passed, _) if summary.run.gates.is_empty() => {
            (Conclusion::Neutral, format!("Done, but {NOTHING_CHECKED}"))
        }
        (RunStatus::Passed, _) if on_head.is_some_and(Round::passed) => of_result(summary),
        (RunStatus::Passed, _) => match &delivery.branch {
            Some(branch) => failure(&format!("This commit fails its gates; a fix that passes them is on {branch}")),
            None => failure("This commit fails its gates; a fix that passes them is ready, but has not been delivered"),
        },
    }
}

/// For a commit with the tree of a passed run's result.
pub fn of_result(summary: &RunState) -> (Conclusion, String) {
    (Conclusion::Success, format!("Passed {}: {}", text::count(summary.run.gates.len(), "gate"), text::tally(summary)))
}

pub fn of_gate(summary: &RunState, tree: &TreeId, name: &str) -> CheckVerdict {
    match summary.round_on(tree).and_then(|round| round.gates.iter().find(|gate| gate.gate == name)) {
        Some(gate) => CheckVerdict {
            conclusion: if gate.lets_through() { Conclusion::Success } else { Conclusion::Failure },
            title: format!("{}: {}", text::gate_word(gate), gate.proof),
            summary: markdown::gate(gate, tree),
            findings: gate.findings.clone(),
        },
        // Not `skipped`, which GitHub counts as a pass.
        None => CheckVerdict {
            conclusion: if summary.status == RunStatus::Waiting {
                Conclusion::ActionRequired
            } else {
                Conclusion::Cancelled
            },
            title: "Not run".to_owned(),
            summary: "The run ended before this gate had judged this commit.".to_owned(),
            findings: Vec::new(),
        },
    }
}

fn cause(summary: &RunState) -> String {
    let counts = |id: &str| summary.planned(id).is_some_and(|node| !node.allow_failure);
    let node = summary.nodes.iter().filter(|node| counts(&node.id)).find_map(|node| {
        node.failure.as_ref().map(|failure| format!("{} ({}): {}", node.id, failure.reason, failure.message))
    });
    let gate = || {
        let gate = summary.result_round()?.gates.iter().find(|gate| !gate.lets_through())?;
        Some(format!("gate {}: {}", gate.gate, gate.proof))
    };
    node.or_else(gate).unwrap_or_else(|| text::tally(summary))
}
