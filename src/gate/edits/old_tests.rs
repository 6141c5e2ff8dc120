//! Finds the tests that pass only because they were edited. An old test that cannot run counts as failing.

use std::collections::HashSet;

use super::may_drop::MayDrop;
use super::tally::TestLookup;
use super::{OldTests, Remark, RemarkKind, why_incomplete};
use crate::gate::observe::Observation;
use crate::gate::reports::{Selection, StandIn, Test};
use crate::plan::Gate;

/// The most characters of a failure that a remark quotes.
const MOST_QUOTED: usize = 200;

/// Lists the weakened and the rewritten tests. `before` is of the earlier tree, and `seen` of the one being judged.
pub fn compare(gate: &Gate, before: &Observation, old_tests: OldTests, seen: &Observation) -> Vec<Remark> {
    let mut remarks = listed_tests(gate, before, old_tests, seen);
    // Only a gate that now runs its tests can have been made to pass.
    if seen.contents.tests.all().iter().any(|test| test.outcome.ran()) {
        remarks.extend(unlisted_tests(gate, before, old_tests, seen));
    }
    remarks
}

fn listed_tests(gate: &Gate, before: &Observation, old_tests: OldTests, seen: &Observation) -> Vec<Remark> {
    let lookups = [before, old_tests.seen, seen].map(TestLookup::of);
    let was_incomplete = why_incomplete(before, gate).is_some();
    let mut remarks = Vec::new();
    let mut handled = HashSet::new();
    let mut tests = seen.contents.tests.missing_from(&old_tests.seen.contents.tests, Selection::Passed);
    // One old test that does not compile keeps many from running, and the edited one is what a reviewer must see.
    tests.sort_by_cached_key(|test| !old_tests.sources.has_new_body(test));
    for test in tests {
        let is_stable = lookups[..2].iter().any(|lookup| lookup.has_id_of(test));
        if !handled.insert(if is_stable { test.key() } else { test.normalised_key() }) {
            continue;
        }
        let [on_old_code, on_new_code, now] = lookups.each_ref().map(|lookup| lookup.tally(test, is_stable));
        let red_before =
            if on_old_code.listed == 0 && was_incomplete { on_new_code.failed } else { on_old_code.failed };
        let not_passing = on_old_code.listed.max(on_new_code.listed) - on_new_code.passed;
        let (kind, lead) = if red_before > now.failed && not_passing > now.failed {
            (RemarkKind::Weakened, "it was red, and passes only as edited")
        } else if on_old_code.passed > on_new_code.passed || on_new_code.failed > now.failed {
            (RemarkKind::Rewritten, "rewritten")
        } else {
            continue;
        };
        let expectation = match on_new_code.first_failure {
            Some(failure) => describe_failure(failure, old_tests),
            None if on_new_code.listed > 0 => "the old test is skipped on the new code".to_owned(),
            None => format!("the old test cannot run on the new code: {}", why_not_run(gate, test, old_tests.seen)),
        };
        let mut remark = Remark::of_test(kind, test, format!("{lead}; {expectation}"));
        if let Some((path, line)) = old_tests.sources.place_now(test) {
            remark.path = Some(path.to_owned());
            remark.line = Some(line);
        } else if let Some(finding) = on_new_code.first_failure.and_then(|failure| failure.finding.as_ref()) {
            remark.path = finding.path.clone();
            remark.line = finding.line;
        }
        remarks.push(remark);
    }
    remarks
}

/// Finds the old tests that load neither on the old code nor on the new, and so are in no list.
fn unlisted_tests(gate: &Gate, before: &Observation, old_tests: OldTests, seen: &Observation) -> Vec<Remark> {
    const MESSAGE: &str = "it could not run, and runs only as edited";
    let lists_nothing =
        |seen: &Observation| seen.contents.tests.all().is_empty() && why_incomplete(seen, gate).is_some();
    let mut remarks = Vec::new();
    if lists_nothing(before) && lists_nothing(old_tests.seen) {
        let may_drop = MayDrop::new(&gate.may_drop);
        let cause = why_incomplete(old_tests.seen, gate).unwrap_or_default();
        for (path, is_gone) in old_tests.sources.old_paths() {
            if !is_gone {
                remarks.push(Remark::of_file(RemarkKind::Weakened, path, format!("{MESSAGE}; as it was, {cause}")));
            } else if !may_drop.allows_file(path, seen.locator.as_ref()) {
                remarks.push(Remark::of_file(RemarkKind::Lost, path, "it could not run, and is now gone"));
            }
        }
        return remarks;
    }

    let (listing, other) =
        if lists_nothing(old_tests.seen) { (before, old_tests.seen) } else { (old_tests.seen, before) };
    let mut handled = HashSet::new();
    for (test, stand_in) in listing.contents.tests.stand_ins() {
        let fails_on = |seen: &Observation| seen.contents.tests.stand_ins().any(|(found, _)| found.key() == test.key());
        let failed_on_both = lists_nothing(other) || fails_on(other);
        if failed_on_both && !fails_on(seen) && !matches!(stand_in, StandIn::NoTests) && handled.insert(test.key()) {
            let message = format!("{MESSAGE}; {}", describe_failure(test, old_tests));
            remarks.push(Remark::of_test(RemarkKind::Weakened, test, message));
        }
    }
    remarks
}

/// Says what an old test expected: the line at which it fails, if that is known, and how it fails.
fn describe_failure(failure: &Test, old_tests: OldTests) -> String {
    let Some(finding) = &failure.finding else { return "the old test fails on the new code".to_owned() };
    let place = finding.path.as_deref().zip(finding.line);
    let subject = match place.and_then(|(path, line)| old_tests.sources.old_line(path, line)) {
        Some(line) => format!("`{line}`"),
        None => "test".to_owned(),
    };
    match in_one_line(&finding.message).as_str() {
        "" => format!("the old {subject} fails on the new code"),
        how => format!("the old {subject} fails on the new code: {how}"),
    }
}

/// Quotes the failure that kept a test from running, preferably that of its own file.
fn why_not_run(gate: &Gate, test: &Test, old_tests: &Observation) -> String {
    let stand_ins = || old_tests.contents.tests.stand_ins().map(|(stand_in, _)| stand_in);
    let culprit = stand_ins().find(|stand_in| stand_in.file == test.file).or_else(|| stand_ins().next());
    match culprit.and_then(|culprit| culprit.finding.as_deref()).or(old_tests.printed.first()) {
        Some(finding) => in_one_line(&finding.message),
        None => why_incomplete(old_tests, gate).unwrap_or_else(|| "the runner does not list it".to_owned()),
    }
}

/// Joins the start of a failure's text into one line, without its stack frames. If pytest has marked the lines that
/// hold the error, only those are kept.
fn in_one_line(message: &str) -> String {
    let mut lines: Vec<&str> = message.lines().filter_map(|line| line.strip_prefix("E  ")).collect();
    if lines.is_empty() {
        let before_frames = message.lines().map(str::trim).take_while(|line| !line.starts_with("at "));
        lines = before_frames.filter(|line| !is_padding(line)).collect();
    }
    let words: Vec<&str> = lines.iter().flat_map(|line| line.split_whitespace()).collect();
    let text = words.join(" ");
    match text.char_indices().nth(MOST_QUOTED) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text,
    }
}

/// Tells whether a line is one that Go or Rust prints for every failure, and that would crowd out the expectation.
fn is_padding(line: &str) -> bool {
    line == "Failed"
        || ["=== ", "--- FAIL: ", "note: run with `RUST_BACKTRACE"].iter().any(|start| line.starts_with(start))
        || (line.starts_with("thread '") && line.contains(" panicked at "))
}
