//! Finds and reads the user's repository.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use git2::{ErrorCode, Repository};

use super::{Git, id, oid};
use crate::base::with_hint;
use crate::event::{Revision, TreeId};
use crate::plan::Digest;
use crate::process::Halt;

/// The bits of a mode that give the type of a file, and their value for an ordinary file.
const FILE_TYPE_BITS: i32 = 0o170_000;
const REGULAR_FILE: i32 = 0o100_000;
/// In `git status --porcelain`, each path follows two characters of status and a space.
const STATUS_WIDTH: usize = 3;

/// The user's repository, and the project's place in it.
#[derive(Debug, Clone)]
pub struct Checkout {
    /// The top of the working tree.
    pub root: PathBuf,
    /// The git directory that all linked worktrees share.
    pub git_dir: PathBuf,
    /// The project's directory from `root`, written with `/`. It is empty unless the project is one part of a monorepo.
    pub directory: String,
}

impl Checkout {
    /// Finds the repository around `from`. The project is the nearest directory above that has a `.paraph`.
    pub fn discover(from: &Path) -> Result<Self> {
        let mut checkout = Self::at(from)?;
        let from = from.canonicalize()?;
        let mut within = from.ancestors().take_while(|path| path.starts_with(&checkout.root));
        let project = within.find(|path| path.join(".paraph").is_dir()).unwrap_or(&checkout.root);
        checkout.directory = directory_name(project.strip_prefix(&checkout.root)?)?;
        Ok(checkout)
    }

    /// Finds the repository around `project`, and takes exactly that directory as the project.
    pub fn at(project: &Path) -> Result<Self> {
        let project = project.canonicalize().with_context(|| format!("cannot open {}", project.display()))?;
        let repository = Repository::discover(&project).map_err(|error| explain_open(&error, &project))?;
        let root = repository
            .workdir()
            .context(with_hint("this git repository is bare", "run paraph in a clone of it"))?
            .canonicalize()?;
        let directory = project.strip_prefix(&root).map(|path| path.display().to_string()).unwrap_or_default();
        Ok(Self { root, git_dir: repository.commondir().canonicalize()?, directory })
    }

    /// Gives the name under which this machine keeps what it knows of the repository, such as whether it is trusted.
    pub fn local_id(&self) -> Digest {
        Digest::of(self.git_dir.as_os_str().as_encoded_bytes())
    }

    pub fn project(&self) -> PathBuf {
        if self.directory.is_empty() { self.root.clone() } else { self.root.join(&self.directory) }
    }

    /// Turns a path in the project into the path from the repository's root, by which git names it.
    pub fn path_of(&self, in_project: &str) -> String {
        Path::new(&self.directory).join(in_project).display().to_string()
    }

    /// Lists what children may not read: this checkout, its git directory and its main worktree.
    pub fn private_paths(&self) -> Vec<PathBuf> {
        let mut paths = vec![self.root.clone(), self.git_dir.clone()];
        if self.git_dir.ends_with(".git")
            && let Some(main_worktree) = self.git_dir.parent()
        {
            paths.push(main_worktree.to_owned());
        }
        paths
    }

    pub(super) fn open(&self) -> Result<Repository> {
        Repository::open(&self.root).with_context(|| format!("cannot open the repository at {}", self.root.display()))
    }

    pub fn head(&self) -> Result<Revision> {
        if self.open()?.head().is_err_and(|error| error.code() == ErrorCode::UnbornBranch) {
            bail!(with_hint("the repository has no commit yet", "commit your project first; a run starts from HEAD"));
        }
        self.resolve("HEAD")
    }

    pub fn resolve(&self, revision: &str) -> Result<Revision> {
        let repository = self.open()?;
        let commit = repository.revparse_single(revision).and_then(|object| object.peel_to_commit());
        let commit = commit.map_err(|_| {
            anyhow!(with_hint(
                format!("`{revision}` is not a commit in this repository"),
                "check the name, or fetch it"
            ))
        })?;
        Ok(Revision { commit: id(commit.id()), tree: id(commit.tree_id()) })
    }

    /// Reads a file of a tree, or gives `None` if the tree has no such file.
    pub fn read(&self, tree: &TreeId, path: &str) -> Result<Option<Vec<u8>>> {
        let repository = self.open()?;
        let entry = match repository.find_tree(oid(tree)?)?.get_path(Path::new(path)) {
            Err(error) if error.code() == ErrorCode::NotFound && error.class() == git2::ErrorClass::Tree => {
                return Ok(None);
            }
            entry => entry?,
        };
        if entry.filemode() & FILE_TYPE_BITS != REGULAR_FILE {
            bail!(with_hint(format!("{path} is a link or a directory in git"), "commit it as an ordinary file"));
        }
        let blob = repository.find_blob(entry.id()).with_context(|| format!("{path} has not been fetched"))?;
        Ok(Some(blob.content().to_vec()))
    }

    /// Lists the paths with edits that a run will not see.
    pub fn uncommitted(&self, halt: &Halt) -> Result<Vec<String>> {
        let status = ["status", "--porcelain", "-z", "--no-renames", "--untracked-files=normal"];
        let entries = Git::as_user(&self.root, halt)?.paths(&status)?;
        Ok(entries.iter().filter_map(|entry| entry.get(STATUS_WIDTH..)).map(str::to_owned).collect())
    }

    /// Names the person at this checkout, for the record of an approval.
    pub fn user_name(&self) -> String {
        self.user().or_else(|| crate::process::variable("USER")).unwrap_or_else(|| "the local user".to_owned())
    }

    fn user(&self) -> Option<String> {
        let config = self.open().ok()?.config().ok()?;
        config.get_string("user.email").or_else(|_| config.get_string("user.name")).ok()
    }
}

fn explain_open(error: &git2::Error, project: &Path) -> anyhow::Error {
    let said = error.message();
    if error.code() == ErrorCode::NotFound {
        let message = format!("{} is not a git repository", project.display());
        anyhow!(with_hint(message, "run paraph inside one, or make one with `git init`"))
    } else if said.contains("extension") || said.contains("object format") {
        let hint =
            "SHA-256 and reftable repositories are not supported; use a clone with SHA-1 and `--ref-format=files`";
        anyhow!(with_hint(format!("cannot read this repository: {said}"), hint))
    } else {
        anyhow!("cannot open the git repository: {said}")
    }
}

/// Gives a project's directory as text, or refuses it. With bytes replaced it would name another directory, and the
/// policy would be missed.
fn directory_name(path: &Path) -> Result<String> {
    match path.to_str() {
        Some(name) => Ok(name.to_owned()),
        None => bail!(with_hint(
            format!("the name of the project's directory {} is not UTF-8", path.display()),
            "rename it"
        )),
    }
}
