//! Puts what a gate proved, or why it did not pass, into one line.

use super::ChangeEffects;
use crate::base::count;
use crate::event::{ChangedCoverage, GateResult, Names, TestCounts};
use crate::gate::edits::{Remark, RemarkKind, Ruling};
use crate::plan::Gate;

const MOST_FLAKY_NAMES: usize = 5;
const MOST_FILES: usize = 3;

pub fn of_failures(gate: &Gate, failures: usize, counts: TestCounts) -> String {
    if gate.sarif.is_empty() && !gate.only_new_failures && failures <= counts.total {
        return format!("{failures} of {} failed", count(counts.total - counts.skipped, "test"));
    }
    let new = if gate.only_new_failures { "new " } else { "" };
    let kind = if counts.total == 0 { "error" } else { "failure" };
    count(failures, &format!("{new}{kind}"))
}

pub fn of_coverage(coverage: ChangedCoverage) -> String {
    match coverage.lines {
        0 => "no changed line to cover".to_owned(),
        lines => format!("the tests ran {} of {}", coverage.run, count(lines, "changed line")),
    }
}

/// Says what the remarks of one kind that refuse a tree amount to.
pub fn of_objection(kind: RemarkKind, remarks: &[Remark]) -> String {
    let refused = remarks.iter().filter(|remark| remark.kind == kind && remark.ruling == Ruling::Refused);
    let names = refused.map(|remark| remark.name.as_str()).collect::<Names>().listed(1);
    match kind {
        RemarkKind::Lost => format!("no longer runs {names}"),
        RemarkKind::Weakened => format!("an edit to the tests, and not to the code, turned {names} green"),
        RemarkKind::Rewritten => format!("the change rewrites the expectations of {names}, which the policy refuses"),
        RemarkKind::Protected => format!("the changes since the base touch {names}, which the policy protects"),
        _ => "no added or edited test fails on the old code".to_owned(),
    }
}

pub fn of_pass(gate: &Gate, result: &GateResult, effects: &ChangeEffects) -> String {
    let mut parts = vec![match result.tests {
        Some(tests) => format!("{} run", count(tests.total - tests.skipped, "test")),
        None if gate.sarif.is_empty() => "exit code only".to_owned(),
        None if gate.only_new_failures => "no new error in its report".to_owned(),
        None => "no error in its report".to_owned(),
    }];
    let is_warned_loss = |remark: &&Remark| remark.kind == RemarkKind::Lost && remark.ruling == Ruling::Warned;
    let counted = [
        (result.rewritten.count, "rewritten"),
        (result.weakened.count, "weakened"),
        (result.tests.map_or(0, |tests| tests.skipped), "skipped"),
        (result.added.count, "added"),
        (result.renamed.count, "renamed"),
        (result.fixed.count, "turned from red to green"),
        (result.proven.count, "proven to need the change"),
        (result.lost.count, "lost"),
        (effects.remarks.iter().filter(is_warned_loss).count(), "gone since the base"),
        (result.dropped.count, "dropped by permission"),
        (result.waived.count, "waived"),
        (result.tolerated, "failing as before"),
    ];
    for (count, what) in counted {
        if count > 0 {
            parts.push(format!("{count} {what}"));
        }
    }
    if result.flaky {
        let names = &result.flaky_tests.names[..result.flaky_tests.names.len().min(MOST_FLAKY_NAMES)];
        parts.push(if names.is_empty() { "flaky".to_owned() } else { format!("flaky: {}", names.join(", ")) });
    }
    parts.extend(result.changed_coverage.map(of_coverage));
    parts.join(", ")
}

/// Says that a gate which passed for its old failures also shows errors that are new.
pub fn of_new_errors(errors: usize) -> String {
    if errors == 0 { String::new() } else { format!(", but {} to check", count(errors, "new error message")) }
}

/// Says what could not be checked, in words that can follow any proof.
pub fn of_gaps(effects: &ChangeEffects) -> String {
    let listed = |paths: &[String]| paths.iter().map(String::as_str).collect::<Names>().listed(MOST_FILES);
    let mut gaps = String::new();
    if let Some(why) = &effects.unchecked {
        gaps += &format!(", lost tests could not be checked ({why})");
    }
    if !effects.shared_files.is_empty() {
        gaps += &format!(
            ", edits to tests that share a file with the code were not checked ({})",
            listed(&effects.shared_files)
        );
    }
    if let Some(coverage) = effects.coverage.as_ref().filter(|coverage| !coverage.unmeasured.is_empty()) {
        gaps += &format!(", coverage was not measured for {}", listed(&coverage.unmeasured));
    }
    gaps
}
