//! What a change may touch and hold, judged from the diff alone.

use anyhow::Result;

use crate::event::{Failure, Finding, Reason};
use crate::git::{ChangedFile, Store};
use crate::plan::{PathGlobs, Policy};
use crate::process::Secrets;

pub struct ChangeRules {
    protected: PathGlobs,
    /// The project's directory with a closing `/`, or nothing.
    prefix: String,
}

impl ChangeRules {
    pub fn new(policy: &Policy, directory: &str) -> Result<Self> {
        let prefix = if directory.is_empty() { String::new() } else { format!("{directory}/") };
        Ok(Self { protected: PathGlobs::ignoring_case(policy.protect.iter())?, prefix })
    }

    /// Refuses a change to a protected file, or to one outside `scope`, which is the node's `files`.
    pub fn check_paths(&self, files: &[ChangedFile], scope: Option<&[String]>) -> Result<Option<Failure>> {
        self.check_moved_paths(files, scope, &[])
    }

    /// As `check_paths`, but a file also counts as in scope under its old name in `moved`.
    pub fn check_moved_paths(
        &self,
        files: &[ChangedFile],
        scope: Option<&[String]>,
        moved: &[(String, String)],
    ) -> Result<Option<Failure>> {
        let paths = || files.iter().map(|file| file.path.as_str());
        let is_protected = |path: &&str| {
            path.split('/').any(|part| Policy::ALWAYS_PROTECTED.iter().any(|name| part.eq_ignore_ascii_case(name)))
                || path.strip_prefix(&self.prefix).is_some_and(|path| self.protected.matches(path))
        };
        let allowed = scope.map(PathGlobs::new).transpose()?;
        let in_scope = |path: &str| {
            path.strip_prefix(&self.prefix)
                .is_some_and(|path| allowed.as_ref().is_none_or(|allowed| allowed.matches(path)))
        };
        let was_in_scope = |path: &str| moved.iter().any(|(old, new)| new == path && in_scope(old));
        let limit = scope.map_or_else(|| self.prefix.clone(), |scope| scope.join(", "));
        Ok(refuse(Reason::ProtectedPath, paths().filter(is_protected), "is protected by the policy").or_else(|| {
            refuse(
                Reason::OutOfScope,
                paths().filter(|path| !in_scope(path) && !was_in_scope(path)),
                &format!("is outside {limit}"),
            )
        }))
    }

    pub fn check_submodules(edited: &[String]) -> Option<Failure> {
        refuse(Reason::ProtectedPath, edited.iter().map(String::as_str), "is a submodule, so edits in it cannot land")
    }

    pub fn check_secrets(files: &[ChangedFile], store: &Store, secrets: &Secrets) -> Result<Option<Failure>> {
        for file in files {
            // A patch cannot name a file without spelling out its path.
            if !secrets.value_ranges(file.path.as_bytes()).is_empty() {
                return Ok(Some(Failure::new(Reason::Secret, format!("the name of {} holds a secret", file.path))));
            }
            let Some(new) = &file.new else { continue };
            let with_name = |blob| anyhow::Ok([store.blob(blob)?, format!("\n{}", file.path).into_bytes()].concat());
            let old = file.old.as_ref().map(with_name).transpose()?.unwrap_or_default();
            if let Some((what, line)) = secrets.introduced(&old, &with_name(new)?) {
                let finding = Finding { line: Some(line), ..Finding::in_file(&file.path, format!("holds {what}")) };
                return Ok(Some(Failure {
                    findings: vec![finding],
                    ..Failure::new(Reason::Secret, format!("{} holds {what}", file.path))
                }));
            }
        }
        Ok(None)
    }
}

fn refuse<'a>(reason: Reason, paths: impl Iterator<Item = &'a str>, why: &str) -> Option<Failure> {
    let paths: Vec<&str> = paths.collect();
    let more = if paths.len() > 1 { format!(" (and {} more)", paths.len() - 1) } else { String::new() };
    let failure = Failure::new(reason, format!("{} {why}{more}", paths.first()?));
    let findings =
        paths.iter().take(50).map(|path| Finding::in_file(path, format!("{why}; leave it as it was"))).collect();
    Some(Failure { findings, ..failure })
}
