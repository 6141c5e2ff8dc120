//! Decides, from the diff alone, whether a change touches and holds only what it may.

use anyhow::Result;

use super::verdict::MOST_FINDINGS_IN_A_REFUSAL;
use crate::event::{Failure, FileId, Finding, Reason};
use crate::git::{ChangedFile, RenamedFile, Store};
use crate::plan::{PathGlobs, Policy, ProtectedKey};
use crate::process::Secrets;
use crate::workspace::Stop;

const PROTECTED: &str = "is protected by the policy";

/// The rules on paths and secrets that hold for every change of a run.
pub struct ChangeRules {
    /// The whole files in the policy's `protect`.
    protected: PathGlobs,
    /// The single keys in it, each with the files that hold it.
    protected_keys: Vec<(PathGlobs, ProtectedKey)>,
    may_be_waived: bool,
    /// The project's directory with a closing `/`, which is empty at the repository's root.
    prefix: String,
}

/// A change to a file, or to a key in one, that a rule forbids.
pub struct ForbiddenChange {
    pub path: String,
    /// The path, with the key if only that is protected.
    pub name: String,
    pub why: String,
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
        let (mut whole_files, mut protected_keys) = (Vec::new(), Vec::new());
        for entry in policy.protect.iter() {
            match ProtectedKey::parse(entry) {
                Some(key) => protected_keys.push((PathGlobs::ignoring_case([&key.files])?, key)),
                None => whole_files.push(entry),
            }
        }
        let protected = PathGlobs::ignoring_case(whole_files)?;
        Ok(Self { protected, protected_keys, may_be_waived: policy.allows_waivers(), prefix })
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

    /// Refuses a change to a protected file or key, or else to a file outside the node's scope.
    ///
    /// `is_waived` excuses what only the policy's `protect` forbids, and that is returned.
    pub fn check_paths(
        &self,
        files: &[ChangedFile],
        scope: &ChangeScope,
        store: &Store,
        is_waived: bool,
    ) -> Result<Vec<ForbiddenChange>, Stop> {
        let paths = files.iter().map(|file| file.path.as_str());
        let always: Vec<&str> = paths.clone().filter(|path| is_always_protected(path)).collect();
        refuse_any(&always, Reason::ProtectedPath, PROTECTED)?;
        let outside: Vec<&str> = paths.filter(|path| !scope.allows(path)).collect();
        let protected = self.protected_by_policy(files, store)?;
        if !is_waived && let Err(failure) = refuse(&protected, Reason::ProtectedPath) {
            return Err(Failure { waivable: self.may_be_waived && outside.is_empty(), ..failure }.into());
        }
        refuse_any(&outside, Reason::OutOfScope, &format!("is outside {}", scope.description))?;
        Ok(protected)
    }

    /// Lists what these changes touch of the policy's `protect`.
    pub fn protected_by_policy(&self, files: &[ChangedFile], store: &Store) -> Result<Vec<ForbiddenChange>> {
        let mut found = Vec::new();
        for file in files {
            let Some(in_project) = file.path.strip_prefix(&self.prefix) else { continue };
            if self.protected.matches(in_project) {
                found.push(ForbiddenChange::of_file(&file.path, PROTECTED));
                continue;
            }
            for (_, key) in self.protected_keys.iter().filter(|(files, _)| files.matches(in_project)) {
                if let Some(why) = change_to_key(key, file, store)? {
                    found.push(ForbiddenChange {
                        path: file.path.clone(),
                        name: format!("{}#{}", file.path, key.key),
                        why,
                    });
                }
            }
        }
        Ok(found)
    }

    /// Refuses a change if any submodule's files were edited.
    pub fn check_submodules(edited: &[String]) -> Result<(), Failure> {
        let edited: Vec<&str> = edited.iter().map(String::as_str).collect();
        refuse_any(&edited, Reason::ProtectedPath, "is a submodule, so edits in it cannot land")
    }

    /// Refuses a change that adds a secret to a file, or that touches a file with a secret in its name.
    pub fn check_secrets(files: &[ChangedFile], store: &Store, secrets: &Secrets) -> Result<(), Stop> {
        for ChangedFile { path, old, new, .. } in files {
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
}

impl ForbiddenChange {
    fn of_file(path: &str, why: &str) -> Self {
        Self { path: path.to_owned(), name: path.to_owned(), why: why.to_owned() }
    }
}

fn is_always_protected(path: &str) -> bool {
    path.split('/').any(|part| Policy::ALWAYS_PROTECTED.iter().any(|name| part.eq_ignore_ascii_case(name)))
}

/// Says why a key counts as changed, if it does. It does in a file that cannot be parsed, before or after the change.
fn change_to_key(key: &ProtectedKey, file: &ChangedFile, store: &Store) -> Result<Option<String>> {
    // The content of a link is a path, which can be valid YAML, and what it leads to is not compared.
    if file.is_link {
        return Ok(Some(format!("{PROTECTED}, and its file is a link")));
    }
    let mut values = Vec::new();
    for (content, fault) in [(&file.old, "did not parse"), (&file.new, "no longer parses")] {
        let Some(content) = content else {
            values.push(Vec::new());
            continue;
        };
        match key.values_in(&store.blob(content)?) {
            Ok(found) => values.push(found),
            Err(error) => {
                let error = error.to_string();
                return Ok(Some(format!(
                    "{PROTECTED}, and its file {fault} ({})",
                    error.lines().next().unwrap_or_default()
                )));
            }
        }
    }
    Ok((values[0] != values[1]).then(|| PROTECTED.to_owned()))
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
    refuse(&paths.iter().map(|path| ForbiddenChange::of_file(path, why)).collect::<Vec<_>>(), reason)
}

fn refuse(changes: &[ForbiddenChange], reason: Reason) -> Result<(), Failure> {
    let [first, others @ ..] = changes else { return Ok(()) };
    let more = if others.is_empty() { String::new() } else { format!(" (and {} more)", others.len()) };
    let mut failure = Failure::new(reason, format!("{} {}{more}", first.name, first.why));
    for ForbiddenChange { path, name, why } in changes.iter().take(MOST_FINDINGS_IN_A_REFUSAL) {
        let title = (name != path).then(|| name.clone());
        failure.findings.push(Finding { title, ..Finding::in_file(path, format!("{why}; leave it as it was")) });
    }
    Err(failure)
}
