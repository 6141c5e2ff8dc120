//! Turns what a gate left on a tree into a status and a proof, by comparing it with the baseline.

use std::collections::{BTreeMap, HashSet};

use globset::{Glob, GlobSet};

use super::observe::Observation;
use super::reports::{Outcome, Test};
use crate::event::{Exit, Finding, GateResult, GateStatus, Level, TestCounts};
use crate::plan::Gate;

const MOST_FINDINGS: usize = 1000;

/// What the same gate found on the trees that came before the one being judged.
pub struct Earlier<'a> {
    /// The start tree, from which added and fixed tests are counted.
    pub baseline: &'a Observation,
    /// What `only_new_failures` compares with: the baseline, or a pull request's merge base.
    pub reference: &'a Observation,
    /// Every tree whose tests must still run: the start tree, and the trees of the changes that this one builds on.
    /// It is empty when the tree being judged is no change at all.
    pub ancestors: Vec<&'a Observation>,
}

pub fn assess(name: &str, gate: &Gate, seen: &Observation, earlier: &Earlier) -> GateResult {
    let Earlier { baseline, reference, .. } = earlier;
    let mut old = Tally::of(reference.contents.failures().filter(|_| gate.only_new_failures).map(|(key, _)| key));
    let (tolerated, new): (Vec<_>, Vec<_>) = seen.contents.failures().partition(|(key, _)| old.take(key));

    let mut findings: Vec<Finding> = new.iter().map(|(_, finding)| (*finding).clone()).take(MOST_FINDINGS).collect();
    let lesser =
        seen.contents.results.iter().map(|(_, finding)| finding).filter(|finding| finding.level != Level::Failure);
    let others: Vec<&Finding> = seen.printed.iter().chain(lesser).collect();
    findings.extend(others.iter().copied().take(MOST_FINDINGS - findings.len()).cloned());

    let (before, now) = (&baseline.contents.tests, &seen.contents.tests);
    let may_drop = GlobSet::new(gate.may_drop.iter().filter_map(|pattern| Glob::new(pattern).ok())).unwrap_or_default();
    let mut gone = missing_from(now, before, Test::ran);
    gone.extend(before.iter().filter(|test| test.outcome == Outcome::Broken && vanished(test, seen)));
    let (dropped, lost): (Vec<&Test>, _) =
        gone.into_iter().partition(|test| test.aliases().any(|name| may_drop.is_match(name)));
    let passing: HashSet<&str> = now.iter().filter(|test| test.outcome.passed()).map(|test| test.id.as_str()).collect();
    let mut fixed = missing_from(now, before, |test| test.outcome == Outcome::Failed);
    fixed.retain(|test| passing.contains(test.id.as_str()));

    let names = |tests: Vec<&Test>| tests.into_iter().map(|test| test.id.as_str()).collect();
    let count = |outcomes: &[Outcome]| now.iter().filter(|test| outcomes.contains(&test.outcome)).count();
    let counts = TestCounts {
        total: now.len(),
        failed: count(&[Outcome::Failed, Outcome::Broken]),
        skipped: count(&[Outcome::Skipped]),
    };
    let mut result = GateResult {
        gate: name.to_owned(),
        status: GateStatus::Passed,
        proof: String::new(),
        exit: seen.exit,
        millis: seen.elapsed.as_millis() as u64,
        tests: (!gate.junit.is_empty()).then_some(counts),
        added: names(missing_from(before, now, Test::ran)),
        fixed: names(fixed),
        lost: names(lost),
        lost_unchecked: false,
        dropped: names(dropped),
        tolerated: tolerated.len(),
        flaky: seen.flipped || !seen.flaky_tests.is_empty(),
        flaky_tests: seen.flaky_tests.iter().map(String::as_str).collect(),
        more_findings: new.len() + others.len() - findings.len(),
        findings,
        logs: seen.logs.clone(),
        reports: seen.reports.clone(),
    };
    let explained = !tolerated.is_empty() && is_no_worse(seen.exit, reference.exit);
    (result.status, result.proof) = match &seen.error {
        Some(error) => (GateStatus::Error, error.clone()),
        None if !new.is_empty() => (GateStatus::Failed, describe_failures(gate, new.len(), counts, seen)),
        None if !seen.exit.is_success() && !explained => (GateStatus::Failed, format!("the command {}", seen.exit)),
        None => match seen.contents.emptiness(gate) {
            Some(why) => (GateStatus::Empty, why),
            None => (GateStatus::Passed, describe_pass(gate, &result)),
        },
    };
    result
}

/// Old failures explain an exit code that they caused before. Some runners exit with the number of failures.
fn is_no_worse(exit: Exit, before: Exit) -> bool {
    matches!((exit, before), (Exit::Code(now), Exit::Code(before)) if now <= before && now < 126)
}

/// The tests of `these` that are `wanted` and have no such counterpart in `those`. Names may repeat.
fn missing_from<'a>(those: &[Test], these: &'a [Test], wanted: fn(&Test) -> bool) -> Vec<&'a Test> {
    let mut counterparts = Tally::of(those.iter().filter(|test| wanted(test)).map(|test| test.id.as_str()));
    these.iter().filter(|test| wanted(test) && !counterparts.take(&test.id)).collect()
}

/// A file whose tests could not even be loaded may be mended, but not deleted.
fn vanished(broken: &Test, seen: &Observation) -> bool {
    broken.file.as_ref().zip(seen.locator.as_ref()).is_some_and(|(file, locator)| !locator.has(file))
}

fn describe_failures(gate: &Gate, failures: usize, counts: TestCounts, seen: &Observation) -> String {
    let new = if gate.only_new_failures { "new " } else { "" };
    if gate.sarif.is_empty() && !gate.only_new_failures {
        return format!("{failures} of {} failed", plural(counts.total - counts.skipped, "test"));
    }
    let kind = if seen.contents.tests.is_empty() { "error" } else { "failure" };
    plural(failures, &format!("{new}{kind}"))
}

fn describe_pass(gate: &Gate, result: &GateResult) -> String {
    let mut parts = vec![match result.tests {
        Some(tests) => format!("{} run", plural(tests.total - tests.skipped, "test")),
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
    parts.extend(counted.iter().filter(|(count, _)| *count > 0).map(|(count, what)| format!("{count} {what}")));
    if result.flaky {
        let names = &result.flaky_tests.names[..result.flaky_tests.names.len().min(5)];
        parts.push(if names.is_empty() { "flaky".to_owned() } else { format!("flaky: {}", names.join(", ")) });
    }
    parts.join(", ")
}

fn plural(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

struct Tally<'a>(BTreeMap<&'a str, usize>);

impl<'a> Tally<'a> {
    fn of(keys: impl Iterator<Item = &'a str>) -> Self {
        let mut counts = BTreeMap::new();
        keys.for_each(|key| *counts.entry(key).or_default() += 1);
        Self(counts)
    }

    fn take(&mut self, key: &str) -> bool {
        self.0.get_mut(key).filter(|left| **left > 0).map(|left| *left -= 1).is_some()
    }
}
