//! Decides which tests a gate's `may_drop` allows a change to remove or skip.

use globset::{Glob, GlobSet};
use regex::Regex;

use crate::gate::locate::Locator;
use crate::gate::reports::Test;

/// The patterns of a gate's `may_drop`.
///
/// Each is read in two ways, because the names of parametrised tests hold brackets: as a glob, and as plain text in
/// which only `*` is special.
pub struct MayDrop {
    globs: Vec<GlobSet>,
    plain: Vec<Regex>,
}

impl MayDrop {
    pub fn new(patterns: &[String]) -> Self {
        let as_glob = |pattern: &String| GlobSet::new([Glob::new(pattern).ok()?]).ok();
        let as_plain = |pattern: &String| {
            let pieces: Vec<String> = pattern.split('*').map(regex::escape).collect();
            Regex::new(&format!("(?s)^{}$", pieces.join(".*"))).ok()
        };
        Self {
            globs: patterns.iter().filter_map(as_glob).collect(),
            plain: patterns.iter().filter_map(as_plain).collect(),
        }
    }

    pub fn allows(&self, test: &Test, locator: Option<&Locator>) -> bool {
        !self.plain.is_empty() && aliases(test, locator).iter().any(|alias| self.matches(alias))
    }

    /// Tells whether a whole file may go.
    pub fn allows_file(&self, path: &str, locator: Option<&Locator>) -> bool {
        self.matches(path) || locator.is_some_and(|locator| self.matches(locator.within_project(path)))
    }

    fn matches(&self, alias: &str) -> bool {
        self.plain.iter().any(|plain| plain.is_match(alias)) || self.globs.iter().any(|glob| glob.is_match(alias))
    }
}

/// Lists every name by which a pattern can mean the test.
fn aliases(test: &Test, locator: Option<&Locator>) -> Vec<String> {
    let id = test.id.text();
    let mut aliases = vec![id.to_owned(), id.trim().to_owned(), id.replace("::", ".")];
    aliases.extend(id.match_indices("::").map(|(at, separator)| id[at + separator.len()..].to_owned()));

    let name = id.rsplit("::").next().unwrap_or(id);
    for file in [test.file, test.declared_file].into_iter().flatten() {
        let from_project = locator.map_or(file.text(), |locator| locator.within_project(file.text()));
        for path in [file.text(), from_project] {
            aliases.extend([path.to_owned(), format!("{path}::{name}")]);
        }
    }
    aliases
}
