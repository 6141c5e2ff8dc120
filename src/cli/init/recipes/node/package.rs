//! Turns the scripts of one package into gates.
//!
//! A script that leads to a known test runner is taken apart, so that the runner can be asked for a report. Any other
//! script is run as it is.

use std::collections::BTreeSet;

use regex::Regex;
use serde_json::Value;

use super::manager::PackageManager;
use super::runners::{self, REPORT};
use super::{CHECK_WORDS, rewrites};
use crate::base::shell_word;
use crate::cli::init::project_files::{ProjectFiles, keys_of};
use crate::cli::init::recipes::{GateDraft, Recipe, TESTS};
use crate::cli::init::script::ShellCommand;

/// These programs need no help to be found.
const SYSTEM_PROGRAMS: [&str; 8] = ["node", "npm", "npx", "pnpm", "yarn", "bun", "sh", "bash"];
/// These commands affect the ones after them, or make no sense as gates, so a script with one is not taken apart.
const BINDING_PROGRAMS: [&str; 9] = ["cd", "export", "set", ".", "source", "rm", "mkdir", "cp", "echo"];

pub struct NodePackage {
    /// The package's path from the project, which is empty for the root.
    directory: String,
    json: Value,
    manager: PackageManager,
    /// The scripts that some gate runs.
    scripts_run: BTreeSet<String>,
}

/// Gives the name of the script that a command runs, if it passes no argument to it.
pub fn script_called_by<'a>(words: &[&'a str]) -> Option<&'a str> {
    let mut words = words.to_vec();
    words.retain(|word| !["-s", "--silent", "--if-present"].contains(word));
    match words[..] {
        ["npm" | "pnpm" | "yarn" | "bun", "run" | "run-script", name] | ["node", "--run", name] => Some(name),
        ["npm", "test" | "t"] => Some("test"),
        ["pnpm" | "yarn", name] => Some(name),
        _ => None,
    }
}

impl NodePackage {
    pub fn read(project: &ProjectFiles, directory: &str, manager: PackageManager) -> Self {
        let json = project.json(&format!("./{directory}/package.json"));
        Self { directory: directory.to_owned(), json, manager, scripts_run: BTreeSet::new() }
    }

    /// Gives the text of a script. The one that `npm init` writes counts as none.
    pub fn script(&self, name: &str) -> Option<&str> {
        self.json["scripts"][name]
            .as_str()
            .filter(|text| !text.contains("no test specified") && !text.trim().is_empty())
    }

    fn dependencies(&self) -> Vec<&str> {
        [keys_of(&self.json["dependencies"]), keys_of(&self.json["devDependencies"])].concat()
    }

    pub fn has_dependencies(&self) -> bool {
        !self.dependencies().is_empty()
    }

    pub fn has_runner(&self) -> bool {
        runners::among(&self.dependencies()).is_some()
    }

    /// Tells whether a script exists and, by its name and its options, judges the code without editing it.
    pub fn is_check(&self, name: &str) -> bool {
        let words: Vec<&str> = name.split([':', '-', '_']).collect();
        let commands = self.commands_under(name);
        words.iter().any(|word| CHECK_WORDS.contains(word))
            && !words.iter().any(|word| ["fix", "watch", "e2e", "browser", "docs", "docker"].contains(word))
            && !commands.is_empty()
            && !commands.iter().any(|command| rewrites(&command.words()))
    }

    pub fn mark_as_run(&mut self, name: &str) {
        self.scripts_run.insert(name.to_owned());
    }

    pub fn runs(&self, name: &str) -> bool {
        self.scripts_run.contains(name)
    }

    /// Tells whether a script that a gate runs has this command, with at least these words.
    pub fn runs_command(&self, words: &[&str]) -> bool {
        let mut commands = self.scripts_run.iter().flat_map(|name| self.commands_of(name));
        commands.any(|command| {
            let own = command.words();
            own.first() == words.first() && words.iter().all(|word| own.contains(word))
        })
    }

    /// Lists the commands of a script, with a call of each of its hooks, and with `run-s a b` written out as calls.
    fn commands_of(&self, name: &str) -> Vec<ShellCommand> {
        let call = |name: &str| ShellCommand::split(&self.manager.run_script(name));
        let hook = |prefix: &str| {
            let hook = format!("{prefix}{name}");
            if self.script(&hook).is_some() { call(&hook) } else { Vec::new() }
        };
        let mut commands = hook("pre");
        for command in ShellCommand::split(self.script(name).unwrap_or_default()) {
            match command.words()[..] {
                ["run-s" | "run-p" | "npm-run-all", ref names @ ..]
                    if command.variables.is_empty() && names.iter().all(|name| self.script(name).is_some()) =>
                {
                    commands.extend(names.iter().flat_map(|name| call(name)));
                }
                ["pnpm", "run", pattern]
                    if command.variables.is_empty()
                        && let Some(names) = self.scripts_matching(pattern) =>
                {
                    commands.extend(names.into_iter().flat_map(call));
                }
                _ => commands.push(command),
            }
        }
        commands.extend(hook("post"));
        commands
    }

    /// Lists the scripts that pnpm runs for a pattern between slashes, such as `/^test:/`.
    fn scripts_matching(&self, pattern: &str) -> Option<Vec<&str>> {
        let pattern = Regex::new(pattern.trim_matches(['"', '\'']).strip_prefix('/')?.strip_suffix('/')?).ok()?;
        Some(keys_of(&self.json["scripts"]).into_iter().filter(|name| pattern.is_match(name)).collect())
    }

    fn callee(&self, command: &ShellCommand) -> Option<String> {
        script_called_by(&command.words()).filter(|name| self.script(name).is_some()).map(str::to_owned)
    }

    /// Lists a script and all that it calls, however indirectly.
    fn scripts_under(&self, name: &str) -> Vec<String> {
        let mut names = vec![name.to_owned()];
        let mut next = 0;
        while let Some(commands) = names.get(next).map(|name| self.commands_of(name)) {
            for callee in commands.iter().filter_map(|command| self.callee(command)) {
                if !names.contains(&callee) {
                    names.push(callee);
                }
            }
            next += 1;
        }
        names
    }

    fn commands_under(&self, name: &str) -> Vec<ShellCommand> {
        self.scripts_under(name).iter().flat_map(|name| self.commands_of(name)).collect()
    }

    /// Adds the gates that do what a script does, unless there are such gates already.
    pub fn add_script(&mut self, name: &str, recipe: &mut Recipe) {
        if self.script(name).is_none() || !self.scripts_run.insert(name.to_owned()) {
            return;
        }
        let all = self.commands_under(name);
        for command in &all {
            recipe.protect_settings_for(&command.to_string());
        }
        let commands = self.commands_of(name);
        let stands_alone = |command: &ShellCommand| {
            !command.is_compound
                && !command.to_string().contains("$npm_")
                && command.words.first().is_some_and(|program| !BINDING_PROGRAMS.contains(&program.as_str()))
        };
        if !commands.iter().all(stands_alone) || !all.iter().any(|command| runners::in_command(command).is_some()) {
            self.scripts_run.extend(self.scripts_under(name));
            let gate = if name == "test" { TESTS } else { name };
            self.add_gate(gate, self.manager.run_script(name), false, recipe);
            return;
        }
        for command in commands {
            match self.callee(&command) {
                Some(callee) if command.variables.is_empty() => self.add_script(&callee, recipe),
                _ => self.add_command(&command, recipe),
            }
        }
    }

    /// Adds the tests of a package that has no test script. Without a runner of its own, it gets Node's.
    pub fn add_default_runner(&self, recipe: &mut Recipe) {
        for command in ShellCommand::split(runners::among(&self.dependencies()).unwrap_or("node --test")) {
            self.add_command(&command, recipe);
        }
    }

    fn add_command(&self, command: &ShellCommand, recipe: &mut Recipe) {
        let program = command.words.first().map_or("", String::as_str);
        let mut found = command.clone();
        if self.dependencies().contains(&program) || runners::among(&[program]).is_some() {
            found.words.insert(0, self.manager.run_program().to_owned());
        } else if !SYSTEM_PROGRAMS.contains(&program) && !program.contains('/') {
            // npx would download any package of that name if the program were not a dependency's.
            let of_root = format!("$PWD/{}node_modules/.bin:", self.path_to_project());
            let of_root = if self.directory.is_empty() { "" } else { &of_root };
            found.variables.insert(0, format!(r#"PATH="$PWD/node_modules/.bin:{of_root}$PATH""#));
        }
        match runners::in_command(command) {
            Some(runner) => {
                let command = runner.with_report(&found, &self.dependencies(), &self.path_to_project(), recipe);
                self.add_gate(TESTS, command, true, recipe);
            }
            None => self.add_gate(program.rsplit('/').next().unwrap_or_default(), found.to_string(), false, recipe),
        }
    }

    fn path_to_project(&self) -> String {
        if self.directory.is_empty() { "./".to_owned() } else { "../".repeat(self.directory.split('/').count()) }
    }

    fn add_gate(&self, name: &str, command: String, has_report: bool, recipe: &mut Recipe) {
        let mut gate = GateDraft { name: name.to_owned(), command, junit: has_report.then(|| REPORT.to_owned()) };
        if let Some(folder) = self.directory.rsplit('/').next().filter(|folder| !folder.is_empty()) {
            gate.name = format!("{folder}-{name}");
            gate.command = format!("cd {} && {}", shell_word(&self.directory), gate.command);
            gate.junit = gate.junit.map(|report| format!("{}/{report}", self.directory));
        }
        recipe.add_gate(gate);
    }
}
