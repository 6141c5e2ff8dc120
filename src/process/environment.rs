//! What a child inherits from paraph's environment.

use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use crate::plan::PolicyVariables;

/// Every child inherits these variables. They name the user and the way to the network.
const GENERAL_VARIABLES: &[&str] = &[
    "TZ",
    "TERM",
    "USER",
    "LOGNAME",
    "CI",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "ALL_PROXY",
    "NO_PROXY",
    "http_proxy",
    "https_proxy",
    "all_proxy",
    "no_proxy",
];

/// These name what is installed on this machine, so a child in a container lacks them. A `*` stands for any text.
const MACHINE_VARIABLES: &[&str] = &[
    "PATH",
    "LANG",
    "LANGUAGE",
    "LC_ALL",
    "LC_CTYPE",
    "RUSTUP_TOOLCHAIN",
    "RUSTUP_DIST_SERVER",
    "GOTOOLCHAIN",
    "PYENV_VERSION",
    "RBENV_VERSION",
    "NODENV_VERSION",
    "GOENV_VERSION",
    "JENV_VERSION",
    "ASDF_*_VERSION",
    "MISE_*_VERSION",
];

/// These variables name toolchains or certificates. A child inherits them and may read what they point at.
const PATH_VARIABLES: &[&str] = &[
    "JAVA_HOME",
    "JAVA_HOME_*_X64",
    "JAVA_HOME_*_ARM64",
    "JAVA_HOME_*_arm64",
    "GRAALVM_HOME",
    "MAVEN_HOME",
    "M2_HOME",
    "GRADLE_HOME",
    "ANT_HOME",
    "ANDROID_HOME",
    "ANDROID_SDK_ROOT",
    "ANDROID_NDK",
    "ANDROID_NDK_ROOT",
    "ANDROID_NDK_HOME",
    "ANDROID_NDK_LATEST_HOME",
    "FLUTTER_ROOT",
    "GOROOT",
    "GOROOT_*_X64",
    "GOROOT_*_ARM64",
    "DOTNET_ROOT",
    "SWIFT_PATH",
    "VCPKG_INSTALLATION_ROOT",
    "VIRTUAL_ENV",
    "CONDA",
    "CONDA_PREFIX",
    "pythonLocation",
    "Python*_ROOT_DIR",
    "ASDF_DIR",
    "CHROME_BIN",
    "CHROMEWEBDRIVER",
    "EDGEWEBDRIVER",
    "GECKOWEBDRIVER",
    "SELENIUM_JAR_PATH",
    "LD_LIBRARY_PATH",
    "PKG_CONFIG_PATH",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "NODE_EXTRA_CA_CERTS",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "PIP_CERT",
    "GIT_SSL_CAINFO",
    "CARGO_HTTP_CAINFO",
];

/// Many images point these at a directory of their own, which a child cannot write to. Unset, they lead into its home.
const CACHE_VARIABLES: [&str; 13] = [
    "XDG_CACHE_HOME",
    "YARN_CACHE_FOLDER",
    "POETRY_CACHE_DIR",
    "NUGET_PACKAGES",
    "CARGO_HOME",
    "GOPATH",
    "GOCACHE",
    "GOMODCACHE",
    "GRADLE_USER_HOME",
    "MAVEN_CONFIG",
    "NPM_CONFIG_CACHE",
    "PIP_CACHE_DIR",
    "UV_CACHE_DIR",
];
/// The engines give this PATH to a container whose image names none.
const USUAL_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// No hint suggests giving a child one of these.
const NEVER_FOR_CHILDREN: [&str; 5] = ["PARAPH_*", "ACTIONS_*", "INPUT_*", "GITHUB_*", "GH_TOKEN"];
/// A shorter word in capitals, such as SHELL or DEBUG, is too often not meant as the name of a variable.
const SHORTEST_NAME: usize = 6;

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

/// Lists the toolchains and certificates that the inherited variables point at.
pub(super) fn paths_in_variables() -> Vec<PathBuf> {
    let variables = matching(PATH_VARIABLES);
    variables.values().flat_map(std::env::split_paths).filter(|path| path.is_absolute()).collect()
}

/// The variables that all the children of a run get.
pub(super) struct SharedVariables {
    inherited: BTreeMap<String, String>,
    from_policy: BTreeMap<String, String>,
    /// The children run this machine's programs, and so need its version managers.
    is_on_this_machine: bool,
}

impl SharedVariables {
    pub fn on_this_machine(policy_env: &PolicyVariables) -> Self {
        let inherited = [GENERAL_VARIABLES, MACHINE_VARIABLES, PATH_VARIABLES].into_iter().flat_map(matching).collect();
        Self::new(inherited, policy_env, true)
    }

    /// Gives the variables for containers of an image that sets `of_image`.
    pub fn in_image(of_image: &BTreeMap<String, String>, policy_env: &PolicyVariables) -> Self {
        let mut inherited = BTreeMap::from([("PATH".to_owned(), USUAL_PATH.to_owned())]);
        inherited.extend(matching(GENERAL_VARIABLES));
        inherited.extend(of_image.clone());
        inherited.retain(|name, _| !CACHE_VARIABLES.contains(&name.to_uppercase().as_str()));
        Self::new(inherited, policy_env, false)
    }

    fn new(inherited: BTreeMap<String, String>, policy_env: &PolicyVariables, is_on_this_machine: bool) -> Self {
        let mut from_policy = BTreeMap::new();
        for written in &policy_env.0 {
            if let Some(value) = written.value.clone().or_else(|| std::env::var(&written.name).ok()) {
                from_policy.insert(written.name.clone(), value);
            }
        }
        Self { inherited, from_policy, is_on_this_machine }
    }

    /// Gives the variables for a child with this home directory. The policy has the last word.
    pub fn for_home(&self, home: &Path) -> BTreeMap<String, String> {
        let mut env = self.inherited.clone();
        if self.is_on_this_machine {
            super::version_managers::point_at_home(&mut env, home);
        }
        env.extend(self.from_policy.clone());
        env
    }
}

/// Finds a variable that a failed child's output names, and that paraph has but did not give it.
pub(super) fn explain_withheld_variable(output: &str, given: &BTreeMap<String, String>) -> Option<String> {
    let mut words = output.split(|character: char| !character.is_ascii_alphanumeric() && character != '_');
    let looks_like_a_name = |word: &str| word.len() >= SHORTEST_NAME && !word.contains(char::is_lowercase);
    let is_ours = |word: &str| NEVER_FOR_CHILDREN.iter().any(|pattern| fits(pattern, word));
    let name = words.rfind(|word| {
        looks_like_a_name(word) && !given.contains_key(*word) && !is_ours(word) && variable(word).is_some()
    })?;
    Some(format!("{name} is set, and children do not get it; list it in the policy, under `env` or as a secret"))
}

/// Reads the variables of paraph's own environment whose names fit one of the patterns.
pub(super) fn matching(patterns: &[&str]) -> BTreeMap<String, String> {
    let mut found = BTreeMap::new();
    for (name, value) in std::env::vars_os() {
        if let (Ok(name), Ok(value)) = (name.into_string(), value.into_string())
            && patterns.iter().any(|pattern| fits(pattern, &name))
        {
            found.insert(name, value);
        }
    }
    found
}

fn fits(pattern: &str, name: &str) -> bool {
    match pattern.split_once('*') {
        Some((start, end)) => name.strip_prefix(start).is_some_and(|rest| rest.ends_with(end)),
        None => name == pattern,
    }
}
