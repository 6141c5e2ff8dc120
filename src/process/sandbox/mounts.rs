//! Makes a planned [view](super::view), in a mount namespace that the calling process has to itself.

use std::ffi::CStr;
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rustix::fs::{CWD, FileType};
use rustix::mount::{
    MountAttrFlags, MountFlags, MoveMountFlags, OpenTreeFlags, UnmountFlags, mount, mount_remount, move_mount,
    open_tree, unmount,
};

use super::view::{TMP, ViewEntry};

/// One entry of a view, with all that it needs from the host.
enum ReadyEntry<'a> {
    Link(&'a Path),
    /// A copy of some of the host's mounts, which is not attached anywhere yet.
    Copy(OwnedFd),
    /// A new file system of this type, with these options.
    New(&'static str, &'static CStr),
    /// An empty directory, which is read-only once all that lies under it has been mounted.
    Empty,
}

/// Makes the entries in their order. Unless `keeps_root` is set, nothing else of the host is left.
pub fn make_view(entries: &[(PathBuf, ViewEntry)], keeps_root: bool) -> Result<()> {
    // Everything is taken from the host first, since each mount may cover what a later one needs.
    let mut ready = Vec::new();
    for (path, entry) in entries {
        if let Some(entry) = take_from_host(path, entry).with_context(|| format!("cannot mount {}", path.display()))? {
            ready.push((path, entry));
        }
    }
    let mut empty_directories = Vec::new();
    if !keeps_root {
        change_to_empty_root().context("cannot change the root directory")?;
        empty_directories.push(Path::new("/"));
    }
    for (path, entry) in &ready {
        place(path, entry).with_context(|| format!("cannot mount {}", path.display()))?;
        if matches!(entry, ReadyEntry::Empty) {
            empty_directories.push(path);
        }
    }
    for directory in empty_directories {
        mount_remount(directory, MountFlags::BIND | MountFlags::RDONLY, "")?;
    }
    Ok(())
}

/// Returns `None` if the host does not have the path, or no longer has it.
fn take_from_host<'a>(path: &Path, entry: &'a ViewEntry) -> io::Result<Option<ReadyEntry<'a>>> {
    let read_only = MountAttrFlags::MOUNT_ATTR_RDONLY;
    Ok(Some(match entry {
        ViewEntry::Link(target) => ReadyEntry::Link(target),
        ViewEntry::Memory => ReadyEntry::New("tmpfs", c"mode=1777"),
        ViewEntry::Terminals => ReadyEntry::New("devpts", c"newinstance,ptmxmode=666,mode=620"),
        ViewEntry::Elsewhere(source) => copy_mounts(source, MountAttrFlags::empty())?,
        ViewEntry::Replaced(source) => copy_mounts(source, read_only)?,
        _ if !path.exists() => return Ok(None),
        ViewEntry::Readable => copy_mounts(path, read_only)?,
        ViewEntry::Writable => copy_mounts(path, MountAttrFlags::empty())?,
        ViewEntry::Covered if path.is_dir() => ReadyEntry::Empty,
        // A device cannot be opened on a mount that allows none.
        ViewEntry::Covered => copy_mounts(Path::new("/dev/null"), read_only | MountAttrFlags::MOUNT_ATTR_NODEV)?,
    }))
}

/// Copies the mounts at and under a path, and restricts each of them.
///
/// The second step goes through libc, because rustix has no `mount_setattr`.
fn copy_mounts(path: &Path, restrictions: MountAttrFlags) -> io::Result<ReadyEntry<'static>> {
    let flags = OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC | OpenTreeFlags::AT_RECURSIVE;
    let copy = open_tree(CWD, path, flags)?;
    let change = libc::mount_attr { attr_set: restrictions.bits().into(), attr_clr: 0, propagation: 0, userns_fd: 0 };
    let (whole_copy, size) = (libc::AT_EMPTY_PATH | libc::AT_RECURSIVE, size_of_val(&change));
    // SAFETY: the call only reads the empty path and `change`, whose size it is given.
    let result = unsafe {
        libc::syscall(libc::SYS_mount_setattr, copy.as_raw_fd(), c"".as_ptr(), whole_copy, &raw const change, size)
    };
    if result == 0 { Ok(ReadyEntry::Copy(copy)) } else { Err(io::Error::last_os_error()) }
}

fn change_to_empty_root() -> io::Result<()> {
    // The new root has to be mounted somewhere first, and every machine has this directory.
    mount_new(Path::new(TMP), "tmpfs", c"mode=755")?;
    std::env::set_current_dir(TMP)?;
    // This leaves the old root lying on top of the new one, from where it is then taken off.
    rustix::process::pivot_root(".", ".")?;
    unmount(".", UnmountFlags::DETACH)?;
    std::env::set_current_dir("/")
}

fn place(path: &Path, entry: &ReadyEntry) -> io::Result<()> {
    match entry {
        ReadyEntry::Link(target) => {
            // The link may be there already, as part of a directory of the host or from an earlier child.
            if path.symlink_metadata().is_err() {
                fs::create_dir_all(path.parent().unwrap_or(path))?;
                let _ = std::os::unix::fs::symlink(target, path);
            }
            Ok(())
        }
        ReadyEntry::Copy(copy) => {
            make_mount_point(path, FileType::from_raw_mode(rustix::fs::fstat(copy)?.st_mode).is_dir())?;
            Ok(move_mount(copy, "", CWD, path, MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH)?)
        }
        ReadyEntry::New(kind, options) => mount_new(path, kind, options),
        ReadyEntry::Empty => mount_new(path, "tmpfs", c"mode=755"),
    }
}

fn mount_new(path: &Path, kind: &str, options: &CStr) -> io::Result<()> {
    make_mount_point(path, true)?;
    Ok(mount(kind, path, kind, MountFlags::empty(), options)?)
}

fn make_mount_point(path: &Path, is_directory: bool) -> io::Result<()> {
    match path.symlink_metadata() {
        // Every mount is at a real path, so only a child can have put a link here.
        Ok(found) if found.is_symlink() => Err(io::Error::other("a link is in the way")),
        Ok(_) => Ok(()),
        Err(_) if is_directory => fs::create_dir_all(path),
        Err(_) => {
            fs::create_dir_all(path.parent().unwrap_or(path))?;
            File::create(path).map(drop)
        }
    }
}
