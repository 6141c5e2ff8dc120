//! Reads how tox runs a project's tests, and which other checks it has.

use indexmap::IndexMap;
use serde_json::Value;

use super::{CHECKERS, pytest_arguments, unwrapped};
use crate::base::shell_word;
use crate::cli::init::own_checks::OwnChecks;
use crate::cli::init::project_files::{ProjectFiles, strings_in};
use crate::cli::init::script::{ShellCommand, values_of};

/// The lines of each setting of one section, by the setting's name.
type ToxSection = IndexMap<String, Vec<String>>;

#[derive(Default)]
pub struct ToxSettings {
    /// The command of the default environment that runs pytest, with that environment's variables.
    pub pytest: Option<ShellCommand>,
    /// What the default environment installs.
    pub requirements: Vec<String>,
    pub groups: Vec<String>,
    pub extras: Vec<String>,
    /// The environments that tox runs when it is asked for none.
    listed: Vec<String>,
    /// The commands of each named environment.
    commands: IndexMap<String, Vec<String>>,
}

impl ToxSettings {
    pub fn read(project: &ProjectFiles) -> Self {
        let sections = if project.has("tox.ini") {
            ini_sections(&project.text("tox.ini"))
        } else if project.has("tox.toml") {
            toml_sections(&project.toml("tox.toml"))
        } else {
            toml_sections(&project.toml("pyproject.toml")["tool"]["tox"])
        };
        let lines = |section: &str, key: &str| -> Vec<String> {
            sections.get(section).and_then(|section| section.get(key)).cloned().unwrap_or_default()
        };
        // A line such as `py39: mock` holds only for some environments, and braces are filled in by tox.
        let plain = |key: &str| {
            let mut lines = lines("testenv", key);
            lines.retain(|line| !line.contains(": ") && !line.contains('{'));
            lines
        };
        let names = |lines: Vec<String>| -> Vec<String> {
            lines.iter().flat_map(|line| line.split(',')).map(|name| name.trim().to_owned()).collect()
        };
        let mut settings = Self {
            requirements: plain("deps"),
            groups: names(plain("dependency_groups")),
            extras: names(plain("extras")),
            listed: names([lines("tox", "envlist"), lines("tox", "env_list")].concat()),
            ..Self::default()
        };
        let commands = ShellCommand::split(&lines("testenv", "commands").join("\n"));
        settings.pytest =
            commands.iter().find(|command| pytest_arguments(command).is_some()).map(without_substitutions);
        if let Some(pytest) = &mut settings.pytest {
            for (name, value) in
                [plain("setenv"), plain("set_env")].concat().iter().filter_map(|line| line.split_once('='))
            {
                pytest.variables.push(format!("{}={}", name.trim(), shell_word(value.trim())));
            }
        }
        let others = commands.iter().filter(|command| pytest_arguments(command).is_none());
        settings.commands.insert("testenv".to_owned(), others.map(ShellCommand::to_string).collect());
        for section in sections.keys() {
            if let Some(name) = section.strip_prefix("testenv:") {
                settings.commands.insert(name.to_owned(), lines(section, "commands"));
            }
        }
        settings.commands.retain(|_, commands| !commands.is_empty());
        settings
    }

    pub fn commands_of(&self, name: &str) -> String {
        self.commands.get(name).map(|commands| commands.join("\n")).unwrap_or_default()
    }

    /// Lists the environments that do more than run the tests, each with the reason for which it cannot be a gate.
    pub fn other_environments(&self, checks: &OwnChecks) -> Vec<(String, Option<&'static str>)> {
        let mut called: Vec<&str> = Vec::new();
        for words in
            checks.runnable().map(|step| unwrapped(&step.command)).filter(|words| words.first() == Some(&"tox"))
        {
            let chosen = values_of(&words, &["-e"]);
            if chosen.is_empty() {
                called.extend(self.listed.iter().map(String::as_str));
            }
            called.extend(chosen.iter().flat_map(|names| names.split(',')));
        }
        let mut environments = Vec::new();
        for name in self.commands.keys() {
            let commands = self.commands_of(name);
            let is_checker = |word: &str| CHECKERS.contains(&word) || ["ruff", "doctest", "--check"].contains(&word);
            let has_checker = commands.split_whitespace().any(is_checker);
            let (is_called, is_listed) = (called.contains(&name.as_str()), self.listed.contains(name));
            let why = if name == "testenv" {
                Some("it has commands besides pytest")
            } else if !is_called && !is_listed && !has_checker {
                continue;
            } else if !is_called && (checks.has_workflow || !is_listed) {
                Some("no workflow runs it as it stands")
            } else if !has_checker || shell_word(name) != *name {
                Some("`init` keeps only those for lint, types and doctests")
            } else {
                None
            };
            environments.push((name.clone(), why));
        }
        environments
    }
}

/// Removes the words that tox would fill in, but keeps the default of `{posargs:tests}`.
fn without_substitutions(command: &ShellCommand) -> ShellCommand {
    let mut plain = ShellCommand { words: Vec::new(), ..command.clone() };
    let text = command.words.join(" ").replace("{toxinidir}", ".").replace("{tox_root}", ".");
    let text = match text.split_once("{posargs:") {
        Some((before, after)) => format!("{before}{}", after.replacen('}', "", 1)),
        None => text.replace("{posargs}", "").replace("[]", ""),
    };
    for word in ShellCommand::split(&text).into_iter().flat_map(|command| command.words) {
        if !word.contains(['{', '}']) {
            plain.words.push(word);
        } else if !word.starts_with('-') {
            // The word was the value of the option before it.
            plain.words.pop_if(|option| option.starts_with('-') && !option.contains('='));
        }
    }
    plain
}

fn ini_sections(text: &str) -> IndexMap<String, ToxSection> {
    let mut sections: IndexMap<String, ToxSection> = IndexMap::new();
    let (mut section, mut key) = (String::new(), String::new());
    for line in text.replace("\\\n", " ").lines().filter(|line| !line.trim_start().starts_with(['#', ';'])) {
        let mut value = line;
        if let Some(name) = line.trim_end().strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
            section = name.to_owned();
            continue;
        } else if !line.starts_with(char::is_whitespace)
            && let Some((name, rest)) = line.split_once(['=', ':'])
        {
            (key, value) = (name.trim().to_owned(), rest);
        }
        let value = value.split(" #").next().unwrap_or_default().trim();
        if !value.is_empty() {
            sections.entry(section.clone()).or_default().entry(key.clone()).or_default().push(value.to_owned());
        }
    }
    sections
}

/// Gives the settings of the TOML form under the names that tox.ini has for them.
fn toml_sections(tox: &Value) -> IndexMap<String, ToxSection> {
    if let Some(text) = tox["legacy_tox_ini"].as_str() {
        return ini_sections(text);
    }
    let line = |item: &Value| match item.as_str() {
        Some(text) => text.to_owned(),
        None => {
            let quoted = |word: &str| if word.contains('{') { word.to_owned() } else { shell_word(word) };
            strings_in(item).into_iter().map(quoted).collect::<Vec<_>>().join(" ")
        }
    };
    let section = |table: &Value| -> ToxSection {
        let lists = table.as_object().into_iter().flatten();
        lists.map(|(key, list)| (key.clone(), list.as_array().into_iter().flatten().map(line).collect())).collect()
    };
    let mut sections =
        IndexMap::from([("tox".to_owned(), section(tox)), ("testenv".to_owned(), section(&tox["env_run_base"]))]);
    for (name, table) in tox["env"].as_object().into_iter().flatten() {
        sections.insert(format!("testenv:{name}"), section(table));
    }
    sections
}
