//! Holds rounds of gates: it has a tree observed and compared, rules on what was found, and records the round.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;
use std::sync::{Arc, OnceLock};

use anyhow::{Result, bail};
use parking_lot::Mutex;

use super::assess::{self, ChangeEffects};
use super::comparison::{Basis, Comparison};
use super::edits::{Remark, RemarkKey, RemarkKind, Ruling, TestFiles};
use super::locate::Locator;
use super::remembered::{self, RememberedBaseline};
use super::rules::ChangeRules;
use super::runner::{GateRunner, Observations, ObservedTrees, References, Subject};
use super::verdict::RoundVerdict;
use super::warnings::RoundWarnings;
use crate::base::with_hint;
use crate::event::{Excused, Failure, GateStatus, Note, Round, RoundKind, TreeId};
use crate::plan::{NodeId, OnOthers, OnRewritten};
use crate::workspace::{Stop, Tools, Worktrees};

pub struct Gatekeeper<'a> {
    tools: Tools<'a>,
    /// The tree before the commits that no node made, such as those of a pull request.
    merge_base: Option<TreeId>,
    runner: GateRunner<'a>,
    /// The baseline of an earlier run, if this one has taken it over.
    remembered: OnceLock<Observations>,
    test_files: TestFiles<'a>,
    /// What each gate remarked on each candidate's tree. A round on several changes repeats it, and so covers them all.
    of_candidates: Mutex<HashMap<TreeId, Vec<Vec<Remark>>>>,
    /// What each node's waiver excuses, by the gate's position.
    excused: Mutex<HashMap<NodeId, HashSet<(usize, RemarkKey)>>>,
    warnings: RoundWarnings<'a>,
}

/// The remarks that would refuse a tree, each with its gate's position.
#[derive(Default)]
pub struct Objections(Vec<(usize, Remark)>);

impl Objections {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Leaves out what `others` object to as well.
    pub fn without(mut self, others: &Self) -> Self {
        let known: HashSet<_> = others.0.iter().map(|(gate, remark)| (*gate, remark.key())).collect();
        self.0.retain(|(gate, remark)| !known.contains(&(*gate, remark.key())));
        self
    }
}

impl<'a> Gatekeeper<'a> {
    pub fn new(tools: Tools<'a>, observed: &'a ObservedTrees, merge_base: Option<TreeId>) -> Result<Self> {
        Ok(Self {
            merge_base: merge_base.filter(|tree| *tree != tools.store.start.tree),
            runner: GateRunner::new(tools, observed),
            test_files: TestFiles::new(tools.store, &tools.policy.tests)?,
            remembered: OnceLock::new(),
            of_candidates: Mutex::default(),
            excused: Mutex::default(),
            warnings: RoundWarnings::new(tools),
            tools,
        })
    }

    /// Gives the worktrees in which trees are judged.
    pub fn worktrees(&self) -> &Worktrees<'a> {
        &self.runner.worktrees
    }

    /// Judges a tree by every gate, and records the round.
    pub fn round(&self, subject: Subject, basis: &Basis) -> Result<RoundVerdict> {
        let mut references = match self.remembered_for(subject.tree)? {
            Some(baseline) => References { baseline: Some(baseline), merge_base: None },
            None => self.references(subject.tree)?,
        };
        let (seen, reused) = self.runner.observe(subject, &references)?;
        if self.remembered.get().is_some_and(|baseline| !remembered::agrees(self.tools.policy, &seen, baseline)) {
            references = self.references(subject.tree)?;
        }
        self.conclude(subject, subject.empty_round(reused), basis, &seen, &references)
    }

    /// Rules on what the gates found, and records the round, which has no gates yet.
    fn conclude(
        &self,
        subject: Subject,
        round: Round,
        basis: &Basis,
        seen: &Observations,
        references: &References,
    ) -> Result<RoundVerdict> {
        let effects = self.effects(subject, basis, seen, references)?;

        let mut verdict = RoundVerdict::new(round, self.tools.policy.allows_waivers());
        for (index, ((name, gate), effects)) in self.tools.policy.gates.iter().zip(&effects).enumerate() {
            let seen = &seen[index];
            verdict.add(
                assess::with_effects(name, gate, seen, references.for_gate(index, seen), effects),
                seen,
                &effects.remarks,
            );
        }
        // Combining asks again and again about trees that are known, which would bury the rounds that ran.
        if !(verdict.round.reused && subject.kind == RoundKind::Combined && verdict.round.passed()) {
            self.tools.recorder.record(Note::RoundFinished(verdict.round.clone()))?;
        }
        self.warnings.of_round(&verdict.round, &effects)?;
        if *subject.tree == self.tools.store.start.tree {
            self.warnings.of_idle_patterns(seen, &effects)?;
        }
        if subject.kind == RoundKind::Candidate {
            let remarks = effects.into_iter().map(|effects| effects.remarks).collect();
            self.of_candidates.lock().insert(subject.tree.clone(), remarks);
        }
        Ok(verdict)
    }

    /// Tells whether an earlier run's baseline would do. It would not if the start tree is itself a change to judge.
    pub fn can_take_remembered(&self) -> bool {
        self.merge_base.is_none() && !self.has_run_on_start()
    }

    /// Records the baseline of an earlier run as this one's, without running a gate.
    pub fn take_remembered(&self, baseline: RememberedBaseline, run_id: String) -> Result<()> {
        let store = self.tools.store;
        let tree = &store.start.tree;
        let locator = Locator::new(store.files(tree)?, Path::new(""), &store.checkout.directory);
        let seen = self.remembered.get_or_init(|| Arc::new(baseline.into_observations(&locator)));
        let subject = Subject { kind: RoundKind::Baseline, node: None, tree };
        let round = Round { remembered_from: Some(run_id), ..subject.empty_round(true) };
        self.conclude(subject, round, &Basis::after(tree), seen, &References::default()).map(drop)
    }

    /// Gives the remembered baseline, unless the gates have since run on the start tree.
    fn still_remembered(&self) -> Option<&Observations> {
        self.remembered.get().filter(|_| !self.has_run_on_start())
    }

    /// Gives the remembered baseline if it may serve a round on this tree, in which no test file may have changed.
    fn remembered_for(&self, tree: &TreeId) -> Result<Option<Observations>> {
        let start = &self.tools.store.start.tree;
        let Some(baseline) = self.still_remembered().filter(|_| tree != start) else {
            return Ok(None);
        };
        let files = self.tools.store.changed_files(start, tree)?;
        Ok((!files.iter().any(|file| self.test_files.contains(&file.path))).then(|| Arc::clone(baseline)))
    }

    pub fn has_run_on_start(&self) -> bool {
        self.runner.known(&self.tools.store.start.tree).is_some()
    }

    /// Gives what this run's gates found on the start tree, if a later run could use that.
    pub fn baseline_to_remember(&self) -> Option<RememberedBaseline> {
        let seen = self.runner.known(&self.tools.store.start.tree).filter(|seen| !seen.is_empty())?;
        RememberedBaseline::of(self.tools.policy, &seen)
    }

    /// Says how each gate that is red on the start tree fails there. The gates run only if they have not yet.
    pub fn failures_at_start(&self) -> Result<Vec<Failure>> {
        let (tree, gates) = (&self.tools.store.start.tree, &self.tools.policy.gates);
        // Nothing failed on a remembered baseline.
        if gates.is_empty() || self.still_remembered().is_some() {
            return Ok(Vec::new());
        }
        let subject = Subject { kind: RoundKind::Baseline, node: None, tree };
        let references = self.references(tree)?;
        let seen = self.runner.observe_for_comparison(subject, &references)?;
        let mut failures = Vec::new();
        for (index, ((name, gate), seen)) in gates.iter().zip(seen.iter()).enumerate() {
            let baselines = references.for_gate(index, seen);
            let mut verdict = RoundVerdict::new(subject.empty_round(true), false);
            verdict.add(assess::with_effects(name, gate, seen, baselines, &ChangeEffects::default()), seen, &[]);
            failures.extend(verdict.check().err());
        }
        Ok(failures)
    }

    /// Finds what a round would refuse a tree for, of the things that a person can waive. It gives no verdict.
    pub fn objections(&self, subject: Subject, basis: &Basis) -> Result<Objections> {
        let references = self.references(subject.tree)?;
        let seen = self.runner.observe_for_comparison(Subject { kind: RoundKind::Combined, ..subject }, &references)?;
        let mut objections = Objections::default();
        for (index, effects) in self.effects(subject, basis, &seen, &references)?.into_iter().enumerate() {
            let refused = effects.remarks.into_iter().filter(|remark| remark.ruling == Ruling::Refused);
            objections.0.extend(refused.map(|remark| (index, remark)));
        }
        Ok(objections)
    }

    /// Lets a node's waiver excuse these objections, in every round whose basis names that node.
    pub fn waive(&self, node: &NodeId, objections: &Objections) -> Result<()> {
        let mut by_kind: BTreeMap<RemarkKind, Vec<&str>> = BTreeMap::new();
        for (gate, remark) in &objections.0 {
            self.excused.lock().entry(node.clone()).or_default().insert((*gate, remark.key()));
            by_kind.entry(remark.kind).or_default().push(&remark.name);
        }
        for (kind, names) in by_kind {
            if let Some(reason) = kind.reason() {
                let excused = Excused { reason, what: names.into_iter().collect() };
                self.tools.recorder.record(Note::Waived { node: node.clone(), excused })?;
            }
        }
        Ok(())
    }

    /// Observes the trees from which this one's failures are counted.
    fn references(&self, tree: &TreeId) -> Result<References> {
        let start = &self.tools.store.start.tree;
        let mut references = References::default();
        if let Some(tree) = &self.merge_base
            && self.tools.policy.tolerates_old_failures()
        {
            let subject = Subject { kind: RoundKind::MergeBase, node: None, tree };
            references.merge_base = Some(self.runner.observe_for_comparison(subject, &references)?);
        }
        if tree != start {
            let subject = Subject { kind: RoundKind::Baseline, node: None, tree: start };
            references.baseline = Some(self.runner.observe_for_comparison(subject, &references)?);
        }
        Ok(references)
    }

    /// Works out, for each gate, what the tree did to the tests and to their coverage, and rules on it.
    fn effects(
        &self,
        subject: Subject,
        basis: &Basis,
        seen: &Observations,
        references: &References,
    ) -> Result<Vec<ChangeEffects>> {
        let comparison = Comparison {
            tools: self.tools,
            runner: &self.runner,
            test_files: &self.test_files,
            references,
            subject,
            seen,
        };
        let gates = &self.tools.policy.gates;
        let predecessors = comparison.predecessors(basis)?;
        let mut effects: Vec<ChangeEffects> = gates
            .values()
            .enumerate()
            .map(|(index, gate)| comparison.test_effects(index, gate, &predecessors))
            .collect();

        let passes = |(index, gate)| {
            assess::status(gate, &seen[index], references.for_gate(index, &seen[index])) == GateStatus::Passed
        };
        if let Some(settled) = &basis.settled
            && gates.values().enumerate().all(passes)
        {
            comparison.add_proof(&basis.before, settled, &mut effects)?;
        }
        self.add_remarks_of_parts(basis, &mut effects);
        self.rule(basis, &mut effects);

        // No node answers for other people's commits, so they count only where a whole branch is judged.
        let merge_base =
            self.merge_base.as_ref().filter(|_| matches!(subject.kind, RoundKind::Baseline | RoundKind::Result));
        if let Some(merge_base) = merge_base {
            let Err(error) = self.add_effects_of_others(&comparison, merge_base, &mut effects) else {
                return Ok(effects);
            };
            self.do_without_base(error, &mut effects)?;
        }
        comparison.add_code_effects(&basis.before, &mut effects)?;
        Ok(effects)
    }

    /// Goes on although the merge base cannot be checked out, as in a partial clone, if the policy only warns of it.
    fn do_without_base(&self, error: anyhow::Error, effects: &mut [ChangeEffects]) -> Result<()> {
        let policy = self.tools.policy;
        let failure = Stop::Error(error).into_failure()?;
        let message = format!("the changes since the base cannot be checked: {}", failure.message);
        if policy.judges_commits_of_others() {
            bail!(with_hint(message, "fetch all the files of the merge base, in a clone without `--filter`"));
        }
        for (_, effects) in policy.gates.values().zip(effects).filter(|(gate, _)| !gate.junit.is_empty()) {
            effects.unchecked.get_or_insert_with(|| "the base cannot be checked out".to_owned());
        }
        self.warnings.give(message)
    }

    fn add_remarks_of_parts(&self, basis: &Basis, effects: &mut [ChangeEffects]) {
        let of_candidates = self.of_candidates.lock();
        for of_part in basis.parts.iter().filter_map(|part| of_candidates.get(part)) {
            for (effects, remarks) in effects.iter_mut().zip(of_part) {
                let mut remarks = remarks.clone();
                // Whether a test is still lost has been worked out afresh.
                remarks.retain(|remark| !matches!(remark.kind, RemarkKind::Lost | RemarkKind::Dropped));
                Remark::add_new(&mut effects.remarks, remarks);
            }
        }
    }

    /// Decides what follows from each remark on the run's own changes.
    fn rule(&self, basis: &Basis, effects: &mut [ChangeEffects]) {
        let excused = self.excused.lock();
        for (index, effects) in effects.iter_mut().enumerate() {
            for remark in effects.remarks.iter_mut().filter(|remark| self.refuses(remark.kind)) {
                let excuses = |node| excused.get(node).is_some_and(|keys| keys.contains(&(index, remark.key())));
                remark.ruling = if basis.waived.iter().any(excuses) { Ruling::Waived } else { Ruling::Refused };
            }
        }
    }

    fn refuses(&self, kind: RemarkKind) -> bool {
        match kind {
            RemarkKind::Rewritten => self.tools.policy.tests.rewritten == OnRewritten::Refuse,
            _ => kind.reason().is_some(),
        }
    }

    /// Adds what has been done since the merge base and not by this run, as `tests.by_others` rules on it.
    fn add_effects_of_others(
        &self,
        comparison: &Comparison,
        merge_base: &TreeId,
        effects: &mut [ChangeEffects],
    ) -> Result<()> {
        let Tools { policy, store, .. } = self.tools;
        let base = comparison.base(merge_base)?;
        for (index, (gate, effects)) in policy.gates.values().zip(effects.iter_mut()).enumerate() {
            let ChangeEffects { mut remarks, unchecked, .. } = comparison.test_effects(index, gate, &base);
            // Only a gate can fail a run without nodes, so the first one speaks for `protect`.
            if index == 0 {
                let files = store.changed_files(merge_base, &store.start.tree)?;
                for change in ChangeRules::new(policy, &store.checkout.directory)?.protected_by_policy(&files, store)? {
                    let remark = Remark::of_name(RemarkKind::Protected, &change.name, change.why);
                    remarks.push(Remark { path: Some(change.path), ..remark });
                }
            }
            for remark in remarks.iter_mut().filter(|remark| remark.kind.reason().is_some()) {
                let is_refused = policy.tests.by_others == OnOthers::Refuse && self.refuses(remark.kind);
                remark.ruling = if is_refused { Ruling::Refused } else { Ruling::Warned };
            }
            Remark::add_new(&mut effects.remarks, remarks);
            effects.unchecked = effects.unchecked.take().or(unchecked);
        }
        comparison.add_code_effects(merge_base, effects)
    }
}
