//! Path patterns, as `files`, `protect` and report globs use them.

use globset::{Glob, GlobBuilder, GlobSet};

use super::problem::{Collector, Problem};

/// Patterns relative to the project's directory. `*` stays within one directory, `**` crosses them, and a pattern
/// that names a directory covers everything in it.
#[derive(Debug, Clone)]
pub struct PathGlobs(GlobSet);

impl PathGlobs {
    pub fn new<'a>(patterns: impl IntoIterator<Item = &'a String>) -> Result<Self, globset::Error> {
        Self::build(patterns, false)
    }

    /// Makes patterns for a rule that forbids, since on some file systems `makefile` would replace `Makefile`.
    pub fn ignoring_case<'a>(patterns: impl IntoIterator<Item = &'a String>) -> Result<Self, globset::Error> {
        Self::build(patterns, true)
    }

    fn build<'a>(patterns: impl IntoIterator<Item = &'a String>, any_case: bool) -> Result<Self, globset::Error> {
        let glob = |text: &str| GlobBuilder::new(text).literal_separator(true).case_insensitive(any_case).build();
        let mut globs = Vec::new();
        for pattern in patterns {
            match tidy(pattern) {
                "" | "." => globs.push(glob("**")?),
                // `docs/*` means the files in docs, and not also those below it.
                pattern if pattern.ends_with('*') => globs.push(glob(pattern)?),
                pattern => globs.extend([glob(pattern)?, glob(&format!("{pattern}/**"))?]),
            }
        }
        GlobSet::new(globs).map(Self)
    }

    pub fn matches(&self, path: &str) -> bool {
        self.0.is_match(path)
    }

    /// Gives the leading directories of a pattern that hold no wildcard. Nothing outside them can match.
    pub fn fixed_prefix(pattern: &str) -> String {
        let fixed = tidy(pattern).split('/').take_while(|part| !part.contains(['*', '?', '[', '{']) && *part != ".");
        fixed.collect::<Vec<_>>().join("/")
    }

    pub(super) fn check(patterns: &[String], found: &mut Collector, at: impl Fn(usize, String) -> Problem) {
        for (position, pattern) in patterns.iter().enumerate() {
            let fault = if pattern.trim().is_empty() {
                Some("it is empty".to_owned())
            } else if pattern.split('/').any(|part| part == "..") {
                Some("it leaves the project".to_owned())
            } else if pattern.starts_with('!') {
                Some("patterns cannot be negated".to_owned())
            } else if pattern.contains('\\') {
                Some("directories are separated by `/`".to_owned())
            } else {
                Glob::new(pattern).err().map(|error| error.kind().to_string())
            };
            found.require(fault.is_none(), || {
                at(position, format!("`{pattern}` is not a valid pattern: {}", fault.clone().unwrap_or_default()))
                    .help("write a path from the project's root, such as `src/**/*.rs`")
            });
        }
    }
}

fn tidy(pattern: &str) -> &str {
    pattern.trim_start_matches("./").trim_matches('/')
}
