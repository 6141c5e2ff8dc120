//! Finds the settings with which the user's package managers reach a registry, and which children will not get.
//!
//! It names variables and files, and never what they hold, since an address can hold a password.

use std::fs;

use super::Diagnosis;
use crate::git::Checkout;
use crate::plan::Policy;
use crate::process::variable;

/// Where one family of package managers is told of a registry.
struct RegistrySettings {
    /// The settings matter if `setup` or a gate names one of these programs.
    programs: &'static [&'static str],
    variables: &'static [&'static str],
    /// Files in the user's home.
    files: &'static [&'static str],
    /// A line with one of these texts in it chooses a registry.
    signs: &'static [&'static str],
    /// The file in which a project can make the same choice, if there is one.
    project_file: Option<&'static str>,
}

const SETTINGS: [RegistrySettings; 7] = [
    RegistrySettings {
        programs: &["npm", "npx", "pnpm", "yarn", "bun"],
        variables: &["NPM_CONFIG_REGISTRY", "npm_config_registry", "YARN_NPM_REGISTRY_SERVER", "YARN_REGISTRY"],
        files: &[".npmrc", ".yarnrc.yml"],
        signs: &["registry=", "_auth", "npmRegistryServer:"],
        project_file: Some(".npmrc"),
    },
    RegistrySettings {
        programs: &["pip", "pip3", "pipx", "tox"],
        variables: &["PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "PIP_FIND_LINKS", "PIP_CONFIG_FILE"],
        files: &[".config/pip/pip.conf", ".pip/pip.conf"],
        signs: &["index-url", "index_url", "find-links"],
        project_file: None,
    },
    RegistrySettings {
        programs: &["uv", "uvx"],
        variables: &["UV_DEFAULT_INDEX", "UV_INDEX", "UV_INDEX_URL", "UV_EXTRA_INDEX_URL", "UV_FIND_LINKS"],
        files: &[".config/uv/uv.toml"],
        signs: &["index"],
        project_file: Some("uv.toml"),
    },
    RegistrySettings {
        programs: &["cargo"],
        variables: &["CARGO_REGISTRY_DEFAULT"],
        files: &[".cargo/config.toml", ".cargo/config"],
        signs: &["[source", "[registries"],
        project_file: Some(".cargo/config.toml"),
    },
    RegistrySettings {
        programs: &["go", "gotestsum"],
        variables: &["GOPROXY", "GOPRIVATE", "GONOPROXY", "GONOSUMDB", "GOSUMDB"],
        files: &[".config/go/env"],
        signs: &["GOPROXY=", "GOPRIVATE="],
        project_file: None,
    },
    RegistrySettings {
        programs: &["mvn", "mvnw"],
        variables: &["MAVEN_ARGS", "MVNW_REPOURL"],
        files: &[".m2/settings.xml"],
        signs: &["<mirror>", "<repository>"],
        project_file: None,
    },
    RegistrySettings {
        programs: &["gradle", "gradlew"],
        variables: &[],
        files: &[".gradle/init.gradle", ".gradle/init.gradle.kts"],
        signs: &["repositories"],
        project_file: None,
    },
];

pub fn check(checkout: &Checkout, policy: &Policy, diagnosis: &Diagnosis) {
    let scripts: Vec<&String> = policy.setup.iter().chain(policy.gates.values().map(|gate| &gate.command)).collect();
    let words: Vec<&str> =
        scripts.iter().flat_map(|script| script.split(|c: char| !c.is_alphanumeric() && c != '_')).collect();
    let is_given = |name: &&str| is_passed_on(name, policy) || words.contains(name);

    for settings in SETTINGS.iter().filter(|settings| settings.programs.iter().any(|program| words.contains(program))) {
        for name in settings.variables.iter().filter(|name| variable(name).is_some() && !is_given(name)) {
            diagnosis.note(&format!("{name} is set here, but `setup` and the gates will not get it"));
            diagnosis
                .fix("if they need it, name it under `env` in the policy, or under `secrets` if it holds a password");
        }
        let chooses_registry =
            |path: std::path::PathBuf| settings.occur_in(&fs::read_to_string(path).unwrap_or_default());
        let in_project = settings.project_file.is_some_and(|name| chooses_registry(checkout.project().join(name)));
        let Some(home) = std::env::home_dir().filter(|_| !in_project && !settings.variables.iter().any(is_given))
        else {
            continue;
        };
        for name in settings.files.iter().filter(|name| chooses_registry(home.join(name))) {
            diagnosis.note(&format!("~/{name} sets up a registry, but `setup` and the gates have a home of their own"));
            diagnosis.fix(&match (settings.project_file, settings.variables.first()) {
                (Some(file), _) => {
                    format!("if they need it, commit the setting in {file}, with any token under `secrets`")
                }
                (None, Some(variable)) => format!("if they need it, give them {variable} with `env` in the policy"),
                (None, None) => "if they need it, put the setting in the project's build files".to_owned(),
            });
        }
    }
}

impl RegistrySettings {
    fn occur_in(&self, text: &str) -> bool {
        let mut lines = text.lines().map(|line| line.replace(' ', "")).filter(|line| !line.starts_with(['#', ';']));
        lines.any(|line| self.signs.iter().any(|sign| line.contains(sign)))
    }
}

fn is_passed_on(name: &str, policy: &Policy) -> bool {
    let is_plain = policy.env.0.iter().any(|given| given.name == name);
    is_plain || policy.secret_grants().any(|(_, names)| names.iter().any(|given| given == name))
}
