//! Turns what a gate left on a tree into a status and a proof, by comparing it with earlier trees.

mod hint;
mod lost;
mod may_drop;
#[cfg(test)]
mod tests;

use std::collections::HashMap;

use super::observe::Observation;
use super::reports::{Selection, Test, TestList, TestOutcome};
use crate::base::count;
use crate::event::{Exit, Finding, GateResult, GateStatus, Level, Names, TestCounts};
use crate::plan::Gate;

const MOST_FINDINGS: usize = 1000;
const MOST_FLAKY_NAMES_IN_A_PROOF: usize = 5;
/// From this exit code on, a shell says that it could not run its command, or that a signal ended it.
const FIRST_SHELL_CODE: i32 = 126;

/// What the same gate found on the trees that came before the one being judged.
pub struct EarlierObservations<'a> {
    /// The start tree, from which added and fixed tests are counted.
    pub baseline: &'a Observation,
    /// What `only_new_failures` compares with: the baseline, or a pull request's merge base.
    pub reference: &'a Observation,
    /// Every tree whose tests must still run: the start tree, and the trees of the changes that this one builds on.
    /// The list is empty when the tree being judged is no change at all.
    pub ancestors: Vec<&'a Observation>,
}

/// The failures in a gate's reports.
struct ReportedFailures<'a> {
    /// The failures that count against the tree.
    new: Vec<&'a Finding>,
    /// How many more there are, which `only_new_failures` lets pass.
    tolerated: usize,
}

/// The status and the proof of a gate that did not pass.
struct GateFault {
    status: GateStatus,
    proof: String,
}

/// Judges what the gate of this name left on one tree.
pub fn assess(name: &str, gate: &Gate, seen: &Observation, earlier: &EarlierObservations) -> GateResult {
    let failures = failures(gate, seen, earlier.reference);
    let (findings, more_findings) = findings(&failures, seen);
    let tests = &seen.contents.tests;
    let baseline_tests = &earlier.baseline.contents.tests;
    let counts = count_tests(tests.all());
    let losses = lost::since(&earlier.ancestors, gate, seen);
    let unchecked = why_unchecked(gate, earlier);
    // A test that the baseline did not list may have been there all the same.
    let added = match lost::why_incomplete(earlier.baseline, gate) {
        Some(_) => Vec::new(),
        None => tests.missing_from(baseline_tests, Selection::Ran),
    };
    let fault = fault(gate, seen, earlier.reference, &failures, counts);

    let mut result = GateResult {
        gate: name.to_owned(),
        status: GateStatus::Passed,
        proof: String::new(),
        hint: fault.as_ref().and_then(|_| hint::for_failed_gate(name, gate, seen, earlier)),
        exit: seen.exit,
        millis: seen.elapsed.as_millis() as u64,
        tests: (!gate.junit.is_empty()).then_some(counts),
        added: names(&added),
        fixed: names(&tests.recovered_since(baseline_tests)),
        lost: names_of_gone(&losses.lost.tests, tests),
        lost_unchecked: unchecked.is_some(),
        dropped: names_of_gone(&losses.dropped.tests, tests),
        tolerated: failures.tolerated,
        flaky: (seen.was_retried && fault.is_none()) || !seen.flaky_tests.is_empty(),
        flaky_tests: seen.flaky_tests.iter().copied().collect(),
        findings,
        more_findings,
        logs: seen.logs.clone(),
        reports: seen.reports.clone(),
    };
    match fault {
        Some(fault) => {
            result.status = fault.status;
            result.proof = fault.proof;
        }
        None => result.proof = describe_pass(gate, &result),
    }
    if let Some(why) = unchecked {
        result.proof += &format!(", lost tests could not be checked ({why})");
    }
    result
}

/// Sorts the failures in a gate's reports into those that count and those that `reference` had too.
fn failures<'a>(gate: &Gate, seen: &'a Observation, reference: &Observation) -> ReportedFailures<'a> {
    let tests = &seen.contents.tests;
    let results = seen.contents.failed_results();
    let of_tests = tests.all().iter().filter_map(|test| test.finding.as_deref());
    let all: Vec<&Finding> = of_tests.chain(results.map(|result| &result.finding)).collect();
    if !gate.only_new_failures {
        return ReportedFailures { new: all, tolerated: 0 };
    }

    let new_tests = tests.missing_from(&reference.contents.tests, Selection::Red);
    let mut new: Vec<&Finding> = new_tests.into_iter().filter_map(|test| test.finding.as_deref()).collect();
    let mut old_results: HashMap<&str, usize> = HashMap::new();
    for result in reference.contents.failed_results() {
        *old_results.entry(&result.key).or_default() += 1;
    }
    for result in seen.contents.failed_results() {
        match old_results.get_mut(result.key.as_str()) {
            Some(left) if *left > 0 => *left -= 1,
            _ => new.push(&result.finding),
        }
    }
    ReportedFailures { tolerated: all.len() - new.len(), new }
}

/// Gives the findings to record, with the failures first, and the number of those that are left out.
fn findings(failures: &ReportedFailures, seen: &Observation) -> (Vec<Finding>, usize) {
    let reported = seen.contents.results.iter().map(|result| &result.finding);
    let lesser = reported.filter(|finding| finding.level != Level::Failure);
    let mut all = failures.new.iter().copied().chain(&seen.printed).chain(lesser);
    let recorded = all.by_ref().take(MOST_FINDINGS).cloned().collect();
    (recorded, all.count())
}

fn count_tests(tests: &[Test]) -> TestCounts {
    let with = |outcomes: &[TestOutcome]| tests.iter().filter(|test| outcomes.contains(&test.outcome)).count();
    TestCounts {
        total: tests.len(),
        failed: with(&[TestOutcome::Failed, TestOutcome::Broken]),
        skipped: with(&[TestOutcome::Skipped]),
    }
}

fn names(tests: &[&Test]) -> Names {
    tests.iter().map(|test| test.masked_id.text()).collect()
}

/// Names tests that are gone. Where another file still has a test of that name, the file tells which one is meant.
fn names_of_gone(gone: &[&Test], remaining: &TestList) -> Names {
    let name = |test: &&Test| match test.file {
        Some(file) if remaining.has_namesake_of(test) => format!("{} in {}", test.masked_id.text(), file.text()),
        _ => test.masked_id.text().to_owned(),
    };
    let names: Vec<String> = gone.iter().map(name).collect();
    names.iter().map(String::as_str).collect()
}

/// Says why more tests may be lost than can be named, if that is so.
fn why_unchecked(gate: &Gate, earlier: &EarlierObservations) -> Option<String> {
    if gate.junit.is_empty() {
        return None;
    }
    earlier.ancestors.iter().find_map(|ancestor| {
        let tree = if std::ptr::eq(*ancestor, earlier.baseline) { "on the start tree" } else { "before this change" };
        Some(format!("{tree}, {}", lost::why_incomplete(ancestor, gate)?))
    })
}

/// Finds the first reason for which a gate did not pass, if there is one.
fn fault(
    gate: &Gate,
    seen: &Observation,
    reference: &Observation,
    failures: &ReportedFailures,
    counts: TestCounts,
) -> Option<GateFault> {
    let exit_is_explained = failures.tolerated > 0 && is_no_worse(seen.exit, reference.exit);
    if let Some(error) = &seen.error {
        Some(GateFault { status: GateStatus::Error, proof: error.clone() })
    } else if !failures.new.is_empty() {
        Some(GateFault { status: GateStatus::Failed, proof: describe_failures(gate, failures.new.len(), counts) })
    } else if !seen.exit.is_success() && !exit_is_explained {
        Some(GateFault { status: GateStatus::Failed, proof: format!("the command {}", seen.exit) })
    } else {
        seen.contents.why_empty(gate).map(|proof| GateFault { status: GateStatus::Empty, proof })
    }
}

/// Tells whether old failures can explain an exit code, as they do one that they caused before. A lower code counts
/// too, since some runners exit with the number of failures.
fn is_no_worse(exit: Exit, before: Exit) -> bool {
    matches!((exit, before), (Exit::Code(now), Exit::Code(before)) if now <= before && now < FIRST_SHELL_CODE)
}

fn describe_failures(gate: &Gate, failures: usize, counts: TestCounts) -> String {
    if gate.sarif.is_empty() && !gate.only_new_failures {
        return format!("{failures} of {} failed", count(counts.total - counts.skipped, "test"));
    }
    let new = if gate.only_new_failures { "new " } else { "" };
    let kind = if counts.total == 0 { "error" } else { "failure" };
    count(failures, &format!("{new}{kind}"))
}

fn describe_pass(gate: &Gate, result: &GateResult) -> String {
    let mut parts = vec![match result.tests {
        Some(tests) => format!("{} run", count(tests.total - tests.skipped, "test")),
        None if gate.sarif.is_empty() => "exit code only".to_owned(),
        None if gate.only_new_failures => "no new error in its report".to_owned(),
        None => "no error in its report".to_owned(),
    }];
    let counted = [
        (result.tests.map_or(0, |tests| tests.skipped), "skipped"),
        (result.added.count, "added"),
        (result.fixed.count, "turned from red to green"),
        (result.lost.count, "lost"),
        (result.dropped.count, "dropped by permission"),
        (result.tolerated, "failing as before"),
    ];
    for (count, what) in counted {
        if count > 0 {
            parts.push(format!("{count} {what}"));
        }
    }
    if result.flaky {
        let names = &result.flaky_tests.names[..result.flaky_tests.names.len().min(MOST_FLAKY_NAMES_IN_A_PROOF)];
        parts.push(if names.is_empty() { "flaky".to_owned() } else { format!("flaky: {}", names.join(", ")) });
    }
    parts.join(", ")
}
