//! A run as it stands after some events. Every view starts from this, and `--json` prints it.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Value, json};

use crate::event::{
    AgentCall, Entry, Event, Failure, GateResult, Landing, NodeStatus, ObjectId, Reason, Round, RoundKind, RunStart,
    RunStatus, Usage, Work,
};
use crate::plan::Digest;

#[derive(Debug, Clone)]
pub struct Summary {
    pub run: Arc<RunStart>,
    pub status: RunStatus,
    pub started: Timestamp,
    /// The time of the last event.
    pub updated: Timestamp,
    /// In plan order.
    pub nodes: Vec<NodeSummary>,
    pub rounds: Vec<Round>,
    pub landed: Option<Landing>,
    pub calls: Vec<AgentCall>,
    pub approvals: Vec<Approval>,
    pub warnings: Vec<String>,
    /// Why it was interrupted.
    pub stopped_by: Option<String>,
    index: HashMap<String, usize>,
}

#[derive(Debug, Clone)]
pub struct NodeSummary {
    pub id: String,
    pub status: NodeStatus,
    pub failure: Option<Failure>,
    pub attempts: u32,
    /// The run whose work it took over.
    pub inherited: Option<String>,
    /// The work that counts: the chosen candidate of its last attempt.
    pub work: Option<Work>,
    /// The tree that it asked approval for.
    pub awaits: Option<ObjectId>,
    /// Each attempt that failed or was sent back, and why.
    pub refusals: Vec<(u32, Failure)>,
    candidates: Vec<Work>,
    asked: Option<Timestamp>,
    /// The time that its `when` has taken out of its next attempt.
    pub asking_took: Duration,
    pub began: Option<Timestamp>,
    pub ended: Option<Timestamp>,
}

#[derive(Debug, Clone, Serialize)]
pub struct Approval {
    pub node: String,
    pub tree: ObjectId,
    pub by: String,
}

impl Summary {
    pub fn new(run: Arc<RunStart>, time: Timestamp) -> Self {
        let ids = || run.plan.nodes.iter().map(|node| node.id.clone());
        Self {
            status: RunStatus::Running,
            started: time,
            updated: time,
            nodes: ids().map(NodeSummary::new).collect(),
            rounds: Vec::new(),
            landed: None,
            calls: Vec::new(),
            approvals: Vec::new(),
            warnings: Vec::new(),
            stopped_by: None,
            index: ids().zip(0..).collect(),
            run,
        }
    }

    /// `None` if the entries do not begin with the start of a run.
    pub fn of(entries: &[Entry]) -> Option<Self> {
        let (Entry { time, event: Event::RunStarted(run) }, rest) = entries.split_first()? else { return None };
        let mut summary = Self::new(Arc::clone(run), *time);
        rest.iter().for_each(|entry| summary.take(entry));
        Some(summary)
    }

    pub fn take(&mut self, Entry { time, event }: &Entry) {
        self.updated = *time;
        match event {
            Event::AttemptStarted(attempt) => self.update(&attempt.node, |node| {
                (node.status, node.attempts) = (NodeStatus::Running, attempt.attempt);
                node.inherited.clone_from(&attempt.inherited);
                node.began.get_or_insert(*time);
            }),
            Event::ConditionAsked { node, .. } => self.update(node, |node| node.asked = Some(*time)),
            Event::ConditionAnswered { node, .. } => self.update(node, |node| {
                node.asking_took =
                    node.asked.map(|asked| time.duration_since(asked).unsigned_abs()).unwrap_or_default();
            }),
            Event::WorkFinished(work) => self.update(&work.node, |node| node.candidates.push((**work).clone())),
            Event::AttemptFinished { node, candidate, failure, .. } => self.update(node, |node| {
                node.work = std::mem::take(&mut node.candidates).into_iter().find(|work| work.candidate == *candidate);
                node.asking_took = Duration::ZERO;
                node.refusals.extend(failure.clone().map(|failure| (node.attempts, failure)));
                node.failure.clone_from(failure);
            }),
            Event::NodeEnded { node, status, failure } => self.update(node, |node| {
                (node.status, node.ended) = (*status, Some(*time));
                node.failure.clone_from(failure);
            }),
            Event::SentBack { node, failure, reopened, .. } => {
                for id in reopened {
                    self.update(id, |node| (node.status, node.failure, node.work) = (NodeStatus::Pending, None, None));
                }
                self.update(node, |node| {
                    node.failure = Some(failure.clone());
                    node.refusals.push((node.attempts, failure.clone()));
                });
            }
            Event::ApprovalAnswered { node, tree, by } => {
                self.update(node, |node| node.awaits = by.is_none().then(|| tree.clone()));
                self.approvals.extend(by.clone().map(|by| Approval { node: node.clone(), tree: tree.clone(), by }));
            }
            Event::AgentCalled(call) => self.calls.push((**call).clone()),
            Event::RoundFinished(round) => self.rounds.push(round.clone()),
            Event::Landed(landing) => self.landed = Some(landing.clone()),
            Event::Warning { message } => self.warnings.push(message.clone()),
            Event::Stopping { cause } => self.stopped_by = Some(cause.clone()),
            Event::RunFinished { status } => self.status = *status,
            Event::SealedLate => {
                self.status = RunStatus::Interrupted;
                self.stopped_by.get_or_insert_with(|| "it was killed, and sealed afterwards".to_owned());
            }
            _ => {}
        }
    }

    fn update(&mut self, id: &str, change: impl FnOnce(&mut NodeSummary)) {
        if let Some(index) = self.index.get(id) {
            change(&mut self.nodes[*index]);
        }
    }

    /// In plan order.
    pub fn position(&self, id: &str) -> Option<usize> {
        self.index.get(id).copied()
    }

    pub fn node(&self, id: &str) -> Option<&NodeSummary> {
        self.nodes.get(self.position(id)?)
    }

    pub fn planned(&self, id: &str) -> Option<&crate::plan::Node> {
        self.run.plan.nodes.get(self.position(id)?)
    }

    pub fn result_round(&self) -> Option<&Round> {
        self.rounds.iter().rfind(|round| round.round == RoundKind::Result)
    }

    /// What the gates said of one tree, if they saw it.
    pub fn round_on(&self, tree: &ObjectId) -> Option<&Round> {
        self.rounds.iter().rfind(|round| round.tree == *tree)
    }

    pub fn usage(&self) -> Usage {
        self.calls.iter().map(|call| call.usage).sum()
    }

    /// Only nodes that called an agent are in it.
    pub fn usage_by_node(&self) -> HashMap<&str, Usage> {
        let mut sums = HashMap::<&str, Usage>::new();
        for (node, usage) in self.calls.iter().filter_map(|call| Some((call.node.as_deref()?, call.usage))) {
            sums.entry(node).and_modify(|sum| *sum = *sum + usage).or_insert(usage);
        }
        sums
    }

    pub fn seconds(&self) -> f64 {
        self.updated.duration_since(self.started).as_secs_f64().max(0.0)
    }

    /// The events that close the log of a run that was killed at this point.
    pub fn late_ending(&self) -> Vec<Event> {
        let open = self.nodes.iter().filter(|node| !node.has_ended()).map(|node| node.id.clone());
        let cancelled = open.map(|node| Event::NodeEnded { node, status: NodeStatus::Cancelled, failure: None });
        cancelled.chain([Event::SealedLate]).collect()
    }

    /// The document of `--json`.
    pub fn to_json(&self, evidence: &std::path::Path) -> Value {
        #[derive(Serialize)]
        struct Listed<'a> {
            round: RoundKind,
            node: &'a Option<String>,
            tree: &'a ObjectId,
            reused: bool,
            #[serde(flatten)]
            result: &'a GateResult,
        }
        let listed = self.rounds.iter().flat_map(|Round { round, node, tree, reused, gates }| {
            gates.iter().map(move |result| Listed { round: *round, node, tree, reused: *reused, result })
        });
        let mut document = self.facts();
        document["start"] = json!(self.run.start.commit);
        document["evidence"] = json!(evidence.display().to_string());
        document["sandbox"] = json!(self.run.isolation.backend);
        document["gates"] = json!(listed.collect::<Vec<_>>());
        document["warnings"] = json!(self.warnings);
        document
    }

    /// What `--json` and the receipt have in common.
    pub fn facts(&self) -> Value {
        #[derive(Serialize)]
        struct Node<'a> {
            id: &'a str,
            status: NodeStatus,
            reason: Option<Reason>,
            message: Option<&'a str>,
            attempts: u32,
            inherited: bool,
            output: Option<&'a Digest>,
            #[serde(skip_serializing_if = "Option::is_none")]
            files: Option<&'a BTreeMap<String, Digest>>,
        }
        let nodes = self.nodes.iter().map(|node| Node {
            id: &node.id,
            status: node.status,
            reason: node.failure.as_ref().map(|failure| failure.reason),
            message: node.failure.as_ref().map(|failure| failure.message.as_str()),
            attempts: node.attempts,
            inherited: node.inherited.is_some(),
            output: node.work.as_ref().map(|work| &work.output),
            files: node.work.as_ref().map(|work| &work.files).filter(|files| !files.is_empty()),
        });
        let result = self
            .landed
            .as_ref()
            .map(|landed| json!({"commit": landed.commit, "tree": landed.tree, "branch": landed.branch}));
        json!({
            "run_id": self.run.run_id,
            "name": self.run.plan.name,
            "status": self.status,
            "started": self.started,
            "spec_digest": self.run.plan.spec_digest,
            "checked": !self.run.gates.is_empty(),
            "result": result,
            "nodes": nodes.collect::<Vec<_>>(),
            "agents": self.calls,
            "approvals": self.approvals,
            "cost_usd": self.usage().cost_usd(),
            "tokens": self.usage().tokens(),
        })
    }
}

impl NodeSummary {
    fn new(id: String) -> Self {
        Self {
            id,
            status: NodeStatus::Pending,
            failure: None,
            attempts: 0,
            inherited: None,
            work: None,
            awaits: None,
            refusals: Vec::new(),
            candidates: Vec::new(),
            asked: None,
            asking_took: Duration::ZERO,
            began: None,
            ended: None,
        }
    }

    pub fn has_ended(&self) -> bool {
        !matches!(self.status, NodeStatus::Pending | NodeStatus::Running)
    }

    pub fn seconds(&self) -> Option<f64> {
        Some(self.ended?.duration_since(self.began?).as_secs_f64().max(0.0))
    }
}
