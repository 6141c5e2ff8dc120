//! Decides what each check says. A check vouches only for the tree of its own commit.

use serde::{Deserialize, Serialize};

use super::delivery::{Delivery, DeliveryOutcome};
use crate::base::count;
use crate::event::{Finding, NodeStatus, Reason, Round, RunState, RunStatus, TreeId};
use crate::report::markdown::{self, ShownRun};
use crate::report::text::{self, NOTHING_CHECKED};

/// The length at which a title that quotes a failure is cut.
pub const TITLE_LENGTH: usize = 200;

const NOT_DELIVERED: &str = "The work passed its gates, but has not been delivered";

/// All that a completed check shows.
#[derive(Clone, Serialize, Deserialize)]
pub struct CheckVerdict {
    pub conclusion: Conclusion,
    pub title: String,
    /// The text of the check's page, in Markdown.
    pub summary: String,
    pub findings: Vec<Finding>,
}

impl CheckVerdict {
    pub fn without_findings(&self) -> Self {
        Self { findings: Vec::new(), ..self.clone() }
    }

    /// Gives the same verdict in a form that puts no red mark on its commit.
    pub fn as_harmless(&self) -> Self {
        let conclusion = if self.conclusion.passes() { self.conclusion } else { Conclusion::Neutral };
        Self { conclusion, ..self.clone() }
    }
}

/// What the list of a commit's checks shows of the run's own check.
pub struct CheckHeading {
    pub conclusion: Conclusion,
    pub title: String,
}

impl CheckHeading {
    /// A title is not Markdown, so it loses its backticks.
    fn new(conclusion: Conclusion, title: &str) -> Self {
        Self { conclusion, title: text::headline(&title.replace('`', ""), TITLE_LENGTH) }
    }

    fn failure(title: &str) -> Self {
        Self::new(Conclusion::Failure, title)
    }
}

/// How a check ended, in GitHub's words.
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
    /// Tells whether GitHub lets a pull request merge on this conclusion.
    pub fn passes(self) -> bool {
        matches!(self, Self::Success | Self::Neutral)
    }
}

/// Gives the heading of the run's check on the head. Lost shards fail a run that was not interrupted.
pub fn of_head(state: &RunState, delivery: &Delivery, lost_shards: Option<&str>) -> CheckHeading {
    match (state.status, lost_shards) {
        (RunStatus::Interrupted | RunStatus::Running, _) => {
            let cause = state.stopped_by.as_deref().unwrap_or("it was stopped");
            CheckHeading { conclusion: Conclusion::Cancelled, title: format!("Interrupted: {cause}") }
        }
        (_, Some(lost_shards)) => CheckHeading::failure(&format!("Failed: {lost_shards}")),
        (RunStatus::Waiting, None) => {
            let waiting: Vec<&str> =
                state.nodes.iter().filter(|node| node.awaits.is_some()).map(|node| node.id.as_str()).collect();
            let title = format!("Waiting for the approval of {}", waiting.join(", "));
            CheckHeading { conclusion: Conclusion::ActionRequired, title }
        }
        (RunStatus::Failed, None) if delivery.pull_request_url.is_some() => {
            CheckHeading::failure("This commit fails its gates; a fix that passes them is in an open pull request")
        }
        (RunStatus::Failed, None) => CheckHeading::failure(&cause_of_failure(state)),
        (RunStatus::Partial, None) => {
            CheckHeading { conclusion: Conclusion::ActionRequired, title: "This shard has done its part".to_owned() }
        }
        (RunStatus::Passed, None) => of_head_after_pass(state, delivery),
    }
}

/// Gives the heading of a run that a person asked for, which says what became of the request.
pub fn of_request(shown: &ShownRun, delivery: &Delivery, lost_shards: Option<&str>) -> CheckHeading {
    let state = shown.state;
    // A question is answered even if the gates were red before it was asked.
    let all_succeeded = state.nodes.iter().all(|node| node.status == NodeStatus::Succeeded);
    let has_ended = matches!(state.status, RunStatus::Passed | RunStatus::Failed);
    if has_ended && all_succeeded && state.landed.is_none() && !shown.words().answers.is_empty() {
        CheckHeading::new(Conclusion::Neutral, "Answered, with no change to the code")
    } else if state.status != RunStatus::Passed || delivery.refusal.is_some() || lost_shards.is_some() {
        of_head(state, delivery, lost_shards)
    } else if state.landed.is_none() {
        CheckHeading::new(Conclusion::Neutral, "Done, with no change to the code")
    } else {
        let done = match delivery.outcome {
            DeliveryOutcome::NotDelivered => return CheckHeading::new(Conclusion::Neutral, NOT_DELIVERED),
            DeliveryOutcome::OpenedPullRequest => "Opened a pull request",
            DeliveryOutcome::UpdatedPullRequest => "Updated its pull request",
            DeliveryOutcome::OnHead => "Pushed the change",
            DeliveryOutcome::OnOwnBranch | DeliveryOutcome::BesidePullRequest => "Pushed a new branch",
        };
        CheckHeading::new(Conclusion::Neutral, &format!("{done}. {}", of_result(state).title))
    }
}

/// Gives the heading on a new head that a request made. Its push starts no workflow, so nothing else would hold the merge.
pub fn of_undone_task() -> CheckHeading {
    let title = "Pushed the change, but this pull request's own task is not done; comment /paraph to run it";
    CheckHeading::new(Conclusion::ActionRequired, title)
}

/// Gives the heading on the head for a run that passed. The head passes only if its own tree passed the gates.
fn of_head_after_pass(state: &RunState, delivery: &Delivery) -> CheckHeading {
    if delivery.refusal.is_some() {
        CheckHeading::failure("The result passed, but could not be delivered")
    } else if state.run.gates.is_empty() {
        CheckHeading { conclusion: Conclusion::Neutral, title: format!("Done, but {NOTHING_CHECKED}") }
    } else if state.round_on(&state.run.start.tree).is_some_and(Round::passed) {
        let is_undelivered = state.landed.is_some() && delivery.outcome == DeliveryOutcome::NotDelivered;
        if is_undelivered { CheckHeading::new(Conclusion::Neutral, NOT_DELIVERED) } else { of_result(state) }
    } else if let Some(branch) = &delivery.branch {
        CheckHeading::failure(&format!("This commit fails its gates; a fix that passes them is on {branch}"))
    } else {
        CheckHeading::failure(
            "This commit fails its gates; a fix that passes them is ready, but has not been delivered",
        )
    }
}

/// Gives the heading of the run's check on a commit that has the tree of a passed run's result.
pub fn of_result(state: &RunState) -> CheckHeading {
    let gates = state.result_round().map_or(&[][..], |round| &round.gates);
    let mut title = match gates {
        [gate] => format!("The gate {} passed", gate.gate),
        _ => format!("All {} passed", count(gates.len(), "gate")),
    };
    if !text::changed_expectations(state).is_empty() {
        title += &format!(", with {}", text::changed_expectations_title(state));
    }
    if !state.waivers.is_empty() {
        title += &format!(", by {}", count(state.waivers.len(), "waiver"));
    }
    let tests = gates.iter().filter_map(|gate| gate.tests).map(|tests| tests.total.saturating_sub(tests.skipped));
    match tests.fold(0, usize::saturating_add) {
        0 => {}
        number => title += &format!(": {} run", count(number, "test")),
    }
    CheckHeading::new(Conclusion::Success, &title)
}

/// Lists what reviewing agents said of the lines of one tree.
pub fn review_points(state: &RunState, tree: &TreeId) -> Vec<Finding> {
    let of_nodes = state.nodes.iter().filter_map(|node| node.work.as_ref()).filter(|work| work.input == *tree);
    let of_policy = state.reviews.iter().filter(|review| review.tree == *tree);
    of_nodes.flat_map(|work| &work.points).chain(of_policy.flat_map(|review| &review.findings)).cloned().collect()
}

/// Gives the verdict of one gate's check on a commit that has this tree.
pub fn of_gate(shown: &ShownRun, tree: &TreeId, name: &str) -> CheckVerdict {
    let state = shown.state;
    match state.round_on(tree).and_then(|round| round.gates.iter().find(|gate| gate.gate == name)) {
        Some(gate) => CheckVerdict {
            conclusion: if gate.lets_through() { Conclusion::Success } else { Conclusion::Failure },
            title: format!("{}: {}", text::gate_word(gate), gate.proof),
            summary: markdown::gate(gate, tree, &shown.blobs()),
            findings: gate.findings.clone(),
        },
        // The conclusion is never `skipped`, which GitHub counts as a pass.
        None => CheckVerdict {
            conclusion: if state.status == RunStatus::Waiting {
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

/// Names the first node whose failure counts, or else the first gate that refused the result.
fn cause_of_failure(state: &RunState) -> String {
    for node in &state.nodes {
        if let Some(failure) = &node.failure
            && state.planned(&node.id).is_some_and(|planned| !planned.allow_failure)
        {
            return match failure.reason {
                Reason::NoPlan => "paraph needs more to go on".to_owned(),
                _ if state.run.only_planned => format!("Planning failed: {}", failure.message),
                Reason::Gate => format!("The change by {} was refused by {}", node.id, failure.message),
                _ => format!("The node {} failed: {}", node.id, failure.message),
            };
        }
    }
    if let Some(round) = state.result_round()
        && let Some(gate) = round.gates.iter().find(|gate| !gate.lets_through())
    {
        return format!("The gate {} failed: {}", gate.gate, gate.proof);
    }
    format!("Failed: {}", text::tally(state))
}
