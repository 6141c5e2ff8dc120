//! Makes a tree from the files of two others.

use anyhow::{Result, bail};

use super::Store;
use crate::event::TreeId;

impl Store {
    /// Makes a copy of `tree` in which each chosen path is as `source` has it: put back, edited, or taken away.
    pub fn with_files_of(&self, tree: &TreeId, source: &TreeId, is_chosen: impl Fn(&str) -> bool) -> Result<TreeId> {
        let git = self.git()?.env("GIT_INDEX_FILE", self.new_directory()?.join("index").display());
        let listing = git.run(&["diff-tree", "-r", "-z", "--no-renames", tree.as_str(), source.as_str()])?;
        let fields: Vec<&[u8]> = listing.split(|byte| *byte == 0).collect();
        let mut updates = Vec::new();
        for [description, path] in fields.as_chunks().0 {
            let description = String::from_utf8_lossy(description);
            let [_, mode, _, object, _] = description.split(' ').collect::<Vec<_>>()[..] else {
                bail!("git diff-tree described a file in an unknown form: {description}");
            };
            // A path that `source` lacks has the mode 0, which removes it.
            if is_chosen(&String::from_utf8_lossy(path)) {
                updates.extend([format!("{mode} {object}\t").as_bytes(), path, b"\0"].concat());
            }
        }
        git.run(&["read-tree", tree.as_str()])?;
        git.clone().stdin(&updates).run(&["update-index", "-z", "--index-info"])?;
        Ok(TreeId::from(git.text(&["write-tree"])?))
    }
}
