//! Recognises a sandbox's denial in a child's output, and names the setting that lifts it.

use std::path::{Path, PathBuf};

use super::view::View;
use crate::process::ChildSettings;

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

pub fn about_network(output: &str) -> Option<String> {
    let signs = [
        "network is unreachable",
        "enetunreach",
        "could not resolve",
        "name resolution",
        "eai_again",
        "connection refused",
        "econnrefused",
    ];
    let lower = output.to_lowercase();
    let hint = "the sandbox has no network; to open it, remove `sandbox.network` from the policy";
    signs.iter().any(|sign| lower.contains(sign)).then(|| hint.to_owned())
}

/// A traceback names the socket a few lines above the refusal.
pub fn about_sockets(output: &str) -> Option<String> {
    let lower = output.to_lowercase();
    let lines: Vec<&str> = lower.lines().collect();
    let names_socket = |line: &&str| ["socket", ".sock", "af_unix", "connect"].iter().any(|word| line.contains(word));
    let refusal = lines.iter().rposition(|line| DENIALS[..3].iter().any(|words| line.contains(words)))?;
    let hint = "the sandbox closes Unix sockets; to open them, set `sandbox.unix_sockets: true` in the policy";
    lines[refusal.saturating_sub(3)..=refusal].iter().any(names_socket).then(|| hint.to_owned())
}

/// `hides` says that what is closed looks absent.
pub fn about_paths(output: &str, view: &View, settings: &ChildSettings, hides: bool) -> Option<String> {
    output.lines().rev().find_map(|line| {
        let lower = line.to_lowercase();
        let denial = DENIALS.iter().position(|words| lower.contains(words))?;
        let was_refused = denial < 4;
        let words = line.split(|letter: char| letter.is_whitespace() || "'\"`:,()‘’".contains(letter));
        let ours = |path: &Path| settings.writable.iter().chain(&view.policy.write).any(|own| path.starts_with(own));
        let paths = words.filter(|word| word.starts_with('/') && word.len() > 1).map(PathBuf::from);
        let outside = paths.filter(|path| !ours(path) && !path.starts_with("/proc") && !path.starts_with("/bin"));
        let setting = |path: &PathBuf| {
            let readable = view.can_read(path) || settings.readable.iter().any(|own| path.starts_with(own));
            if path.exists() && !readable {
                Some("`sandbox.read` (or `sandbox.write`, to change it)")
            } else {
                let is_hidden =
                    |parent: &Path| parent.exists() && parent != Path::new("/") && parent != Path::new("/tmp");
                let new_outside = hides && !readable && path.parent().is_some_and(is_hidden);
                (was_refused || new_outside).then_some("`sandbox.write`")
            }
        };
        let (path, setting) = outside.filter_map(|path| setting(&path).map(|setting| (path, setting))).next_back()?;
        let path = if path.exists() { &path } else { path.parent()? };
        Some(format!("the sandbox closes {}; to open it, add it to {setting} in the policy", path.display()))
    })
}
