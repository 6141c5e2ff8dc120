//! The part of the machine that every child sees: the system, the toolchains, and what the policy adds.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::real_paths::{links_on_the_way, real_path};
use super::toolchains;
use crate::plan::SandboxSettings;

/// Root can read these without any capability, so they are hidden when paraph runs as root.
const ROOT_SECRETS: [&str; 6] =
    ["/etc/shadow", "/etc/shadow-", "/etc/gshadow", "/etc/gshadow-", "/etc/ssh", "/etc/ssl/private"];

#[derive(Default)]
pub struct SharedPaths {
    /// Children may read these paths, except for what is `hidden` within them.
    pub roots: Vec<PathBuf>,
    pub hidden: Vec<PathBuf>,
    /// The policy opens these paths, even where they are `hidden`. No child can change where one of them leads.
    pub policy: PathGrants,
    /// The real paths of all that the policy names and that exists.
    pub named: PathGrants,
    /// What the user should know about the policy's paths.
    pub warnings: Vec<String>,
}

/// Paths that a child may use, each with everything under it.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct PathGrants {
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
    /// A child may list the names in these directories, though it cannot read everything in them.
    pub list: Vec<PathBuf>,
}

impl SharedPaths {
    /// Finds the shared paths. The user's home directory is hidden as well as the paths in `hidden`.
    pub fn new(settings: &SandboxSettings, project: &Path, hidden: &[PathBuf]) -> Self {
        let home = std::env::home_dir().map(|home| real_path(&home));
        let mut hidden: Vec<PathBuf> = hidden.iter().map(|path| real_path(path)).collect();
        if let Some(home) = &home {
            hidden.push(home.clone());
        }
        if rustix::process::geteuid().is_root() {
            hidden.extend(ROOT_SECRETS.map(|path| real_path(Path::new(path))));
        }

        let resolve = |path: &String| match (path.strip_prefix('~'), &home) {
            (Some(rest), Some(home)) => home.join(rest.trim_start_matches('/')),
            _ => project.join(path),
        };
        let [read, write] = [&settings.read, &settings.write].map(|paths| Vec::from_iter(paths.iter().map(resolve)));
        let mut paths = Self { roots: toolchains::readable_roots(&hidden, home.as_deref()), hidden, ..Self::default() };
        paths.warnings = read.iter().chain(&write).filter_map(|path| paths.warning_about(path)).collect();
        paths.named.read = read.iter().filter_map(|path| path.canonicalize().ok()).collect();
        paths.named.write = write.iter().filter_map(|path| path.canonicalize().ok()).collect();
        paths.policy.read = read.iter().filter_map(|path| paths.lasting_name(path)).collect();
        paths.policy.write = write.iter().filter_map(|path| paths.lasting_name(path)).collect();
        paths
    }

    fn warning_about(&self, path: &Path) -> Option<String> {
        let shown = path.display();
        if !path.exists() {
            return Some(format!("the policy's `sandbox` names {shown}, which does not exist"));
        }
        let exposed = self.first_hidden_under(&real_path(path))?.display();
        Some(format!("the policy's `sandbox` opens {shown} to agents, and with it {exposed}"))
    }

    /// Returns a name for a path of the policy in which no child can put a link, and so widen the next child's sandbox.
    ///
    /// A path that is missing has none. Neither has one within a writable path, which is open anyway.
    fn lasting_name(&self, path: &Path) -> Option<PathBuf> {
        let can_be_replaced =
            |path: &Path| self.named.write.iter().any(|writable| path.starts_with(writable) && path != writable);
        let real = path.canonicalize().ok().filter(|real| !can_be_replaced(real))?;
        let links = links_on_the_way(path);
        let keeps_its_links = !links.is_empty() && !links.iter().any(|(link, _)| can_be_replaced(link));
        Some(if keeps_its_links { path.to_owned() } else { real })
    }

    /// Lists the real paths of the host's socket files, except for those that `sandbox.write` names.
    ///
    /// The kernel's list lacks a socket that was mounted into a container, so the policy's directories are looked at too.
    pub fn host_sockets(&self) -> BTreeSet<PathBuf> {
        let listing = fs::read("/proc/net/unix").unwrap_or_default();
        let mut paths = BTreeSet::new();
        for line in String::from_utf8_lossy(&listing).lines() {
            if let Some((_, name)) = line.split_once(" /") {
                paths.insert(Path::new("/").join(name));
            }
        }
        for opened in self.named.read.iter().chain(&self.named.write) {
            paths.insert(opened.clone());
            let entries = fs::read_dir(opened).into_iter().flatten().flatten();
            paths.extend(entries.filter(|it| it.file_type().is_ok_and(|kind| kind.is_socket())).map(|it| it.path()));
        }
        let real = paths.iter().filter(|path| is_socket(path)).map(|path| real_path(path));
        real.filter(|path| path.to_str().is_some() && !self.named.write.contains(path)).collect()
    }

    /// Lists each of those that lies within a path of the policy, at the place where that path shows it.
    pub fn sockets_in_policy_paths(&self) -> BTreeSet<PathBuf> {
        let (sockets, mut places) = (self.host_sockets(), BTreeSet::new());
        for opened in self.policy.read.iter().chain(&self.policy.write) {
            let real = real_path(opened);
            let within = sockets.iter().filter_map(|socket| socket.strip_prefix(&real).ok());
            places.extend(within.map(|rest| opened.components().chain(rest.components()).collect::<PathBuf>()));
        }
        places
    }

    /// Tells whether every child may read a path. Between a root and a hidden path, the nearer one decides.
    pub fn can_read(&self, path: &Path) -> bool {
        let longest_prefix = |directories: &[PathBuf]| {
            let above = directories.iter().filter(|directory| path.starts_with(directory));
            above.map(|directory| directory.as_os_str().len()).max()
        };
        longest_prefix(&self.roots) > longest_prefix(&self.hidden)
            || longest_prefix(&self.policy.read).is_some()
            || longest_prefix(&self.policy.write).is_some()
    }

    /// Lists the shared paths for Landlock, which can only allow.
    ///
    /// A root with something hidden in it is therefore replaced by its other entries.
    pub fn grants(&self) -> PathGrants {
        let mut grants = self.policy.clone();
        // A link needs no rule, here or below: Landlock judges the place where it leads.
        let mut pending: Vec<PathBuf> = self.roots.iter().filter(|root| real_path(root) == **root).cloned().collect();
        for root in &pending {
            if self.first_hidden_under(root).is_some() {
                grants.list.push(root.clone());
            }
        }
        while let Some(path) = pending.pop() {
            if self.first_hidden_under(&path).is_none() {
                grants.read.push(path);
            } else if !self.hidden.contains(&path)
                && let Ok(entries) = fs::read_dir(&path)
            {
                for entry in entries.flatten() {
                    if entry.file_type().is_ok_and(|kind| !kind.is_symlink()) {
                        pending.push(entry.path());
                    }
                }
            }
        }
        grants
    }

    fn first_hidden_under(&self, directory: &Path) -> Option<&PathBuf> {
        self.hidden.iter().find(|hidden| hidden.starts_with(directory))
    }
}

pub fn is_socket(path: &Path) -> bool {
    path.metadata().is_ok_and(|found| found.file_type().is_socket())
}
