//! Finds an editable install of a Python project, with which gates would test the user's checkout and not a worktree.

use std::fs;
use std::path::{Path, PathBuf};

use super::{Diagnosis, paths_in};
use crate::git::Checkout;
use crate::plan::Policy;
use crate::process::find_program;

/// A command with one of these words brings its own environment, or puts the worktree's code first.
const SIGNS_OF_OWN_ENVIRONMENT: [&str; 5] = [".venv", "uv run", "poetry run", "tox", "PYTHONPATH"];
const PYTHON_PROGRAMS: [&str; 3] = ["python", "python3", "pytest"];
const FIX: &str = "install the project in each worktree: \
    `setup: python3 -m venv .venv && .venv/bin/pip install -e . pytest`,\n\
    and call `.venv/bin/pytest` in the gate; or put `PYTHONPATH=src` before the gate's command";

pub fn check(checkout: &Checkout, policy: &Policy, diagnosis: &mut Diagnosis) {
    if policy.gates.values().any(|gate| uses_python_on_path(&gate.command, checkout))
        && let Some(link) = installed_files().into_iter().find(|path| links_into(path, &checkout.root))
    {
        let problem = format!(
            "{} is an editable install that points at your checkout, so gates would not test an agent's code",
            link.display()
        );
        diagnosis.problem(&problem, FIX);
    }
}

fn uses_python_on_path(command: &str, checkout: &Checkout) -> bool {
    let uses_python =
        command.contains("python") || command.contains("pytest") || checkout.project().join("pyproject.toml").exists();
    uses_python && !SIGNS_OF_OWN_ENVIRONMENT.iter().any(|sign| command.contains(sign))
}

/// Lists what is in `PREFIX/lib/*/site-packages`, for each Python program that PATH has in some `PREFIX/bin`.
fn installed_files() -> Vec<PathBuf> {
    let mut files = Vec::new();
    for program in PYTHON_PROGRAMS.into_iter().filter_map(find_program) {
        let Some(prefix) = program.parent().and_then(Path::parent) else { continue };
        for version in paths_in(&prefix.join("lib")) {
            files.extend(paths_in(&version.join("site-packages")));
        }
    }
    files
}

/// Tells whether an installed file sends imports to sources under `root`.
fn links_into(file: &Path, root: &Path) -> bool {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    if !(name.ends_with(".pth") || name.ends_with(".egg-link") || name.starts_with("__editable__")) {
        return false;
    }
    let Ok(text) = fs::read_to_string(file) else { return false };
    // A virtual environment may itself be inside the checkout, so a path into it does not count.
    text.split(['\'', '"', '\n']).any(|word| Path::new(word).starts_with(root) && !word.contains("site-packages"))
}
