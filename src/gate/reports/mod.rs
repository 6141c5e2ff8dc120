//! Reads a gate's reports into tests and findings.
//!
//! A report is parsed as it was written, since masking a secret that is a common word could change what it says. What
//! is shown of it is masked afterwards: findings, errors, and each test's `masked_id`.

mod cause;
mod coverage;
mod files;
#[cfg(feature = "fuzzing")]
pub mod fuzzing;
mod junit;
mod list;
mod name;
mod namesakes;
mod retries;
mod sarif;
mod stand_in;
mod text;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::Result;

pub use coverage::Coverage;
pub use files::remove_old;
pub use list::{Selection, Test, TestKey, TestList, TestOutcome};
pub use name::{Name, without_varying_parts};
pub use namesakes::newly_red;
pub use stand_in::{StandIn, UnlistedScope, UnlistedTests};

use super::locate::Locator;
use crate::event::{Exit, Finding, Level, Recorder};
use crate::plan::{Digest, Gate};
use crate::process::{ChildSettings, Secrets};

/// What the reports of one try say.
#[derive(Debug, Clone, Default)]
pub struct ReportContents {
    pub tests: TestList,
    /// The SARIF results, and the failures of whole JUnit suites.
    pub results: Vec<ReportedFinding>,
    /// This is true if a JUnit suite failed as a whole, so its tests may not be listed.
    pub has_failed_suite: bool,
    /// The number of tool runs in SARIF reports.
    pub analyses: usize,
    /// The declared globs that matched no file.
    pub missing: Vec<String>,
    /// For a gate with `coverage`, the lines that the tests ran, or why they are not known.
    pub coverage: Option<Result<Arc<Coverage>, String>>,
}

/// A finding that belongs to no test.
#[derive(Debug, Clone)]
pub struct ReportedFinding {
    /// What identifies the finding on another tree, where its line may have moved.
    pub key: String,
    pub finding: Finding,
}

impl ReportContents {
    pub fn failed_results(&self) -> impl Iterator<Item = &ReportedFinding> {
        self.results.iter().filter(|result| result.finding.level == Level::Failure)
    }

    pub fn has_failure(&self) -> bool {
        self.tests.all().iter().any(|test| test.finding.is_some()) || self.failed_results().next().is_some()
    }

    /// Says why these reports show that nothing was checked, if they do.
    pub fn why_empty(&self, gate: &Gate) -> Option<String> {
        if let Some(glob) = self.missing.first() {
            Some(format!("the command wrote no report at {glob}"))
        } else if !gate.junit.is_empty() && !self.tests.all().iter().any(|test| test.outcome.ran()) {
            Some(format!("no test ran, according to {}", gate.junit.join(", ")))
        } else if !gate.sarif.is_empty() && self.analyses == 0 {
            Some(format!("no analysis ran, according to {}", gate.sarif.join(", ")))
        } else {
            None
        }
    }
}

/// What reading needs to know about the try that wrote the reports.
pub struct ReportContext<'a> {
    pub settings: &'a ChildSettings,
    pub exit: Exit,
    /// What the command printed, with its secrets masked.
    pub output: &'a str,
    pub locator: &'a Locator,
    pub secrets: &'a Secrets,
}

/// All the reports of one try.
#[derive(Default)]
pub struct Reports {
    /// This is empty if any report is unreadable.
    pub contents: ReportContents,
    /// The stored copy of each report, by its masked path.
    pub stored: BTreeMap<String, Digest>,
    /// Which report cannot be read, and why.
    pub unreadable: Option<String>,
}

/// Loads and stores the reports of one try.
struct ReportLoader<'a> {
    context: &'a ReportContext<'a>,
    recorder: &'a dyn Recorder,
    stored: BTreeMap<String, Digest>,
    /// How many more bytes may be read.
    room: u64,
}

/// What stood in the way of reading the reports of one format.
#[derive(Default)]
struct ReportFaults {
    /// The globs that matched no file.
    missing: Vec<String>,
    unreadable: Option<String>,
}

/// Reads and stores every report that the gate declares.
pub fn read(gate: &Gate, context: &ReportContext, recorder: &dyn Recorder) -> Result<Reports> {
    let mut loader = ReportLoader { context, recorder, stored: BTreeMap::new(), room: files::MAX_BYTES };
    let mut contents = ReportContents::default();
    let mut tests = Vec::new();
    let of_junit = loader.read_all(&gate.junit, |text| junit::read(text, context, &mut tests, &mut contents))?;
    let of_sarif = loader.read_all(&gate.sarif, |text| sarif::read(text, context, &mut contents))?;
    if let Some(why) = of_junit.unreadable.or(of_sarif.unreadable) {
        return Ok(Reports { stored: loader.stored, unreadable: Some(why), ..Reports::default() });
    }
    contents.missing = [of_junit.missing, of_sarif.missing].concat();
    contents.tests = TestList::new(tests);

    if !gate.coverage.is_empty() {
        let mut coverage = Coverage::default();
        let faults = loader.read_all(&gate.coverage, |text| coverage.add(text, context.locator))?;
        let missing = faults.missing.first().map(|glob| format!("the command wrote no coverage report at {glob}"));
        contents.coverage = Some(missing.or(faults.unreadable).map_or(Ok(Arc::new(coverage)), Err));
    }
    Ok(Reports { contents, stored: loader.stored, unreadable: None })
}

impl ReportLoader<'_> {
    /// Hands the text of each file that the globs match to `parse`, up to the first that cannot be read.
    fn read_all(
        &mut self,
        globs: &[String],
        mut parse: impl FnMut(&str) -> Result<(), String>,
    ) -> Result<ReportFaults> {
        let (directory, secrets) = (&self.context.settings.directory, self.context.secrets);
        let mut faults = ReportFaults::default();
        let mut paths = BTreeSet::new();
        for glob in globs {
            let found = files::matching(glob, directory)?;
            if found.is_empty() {
                faults.missing.push(glob.clone());
            }
            paths.extend(found);
        }
        for path in paths {
            let shown_path = secrets.mask_text(&files::printable(&path));
            let parsed = match files::load(&directory.join(&path), &mut self.room) {
                Ok(bytes) => {
                    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
                    self.stored.insert(unused_key(&self.stored, &shown_path), self.recorder.keep(text.as_bytes())?);
                    parse(&text::cleaned(&text, secrets))
                }
                Err(why) => Err(why),
            };
            if let Err(why) = parsed {
                faults.unreadable = Some(format!("cannot read the report {shown_path}: {}", secrets.mask_text(&why)));
                break;
            }
        }
        Ok(faults)
    }
}

/// Gives the key under which a report is stored. Masking can make two paths equal, and each report must still have its
/// own entry.
fn unused_key(stored: &BTreeMap<String, Digest>, path: &str) -> String {
    if stored.contains_key(path) { format!("{path} ({})", stored.len() + 1) } else { path.to_owned() }
}
