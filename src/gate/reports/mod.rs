//! Reads a gate's reports into tests and findings.
//!
//! A report is parsed as it was written, since masking a secret that is a common word could change what it says. What
//! is shown of it is masked afterwards: findings, errors, and each test's `masked_id`.

mod files;
mod junit;
mod list;
mod name;
mod retries;
mod sarif;
mod stand_in;
mod text;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

pub use files::remove_old;
pub use list::{Selection, Test, TestKey, TestList, TestOutcome};
pub use name::Name;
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

#[derive(Clone, Copy)]
enum ReportFormat {
    Junit,
    Sarif,
}

/// Reads and stores every report that the gate declares.
pub fn read(gate: &Gate, context: &ReportContext, recorder: &dyn Recorder) -> Result<Reports> {
    let directory = &context.settings.directory;
    let mut contents = ReportContents::default();
    let mut tests = Vec::new();
    let mut stored = BTreeMap::new();
    let mut room = files::MAX_BYTES;
    for (globs, format) in [(&gate.junit, ReportFormat::Junit), (&gate.sarif, ReportFormat::Sarif)] {
        let mut paths = BTreeSet::new();
        for glob in globs.iter() {
            let found = files::matching(glob, directory)?;
            if found.is_empty() {
                contents.missing.push(glob.clone());
            }
            paths.extend(found);
        }
        for path in paths {
            let shown_path = context.secrets.mask_text(&files::printable(&path));
            let parsed = match files::load(&directory.join(&path), &mut room) {
                Ok(bytes) => {
                    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
                    stored.insert(unused_key(&stored, &shown_path), recorder.keep(text.as_bytes())?);
                    let text = text::cleaned(&text, context.secrets);
                    match format {
                        ReportFormat::Junit => junit::read(&text, context, &mut tests, &mut contents),
                        ReportFormat::Sarif => sarif::read(&text, context, &mut contents),
                    }
                }
                Err(why) => Err(why),
            };
            if let Err(why) = parsed {
                let unreadable =
                    Some(format!("cannot read the report {shown_path}: {}", context.secrets.mask_text(&why)));
                return Ok(Reports { stored, unreadable, ..Reports::default() });
            }
        }
    }
    contents.tests = TestList::new(tests);
    Ok(Reports { contents, stored, unreadable: None })
}

/// Gives the key under which a report is stored. Masking can make two paths equal, and each report must still have its
/// own entry.
fn unused_key(stored: &BTreeMap<String, Digest>, path: &str) -> String {
    if stored.contains_key(path) { format!("{path} ({})", stored.len() + 1) } else { path.to_owned() }
}
