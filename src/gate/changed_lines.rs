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
            let mut lines = store.added_lines(old.copied(), new)?;
            // coverage.py measures only the first line of a statement, which therefore stands for the others.
            if file.path.ends_with(".py") {
                let starts = python_statement_starts(&store.blob(new)?);
                for line in &mut lines {
                    *line = starts[..starts.partition_point(|start| start <= line)].last().copied().unwrap_or(*line);
                }
                lines.dedup();
            }
            files.push((file.path.clone(), lines));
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

/// Lists the lines of Python code that do not continue an earlier line, by its brackets, its string or its backslash.
fn python_statement_starts(source: &[u8]) -> Vec<u32> {
    const QUOTES: [&[u8]; 4] = [b"\"\"\"", b"'''", b"\"", b"'"];
    let mut starts = Vec::new();
    let mut depth = 0_usize;
    let mut open_quote: Option<&[u8]> = None;
    let mut is_continued = false;
    for (number, line) in (1..).zip(source.split(|byte| *byte == b'\n')) {
        if depth == 0 && open_quote.is_none() && !is_continued {
            starts.push(number);
        }
        is_continued = false;
        let mut rest = line.trim_ascii_end();
        while let [byte, after @ ..] = rest {
            let quote = match open_quote {
                Some(quote) => rest.starts_with(quote).then_some(quote),
                None => QUOTES.into_iter().find(|quote| rest.starts_with(quote)),
            };
            rest = after;
            match (quote, byte) {
                (Some(quote), _) => {
                    open_quote = open_quote.xor(Some(quote));
                    rest = &after[quote.len() - 1..];
                }
                (None, b'\\') => {
                    is_continued = after.is_empty();
                    rest = after.get(1..).unwrap_or_default();
                }
                _ if open_quote.is_some() => {}
                (None, b'#') => break,
                (None, b'(' | b'[' | b'{') => depth += 1,
                (None, b')' | b']' | b'}') => depth = depth.saturating_sub(1),
                _ => {}
            }
        }
        // A short string ends with its line, so that a quote that was misread cannot swallow the file.
        open_quote = open_quote.filter(|quote| quote.len() == 3 || is_continued);
    }
    starts
}

#[cfg(test)]
mod tests {
    use super::python_statement_starts;

    #[test]
    fn a_python_statement_goes_on_through_brackets_long_strings_and_backslashes() {
        let source =
            "a = f(  # )\r\n  ')', '\\'(',\r\n)\r\nb = '''(\n'\n'''\nc = 1 + \\\r\n  2\n# don't (\nd = ''\ne = '\nf";
        assert_eq!(python_statement_starts(source.as_bytes()), [1, 4, 7, 9, 10, 11, 12]);
    }
}
