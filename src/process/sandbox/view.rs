//! The part of the machine that every child sees: the system, the toolchains, and what the policy adds.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::plan::SandboxSettings;
use crate::process::environment::{self, variable};

const SYSTEM: [&str; 13] = [
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/etc",
    "/opt",
    "/nix",
    "/snap",
    "/sys",
    "/run/systemd/resolve",
    "/run/current-system",
];

/// Root reads these without any capability.
const ROOT_SECRETS: [&str; 6] =
    ["/etc/shadow", "/etc/shadow-", "/etc/gshadow", "/etc/gshadow-", "/etc/ssh", "/etc/ssl/private"];

pub struct View {
    /// Readable, except for what is `hidden` within them.
    pub roots: Vec<PathBuf>,
    pub hidden: Vec<PathBuf>,
    /// Opened by the policy, which has the last word.
    pub policy: Grants,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Grants {
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
    /// Directories whose names can be listed, though not everything in them can be read.
    pub list: Vec<PathBuf>,
}

impl View {
    pub fn new(settings: &SandboxSettings, project: &Path, hidden: &[PathBuf]) -> Self {
        let home = std::env::home_dir().map(|home| real(&home));
        // SAFETY: takes no argument and cannot fail.
        let as_root = unsafe { libc::geteuid() } == 0;
        let root_secrets = ROOT_SECRETS.iter().filter(|_| as_root).map(PathBuf::from);
        let hidden: Vec<PathBuf> =
            hidden.iter().cloned().chain(home.clone()).chain(root_secrets).map(|path| real(&path)).collect();

        let mut finder =
            Finder { hidden: &hidden, home: home.clone(), found: SYSTEM.iter().map(PathBuf::from).collect() };
        finder.found.extend(environment::managers().map(|(_, directory)| directory));
        finder.found.insert(real(Path::new("/etc/resolv.conf")));
        for value in environment::PATHS.into_iter().filter_map(variable) {
            finder.found.extend(std::env::split_paths(&value).filter(|path| path.is_absolute()));
        }
        environment::search_path().iter().for_each(|directory| finder.add_programs(directory));

        let resolve = |path: &String| match (path.strip_prefix('~'), &home) {
            (Some(rest), Some(home)) => home.join(rest.trim_start_matches('/')),
            _ => project.join(path),
        };
        let resolve_all = |paths: &[String]| paths.iter().map(resolve).collect();
        let policy =
            Grants { read: resolve_all(&settings.read), write: resolve_all(&settings.write), list: Vec::new() };
        Self { roots: finder.roots(), hidden, policy }
    }

    pub fn warnings(&self) -> Vec<String> {
        let warning = |path: &PathBuf| {
            if !path.exists() {
                return Some(format!("the policy's `sandbox` names {}, which does not exist", path.display()));
            }
            let exposed = self.hidden.iter().find(|hidden| hidden.starts_with(real(path)))?;
            Some(format!(
                "the policy's `sandbox` opens {} to agents, and with it {}",
                path.display(),
                exposed.display()
            ))
        };
        self.policy.read.iter().chain(&self.policy.write).filter_map(warning).collect()
    }

    pub fn can_read(&self, path: &Path) -> bool {
        let depth = |prefixes: &[PathBuf]| {
            prefixes.iter().filter(|prefix| path.starts_with(prefix)).map(|prefix| prefix.as_os_str().len()).max()
        };
        depth(&self.roots) > depth(&self.hidden)
            || depth(&self.policy.read).is_some()
            || depth(&self.policy.write).is_some()
    }

    /// For Landlock, which can only allow: a root with something hidden in it is replaced by its other entries.
    pub fn grants(&self) -> Grants {
        let mut grants = self.policy.clone();
        let mut pending: Vec<PathBuf> = self.roots.iter().filter(|root| real(root) == **root).cloned().collect();
        grants
            .list
            .extend(pending.iter().filter(|root| self.hidden.iter().any(|hidden| hidden.starts_with(root))).cloned());
        while let Some(path) = pending.pop() {
            if !self.hidden.iter().any(|hidden| hidden.starts_with(&path)) {
                grants.read.push(path);
            } else if !self.hidden.contains(&path) {
                let entries = fs::read_dir(&path).into_iter().flatten().flatten();
                // A link needs no rule: what counts is where it leads.
                pending.extend(
                    entries
                        .filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_symlink()))
                        .map(|entry| entry.path()),
                );
            }
        }
        grants
    }
}

/// Follows PATH to the installations behind it.
struct Finder<'a> {
    hidden: &'a [PathBuf],
    home: Option<PathBuf>,
    found: BTreeSet<PathBuf>,
}

impl Finder<'_> {
    fn add_programs(&mut self, directory: &Path) {
        self.add_installation(directory);
        if ["/usr/bin", "/usr/sbin"].iter().any(|system| real(directory) == Path::new(system)) {
            return;
        }
        // npm, pipx, uv and Homebrew put links here that lead to the real installation.
        let entries = fs::read_dir(directory).into_iter().flatten().flatten();
        let links = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink()));
        let homes: BTreeSet<PathBuf> =
            links.filter_map(|link| Some(link.path().canonicalize().ok()?.parent()?.to_owned())).collect();
        homes.iter().for_each(|home| self.add_installation(home));
    }

    fn add_installation(&mut self, programs: &Path) {
        if !self.found.insert(programs.to_owned()) {
            return;
        }
        let programs = real(programs);
        if let Some(modules) = programs.ancestors().filter(|path| path.ends_with("node_modules")).last() {
            self.found.insert(modules.to_owned());
        }
        let is_bin = ["bin", "sbin", "shims"].iter().any(|name| programs.ends_with(name));
        let Some(prefix) = programs.parent().filter(|_| is_bin) else { return };
        if self.holds_more_than_tools(prefix) {
            self.found.extend(["lib", "lib64", "libexec"].map(|name| prefix.join(name)));
        } else {
            self.found.insert(prefix.to_owned());
        }
        // A virtual environment borrows an interpreter from elsewhere.
        let settings = fs::read_to_string(prefix.join("pyvenv.cfg")).unwrap_or_default();
        if let Some(base) = settings.lines().find_map(|line| line.strip_prefix("home = ")) {
            self.add_installation(Path::new(base.trim()));
        }
    }

    /// `~/.local` and `~/.cargo` have a `bin`, but credentials and other programs' data too.
    fn holds_more_than_tools(&self, prefix: &Path) -> bool {
        let in_home = prefix.parent() == self.home.as_deref()
            && !prefix.join("pyvenv.cfg").exists()
            && !prefix.join("lib").exists();
        let is_cargo =
            prefix.ends_with(".cargo") || variable("CARGO_HOME").is_some_and(|cargo| real(Path::new(&cargo)) == prefix);
        in_home || is_cargo || prefix.ends_with(".local") || self.hidden.iter().any(|hidden| hidden.starts_with(prefix))
    }

    /// What was found, by the names it was found under and by its real ones, less what another root covers.
    fn roots(self) -> Vec<PathBuf> {
        let temp = real(&std::env::temp_dir());
        let usable =
            |path: &PathBuf| path.exists() && !self.hidden.contains(&real(path)) && !temp.starts_with(real(path));
        let all: BTreeSet<PathBuf> =
            self.found.iter().filter(|path| usable(path)).flat_map(|path| [path.clone(), real(path)]).collect();
        let mut roots: Vec<PathBuf> = Vec::new();
        for path in all {
            let hidden_between =
                |root: &PathBuf| self.hidden.iter().any(|hidden| hidden.starts_with(root) && path.starts_with(hidden));
            if !roots.iter().any(|root| path.starts_with(root) && !hidden_between(root)) {
                roots.push(path);
            }
        }
        roots
    }
}

/// Without links, also for a path whose last parts do not exist yet.
fn real(path: &Path) -> PathBuf {
    let through_parent = || Some(real(path.parent()?).join(path.file_name()?));
    path.canonicalize().ok().or_else(through_parent).unwrap_or_else(|| path.to_owned())
}
