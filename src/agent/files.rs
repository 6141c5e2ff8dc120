//! Reads and writes files where children have been. They can leave links anywhere, so none is followed outwards.
//!
//! No child runs in these directories meanwhile, so what was checked stays so.

use std::fs::{self, Permissions};
use std::io::Read;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::process::ChildSettings;

const MOST_READ: u64 = 64 << 20;

/// The files of these names, from the worktree's root down to the project's directory. Copies are left out.
pub fn read(settings: &ChildSettings, names: &[&str]) -> Vec<(String, String)> {
    let (root, paths) = on_the_way(settings, names);
    let mut found: Vec<(String, String)> = Vec::new();
    for path in paths {
        let text = read_within(root, &root.join(&path)).unwrap_or_default();
        if !text.trim().is_empty() && found.iter().all(|(_, known)| *known != text) {
            found.push((path.display().to_string(), text));
        }
    }
    found
}

/// Follows a link only if it ends under `root`, as one from CLAUDE.md to AGENTS.md does.
pub fn read_within(root: &Path, path: &Path) -> Option<String> {
    let root = root.canonicalize().ok()?;
    let real = path.canonicalize().ok().filter(|real| real.starts_with(root) && real.is_file())?;
    let mut bytes = Vec::new();
    fs::File::open(real).ok()?.take(MOST_READ).read_to_end(&mut bytes).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

pub fn write(root: &Path, path: &Path, content: &[u8]) -> Result<()> {
    fs::write(make_room(root, path)?, content).with_context(|| format!("cannot write {}", path.display()))
}

pub fn remove(root: &Path, path: &Path) -> Result<()> {
    if reach(root, path) == path { delete(&root.join(path)) } else { Ok(()) }
}

/// Project files that are held in memory while a program runs.
pub struct SetAside {
    root: PathBuf,
    files: Vec<(PathBuf, Original)>,
}

enum Original {
    Absent,
    File(Vec<u8>, Permissions),
    Link(PathBuf),
}

impl SetAside {
    pub fn take(settings: &ChildSettings, names: &[&str]) -> Result<Self> {
        let (root, paths) = on_the_way(settings, names);
        let mut files = Vec::new();
        for path in paths.into_iter().flat_map(|path| expand(root, path)) {
            // If a directory on the way is a link, the link is what goes.
            let reached = reach(root, &path);
            let full = root.join(&reached);
            let taken = match full.symlink_metadata() {
                Ok(file) if file.is_symlink() => (reached, Original::Link(fs::read_link(&full)?)),
                Ok(file) if file.is_file() && reached == path => {
                    (path, Original::File(fs::read(&full)?, file.permissions()))
                }
                // Such as a virtual environment named `.env`.
                Ok(_) => continue,
                Err(_) => (path, Original::Absent),
            };
            delete(&full)?;
            files.push(taken);
        }
        Ok(Self { root: root.to_owned(), files })
    }

    /// Whatever the program left under those names is dropped.
    pub fn put_back(self) -> Result<()> {
        for (path, original) in self.files.into_iter().rev() {
            match original {
                Original::Absent => remove(&self.root, &path)?,
                Original::Link(target) => symlink(target, make_room(&self.root, &path)?)?,
                Original::File(content, permissions) => {
                    write(&self.root, &path, &content)?;
                    fs::set_permissions(self.root.join(path), permissions)?;
                }
            }
        }
        Ok(())
    }
}

/// The worktree's root, and each name in each directory from there to the project's.
fn on_the_way<'a>(settings: &'a ChildSettings, names: &[&str]) -> (&'a Path, Vec<PathBuf>) {
    let root =
        settings.writable.iter().find(|root| settings.directory.starts_with(root)).unwrap_or(&settings.directory);
    let directories: Vec<&Path> = settings.directory.strip_prefix(root).into_iter().flat_map(Path::ancestors).collect();
    (root, directories.iter().rev().flat_map(|directory| names.iter().map(|name| directory.join(name))).collect())
}

/// The files under a real directory whose name ends in `/`. Any other path stands for itself.
fn expand(root: &Path, path: PathBuf) -> Vec<PathBuf> {
    let name: PathBuf = path.components().collect();
    let is_directory = root.join(reach(root, &name)).symlink_metadata().is_ok_and(|file| file.is_dir());
    if !is_directory || !path.to_string_lossy().ends_with('/') {
        return vec![name];
    }
    let entries = walkdir::WalkDir::new(root.join(name)).into_iter().flatten();
    let files = entries.filter(|entry| !entry.file_type().is_dir());
    files.filter_map(|entry| Some(entry.path().strip_prefix(root).ok()?.to_owned())).collect()
}

/// The path up to its first part that is not a real directory.
fn reach(root: &Path, path: &Path) -> PathBuf {
    let mut reached = PathBuf::new();
    for part in path {
        reached.push(part);
        if !root.join(&reached).symlink_metadata().is_ok_and(|file| file.is_dir()) {
            break;
        }
    }
    reached
}

/// Leaves real directories on the way, and nothing at the end.
fn make_room(root: &Path, path: &Path) -> Result<PathBuf> {
    delete(&root.join(reach(root, path)))?;
    let full = root.join(path);
    full.parent().map(fs::create_dir_all).transpose()?;
    Ok(full)
}

fn delete(path: &Path) -> Result<()> {
    let outcome = match path.symlink_metadata() {
        Ok(file) if file.is_dir() => fs::remove_dir_all(path),
        Ok(_) => fs::remove_file(path),
        Err(_) => Ok(()),
    };
    outcome.with_context(|| format!("cannot remove {}", path.display()))
}
