//! Names a change by the files that it replaces, so that a commit and a patch can be compared without applying the patch.
//!
//! A run's patches give the whole git id of each file before and after. So if a commit makes the same change as a patch,
//! and either of its two trees is the patch's, then so is the other.

use std::collections::{BTreeSet, HashMap};

use anyhow::Result;

use crate::event::CommitId;
use crate::git::{FilePatch, Git};
use crate::plan::Digest;

/// One git process compares this many commits with their parents.
const COMMITS_PER_BATCH: usize = 2000;
/// Git gives this mode to a file that does not exist.
const ABSENT: &str = "000000";

#[derive(Clone)]
pub struct ChangeName {
    /// The digest of each changed path, with its mode and content before and after.
    pub exact: Digest,
    /// The digest of the paths alone.
    pub paths: Digest,
    pub files: usize,
}

/// The parts of a [`ChangeName`], as they are gathered. A path is as git prints it, less any quotation marks.
#[derive(Default)]
struct ChangedPaths {
    sides: BTreeSet<Vec<u8>>,
    paths: BTreeSet<Vec<u8>>,
}

impl ChangedPaths {
    /// Adds a path, with its mode and its content's id before and after.
    fn add(&mut self, path: &[u8], modes: [&str; 2], ids: [&str; 2]) {
        // A patch does not name content that stays the same. It has two parts for a file that turns into a link.
        let keeps_content = ids[0] == ids[1] && modes.iter().all(|mode| mode.starts_with("100"));
        for ((sign, mode), id) in ["-", "+"].into_iter().zip(modes).zip(ids) {
            if mode != ABSENT {
                let id = if keeps_content { "" } else { id };
                self.sides.insert([format!("{sign}{mode} {id} ").as_bytes(), path].concat());
            }
        }
        self.paths.insert(path.to_vec());
    }

    fn name(self) -> ChangeName {
        let digest = |lines: BTreeSet<Vec<u8>>| Digest::of(&Vec::from_iter(lines).join(&b'\n'));
        ChangeName { files: self.paths.len(), exact: digest(self.sides), paths: digest(self.paths) }
    }
}

impl ChangeName {
    /// Reads the headers of a patch from a run's evidence.
    pub fn of_patch(patch: &[u8]) -> Self {
        let mut changed = ChangedPaths::default();
        for part in FilePatch::split(patch) {
            let mut lines = part.header().split(|byte| *byte == b'\n');
            // No file is renamed, so this line has the same path twice, after `a/` and after `b/`.
            let Some(both) = lines.next().and_then(|line| line.strip_prefix(b"diff --git ")) else { continue };
            let Some(path) = unquoted(&both[..both.len() / 2]).strip_prefix(b"a/") else { continue };
            let (mut modes, mut ids) = ([ABSENT; 2], [""; 2]);
            for line in lines.filter_map(|line| str::from_utf8(line).ok()) {
                match line.split(' ').collect::<Vec<_>>()[..] {
                    ["old", "mode", mode] | ["deleted", "file", "mode", mode] => modes[0] = mode,
                    ["new", "mode", mode] | ["new", "file", "mode", mode] => modes[1] = mode,
                    ["index", pair, ref mode @ ..] => {
                        ids = pair.split_once("..").unwrap_or_default().into();
                        modes = mode.first().map_or(modes, |mode| [*mode; 2]);
                    }
                    _ => {}
                }
            }
            changed.add(path, modes, ids);
        }
        changed.name()
    }

    /// Names the change of each commit from the one that is paired with it. A commit that changes nothing is left out.
    pub fn of_commits(git: &Git, pairs: &[(&CommitId, &CommitId)]) -> Result<HashMap<CommitId, Self>> {
        let git = git.clone().config("core.quotePath", "false");
        let mut names = HashMap::new();
        for batch in pairs.chunks(COMMITS_PER_BATCH) {
            let input: String = batch.iter().map(|(commit, parent)| format!("{commit} {parent}\n")).collect();
            let arguments = ["diff-tree", "--stdin", "-r", "--raw", "--no-renames", "--ignore-submodules=none"];
            let output = git.clone().stdin(input.as_bytes()).run(&arguments)?;
            // Each commit's id is followed by a line for each path.
            let mut changed = ChangedPaths::default();
            for line in output.rsplit(|byte| *byte == b'\n').filter(|line| !line.is_empty()) {
                let (description, path) = line.split_at(memchr::memchr(b'\t', line).unwrap_or(line.len()));
                let description = String::from_utf8_lossy(description);
                match description.trim_start_matches(':').split(' ').collect::<Vec<_>>()[..] {
                    [old_mode, new_mode, old, new, _] => {
                        changed.add(unquoted(path.get(1..).unwrap_or_default()), [old_mode, new_mode], [old, new]);
                    }
                    _ => drop(names.insert(description.to_string().into(), std::mem::take(&mut changed).name())),
                }
            }
        }
        Ok(names)
    }
}

fn unquoted(path: &[u8]) -> &[u8] {
    path.strip_prefix(b"\"").and_then(|rest| rest.strip_suffix(b"\"")).unwrap_or(path)
}
