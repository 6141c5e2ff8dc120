//! Decides, from the diff alone, whether a change touches and holds only what it may.

use anyhow::Result;

use super::verdict::MOST_FINDINGS_IN_A_REFUSAL;
use crate::event::{Failure, FileId, Finding, Reason};
use crate::git::{ChangedFile, RenamedFile, Store};
use crate::plan::{PathGlobs, Policy};
use crate::process::Secrets;
use crate::workspace::Stop;

/// The rules on paths and secrets that hold for every change of a run.
pub struct ChangeRules {
    /// The policy's `protect`.
    protected: PathGlobs,
    /// The project's directory with a closing `/`, which is empty at the repository's root.
    prefix: String,
}

/// The paths that one node may change.
pub struct ChangeScope<'a> {
    /// The project's directory, as in [`ChangeRules`].
    prefix: &'a str,
    /// The node's `files`. With `None`, the node may change the whole project.
    globs: Option<PathGlobs>,
    /// The scope as a refusal names it.
    description: String,
    renames: Vec<RenamedFile>,
}

impl ChangeRules {
    pub fn new(policy: &Policy, directory: &str) -> Result<Self> {
        let prefix = if directory.is_empty() { String::new() } else { format!("{directory}/") };
        Ok(Self { protected: PathGlobs::ignoring_case(policy.protect.iter())?, prefix })
    }

    /// Makes the scope of a node from its `files`.
    pub fn scope(&self, files: Option<&[String]>) -> Result<ChangeScope<'_>> {
        Ok(ChangeScope {
            prefix: &self.prefix,
            globs: files.map(PathGlobs::new).transpose()?,
            description: files.map_or_else(|| self.prefix.clone(), |files| files.join(", ")),
            renames: Vec::new(),
        })
    }

    /// Refuses a change to a protected file, or else to one outside the node's scope.
    pub fn check_paths(&self, files: &[ChangedFile], scope: &ChangeScope) -> Result<(), Failure> {
        let paths = files.iter().map(|file| file.path.as_str());
        let protected: Vec<&str> = paths.clone().filter(|path| self.is_protected(path)).collect();
        refuse_any(&protected, Reason::ProtectedPath, "is protected by the policy")?;
        let outside: Vec<&str> = paths.filter(|path| !scope.allows(path)).collect();
        refuse_any(&outside, Reason::OutOfScope, &format!("is outside {}", scope.description))
    }

    /// Refuses a change if any submodule's files were edited.
    pub fn check_submodules(edited: &[String]) -> Result<(), Failure> {
        let edited: Vec<&str> = edited.iter().map(String::as_str).collect();
        refuse_any(&edited, Reason::ProtectedPath, "is a submodule, so edits in it cannot land")
    }

    /// Refuses a change that adds a secret to a file, or that touches a file with a secret in its name.
    pub fn check_secrets(files: &[ChangedFile], store: &Store, secrets: &Secrets) -> Result<(), Stop> {
        for ChangedFile { path, old, new } in files {
            // A patch cannot name a file without spelling out its path.
            if !secrets.value_ranges(path.as_bytes()).is_empty() {
                return Err(Failure::new(Reason::Secret, format!("the name of {path} holds a secret")).into());
            }
            let Some(new) = new else { continue };
            let before = match old {
                Some(old) => content_and_path(store, old, path)?,
                None => Vec::new(),
            };
            if let Some((what, line)) = secrets.introduced(&before, &content_and_path(store, new, path)?) {
                let finding = Finding { line: Some(line), ..Finding::in_file(path, format!("holds {what}")) };
                let failure = Failure::new(Reason::Secret, format!("{path} holds {what}"));
                return Err(Failure { findings: vec![finding], ..failure }.into());
            }
        }
        Ok(())
    }

    fn is_protected(&self, path: &str) -> bool {
        let is_protected_folder =
            |part: &str| Policy::ALWAYS_PROTECTED.iter().any(|name| part.eq_ignore_ascii_case(name));
        path.split('/').any(is_protected_folder)
            || path.strip_prefix(&self.prefix).is_some_and(|in_project| self.protected.matches(in_project))
    }
}

impl ChangeScope<'_> {
    /// Widens the scope to the files that earlier changes have moved out of it.
    pub fn following(self, renames: Vec<RenamedFile>) -> Self {
        Self { renames, ..self }
    }

    fn allows(&self, path: &str) -> bool {
        self.contains(path) || self.renames.iter().any(|file| file.new_path == path && self.contains(&file.old_path))
    }

    fn contains(&self, path: &str) -> bool {
        let Some(in_project) = path.strip_prefix(self.prefix) else { return false };
        self.globs.as_ref().is_none_or(|globs| globs.matches(in_project))
    }
}

/// Gives a file's content with its path as a last line, so that one search for new secrets covers both.
fn content_and_path(store: &Store, blob: &FileId, path: &str) -> Result<Vec<u8>> {
    let mut bytes = store.lfs_file(blob)?.unwrap_or_default();
    bytes.extend(store.blob(blob)?);
    bytes.push(b'\n');
    bytes.extend_from_slice(path.as_bytes());
    Ok(bytes)
}

/// Refuses a change if there is any path in `paths`. `why` is what the message says of the first.
fn refuse_any(paths: &[&str], reason: Reason, why: &str) -> Result<(), Failure> {
    let [first, others @ ..] = paths else { return Ok(()) };
    let more = if others.is_empty() { String::new() } else { format!(" (and {} more)", others.len()) };
    let mut failure = Failure::new(reason, format!("{first} {why}{more}"));
    for path in paths.iter().take(MOST_FINDINGS_IN_A_REFUSAL) {
        failure.findings.push(Finding::in_file(path, format!("{why}; leave it as it was")));
    }
    Err(failure)
}
