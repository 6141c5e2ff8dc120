//! What a project checks today: the commands of its workflows or, if it has none, of its Makefile.
//!
//! Each recipe takes the steps that it understands. Whatever remains is named as left out, unless it is known to
//! check nothing.

use std::fmt;

use super::project_files::ProjectFiles;
use super::recipes::{Recipe, make};
use super::script::ShellCommand;
use super::workflows;
use crate::report::text::{headline, sanitize};

const COMMAND_CHARACTERS: usize = 100;
const UNKNOWN: &str = "`init` does not know how to make a gate of it";

/// These files describe checks in a form that `init` does not read.
const UNREAD_FILES: [&str; 8] = [
    ".travis.yml",
    ".gitlab-ci.yml",
    ".circleci/config.yml",
    "azure-pipelines.yml",
    "bitbucket-pipelines.yml",
    "Jenkinsfile",
    ".pre-commit-config.yaml",
    "noxfile.py",
];

/// These programs prepare a machine or pass results on.
const CHORES: [&str; 36] = [
    ".",
    "apt",
    "apt-get",
    "brew",
    "cat",
    "cd",
    "chmod",
    "choco",
    "codecov",
    "corepack",
    "coveralls",
    "cp",
    "curl",
    "echo",
    "env",
    "exit",
    "export",
    "gh",
    "ln",
    "ls",
    "mkdir",
    "mv",
    "nvm",
    "popd",
    "printf",
    "pushd",
    "pwd",
    "rm",
    "rustup",
    "set",
    "source",
    "sudo",
    "tar",
    "touch",
    "wget",
    "which",
];
/// So does any program with one of these as its first argument.
const CHORE_ARGUMENTS: [&str; 20] = [
    "--version",
    "-V",
    "add",
    "cache",
    "ci",
    "clean",
    "config",
    "download",
    "env",
    "fetch",
    "get",
    "i",
    "install",
    "list",
    "ls",
    "restore",
    "rm",
    "sync",
    "venv",
    "version",
];

/// One command that the project runs to check itself, or to prepare for that.
#[derive(Clone)]
pub struct OwnStep {
    pub command: ShellCommand,
    /// The file that it is written in.
    pub source: String,
    /// The workflow's job that it belongs to.
    pub job: String,
    /// Why it cannot be run as it stands, outside its workflow.
    pub obstacle: Option<&'static str>,
}

impl OwnStep {
    /// Tells whether the step's words are all that there is to know about it.
    pub fn is_literal(&self) -> bool {
        !self.command.is_compound && !self.command.to_string().contains('$')
    }

    pub fn can_run(&self) -> bool {
        self.is_literal() && self.obstacle.is_none()
    }
}

/// What a recipe makes of a step.
pub enum StepUse {
    /// It is not this recipe's business.
    Unknown,
    /// The recipe's gates check the same, or it checks nothing.
    Covered,
    Gate {
        name: String,
        command: String,
    },
    LeftOut(String),
}

impl StepUse {
    pub fn gate(name: &str, command: impl ToString) -> Self {
        Self::Gate { name: name.to_owned(), command: command.to_string() }
    }

    /// Keeps a step as it is, if the program that it needs is installed.
    pub fn gate_if_installed(program: &str, name: &str, step: &OwnStep) -> Self {
        match crate::process::find_program(program) {
            Some(_) => Self::gate(name, &step.command),
            None => Self::LeftOut(format!("`{program}` is not installed")),
        }
    }
}

/// A check of the project's that no gate makes.
#[derive(PartialEq)]
pub struct Omission {
    what: String,
    why: String,
}

impl fmt::Display for Omission {
    /// Writes one line, which is safe on a terminal and in a YAML comment.
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let line = format!("{}: {}", self.what, self.why).replace(['\n', '\u{fffe}', '\u{ffff}'], " ");
        out.write_str(&sanitize(&line))
    }
}

#[derive(Default)]
pub struct OwnChecks {
    /// The steps that no recipe has taken yet.
    pub steps: Vec<OwnStep>,
    /// This is true if a workflow has commands, which then say what the project insists on.
    pub has_workflow: bool,
    omissions: Vec<Omission>,
}

impl OwnChecks {
    pub fn read(project: &ProjectFiles) -> Self {
        let mut checks = Self::default();
        workflows::read(project.checkout, &mut checks);
        checks.has_workflow = !checks.steps.is_empty();
        make::add_targets(project, &mut checks);
        for name in UNREAD_FILES.into_iter().filter(|name| project.has(name)) {
            checks.leave_out(format!("the checks in {name}"), "`init` does not read that file");
        }
        checks
    }

    pub fn leave_out(&mut self, what: impl Into<String>, why: &str) {
        let omission = Omission { what: what.into(), why: why.to_owned() };
        if !self.omissions.contains(&omission) {
            self.omissions.push(omission);
        }
    }

    fn leave_out_step(&mut self, step: &OwnStep, why: &str) {
        let command = format!("`{}` in ", headline(&step.command.to_string(), COMMAND_CHARACTERS));
        if !self.omissions.iter().any(|known| known.what.starts_with(&command)) {
            self.leave_out(command + &step.source, why);
        }
    }

    /// Lists the steps that could be run as they stand.
    pub fn runnable(&self) -> impl Iterator<Item = &OwnStep> {
        self.steps.iter().filter(|step| step.can_run())
    }

    /// Asks what each step is to a recipe, and adds those that are to be gates.
    pub fn offer(&mut self, recipe: &mut Recipe, mut use_of: impl FnMut(&OwnStep) -> StepUse) {
        for step in std::mem::take(&mut self.steps) {
            let is_here = step.obstacle != Some(workflows::IN_OTHER_FOLDER);
            match if step.is_literal() && is_here { use_of(&step) } else { StepUse::Unknown } {
                StepUse::Unknown => self.steps.push(step),
                StepUse::Covered => {}
                StepUse::Gate { command, .. } if recipe.has_command(&command) => {}
                StepUse::Gate { name, command } => match step.obstacle {
                    None => recipe.add_check(&name, command),
                    Some(obstacle) => self.leave_out_step(&step, obstacle),
                },
                StepUse::LeftOut(why) => self.leave_out_step(&step, &why),
            }
        }
    }

    /// Lists all that was left out, together with the steps that no recipe took.
    pub fn into_omissions(mut self) -> Vec<Omission> {
        for step in std::mem::take(&mut self.steps).iter().filter(|step| !is_chore(&step.command)) {
            let has_variable = step.command.to_string().contains('$');
            let why = if has_variable { "it depends on a variable" } else { step.obstacle.unwrap_or(UNKNOWN) };
            self.leave_out_step(step, why);
        }
        self.omissions
    }
}

fn is_chore(command: &ShellCommand) -> bool {
    // What follows a pipe or a semicolon may be a check, whatever comes before it.
    let continues = command.words.iter().any(|word| word == "|" || word.ends_with(';'));
    let words = command.words();
    let words = match words.as_slice() {
        ["python" | "python3", "-m" | "-Im", rest @ ..] => rest,
        all => all,
    };
    match words {
        [] | ["uv", "pip" | "python" | "tool", "install", ..] | ["go", "mod", "download", ..] => true,
        ["coverage", "xml" | "html" | "lcov" | "json" | "combine" | "erase", ..] => true,
        ["git", verb, ..] => !["diff", "diff-index", "status", "grep"].contains(verb),
        ["echo" | "curl" | "wget", ..] => true,
        [.., ">>", file] if file.contains("GITHUB_") => true,
        [program, ..] if CHORES.contains(program) => !continues,
        ["make" | "mvn" | "./mvnw" | "gradle" | "./gradlew", ..] => false,
        [_, argument, ..] => CHORE_ARGUMENTS.contains(argument) && !continues,
        _ => false,
    }
}
