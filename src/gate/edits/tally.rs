//! Counts how often one test passed and failed on a tree. It takes counts because names can repeat.

use std::collections::HashMap;

use crate::gate::observe::Observation;
use crate::gate::reports::{Test, TestOutcome};

/// The tests of one observation, arranged for looking one up.
pub struct TestLookup<'a> {
    by_id: HashMap<u32, Vec<&'a Test>>,
    by_normalised_id: HashMap<u32, Vec<&'a Test>>,
}

#[derive(Default)]
pub struct Tally<'a> {
    pub listed: usize,
    pub passed: usize,
    pub failed: usize,
    pub first_failure: Option<&'a Test>,
}

impl<'a> TestLookup<'a> {
    pub fn of(seen: &'a Observation) -> Self {
        let mut lookup = Self { by_id: HashMap::new(), by_normalised_id: HashMap::new() };
        for test in seen.contents.tests.all().iter().filter(|test| !test.is_repeat && test.stand_in.is_none()) {
            lookup.by_id.entry(test.id.number()).or_default().push(test);
            lookup.by_normalised_id.entry(test.id.normalised()).or_default().push(test);
        }
        lookup
    }

    pub fn has_id_of(&self, test: &Test) -> bool {
        self.by_id.contains_key(&test.id.number())
    }

    /// Counts the entries for a test. Unless its name `is_stable`, every name that normalises alike counts.
    pub fn tally(&self, test: &Test, is_stable: bool) -> Tally<'a> {
        let found = if is_stable {
            self.by_id.get(&test.id.number())
        } else {
            self.by_normalised_id.get(&test.id.normalised())
        };
        let mut tally = Tally::default();
        for other in found.into_iter().flatten() {
            // Some runners declare the file only of a test that failed.
            let files = test.declared_file.zip(other.declared_file);
            if files.is_some_and(|(mine, theirs)| mine.normalised() != theirs.normalised()) {
                continue;
            }
            tally.listed += 1;
            match other.outcome {
                TestOutcome::Passed | TestOutcome::Flaky => tally.passed += 1,
                TestOutcome::Failed | TestOutcome::Broken => {
                    tally.failed += 1;
                    tally.first_failure.get_or_insert(other);
                }
                TestOutcome::Skipped => {}
            }
        }
        tally
    }
}
