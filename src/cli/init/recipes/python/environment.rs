//! Installs a Python project and its tools into a virtual environment, with uv, Poetry or pip.
//!
//! pip's environment is in the worktree's home. A project that does not expect a `.venv` would have its linters read it.

use indexmap::IndexSet;
use serde_json::Value;

use super::tox::ToxSettings;
use super::{CHECKERS, pytest_arguments, unwrapped};
use crate::base::shell_word;
use crate::cli::init::own_checks::OwnChecks;
use crate::cli::init::project_files::{ProjectFiles, keys_of};
use crate::cli::init::recipes::Recipe;
use crate::cli::init::script::{values_of, without_options};
use crate::process::find_program;

/// Extras, dependency groups and requirement files with these names hold what tests need. The earlier ones hold less.
const TEST_NAMES: [&str; 4] = ["test", "tests", "testing", "dev"];
/// A workflow installs these for its own sake, not for the tests'.
const WORKFLOW_TOOLS: [&str; 11] =
    ["pip", "wheel", "setuptools", "build", "twine", "coveralls", "codecov", "tox", "nox", "uv", "poetry"];

#[derive(Clone, Copy, PartialEq)]
enum Installer {
    Uv,
    Poetry,
    Pip,
    /// The project needs nothing but the pytest that is on PATH.
    Nothing,
}

pub struct PythonEnvironment {
    installer: Installer,
    is_locked: bool,
    /// The installer's arguments, each with its value.
    arguments: IndexSet<String>,
    /// The tools that the gates need, and that uv or Poetry will not install.
    additions: IndexSet<String>,
    /// The text in which the project declares its dependencies.
    declared: String,
}

impl PythonEnvironment {
    pub fn of(project: &ProjectFiles, checks: &OwnChecks, tox: &ToxSettings) -> Self {
        let pyproject = project.toml("pyproject.toml");
        let has_lock = |name| project.has_lock(name, "pyproject.toml");
        let uses_uv = checks.steps.iter().any(|step| step.command.words().starts_with(&["uv", "sync"]));
        let (installer, arguments) = if has_lock("uv.lock") || (uses_uv && pyproject["project"].is_object()) {
            (Installer::Uv, uv_arguments(&pyproject, checks, tox))
        } else if has_lock("poetry.lock") || pyproject["tool"]["poetry"].is_object() {
            (Installer::Poetry, poetry_arguments(&pyproject, checks))
        } else {
            let arguments = pip_arguments(project, &pyproject, checks, tox);
            let needs_nothing = arguments.is_empty() && !checks.has_workflow && find_program("pytest").is_some();
            (if needs_nothing { Installer::Nothing } else { Installer::Pip }, arguments)
        };
        Self {
            installer,
            is_locked: has_lock("uv.lock"),
            arguments,
            additions: IndexSet::new(),
            declared: ["pyproject.toml", "requirements.txt", "requirements-dev.txt"]
                .map(|name| project.text(name))
                .concat(),
        }
        .with_groups_for_tools(&pyproject, checks)
    }

    /// Asks uv for the groups that hold the tools which the project's steps run.
    fn with_groups_for_tools(mut self, pyproject: &Value, checks: &OwnChecks) -> Self {
        if self.installer != Installer::Uv {
            return self;
        }
        let tools = checks.runnable().filter_map(|step| unwrapped(&step.command).first().copied());
        let is_for_gate = |tool: &&str| CHECKERS.contains(tool) || ["ruff", "black", "isort", "tox"].contains(tool);
        for tool in tools.filter(is_for_gate).chain(["pytest"]) {
            for (option, lists) in [("--group", &pyproject["dependency-groups"]), ("--extra", extras(pyproject))] {
                let has_tool = |name: &&str| names_package(&lists[*name].to_string(), tool);
                let holders: Vec<&str> = keys_of(lists).into_iter().filter(has_tool).collect();
                if let Some(name) = TEST_NAMES.into_iter().find(has_tool).or(holders.first().copied()) {
                    self.arguments.insert(format!("{option} {}", shell_word(name)));
                    break;
                }
            }
        }
        self
    }

    pub fn is_locked(&self) -> bool {
        self.is_locked
    }

    pub fn declares(&self, package: &str) -> bool {
        names_package(&self.declared, package)
    }

    /// Sees to it that a tool is installed, and tells whether it is. A project with a lock file must list it itself,
    /// since another version would find other faults.
    pub fn provide(&mut self, tool: &str) -> bool {
        match self.installer {
            Installer::Uv | Installer::Poetry => self.declares(tool),
            Installer::Nothing => find_program(tool).is_some(),
            Installer::Pip => {
                self.add_to_any(tool);
                true
            }
        }
    }

    /// Sees to it that a package is installed, even if the project does not list it.
    pub fn add_to_any(&mut self, package: &str) {
        if self.installer == Installer::Pip || !self.declares(package) {
            self.additions.insert(package.to_owned());
        }
    }

    pub fn program(&self, name: &str) -> String {
        match (self.installer, name) {
            (Installer::Nothing, "python") => "python3".to_owned(),
            (Installer::Nothing, _) => name.to_owned(),
            (Installer::Pip, _) => format!("~/.venv/bin/{name}"),
            _ => format!(".venv/bin/{name}"),
        }
    }

    /// Gives what goes before a command that looks for the project's tools on PATH.
    pub fn path_setting(&self) -> &'static str {
        match self.installer {
            Installer::Nothing => "",
            Installer::Pip => r#"PATH="$HOME/.venv/bin:$PATH" "#,
            Installer::Uv | Installer::Poetry => r#"PATH="$PWD/.venv/bin:$PATH" "#,
        }
    }

    pub fn set_up(mut self, recipe: &mut Recipe) {
        if self.installer == Installer::Pip {
            self.arguments.retain(|argument| !self.additions.contains(argument));
        }
        let join = |words: &IndexSet<String>| words.iter().map(|word| format!(" {word}")).collect::<String>();
        let (arguments, additions) = (join(&self.arguments), join(&self.additions));
        let (description, add) = match self.installer {
            Installer::Uv => {
                let uv = installed_or_downloaded("uv", "pipx install uv", recipe);
                recipe.setup.push(format!("{uv} sync{}{arguments}", if self.is_locked { " --locked" } else { "" }));
                ("Python, with uv", format!("{uv} pip install --python .venv{additions}"))
            }
            Installer::Poetry => {
                let poetry = installed_or_downloaded("poetry", "pipx install poetry", recipe);
                // Poetry would install into an environment that is active, which is outside the worktree.
                let in_project = "env -u VIRTUAL_ENV -u CONDA_PREFIX POETRY_VIRTUALENVS_IN_PROJECT=true";
                recipe.setup.push(format!("{in_project} {poetry} install --no-interaction{arguments}"));
                recipe.protect(&["poetry.toml"]);
                ("Python, with Poetry", format!(".venv/bin/python -m pip install --quiet{additions}"))
            }
            Installer::Pip => {
                recipe.needs.push("python3");
                recipe.setup.push("python3 -m venv ~/.venv".to_owned());
                if arguments.contains("--group") {
                    recipe.setup.push("~/.venv/bin/pip install --quiet 'pip>=25.1'".to_owned());
                }
                recipe.setup.push(format!("~/.venv/bin/pip install --quiet{additions}{arguments}"));
                ("Python, with pip in a virtual environment", String::new())
            }
            Installer::Nothing => {
                recipe.runner_setup.push("pipx install pytest");
                ("Python, with the installed pytest", String::new())
            }
        };
        recipe.description = description.to_owned();
        if !add.is_empty() && !additions.is_empty() {
            recipe.setup.push(add);
        }
    }
}

/// Gives the command for an installer. If it is not installed, `setup` downloads it into the worktree's home.
fn installed_or_downloaded(program: &str, on_runner: &'static str, recipe: &mut Recipe) -> String {
    if find_program(program).is_some() {
        recipe.runner_setup.push(on_runner);
        return program.to_owned();
    }
    recipe.needs.push("python3");
    recipe.notes.push(format!("`{program}` is not installed, so `setup` downloads it"));
    recipe.setup.push(format!("python3 -m venv ~/.{program} && ~/.{program}/bin/pip install --quiet {program}"));
    format!("~/.{program}/bin/{program}")
}

fn extras(pyproject: &Value) -> &Value {
    &pyproject["project"]["optional-dependencies"]
}

/// Tells whether a text has a requirement on a package: its name in quotes, or at the start of a line.
fn names_package(text: &str, package: &str) -> bool {
    let pattern = format!(r#"(?im)(^|["']){}(["'\[=<>~!; ]|$)"#, regex::escape(package));
    regex::Regex::new(&pattern).is_ok_and(|pattern| pattern.is_match(text))
}

/// Copies the options with which the project's steps choose groups and extras for an installer.
fn own_choices(checks: &OwnChecks, installer: &str, switches: &[&str], valued: &[&str]) -> IndexSet<String> {
    let mut choices = IndexSet::new();
    for step in checks.runnable() {
        let words = step.command.words();
        let is_for_tests = test_job(checks).map_or(!words.contains(&"run"), |job| job == step.job);
        if is_for_tests && words.first() == Some(&installer) {
            choices.extend(switches.iter().filter(|switch| words.contains(switch)).map(|switch| (*switch).to_owned()));
            for option in valued {
                choices.extend(values_of(&words, &[option]).iter().map(|value| format!("{option} {value}")));
            }
        }
    }
    choices
}

/// Finds the first job that runs pytest.
fn test_job(checks: &OwnChecks) -> Option<&str> {
    checks.steps.iter().find(|step| pytest_arguments(&step.command).is_some()).map(|step| step.job.as_str())
}

fn uv_arguments(pyproject: &Value, checks: &OwnChecks, tox: &ToxSettings) -> IndexSet<String> {
    let mut arguments = own_choices(checks, "uv", &["--all-extras", "--all-groups"], &["--group", "--extra"]);
    arguments.extend(tox.groups.iter().map(|group| format!("--group {}", shell_word(group))));
    arguments.extend(tox.extras.iter().map(|extra| format!("--extra {}", shell_word(extra))));
    if pyproject["tool"]["uv"]["workspace"].is_object() {
        arguments.insert("--all-packages".to_owned());
    }
    arguments
}

fn poetry_arguments(pyproject: &Value, checks: &OwnChecks) -> IndexSet<String> {
    let switches = ["--all-extras", "--all-groups", "--no-root"];
    let mut arguments = own_choices(checks, "poetry", &switches, &["--with", "--extras", "-E"]);
    if !arguments.contains("--all-groups") {
        let is_optional = |name: &&str| pyproject["tool"]["poetry"]["group"][*name]["optional"] == true;
        arguments.extend(TEST_NAMES.into_iter().filter(is_optional).map(|name| format!("--with {name}")));
    }
    arguments
}

/// Lists the arguments with which `pip install` gets what the project and its tests need.
fn pip_arguments(project: &ProjectFiles, pyproject: &Value, checks: &OwnChecks, tox: &ToxSettings) -> IndexSet<String> {
    let mut arguments = IndexSet::new();
    let mut wanted_extras: IndexSet<String> = tox.extras.iter().cloned().collect();
    let steps = checks.steps.iter().filter(|step| step.is_literal() && Some(step.job.as_str()) == test_job(checks));
    for words in steps.map(|step| unwrapped(&step.command)) {
        let (["pip" | "pip3", "install", rest @ ..] | ["uv", "pip", "install", rest @ ..]) = &words[..] else {
            continue;
        };
        arguments.extend(values_of(rest, &["-r", "--requirement"]).iter().map(|file| format!("-r {file}")));
        arguments.extend(values_of(rest, &["--group"]).iter().map(|group| format!("--group {group}")));
        for word in without_options(rest, &[], &["-r", "--requirement", "--group", "-c", "--constraint"]) {
            let bare = word.trim_matches(['"', '\'']);
            if let Some(list) = bare.strip_prefix(".[") {
                wanted_extras.extend(list.trim_end_matches(']').split(',').map(str::to_owned));
            } else if bare.starts_with(char::is_alphabetic) && !bare.contains('/') && !WORKFLOW_TOOLS.contains(&bare) {
                arguments.insert(word.to_owned());
            }
        }
    }
    arguments.extend(tox.groups.iter().map(|group| format!("--group {}", shell_word(group))));
    for requirement in &tox.requirements {
        arguments.insert(match requirement.strip_prefix("-r") {
            Some(file) => format!("-r {}", shell_word(file.trim())),
            None => shell_word(requirement),
        });
    }

    if project.has("requirements.txt") {
        arguments.insert("-r requirements.txt".to_owned());
    }
    let says_what_tests_need = !wanted_extras.is_empty() || arguments.iter().any(|word| word != "-r requirements.txt");
    if !says_what_tests_need {
        arguments.extend(usual_requirement_files(project).iter().map(|file| format!("-r {file}")));
        let first_in = |lists: &Value| TEST_NAMES.into_iter().find(|name| !lists[*name].is_null());
        arguments.extend(first_in(&pyproject["dependency-groups"]).map(|group| format!("--group {group}")));
        wanted_extras.extend(first_in(extras(pyproject)).map(str::to_owned));
    }
    let has_dependencies = pyproject["project"]["dependencies"].as_array().is_some_and(|list| !list.is_empty());
    if !wanted_extras.is_empty() {
        let list: Vec<String> = wanted_extras.into_iter().collect();
        arguments.insert(format!("-e {}", shell_word(&format!(".[{}]", list.join(",")))));
    } else if project.has("setup.py") || has_dependencies || pyproject["build-system"].is_object() {
        arguments.insert("-e .".to_owned());
    }
    arguments
}

/// Lists the requirement files for tests or, if there is none, those for development.
fn usual_requirement_files(project: &ProjectFiles) -> Vec<String> {
    for name in TEST_NAMES {
        let forms = [
            "requirements-N",
            "requirements_N",
            "N-requirements",
            "N_requirements",
            "requirements/N",
            "N/requirements",
        ];
        let mut files = forms.map(|form| form.replace('N', name) + ".txt").to_vec();
        files.retain(|file| project.has(file));
        if !files.is_empty() {
            return files;
        }
    }
    Vec::new()
}
