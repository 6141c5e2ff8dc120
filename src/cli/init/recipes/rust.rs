//! The recipe for Cargo.

use super::Recipe;
use crate::cli::init::own_checks::{OwnChecks, OwnStep, StepUse};
use crate::cli::init::project_files::ProjectFiles;
use crate::cli::init::script::{ShellCommand, without_options};
use crate::process::find_program;

const SEARCH_DEPTH: usize = 6;
/// These options ask for no more than the gates do anyway.
const IMPLIED: [&str; 7] = ["--workspace", "--all", "--locked", "--lib", "--bins", "--tests", "--doc"];

/// Each of these can make Cargo run something else in place of the tests, or nothing.
const PROTECTED: [&str; 9] = [
    ".cargo",
    ".config/nextest.toml",
    "rust-toolchain",
    "rust-toolchain.toml",
    "**/Cargo.toml#lib.harness",
    "**/Cargo.toml#lib.test",
    "**/Cargo.toml#lib.doctest",
    "**/Cargo.toml#bin.harness",
    "**/Cargo.toml#test.harness",
];

pub fn recipe(project: &ProjectFiles, checks: &mut OwnChecks) -> Option<Recipe> {
    if !project.has("Cargo.toml") {
        return None;
    }
    let locked = if project.has_lock("Cargo.lock", "Cargo.toml") { " --locked" } else { "" };
    // The project's first test command lends its features and variables to the gates with a report.
    let own = checks.runnable().map(|step| &step.command).find(|command| features_tested_by(command).is_some());
    let own = own.cloned().unwrap_or_default();
    let features: String = features_tested_by(&own).iter().flatten().map(|word| format!(" {word}")).collect();
    let cargo = |verb: &str| own.with_words(&[&format!("cargo {verb} --workspace{locked}{features}")]);

    let files = project.list(SEARCH_DEPTH);
    let mut recipe;
    if let Some(why) = why_not_nextest(project, &files) {
        recipe = Recipe::new("rust", "Rust, with `cargo test`");
        recipe.notes.push(format!("`cargo test` writes no report, so a lost test goes unnoticed; {why}"));
        recipe.add_tests(cargo("test"), None);
    } else {
        recipe = Recipe::new("rust", "Rust, with cargo-nextest");
        // Only a file of settings can make nextest write a report, so the gate writes one outside the project.
        let configure = r#"echo 'profile.default.junit.path = "junit.xml"' > "$TMPDIR/nextest.toml""#;
        let options = r#"--no-fail-fast --tool-config-file "paraph:$TMPDIR/nextest.toml""#;
        let command = format!("{configure} && {} {options}", cargo("nextest run"));
        recipe.add_tests(command, Some("target/nextest/default/junit.xml"));
        recipe.runner_setup.push("cargo install --locked cargo-nextest");
        // nextest does not run the examples in a library's documentation.
        if files.iter().any(|path| path.ends_with("src/lib.rs")) || project.toml("Cargo.toml")["lib"].is_object() {
            recipe.add_check("doctests", cargo("test --doc"));
        }
    }
    recipe.needs.push("cargo");
    recipe.setup.push(format!("cargo fetch{locked}"));
    recipe.protect(&PROTECTED);
    checks.offer(&mut recipe, |step| use_of(step, &own));
    Some(recipe)
}

fn why_not_nextest(project: &ProjectFiles, files: &[String]) -> Option<&'static str> {
    let has_own_harness = |path: &String| {
        let manifest = project.toml(path);
        let mut targets = manifest["test"].as_array().into_iter().flatten().chain([&manifest["lib"]]);
        targets.any(|target| target["harness"] == false)
    };
    if find_program("cargo-nextest").is_none() {
        Some("cargo-nextest would write one, but is not installed")
    } else if files.iter().filter(|path| path.ends_with("Cargo.toml")).any(has_own_harness) {
        Some("cargo-nextest cannot run a test with `harness = false`")
    } else if !files.iter().any(|path| path.ends_with(".rs") && project.text(path).contains("test]")) {
        Some("cargo-nextest would write one, but the project has no `#[test]`")
    } else {
        None
    }
}

/// Gives the options that choose features, if a command tests or builds and asks for nothing else.
fn features_of(command: &ShellCommand) -> Option<Vec<&str>> {
    let words = without_options(&command.essential_words(), &IMPLIED, &[]);
    let (["cargo", "test" | "build" | "check", options @ ..] | ["cargo", "nextest", "run", options @ ..]) = &words[..]
    else {
        return None;
    };
    without_options(options, &["--all-features"], &["--features", "-F"]).is_empty().then(|| options.to_vec())
}

fn features_tested_by(command: &ShellCommand) -> Option<Vec<&str>> {
    features_of(command).filter(|_| command.words.iter().any(|word| word == "test" || word == "nextest"))
}

fn use_of(step: &OwnStep, tested: &ShellCommand) -> StepUse {
    let command = &step.command;
    let is_like_tested = features_of(command) == Some(features_of(tested).unwrap_or_default());
    let words = command.essential_words();
    match words[..] {
        _ if is_like_tested && command.variables == tested.variables => StepUse::Covered,
        ["cargo", ..] if words.iter().any(|word| word.starts_with("--target") || word.starts_with('+')) => {
            StepUse::LeftOut("it needs another target or toolchain".to_owned())
        }
        ["cargo", verb @ ("test" | "build" | "check" | "doc"), ..] => StepUse::gate(&format!("cargo-{verb}"), command),
        ["cargo", "fmt", ..] if !words.contains(&"--check") => StepUse::Covered,
        ["cargo", "clippy", ..] if words.contains(&"--fix") => StepUse::Unknown,
        ["cargo", verb @ ("fmt" | "clippy" | "nextest"), ..] => {
            StepUse::gate_if_installed(&format!("cargo-{verb}"), verb, step)
        }
        _ => StepUse::Unknown,
    }
}
