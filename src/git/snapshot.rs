//! Makes a tree of a working copy's files, and says what it had to leave out.

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::Git;
use super::removal::{OWNER_READ, add_permissions, remove};
use super::untracked::{LeftOut, Untracked};
use super::working_copy::WorkingCopy;
use crate::event::TreeId;
use crate::process::Halted;

const MOST_WARNINGS: usize = 20;
/// When git fails on more files than this, the cause is not in the files.
const MOST_FAILED_FILES: usize = 50;
const LARGEST_INDEX_IN_BYTES: u64 = 1 << 30;

/// The files of a worktree at one moment.
pub struct Snapshot {
    pub tree: TreeId,
    /// The submodules whose files were edited. Such an edit cannot land.
    pub edited_submodules: Vec<String>,
    /// A sentence for each thing in the worktree that the tree does not hold, though its author may expect it to.
    pub warnings: Vec<String>,
}

/// A working copy's files as a tree.
struct StagedTree {
    tree: TreeId,
    /// Every path of the tree.
    paths: HashSet<PathBuf>,
    left_out: Vec<LeftOut>,
}

impl Snapshot {
    /// Takes the snapshot of a worktree's own files, and checks its submodules. `excludes` is a file of further ignore
    /// rules.
    pub(super) fn take(own: &WorkingCopy, submodules: &[WorkingCopy], excludes: &Path) -> Result<Self> {
        let staged = stage(own, excludes)?;
        let mut edited_submodules = Vec::new();
        for submodule in submodules {
            match stage(submodule, excludes) {
                Ok(staged) if staged.tree == submodule.tree => {}
                Err(error) if error.is::<Halted>() => return Err(error),
                _ => edited_submodules.push(submodule.prefix.display().to_string()),
            }
        }
        let warnings = warnings(own, &staged);
        Ok(Self { tree: staged.tree, edited_submodules, warnings })
    }
}

fn stage(copy: &WorkingCopy, excludes: &Path) -> Result<StagedTree> {
    let differences = copy.differences()?;
    let mut to_add = copy.edited(&differences)?;
    // An edited `.gitignore` has to be readable before git is asked what it ignores.
    for path in &to_add {
        add_permissions(&copy.root.join(path), OWNER_READ);
    }
    let Untracked { files, mut left_out, .. } = Untracked::find(copy, &differences.untracked, excludes)?;
    to_add.extend(files);
    let mut to_remove = differences.missing;
    to_remove.retain(|path| copy.stamps.is_tracked(path));
    // A tracked file that became a link, or the reverse, is still tracked, whatever the ignore rules say.
    for path in differences.untracked {
        let is_storable =
            || copy.root.join(&path).symlink_metadata().is_ok_and(|found| found.is_file() || found.is_symlink());
        if copy.stamps.is_tracked(&path) && is_storable() {
            to_add.push(path);
        }
    }
    to_add.sort();
    to_add.dedup();
    for path in &to_add {
        add_permissions(&copy.root.join(path), OWNER_READ);
    }

    // This index starts with no times or sizes in it, so git reads every file that it is given.
    let index = copy.private_file("staging.index");
    remove(&index)?;
    let git = copy.git(&index)?;
    git.run(&["read-tree", copy.tree.as_str()])?;
    if !to_remove.is_empty() {
        git.clone().stdin_paths(&to_remove).run(&["update-index", "--force-remove", "-z", "--stdin"])?;
    }
    let failed = add_files(&git, &to_add)?;
    let paths: HashSet<PathBuf> = git.exact_paths(&["ls-files", "-z"])?.into_iter().collect();
    for path in to_add.into_iter().filter(|path| !paths.contains(path)) {
        if !failed.iter().any(|failure| failure.path == path) {
            left_out.push(LeftOut { path, reason: "git does not allow its name".to_owned() });
        }
    }
    left_out.extend(failed);
    Ok(StagedTree { tree: TreeId::from(git.text(&["write-tree"])?), paths, left_out })
}

/// Adds files to the index, and gives those on which git failed, such as one that is not in its declared encoding.
/// Git passes over a name that it does not allow, without failing.
fn add_files(git: &Git, paths: &[PathBuf]) -> Result<Vec<LeftOut>> {
    // Servers refuse a push with a name that macOS would take for `.git`.
    let git = git.clone().config("core.protectHFS", "true");
    let mut failed = Vec::new();
    let mut batches = vec![paths];
    while let Some(batch) = batches.pop().filter(|batch| !batch.is_empty()) {
        let added = git.clone().stdin_paths(batch).run(&["update-index", "--add", "--replace", "-z", "--stdin"]);
        let Err(error) = added else { continue };
        if error.is::<Halted>() || failed.len() >= MOST_FAILED_FILES {
            return Err(error);
        }
        // One file fails its whole batch, so the batch is halved until that file is alone.
        if let [path] = batch {
            let said = error.to_string();
            let reason = format!("git cannot store it ({})", said.lines().last().unwrap_or_default());
            failed.push(LeftOut { path: path.clone(), reason });
        } else {
            let (first, second) = batch.split_at(batch.len() / 2);
            batches.extend([second, first]);
        }
    }
    Ok(failed)
}

fn warnings(copy: &WorkingCopy, staged: &StagedTree) -> Vec<String> {
    // Each path gets one sentence. A later one says more than an earlier one, and replaces it.
    let mut by_path: BTreeMap<&Path, String> = BTreeMap::new();
    let theirs = paths_in_childrens_index(copy);
    if let Some(theirs) = &theirs {
        for path in staged.paths.difference(theirs).filter(|path| copy.stamps.is_tracked(path)) {
            let fate = "stays in the tree, because `git rm --cached` leaves the file in the worktree";
            by_path.insert(path, fate.to_owned());
        }
        for path in theirs.difference(&staged.paths).filter(|path| !copy.stamps.is_tracked(path)) {
            if copy.root.join(path).symlink_metadata().is_ok_and(|found| !found.is_dir()) {
                let fate = "is left out of the change, because it is ignored, which `git add` does not override";
                by_path.insert(path, fate.to_owned());
            }
        }
    }
    for LeftOut { path, reason } in &staged.left_out {
        by_path.insert(path, format!("is left out of the change, because {reason}"));
    }

    let sentences = by_path.iter().map(|(path, fate)| format!("`{}` {fate}", path.display()));
    let mut warnings: Vec<String> = sentences.take(MOST_WARNINGS).collect();
    if by_path.len() > MOST_WARNINGS {
        warnings.push(format!("the change and the worktree differ in {} more", by_path.len() - MOST_WARNINGS));
    }
    warnings
}

/// Lists what the children have staged, or gives `None` if they have not touched their index, or have spoilt it.
///
/// Git reads a copy of that index, in our repository, so none of their configuration applies.
fn paths_in_childrens_index(copy: &WorkingCopy) -> Option<HashSet<PathBuf>> {
    let theirs = copy.root.join(".git/index");
    let ours = copy.private_file("childrens.index");
    let found = theirs.symlink_metadata().ok()?;
    if theirs.canonicalize().ok()? != theirs || !found.is_file() || found.len() > LARGEST_INDEX_IN_BYTES {
        return None;
    }
    remove(&ours).ok()?;
    fs::copy(theirs, &ours).ok()?;
    if found.len() == copy.index().metadata().ok()?.len() && fs::read(&ours).ok()? == fs::read(copy.index()).ok()? {
        return None;
    }
    Some(copy.git(&ours).ok()?.exact_paths(&["ls-files", "-z"]).ok()?.into_iter().collect())
}
