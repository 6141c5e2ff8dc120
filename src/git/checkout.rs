//! Finds and reads the user's repository.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::Git;
use crate::base::with_hint;
use crate::event::{CommitId, Revision, TreeId};
use crate::plan::Digest;
use crate::process::Halt;

/// The octal mode of an ordinary file starts with this.
const REGULAR_FILE: &str = "100";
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
        let from = real_path(from)?;
        let root = root_around(&from)?;
        let mut within = from.ancestors().take_while(|path| path.starts_with(root));
        Self::at(within.find(|path| path.join(".paraph").is_dir()).unwrap_or(root))
    }

    /// Finds the repository around `project`, and takes exactly that directory as the project.
    pub fn at(project: &Path) -> Result<Self> {
        Self::open(project, Git::searching_as_user)
    }

    /// Does what [`Self::at`] does, even if the repository belongs to another user, whose settings git then obeys.
    pub fn of_any_owner(project: &Path) -> Result<Self> {
        Self::open(project, Git::as_user)
    }

    /// `prepare_git` decides whether the repository may belong to another user.
    fn open(project: &Path, prepare_git: fn(&Path, &Halt) -> Result<Git>) -> Result<Self> {
        let project = real_path(project)?;
        let root = root_around(&project)?;
        let directory = directory_name(project.strip_prefix(root)?)?;
        check_is_text(root)?;
        let git = prepare_git(root, &Halt::default())?;
        let git_dir = common_git_dir(&git, root).context("cannot open the git repository")?;
        check_is_text(&git_dir)?;
        Ok(Self { root: root.to_owned(), git_dir, directory })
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

    /// Prepares git for this repository, with no way to the network.
    pub(super) fn git(&self, halt: &Halt) -> Result<Git> {
        Ok(Git::as_user(&self.root, halt)?.stored_objects_only())
    }

    pub fn head(&self) -> Result<Revision> {
        self.find_commit("HEAD")?
            .context(with_hint("the repository has no commit yet", "commit your project first; a run starts from HEAD"))
    }

    pub fn resolve(&self, revision: &str) -> Result<Revision> {
        self.find_commit(revision)?.with_context(|| {
            with_hint(format!("`{revision}` is not a commit in this repository"), "check the name, or fetch it")
        })
    }

    fn find_commit(&self, revision: &str) -> Result<Option<Revision>> {
        if revision.contains(['\n', '\0']) {
            return Ok(None);
        }
        let git = self.git(&Halt::default())?.stdin(format!("{revision}^{{commit}}\n").as_bytes());
        let answer = git.text(&["cat-file", "--batch=%(objectname)"])?;
        // The commit's id is followed by its text, whose first line names its tree.
        let Some((commit, text)) = answer.split_once("\ntree ") else { return Ok(None) };
        let tree = text.lines().next().unwrap_or_default();
        Ok(Some(Revision { commit: CommitId::from(commit.to_owned()), tree: TreeId::from(tree.to_owned()) }))
    }

    /// Reads a file of a tree, or gives `None` if the tree has no such file.
    pub fn read(&self, tree: &TreeId, path: &str) -> Result<Option<Vec<u8>>> {
        let git = self.git(&Halt::default())?;
        let entries = git.paths(&["ls-tree", "-z", tree.as_str(), "--", &format!(":(literal){path}")])?;
        let Some(entry) = entries.iter().find_map(|entry| entry.strip_suffix(path)?.strip_suffix('\t')) else {
            return Ok(None);
        };
        check_is_regular(entry, path)?;
        let blob = entry.rsplit(' ').next().unwrap_or_default();
        Ok(Some(git.run(&["cat-file", "blob", blob]).with_context(|| format!("{path} has not been fetched"))?))
    }

    /// Reads the wanted files under a directory of a tree, each with its path, and refuses any link there.
    /// It takes two processes however many files there are.
    pub fn read_all(
        &self,
        tree: &TreeId,
        directory: &str,
        is_wanted: impl Fn(&str) -> bool,
    ) -> Result<Vec<(String, Vec<u8>)>> {
        let git = self.git(&Halt::default())?;
        let listing = git.paths(&["ls-tree", "-r", "-z", tree.as_str(), "--", &format!(":(literal){directory}")])?;
        let (mut paths, mut blobs) = (Vec::new(), Vec::new());
        for (entry, path) in listing.iter().filter_map(|entry| entry.split_once('\t')) {
            check_is_regular(entry, path)?;
            if is_wanted(path) {
                paths.push(path);
                blobs.push(entry.rsplit(' ').next().unwrap_or_default());
            }
        }
        let mut files = Vec::new();
        if !paths.is_empty() {
            for (path, content) in paths.into_iter().zip(git.read_files(&blobs)?) {
                files.push((path.to_owned(), content.with_context(|| format!("{path} has not been fetched"))?));
            }
        }
        Ok(files)
    }

    /// Lists the paths with edits that a run will not see.
    pub fn uncommitted(&self, halt: &Halt) -> Result<Vec<String>> {
        let status = ["status", "--porcelain", "-z", "--no-renames", "--untracked-files=normal"];
        let entries = Git::as_user(&self.root, halt)?.paths(&status)?;
        Ok(entries.iter().filter_map(|entry| entry.get(STATUS_WIDTH..)).map(str::to_owned).collect())
    }

    /// Gives the URL of `origin`, less any password in it, or else that of this checkout.
    pub fn address(&self) -> String {
        let origin = self.git(&Halt::default()).and_then(|git| git.text(&["config", "remote.origin.url"]));
        let origin = origin.unwrap_or_else(|_| self.root.display().to_string());
        let origin = origin.trim_end_matches('/').trim_end_matches(".git");
        let (scheme, rest) = match (origin.split_once("://"), origin.split_once(':')) {
            (Some((scheme, rest)), _) => (scheme, rest.to_owned()),
            (None, Some((host, path))) if !host.contains('/') => ("ssh", format!("{host}/{path}")),
            (None, _) => ("file", self.root.join(origin).display().to_string()),
        };
        let (host, path) = rest.split_once('/').unwrap_or((&rest, ""));
        format!("{scheme}://{}/{path}", host.rsplit('@').next().unwrap_or_default())
    }

    /// Names the person at this checkout, for the record of an approval.
    pub fn user_name(&self) -> String {
        self.user().or_else(|| crate::process::variable("USER")).unwrap_or_else(|| "the local user".to_owned())
    }

    fn user(&self) -> Option<String> {
        let git = self.git(&Halt::default()).ok()?;
        git.text(&["config", "user.email"]).or_else(|_| git.text(&["config", "user.name"])).ok()
    }
}

/// Refuses an entry of `git ls-tree` that is not an ordinary file.
fn check_is_regular(entry: &str, path: &str) -> Result<()> {
    let message = format!("{path} is a link or a directory in git");
    ensure!(entry.starts_with(REGULAR_FILE), with_hint(message, "commit it as an ordinary file"));
    Ok(())
}

fn real_path(path: &Path) -> Result<PathBuf> {
    path.canonicalize().with_context(|| format!("cannot open {}", path.display()))
}

/// Finds the top of the working tree that a directory is in.
fn root_around(directory: &Path) -> Result<&Path> {
    for above in directory.ancestors() {
        if is_checkout(above) {
            return Ok(above);
        }
    }
    let is_bare = directory.ancestors().any(|above| above.join("HEAD").is_file() && above.join("objects").is_dir());
    ensure!(!is_bare, with_hint("this git repository is bare", "run paraph in a clone of it"));
    let message = format!("{} is not a git repository", directory.display());
    bail!(with_hint(message, "run paraph inside one, or make one with `git init`"))
}

/// Tells whether a directory is the top of a working tree. In a submodule or a linked worktree, `.git` is a file.
pub(super) fn is_checkout(directory: &Path) -> bool {
    directory.join(".git/HEAD").exists() || directory.join(".git").is_file()
}

/// Asks a git that runs in `root` for the git directory that all linked worktrees share.
pub(super) fn common_git_dir(git: &Git, root: &Path) -> Result<PathBuf> {
    let answer = git.run(&["rev-parse", "--git-common-dir"])?;
    real_path(&root.join(OsStr::from_bytes(answer.strip_suffix(b"\n").unwrap_or(&answer))))
}

/// Refuses a path of the repository that is not UTF-8, since paths reach git, children and their sandbox as text.
fn check_is_text(path: &Path) -> Result<()> {
    let message = format!("the path of the repository at {} is not UTF-8", path.display());
    ensure!(path.to_str().is_some(), with_hint(message, "move it, or clone it elsewhere"));
    Ok(())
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
