//! Compares a tree with those before it. This decides which further trees the tests must run on, and runs them.

use std::sync::Arc;

use anyhow::Result;

use super::assess::ChangeEffects;
use super::changed_lines::ChangedLines;
use super::edits::{self, EarlierTree, OldTests, Remark, RemarkKind, TestFiles, TestSources};
use super::runner::{GateRunner, Observations, References, Subject};
use crate::event::{RoundKind, TreeId};
use crate::git::ChangedFile;
use crate::plan::{Gate, NodeId};
use crate::workspace::Tools;

/// What a tree is compared with.
pub struct Basis {
    /// The tree that it is a change of: a node's input, or else the start tree.
    pub before: TreeId,
    /// More trees whose tests it must keep, and whose old tests run on it.
    pub earlier: Vec<TreeId>,
    /// The tree that each of its changes made by itself. It must keep the tests that they added.
    pub parts: Vec<TreeId>,
    /// For a node with `needs_test`: the trees before it that passed the gates, from the start tree on.
    pub settled: Option<Vec<TreeId>>,
    /// The nodes whose changes it holds, and whose waivers therefore count.
    pub waived: Vec<NodeId>,
}

impl Basis {
    pub fn after(before: &TreeId) -> Self {
        Self { before: before.clone(), earlier: Vec::new(), parts: Vec::new(), settled: None, waived: Vec::new() }
    }
}

/// One tree that is being judged, with what the gates found on it.
pub struct Comparison<'a, 'run> {
    pub tools: Tools<'run>,
    pub runner: &'a GateRunner<'run>,
    pub test_files: &'a TestFiles<'a>,
    pub references: &'a References,
    pub subject: Subject<'a>,
    pub seen: &'a Observations,
}

/// What the gates found on an earlier tree and, if they had to run there too, on its tests with the new code.
pub struct Predecessor {
    place: &'static str,
    seen: Observations,
    old_tests: Option<(Observations, TestSources)>,
}

impl Predecessor {
    fn for_gate(&self, index: usize) -> Option<EarlierTree<'_>> {
        let old_tests =
            self.old_tests.as_ref().and_then(|(seen, sources)| Some(OldTests { seen: seen.get(index)?, sources }));
        Some(EarlierTree { place: self.place, seen: self.seen.get(index)?, old_tests })
    }
}

impl Comparison<'_, '_> {
    /// Lists the gates that report tests, each with its position.
    fn test_gates(&self) -> impl Iterator<Item = (usize, &Gate)> {
        self.tools.policy.gates.values().enumerate().filter(|(_, gate)| !gate.junit.is_empty())
    }

    /// Observes the trees of a basis, and runs their old tests where that is needed.
    pub fn predecessors(&self, basis: &Basis) -> Result<Vec<Predecessor>> {
        let mut trees = Vec::new();
        let mut predecessors = Vec::new();
        let direct = basis.earlier.iter().chain([&basis.before]).map(|tree| (tree, true));
        for (tree, is_direct) in direct.chain(basis.parts.iter().map(|tree| (tree, false))) {
            if tree == self.subject.tree || trees.contains(&tree) || self.test_gates().next().is_none() {
                continue;
            }
            trees.push(tree);
            let seen = self.observe(RoundKind::Combined, tree)?;
            let place = if *tree == self.tools.store.start.tree { "on the start tree" } else { "before this change" };
            // The start tree's old tests cover all of a part's but those that it added.
            predecessors.push(if is_direct || self.affects_tests_of(&seen) {
                self.with_old_tests(place, tree, seen)?
            } else {
                Predecessor { place, seen, old_tests: None }
            });
        }
        Ok(predecessors)
    }

    /// Observes the base of commits that no node made, and runs its old tests if that is needed.
    pub fn base(&self, tree: &TreeId) -> Result<Vec<Predecessor>> {
        if tree == self.subject.tree || self.test_gates().next().is_none() {
            return Ok(Vec::new());
        }
        let subject = Subject { kind: RoundKind::MergeBase, node: None, tree };
        let seen = self.runner.observe_tests(subject, &References::default())?;
        Ok(vec![self.with_old_tests("on the base", tree, seen)?])
    }

    fn observe(&self, kind: RoundKind, tree: &TreeId) -> Result<Observations> {
        self.runner.observe_for_comparison(Subject { kind, tree, ..self.subject }, self.references)
    }

    fn affects_tests_of(&self, part: &Observations) -> bool {
        let start = self.references.baseline.as_ref().unwrap_or(self.seen);
        self.test_gates()
            .any(|(index, gate)| edits::affects_tests_of(gate, &part[index], &start[index], &self.seen[index]))
    }

    fn changed_test_files(&self, since: &TreeId) -> Result<Vec<ChangedFile>> {
        let mut files = self.tools.store.changed_files(since, self.subject.tree)?;
        files.retain(|file| self.test_files.contains(&file.path));
        Ok(files)
    }

    /// Runs the test files of an earlier tree on the new code, if an edit to them may have made a test pass.
    fn with_old_tests(&self, place: &'static str, tree: &TreeId, seen: Observations) -> Result<Predecessor> {
        let files = self.changed_test_files(tree)?;
        let has_edits = files.iter().any(|file| file.old.is_some());
        let is_needed = |(index, gate): (usize, &Gate)| {
            let any_test_passed = self.seen[index].contents.tests.all().iter().any(|test| test.outcome.passed());
            any_test_passed && (has_edits || edits::may_have_turned_green(gate, &seen[index], &self.seen[index]))
        };
        if files.is_empty() || !self.test_gates().any(is_needed) {
            return Ok(Predecessor { place, seen, old_tests: None });
        }
        let mixed = self.test_files.mix(self.subject.tree, tree)?;
        let on_new_code = if mixed == *tree {
            Arc::clone(&seen)
        } else {
            self.runner
                .observe_tests(Subject { kind: RoundKind::OldTests, tree: &mixed, ..self.subject }, self.references)?
        };
        Ok(Predecessor { place, seen, old_tests: Some((on_new_code, TestSources::read(self.tools.store, &files)?)) })
    }

    /// Says what the tree did to the tests of one gate since these predecessors.
    pub fn test_effects(&self, index: usize, gate: &Gate, predecessors: &[Predecessor]) -> ChangeEffects {
        let earlier: Vec<EarlierTree> = predecessors.iter().filter_map(|tree| tree.for_gate(index)).collect();
        ChangeEffects {
            remarks: edits::remarks(gate, &self.seen[index], &earlier),
            unchecked: edits::why_unchecked(gate, &earlier),
            ..ChangeEffects::default()
        }
    }

    /// Adds what follows from the code that changed since a tree: how it is covered, and the tests that it holds.
    pub fn add_code_effects(&self, since: &TreeId, effects: &mut [ChangeEffects]) -> Result<()> {
        let gates = &self.tools.policy.gates;
        let measures = self.seen.iter().any(|seen| matches!(seen.contents.coverage, Some(Ok(_))));
        if since == self.subject.tree || !(measures || self.test_gates().next().is_some()) {
            return Ok(());
        }
        let store = self.tools.store;
        let files = store.changed_files(since, self.subject.tree)?;
        let mut lines = ChangedLines::default();
        if measures {
            lines = ChangedLines::between(store, since, self.subject.tree, &files, self.test_files)?;
        }
        for ((gate, seen), effects) in gates.values().zip(self.seen.iter()).zip(effects) {
            if !gate.junit.is_empty() {
                effects.shared_files = self.test_files.shared_with_code(&files, seen)?;
            }
            if let Some(Ok(coverage)) = &seen.contents.coverage {
                effects.coverage = Some(lines.against(coverage));
            }
        }
        Ok(())
    }

    /// Runs the new tests on the code of `before`, and adds those that fail there. With none, the change is unproven.
    pub fn add_proof(&self, before: &TreeId, settled: &[TreeId], effects: &mut [ChangeEffects]) -> Result<()> {
        let mixed = self.test_files.mix(before, self.subject.tree)?;
        let subject = Subject { kind: RoundKind::OldCode, tree: &mixed, ..self.subject };
        let on_old_code = self.runner.observe_tests(subject, self.references)?;
        let files = self.changed_test_files(settled.last().unwrap_or(before))?;
        let sources = TestSources::read(self.tools.store, &files)?;
        let settled: Vec<Observations> =
            settled.iter().map(|tree| self.observe(RoundKind::Combined, tree)).collect::<Result<_>>()?;

        let mut is_proven = false;
        for (index, gate) in self.test_gates() {
            let settled: Vec<_> = settled.iter().map(|seen| &seen[index]).collect();
            let proven = edits::proven_tests(gate, &self.seen[index], &on_old_code[index], &settled, &sources);
            is_proven |= !proven.is_empty();
            effects[index].remarks.extend(proven);
        }
        if !is_proven && let Some((index, _)) = self.test_gates().next() {
            let message = if files.is_empty() {
                "no test file was added or edited; a test in the same file as the code cannot run on the old code"
            } else {
                "every test that was added or edited passes on the old code too"
            };
            effects[index].remarks.push(Remark::of_name(RemarkKind::Unproven, "needs_test", message));
        }
        Ok(())
    }
}
