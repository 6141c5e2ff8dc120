//! What `run`, `plan` and `doctor` all take from the repository: the policy, the start commit and manifests.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use super::trust;
use crate::base::{shell_word, with_hint};
use crate::engine::{Document, LoadedPolicy, RunRequest};
use crate::evidence::Signer;
use crate::git::Checkout;
use crate::plan::{
    POLICY_PATH, PUBLIC_KEY_PATH, ROLES_DIRECTORY, TASKS_DIRECTORY, is_manifest_file, saved_manifest_paths,
};
use crate::process::Halt;

/// The flags that say whether the repository is trusted, and which of its policies holds.
#[derive(clap::Args)]
pub struct RepositoryArgs {
    /// Trust this repository for this one command
    #[arg(long)]
    trust: bool,
    /// Read the policy from this commit, not from the working file
    #[arg(long, value_name = "REF")]
    pub policy_ref: Option<String>,
}

impl RepositoryArgs {
    /// Makes a request to run the gates alone from HEAD, to which a command adds its own settings.
    pub fn request(&self, signer: Signer) -> Result<RunRequest> {
        let checkout = super::checkout()?;
        let start = checkout.head()?;
        let policy = self.policy(&checkout)?;
        let lacks_working_file = self.policy_ref.is_none() && policy.document.is_none();
        if lacks_working_file && checkout.read(&start.tree, &checkout.path_of(POLICY_PATH))?.is_some() {
            bail!(with_hint(
                format!("{POLICY_PATH} is committed, but is not in the working tree"),
                "check it out, or pass `--policy-ref HEAD`"
            ));
        }
        if !self.trust {
            trust::require(&checkout)?;
        }
        Ok(RunRequest { watcher: super::progress::show_activity, ..RunRequest::new(checkout, start, policy, signer) })
    }

    /// Loads the policy from the commit that `--policy-ref` names, or else from the working file.
    pub fn policy(&self, checkout: &Checkout) -> Result<LoadedPolicy> {
        match &self.policy_ref {
            Some(revision) => LoadedPolicy::from_commit(checkout, &checkout.resolve(revision)?),
            None => LoadedPolicy::from_working_file(checkout),
        }
    }
}

/// Reads the manifest at a path or, if no file is there, the saved manifest of that name.
pub fn read_manifest(path: &Path) -> Result<Document> {
    let saved = if path.exists() && !path.is_dir() { None } else { saved_manifest(path) };
    let message = format!("cannot read the manifest {}", path.display());
    let read = Document::read(saved.as_deref().unwrap_or(path));
    if saved.is_some() || path.exists() {
        return read.context(message);
    }
    let text = path.to_string_lossy();
    let hint = if text.contains(' ') && !is_manifest_file(&text) {
        let goal = shell_word(&text);
        format!(
            "to have one agent do that, say `paraph run --agent backend --goal {goal}`; `paraph run --goal {goal}` plans first"
        )
    } else {
        format!(
            "give a path, or the name of a manifest in {TASKS_DIRECTORY}; `paraph run --goal` takes a task in words"
        )
    };
    read.context(with_hint(message, hint))
}

fn saved_manifest(name: &Path) -> Option<PathBuf> {
    let project = super::checkout().ok()?.project();
    saved_manifest_paths(name.to_str()?).iter().map(|path| project.join(path)).find(|path| path.is_file())
}

/// Writes a warning about the uncommitted edits that a run would not see, if there are any.
pub fn unseen_edits(checkout: &Checkout, manifest: Option<&Document>, halt: &Halt) -> Option<String> {
    let manifest = manifest.and_then(|manifest| Path::new(&manifest.name).canonicalize().ok());
    let mut edits = checkout.uncommitted(halt).ok()?;
    // The manifest and the policy are read from the working files, and workflows are not read at all.
    edits.retain(|path| !is_settings(checkout, path) && manifest != Some(checkout.root.join(path)));
    let (first, others) = edits.split_first()?;
    let mut warning =
        format!("uncommitted edits are not seen, since a run starts from HEAD unless given `--dirty`: {first}");
    if !others.is_empty() {
        warning += &format!(" and {} more", others.len());
    }
    Some(warning)
}

/// Tells whether a path is a role's file, the public key, or a YAML or JSON file or new directory of `.paraph` or `.github`.
fn is_settings(checkout: &Checkout, path: &str) -> bool {
    let is_in_settings = path.starts_with(&checkout.path_of(".paraph/")) || path.starts_with(".github/");
    let is_role = path.starts_with(&checkout.path_of(ROLES_DIRECTORY));
    is_role || (is_in_settings && (path.ends_with('/') || is_manifest_file(path) || path.ends_with(PUBLIC_KEY_PATH)))
}
