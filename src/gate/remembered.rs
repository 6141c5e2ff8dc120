//! A baseline in the form in which one run hands it to the next, and the rule for when it may stand in for a new one.
//!
//! Only a baseline on which nothing failed is remembered, so it excuses nothing. It serves only a tree that passes
//! with the very same tests, so it refuses nothing either. In every other case the gates run on the start tree again.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::assess::{self, Baselines};
use super::locate::Locator;
use super::observe::Observation;
use super::reports::{Name, ReportContents, ReportedFinding, Selection, Test, TestList, TestOutcome};
use crate::event::{Exit, Finding, GateStatus};
use crate::plan::{Digest, Gate, Policy};

/// What each gate found on a start tree, in the policy's order.
#[derive(Serialize, Deserialize)]
pub struct RememberedBaseline(Vec<RememberedGate>);

#[derive(Serialize, Deserialize)]
struct RememberedGate {
    elapsed: Duration,
    logs: Vec<Digest>,
    reports: BTreeMap<String, Digest>,
    tests: Vec<RememberedTest>,
    analyses: usize,
    /// The warnings and notices in the gate's reports, and those in its plain output.
    reported: Vec<Finding>,
    printed: Vec<Finding>,
}

#[derive(Serialize, Deserialize)]
struct RememberedTest {
    id: String,
    declared_file: Option<String>,
    file: Option<String>,
    suite: Option<String>,
    is_skipped: bool,
    is_repeat: bool,
}

impl RememberedBaseline {
    /// Gives `None` unless every gate passed at the first try, with no failure and with no secret in a test's name.
    pub(super) fn of(policy: &Policy, seen: &[Observation]) -> Option<Self> {
        let gates = policy.gates.values().zip(seen).map(|(gate, seen)| RememberedGate::of(gate, seen));
        gates.collect::<Option<_>>().map(Self)
    }

    /// Lists the stored outputs and reports that it names.
    pub fn blobs(&self) -> impl Iterator<Item = &Digest> {
        self.0.iter().flat_map(|gate| gate.logs.iter().chain(gate.reports.values()))
    }

    /// `locator` has the files of the start tree.
    pub(super) fn into_observations(self, locator: &Locator) -> Vec<Observation> {
        self.0.into_iter().map(|gate| gate.into_observation(locator)).collect()
    }
}

/// Tells whether a tree passed every gate with just the tests of a remembered baseline.
pub(super) fn agrees(policy: &Policy, seen: &[Observation], remembered: &[Observation]) -> bool {
    policy.gates.values().zip(seen).zip(remembered).all(|((gate, seen), remembered)| {
        let (now, then) = (&seen.contents.tests, &remembered.contents.tests);
        passed_without_failure(gate, seen)
            && now.missing_from(then, Selection::Ran).is_empty()
            && then.missing_from(now, Selection::Ran).is_empty()
    })
}

fn passed_without_failure(gate: &Gate, seen: &Observation) -> bool {
    let has_failed = seen.contents.has_failure() || seen.was_retried || !seen.flaky_tests.is_empty();
    let by_itself = Baselines { baseline: seen, reference: seen };
    seen.exit.is_success() && !has_failed && assess::status(gate, seen, by_itself) == GateStatus::Passed
}

impl RememberedGate {
    fn of(gate: &Gate, seen: &Observation) -> Option<Self> {
        let tests = seen.contents.tests.all();
        let is_plain = |test: &Test| test.id == test.masked_id && test.stand_in.is_none();
        (passed_without_failure(gate, seen) && tests.iter().all(is_plain)).then(|| Self {
            elapsed: seen.elapsed,
            logs: seen.logs.clone(),
            reports: seen.reports.clone(),
            tests: tests.iter().map(RememberedTest::of).collect(),
            analyses: seen.contents.analyses,
            reported: seen.contents.results.iter().map(|result| result.finding.clone()).collect(),
            printed: seen.printed.clone(),
        })
    }

    fn into_observation(self, locator: &Locator) -> Observation {
        // Only the key of a failure is ever compared.
        let without_key = |finding| ReportedFinding { key: String::new(), finding };
        let contents = ReportContents {
            tests: TestList::new(self.tests.into_iter().map(RememberedTest::into_test).collect()),
            results: self.reported.into_iter().map(without_key).collect(),
            analyses: self.analyses,
            ..ReportContents::default()
        };
        Observation {
            elapsed: self.elapsed,
            logs: self.logs,
            reports: self.reports,
            printed: self.printed,
            locator: Some(locator.clone()),
            ..Observation::of(Exit::Code(0), contents)
        }
    }
}

impl RememberedTest {
    fn of(test: &Test) -> Self {
        let text = |name: Name| name.text().to_owned();
        Self {
            id: text(test.id),
            declared_file: test.declared_file.map(text),
            file: test.file.map(text),
            suite: test.suite.map(text),
            is_skipped: test.outcome == TestOutcome::Skipped,
            is_repeat: test.is_repeat,
        }
    }

    fn into_test(self) -> Test {
        let name = |text: String| Name::new(&text);
        let id = name(self.id);
        Test {
            id,
            masked_id: id,
            declared_file: self.declared_file.map(name),
            file: self.file.map(name),
            suite: self.suite.map(name),
            outcome: if self.is_skipped { TestOutcome::Skipped } else { TestOutcome::Passed },
            is_repeat: self.is_repeat,
            finding: None,
            failed_in: None,
            stand_in: None,
        }
    }
}
