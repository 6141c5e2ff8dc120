//! What a child inherits from paraph's environment.

use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

/// Safe for every child: who and where it is, and how to reach the network as the machine does.
const PLAIN: [&str; 19] = [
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

/// These name toolchains or certificates. A child inherits them and may read what they point at.
pub(super) const PATHS: [&str; 16] = [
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

/// Version managers look for their toolchains in the home directory, which a child does not share.
const MANAGERS: [(&str, &str); 4] =
    [("RUSTUP_HOME", ".rustup"), ("PYENV_ROOT", ".pyenv"), ("RBENV_ROOT", ".rbenv"), ("ASDF_DATA_DIR", ".asdf")];

/// A variable of paraph's own environment. An empty one counts as unset, as an absent Action input or secret is.
pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

pub fn in_ci() -> bool {
    let says_yes = |name| variable(name).is_some_and(|value| value != "0" && !value.eq_ignore_ascii_case("false"));
    says_yes("CI") || says_yes("GITHUB_ACTIONS")
}

pub fn find_program(name: &str) -> Option<PathBuf> {
    let is_program =
        |path: &PathBuf| path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0);
    search_path().into_iter().map(|directory| directory.join(name)).find(is_program)
}

pub(super) fn search_path() -> Vec<PathBuf> {
    std::env::split_paths(&variable("PATH").unwrap_or_default()).filter(|directory| directory.is_absolute()).collect()
}

pub(super) fn managers() -> impl Iterator<Item = (&'static str, PathBuf)> {
    MANAGERS.into_iter().filter_map(|(name, default)| {
        let directory = variable(name).map(PathBuf::from).or_else(|| Some(std::env::home_dir()?.join(default)))?;
        directory.is_dir().then_some((name, directory))
    })
}

pub(super) fn inherited(from_policy: &[String]) -> BTreeMap<String, String> {
    let fixed = [
        ("TERM", "dumb"),
        ("NO_COLOR", "1"),
        // Python trusts cached bytecode by size and whole seconds, which two trees in one worktree can share.
        ("PYTHONDONTWRITEBYTECODE", "1"),
    ];
    let mut env: BTreeMap<String, String> =
        fixed.into_iter().map(|(name, value)| (name.into(), value.into())).collect();
    env.extend(managers().map(|(name, directory)| (name.to_owned(), directory.display().to_string())));
    let names = PLAIN.into_iter().chain(PATHS).chain(from_policy.iter().map(String::as_str));
    env.extend(names.filter_map(|name| Some((name.to_owned(), std::env::var(name).ok()?))));
    env
}
