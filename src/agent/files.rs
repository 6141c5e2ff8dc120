//! Reads and writes files where children have been. They can leave links anywhere, so none is followed outwards.
//!
//! No child runs in these directories meanwhile, so what was checked stays so.

use std::fs::{self, Permissions};
use std::io::Read;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::process::ChildSettings;

/// No more than this many bytes are read of a file.
const MOST_READ: u64 = 64 << 20;
const EXECUTABLE: u32 = 0o755;

/// Reads a file. A link is followed only if it ends under `root`, as one from CLAUDE.md to AGENTS.md does.
pub fn read_within(root: &Path, path: &Path) -> Option<Vec<u8>> {
    let root = root.canonicalize().ok()?;
    let real = path.canonicalize().ok()?;
    if !real.starts_with(root) || !real.is_file() {
        return None;
    }
    let mut bytes = Vec::new();
    fs::File::open(real).ok()?.take(MOST_READ).read_to_end(&mut bytes).ok()?;
    Some(bytes)
}

/// Writes a file at a path from `root`, in place of whatever is there or in its way.
pub fn write(root: &Path, path: &Path, content: &[u8]) -> Result<()> {
    fs::write(make_room(root, path)?, content).with_context(|| format!("cannot write {}", path.display()))
}

/// Writes as [`write`] does, and keeps the permissions of an ordinary file that is there.
pub fn overwrite(root: &Path, path: &Path, content: &[u8]) -> Result<()> {
    let old = root.join(up_to_first_non_directory(root, path)).symlink_metadata().ok().filter(fs::Metadata::is_file);
    write(root, path, content)?;
    Ok(old.map_or(Ok(()), |old| fs::set_permissions(root.join(path), old.permissions()))?)
}

/// Lets a file be run that [`write`] has just made.
pub fn make_executable(path: &Path) -> Result<()> {
    Ok(fs::set_permissions(path, Permissions::from_mode(EXECUTABLE))?)
}

/// Removes whatever is at a path from `root`, unless the way there leads through a link.
pub fn remove(root: &Path, path: &Path) -> Result<()> {
    if up_to_first_non_directory(root, path) == path { delete(&root.join(path)) } else { Ok(()) }
}

/// Project files that are held in memory while a program runs.
pub struct SetAside {
    root: PathBuf,
    files: Vec<(PathBuf, HeldFile)>,
}

/// What was at a path before it was set aside.
enum HeldFile {
    Absent,
    File(Vec<u8>, Permissions),
    Link(PathBuf),
}

impl SetAside {
    /// Takes the files at these paths from `root` away.
    pub fn take(root: &Path, paths: impl IntoIterator<Item = PathBuf>) -> Result<Self> {
        let mut files = Vec::new();
        for path in paths {
            // If a directory on the way is a link, the link is what goes.
            let reached = up_to_first_non_directory(root, &path);
            let full = root.join(&reached);
            let taken = match full.symlink_metadata() {
                Ok(file) if file.is_symlink() => (reached, HeldFile::Link(fs::read_link(&full)?)),
                Ok(file) if file.is_file() && reached == path => {
                    (path, HeldFile::File(fs::read(&full)?, file.permissions()))
                }
                // Anything else stays, such as a virtual environment named `.env`.
                Ok(_) => continue,
                Err(_) => (path, HeldFile::Absent),
            };
            delete(&full)?;
            files.push(taken);
        }
        Ok(Self { root: root.to_owned(), files })
    }

    /// Restores the files. Whatever the program left under their names is dropped.
    pub fn put_back(self) -> Result<()> {
        for (path, held) in self.files.into_iter().rev() {
            match held {
                HeldFile::Absent => remove(&self.root, &path)?,
                HeldFile::Link(target) => symlink(target, make_room(&self.root, &path)?)?,
                HeldFile::File(content, permissions) => {
                    write(&self.root, &path, &content)?;
                    fs::set_permissions(self.root.join(path), permissions)?;
                }
            }
        }
        Ok(())
    }
}

/// Finds the root of a child's worktree, which is the writable directory that the child runs in.
pub fn worktree_root(settings: &ChildSettings) -> &Path {
    settings.writable.iter().find(|root| settings.directory.starts_with(root)).unwrap_or(&settings.directory)
}

/// Lists the paths of these names from the worktree's root down to the project's directory. A name that ends in `/`
/// stands for all the files under it.
pub fn in_worktree(settings: &ChildSettings, names: &[&str]) -> Vec<PathBuf> {
    let root = worktree_root(settings);
    let project = settings.directory.strip_prefix(root).unwrap_or(Path::new(""));
    let paths = names.iter().flat_map(|name| down_to(project, Path::new(name)));
    paths.flat_map(|path| expand(root, &path)).collect()
}

/// Lists a name in each directory from the repository's root down to `directory`.
pub fn down_to(directory: &Path, name: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<PathBuf> = directory.ancestors().map(|above| above.join(name)).collect();
    paths.reverse();
    paths
}

/// Lists the files under a real directory whose name ends in `/`. Any other path stands for itself.
fn expand(root: &Path, path: &Path) -> Vec<PathBuf> {
    let without_slash: PathBuf = path.components().collect();
    let is_directory = is_real_directory(&root.join(up_to_first_non_directory(root, &without_slash)));
    if !is_directory || !path.to_string_lossy().ends_with('/') {
        return vec![without_slash];
    }
    let mut files = Vec::new();
    for entry in walkdir::WalkDir::new(root.join(without_slash)).into_iter().flatten() {
        if !entry.file_type().is_dir()
            && let Ok(file) = entry.path().strip_prefix(root)
        {
            files.push(file.to_owned());
        }
    }
    files
}

/// Cuts a path from `root` after its first part that is a link, a file or missing.
fn up_to_first_non_directory(root: &Path, path: &Path) -> PathBuf {
    let mut reached = PathBuf::new();
    for part in path {
        reached.push(part);
        if !is_real_directory(&root.join(&reached)) {
            break;
        }
    }
    reached
}

fn is_real_directory(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|file| file.is_dir())
}

/// Clears a path for a new file, with real directories on the way and nothing at the end. It returns the full path.
fn make_room(root: &Path, path: &Path) -> Result<PathBuf> {
    delete(&root.join(up_to_first_non_directory(root, path)))?;
    let full = root.join(path);
    if let Some(parent) = full.parent() {
        fs::create_dir_all(parent)?;
    }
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
