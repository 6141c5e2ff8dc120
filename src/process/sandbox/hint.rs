//! Recognises a sandbox's denial in a child's output, and names the setting that lifts it.

use std::path::{Path, PathBuf};

use super::view::View;
use crate::process::Place;

/// Landlock refuses; under bubblewrap the path is read-only or simply not there.
const DENIALS: [&str; 8] = [
    "permission denied",
    "eacces",
    "operation not permitted",
    "read-only file",
    "no such file",
    "nonexistent",
    "not found",
    "cannot open",
];

pub fn explain(output: &str, view: &View, place: &Place) -> Option<String> {
    output.lines().rev().find_map(|line| {
        let lower = line.to_lowercase();
        let denial = DENIALS.iter().position(|words| lower.contains(words))?;
        let was_refused = denial < 4;
        let words = line.split(|letter: char| letter.is_whitespace() || "'\"`:,()‘’".contains(letter));
        let ours = |path: &Path| place.writable.iter().chain(&view.policy.write).any(|own| path.starts_with(own));
        let paths = words.filter(|word| word.starts_with('/') && word.len() > 1).map(PathBuf::from);
        let outside = paths.filter(|path| !ours(path) && !path.starts_with("/proc") && !path.starts_with("/bin"));
        let setting = |path: &PathBuf| {
            let readable = view.can_read(path) || place.readable.iter().any(|own| path.starts_with(own));
            if path.exists() && !readable {
                Some("`sandbox.read` (or `sandbox.write`, to change it)")
            } else {
                let new_outside = !path.exists() && !readable && lower.contains("create");
                (was_refused || new_outside).then_some("`sandbox.write`")
            }
        };
        let (path, setting) = outside.filter_map(|path| setting(&path).map(|setting| (path, setting))).next_back()?;
        let path = if path.exists() { &path } else { path.parent()? };
        Some(format!("hint: the sandbox closes {}; to open it, add it to {setting} in the policy", path.display()))
    })
}
