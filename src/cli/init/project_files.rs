//! Reads the files by which `init` recognises a project. A file that cannot be read or parsed counts as empty.

use std::fs;
use std::path::Path;

use serde_json::Value;
use walkdir::{DirEntry, WalkDir};

use crate::git::Checkout;

/// These folders hold what was installed or built, and so nothing of the project's own.
const GENERATED_FOLDERS: [&str; 4] = ["node_modules", "target", "vendor", "venv"];

pub struct ProjectFiles<'a> {
    pub checkout: &'a Checkout,
}

impl ProjectFiles<'_> {
    pub fn has(&self, name: &str) -> bool {
        self.checkout.project().join(name).exists()
    }

    pub fn has_any(&self, names: &[&str]) -> bool {
        names.iter().any(|name| self.has(name))
    }

    /// Tells whether worktrees will have a lock file. They will not if only the file that it locks is committed.
    pub fn has_lock(&self, lock: &str, locked: &str) -> bool {
        self.has(lock) && (self.is_committed(lock) || !self.is_committed(locked))
    }

    fn is_committed(&self, name: &str) -> bool {
        let content =
            self.checkout.head().and_then(|head| self.checkout.read(&head.tree, &self.checkout.path_of(name)));
        matches!(content, Ok(Some(_)))
    }

    pub fn text(&self, name: &str) -> String {
        read_text(&self.checkout.project().join(name))
    }

    pub fn json(&self, name: &str) -> Value {
        serde_json::from_str(&self.text(name)).unwrap_or_default()
    }

    pub fn toml(&self, name: &str) -> Value {
        let table: toml::Table = self.text(name).parse().unwrap_or_default();
        serde_json::to_value(table).unwrap_or_default()
    }

    /// Lists the files down to a depth, in order, by their paths from the project. Hidden ones are left out.
    pub fn list(&self, depth: usize) -> Vec<String> {
        let root = self.checkout.project();
        let is_own = |entry: &DirEntry| {
            let name = entry.file_name().to_string_lossy();
            entry.depth() == 0 || !(name.starts_with('.') || GENERATED_FOLDERS.contains(&&*name))
        };
        let mut paths = Vec::new();
        for entry in WalkDir::new(&root).max_depth(depth).sort_by_file_name().into_iter().filter_entry(is_own).flatten()
        {
            if entry.file_type().is_file()
                && let Ok(path) = entry.path().strip_prefix(&root)
            {
                paths.push(path.display().to_string());
            }
        }
        paths
    }
}

/// Reads a file without its byte order mark and its carriage returns.
pub fn read_text(path: &Path) -> String {
    let bytes = if path.is_file() { fs::read(path).unwrap_or_default() } else { Vec::new() };
    encoding_rs::UTF_8.decode(&bytes).0.replace("\r\n", "\n")
}

/// Lists the strings in an array. Anything else has none.
pub fn strings_in(array: &Value) -> Vec<&str> {
    array.as_array().into_iter().flatten().filter_map(Value::as_str).collect()
}

/// Lists the keys of an object. Anything else has none.
pub fn keys_of(object: &Value) -> Vec<&str> {
    object.as_object().into_iter().flatten().map(|(key, _)| key.as_str()).collect()
}
