//! Runs rounds of gates. Every round starts from a worktree that equals a fresh clone, after a fresh `setup`.
//!
//! Nothing that an earlier round built is kept, because a stale build can pass a broken tree or fail a sound one.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use parking_lot::Mutex;

use super::assess::{EarlierObservations, assess};
use super::locate::Locator;
use super::observe::{Observation, try_once};
use super::verdict::RoundVerdict;
use crate::base::OnceMap;
use crate::event::{GateStatus, Note, Round, RoundKind, Step, StepKind, StepOwner, TreeId};
use crate::plan::{DEFAULT_TIMEOUT_SECONDS, Gate, NodeId};
use crate::workspace::{LentWorktree, Stop, Tools, Worktrees};

/// What each gate found on one tree, in the policy's order.
type Observations = Arc<Vec<Observation>>;

pub struct Gatekeeper<'a> {
    tools: Tools<'a>,
    /// What `only_new_failures` compares with, if that is not the start tree.
    merge_base: Option<TreeId>,
    pub worktrees: Worktrees<'a>,
    /// The gates run only once on each tree.
    observed: OnceMap<TreeId, Observations>,
    /// The gates of which the user has been told that their lost tests cannot be found.
    warned: Mutex<HashSet<String>>,
}

/// A tree to run the gates on, and the reason for it.
#[derive(Clone, Copy)]
struct Subject<'a> {
    kind: RoundKind,
    node: Option<&'a NodeId>,
    tree: &'a TreeId,
}

/// What the gates found on the trees that a subject is compared with.
#[derive(Default)]
struct Comparison {
    /// This is `None` while the start tree itself, or the merge base before it, is being judged.
    baseline: Option<Observations>,
    merge_base: Option<Observations>,
    ancestors: Vec<Observations>,
}

impl Comparison {
    /// Picks out what concerns the gate at `index`. `seen` stands in for a baseline that is not known yet.
    fn for_gate<'a>(&'a self, index: usize, seen: &'a Observation) -> EarlierObservations<'a> {
        let baseline = self.baseline.as_ref().map_or(seen, |baseline| &baseline[index]);
        EarlierObservations {
            baseline,
            reference: self.merge_base.as_ref().map_or(baseline, |merge_base| &merge_base[index]),
            ancestors: self.ancestors.iter().map(|ancestor| &ancestor[index]).collect(),
        }
    }
}

impl<'a> Gatekeeper<'a> {
    pub fn new(tools: Tools<'a>, merge_base: Option<TreeId>) -> Self {
        let compares = tools.policy.gates.values().any(|gate| gate.only_new_failures);
        Self {
            merge_base: merge_base.filter(|tree| compares && *tree != tools.store.start.tree),
            worktrees: Worktrees::for_gates(tools),
            observed: OnceMap::default(),
            warned: Mutex::default(),
            tools,
        }
    }

    /// Judges a tree by every gate, and records the round.
    ///
    /// Every test that ran on the start tree, or on one of `ancestors`, must still run on it.
    pub fn round(
        &self,
        kind: RoundKind,
        node: Option<&NodeId>,
        tree: &TreeId,
        ancestors: &[TreeId],
    ) -> Result<RoundVerdict> {
        let start = &self.tools.store.start.tree;
        let mut comparison = Comparison::default();
        if let Some(tree) = &self.merge_base {
            let subject = Subject { kind: RoundKind::MergeBase, node: None, tree };
            comparison.merge_base = Some(self.observe_for_comparison(subject, &comparison)?);
        }
        if tree != start {
            let subject = Subject { kind: RoundKind::Baseline, node: None, tree: start };
            let baseline = self.observe_for_comparison(subject, &comparison)?;
            comparison.baseline = Some(Arc::clone(&baseline));
            comparison.ancestors.push(baseline);
        }
        let lists_tests = self.tools.policy.gates.values().any(|gate| !gate.junit.is_empty());
        for ancestor in ancestors {
            if lists_tests && ancestor != tree && ancestor != start {
                let subject = Subject { kind: RoundKind::Combined, node, tree: ancestor };
                let seen = self.observe_for_comparison(subject, &comparison)?;
                comparison.ancestors.push(seen);
            }
        }

        let subject = Subject { kind, node, tree };
        let (seen, reused) = self.observe(subject, &comparison)?;
        let verdict = self.conclude(subject, &seen, reused, &comparison);
        // Combining asks again and again about trees that are known, which would bury the rounds that ran.
        if !(reused && kind == RoundKind::Combined && verdict.round.passed()) {
            self.tools.recorder.record(Note::RoundFinished(verdict.round.clone()))?;
        }
        self.warn_of_unchecked_tests(&verdict.round)?;
        Ok(verdict)
    }

    /// Observes a tree that another is compared with. If the gates had to run for that, their round is recorded.
    fn observe_for_comparison(&self, subject: Subject, comparison: &Comparison) -> Result<Observations> {
        let (seen, reused) = self.observe(subject, comparison)?;
        if !reused {
            let round = self.conclude(subject, &seen, reused, comparison).round;
            self.tools.recorder.record(Note::RoundFinished(round))?;
        }
        Ok(seen)
    }

    /// Returns what the gates find on a tree, and whether that was already known.
    fn observe(&self, subject: Subject, comparison: &Comparison) -> Result<(Observations, bool)> {
        let mut reused = true;
        let seen = self.observed.get_or_make(subject.tree, || {
            reused = false;
            match self.run_gates(subject, comparison) {
                Ok(seen) => Ok(Arc::new(seen)),
                Err(Stop::Refused(failed_setup)) => {
                    let not_run = Observation::not_run(&failed_setup, self.tools.recorder)?;
                    Ok(Arc::new(vec![not_run; self.tools.policy.gates.len()]))
                }
                Err(Stop::Error(error)) => Err(error),
            }
        })?;
        Ok((seen, reused))
    }

    fn run_gates(&self, subject: Subject, comparison: &Comparison) -> Result<Vec<Observation>, Stop> {
        let mut worktree = self.worktree_for_gate(subject, 0)?;
        let mut all = Vec::new();
        for (index, (name, gate)) in self.tools.policy.gates.iter().enumerate() {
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
                if assess(name, gate, &seen, &comparison.for_gate(index, &seen)).status != GateStatus::Failed {
                    break;
                }
                // A gate that passes only on what its first try left behind is not flaky: it fails on a fresh clone.
                drop(worktree);
                worktree = self.worktree_for_gate(subject, index)?;
                seen = self.try_gate(gate, &worktree)?.after(seen);
            }
            all.push(seen);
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
                &worktree.child_settings().granted(&earlier.secrets),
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

    fn conclude(&self, subject: Subject, seen: &[Observation], reused: bool, comparison: &Comparison) -> RoundVerdict {
        let mut gates = Vec::new();
        let mut first_red = None;
        for (index, ((name, gate), seen)) in self.tools.policy.gates.iter().zip(seen).enumerate() {
            let result = assess(name, gate, seen, &comparison.for_gate(index, seen));
            if result.status != GateStatus::Passed && first_red.is_none() {
                first_red = Some(seen);
            }
            gates.push(result);
        }
        let node = subject.node.cloned();
        // Every round is clean. The log says so because those of earlier releases were not.
        let round = Round { round: subject.kind, node, tree: subject.tree.clone(), reused, clean: true, gates };
        let output_tail = first_red.map(|seen| seen.output_tail.clone()).unwrap_or_default();
        RoundVerdict { hint: round.gates.iter().find_map(|gate| gate.hint.clone()), round, output_tail }
    }

    fn warn_of_unchecked_tests(&self, round: &Round) -> Result<()> {
        for gate in &round.gates {
            if gate.lost_unchecked && gate.status == GateStatus::Passed && self.warned.lock().insert(gate.gate.clone())
            {
                let message = format!(
                    "gate `{}` gave no complete list of its tests before the change, so a lost test may go unnoticed",
                    gate.gate
                );
                self.tools.recorder.record(Note::Warning { message })?;
            }
        }
        Ok(())
    }
}
