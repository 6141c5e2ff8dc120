//! Compares two trees, and writes and applies the patch between them.

use anyhow::{Result, bail};

use super::Store;
use crate::event::{FileId, TreeId};

/// How the octal mode of a file, and that of a link, starts.
const FILE: &str = "10";
const LINK: &str = "12";

/// A path at which two trees differ.
pub struct ChangedFile {
    pub path: String,
    /// The content before the change. This is `None` if the path was absent or a submodule.
    pub old: Option<FileId>,
    /// The content after the change. This is `None` if the path is gone or is a submodule.
    pub new: Option<FileId>,
    /// The path is a symbolic link, before the change or after it.
    pub is_link: bool,
}

/// A file that has moved between two trees.
pub struct RenamedFile {
    pub old_path: String,
    pub new_path: String,
}

impl Store {
    /// Lists the paths at which two trees differ. A file that moved counts as one removed and one added.
    pub fn changed_files(&self, from: &TreeId, to: &TreeId) -> Result<Vec<ChangedFile>> {
        let fields = self.git()?.paths(&["diff-tree", "-r", "-z", "--no-renames", from.as_str(), to.as_str()])?;
        let (records, _) = fields.as_chunks();
        let mut files = Vec::new();
        for [description, path] in records {
            let words: Vec<&str> = description.trim_start_matches(':').split(' ').collect();
            let [old_mode, new_mode, old_object, new_object, _status] = words[..] else {
                bail!("git diff-tree described {path} in an unknown form: {description}");
            };
            let old = content_id(old_mode, old_object);
            let new = content_id(new_mode, new_object);
            files.push(ChangedFile {
                path: path.clone(),
                old,
                new,
                is_link: old_mode.starts_with(LINK) || new_mode.starts_with(LINK),
            });
        }
        Ok(files)
    }

    /// Lists the files that moved between two trees, as a merge would detect them.
    pub fn renames(&self, from: &TreeId, to: &TreeId) -> Result<Vec<RenamedFile>> {
        let mut arguments = vec!["diff-tree", "-r", "-z", "--name-status", "--diff-filter=R"];
        // A merge compares up to 7,000 files, and never pairs empty ones.
        arguments.extend(["--find-renames", "-l7000", "--no-rename-empty", from.as_str(), to.as_str()]);
        let fields = self.git()?.paths(&arguments)?;
        let (records, _) = fields.as_chunks();
        let mut renames = Vec::new();
        for [_status, old_path, new_path] in records {
            renames.push(RenamedFile { old_path: old_path.clone(), new_path: new_path.clone() });
        }
        Ok(renames)
    }

    /// Gives the numbers of the lines of `new` that are not blank and that `old` does not have.
    pub fn added_lines(&self, old: Option<&FileId>, new: &FileId) -> Result<Vec<u32>> {
        let old = old.map(|old| self.blob(old)).transpose()?.unwrap_or_default();
        let new = self.blob(new)?;
        let mut options = git2::DiffOptions::new();
        let patch = git2::Patch::from_buffers(
            &old,
            None,
            &new,
            None,
            Some(options.context_lines(0).ignore_whitespace_eol(true)),
        )?;
        let mut numbers = Vec::new();
        for hunk in 0..patch.num_hunks() {
            for position in 0..patch.num_lines_in_hunk(hunk)? {
                let line = patch.line_in_hunk(hunk, position)?;
                if line.origin() == '+' && !line.content().trim_ascii().is_empty() {
                    numbers.extend(line.new_lineno());
                }
            }
        }
        Ok(numbers)
    }

    /// Writes a patch that `git apply` takes. Without `binary` it only names the binary files that differ.
    pub fn patch(&self, from: &TreeId, to: &TreeId, binary: bool) -> Result<Vec<u8>> {
        // A name is not quoted, or a secret in it could not be masked.
        let git = self.git()?.config("core.quotePath", "false");
        let form = if binary { "--binary" } else { "--patch" };
        git.run(&["diff-tree", "-r", "--patch", form, "--full-index", "--no-renames", from.as_str(), to.as_str()])
    }

    pub fn apply_patch(&self, onto: &TreeId, patch: &[u8]) -> Result<TreeId> {
        let git = self.git()?.env("GIT_INDEX_FILE", self.new_directory()?.join("index").display());
        git.run(&["read-tree", onto.as_str()])?;
        if !patch.is_empty() {
            git.clone().stdin(patch).run(&["apply", "--cached", "--whitespace=nowarn"])?;
        }
        Ok(TreeId::from(git.text(&["write-tree"])?))
    }
}

/// Gives the id of one side of a change, if its octal mode is that of a file or of a link.
fn content_id(mode: &str, object: &str) -> Option<FileId> {
    if mode.starts_with(FILE) || mode.starts_with(LINK) { Some(FileId::from(object.to_owned())) } else { None }
}
