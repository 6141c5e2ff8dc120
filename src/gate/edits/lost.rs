//! Finds the tests that an earlier tree had and the tree being judged does not run.

use std::cell::OnceCell;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::ops::Bound;

use super::may_drop::MayDrop;
use crate::event::Exit;
use crate::gate::observe::Observation;
use crate::gate::reports::{Name, Selection, StandIn, Test, TestKey, TestOutcome, UnlistedScope, UnlistedTests};
use crate::plan::Gate;

/// A shell exits with this code or a higher one when a signal has ended its command.
const FIRST_SIGNAL_CODE: i32 = 128;

/// The tests that ran on some ancestor and do not run on the tree being judged.
#[derive(Default)]
pub struct Losses<'a> {
    pub lost: GoneTests<'a>,
    /// The tests that are gone with the permission of `may_drop`.
    pub dropped: GoneTests<'a>,
}

/// The tests that are gone since any of several trees. Each name occurs as often as the one tree that lost most of it.
#[derive(Default)]
pub struct GoneTests<'a> {
    pub tests: Vec<&'a Test>,
    counts: HashMap<TestKey, usize>,
}

impl<'a> GoneTests<'a> {
    fn add(&mut self, of_one_tree: Vec<&'a Test>) {
        let mut counts: HashMap<TestKey, usize> = HashMap::new();
        for test in of_one_tree {
            let here = counts.entry(test.normalised_key()).or_default();
            let so_far = self.counts.entry(test.normalised_key()).or_default();
            *here += 1;
            if *here > *so_far {
                *so_far += 1;
                self.tests.push(test);
            }
        }
    }
}

/// Compares the tree being judged with each of its ancestors.
pub fn since<'a>(ancestors: &[&'a Observation], gate: &Gate, seen: &Observation) -> Losses<'a> {
    let may_drop = MayDrop::new(&gate.may_drop);
    let judged = JudgedTree { seen, running: OnceCell::new() };
    let mut losses = Losses::default();
    for ancestor in ancestors {
        let mut gone = ancestor.contents.tests.missing_from(&seen.contents.tests, Selection::Ran);
        gone.retain(|test| !judged.runs_as_group(test, ancestor));
        gone.extend(judged.unmended_stand_ins(ancestor));
        let (dropped, lost) = gone.into_iter().partition(|test| may_drop.allows(test, seen.locator.as_ref()));
        losses.dropped.add(dropped);
        losses.lost.add(lost);
    }
    losses
}

/// Says why this observation may not list all of its tree's tests, if it may not.
pub fn why_incomplete(observation: &Observation, gate: &Gate) -> Option<String> {
    let Observation { contents, exit, .. } = observation;
    let mut stand_ins = contents.tests.stand_ins();
    if observation.error.is_some() {
        Some("the gate ended in an error".to_owned())
    } else if !matches!(exit, Exit::Code(0..FIRST_SIGNAL_CODE)) {
        Some(format!("the command {exit}"))
    } else if contents.missing.iter().any(|glob| gate.junit.contains(glob)) {
        Some("the command wrote no report".to_owned())
    } else if stand_ins.any(|(_, stand_in)| !matches!(stand_in, StandIn::NoTests)) || contents.has_failed_suite {
        Some("some tests could not be loaded or set up".to_owned())
    } else if !exit.is_success() && !contents.has_failure() {
        Some(format!("the command {exit} and reported no failure"))
    } else {
        None
    }
}

/// The tree being judged.
struct JudgedTree<'a> {
    seen: &'a Observation,
    /// This is made on first use, since most comparisons find nothing to look up.
    running: OnceCell<RunningTests>,
}

/// The tests that run on a tree, in the forms in which they are looked up.
#[derive(Default)]
struct RunningTests {
    ids: BTreeSet<&'static str>,
    /// The files as they are declared, and as they are in the tree.
    files: HashSet<&'static str>,
    suites: HashSet<&'static str>,
}

impl RunningTests {
    fn of(tests: &[Test]) -> Self {
        let mut running = Self::default();
        for test in tests.iter().filter(|test| test.outcome.ran()) {
            running.ids.insert(test.id.text());
            running.files.extend(files_of(test));
            if let Some(suite) = test.suite {
                running.suites.insert(suite.text());
            }
        }
        running
    }

    /// Tells whether a test runs whose id is `outer`, then one of the separators, then more.
    fn has_inside(&self, outer: &str, separators: &[&str]) -> bool {
        separators.iter().any(|separator| {
            let prefix = format!("{outer}{separator}");
            let mut following = self.ids.range::<str, _>((Bound::Included(prefix.as_str()), Bound::Unbounded));
            following.next().is_some_and(|id| id.starts_with(&prefix))
        })
    }
}

impl JudgedTree<'_> {
    fn running(&self) -> &RunningTests {
        self.running.get_or_init(|| RunningTests::of(self.seen.contents.tests.all()))
    }

    /// Tells whether a test that is gone was really a group, whose tests now run.
    ///
    /// Node and Vitest report a group of tests as one failed test if it fails before any test in it has run. Mending it
    /// replaces that entry with the tests in the group.
    fn runs_as_group(&self, gone: &Test, ancestor: &Observation) -> bool {
        const SEPARATORS: [&str; 2] = ["::", " > "];
        if gone.outcome != TestOutcome::Failed || !self.running().has_inside(gone.id.text(), &SEPARATORS) {
            return false;
        }
        // A group that ran beside the failed test, under the same title, is another thing.
        let is_inside = |test: &Test| {
            let rest = test.id.text().strip_prefix(gone.id.text()).unwrap_or_default();
            test.outcome.ran()
                && test.declared_file == gone.declared_file
                && SEPARATORS.iter().any(|separator| rest.starts_with(separator))
        };
        self.seen.contents.tests.all().iter().any(is_inside) && !ancestor.contents.tests.all().iter().any(is_inside)
    }

    /// Lists the ancestor's stand-ins for tests that did not load there, and that neither run here nor still fail to
    /// load.
    fn unmended_stand_ins<'a>(&self, ancestor: &'a Observation) -> Vec<&'a Test> {
        let mut unmended = Vec::new();
        let mut handled = HashSet::new();
        let mut new_without_file = None;
        for (test, stand_in) in ancestor.contents.tests.stand_ins() {
            let StandIn::NotLoaded(unlisted) = stand_in else { continue };
            // Jest writes two stand-ins for one file.
            if !handled.insert(test.id.number()) {
                continue;
            }
            let is_in_tree = |file: &String| self.seen.locator.as_ref().is_none_or(|locator| locator.has(file));
            if !unlisted.files.iter().all(is_in_tree) {
                unmended.push(test);
            } else if !self.runs(test, unlisted) && !self.still_fails_to_load(test, unlisted) {
                // Where the report does not say which file a test is in, any new test may be from the mended one.
                let left = new_without_file.get_or_insert_with(|| self.count_new_without_file(ancestor));
                // A runner reports a file without tests under the stand-in's own name.
                let is_listed = self.seen.contents.tests.has_id(test.id);
                if *left > 0 && matches!(unlisted.scope, UnlistedScope::File | UnlistedScope::Script) && !is_listed {
                    *left -= 1;
                } else {
                    unmended.push(test);
                }
            }
        }
        unmended
    }

    /// Tells whether the tests that a stand-in stood for run on this tree.
    fn runs(&self, stand_in: &Test, unlisted: &UnlistedTests) -> bool {
        let running = self.running();
        let file_runs = files_of(stand_in).any(|file| running.files.contains(file));
        // Node reports a file that declares no test as one test, which has the name of the stand-in.
        let runs_as_script = running.ids.contains(stand_in.id.text());
        match &unlisted.scope {
            UnlistedScope::Class(class) if class.is_empty() => !running.ids.is_empty(),
            UnlistedScope::Class(class) => file_runs || running.has_inside(class, &["::", ".", "$"]),
            UnlistedScope::Package(package) => {
                running.suites.contains(package.as_str()) || running.has_inside(package, &["::"])
            }
            UnlistedScope::File => file_runs && !runs_as_script,
            UnlistedScope::Script => file_runs || runs_as_script,
        }
    }

    fn still_fails_to_load(&self, stand_in: &Test, unlisted: &UnlistedTests) -> bool {
        let is_inside = |inner: &str, outer: &str| inner.strip_prefix(outer).is_some_and(|rest| rest.starts_with('.'));
        self.seen.contents.tests.stand_ins().any(|(other, stands_for)| match (stands_for, &unlisted.scope) {
            (StandIn::NoTests, _) => false,
            // pytest runs nothing while any file fails to load, so nothing is known about the other files.
            _ if self.running().ids.is_empty() => true,
            (
                StandIn::NotLoaded(UnlistedTests { scope: UnlistedScope::Class(theirs), .. }),
                UnlistedScope::Class(mine),
            ) => theirs == mine || is_inside(theirs, mine) || is_inside(mine, theirs),
            (StandIn::NotLoaded(_), _) => other.id == stand_in.id,
            (StandIn::Surroundings, _) => false,
        })
    }

    /// Counts the tests that are new since the ancestor and whose file is not known.
    fn count_new_without_file(&self, ancestor: &Observation) -> usize {
        let new = self.seen.contents.tests.missing_from(&ancestor.contents.tests, Selection::Ran);
        new.into_iter().filter(|test| files_of(test).next().is_none()).count()
    }
}

fn files_of(test: &Test) -> impl Iterator<Item = &'static str> {
    [test.declared_file, test.file].into_iter().flatten().map(Name::text)
}
