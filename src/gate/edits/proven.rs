//! Finds the tests that show a change to be needed.

use std::collections::HashSet;

use super::tally::TestLookup;
use super::{Remark, RemarkKind, TestSources, why_incomplete};
use crate::gate::observe::Observation;
use crate::gate::reports::{Selection, StandIn, Test};
use crate::plan::Gate;

/// Lists the added or edited tests that pass on the tree being judged, and fail on the old code.
///
/// `settled` are the trees that had passed the gates before, the start tree included. `sources` are the test files
/// that differ from those of the last of them.
pub fn proven_tests(
    gate: &Gate,
    seen: &Observation,
    on_old_code: &Observation,
    settled: &[&Observation],
    sources: &TestSources,
) -> Vec<Remark> {
    let old_code = TestLookup::of(on_old_code);
    let could_not_all_run = why_incomplete(on_old_code, gate).is_some();
    let were_all_listed = settled.last().is_some_and(|seen| why_incomplete(seen, gate).is_none());
    let settled: Vec<TestLookup> = settled.iter().map(|seen| TestLookup::of(seen)).collect();

    let is_proven = |test: &Test| {
        let is_stable = settled.iter().chain([&old_code]).any(|lookup| lookup.has_id_of(test));
        let before: Vec<_> = settled.iter().map(|lookup| lookup.tally(test, is_stable)).collect();
        let is_added = were_all_listed && before.iter().all(|tally| tally.listed == 0);
        let is_own = is_added || sources.has_new_body(test);
        let without_change = old_code.tally(test, is_stable);
        if without_change.failed > 0 {
            // A test that was green can only have turned red through an edit to its helpers or its snapshot.
            is_own || before.last().is_some_and(|tally| tally.listed > 0 && tally.failed == 0)
        } else {
            is_own && without_change.listed == 0 && could_not_all_run && !is_held_up_by_others(test, on_old_code)
        }
    };
    let mut handled = HashSet::new();
    let mut remarks = Vec::new();
    for test in seen.contents.tests.missing_from(&on_old_code.contents.tests, Selection::Passed) {
        if handled.insert(test.key()) && is_proven(test) {
            remarks.push(Remark::of_test(RemarkKind::Proven, test, "it fails on the old code"));
        }
    }
    remarks
}

/// Tells whether a test did not run only because other files did not load, which says nothing about this test. pytest
/// runs no test at all in that case.
fn is_held_up_by_others(test: &Test, seen: &Observation) -> bool {
    let Some(file) = test.file else { return false };
    let mut stand_ins = seen.contents.tests.stand_ins().peekable();
    stand_ins.peek().is_some()
        && stand_ins.all(|(_, stand_in)| match stand_in {
            StandIn::NotLoaded(unlisted) => {
                !unlisted.files.is_empty() && unlisted.files.iter().all(|other| other != file.text())
            }
            StandIn::Surroundings | StandIn::NoTests => false,
        })
}
