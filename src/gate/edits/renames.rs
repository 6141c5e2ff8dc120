//! Pairs tests that are gone with new tests that have the same body.

use std::collections::{HashMap, HashSet, VecDeque};

use super::tally::TestLookup;
use super::{EarlierTree, Remark, RemarkKind};
use crate::gate::observe::Observation;
use crate::gate::reports::{Selection, Test};

/// Takes the renamed tests out of `gone`, and returns a remark for each.
///
/// A test was renamed if its old form passes on the new code, and a new test with its body passes too. One new test
/// stands for one old test at most.
pub fn take_renamed(gone: &mut Vec<&Test>, seen: &Observation, earlier: &[EarlierTree]) -> Vec<Remark> {
    let mut remarks = Vec::new();
    let mut taken: HashSet<*const Test> = HashSet::new();
    for tree in earlier {
        let Some(old_tests) = tree.old_tests.filter(|_| !gone.is_empty()) else { continue };
        let mut newcomers: HashMap<_, VecDeque<&Test>> = HashMap::new();
        for test in seen.contents.tests.missing_from(&old_tests.seen.contents.tests, Selection::Ran) {
            if test.outcome.passed() {
                for body in old_tests.sources.bodies_now(test) {
                    newcomers.entry(body).or_default().push_back(test);
                }
            }
        }
        let on_new_code = TestLookup::of(old_tests.seen);
        gone.retain(|test| {
            let tally = on_new_code.tally(test, on_new_code.has_id_of(test));
            if tally.passed == 0 || tally.failed > 0 {
                return true;
            }
            for body in old_tests.sources.bodies_before(test) {
                while let Some(successor) = newcomers.get_mut(&body).and_then(VecDeque::pop_front) {
                    if taken.insert(successor) {
                        remarks.push(renamed(test, successor));
                        return false;
                    }
                }
            }
            true
        });
    }
    remarks
}

fn renamed(old: &Test, new: &Test) -> Remark {
    let message = match old.file {
        Some(file) if old.id == new.id => format!("moved from {}", file.text()),
        _ => format!("renamed from {}", old.masked_id.text()),
    };
    // Without a path it is no annotation, of which a moved file would get hundreds.
    Remark { path: None, ..Remark::of_test(RemarkKind::Renamed, new, message) }
}
