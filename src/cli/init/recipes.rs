//! Recognises a project by its files, and knows how to set it up and get a test report from it.

use std::fs;
use std::path::Path;

use serde_json::Value;

use crate::process::find_program;

/// How one language's part of a project is set up and tested.
#[derive(Default)]
pub struct Recipe {
    /// This names the gate in a project that has several languages.
    pub language: &'static str,
    /// What `init` tells the user that it found.
    pub description: String,
    pub setup: Option<String>,
    pub command: String,
    /// The glob of the JUnit reports that `command` writes, if it writes any.
    pub junit: Option<&'static str>,
    /// The files that decide how tests are run, which an agent must therefore leave alone.
    pub protect: &'static [&'static str],
    /// The command that installs what a hosted GitHub runner lacks.
    pub runner_setup: Option<&'static str>,
}

/// A directory with one of these files is a project of its own.
const PROJECT_FILES: [&str; 8] = [
    "Cargo.toml",
    "pyproject.toml",
    "setup.py",
    "package.json",
    "go.mod",
    "pom.xml",
    "build.gradle",
    "build.gradle.kts",
];

struct ProjectDirectory<'a>(&'a Path);

impl ProjectDirectory<'_> {
    fn has(&self, name: &str) -> bool {
        self.0.join(name).exists()
    }

    fn has_any(&self, names: &[&str]) -> bool {
        names.iter().any(|name| self.has(name))
    }

    /// Reads a file without its byte order mark. One that cannot be read counts as empty.
    fn text(&self, name: &str) -> String {
        let bytes = fs::read(self.0.join(name)).unwrap_or_default();
        String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').to_owned()
    }
}

pub fn has_project_file(directory: &Path) -> bool {
    ProjectDirectory(directory).has_any(&PROJECT_FILES)
}

/// Gives a recipe for each language that a directory has a project in.
pub fn detect(directory: &Path) -> Vec<Recipe> {
    [rust, python, node, go, maven, gradle].iter().filter_map(|recipe| recipe(&ProjectDirectory(directory))).collect()
}

fn rust(project: &ProjectDirectory) -> Option<Recipe> {
    if !project.has("Cargo.toml") {
        return None;
    }
    let mut recipe = Recipe {
        language: "rust",
        setup: Some("cargo fetch".to_owned()),
        protect: &[".cargo", ".config/nextest.toml", "rust-toolchain", "rust-toolchain.toml"],
        ..Recipe::default()
    };
    if find_program("cargo-nextest").is_some() {
        // Only a file of settings can make nextest write a report, so the gate writes one outside the project.
        let configure = r#"echo 'profile.default.junit.path = "junit.xml"' > "$TMPDIR/nextest.toml""#;
        let test = r#"cargo nextest run --workspace --no-fail-fast --tool-config-file "paraph:$TMPDIR/nextest.toml""#;
        recipe.description = "Rust, with cargo-nextest".to_owned();
        recipe.command = format!("{configure} && {test}");
        recipe.junit = Some("target/nextest/default/junit.xml");
        recipe.runner_setup = Some("cargo install --locked cargo-nextest");
    } else {
        let locked = if project.has("Cargo.lock") { " --locked" } else { "" };
        recipe.description =
            "Rust, with `cargo test`, which writes no report; with cargo-nextest, lost tests would be noticed"
                .to_owned();
        recipe.command = format!("cargo test --workspace{locked}");
    }
    Some(recipe)
}

fn python(project: &ProjectDirectory) -> Option<Recipe> {
    let is_python = project.has_any(&["pyproject.toml", "setup.py", "requirements.txt", "pytest.ini", "tox.ini"])
        || has_python_tests(project.0)
        || has_python_tests(&project.0.join("tests"));
    if !is_python {
        return None;
    }
    let mut recipe = Recipe {
        language: "python",
        junit: Some("report.xml"),
        protect: &["**/conftest.py", "**/sitecustomize.py", "pytest.ini", "tox.ini", "setup.cfg"],
        ..Recipe::default()
    };
    let requirements = pip_requirements(project);
    let pytest = if project.has("uv.lock") {
        recipe.description = "Python, with uv".to_owned();
        recipe.setup = Some("uv sync --frozen".to_owned());
        recipe.runner_setup = Some("pipx install uv");
        "uv run --frozen --with pytest pytest"
    } else if requirements.is_empty() && find_program("pytest").is_some() {
        recipe.description = "Python, with the installed pytest".to_owned();
        recipe.runner_setup = Some("pipx install pytest");
        "pytest"
    } else {
        let setup = format!("python3 -m venv .venv && .venv/bin/pip install --quiet pytest {}", requirements.join(" "));
        recipe.description = "Python, with pytest in a virtual environment".to_owned();
        recipe.setup = Some(setup.trim_end().to_owned());
        ".venv/bin/pytest"
    };
    // The worktree's own code must come before any copy that is installed.
    let path = if project.has("src") { "PYTHONPATH=src:." } else { "PYTHONPATH=." };
    recipe.command = format!("{path} {pytest} --continue-on-collection-errors --junitxml=report.xml");
    Some(recipe)
}

fn has_python_tests(directory: &Path) -> bool {
    let Ok(entries) = fs::read_dir(directory) else { return false };
    entries.flatten().any(|entry| {
        let name = entry.file_name().display().to_string();
        name.starts_with("test_") && name.ends_with(".py")
    })
}

/// Lists the arguments with which `pip install` gets what the project and its tests need.
fn pip_requirements(project: &ProjectDirectory) -> Vec<String> {
    let mut requirements = Vec::new();
    for name in ["requirements.txt", "requirements-dev.txt", "requirements-test.txt"] {
        if project.has(name) {
            requirements.push(format!("-r {name}"));
        }
    }
    let pyproject = project.text("pyproject.toml");
    let has_dependencies = pyproject.replace("dependencies = []", "").contains("dependencies");
    if project.has("setup.py") || has_dependencies {
        match ["test", "tests", "dev"].into_iter().find(|extra| pyproject.contains(&format!("\n{extra} = ["))) {
            Some(extra) => requirements.push(format!("-e '.[{extra}]'")),
            None => requirements.push("-e .".to_owned()),
        }
    }
    requirements
}

fn node(project: &ProjectDirectory) -> Option<Recipe> {
    if !project.has("package.json") {
        return None;
    }
    let package: Value = serde_json::from_str(&project.text("package.json")).unwrap_or_default();
    let dependencies = node_dependencies(&package);
    let mut recipe = Recipe {
        language: "node",
        setup: node_install_command(project, &dependencies).map(str::to_owned),
        junit: Some("junit.xml"),
        protect: &[".npmrc", "jest.config.*", "vitest.config.*", ".mocharc.*"],
        runner_setup: project.has("pnpm-lock.yaml").then_some("npm install --global pnpm"),
        ..Recipe::default()
    };
    if dependencies.contains(&"vitest") {
        recipe.description = "Node, with Vitest".to_owned();
        recipe.command = "npx vitest run --reporter=default --reporter=junit --outputFile.junit=junit.xml".to_owned();
    } else if dependencies.contains(&"jest") {
        if !dependencies.contains(&"jest-junit")
            && let Some(setup) = &mut recipe.setup
        {
            *setup += " && npm install --no-save --no-package-lock jest-junit";
        }
        let settings = "JEST_JUNIT_ADD_FILE_ATTRIBUTE=true JEST_JUNIT_REPORT_TEST_SUITE_ERRORS=true";
        recipe.description = "Node, with Jest".to_owned();
        recipe.command = format!("{settings} npx jest --ci --reporters=default --reporters=jest-junit");
    } else if dependencies.contains(&"mocha") {
        recipe.description = "Node, with Mocha".to_owned();
        recipe.command = "npx mocha --reporter xunit --reporter-option output=junit.xml".to_owned();
    } else if let Some(arguments) = node_test_arguments(&package) {
        recipe.description = "Node, with its own test runner".to_owned();
        recipe.command = format!("node --test --test-reporter=junit --test-reporter-destination=junit.xml{arguments}");
    } else {
        recipe.description = "Node, with `npm test`, which writes no report that paraph knows of".to_owned();
        recipe.command = "npm test".to_owned();
        recipe.junit = None;
        recipe.protect = &["package.json", ".npmrc"];
        recipe.runner_setup = None;
    }
    Some(recipe)
}

fn node_dependencies(package: &Value) -> Vec<&str> {
    let mut names = Vec::new();
    for list in ["dependencies", "devDependencies"] {
        if let Some(packages) = package[list].as_object() {
            names.extend(packages.keys().map(String::as_str));
        }
    }
    names
}

fn node_install_command(project: &ProjectDirectory, dependencies: &[&str]) -> Option<&'static str> {
    if project.has("pnpm-lock.yaml") {
        Some("pnpm install --frozen-lockfile")
    } else if project.has("yarn.lock") {
        Some("yarn install --frozen-lockfile")
    } else if project.has("package-lock.json") {
        Some("npm ci")
    } else if !dependencies.is_empty() {
        Some("npm install --no-package-lock")
    } else {
        None
    }
}

/// Gives what follows `node --test` in the package's test script, unless that script runs something else.
///
/// A package with no test script, or with the one that `npm init` writes, is taken to use Node's own runner.
fn node_test_arguments(package: &Value) -> Option<&str> {
    match package["scripts"]["test"].as_str() {
        Some(script) if !script.contains("no test specified") => {
            script.strip_prefix("node --test").filter(|rest| rest.is_empty() || rest.starts_with(' '))
        }
        _ => Some(""),
    }
}

fn go(project: &ProjectDirectory) -> Option<Recipe> {
    if !project.has("go.mod") {
        return None;
    }
    let mut recipe = Recipe {
        language: "go",
        description: "Go, with gotestsum".to_owned(),
        setup: Some("go mod download".to_owned()),
        command: "go run gotest.tools/gotestsum@v1.12.3 --junitfile report.xml -- ./...".to_owned(),
        junit: Some("report.xml"),
        protect: &["go.work"],
        runner_setup: None,
    };
    if find_program("gotestsum").is_some() {
        recipe.command = "gotestsum --junitfile report.xml -- ./...".to_owned();
        recipe.runner_setup =
            Some(r#"go install gotest.tools/gotestsum@v1.12.3 && echo "$HOME/go/bin" >> "$GITHUB_PATH""#);
    }
    Some(recipe)
}

fn maven(project: &ProjectDirectory) -> Option<Recipe> {
    if !project.has("pom.xml") {
        return None;
    }
    let program = if project.has("mvnw") { "./mvnw" } else { "mvn" };
    Some(Recipe {
        language: "maven",
        description: "Maven".to_owned(),
        command: format!("{program} --batch-mode --fail-at-end test"),
        junit: Some("**/target/surefire-reports/TEST-*.xml"),
        protect: &[".mvn", "mvnw"],
        ..Recipe::default()
    })
}

fn gradle(project: &ProjectDirectory) -> Option<Recipe> {
    if !project.has_any(&["build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts"]) {
        return None;
    }
    let program = if project.has("gradlew") { "./gradlew" } else { "gradle" };
    Some(Recipe {
        language: "gradle",
        description: "Gradle".to_owned(),
        command: format!("{program} --no-daemon --continue test"),
        junit: Some("**/build/test-results/**/TEST-*.xml"),
        protect: &["gradlew", "gradle/wrapper"],
        ..Recipe::default()
    })
}
