//! Finds a gate's reports and reads them into tests and findings.

mod junit;
mod sarif;

use std::fs;
use std::path::Path;

use anyhow::Result;
use walkdir::WalkDir;

use super::locate::Locator;
use crate::event::{Finding, Level};
use crate::git::remove_tree;
use crate::plan::{Gate, PathGlobs};
use crate::process::Secrets;

/// For all the reports of one gate together.
const MAX_BYTES: u64 = 100 << 20;
const LONGEST_MESSAGE: usize = 2000;

#[derive(Debug, Clone, Default)]
pub struct Contents {
    pub tests: Vec<Test>,
    /// SARIF results, each with what identifies it when lines move.
    pub results: Vec<(String, Finding)>,
    /// Tool runs in SARIF reports.
    pub analyses: usize,
    /// Declared globs that matched no file.
    pub missing: Vec<String>,
}

#[derive(Debug, Clone)]
pub struct Test {
    /// `class::name`
    pub id: String,
    pub file: Option<String>,
    pub outcome: Outcome,
    pub finding: Option<Finding>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Outcome {
    Passed,
    /// Passed when the test runner tried it again.
    Flaky,
    Failed,
    Skipped,
    /// Not a test, but the runner's stand-in for a file or package that did not load.
    Broken,
}

impl Outcome {
    pub fn passed(self) -> bool {
        matches!(self, Self::Passed | Self::Flaky)
    }
}

impl Test {
    pub fn ran(&self) -> bool {
        !matches!(self.outcome, Outcome::Skipped | Outcome::Broken)
    }

    /// Every name that `may_drop` can use for it.
    pub fn aliases(&self) -> impl Iterator<Item = String> {
        let endings = self.id.match_indices("::").map(|(at, _)| self.id[at + 2..].to_owned());
        let in_file = self.file.iter().zip(self.id.rsplit("::")).map(|(file, name)| format!("{file}::{name}"));
        [self.id.clone(), self.id.replace("::", ".")].into_iter().chain(endings).chain(self.file.clone()).chain(in_file)
    }
}

impl Contents {
    pub fn failures(&self) -> impl Iterator<Item = (&str, &Finding)> {
        let tests = self.tests.iter().filter_map(|test| Some((test.id.as_str(), test.finding.as_ref()?)));
        let errors = self.results.iter().filter(|(_, finding)| finding.level == Level::Failure);
        tests.chain(errors.map(|(key, finding)| (key.as_str(), finding)))
    }

    /// Why these reports show that nothing was checked, if they do.
    pub fn emptiness(&self, gate: &Gate) -> Option<String> {
        if let Some(glob) = self.missing.first() {
            Some(format!("the command wrote no report at {glob}"))
        } else if !gate.junit.is_empty() && !self.tests.iter().any(Test::ran) {
            Some(format!("no test ran, according to {}", gate.junit.join(", ")))
        } else {
            (!gate.sarif.is_empty() && self.analyses == 0)
                .then(|| format!("no analysis ran, according to {}", gate.sarif.join(", ")))
        }
    }
}

pub fn remove_old(gate: &Gate, directory: &Path) -> Result<()> {
    for glob in gate.junit.iter().chain(gate.sarif.iter()) {
        matching(glob, directory)?.iter().for_each(|path| remove_tree(&directory.join(path)));
    }
    Ok(())
}

/// The inner error names a report that cannot be read. `keep` gets each report, masked.
pub fn read(
    gate: &Gate,
    directory: &Path,
    locator: &Locator,
    secrets: &Secrets,
    keep: &mut dyn FnMut(&str, &[u8]) -> Result<()>,
) -> Result<Result<Contents, String>> {
    type Reader = fn(&str, &Locator, &mut Contents) -> Result<(), String>;
    let mut contents = Contents::default();
    let mut room = MAX_BYTES;
    for (globs, reader) in [(&gate.junit, junit::read as Reader), (&gate.sarif, sarif::read)] {
        let mut paths = std::collections::BTreeSet::new();
        for glob in globs.iter() {
            let found = matching(glob, directory)?;
            contents.missing.extend(found.is_empty().then(|| glob.clone()));
            paths.extend(found);
        }
        for path in paths {
            let bytes = match load(&directory.join(&path), &mut room) {
                Ok(bytes) => bytes,
                Err(why) => return Ok(Err(format!("cannot read the report {path}: {why}"))),
            };
            let bytes = secrets.mask(&bytes);
            keep(&path, &bytes)?;
            if let Err(why) =
                reader(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}'), locator, &mut contents)
            {
                return Ok(Err(format!("cannot read the report {path}: {why}")));
            }
        }
    }
    Ok(Ok(contents))
}

fn load(path: &Path, room: &mut u64) -> Result<Vec<u8>, String> {
    let file = path.symlink_metadata().map_err(|error| error.to_string())?;
    if !file.is_file() {
        return Err("it is a link or a special file; write a copy instead".to_owned());
    }
    *room = room.checked_sub(file.len()).ok_or(format!("a gate's reports may hold {} MiB at most", MAX_BYTES >> 20))?;
    match fs::read(path).map_err(|error| error.to_string())? {
        bytes if bytes.starts_with(&[0xff, 0xfe]) || bytes.starts_with(&[0xfe, 0xff]) => {
            Err("it is UTF-16; write it as UTF-8".to_owned())
        }
        bytes => Ok(bytes),
    }
}

fn matching(glob: &String, directory: &Path) -> Result<Vec<String>> {
    let (globs, prefix) = (PathGlobs::new([glob])?, PathGlobs::fixed_prefix(glob));
    let depth = if glob.contains("**") || glob.trim_start_matches("./").trim_matches('/') == prefix {
        usize::MAX
    } else {
        glob.split('/').count()
    };
    let may_hold = |path: &Path| {
        let is_bulk = (path.ends_with(".git") || path.ends_with("node_modules")) && !glob.contains("node_modules");
        !is_bulk
            && path.components().count() <= depth
            && (path.starts_with(&prefix) || Path::new(&prefix).starts_with(path))
    };
    Ok(files_under(directory, may_hold).into_iter().filter(|path| globs.matches(path)).collect())
}

/// Everything but directories, by relative path. No link is followed, since a child chose where it leads.
pub fn files_under(directory: &Path, enter: impl Fn(&Path) -> bool) -> Vec<String> {
    let relative = |entry: &walkdir::DirEntry| entry.path().strip_prefix(directory).unwrap_or(entry.path()).to_owned();
    let entries = WalkDir::new(directory)
        .follow_root_links(false)
        .min_depth(1)
        .into_iter()
        .filter_entry(|entry| enter(&relative(entry)));
    entries
        .flatten()
        .filter(|entry| !entry.file_type().is_dir())
        .map(|entry| relative(&entry).display().to_string())
        .collect()
}

fn shortened(message: &str) -> String {
    let message = message.trim();
    let end = message.floor_char_boundary(LONGEST_MESSAGE);
    format!("{}{}", &message[..end], if end < message.len() { "…" } else { "" })
}
