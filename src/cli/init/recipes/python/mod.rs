//! The recipe for Python: pytest with the project's own arguments, and the checkers that the project runs.

mod environment;
mod tox;

use super::{Recipe, make};
use crate::cli::init::own_checks::{OwnChecks, OwnStep, StepUse};
use crate::cli::init::project_files::ProjectFiles;
use crate::cli::init::script::{ShellCommand, without_options};
use environment::PythonEnvironment;
use tox::ToxSettings;

/// These programs judge code without editing it.
const CHECKERS: [&str; 10] =
    ["mypy", "pyright", "basedpyright", "ty", "pyrefly", "flake8", "pylint", "pycodestyle", "pydocstyle", "codespell"];
/// These options of `uv run` take a value.
const UV_OPTIONS: [&str; 7] = ["--group", "--only-group", "--extra", "--with", "--python", "-p", "--package"];

pub fn recipe(project: &ProjectFiles, checks: &mut OwnChecks) -> Option<Recipe> {
    if !is_python(project) {
        return None;
    }
    let tox = ToxSettings::read(project);
    let of_workflow = checks.runnable().map(|step| &step.command).find(|command| pytest_arguments(command).is_some());
    let own = of_workflow.or(tox.pytest.as_ref()).cloned().unwrap_or_default();
    let mut environment = PythonEnvironment::of(project, checks, &tox);

    let mut recipe = Recipe::new("python", "");
    let (command, junit) = test_command(project, &own, &mut environment);
    recipe.add_tests(command, junit);
    for (name, why) in tox.other_environments(checks) {
        match why {
            None if environment.provide("tox") => {
                // A linter in a later gate would read tox's environments if they were in the worktree.
                recipe.add_check(&name, format!("{} --workdir ~/.tox -e {name}", environment.program("tox")));
                recipe.protect_settings_for(&tox.commands_of(&name));
            }
            _ => checks.leave_out(format!("tox's environment `{name}`"), why.unwrap_or("tox is not a dependency")),
        }
    }
    checks.offer(&mut recipe, |step| use_of(step, &own, &tox, &mut environment));
    environment.set_up(&mut recipe);
    Some(recipe)
}

/// Other languages' projects often have a script or a manual in Python, so settings or tests are asked for as well.
fn is_python(project: &ProjectFiles) -> bool {
    let is_test = |path: &String| {
        let name = path.strip_prefix("tests/").unwrap_or(path);
        name.starts_with("test_") && name.ends_with(".py")
    };
    let has_code = || project.list(3).iter().any(|path| path.ends_with(".py"));
    let is_another_language = project.has_any(&["Cargo.toml", "package.json", "go.mod", "CMakeLists.txt"]);
    project.has_any(&["setup.py", "pytest.ini", "tox.ini"])
        || project.list(2).iter().any(is_test)
        || (project.has("pyproject.toml") && (!is_another_language || has_code()))
        || (project.has("requirements.txt") && !is_another_language)
}

/// Writes the command that runs the tests, and gives the report that it leaves.
fn test_command(
    project: &ProjectFiles,
    own: &ShellCommand,
    environment: &mut PythonEnvironment,
) -> (String, Option<&'static str>) {
    if project.has("manage.py") && own.words.is_empty() && !environment.declares("pytest") {
        return (format!("{} manage.py test", environment.program("python")), None);
    }
    let mut arguments = pytest_arguments(own).unwrap_or_default();
    if arguments.is_empty() {
        // pytest does not look into files of these names by itself.
        let has_others = project.has("tests") || project.has("test");
        arguments.extend(["test.py", "tests.py"].into_iter().filter(|name| project.has(name) && !has_others));
    }
    environment.add_to_any("pytest");
    let settings = ["pyproject.toml", "setup.cfg", "tox.ini", "pytest.ini"].map(|name| project.text(name)).concat();
    if arguments.iter().any(|word| word.starts_with("--cov")) || settings.contains("--cov") {
        environment.add_to_any("pytest-cov");
    }
    // The worktree's own code must come before any copy that is installed.
    let path = if project.has("src") { "PYTHONPATH=src:." } else { "PYTHONPATH=." };
    let report = ["--continue-on-collection-errors", "--junitxml=report.xml"];
    let command = own.with_words(&[&[environment.program("pytest").as_str()], &arguments[..], &report].concat());
    (format!("{path} {command}"), Some("report.xml"))
}

/// Gives a command's words from the tool that it runs, without `uv run`, `python -m` and the like.
fn unwrapped(command: &ShellCommand) -> Vec<&str> {
    let words = command.essential_words();
    let mut rest = &words[..];
    loop {
        rest = match rest {
            ["uv" | "poetry" | "pdm" | "pipenv" | "coverage", "run", tail @ ..] => tail,
            ["python" | "python3", "-m" | "-Im", tail @ ..] => tail,
            [option, _, tail @ ..] if UV_OPTIONS.contains(option) && !rest[1].starts_with('-') => tail,
            [option, tail @ ..] if option.starts_with('-') => tail,
            _ => return rest.to_vec(),
        };
    }
}

/// Gives the arguments of a command that runs pytest, without those that cut the run short or choose a report.
fn pytest_arguments(command: &ShellCommand) -> Option<Vec<&str>> {
    let words = unwrapped(command);
    let ["pytest" | "py.test", arguments @ ..] = &words[..] else { return None };
    Some(without_options(
        arguments,
        &["-x", "--exitfirst"],
        &["--maxfail", "--junitxml", "--junit-xml", "--cov-report"],
    ))
}

fn use_of(step: &OwnStep, tested: &ShellCommand, tox: &ToxSettings, environment: &mut PythonEnvironment) -> StepUse {
    let command = &step.command;
    let words = unwrapped(command);
    let only_checks = words.iter().any(|word| ["--check", "--check-only", "--diff"].contains(word));
    let is_like_tested = pytest_arguments(command) == Some(pytest_arguments(tested).unwrap_or_default());
    let tool = match words[..] {
        _ if is_like_tested && command.variables == tested.variables => return StepUse::Covered,
        // Each of tox's environments has been made a gate, or named.
        ["tox", ..] if tox.pytest.is_some() => return StepUse::Covered,
        ["uv", "lock", "--check" | "--locked"] if environment.is_locked() => return StepUse::Covered,
        ["make", ..] if make::is_check(step) => {
            return StepUse::gate(&make::gate_name(step), format!("{}{command}", environment.path_setting()));
        }
        ["unittest" | "doctest", ..] => {
            let python = environment.program("python");
            return StepUse::gate(words[0], command.with_words(&[&[python.as_str(), "-m"], &words[..]].concat()));
        }
        ["ruff", "format", ..] | ["black" | "isort", ..] if !only_checks => return StepUse::Covered,
        ["ruff", ..] if words.contains(&"--fix") => return StepUse::Unknown,
        [tool @ ("ruff" | "black" | "isort" | "pytest"), ..] => tool,
        [tool, ..] if CHECKERS.contains(&tool) => tool,
        _ => return StepUse::Unknown,
    };
    if step.can_run() && !environment.provide(tool) {
        return StepUse::LeftOut(format!("{tool} is not a dependency"));
    }
    let program = environment.program(tool);
    StepUse::gate(tool, command.with_words(&[&[program.as_str()], &words[1..]].concat()))
}
