//! Runs the gates on a tree, once. Each time starts from a worktree that equals a fresh clone, after a fresh `setup`.
//!
//! Nothing that an earlier round built is kept, because a stale build can pass a broken tree or fail a sound one.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;

use super::assess::{self, Baselines};
use super::locate::Locator;
use super::observe::{Observation, try_once};
use crate::base::OnceMap;
use crate::event::{Exit, GateStatus, Note, Round, RoundKind, Step, StepKind, StepOwner, TreeId};
use crate::plan::{ChildKind, DEFAULT_TIMEOUT_SECONDS, Gate, NodeId};
use crate::workspace::{LentWorktree, Stop, Tools, Worktrees};

/// What each gate that ran found on one tree, in the policy's order.
pub type Observations = Arc<Vec<Observation>>;

/// What was found on each tree, by the number of gates that ran on it. A run shares this with its planning.
#[derive(Default)]
pub struct ObservedTrees(OnceMap<(TreeId, usize), Observations>);

pub struct GateRunner<'a> {
    tools: Tools<'a>,
    pub worktrees: Worktrees<'a>,
    observed: &'a ObservedTrees,
}

/// A tree to run the gates on, and the reason for it.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub kind: RoundKind,
    pub node: Option<&'a NodeId>,
    pub tree: &'a TreeId,
}

/// What the gates found on the trees from which failures and new tests are counted.
#[derive(Default)]
pub struct References {
    /// This is `None` while the start tree itself, or the merge base before it, is being judged.
    pub baseline: Option<Observations>,
    /// This is `None` unless a gate has `only_new_failures`.
    pub merge_base: Option<Observations>,
}

impl References {
    /// Picks out what concerns the gate at `index`. `seen` stands in for a baseline that is not known yet.
    pub fn for_gate<'a>(&'a self, index: usize, seen: &'a Observation) -> Baselines<'a> {
        let baseline = self.baseline.as_ref().map_or(seen, |baseline| &baseline[index]);
        Baselines { baseline, reference: self.merge_base.as_ref().map_or(baseline, |merge_base| &merge_base[index]) }
    }
}

impl<'a> GateRunner<'a> {
    pub fn new(tools: Tools<'a>, observed: &'a ObservedTrees) -> Self {
        Self { tools, worktrees: Worktrees::for_gates(tools), observed }
    }

    /// Returns what all the gates find on a tree, and whether that was already known.
    pub fn observe(&self, subject: Subject, references: &References) -> Result<(Observations, bool)> {
        self.observe_first(self.tools.policy.gates.len(), subject, references)
    }

    /// Observes a tree that another is compared with. If the gates had to run for that, their round is recorded.
    pub fn observe_for_comparison(&self, subject: Subject, references: &References) -> Result<Observations> {
        match &references.baseline {
            Some(baseline) if *subject.tree == self.tools.store.start.tree => Ok(Arc::clone(baseline)),
            _ => self.observe_and_record(self.tools.policy.gates.len(), subject, references),
        }
    }

    /// Gives what all the gates found on a tree, if they have run on it.
    pub fn known(&self, tree: &TreeId) -> Option<Observations> {
        self.observed.0.get(&(tree.clone(), self.tools.policy.gates.len()))
    }

    /// Does the same, but stops after the last gate that lists tests. The gates before it run, as it may need what they
    /// build.
    pub fn observe_tests(&self, subject: Subject, references: &References) -> Result<Observations> {
        let gates = &self.tools.policy.gates;
        if let Some(known) = self.known(subject.tree) {
            return Ok(known);
        }
        let count = gates.values().rposition(|gate| !gate.junit.is_empty()).map_or(0, |last| last + 1);
        self.observe_and_record(count, subject, references)
    }

    fn observe_and_record(&self, count: usize, subject: Subject, references: &References) -> Result<Observations> {
        let (seen, reused) = self.observe_first(count, subject, references)?;
        if !reused {
            let mut round = subject.empty_round(reused);
            for (index, ((name, gate), seen)) in self.tools.policy.gates.iter().zip(seen.iter()).enumerate() {
                round.gates.push(assess::by_itself(name, gate, seen, references.for_gate(index, seen)));
            }
            self.tools.recorder.record(Note::RoundFinished(round))?;
        }
        Ok(seen)
    }

    fn observe_first(&self, count: usize, subject: Subject, references: &References) -> Result<(Observations, bool)> {
        let mut reused = true;
        let seen = self.observed.0.get_or_make(&(subject.tree.clone(), count), || {
            reused = false;
            match self.run_gates(count, subject, references) {
                Ok(seen) => Ok(Arc::new(seen)),
                Err(Stop::Refused(failed_setup)) => {
                    Ok(Arc::new(vec![Observation::not_run(&failed_setup, self.tools.recorder)?; count]))
                }
                Err(Stop::Error(error)) => Err(error),
            }
        })?;
        Ok((seen, reused))
    }

    fn run_gates(&self, count: usize, subject: Subject, references: &References) -> Result<Vec<Observation>, Stop> {
        let mut worktree = self.worktree_for_gate(subject, 0)?;
        let mut all = Vec::new();
        for (index, (name, gate)) in self.tools.policy.gates.iter().take(count).enumerate() {
            // An earlier gate, such as a formatter, may have edited files. Each gate vouches for the tree itself.
            if index > 0 {
                worktree.restore()?;
            }
            self.tools.recorder.record(Note::GateStarted {
                gate: name.clone(),
                round: subject.kind,
                node: subject.node.cloned(),
                tree: subject.tree.clone(),
            })?;
            let mut seen = self.try_gate(gate, &worktree)?;
            for _ in 0..gate.retries.unwrap_or(0) {
                if assess::status(gate, &seen, references.for_gate(index, &seen)) != GateStatus::Failed {
                    break;
                }
                // A gate that passes only on what its first try left behind is not flaky: it fails on a fresh clone.
                drop(worktree);
                worktree = self.worktree_for_gate(subject, index)?;
                seen = self.try_gate(gate, &worktree)?.after(seen);
            }
            all.push(seen);
        }
        // A gate that was cut short may have left half a file in a cache.
        if all.iter().all(|seen| matches!(seen.exit, Exit::Code(_))) {
            self.tools.caches.save(&worktree, self.tools)?;
        }
        Ok(all)
    }

    /// Lends a worktree as the gate at `index` finds it on a fresh clone: set up, and after the gates before it.
    fn worktree_for_gate(&self, subject: Subject, index: usize) -> Result<LentWorktree<'a>, Stop> {
        let owner = StepOwner { node: subject.node.cloned(), round: Some(subject.kind), ..StepOwner::default() };
        let worktree = self.worktrees.set_up(subject.tree, &owner)?;
        for earlier in self.tools.policy.gates.values().take(index) {
            let step = Step { kind: StepKind::EarlierGate, owner: owner.clone(), tree: subject.tree.clone() };
            let timeout = Duration::from_secs(earlier.timeout_seconds.unwrap_or(DEFAULT_TIMEOUT_SECONDS).into());
            self.tools.run_step(
                step,
                &earlier.command,
                &worktree.child_settings().of_kind(ChildKind::Gate).granted(&earlier.secrets),
                timeout,
            )?;
            worktree.restore()?;
        }
        Ok(worktree)
    }

    fn try_gate(&self, gate: &Gate, worktree: &LentWorktree) -> Result<Observation> {
        let store = self.tools.store;
        let locator = Locator::new(store.files(&worktree.tree)?, &worktree.root, &store.checkout.directory);
        try_once(self.tools, gate, worktree, &locator)
    }
}

impl Subject<'_> {
    pub fn empty_round(&self, reused: bool) -> Round {
        // Every round is clean. The log says so because those of earlier releases were not.
        Round {
            round: self.kind,
            node: self.node.cloned(),
            tree: self.tree.clone(),
            reused,
            remembered_from: None,
            clean: true,
            gates: Vec::new(),
        }
    }
}
