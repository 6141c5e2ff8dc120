//! Finds, loads and removes the files that a gate's report globs name.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use walkdir::WalkDir;

use crate::git::remove_tree;
use crate::plan::{Gate, PathGlobs};

/// The most that all the reports of one gate may hold together.
pub const MAX_BYTES: u64 = 100 << 20;

/// Removes whatever the gate's report globs match, so that an old report is not taken for a new one.
pub fn remove_old(gate: &Gate, directory: &Path) -> Result<()> {
    for glob in gate.report_globs() {
        for path in matching(glob, directory)? {
            remove_tree(&directory.join(path));
        }
    }
    Ok(())
}

/// Reads one report, and takes its size from `room`. The error says why it cannot be read.
pub fn load(path: &Path, room: &mut u64) -> Result<Vec<u8>, String> {
    let file = path.symlink_metadata().map_err(|error| error.to_string())?;
    if !file.is_file() {
        return Err("it is a link or a special file; write a copy instead".to_owned());
    }
    *room = room.checked_sub(file.len()).ok_or(format!("a gate's reports may hold {} MiB at most", MAX_BYTES >> 20))?;
    fs::read(path).map_err(|error| error.to_string())
}

/// Lists the paths below `directory` that match the glob.
pub fn matching(glob: &String, directory: &Path) -> Result<Vec<PathBuf>> {
    let globs = PathGlobs::new([glob])?;
    let prefix = PathGlobs::fixed_prefix(glob);
    let depth = if glob.contains("**") || glob.trim_start_matches("./").trim_matches('/') == prefix {
        usize::MAX
    } else {
        glob.split('/').count()
    };
    let may_hold = |path: &Path| {
        let is_bulk = (path.ends_with(".git") || path.ends_with("node_modules")) && !glob.contains("node_modules");
        !is_bulk
            && path.components().count() <= depth
            && (path.starts_with(&prefix) || Path::new(&prefix).starts_with(path))
    };
    Ok(paths_under(directory, may_hold).into_iter().filter(|path| globs.matches(&path.to_string_lossy())).collect())
}

/// Lists everything but directories, by relative path. No link is followed, since a child chose where it leads.
fn paths_under(directory: &Path, enter: impl Fn(&Path) -> bool) -> Vec<PathBuf> {
    let relative = |entry: &walkdir::DirEntry| entry.path().strip_prefix(directory).unwrap_or(entry.path()).to_owned();
    let walk = WalkDir::new(directory).follow_root_links(false).min_depth(1);
    let entries = walk.into_iter().filter_entry(|entry| enter(&relative(entry))).flatten();
    entries.filter(|entry| !entry.file_type().is_dir()).map(|entry| relative(&entry)).collect()
}

/// Gives the path as text. A byte that is not UTF-8 is written as `\xe9`, so that two such names stay apart.
pub fn printable(path: &Path) -> String {
    let chunks = path.as_os_str().as_bytes().utf8_chunks();
    chunks.map(|chunk| format!("{}{}", chunk.valid(), chunk.invalid().escape_ascii())).collect()
}
