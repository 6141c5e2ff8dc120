//! Finds the tests that have turned red, also among tests that share a name and declare no file.
//!
//! Node 20 names no file in its reports, so two files' tests of one name can be compared only by count. By count, one
//! that breaks would hide behind one that is mended. The stack of each failure tells them apart.

use std::collections::{HashMap, HashSet};

use super::list::{Selection, Test, TestList};
use super::name::Name;
use crate::base::surplus;

/// Lists the red tests of `now` that were not red in `before`.
pub fn newly_red<'a>(now: &'a TestList, before: &TestList) -> Vec<&'a Test> {
    let by_count = now.missing_from(before, Selection::Red);
    if !now.all().iter().any(|test| test.failed_in.is_some()) {
        return by_count;
    }
    let (mut groups_now, groups_before) = (by_id(now), by_id(before));
    let mut placed_ids = HashSet::new();
    let mut by_place = Vec::new();
    for id in now.all().iter().filter(|test| test.failed_in.is_some()).map(|test| test.id.number()) {
        let (Some(group), Some(earlier)) = (groups_now.remove(&id), groups_before.get(&id)) else { continue };
        if group.len().max(earlier.len()) > 1 && are_all_placed(&group) && are_all_placed(earlier) {
            placed_ids.insert(id);
            by_place.extend(in_other_files(&group, earlier));
        }
    }
    by_count.into_iter().filter(|test| !placed_ids.contains(&test.id.number())).chain(by_place).collect()
}

fn by_id(tests: &TestList) -> HashMap<u32, Vec<&Test>> {
    let mut groups: HashMap<u32, Vec<&Test>> = HashMap::new();
    for test in tests.all() {
        groups.entry(test.id.number()).or_default().push(test);
    }
    groups
}

fn are_all_placed(namesakes: &[&Test]) -> bool {
    namesakes.iter().all(|test| test.finding.is_none() || test.failed_in.is_some())
}

/// Lists the failures for which no earlier one in the same file is left.
fn in_other_files<'a>(namesakes: &[&'a Test], earlier: &[&Test]) -> Vec<&'a Test> {
    let file_of = |test: &Test| test.failed_in.map(Name::number);
    let failures = namesakes.iter().filter_map(|test| Some((file_of(test)?, *test)));
    surplus(failures, earlier.iter().filter_map(|test| file_of(test)))
}
