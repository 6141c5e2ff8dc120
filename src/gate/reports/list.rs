//! The tests that a gate listed on one tree, and the one rule for finding the same test on another tree.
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
    /// The class and the name, as `class::name`. It may hold a secret, so it is only for comparing.
    pub id: Name,
    /// The id as people and agents may see it.
    pub masked_id: Name,
    /// The file as the report declares it. Unlike `file`, it does not depend on what else the tree holds.
    pub declared_file: Option<Name>,
    /// The test's file in the tree, if exactly one fits.
    pub file: Option<Name>,
    pub suite: Option<Name>,
    pub outcome: Outcome,
    /// This is a further entry for a test that is already listed, so it does not count as another test.
    pub is_repeat: bool,
    pub finding: Option<Box<Finding>>,
    pub stand_in: Option<Box<StandIn>>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Outcome {
    Passed,
    /// The test passed when its runner tried it again.
    Flaky,
    Failed,
    Skipped,
    /// The entry is no test, but the runner's stand-in for something that failed around the tests.
    Broken,
}

impl Outcome {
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
    index: Vec<Entry>,
    /// The positions of the stand-ins.
    stand_ins: Vec<usize>,
}

/// What a comparison needs to know about one test.
#[derive(Debug, Clone, Copy)]
struct Entry {
    /// The numbers of the id and of the declared file.
    key: (u32, u32),
    position: u32,
    outcome: Outcome,
    is_repeat: bool,
}

impl Entry {
    fn is_in(&self, selection: Selection) -> bool {
        match selection {
            Selection::Red => matches!(self.outcome, Outcome::Failed | Outcome::Broken),
            _ if self.is_repeat => false,
            Selection::Ran => self.outcome.ran(),
            Selection::Passed => matches!(self.outcome, Outcome::Passed | Outcome::Flaky),
            Selection::Failed => self.outcome == Outcome::Failed,
        }
    }
}

impl Test {
    fn key(&self) -> (u32, u32) {
        (self.id.number(), self.declared_file.map_or(NO_FILE, Name::number))
    }

    /// The numbers of the id and of the declared file, without the parts that vary between runs.
    pub fn normalised_key(&self) -> (u32, u32) {
        (self.id.normalised(), self.declared_file.map_or(NO_FILE, Name::normalised))
    }
}

impl TestList {
    pub fn new(mut tests: Vec<Test>) -> Self {
        tests.shrink_to_fit();
        let mut index = Vec::with_capacity(tests.len());
        let mut stand_ins = Vec::new();
        for (position, test) in tests.iter().enumerate() {
            let (outcome, is_repeat) = (test.outcome, test.is_repeat);
            index.push(Entry { key: test.key(), position: position as u32, outcome, is_repeat });
            if test.stand_in.is_some() {
                stand_ins.push(position);
            }
        }
        index.sort_by_key(|entry| entry.key);
        Self { tests, index, stand_ins }
    }

    /// Every test, in the order of the reports.
    pub fn all(&self) -> &[Test] {
        &self.tests
    }

    /// Whether any entry has this id, in any file and with any outcome.
    pub fn has_id(&self, id: Name) -> bool {
        self.index.binary_search_by_key(&id.number(), |entry| entry.key.0).is_ok()
    }

    /// Whether an entry has the test's id and declares some other file.
    pub fn has_namesake_of(&self, test: &Test) -> bool {
        let (id, file) = test.key();
        let from_first = &self.index[self.index.partition_point(|entry| entry.key <= (id, NO_FILE))..];
        let namesakes = &from_first[..from_first.partition_point(|entry| entry.key.0 == id)];
        [namesakes.first(), namesakes.last()].into_iter().flatten().any(|entry| entry.key.1 != file)
    }

    pub fn stand_ins(&self) -> impl Iterator<Item = (&Test, &StandIn)> {
        let tests = self.stand_ins.iter().map(|position| &self.tests[*position]);
        tests.filter_map(|test| Some((test, test.stand_in.as_deref()?)))
    }

    /// The selected tests of this list that have no counterpart among the selected tests of the other.
    pub fn missing_from(&self, other: &Self, selection: Selection) -> Vec<&Test> {
        let (mine, theirs) = self.without_equal_keys(other, selection);
        if mine.is_empty() {
            return mine;
        }
        self.pair(mine, other, theirs).unpaired
    }

    /// The tests that pass in this list and failed in the earlier one.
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
        let (mut my_rest, mut their_rest) = (Vec::new(), Vec::new());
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
        let mut free: HashMap<Label, BTreeMap<u32, usize>> = HashMap::new();
        for test in theirs {
            let (label, file) = self.label(test);
            *free.entry(label).or_default().entry(file).or_default() += 1;
        }
        let labels: Vec<(Label, u32)> = mine.iter().map(|test| other.label(test)).collect();
        let mut is_paired = vec![false; mine.len()];
        for step in [Step::SameFile, Step::TheirsUndeclared, Step::MineUndeclared] {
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

    /// The name and the file by which a test of another list is paired with the tests of this one. A name that this
    /// list holds too, with any outcome, is stable and must not be taken for another that normalises alike.
    fn label(&self, test: &Test) -> (Label, u32) {
        let (id, file) = test.key();
        let first_from = |key| self.index.get(self.index.partition_point(|entry| entry.key < key)).map(|at| at.key);
        let is_stable = match first_from((id, NO_FILE)) {
            Some((found, _)) if found != id => false,
            Some((_, found_file)) => {
                found_file == NO_FILE || file == NO_FILE || first_from((id, file)) == Some((id, file))
            }
            None => false,
        };
        if is_stable {
            return (Label::Stable(id), file);
        }
        let (id, file) = test.normalised_key();
        (Label::Normalised(id), file)
    }
}

/// The number of the name by which a test is paired.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Label {
    Stable(u32),
    Normalised(u32),
}

struct Pairing<'a> {
    paired: Vec<&'a Test>,
    unpaired: Vec<&'a Test>,
}

/// The ways in which two tests of one label are paired, from the surest to the least sure.
#[derive(Clone, Copy)]
enum Step {
    SameFile,
    TheirsUndeclared,
    MineUndeclared,
}

impl Step {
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
