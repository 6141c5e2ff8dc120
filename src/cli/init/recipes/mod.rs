//! Recognises a project by its files, and knows how to set it up, check it, and get a test report from it.

mod cmake;
mod dotnet;
mod go;
mod jvm;
pub mod make;
mod node;
mod python;
mod rust;
mod settings;

use super::own_checks::{Omission, OwnChecks};
use super::project_files::ProjectFiles;

/// The name of the gate that runs a recipe's tests.
pub const TESTS: &str = "tests";

/// A directory with one of these files is a project of its own.
pub const PROJECT_FILES: [&str; 8] = [
    "Cargo.toml",
    "pyproject.toml",
    "setup.py",
    "package.json",
    "go.mod",
    "pom.xml",
    "build.gradle",
    "build.gradle.kts",
];

/// How one language's part of a project is set up and checked.
#[derive(Default)]
pub struct Recipe {
    /// This names the gates in a project that has several languages.
    pub language: &'static str,
    /// What `init` tells the user that it found.
    pub description: String,
    /// The programs that must be on PATH.
    pub needs: Vec<&'static str>,
    pub setup: Vec<String>,
    pub gates: Vec<GateDraft>,
    /// The files and keys that decide how the gates run, which an agent must therefore leave alone.
    pub protect: Vec<String>,
    /// The commands that install what a hosted GitHub runner lacks.
    pub runner_setup: Vec<&'static str>,
    /// What the user should know about these gates, in one line each.
    pub notes: Vec<String>,
}

pub struct GateDraft {
    pub name: String,
    pub command: String,
    /// The glob of the JUnit reports that `command` writes, if it writes any.
    pub junit: Option<String>,
}

impl Recipe {
    fn new(language: &'static str, description: &str) -> Self {
        Self { language, description: description.to_owned(), ..Self::default() }
    }

    fn add_tests(&mut self, command: String, junit: Option<&str>) {
        self.add_gate(GateDraft { name: TESTS.to_owned(), command, junit: junit.map(str::to_owned) });
    }

    /// Adds a gate that has no report.
    pub fn add_check(&mut self, name: &str, command: String) {
        self.add_gate(GateDraft { name: name.to_owned(), command, junit: None });
    }

    fn add_gate(&mut self, gate: GateDraft) {
        if !self.has_command(&gate.command) {
            self.protect_settings_for(&gate.command);
            self.gates.push(gate);
        }
    }

    pub fn has_command(&self, command: &str) -> bool {
        self.gates.iter().any(|gate| gate.command == command)
    }

    fn protect(&mut self, entries: &[&str]) {
        self.protect.extend(entries.iter().map(|entry| (*entry).to_owned()));
    }

    /// Protects the settings of each tool that a script names.
    fn protect_settings_for(&mut self, script: &str) {
        self.protect(&settings::of_tools_in(script));
    }
}

/// Gives a recipe for each language that the project is in, and lists the project's own checks that they leave out.
pub fn detect(project: &ProjectFiles) -> (Vec<Recipe>, Vec<Omission>) {
    let mut checks = OwnChecks::read(project);
    let mut recipes = Vec::new();
    for recipe in [rust::recipe, python::recipe, node::recipe, go::recipe, jvm::maven, jvm::gradle, dotnet::recipe] {
        recipes.extend(recipe(project, &mut checks));
    }
    recipes.extend(cmake::recipe(project, &mut checks));
    make::add_gates(project, &mut checks, &mut recipes);
    (recipes, checks.into_omissions())
}
