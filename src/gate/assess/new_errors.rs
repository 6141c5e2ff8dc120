//! Finds the error messages that are new on a tree whose failures are all old ones.
//!
//! An old failure can hide a new fault: the same test may now fail for another reason, or the command may fail for a
//! reason that no report names. Messages vary too much to refuse a change for that, so they are only pointed out.

use std::collections::HashSet;

use crate::event::{Finding, Level};
use crate::gate::observe::Observation;
use crate::gate::reports::without_varying_parts;

const MOST_NEW_ERRORS: usize = 10;

pub fn since(reference: &Observation, seen: &Observation) -> Vec<Finding> {
    let mut known: HashSet<String> = messages(reference).map(comparable).collect();
    let warning = |error: &str| Finding {
        path: None,
        line: None,
        title: None,
        message: format!("new beside the old failures: {error}"),
        level: Level::Warning,
    };
    messages(seen).filter(|error| known.insert(comparable(error))).take(MOST_NEW_ERRORS).map(warning).collect()
}

/// Lists the errors of the tests that failed, and then those in the output.
fn messages(seen: &Observation) -> impl Iterator<Item = &str> {
    let of_tests = seen.contents.tests.all().iter().filter_map(|test| test.finding.as_ref()?.message.lines().next());
    of_tests.chain(seen.printed_errors.iter().map(String::as_str))
}

/// Leaves out the numbers too, which are often times, counts or positions.
fn comparable(message: &str) -> String {
    without_varying_parts(message).replace(|character: char| character.is_ascii_digit(), "")
}
