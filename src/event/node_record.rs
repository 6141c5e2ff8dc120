//! What the log has said of one node so far.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::Timestamp;

use super::{Attempt, Failure, NodeStatus, TreeId, Work};
use crate::plan::NodeId;

#[derive(Debug, Clone)]
pub struct NodeRecord {
    pub id: NodeId,
    pub status: NodeStatus,
    /// Why the node failed or, while it is open, why its last attempt did.
    pub failure: Option<Failure>,
    /// Its attempts in this run, oldest first.
    pub history: Vec<AttemptRecord>,
    /// The work that counts, which is that of the chosen candidate of its last finished attempt.
    pub work: Option<Work>,
    /// The tree of its accepted change.
    pub accepted: Option<TreeId>,
    /// The nodes, besides its dependencies, whose changes it builds on since it was sent back.
    pub onto: BTreeSet<NodeId>,
    /// The tree for which it waits for an approval.
    pub awaits: Option<TreeId>,
    /// The time that its `when` has taken out of its next attempt's timeout.
    pub when_took: Duration,
    pub ended: Option<Timestamp>,
    /// The time that its attempts spent waiting for `setup`.
    setup_took: Duration,
}

#[derive(Debug, Clone)]
pub struct AttemptRecord {
    pub number: u32,
    pub input: TreeId,
    /// The id of the run whose work it took over.
    pub inherited: Option<String>,
    pub started: Timestamp,
    pub ended: Option<Timestamp>,
    /// The records are boxed because the map makes room for eleven at once, and most attempts have one.
    pub candidates: BTreeMap<u32, Box<CandidateRecord>>,
    /// The number of the candidate that was accepted, or whose failure is the attempt's.
    pub chosen: Option<u32>,
    pub failure: Option<Failure>,
    /// Why it was sent back after it had been accepted.
    pub sent_back: Option<Failure>,
}

#[derive(Debug, Clone, Default)]
pub struct CandidateRecord {
    pub work: Option<Work>,
    pub refusal: Option<Failure>,
}

impl NodeRecord {
    pub(super) fn new(id: NodeId) -> Self {
        Self {
            id,
            status: NodeStatus::Pending,
            failure: None,
            history: Vec::new(),
            work: None,
            accepted: None,
            onto: BTreeSet::new(),
            awaits: None,
            when_took: Duration::ZERO,
            ended: None,
            setup_took: Duration::ZERO,
        }
    }

    pub fn has_ended(&self) -> bool {
        !matches!(self.status, NodeStatus::Pending | NodeStatus::Running)
    }

    /// Gives the number of its last attempt, which also counts those of the runs that it inherited from.
    pub fn attempts(&self) -> u32 {
        self.history.last().map_or(0, |attempt| attempt.number)
    }

    /// Gives the id of the run whose work its last attempt took over.
    pub fn inherited(&self) -> Option<&str> {
        self.history.last()?.inherited.as_deref()
    }

    /// Lists the number of each attempt that failed or was sent back, with the reason.
    pub fn refusals(&self) -> impl Iterator<Item = (u32, &Failure)> {
        let refused = self.history.iter().map(|attempt| (attempt, attempt.failure.as_ref()));
        refused.filter_map(|(attempt, failure)| Some((attempt.number, failure.or(attempt.sent_back.as_ref())?)))
    }

    /// Lists the finished work that made a patch, oldest first. Of one attempt, the chosen candidate comes last.
    pub fn patches(&self) -> impl DoubleEndedIterator<Item = &Work> {
        let mut patches = Vec::new();
        for attempt in &self.history {
            let mut all: Vec<&Work> =
                attempt.candidates.values().filter_map(|candidate| candidate.work.as_ref()).collect();
            all.sort_by_key(|work| Some(work.candidate) == attempt.chosen);
            patches.extend(all.into_iter().filter(|work| work.complete && work.diff.is_some()));
        }
        patches.into_iter()
    }

    /// Gives the time from its first attempt to its end, less what `setup` took.
    pub fn seconds(&self) -> Option<f64> {
        self.seconds_until(self.ended.filter(|_| self.has_ended())?)
    }

    pub fn seconds_until(&self, time: Timestamp) -> Option<f64> {
        let whole = time.duration_since(self.history.first()?.started).as_secs_f64();
        Some((whole - self.setup_took.as_secs_f64()).max(0.0))
    }

    pub(super) fn start_attempt(&mut self, attempt: &Attempt, time: Timestamp) {
        self.status = NodeStatus::Running;
        self.history.push(AttemptRecord {
            number: attempt.attempt,
            input: attempt.input.clone(),
            inherited: attempt.inherited.clone(),
            started: time,
            ended: None,
            candidates: BTreeMap::new(),
            chosen: None,
            failure: None,
            sent_back: None,
        });
    }

    /// Notes a `setup` that ended at `time`. Only the part of it that fell within the open attempt counts.
    pub(super) fn wait_for_setup(&mut self, took: Duration, time: Timestamp) {
        if let Some(attempt) = self.history.last().filter(|attempt| attempt.ended.is_none()) {
            let within_attempt = took.min(time.duration_since(attempt.started).unsigned_abs());
            self.setup_took = self.setup_took.saturating_add(within_attempt);
        }
    }

    pub(super) fn take_work(&mut self, work: &Work) {
        if let Some(attempt) = self.history.last_mut() {
            attempt.candidates.entry(work.candidate).or_default().work = Some(work.clone());
        }
    }

    pub(super) fn refuse_candidate(&mut self, candidate: u32, failure: &Failure) {
        if let Some(attempt) = self.history.last_mut() {
            attempt.candidates.entry(candidate).or_default().refusal = Some(failure.clone());
        }
    }

    pub(super) fn finish_attempt(
        &mut self,
        candidate: u32,
        tree: Option<&TreeId>,
        failure: Option<&Failure>,
        time: Timestamp,
    ) {
        let Some(attempt) = self.history.last_mut() else { return };
        attempt.ended = Some(time);
        attempt.chosen = Some(candidate);
        attempt.failure = failure.cloned();
        self.work = attempt.candidates.get(&candidate).and_then(|chosen| chosen.work.clone());
        self.accepted = tree.cloned();
        self.failure = failure.cloned();
        self.when_took = Duration::ZERO;
    }

    pub(super) fn end(&mut self, status: NodeStatus, failure: Option<&Failure>, time: Timestamp) {
        self.status = status;
        self.failure = failure.cloned();
        self.ended = Some(time);
    }

    pub(super) fn reopen(&mut self) {
        self.status = NodeStatus::Pending;
        self.failure = None;
        self.work = None;
        self.accepted = None;
    }

    pub(super) fn send_back(&mut self, failure: &Failure, onto: &[NodeId]) {
        self.failure = Some(failure.clone());
        self.onto.extend(onto.iter().cloned());
        if let Some(attempt) = self.history.last_mut() {
            attempt.sent_back = Some(failure.clone());
        }
    }
}
