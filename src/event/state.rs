//! A run as it stands after some of its events. The engine and every view read this one state.

use std::collections::HashMap;
use std::sync::Arc;

use indexmap::IndexSet;
use jiff::Timestamp;

use super::{
    AgentCall, Approval, Entry, Event, Fact, Failure, Landing, NodeRecord, NodeStatus, Note, Order, RefusedHost,
    Review, Round, RoundKind, RunStart, RunStatus, StepKind, StepResult, TreeId, Usage, Waiver,
};
use crate::plan::{Digest, Node, NodeId};

#[derive(Debug, Clone)]
pub struct RunState {
    pub run: Arc<RunStart>,
    pub status: RunStatus,
    pub started: Timestamp,
    /// The time of the last event.
    pub updated: Timestamp,
    /// One record for each node, in plan order.
    pub nodes: Vec<NodeRecord>,
    pub rounds: Vec<Round>,
    pub steps: Vec<StepResult>,
    pub landed: Option<Landing>,
    pub calls: Vec<AgentCall>,
    pub reviews: Vec<Review>,
    pub approvals: Vec<Approval>,
    /// This run's own waivers, and then those of the runs that it follows.
    pub waivers: Vec<Waiver>,
    pub warnings: Vec<String>,
    /// The hosts that children were refused, each once for each list.
    pub refused_hosts: IndexSet<RefusedHost>,
    /// Why the run was interrupted.
    pub stopped_by: Option<String>,
    /// The position in plan order of each node's id.
    positions: HashMap<NodeId, usize>,
}

impl RunState {
    pub fn new(run: Arc<RunStart>, time: Timestamp) -> Self {
        let ids = || run.plan.nodes.iter().map(|node| node.id.clone());
        Self {
            status: RunStatus::Running,
            started: time,
            updated: time,
            nodes: ids().map(NodeRecord::new).collect(),
            rounds: Vec::new(),
            steps: Vec::new(),
            landed: None,
            calls: Vec::new(),
            reviews: Vec::new(),
            approvals: Vec::new(),
            waivers: run.waivers.iter().chain(run.after.iter().flat_map(|after| &after.waivers)).cloned().collect(),
            warnings: Vec::new(),
            refused_hosts: IndexSet::new(),
            stopped_by: None,
            positions: ids().zip(0..).collect(),
            run,
        }
    }

    /// Folds a whole log. Returns `None` if it does not begin with the start of a run.
    pub fn of(entries: &[Entry]) -> Option<Self> {
        let (Entry { time, event: Event::Fact(Fact::RunStarted(run)) }, rest) = entries.split_first()? else {
            return None;
        };
        let mut state = Self::new(Arc::clone(run), *time);
        for entry in rest {
            state.apply(entry);
        }
        Some(state)
    }

    /// Takes in the next event of the log.
    pub fn apply(&mut self, Entry { time, event }: &Entry) {
        self.updated = *time;
        match event {
            Event::Order(Order::AttemptStarted(attempt)) => {
                self.update(&attempt.node, |node| node.start_attempt(attempt, *time))
            }
            Event::Note(Note::WorkFinished(work)) => self.update(&work.node, |node| node.take_work(work)),
            Event::Note(Note::Refused { node, candidate, failure, .. }) => {
                self.update(node, |node| node.refuse_candidate(*candidate, failure));
            }
            Event::Fact(Fact::AttemptFinished { node, candidate, tree, failure, .. }) => {
                self.update(node, |node| node.finish_attempt(*candidate, tree.as_ref(), failure.as_ref(), *time));
            }
            Event::Order(Order::NodeEnded { node, status, failure }) => {
                self.update(node, |node| node.end(*status, failure.as_ref(), *time));
            }
            Event::Order(Order::SentBack { node, failure, onto, reopened }) => {
                for id in reopened {
                    self.update(id, NodeRecord::reopen);
                }
                self.update(node, |node| node.send_back(failure, onto));
            }
            Event::Fact(Fact::ApprovalAnswered { node, tree, by: None }) => {
                self.update(node, |node| node.awaits = Some(tree.clone()));
            }
            Event::Fact(Fact::ApprovalAnswered { node, tree, by: Some(by) }) => {
                self.update(node, |node| node.awaits = None);
                self.approvals.push(Approval { node: node.clone(), tree: tree.clone(), by: by.clone() });
            }
            Event::Note(Note::StepFinished(result)) => self.take_step(result, *time),
            Event::Note(Note::AgentCalled(call)) => self.calls.push((**call).clone()),
            Event::Note(Note::Reviewed(review)) => self.reviews.push(review.clone()),
            Event::Note(Note::RoundFinished(round)) => self.rounds.push(round.clone()),
            Event::Note(Note::Waived { node, excused }) => {
                if let Some(waiver) = self.waivers.iter_mut().find(|waiver| waiver.node == *node)
                    && !waiver.excused.contains(excused)
                {
                    waiver.excused.push(excused.clone());
                }
            }
            Event::Note(Note::Landed(landing)) => self.landed = Some(landing.clone()),
            Event::Note(Note::Warning { message }) => self.warnings.push(message.clone()),
            Event::Note(Note::HostsRefused { hosts, .. }) => self.refused_hosts.extend(hosts.iter().cloned()),
            Event::Fact(Fact::Stopping { cause }) => self.stopped_by = Some(cause.clone()),
            Event::Order(Order::RunFinished { status }) => self.status = *status,
            Event::Note(Note::SealedLate) => {
                self.status = RunStatus::Interrupted;
                self.stopped_by.get_or_insert_with(|| "it was killed, and sealed afterwards".to_owned());
            }
            _ => {}
        }
    }

    fn take_step(&mut self, result: &StepResult, time: Timestamp) {
        let step = &result.step;
        match (step.kind, &step.owner.node) {
            (StepKind::When, Some(node)) => self.update(node, |node| node.when_took = result.duration()),
            // Candidates are set up side by side, so only the first one's `setup` is taken off the node's time.
            (StepKind::Setup, Some(node)) if step.owner.candidate.is_none_or(|candidate| candidate == 1) => {
                self.update(node, |node| node.wait_for_setup(result.duration(), time));
            }
            (StepKind::Setup, None) if step.owner.round.is_none() => {
                for (node, planned) in self.nodes.iter_mut().zip(&self.run.plan.nodes) {
                    if planned.is_plain() && node.history.last().is_some_and(|attempt| attempt.input == step.tree) {
                        node.wait_for_setup(result.duration(), time);
                    }
                }
            }
            _ => {}
        }
        self.steps.push(result.clone());
    }

    fn update(&mut self, id: &str, change: impl FnOnce(&mut NodeRecord)) {
        if let Some(position) = self.position(id) {
            change(&mut self.nodes[position]);
        }
    }

    /// Finds a node's position in plan order.
    pub fn position(&self, id: &str) -> Option<usize> {
        self.positions.get(id).copied()
    }

    pub fn node(&self, id: &str) -> Option<&NodeRecord> {
        self.nodes.get(self.position(id)?)
    }

    /// Finds what the plan says of a node.
    pub fn planned(&self, id: &str) -> Option<&Node> {
        self.run.plan.nodes.get(self.position(id)?)
    }

    /// Finds the last round on the tree that the run was to land.
    pub fn result_round(&self) -> Option<&Round> {
        self.rounds.iter().rfind(|round| round.round == RoundKind::Result)
    }

    /// Finds what the gates last said of one tree, if they saw it.
    pub fn round_on(&self, tree: &TreeId) -> Option<&Round> {
        self.rounds
            .iter()
            .rfind(|round| round.tree == *tree && !matches!(round.round, RoundKind::OldTests | RoundKind::OldCode))
    }

    /// Lists the last patch of each failed node that a person could waive.
    pub fn waivable(&self) -> impl Iterator<Item = (&NodeId, &Digest)> {
        let refused = self.nodes.iter().filter(|node| node.failure.as_ref().is_some_and(|failure| failure.waivable));
        refused.filter_map(|node| Some((&node.id, &node.patches().next_back()?.diff.as_ref()?.patch)))
    }

    /// Whether a node that could have made a change passed with an answer alone.
    pub fn is_brief(&self, node: &NodeRecord) -> bool {
        let may_brief = self.planned(&node.id).is_some_and(|planned| planned.may_brief && planned.changes());
        may_brief && node.status == NodeStatus::Succeeded && node.accepted.is_none()
    }

    pub fn usage(&self) -> Usage {
        self.calls.iter().map(|call| call.usage).sum()
    }

    /// Sums what this run and the runs that it resumes have spent.
    pub fn total_usage(&self) -> Usage {
        self.run.resumes.iter().map(|earlier| earlier.usage).sum::<Usage>() + self.usage()
    }

    /// Lists the calls of the runs that this one resumes, and then its own.
    pub fn all_calls(&self) -> impl Iterator<Item = &AgentCall> {
        self.run.resumes.iter().flat_map(|earlier| &earlier.agents).chain(&self.calls)
    }

    /// Says why the run could not start, if it got no further than planning and that was not all it was for.
    pub fn planning_failure(&self) -> Option<&Failure> {
        self.nodes.first()?.failure.as_ref().filter(|_| self.run.only_planned)
    }

    /// Sums the usage of each node that called an agent.
    pub fn usage_by_node(&self) -> HashMap<&str, Usage> {
        let mut sums = HashMap::<&str, Usage>::new();
        for call in &self.calls {
            if let Some(node) = &call.node {
                let sum = sums.entry(node).or_default();
                *sum = *sum + call.usage;
            }
        }
        sums
    }

    /// Lists the first hosts that children were refused, if their network was cut. Children choose these names.
    pub fn first_refused_hosts(&self) -> Option<Vec<&RefusedHost>> {
        const MOST: usize = 200;
        self.run.isolation.allowed_hosts.as_ref().map(|_| self.refused_hosts.iter().take(MOST).collect())
    }

    pub fn seconds(&self) -> f64 {
        self.updated.duration_since(self.started).as_secs_f64().max(0.0)
    }

    /// Lists the events that close the log of a run that was killed at this point.
    pub fn late_ending(&self) -> Vec<Event> {
        let mut events = Vec::new();
        for node in self.nodes.iter().filter(|node| !node.has_ended()) {
            events.push(Event::Order(Order::NodeEnded {
                node: node.id.clone(),
                status: NodeStatus::Cancelled,
                failure: None,
            }));
        }
        events.push(Event::Note(Note::SealedLate));
        events
    }
}
