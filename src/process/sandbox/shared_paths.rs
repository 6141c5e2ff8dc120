//! The part of the machine that every child sees: the system, the toolchains, and what the policy adds.

use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::toolchains::{self, real_path};
use crate::plan::SandboxSettings;

/// Root can read these without any capability, so they are hidden when paraph runs as root.
const ROOT_SECRETS: [&str; 6] =
    ["/etc/shadow", "/etc/shadow-", "/etc/gshadow", "/etc/gshadow-", "/etc/ssh", "/etc/ssl/private"];

pub struct SharedPaths {
    /// Children may read these paths, except for what is `hidden` within them.
    pub roots: Vec<PathBuf>,
    pub hidden: Vec<PathBuf>,
    /// The policy opens these paths, even where they are `hidden`.
    pub policy: PathGrants,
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
        let policy = PathGrants {
            read: settings.read.iter().map(resolve).collect(),
            write: settings.write.iter().map(resolve).collect(),
            list: Vec::new(),
        };
        Self { roots: toolchains::readable_roots(&hidden, home.as_deref()), hidden, policy }
    }

    /// Warns of each path in the policy that does not exist, or that opens something hidden.
    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        for path in self.policy.read.iter().chain(&self.policy.write) {
            let shown = path.display();
            if !path.exists() {
                warnings.push(format!("the policy's `sandbox` names {shown}, which does not exist"));
            } else if let Some(exposed) = self.first_hidden_under(&real_path(path)) {
                let exposed = exposed.display();
                warnings.push(format!("the policy's `sandbox` opens {shown} to agents, and with it {exposed}"));
            }
        }
        warnings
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
