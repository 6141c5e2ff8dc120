//! Holds the lines that a change added or edited against a gate's coverage report.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use anyhow::Result;

use super::edits::TestFiles;
use super::reports::Coverage;
use crate::event::{ChangedCoverage, Finding, Level, TreeId};
use crate::git::{ChangedFile, Store};

/// The lines of code that a change added or edited, and that are not blank. Each file comes with their numbers.
#[derive(Default)]
pub struct ChangedLines(Vec<(String, Vec<u32>)>);

/// How well the tests cover a change.
#[derive(Default)]
pub struct CoverageOutcome {
    pub counts: ChangedCoverage,
    /// One warning for each stretch of lines that no test ran.
    pub findings: Vec<Finding>,
    /// The changed files in a measured language that lie outside the directories that the report measures.
    pub unmeasured: Vec<String>,
}

impl ChangedLines {
    /// `changed` are the files in which the two trees differ. A file that only moved has no changed line.
    pub fn between(
        store: &Store,
        from: &TreeId,
        to: &TreeId,
        changed: &[ChangedFile],
        tests: &TestFiles,
    ) -> Result<Self> {
        let old_content: HashMap<&str, _> =
            changed.iter().filter_map(|file| Some((file.path.as_str(), file.old.as_ref()?))).collect();
        let moved_from: HashMap<String, String> =
            store.renames(from, to)?.into_iter().map(|file| (file.new_path, file.old_path)).collect();
        let mut files = Vec::new();
        for file in changed.iter().filter(|file| !tests.contains(&file.path)) {
            let Some(new) = &file.new else { continue };
            let old = old_content.get(moved_from.get(&file.path).unwrap_or(&file.path).as_str());
            files.push((file.path.clone(), store.added_lines(old.copied(), new)?));
        }
        Ok(Self(files))
    }

    pub fn against(&self, coverage: &Coverage) -> CoverageOutcome {
        let kinds: HashSet<_> = coverage.files.keys().map(|path| Path::new(path).extension()).collect();
        let places: HashSet<_> = coverage.files.keys().map(|path| top_directory(path)).collect();
        let mut outcome = CoverageOutcome::default();
        for (path, changed) in self.0.iter().filter(|(_, changed)| !changed.is_empty()) {
            match coverage.files.get(path) {
                Some(measured) => {
                    outcome.add(
                        path,
                        changed.iter().filter_map(|line| Some((*line, *measured.get(line)?))).collect(),
                        "",
                    );
                }
                None if !kinds.contains(&Path::new(path).extension()) => {}
                // Many tools leave out a file that no test loaded, and that must not count as covered.
                None if places.contains(top_directory(path)) => {
                    let lines = changed.iter().map(|line| (*line, false)).collect();
                    outcome.add(path, lines, "; the coverage report does not have this file");
                }
                None => outcome.unmeasured.push(path.clone()),
            }
        }
        outcome
    }
}

impl CoverageOutcome {
    /// Counts the changed lines of one file that can run, each given with whether it did.
    fn add(&mut self, path: &str, lines: Vec<(u32, bool)>, note: &str) {
        self.counts.lines += lines.len();
        self.counts.run += lines.iter().filter(|(_, has_run)| *has_run).count();
        let is_one_stretch = |(one, one_ran): &(u32, bool), (next, next_ran): &(u32, bool)| {
            one_ran == next_ran && (*next == one + 1 || !note.is_empty())
        };
        for stretch in lines.chunk_by(is_one_stretch) {
            let (first, what) = match stretch {
                [(line, false)] => (*line, "this changed line".to_owned()),
                [(first, false), .., (last, _)] => (*first, format!("the changed lines {first} to {last}")),
                _ => continue,
            };
            let finding = Finding::in_file(path, format!("no test ran {what}{note}"));
            self.findings.push(Finding { line: Some(first), level: Level::Warning, ..finding });
        }
    }
}

fn top_directory(path: &str) -> &str {
    path.split_once('/').map_or("", |(directory, _)| directory)
}
