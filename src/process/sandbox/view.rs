//! Plans a child's view: the files that exist for it under Landlock, where the machine allows namespaces.
//!
//! Landlock alone cannot give a child a `/tmp` of its own, and before ABI 9 it cannot tell the child's socket files
//! from the host's. In a view the host's are absent. [`mounts`](super::mounts) makes what is planned here.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::real_paths::{links_on_the_way, real_path};
use super::shared_paths::{PathGrants, SharedPaths};
use crate::process::own_home::ACCOUNTS;
use crate::process::{ChildSettings, environment};

pub const TMP: &str = "/tmp";

const DEVICE_FILES: [&str; 6] = ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"];
const DEVICE_LINKS: [(&str, &str); 5] = [
    ("/dev/fd", "/proc/self/fd"),
    ("/dev/stdin", "/proc/self/fd/0"),
    ("/dev/stdout", "/proc/self/fd/1"),
    ("/dev/stderr", "/proc/self/fd/2"),
    ("/dev/ptmx", "pts/ptmx"),
];
/// A child has these to itself, unless the policy lets it write to one by name.
const OWN_DEVICES: [(&str, ViewEntry); 2] = [("/dev/pts", ViewEntry::Terminals), ("/dev/shm", ViewEntry::Memory)];

/// What a view has at one path. Of two at the same path, the later in this list lies on top.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum ViewEntry {
    /// A link with this target.
    Link(PathBuf),
    /// An empty directory in memory, which the child may write to.
    Memory,
    /// The child's own pseudo-terminals.
    Terminals,
    /// This directory of the host, which the child may write to.
    Elsewhere(PathBuf),
    /// What the host has at the same path, read-only.
    Readable,
    /// What the host has at the same path.
    Writable,
    /// This file of the host, read-only, in place of the one that the host has at the same path.
    Replaced(PathBuf),
    /// Something empty that covers what the host has at the same path, if it has anything.
    Covered,
}

/// The part of a view that is the same for every child.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct SharedView {
    /// If this is set, everything but `/tmp` and the child's own devices stays as the host has it.
    pub keeps_root: bool,
    entries: BTreeSet<(PathBuf, ViewEntry)>,
    /// The real paths that the policy opens.
    policy: PathGrants,
}

/// The directories of one child that a view treats specially.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct OwnDirectories {
    pub base: Option<PathBuf>,
    pub home: PathBuf,
    pub system_temp: Option<PathBuf>,
    pub accounts: Option<PathBuf>,
}

impl OwnDirectories {
    pub fn of(child: &ChildSettings) -> Self {
        Self {
            base: child.base.clone(),
            home: child.home.clone(),
            system_temp: child.system_temp.clone(),
            accounts: child.accounts.clone(),
        }
    }
}

impl SharedView {
    pub fn new(paths: &SharedPaths, opens_unix_sockets: bool) -> Self {
        let mut view = Self { policy: paths.named.clone(), ..Self::default() };
        view.keeps_root = opens_unix_sockets || view.is_opened(Path::new("/"));
        for path in paths.roots.iter().chain(&paths.policy.read) {
            view.add(path, ViewEntry::Readable);
        }
        for path in &paths.policy.write {
            view.add(path, ViewEntry::Writable);
        }
        view.add_links_to_programs();
        for hidden in &paths.hidden {
            if view.shows(hidden) && !view.is_opened(hidden) {
                view.entries.insert((hidden.clone(), ViewEntry::Covered));
            }
        }
        for socket in paths.host_sockets() {
            if opens_unix_sockets {
                view.add(&socket, ViewEntry::Readable);
            } else if view.shows(&socket) {
                view.entries.insert((socket, ViewEntry::Covered));
            }
        }
        if view.keeps_root {
            view.entries.retain(|(path, _)| path.starts_with(TMP));
        } else {
            view.add_devices();
        }
        for (device, entry) in OWN_DEVICES {
            if !view.policy.write.iter().any(|opened| opened.starts_with(device)) {
                view.entries.insert((device.into(), entry));
            }
        }
        view
    }

    /// Adds one child's own paths, and lists the whole view in the order in which it is to be made.
    #[cfg_attr(not(target_os = "linux"), allow(dead_code))]
    pub fn complete(mut self, own: &PathGrants, directories: &OwnDirectories) -> Vec<(PathBuf, ViewEntry)> {
        // A child must not be able to swap its directory for a link, and so widen the next child's view.
        let writable: Vec<&PathBuf> = own.write.iter().filter(|path| !path.is_symlink()).collect();
        for path in own.read.iter().filter(|path| !path.is_symlink()) {
            self.add(path, ViewEntry::Readable);
        }
        for path in writable.iter().copied().chain(&directories.system_temp) {
            self.add(path, ViewEntry::Writable);
            // Whatever is mounted on cannot be renamed or removed, even after the mount has been covered.
            for above in path.ancestors() {
                if directories.base.as_ref().is_some_and(|base| above.starts_with(base)) {
                    self.add(above, ViewEntry::Writable);
                }
            }
        }
        if let Some(accounts) = &directories.accounts {
            self.add(Path::new(ACCOUNTS), ViewEntry::Replaced(accounts.clone()));
        }
        if !self.is_opened(Path::new(TMP)) {
            let tmp = directories.system_temp.clone().map_or(ViewEntry::Memory, ViewEntry::Elsewhere);
            let on_the_way = first_steps_into_tmp(self.entries.iter().map(|(path, _)| path));
            self.entries.extend(on_the_way.into_iter().map(|path| (path, ViewEntry::Covered)));
            self.entries.insert((TMP.into(), tmp));
        }

        let mut entries: Vec<_> = self.entries.into_iter().collect();
        // A file cannot be renamed from one mount to another, so one mount covers the worktree and `$TMPDIR`. The home
        // is always a mount of its own, so that it behaves the same with and without caches under it.
        if let Some(base) = &directories.base {
            entries.extend([base, &directories.home].map(|path| (path.clone(), ViewEntry::Writable)));
        }
        entries
    }

    /// Adds a path of the host at its real place, with the links that lead there.
    fn add(&mut self, path: &Path, entry: ViewEntry) {
        let Some(real) = self.add_links(path) else { return };
        let is_writable_anyway = self.policy.write.iter().any(|opened| real.starts_with(opened));
        if entry != ViewEntry::Readable || !is_writable_anyway {
            self.entries.insert((real, entry));
        }
    }

    /// Adds each link on the way to a path, and returns the real path if it exists.
    fn add_links(&mut self, path: &Path) -> Option<PathBuf> {
        for (link, target) in links_on_the_way(path) {
            // Paths reach a warden as text.
            link.to_str().and(target.to_str())?;
            self.entries.insert((link, ViewEntry::Link(target)));
        }
        path.canonicalize().ok()
    }

    /// Adds the links by which a program on PATH reaches its installation, such as one named `current`.
    fn add_links_to_programs(&mut self) {
        for directory in environment::search_path() {
            if ["/usr/bin", "/usr/sbin"].iter().any(|system| real_path(&directory) == Path::new(system)) {
                continue;
            }
            self.add_links(&directory);
            for entry in fs::read_dir(&directory).into_iter().flatten().flatten() {
                if let Ok(target) = entry.path().read_link() {
                    self.add_links(&directory.join(target));
                }
            }
        }
    }

    fn add_devices(&mut self) {
        self.entries.insert(("/proc".into(), ViewEntry::Writable));
        if self.is_opened(Path::new("/dev")) {
            return;
        }
        for device in DEVICE_FILES {
            self.add(Path::new(device), ViewEntry::Writable);
        }
        self.entries.extend(DEVICE_LINKS.map(|(link, target)| (link.into(), ViewEntry::Link(target.into()))));
    }

    fn is_opened(&self, path: &Path) -> bool {
        self.policy.read.iter().chain(&self.policy.write).any(|opened| path.starts_with(opened))
    }

    /// Tells whether a path lies within something of the host's that has been added.
    fn shows(&self, path: &Path) -> bool {
        let mut of_host = self.entries.iter().filter(|(_, it)| matches!(it, ViewEntry::Readable | ViewEntry::Writable));
        of_host.any(|(shown, _)| path.starts_with(shown))
    }
}

/// Lists the directories directly in `/tmp` that lead to some of these paths, and are not among them.
///
/// Each is made a mount of its own. A child owns its `/tmp`, and could otherwise put a link on the way to the next
/// child's mounts.
pub fn first_steps_into_tmp<'a>(paths: impl Iterator<Item = &'a PathBuf> + Clone) -> BTreeSet<PathBuf> {
    let first_step = |path: &PathBuf| Some(Path::new(TMP).join(path.strip_prefix(TMP).ok()?.components().next()?));
    let mut steps: BTreeSet<PathBuf> = paths.clone().filter_map(first_step).collect();
    for path in paths {
        steps.remove(path);
    }
    steps
}
