//! Step 5: audits the story that a log tells, by the rules of format 1. These rules are frozen.
//!
//! A good signature shows who tells the story. The audit shows that the story is one that a run could have.

mod claims;
mod event;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::layout::BLOBS;
use crate::receipt::Receipt;
use crate::{Digest, FinalStatus, Refusal};
use event::{Id, LoggedGate, LoggedLanding, LoggedRound, NodeRules, Opening, StoryEvent};

/// Audits the story of a bare log, and returns the status with which it closes the run.
///
/// Each line is one event as a JSON object. The audit holds if no node began early, each ended, whatever landed had
/// passed every gate, and the status follows from the events. It needs no `seq`, `prev`, `mac` or `time` and no blob,
/// so it says nothing of who wrote the log, or whether the log was changed.
///
/// ```
/// use paraph_verify::{FinalStatus, audit_story};
///
/// let mut log = vec![
///     r#"{"event": "run_started", "plan": {"nodes": [{"id": "build"}]}}"#,
///     r#"{"event": "attempt_started", "node": "build"}"#,
///     r#"{"event": "attempt_finished", "node": "build", "failure": {"reason": "exit"}}"#,
///     r#"{"event": "node_ended", "node": "build", "status": "failed"}"#,
///     r#"{"event": "run_finished", "status": "failed"}"#,
/// ];
/// assert_eq!(audit_story(&log), Ok(FinalStatus::Failed));
///
/// log[4] = r#"{"event": "run_finished", "status": "passed"}"#;
/// let refusal = audit_story(&log).unwrap_err();
/// assert_eq!(refusal.to_string(), "line 5: the verdict is `passed`, but the events make it `failed`");
/// ```
pub fn audit_story(log: &[impl AsRef<str>]) -> Result<FinalStatus, Refusal> {
    Ok(Story::of_log(log, None)?.status())
}

/// A run, as far as its log has been read.
pub(crate) struct Story {
    opening: Opening,
    nodes: BTreeMap<String, StoryNode>,
    /// The trees that have passed every gate.
    passed_trees: BTreeSet<String>,
    /// The last round on the result.
    result_round: Option<LoggedRound>,
    landing: Option<LoggedLanding>,
    closed_as: Option<FinalStatus>,
}

struct StoryNode {
    rules: NodeRules,
    is_working: bool,
    acceptance: Acceptance,
    approved_tree: Option<String>,
    end: Option<NodeEnd>,
}

/// How the last attempt of a node came out.
#[derive(PartialEq)]
enum Acceptance {
    NotAccepted,
    WithoutChange,
    WithChange,
}

#[derive(Clone, Copy, PartialEq)]
enum NodeEnd {
    Succeeded,
    Failed,
    Skipped,
    Blocked,
    Cancelled,
    Waiting,
}

const STARTS_ONCE: &str = "a run starts once, on the first line";

impl Story {
    /// Audits the log of a receipt, and holds the receipt's claims and its list of blobs to it.
    pub fn of_receipt(receipt: &Receipt) -> Result<Self, Refusal> {
        let story = Self::of_log(&receipt.log, Some(&receipt.files))?;
        claims::check(&story, receipt)?;
        Ok(story)
    }

    fn of_log(log: &[impl AsRef<str>], files: Option<&BTreeMap<String, Digest>>) -> Result<Self, Refusal> {
        let mut story: Option<Self> = None;
        for (number, line) in (1..).zip(log) {
            let at_line = |refusal: Refusal| refusal.at(format!("line {number}"));
            let event = read_event(line.as_ref(), files).map_err(at_line)?;
            match &mut story {
                None => story = Some(Self::open(event).map_err(at_line)?),
                Some(story) => story.apply(event).map_err(at_line)?,
            }
        }
        match story {
            Some(story) if story.closed_as.is_some() => Ok(story),
            _ => Err(rejection!("the log does not close the run")),
        }
    }

    fn open(first: StoryEvent) -> Result<Self, Refusal> {
        let StoryEvent::RunStarted(mut opening) = first else { return Err(Refusal::rejected(STARTS_ONCE)) };
        let mut nodes = BTreeMap::new();
        for rules in opening.nodes.take().ok_or_else(|| rejection!("there is no plan"))? {
            let id = rules.id.clone();
            let follows_its_dependencies = rules.depends_on.iter().all(|earlier| nodes.contains_key(earlier.as_str()));
            require!(follows_its_dependencies && !nodes.contains_key(&id), "\"{id}\" is out of place in the plan");
            nodes.insert(id, StoryNode::new(rules));
        }
        Ok(Self {
            opening: *opening,
            nodes,
            passed_trees: BTreeSet::new(),
            result_round: None,
            landing: None,
            closed_as: None,
        })
    }

    /// Takes in any event but the first.
    fn apply(&mut self, event: StoryEvent) -> Result<(), Refusal> {
        match event {
            StoryEvent::RunStarted(_) => return Err(Refusal::rejected(STARTS_ONCE)),
            StoryEvent::SealedLate => self.close(FinalStatus::Interrupted.as_str())?,
            _ if self.closed_as.is_some() => return Err(rejection!("the run was already closed")),
            StoryEvent::ConditionAsked { node } => self.check_may_begin(&node)?,
            StoryEvent::ApprovalAnswered { node, approved_tree } => self.node(&node)?.approved_tree = approved_tree,
            StoryEvent::AttemptStarted { node, input, is_inherited } => {
                self.start_attempt(&node, input, is_inherited)?;
            }
            StoryEvent::AttemptFinished { node, tree, has_failed } => self.finish_attempt(&node, tree, has_failed)?,
            StoryEvent::SentBack { reopened } => self.reopen(&reopened)?,
            StoryEvent::NodeEnded { node, status } => self.end_node(&node, &status)?,
            StoryEvent::RoundFinished(round) => self.finish_round(round),
            StoryEvent::Landed(landing) => self.land(landing)?,
            StoryEvent::RunFinished { status } => self.close(&status)?,
            StoryEvent::Other => {}
        }
        Ok(())
    }

    fn node(&mut self, id: &Id) -> Result<&mut StoryNode, Refusal> {
        self.nodes.get_mut(id.as_str()).ok_or_else(|| rejection!("{id} is not in the plan"))
    }

    fn check_may_begin(&self, id: &Id) -> Result<(), Refusal> {
        let node = self.nodes.get(id.as_str()).ok_or_else(|| rejection!("{id} is not in the plan"))?;
        require!(node.end.is_none() && !node.is_working, "{id} began when it had ended or was under way");
        for earlier in &node.rules.depends_on {
            let Some(dependency) = self.nodes.get(earlier.as_str()).filter(|found| found.end.is_some()) else {
                return Err(rejection!("{id} began before {earlier} had ended"));
            };
            require!(
                dependency.counts_as_success() || !node.rules.needs_success,
                "{id} began although {earlier} blocked it"
            );
        }
        Ok(())
    }

    fn start_attempt(&mut self, id: &Id, input: Option<String>, is_inherited: bool) -> Result<(), Refusal> {
        self.check_may_begin(id)?;
        let node = self.node(id)?;
        let is_approved = node.approved_tree == input || is_inherited;
        require!(is_approved || !node.rules.interactive, "{id} began without approval");
        node.is_working = true;
        node.acceptance = Acceptance::NotAccepted;
        Ok(())
    }

    fn finish_attempt(&mut self, id: &Id, tree: Option<String>, has_failed: bool) -> Result<(), Refusal> {
        let is_gated = tree.as_ref().is_none_or(|tree| self.passed_trees.contains(tree));
        let node = self.node(id)?;
        require!(node.is_working, "{id} finished without having begun");
        require!(is_gated || node.rules.defer_gates, "the change of {id} passed no round");
        node.is_working = false;
        node.acceptance = match tree {
            _ if has_failed => Acceptance::NotAccepted,
            None => Acceptance::WithoutChange,
            Some(_) => Acceptance::WithChange,
        };
        Ok(())
    }

    fn reopen(&mut self, ids: &[Id]) -> Result<(), Refusal> {
        for id in ids {
            let node = self.node(id)?;
            node.end = None;
            node.acceptance = Acceptance::NotAccepted;
        }
        Ok(())
    }

    fn end_node(&mut self, id: &Id, status: &str) -> Result<(), Refusal> {
        let is_shard = self.opening.is_shard;
        let node = self.node(id)?;
        let end = NodeEnd::parse(status).ok_or_else(|| rejection!("`{status}` is not an end"))?;
        if end == NodeEnd::Skipped {
            require!(is_shard || node.rules.is_conditional, "{id} was skipped for no reason");
        }
        require!(node.end.is_none(), "{id} ended twice");
        let is_accepted = node.acceptance != Acceptance::NotAccepted;
        let follows = match end {
            NodeEnd::Cancelled => true,
            NodeEnd::Succeeded => is_accepted,
            NodeEnd::Skipped => !is_accepted && !node.is_working,
            NodeEnd::Failed | NodeEnd::Blocked | NodeEnd::Waiting => !is_accepted,
        };
        require!(follows, "{id} is {status}, but its attempts say otherwise");
        node.end = Some(end);
        Ok(())
    }

    fn finish_round(&mut self, round: LoggedRound) {
        if self.passes(&round) {
            self.passed_trees.insert(round.tree.as_str().to_owned());
        }
        if round.is_result {
            self.result_round = Some(round);
        }
    }

    fn land(&mut self, landing: LoggedLanding) -> Result<(), Refusal> {
        require!(self.landing.is_none(), "a run lands once");
        require!(self.result_round_passes_on(&landing.tree), "the landed tree did not pass every gate");
        let accepted = self.accepted_changes();
        require!(
            landing.nodes.iter().all(|id| accepted.contains(id.as_str())),
            "a change landed that was not accepted"
        );
        self.landing = Some(landing);
        Ok(())
    }

    fn close(&mut self, stated: &str) -> Result<(), Refusal> {
        for (id, node) in &self.nodes {
            require!(node.end.is_some(), "the run closes, but \"{id}\" never ended");
        }
        // A run can be interrupted at any point, so the log is taken at its word for that.
        let is_interrupted = stated == FinalStatus::Interrupted.as_str();
        let status = if is_interrupted { FinalStatus::Interrupted } else { self.derive_status() };
        require!(stated == status.as_str(), "the verdict is `{stated}`, but the events make it `{status}`");
        self.closed_as = Some(status);
        Ok(())
    }

    fn derive_status(&self) -> FinalStatus {
        let any_node_is = |end: NodeEnd| self.nodes.values().any(|node| node.end == Some(end));
        let landed_changes: BTreeSet<&str> = match &self.landing {
            Some(landing) => landing.nodes.iter().map(Id::as_str).collect(),
            None => BTreeSet::new(),
        };
        let is_gated = !self.has_gates() || self.result_round_passes_on(self.final_tree());
        if any_node_is(NodeEnd::Cancelled) {
            FinalStatus::Interrupted
        } else if self.nodes.values().any(StoryNode::fails_the_run) {
            FinalStatus::Failed
        } else if any_node_is(NodeEnd::Waiting) {
            FinalStatus::Waiting
        } else if self.opening.is_shard {
            FinalStatus::Partial
        } else if landed_changes == self.accepted_changes() && !any_node_is(NodeEnd::Blocked) && is_gated {
            FinalStatus::Passed
        } else {
            FinalStatus::Failed
        }
    }

    fn has_gates(&self) -> bool {
        !self.opening.gates.is_empty()
    }

    /// Tells whether a round ran exactly the policy's gates, of which there must be one, and all of them held.
    fn passes(&self, round: &LoggedRound) -> bool {
        self.has_gates()
            && round.gates.iter().map(|gate| &gate.name).eq(&self.opening.gates)
            && round.gates.iter().all(gate_holds)
    }

    fn result_round_passes_on(&self, tree: &Id) -> bool {
        self.result_round.as_ref().is_some_and(|round| round.tree == *tree && self.passes(round))
    }

    /// Lists the nodes that have succeeded with a change.
    fn accepted_changes(&self) -> BTreeSet<&str> {
        let has_change =
            |node: &&StoryNode| node.end == Some(NodeEnd::Succeeded) && node.acceptance == Acceptance::WithChange;
        self.nodes.values().filter(has_change).map(|node| node.rules.id.as_str()).collect()
    }

    fn final_tree(&self) -> &Id {
        self.landing.as_ref().map_or(&self.opening.tree, |landing| &landing.tree)
    }

    fn final_commit(&self) -> &Id {
        self.landing.as_ref().map_or(&self.opening.commit, |landing| &landing.commit)
    }

    pub fn status(&self) -> FinalStatus {
        self.closed_as.unwrap_or(FinalStatus::Unknown)
    }

    /// Says what the audit has shown.
    pub fn summary(&self) -> String {
        let landing = if self.landing.is_none() { "nothing landed" } else { "the landed tree passed every gate" };
        format!("no node began early, each ended, {landing}, and the verdict follows")
    }

    /// Says who waived a refusal of which node, if anybody did.
    pub fn waivers(&self) -> Option<String> {
        let waivers: Vec<String> =
            self.opening.waivers.iter().map(|(node, by)| format!("{by} waived a refusal of {node}")).collect();
        (!waivers.is_empty()).then(|| waivers.join(", "))
    }

    /// Gives the tree that the run vouches for, or the reason why there is none.
    pub fn gated_tree(&self) -> Result<&str, &'static str> {
        if !self.has_gates() {
            Err("this run had no gate, so it vouches for no commit")
        } else if !self.result_round_passes_on(self.final_tree()) {
            Err("the result of this run did not pass its gates")
        } else {
            Ok(self.final_tree().as_str())
        }
    }

    /// Tells whether this is the id of the run's final tree or commit.
    pub fn ends_at(&self, id: &str) -> bool {
        self.final_tree().is(id) || self.final_commit().is(id)
    }
}

impl StoryNode {
    fn new(rules: NodeRules) -> Self {
        Self { rules, is_working: false, acceptance: Acceptance::NotAccepted, approved_tree: None, end: None }
    }

    fn fails_the_run(&self) -> bool {
        self.end == Some(NodeEnd::Failed) && !self.rules.allow_failure
    }

    /// Tells whether a dependent whose `run_if` is `success` may follow this node.
    fn counts_as_success(&self) -> bool {
        match self.end {
            Some(NodeEnd::Succeeded | NodeEnd::Skipped) => true,
            Some(NodeEnd::Failed) => self.rules.allow_failure,
            _ => false,
        }
    }
}

impl NodeEnd {
    fn parse(status: &str) -> Option<Self> {
        match status {
            "succeeded" => Some(Self::Succeeded),
            "failed" => Some(Self::Failed),
            "skipped" => Some(Self::Skipped),
            "blocked" => Some(Self::Blocked),
            "cancelled" => Some(Self::Cancelled),
            "waiting" => Some(Self::Waiting),
            _ => None,
        }
    }
}

/// Tells whether a gate passed, lost no test, and has counts of tests that agree with passing.
fn gate_holds(gate: &LoggedGate) -> bool {
    let counts_agree =
        gate.tests.as_ref().is_none_or(|tests| tests.failed <= gate.tolerated && tests.skipped < tests.total);
    gate.has_passed && gate.lost == Some(0) && counts_agree
}

/// Parses one line. If a receipt's `files` are given, they must list every blob that the line names.
fn read_event(line: &str, files: Option<&BTreeMap<String, Digest>>) -> Result<StoryEvent, Refusal> {
    let event: Value = serde_json::from_str(line).map_err(|error| rejection!("{error}"))?;
    if let Some(files) = files {
        for digest in event::named_blobs(&event) {
            let listed = files.get(&format!("{BLOBS}/{digest}"));
            require!(listed.map(Digest::as_str) == Some(digest), "the receipt does not list the blob {digest}");
        }
    }
    Ok(StoryEvent::read(&event))
}
