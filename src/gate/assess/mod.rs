//! Turns what a gate left on a tree into a status and a proof, by comparing it with earlier trees.

mod hint;
mod new_errors;
mod proof;
#[cfg(test)]
mod tests;

use std::collections::HashSet;

use super::changed_lines::CoverageOutcome;
use super::edits::{Remark, RemarkKind, Ruling, why_incomplete};
use super::observe::Observation;
use super::reports::{Selection, Test, TestOutcome, newly_red};
use crate::base::surplus;
use crate::event::{Exit, Finding, GateResult, GateStatus, Level, Names, TestCounts};
use crate::plan::Gate;

pub use proof::of_objection;

const MOST_FINDINGS: usize = 1000;
/// From this exit code on, a shell says that it could not run its command, or that a signal ended it.
const FIRST_SHELL_CODE: i32 = 126;

/// What the same gate found on the trees from which failures and new tests are counted.
#[derive(Clone, Copy)]
pub struct Baselines<'a> {
    /// The start tree, from which added and fixed tests are counted.
    pub baseline: &'a Observation,
    /// What `only_new_failures` compares with: the baseline, or a pull request's merge base.
    pub reference: &'a Observation,
}

/// What a change did to the tests of one gate, and how they cover it.
#[derive(Default)]
pub struct ChangeEffects {
    pub remarks: Vec<Remark>,
    /// Why more tests may be lost than the remarks name.
    pub unchecked: Option<String>,
    /// The edited files that hold both code and tests.
    pub shared_files: Vec<String>,
    pub coverage: Option<CoverageOutcome>,
}

pub struct Assessment {
    pub result: GateResult,
    /// The gate did not pass for a reason of its own, which no waiver can excuse.
    pub is_red: bool,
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

/// Gives the status that a gate has whatever the change was.
pub fn status(gate: &Gate, seen: &Observation, baselines: Baselines) -> GateStatus {
    let failures = failures(gate, seen, baselines.reference);
    fault(gate, seen, baselines.reference, &failures).map_or(GateStatus::Passed, |fault| fault.status)
}

/// Judges what the gate of this name left on a tree that is only there to be compared with.
pub fn by_itself(name: &str, gate: &Gate, seen: &Observation, baselines: Baselines) -> GateResult {
    with_effects(name, gate, seen, baselines, &ChangeEffects::default()).result
}

/// Judges what the gate of this name left on a changed tree.
pub fn with_effects(
    name: &str,
    gate: &Gate,
    seen: &Observation,
    baselines: Baselines,
    effects: &ChangeEffects,
) -> Assessment {
    let failures = failures(gate, seen, baselines.reference);
    let own_fault = fault(gate, seen, baselines.reference, &failures);
    let flaky = (seen.was_retried && own_fault.is_none()) || !seen.flaky_tests.is_empty();
    let low_coverage = coverage_fault(gate, effects);
    // If a red gate broke off, the tests that it did not list were never reached. To call them gone would mislead.
    let broke_off = own_fault.is_some() && why_incomplete(seen, gate).is_some();
    let remarks = effects.remarks.iter().filter(|remark| !(broke_off && remark.kind == RemarkKind::Lost));
    let is_excused = own_fault.is_none() && failures.tolerated > 0;
    let new_errors = if is_excused { new_errors::since(baselines.reference, seen) } else { Vec::new() };
    let of_change = remarks.filter_map(Remark::finding).chain(new_errors.iter().cloned()).collect();
    let (findings, more_findings) = findings(&failures, seen, of_change, effects, low_coverage.is_some());
    let own_fault = own_fault.or(low_coverage);
    let is_red = own_fault.is_some();

    let (tests, baseline_tests) = (&seen.contents.tests, &baselines.baseline.contents.tests);
    // A test that the baseline did not list may have been there all the same.
    let added = match why_incomplete(baselines.baseline, gate) {
        Some(_) => Vec::new(),
        None => tests.missing_from(baseline_tests, Selection::Ran),
    };
    let named = |is_wanted: &dyn Fn(&Remark) -> bool| -> Names {
        effects.remarks.iter().filter(|remark| is_wanted(remark)).map(|remark| remark.name.as_str()).collect()
    };
    let mut result = GateResult {
        gate: name.to_owned(),
        status: GateStatus::Passed,
        proof: String::new(),
        hint: own_fault.as_ref().and_then(|_| hint::for_failed_gate(name, gate, seen, baselines)),
        exit: seen.exit,
        millis: seen.elapsed.as_millis() as u64,
        tests: (!gate.junit.is_empty()).then(|| count_tests(tests.all())),
        added: names_except(added, RemarkKind::Renamed, effects),
        fixed: names_except(tests.recovered_since(baseline_tests), RemarkKind::Weakened, effects),
        lost: named(&|remark| remark.kind == RemarkKind::Lost && remark.ruling == Ruling::Refused),
        lost_unchecked: effects.unchecked.is_some(),
        dropped: named(&|remark| remark.kind == RemarkKind::Dropped),
        rewritten: named(&|remark| remark.kind == RemarkKind::Rewritten),
        weakened: named(&|remark| remark.kind == RemarkKind::Weakened),
        renamed: named(&|remark| remark.kind == RemarkKind::Renamed),
        proven: named(&|remark| remark.kind == RemarkKind::Proven),
        waived: named(&|remark| remark.ruling == Ruling::Waived),
        edits_unchecked: effects.shared_files.iter().map(String::as_str).collect(),
        changed_coverage: effects.coverage.as_ref().map(|coverage| coverage.counts),
        tolerated: failures.tolerated,
        flaky,
        flaky_tests: seen.flaky_tests.iter().copied().collect(),
        findings,
        more_findings,
        logs: seen.logs.clone(),
        reports: seen.reports.clone(),
    };
    match own_fault.or_else(|| fault_of_edits(&effects.remarks)) {
        Some(fault) => {
            result.status = fault.status;
            result.proof = fault.proof;
        }
        None => result.proof = proof::of_pass(gate, &result, effects) + &proof::of_new_errors(new_errors.len()),
    }
    result.proof += &proof::of_gaps(effects);
    Assessment { result, is_red }
}

/// Sorts the failures in a gate's reports into those that count and those that `reference` had too.
fn failures<'a>(gate: &Gate, seen: &'a Observation, reference: &Observation) -> ReportedFailures<'a> {
    let tests = &seen.contents.tests;
    let results = seen.contents.failed_results();
    let of_tests = tests.all().iter().filter_map(|test| test.finding.as_deref());
    let mut all: Vec<&Finding> = of_tests.chain(results.map(|result| &result.finding)).collect();

    let new_tests = newly_red(tests, &reference.contents.tests);
    let mut new: Vec<&Finding> = new_tests.into_iter().filter_map(|test| test.finding.as_deref()).collect();
    let old_results = reference.contents.failed_results().map(|result| &result.key);
    new.extend(surplus(seen.contents.failed_results().map(|result| (&result.key, &result.finding)), old_results));
    if gate.only_new_failures {
        return ReportedFailures { tolerated: all.len() - new.len(), new };
    }
    // Every failure counts, but those that the change caused are the first that its author needs to see.
    let caused: HashSet<*const Finding> = new.into_iter().map(std::ptr::from_ref).collect();
    all.sort_by_key(|finding| !caused.contains(&std::ptr::from_ref(*finding)));
    ReportedFailures { new: all, tolerated: 0 }
}

/// Gives the findings to record, with the gravest first, and the number of those that are left out.
fn findings(
    failures: &ReportedFailures,
    seen: &Observation,
    mut of_change: Vec<Finding>,
    effects: &ChangeEffects,
    is_coverage_low: bool,
) -> (Vec<Finding>, usize) {
    if let Some(coverage) = &effects.coverage {
        let level = if is_coverage_low { Level::Failure } else { Level::Warning };
        of_change.extend(coverage.findings.iter().map(|finding| Finding { level, ..finding.clone() }));
    }
    of_change.sort_by_key(|finding| finding.level);
    let reported = seen.contents.results.iter().map(|result| &result.finding);
    let lesser = reported.filter(|finding| finding.level != Level::Failure);
    let mut all = failures.new.iter().copied().chain(&seen.printed).chain(&of_change).chain(lesser);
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

/// Names tests, but not those for which a remark of this kind has a truer word.
fn names_except(tests: Vec<&Test>, kind: RemarkKind, effects: &ChangeEffects) -> Names {
    let remarked: HashSet<_> = effects.remarks.iter().map(Remark::key).collect();
    tests
        .iter()
        .filter(|test| !remarked.contains(&(kind, test.normalised_key())))
        .map(|test| test.masked_id.text())
        .collect()
}

/// Finds the first reason for which a gate did not pass, if there is one.
fn fault(gate: &Gate, seen: &Observation, reference: &Observation, failures: &ReportedFailures) -> Option<GateFault> {
    let exit_is_explained = failures.tolerated > 0 && is_no_worse(seen.exit, reference.exit);
    if let Some(error) = &seen.error {
        Some(GateFault { status: GateStatus::Error, proof: error.clone() })
    } else if !failures.new.is_empty() {
        let proof = proof::of_failures(gate, failures.new.len(), count_tests(seen.contents.tests.all()));
        Some(GateFault { status: GateStatus::Failed, proof })
    } else if !seen.exit.is_success() && !exit_is_explained {
        Some(GateFault { status: GateStatus::Failed, proof: format!("the command {}", seen.exit) })
    } else if let Some(proof) = seen.contents.why_empty(gate) {
        Some(GateFault { status: GateStatus::Empty, proof })
    } else if let Some(Err(why)) = &seen.contents.coverage {
        // This comes last, since many tools write no coverage when a test fails.
        Some(GateFault { status: GateStatus::Error, proof: why.clone() })
    } else {
        None
    }
}

fn coverage_fault(gate: &Gate, effects: &ChangeEffects) -> Option<GateFault> {
    let (counts, least) = (effects.coverage.as_ref()?.counts, gate.min_changed_coverage?);
    let is_enough = counts.run as f64 * 100.0 >= counts.lines as f64 * least;
    let proof = format!("{}, and `min_changed_coverage` is {least}%", proof::of_coverage(counts));
    (!is_enough).then_some(GateFault { status: GateStatus::Failed, proof })
}

/// Fails a gate whose tests were edited in a way that is refused. Lost tests leave the status alone, since a round with
/// any in `lost` does not pass.
fn fault_of_edits(remarks: &[Remark]) -> Option<GateFault> {
    let refused = remarks.iter().filter(|remark| remark.ruling == Ruling::Refused && remark.kind != RemarkKind::Lost);
    let kind = refused.map(|remark| remark.kind).min()?;
    Some(GateFault { status: GateStatus::Failed, proof: proof::of_objection(kind, remarks) })
}

/// Tells whether old failures can explain an exit code, as they do one that they caused before. A lower code counts
/// too, since some runners exit with the number of failures.
fn is_no_worse(exit: Exit, before: Exit) -> bool {
    matches!((exit, before), (Exit::Code(now), Exit::Code(before)) if now <= before && now < FIRST_SHELL_CODE)
}
