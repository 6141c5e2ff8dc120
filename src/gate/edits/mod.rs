//! Finds what a change did to the tests. A suite cannot vouch for a change to itself, so the old tests are run on the
//! new code, and the three outcomes of each test are compared: before, on that mixed tree, and after.

mod definitions;
mod lost;
mod may_drop;
mod old_tests;
mod proven;
mod remark;
mod renames;
mod sources;
mod tally;
mod test_files;

use super::observe::Observation;
use super::reports::Selection;
use crate::plan::Gate;

pub use lost::why_incomplete;
pub use may_drop::MayDrop;
pub use proven::proven_tests;
pub use remark::{Remark, RemarkKey, RemarkKind, Ruling};
pub use sources::TestSources;
pub use test_files::TestFiles;

/// What one gate found on a tree that came before the one being judged.
pub struct EarlierTree<'a> {
    /// Where this tree is, in words such as "on the start tree".
    pub place: &'static str,
    pub seen: &'a Observation,
    /// This is `None` if the old tests did not need to run.
    pub old_tests: Option<OldTests<'a>>,
}

/// What the gate found when the test files of an earlier tree ran on the code being judged.
#[derive(Clone, Copy)]
pub struct OldTests<'a> {
    pub seen: &'a Observation,
    pub sources: &'a TestSources,
}

/// Lists the tests that were lost, dropped, renamed, weakened or rewritten since any of the earlier trees.
pub fn remarks(gate: &Gate, seen: &Observation, earlier: &[EarlierTree]) -> Vec<Remark> {
    if gate.junit.is_empty() {
        return Vec::new();
    }
    let mut ancestors: Vec<&Observation> = earlier.iter().map(|tree| tree.seen).collect();
    for tree in earlier {
        // A tree that did not build lists no test, but its tests may well be listed on the mended code.
        if let Some(old_tests) = tree.old_tests
            && why_incomplete(tree.seen, gate).is_some()
        {
            ancestors.push(old_tests.seen);
        }
    }
    let losses = lost::since(&ancestors, gate, seen);
    let mut gone = losses.lost.tests;
    let mut remarks = renames::take_renamed(&mut gone, seen, earlier);
    remarks.extend(gone.iter().map(|test| Remark::of_gone(RemarkKind::Lost, test, seen)));
    remarks.extend(losses.dropped.tests.iter().map(|test| Remark::of_gone(RemarkKind::Dropped, test, seen)));
    for tree in earlier {
        if let Some(old_tests) = tree.old_tests {
            Remark::add_new(&mut remarks, old_tests::compare(gate, tree.seen, old_tests, seen));
        }
    }
    remarks
}

/// Says why more tests may be lost than can be named, if that is so.
pub fn why_unchecked(gate: &Gate, earlier: &[EarlierTree]) -> Option<String> {
    if gate.junit.is_empty() {
        return None;
    }
    earlier.iter().find_map(|tree| Some(format!("{}, {}", tree.place, why_incomplete(tree.seen, gate)?)))
}

/// Tells whether something that was red on an earlier tree, or could not run there, may be green now.
pub fn may_have_turned_green(gate: &Gate, before: &Observation, seen: &Observation) -> bool {
    why_incomplete(before, gate).is_some()
        || !before.contents.tests.missing_from(&seen.contents.tests, Selection::Red).is_empty()
}

/// Tells whether a tree lacks, or has turned green, a test that `part` added to the start tree or made red.
pub fn affects_tests_of(gate: &Gate, part: &Observation, start: &Observation, seen: &Observation) -> bool {
    if why_incomplete(part, gate).is_some() && why_incomplete(start, gate).is_none() {
        return true;
    }
    [Selection::Ran, Selection::Red].into_iter().any(|selection| {
        let changed = part.contents.tests.missing_from(&seen.contents.tests, selection);
        if changed.is_empty() {
            return false;
        }
        let own = part.contents.tests.missing_from(&start.contents.tests, selection);
        let own: std::collections::HashSet<_> = own.iter().map(|test| test.key()).collect();
        changed.iter().any(|test| own.contains(&test.key()))
    })
}
