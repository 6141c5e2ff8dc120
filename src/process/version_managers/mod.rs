//! Makes the user's version managers, such as rustup and mise, work in a child's home.
//!
//! A child may read the user's toolchains, and must not write to them. Yet most managers write: a lock, a log, or a
//! version that the project pins and the user lacks. So each home gets a small copy of the manager's directory, in
//! which the installed versions are links to the user's. Whatever a child installs lands beside those links.

mod mise;
mod rustup;

use std::collections::BTreeMap;
use std::fs;
use std::io;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::{Context, Result};

use super::environment::{find_program, variable};

struct VersionManager {
    /// The variable that names the manager's directory.
    variable: &'static str,
    /// The place of that directory in a home, when the variable is unset.
    usual_place: &'static str,
    /// The directories within it that a child gets copies of, where `*` is any name. The others are links.
    /// With `None` there is no copy at all, because the manager's shims name the user's directory.
    copied: Option<&'static [&'static str]>,
}

const MANAGERS: [VersionManager; 13] = [
    copied(rustup::VARIABLE, ".rustup", &["toolchains"]),
    copied(mise::VARIABLE, ".local/share/mise", &["installs/*", "plugins", "shims", "migrations"]),
    copied("ASDF_DATA_DIR", ".asdf", &["installs/*", "plugins", "shims"]),
    copied("NVM_DIR", ".nvm", &["versions/*/*", "alias/*"]),
    copied("FNM_DIR", ".local/share/fnm", &["node-versions", "aliases"]),
    copied("VOLTA_HOME", ".volta", &["bin", "tools/image/*", "tools/inventory/*", "tools/user/*", "tools/shared"]),
    copied("SDKMAN_DIR", ".sdkman", &["candidates/*", "etc", "ext", "src", "var/*"]),
    copied("COREPACK_HOME", ".cache/node/corepack", &["v1/*"]),
    in_place("PYENV_ROOT", ".pyenv"),
    in_place("RBENV_ROOT", ".rbenv"),
    in_place("NODENV_ROOT", ".nodenv"),
    in_place("GOENV_ROOT", ".goenv"),
    in_place("JENV_ROOT", ".jenv"),
];

/// These files of a home choose versions. They hold no credentials, and a child gets a copy of each.
const VERSION_FILES: [&str; 3] = [".tool-versions", ".asdfrc", ".m2/toolchains.xml"];
/// A manager keeps its temporary files under these names, and makes them again when they are missing.
const LEFT_OUT: [&str; 7] = ["tmp", "downloads", "update-hashes", "cache", ".cache", "log", ".git"];
/// A larger file is not one that a manager rewrites, so a link to it will do.
const LARGEST_COPY_IN_BYTES: u64 = 64 << 10;
/// Each variable moves one directory of the user's home.
const BASE_DIRECTORIES: [(&str, &str); 3] =
    [("XDG_DATA_HOME", ".local/share"), ("XDG_CACHE_HOME", ".cache"), ("XDG_CONFIG_HOME", ".config")];

/// The managers that the user has, each with its directory.
static INSTALLED: LazyLock<Vec<(&VersionManager, PathBuf)>> =
    LazyLock::new(|| MANAGERS.iter().filter_map(|manager| Some((manager, manager.users_directory()?))).collect());

const fn copied(variable: &'static str, usual_place: &'static str, copied: &'static [&'static str]) -> VersionManager {
    VersionManager { variable, usual_place, copied: Some(copied) }
}

const fn in_place(variable: &'static str, usual_place: &'static str) -> VersionManager {
    VersionManager { variable, usual_place, copied: None }
}

impl VersionManager {
    fn users_directory(&self) -> Option<PathBuf> {
        let directory = variable(self.variable).map(PathBuf::from).or_else(|| in_users_home(self.usual_place))?;
        let real = directory.canonicalize().ok()?;
        // A copy of the home directory itself would give a child the user's credentials.
        let holds_home =
            std::env::home_dir().and_then(|home| home.canonicalize().ok()).is_some_and(|home| home.starts_with(&real));
        (directory.is_absolute() && real.is_dir() && !holds_home).then_some(directory)
    }
}

/// Lists the user's directories that children must be able to read.
pub(super) fn users_directories() -> impl Iterator<Item = PathBuf> {
    INSTALLED.iter().map(|(_, directory)| directory.clone())
}

/// Gives a new home its copy of each manager. `project` is where its children work, within the worktree at `root`.
///
/// No child may have run in that home yet, since it could have left a link for this to write through.
pub fn add_version_managers(home: &Path, root: &Path, project: &Path) -> Result<()> {
    let add = || -> Result<()> {
        for (manager, users) in INSTALLED.iter() {
            let Some(copied) = manager.copied else { continue };
            let own = home.join(manager.usual_place);
            let patterns: Vec<&Path> = copied.iter().map(Path::new).collect();
            copy_directory(users, &own, &patterns)?;
            if manager.variable == rustup::VARIABLE {
                rustup::adjust(&own, root, project)?;
            }
        }
        for name in VERSION_FILES {
            if let Some(content) = in_users_home(name).and_then(|path| fs::read(path).ok()) {
                write_file(&home.join(name), &content)?;
            }
        }
        if INSTALLED.iter().any(|(manager, _)| manager.variable == mise::VARIABLE) || find_program("mise").is_some() {
            mise::write_settings(home, root)?;
        }
        Ok(())
    };
    add().with_context(|| format!("cannot prepare the version managers in {}", home.display()))
}

/// Sets each manager's variable for a child with this home, and puts the child's own shims in place of the user's.
pub(super) fn point_at_home(env: &mut BTreeMap<String, String>, home: &Path) {
    for (manager, users) in INSTALLED.iter() {
        let own = if manager.copied.is_some() { home.join(manager.usual_place) } else { users.clone() };
        env.insert(manager.variable.to_owned(), own.display().to_string());
        // A shim that falls back on the system's program skips only its own manager's directory on PATH.
        if let Some(path) = env.get_mut("PATH") {
            let replace = |entry: &str| match ["shims", "bin"].iter().find(|name| users.join(name) == Path::new(entry))
            {
                Some(name) => own.join(name).display().to_string(),
                None => entry.to_owned(),
            };
            *path = path.split(':').map(replace).collect::<Vec<_>>().join(":");
        }
    }
}

/// Copies a directory's small files, and the directories that `patterns` lead into. For all else it makes a link.
fn copy_directory(users: &Path, own: &Path, patterns: &[&Path]) -> io::Result<()> {
    fs::create_dir_all(own)?;
    // What the user cannot list, a child could not use either.
    for entry in fs::read_dir(users).into_iter().flatten().flatten() {
        let (name, source) = (entry.file_name(), entry.path());
        let target = own.join(&name);
        let inner: Vec<&Path> = patterns
            .iter()
            .filter_map(|pattern| pattern.strip_prefix(&name).or(pattern.strip_prefix("*")).ok())
            .collect();
        let is_small_file = entry.metadata().is_ok_and(|found| found.is_file() && found.len() <= LARGEST_COPY_IN_BYTES);
        if source.is_dir() && LEFT_OUT.iter().any(|left_out| name == *left_out) {
            continue;
        }
        if source.is_dir() && !inner.is_empty() {
            copy_directory(&source, &target, &inner)?;
        } else if !is_small_file || fs::copy(&source, &target).is_err() {
            symlink(link_target(&source), &target)?;
        }
    }
    Ok(())
}

/// Chooses where the link for `source` leads. An alias, such as `latest`, stays a link to its neighbour.
fn link_target(source: &Path) -> PathBuf {
    match fs::read_link(source) {
        Ok(target) if target.parent().is_some_and(|parent| parent == "" || parent == ".") => target,
        _ => source.to_owned(),
    }
}

/// Finds a place in the user's home, which one of the `XDG_` variables may have moved.
fn in_users_home(place: &str) -> Option<PathBuf> {
    for (name, usual) in BASE_DIRECTORIES {
        if let (Some(moved), Ok(rest)) = (variable(name), Path::new(place).strip_prefix(usual)) {
            return Some(Path::new(&moved).join(rest));
        }
    }
    Some(std::env::home_dir()?.join(place))
}

/// Reads a TOML file. One that is missing or malformed counts as empty, and is left for its manager to report.
fn read_table(path: &Path) -> toml::Table {
    fs::read_to_string(path).ok().and_then(|text| text.parse().ok()).unwrap_or_default()
}

/// Writes a new file, with the directories above it. What is in its place is replaced, so no link is followed.
fn write_file(path: &Path, content: &[u8]) -> io::Result<()> {
    if let Some(directory) = path.parent() {
        fs::create_dir_all(directory)?;
    }
    if path.symlink_metadata().is_ok() {
        fs::remove_file(path)?;
    }
    fs::write(path, content)
}
