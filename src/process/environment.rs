//! What a child inherits from paraph's environment.

use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

/// Every child inherits these variables. They name the user, the locale, and the way to the network.
const PLAIN_VARIABLES: [&str; 19] = [
    "PATH",
    "LANG",
    "LANGUAGE",
    "LC_ALL",
    "LC_CTYPE",
    "TZ",
    "USER",
    "LOGNAME",
    "CI",
    "RUSTUP_TOOLCHAIN",
    "PYENV_VERSION",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "ALL_PROXY",
    "NO_PROXY",
    "http_proxy",
    "https_proxy",
    "all_proxy",
    "no_proxy",
];

/// These variables name toolchains or certificates. A child inherits them and may read what they point at.
pub(super) const PATH_VARIABLES: [&str; 16] = [
    "JAVA_HOME",
    "GOROOT",
    "DOTNET_ROOT",
    "VIRTUAL_ENV",
    "CONDA_PREFIX",
    "LD_LIBRARY_PATH",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "NODE_EXTRA_CA_CERTS",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "PIP_CERT",
    "GIT_SSL_CAINFO",
    "CARGO_HTTP_CAINFO",
    "MAVEN_HOME",
    "GRADLE_HOME",
];

/// Each version manager's variable, and the directory in the user's home that the manager uses when that is unset.
const VERSION_MANAGERS: [(&str, &str); 4] =
    [("RUSTUP_HOME", ".rustup"), ("PYENV_ROOT", ".pyenv"), ("RBENV_ROOT", ".rbenv"), ("ASDF_DATA_DIR", ".asdf")];

/// The permission bits that let anyone execute a file.
const EXECUTABLE_BITS: u32 = 0o111;

/// Reads a variable of paraph's own environment. An empty one counts as unset, as an absent Action input or secret is.
pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

pub fn in_ci() -> bool {
    let says_yes = |name| variable(name).is_some_and(|value| value != "0" && !value.eq_ignore_ascii_case("false"));
    says_yes("CI") || says_yes("GITHUB_ACTIONS")
}

/// Looks for an executable file on PATH.
pub fn find_program(name: &str) -> Option<PathBuf> {
    let is_program = |path: &PathBuf| {
        path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & EXECUTABLE_BITS != 0)
    };
    search_path().into_iter().map(|directory| directory.join(name)).find(is_program)
}

/// Lists the absolute directories of PATH.
pub(super) fn search_path() -> Vec<PathBuf> {
    std::env::split_paths(&variable("PATH").unwrap_or_default()).filter(|directory| directory.is_absolute()).collect()
}

/// Finds the directory of each installed version manager, by the name of its variable.
///
/// A child has a home directory of its own, so without the variable a manager would not find its toolchains.
pub(super) fn version_manager_homes() -> BTreeMap<&'static str, PathBuf> {
    let mut homes = BTreeMap::new();
    for (name, default) in VERSION_MANAGERS {
        let directory = match (variable(name), std::env::home_dir()) {
            (Some(directory), _) => PathBuf::from(directory),
            (None, Some(home)) => home.join(default),
            (None, None) => continue,
        };
        if directory.is_dir() {
            homes.insert(name, directory);
        }
    }
    homes
}

/// Builds the environment that every child starts from. `from_policy` names more variables to inherit.
pub(super) fn inherited(from_policy: &[String]) -> BTreeMap<String, String> {
    let mut env = BTreeMap::new();
    env.insert("TERM".to_owned(), "dumb".to_owned());
    env.insert("NO_COLOR".to_owned(), "1".to_owned());
    // Python trusts cached bytecode by size and whole seconds, which two trees in one worktree can share.
    env.insert("PYTHONDONTWRITEBYTECODE".to_owned(), "1".to_owned());
    for (name, directory) in version_manager_homes() {
        env.insert(name.to_owned(), directory.display().to_string());
    }
    for name in PLAIN_VARIABLES.into_iter().chain(PATH_VARIABLES).chain(from_policy.iter().map(String::as_str)) {
        if let Ok(value) = std::env::var(name) {
            env.insert(name.to_owned(), value);
        }
    }
    env
}
