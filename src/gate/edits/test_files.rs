//! Tells the test files of a tree from its code, and mixes those of one tree with the code of another.

use std::collections::HashSet;

use anyhow::Result;
use memchr::memmem;

use crate::event::TreeId;
use crate::gate::observe::Observation;
use crate::git::{ChangedFile, Store};
use crate::plan::{PathGlobs, TestRules};

/// A Rust file with one of these in it holds tests beside its code.
const INLINE_TEST_MARKS: [&str; 3] = ["#[test]", "::test]", "#[cfg(test)]"];

pub struct TestFiles<'a> {
    store: &'a Store,
    globs: PathGlobs,
}

impl<'a> TestFiles<'a> {
    pub fn new(store: &'a Store, rules: &TestRules) -> Result<Self> {
        Ok(Self { store, globs: PathGlobs::new(&rules.globs())? })
    }

    /// Tells whether a path, from the repository's root, is that of a test file of the project.
    pub fn contains(&self, path: &str) -> bool {
        path.strip_prefix(&self.store.checkout.path_of("")).is_some_and(|in_project| self.globs.matches(in_project))
    }

    /// Makes the tree that has the code of `code` and the test files of `tests`.
    pub fn mix(&self, code: &TreeId, tests: &TreeId) -> Result<TreeId> {
        // Rust code declares its modules of unit tests, and does not compile without one that only it has.
        let changed = self.store.changed_files(tests, code)?;
        let declared: HashSet<&str> = changed
            .iter()
            .filter(|file| file.old.is_none() && is_rust_unit_test_module(&file.path))
            .map(|file| file.path.as_str())
            .collect();
        self.store.with_files_of(code, tests, |path| self.contains(path) && !declared.contains(path))
    }

    /// Lists the edited and the moved files that hold tests and yet count as code. Their old tests cannot be put back.
    pub fn shared_with_code(&self, changed: &[ChangedFile], seen: &Observation) -> Result<Vec<String>> {
        let with_tests: HashSet<&str> =
            seen.contents.tests.all().iter().filter_map(|test| Some(test.file?.text())).collect();
        let mut shared = Vec::new();
        for file in changed.iter().filter(|file| !self.contains(&file.path)) {
            let Some(old) = &file.old else { continue };
            let has_inline_tests = file.path.ends_with(".rs") && {
                let text = self.store.blob(old)?;
                INLINE_TEST_MARKS.iter().any(|mark| memmem::find(&text, mark.as_bytes()).is_some())
            };
            if has_inline_tests || with_tests.contains(file.path.as_str()) {
                shared.push(file.path.clone());
            }
        }
        Ok(shared)
    }
}

/// Tells whether a test file is compiled as a part of a crate's code, as `src/parser/tests.rs` is.
fn is_rust_unit_test_module(path: &str) -> bool {
    path.ends_with(".rs") && path.split('/').find(|part| ["src", "tests"].contains(part)) == Some("src")
}
