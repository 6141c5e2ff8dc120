//! Holds the tests that a gate listed on one tree, and the one rule for finding the same test on another tree.
//!
//! A test is known by its name and by the file that the report declares for it. Equal names are paired first. A name
//! that the other tree lacks altogether is then paired by its normalised form. Each test has at most one counterpart,
//! so names that repeat or normalise alike are compared by count.

use std::collections::{BTreeMap, HashMap};

use super::name::Name;
use super::stand_in::StandIn;
use crate::event::Finding;

/// The number that stands for the file of a test that declares none. It pairs with any file, because some runners
/// declare the file only of a test that failed.
const NO_FILE: u32 = 0;

/// One case of a JUnit report.
#[derive(Debug, Clone)]
pub struct Test {
    /// The class and the name, as `class::name`. The id may hold a secret, so it is only for comparing.
    pub id: Name,
    /// The id as people and agents may see it.
    pub masked_id: Name,
    /// The file as the report declares it. Unlike `file`, it does not depend on what else the tree holds.
    pub declared_file: Option<Name>,
    /// The test's file in the tree, if exactly one fits.
    pub file: Option<Name>,
    /// For a failed test with no known file, the outermost file of the tree in its stack.
    pub failed_in: Option<Name>,
    pub suite: Option<Name>,
    pub outcome: TestOutcome,
    /// This is a further entry for a test that is already listed, so it does not count as another test.
    pub is_repeat: bool,
    pub finding: Option<Box<Finding>>,
    pub stand_in: Option<Box<StandIn>>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum TestOutcome {
    Passed,
    /// The test passed when its runner tried it again.
    Flaky,
    Failed,
    Skipped,
    /// The entry is no test, but the runner's stand-in for something that failed around the tests.
    Broken,
}

impl TestOutcome {
    pub fn passed(self) -> bool {
        matches!(self, Self::Passed | Self::Flaky)
    }

    pub fn ran(self) -> bool {
        !matches!(self, Self::Skipped | Self::Broken)
    }
}

/// The tests that take part in a comparison.
#[derive(Debug, Clone, Copy)]
pub enum Selection {
    Ran,
    Passed,
    Failed,
    /// Every entry that fails the gate, which includes stand-ins and repeats.
    Red,
}

/// The tests of all the reports of one try.
#[derive(Debug, Clone, Default)]
pub struct TestList {
    tests: Vec<Test>,
    /// One entry for each test, sorted by key, so that two lists are compared in one pass.
    index: Vec<IndexEntry>,
    /// The positions of the stand-ins.
    stand_ins: Vec<usize>,
}

/// The numbers of the names by which a test is known. Keys are ordered by id first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TestKey {
    id: u32,
    /// The declared file, or [`NO_FILE`].
    file: u32,
}

impl TestKey {
    /// Makes a key for something that no report lists, such as a whole file.
    pub fn of_name(name: &str) -> Self {
        Self { id: Name::new(name).number(), file: NO_FILE }
    }
}

/// What a comparison needs to know about one test.
#[derive(Debug, Clone, Copy)]
struct IndexEntry {
    key: TestKey,
    /// The test's position in the order of the reports.
    position: u32,
    outcome: TestOutcome,
    is_repeat: bool,
}

impl IndexEntry {
    fn is_in(&self, selection: Selection) -> bool {
        match selection {
            Selection::Red => matches!(self.outcome, TestOutcome::Failed | TestOutcome::Broken),
            _ if self.is_repeat => false,
            Selection::Ran => self.outcome.ran(),
            Selection::Passed => self.outcome.passed(),
            Selection::Failed => self.outcome == TestOutcome::Failed,
        }
    }
}

impl Test {
    pub fn key(&self) -> TestKey {
        TestKey { id: self.id.number(), file: self.declared_file.map_or(NO_FILE, Name::number) }
    }

    /// Gives the key without the parts of its names that vary between runs.
    pub fn normalised_key(&self) -> TestKey {
        TestKey { id: self.id.normalised(), file: self.declared_file.map_or(NO_FILE, Name::normalised) }
    }
}

impl TestList {
    pub fn new(mut tests: Vec<Test>) -> Self {
        tests.shrink_to_fit();
        let mut index = Vec::with_capacity(tests.len());
        let mut stand_ins = Vec::new();
        for (position, test) in tests.iter().enumerate() {
            index.push(IndexEntry {
                key: test.key(),
                position: position as u32,
                outcome: test.outcome,
                is_repeat: test.is_repeat,
            });
            if test.stand_in.is_some() {
                stand_ins.push(position);
            }
        }
        index.sort_by_key(|entry| entry.key);
        Self { tests, index, stand_ins }
    }

    /// Gives every test, in the order of the reports.
    pub fn all(&self) -> &[Test] {
        &self.tests
    }

    /// Tells whether any entry has this id, in any file and with any outcome.
    pub fn has_id(&self, id: Name) -> bool {
        self.index.binary_search_by_key(&id.number(), |entry| entry.key.id).is_ok()
    }

    /// Tells whether an entry has the test's id and declares some other file.
    pub fn has_namesake_of(&self, test: &Test) -> bool {
        let TestKey { id, file } = test.key();
        let from_first = &self.index[self.index.partition_point(|entry| entry.key <= TestKey { id, file: NO_FILE })..];
        let namesakes = &from_first[..from_first.partition_point(|entry| entry.key.id == id)];
        [namesakes.first(), namesakes.last()].into_iter().flatten().any(|entry| entry.key.file != file)
    }

    pub fn stand_ins(&self) -> impl Iterator<Item = (&Test, &StandIn)> {
        let tests = self.stand_ins.iter().map(|position| &self.tests[*position]);
        tests.filter_map(|test| Some((test, test.stand_in.as_deref()?)))
    }

    /// Lists the selected tests of this list that have no counterpart among the selected tests of the other.
    pub fn missing_from(&self, other: &Self, selection: Selection) -> Vec<&Test> {
        let (mine, theirs) = self.without_equal_keys(other, selection);
        if mine.is_empty() {
            return mine;
        }
        self.pair(mine, other, theirs).unpaired
    }

    /// Lists the tests that pass in this list and failed in the earlier one.
    pub fn recovered_since(&self, earlier: &Self) -> Vec<&Test> {
        let failed_before = earlier.missing_from(self, Selection::Failed);
        if failed_before.is_empty() {
            return Vec::new();
        }
        self.pair(self.missing_from(earlier, Selection::Passed), earlier, failed_before).paired
    }

    /// Pairs the tests whose name and file are equal, and returns the rest of each list. For most trees that is all
    /// of the work, which matters when one tree is compared with hundreds.
    fn without_equal_keys<'a, 'b>(&'a self, other: &'b Self, selection: Selection) -> (Vec<&'a Test>, Vec<&'b Test>) {
        let mut my_rest = Vec::new();
        let mut their_rest = Vec::new();
        let mut theirs = other.index.iter().filter(|entry| entry.is_in(selection)).peekable();
        for mine in self.index.iter().filter(|entry| entry.is_in(selection)) {
            while let Some(smaller) = theirs.next_if(|entry| entry.key < mine.key) {
                their_rest.push(smaller.position);
            }
            if theirs.next_if(|entry| entry.key == mine.key).is_none() {
                my_rest.push(mine.position);
            }
        }
        their_rest.extend(theirs.map(|entry| entry.position));
        (self.in_order(my_rest), other.in_order(their_rest))
    }

    fn in_order(&self, mut positions: Vec<u32>) -> Vec<&Test> {
        positions.sort_unstable();
        positions.into_iter().map(|position| &self.tests[position as usize]).collect()
    }

    /// Pairs some tests of this list with some tests of the other.
    fn pair<'a>(&self, mine: Vec<&'a Test>, other: &Self, theirs: Vec<&Test>) -> Pairing<'a> {
        let mut free: HashMap<PairingLabel, BTreeMap<u32, usize>> = HashMap::new();
        for test in theirs {
            let (label, file) = self.label(test);
            *free.entry(label).or_default().entry(file).or_default() += 1;
        }
        let labels: Vec<(PairingLabel, u32)> = mine.iter().map(|test| other.label(test)).collect();
        let mut is_paired = vec![false; mine.len()];
        for step in [PairingStep::SameFile, PairingStep::TheirsUndeclared, PairingStep::MineUndeclared] {
            for ((label, file), is_paired) in labels.iter().zip(&mut is_paired) {
                if !*is_paired && let Some(files) = free.get_mut(label) {
                    *is_paired = step.take(files, *file);
                }
            }
        }
        let mut pairing = Pairing { paired: Vec::new(), unpaired: Vec::new() };
        for (test, is_paired) in mine.into_iter().zip(is_paired) {
            if is_paired { pairing.paired.push(test) } else { pairing.unpaired.push(test) }
        }
        pairing
    }

    /// Gives the name and the file by which a test of another list is paired with the tests of this one. A name that
    /// this list holds too, with any outcome, is stable and must not be taken for another that normalises alike.
    fn label(&self, test: &Test) -> (PairingLabel, u32) {
        let key = test.key();
        let TestKey { id, file } = key;
        let first_from = |key| self.index.get(self.index.partition_point(|entry| entry.key < key)).map(|at| at.key);
        let is_stable = match first_from(TestKey { id, file: NO_FILE }) {
            Some(found) if found.id == id => found.file == NO_FILE || file == NO_FILE || first_from(key) == Some(key),
            _ => false,
        };
        if is_stable {
            return (PairingLabel::Stable(id), file);
        }
        let TestKey { id, file } = test.normalised_key();
        (PairingLabel::Normalised(id), file)
    }
}

/// The number of the name by which a test is paired.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum PairingLabel {
    Stable(u32),
    Normalised(u32),
}

struct Pairing<'a> {
    paired: Vec<&'a Test>,
    unpaired: Vec<&'a Test>,
}

/// The ways in which two tests of one label are paired, from the surest to the least sure.
#[derive(Clone, Copy)]
enum PairingStep {
    SameFile,
    TheirsUndeclared,
    MineUndeclared,
}

impl PairingStep {
    /// Takes a counterpart for a test in `file`, if there is one. `free` counts the unpaired tests by their files.
    fn take(self, free: &mut BTreeMap<u32, usize>, file: u32) -> bool {
        let wanted = match (self, free.keys().next()) {
            (Self::SameFile, _) => file,
            (Self::TheirsUndeclared, _) => NO_FILE,
            (Self::MineUndeclared, Some(any)) if file == NO_FILE => *any,
            (Self::MineUndeclared, _) => return false,
        };
        let Some(count) = free.get_mut(&wanted) else { return false };
        *count -= 1;
        if *count == 0 {
            free.remove(&wanted);
        }
        true
    }
}
