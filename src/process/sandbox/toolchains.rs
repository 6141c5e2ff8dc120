//! Finds what a child must be able to read to run programs: the system, and the installations behind PATH.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use super::real_paths::real_path;
use crate::process::environment::{self, variable};
use crate::process::version_managers;

const SYSTEM_DIRECTORIES: [&str; 13] = [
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

/// Lists the paths that hold the system and the user's toolchains. None of them is itself `hidden`.
pub fn readable_roots(hidden: &[PathBuf], home: Option<&Path>) -> Vec<PathBuf> {
    let mut finder = ToolchainFinder { hidden, home, found: SYSTEM_DIRECTORIES.map(PathBuf::from).into() };
    finder.found.extend(version_managers::users_directories());
    finder.found.insert(real_path(Path::new("/etc/resolv.conf")));
    finder.found.extend(environment::paths_in_variables());
    for directory in environment::search_path() {
        finder.add_search_directory(&directory);
    }
    finder.into_roots()
}

/// Follows PATH to the installations behind it.
struct ToolchainFinder<'a> {
    hidden: &'a [PathBuf],
    home: Option<&'a Path>,
    found: BTreeSet<PathBuf>,
}

impl ToolchainFinder<'_> {
    /// Adds a directory of PATH, and the installations that its links lead to.
    fn add_search_directory(&mut self, directory: &Path) {
        self.add_installation(directory);
        let real = real_path(directory);
        if real == Path::new("/usr/bin") || real == Path::new("/usr/sbin") {
            return;
        }
        // npm, pipx, uv and Homebrew put links on PATH that lead to the real installation.
        let Ok(entries) = fs::read_dir(directory) else { return };
        let mut linked_directories = BTreeSet::new();
        for entry in entries.flatten() {
            if entry.file_type().is_ok_and(|kind| kind.is_symlink())
                && let Ok(program) = entry.path().canonicalize()
                && let Some(parent) = program.parent()
            {
                linked_directories.insert(parent.to_owned());
            }
        }
        for linked in linked_directories {
            self.add_installation(&linked);
        }
    }

    /// Adds a directory of programs, and the libraries that were installed with them.
    fn add_installation(&mut self, programs: &Path) {
        if !self.found.insert(programs.to_owned()) {
            return;
        }
        let programs = real_path(programs);
        if let Some(modules) = programs.ancestors().filter(|path| path.ends_with("node_modules")).last() {
            self.found.insert(modules.to_owned());
        }
        if !["bin", "sbin", "shims"].iter().any(|name| programs.ends_with(name)) {
            return;
        }
        let Some(prefix) = programs.parent() else { return };
        if self.holds_more_than_tools(prefix) {
            self.found.extend(["lib", "lib64", "libexec"].map(|name| prefix.join(name)));
        } else {
            self.found.insert(prefix.to_owned());
        }
        // A Python virtual environment borrows an interpreter from elsewhere.
        let settings = fs::read_to_string(prefix.join("pyvenv.cfg")).unwrap_or_default();
        if let Some(base) = settings.lines().find_map(|line| line.strip_prefix("home = ")) {
            self.add_installation(Path::new(base.trim()));
        }
    }

    /// Tells whether the directory above a `bin` may also hold credentials or data, as `~/.local` and `~/.cargo` do.
    fn holds_more_than_tools(&self, prefix: &Path) -> bool {
        let is_installation = prefix.join("pyvenv.cfg").exists() || prefix.join("lib").exists();
        let is_other_in_home = prefix.parent() == self.home && !is_installation;
        let is_cargo_home = prefix.ends_with(".cargo")
            || variable("CARGO_HOME").is_some_and(|cargo_home| real_path(Path::new(&cargo_home)) == prefix);
        let holds_hidden = self.hidden.iter().any(|hidden| hidden.starts_with(prefix));
        is_other_in_home || is_cargo_home || prefix.ends_with(".local") || holds_hidden
    }

    /// Lists what was found, by the names that it was found under and by its real ones, less what another root covers.
    fn into_roots(self) -> Vec<PathBuf> {
        let temp = real_path(&std::env::temp_dir());
        let mut usable = BTreeSet::new();
        for path in self.found {
            let real = real_path(&path);
            if path.exists() && !self.hidden.contains(&real) && !temp.starts_with(&real) {
                usable.extend([path, real]);
            }
        }
        let mut roots: Vec<PathBuf> = Vec::new();
        for path in usable {
            let has_hidden_between =
                |root: &Path| self.hidden.iter().any(|hidden| hidden.starts_with(root) && path.starts_with(hidden));
            if !roots.iter().any(|root| path.starts_with(root) && !has_hidden_between(root)) {
                roots.push(path);
            }
        }
        roots
    }
}
