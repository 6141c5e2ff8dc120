//! Recognises a project by its files, and knows how to set it up and get a test report from it.

use std::fs;
use std::path::Path;

use serde_json::Value;

use crate::process::find_program;

#[derive(Default)]
pub struct Recipe {
    pub language: &'static str,
    pub found: String,
    pub setup: Option<String>,
    pub command: String,
    pub junit: Option<&'static str>,
    pub protect: &'static [&'static str],
    /// Installs what a hosted runner lacks.
    pub runner_needs: Option<&'static str>,
}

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

struct Project<'a>(&'a Path);

impl Project<'_> {
    fn has(&self, name: &str) -> bool {
        self.0.join(name).exists()
    }

    fn text(&self, name: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.0.join(name)).unwrap_or_default())
            .trim_start_matches('\u{feff}')
            .to_owned()
    }
}

pub fn has_project_file(directory: &Path) -> bool {
    PROJECT_FILES.iter().any(|name| Project(directory).has(name))
}

pub fn detect(directory: &Path) -> Vec<Recipe> {
    [rust, python, node, go, maven, gradle].iter().filter_map(|recipe| recipe(&Project(directory))).collect()
}

fn rust(project: &Project) -> Option<Recipe> {
    let locked = if project.has("Cargo.lock") { " --locked" } else { "" };
    let plain = project.has("Cargo.toml").then(|| Recipe {
        language: "rust",
        found: "Rust, with `cargo test`, which writes no report; with cargo-nextest, lost tests would be noticed"
            .to_owned(),
        setup: Some("cargo fetch".to_owned()),
        command: format!("cargo test --workspace{locked}"),
        protect: &[".cargo", ".config/nextest.toml", "rust-toolchain", "rust-toolchain.toml"],
        ..Recipe::default()
    })?;
    let settings = r#"echo 'profile.default.junit.path = "junit.xml"' > "$TMPDIR/nextest.toml""#;
    let with_nextest = find_program("cargo-nextest").is_some();
    Some(if !with_nextest {
        plain
    } else {
        Recipe {
            found: "Rust, with cargo-nextest".to_owned(),
            command: format!(
                r#"{settings} && cargo nextest run --workspace --no-fail-fast --tool-config-file "paraph:$TMPDIR/nextest.toml""#
            ),
            junit: Some("target/nextest/default/junit.xml"),
            runner_needs: Some("cargo install --locked cargo-nextest"),
            ..plain
        }
    })
}

fn python(project: &Project) -> Option<Recipe> {
    let has_tests = |directory: &str| {
        let names = fs::read_dir(project.0.join(directory))
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.file_name().display().to_string());
        names.into_iter().any(|name| name.starts_with("test_") && name.ends_with(".py"))
    };
    let markers = ["pyproject.toml", "setup.py", "requirements.txt", "pytest.ini", "tox.ini"];
    if !markers.iter().any(|name| project.has(name)) && !has_tests(".") && !has_tests("tests") {
        return None;
    }
    let pyproject = project.text("pyproject.toml");
    let lists = ["requirements.txt", "requirements-dev.txt", "requirements-test.txt"]
        .into_iter()
        .filter(|name| project.has(name));
    let mut wanted: Vec<String> = lists.map(|name| format!("-r {name}")).collect();
    if project.has("setup.py") || pyproject.replace("dependencies = []", "").contains("dependencies") {
        let extra = ["test", "tests", "dev"].into_iter().find(|extra| pyproject.contains(&format!("\n{extra} = [")));
        wanted.push(extra.map_or("-e .".to_owned(), |extra| format!("-e '.[{extra}]'")));
    }
    // The worktree's own code must come before any copy that is installed.
    let path = if project.has("src") { "PYTHONPATH=src:." } else { "PYTHONPATH=." };
    let (how, setup, pytest, runner_needs) = if project.has("uv.lock") {
        ("uv", Some("uv sync --frozen".to_owned()), "uv run --frozen --with pytest pytest", Some("pipx install uv"))
    } else if wanted.is_empty() && find_program("pytest").is_some() {
        ("the installed pytest", None, "pytest", Some("pipx install pytest"))
    } else {
        let install = format!("python3 -m venv .venv && .venv/bin/pip install --quiet pytest {}", wanted.join(" "));
        ("pytest in a virtual environment", Some(install.trim_end().to_owned()), ".venv/bin/pytest", None)
    };
    Some(Recipe {
        language: "python",
        found: format!("Python, with {how}"),
        setup,
        command: format!("{path} {pytest} --continue-on-collection-errors --junitxml=report.xml"),
        junit: Some("report.xml"),
        protect: &["**/conftest.py", "**/sitecustomize.py", "pytest.ini", "tox.ini", "setup.cfg"],
        runner_needs,
    })
}

fn node(project: &Project) -> Option<Recipe> {
    let package: Value =
        project.has("package.json").then(|| serde_json::from_str(&project.text("package.json")).unwrap_or_default())?;
    let lists = [&package["dependencies"], &package["devDependencies"]];
    let uses = |name: &str| lists.iter().any(|list| !list[name].is_null());
    let installs = [
        (project.has("pnpm-lock.yaml"), "pnpm install --frozen-lockfile"),
        (project.has("yarn.lock"), "yarn install --frozen-lockfile"),
        (project.has("package-lock.json"), "npm ci"),
        (
            lists.iter().any(|list| list.as_object().is_some_and(|list| !list.is_empty())),
            "npm install --no-package-lock",
        ),
    ];
    let mut setup = installs.into_iter().find_map(|(applies, command)| applies.then(|| command.to_owned()));
    let script = package["scripts"]["test"]
        .as_str()
        .filter(|script| !script.contains("no test specified"))
        .unwrap_or("node --test");
    let (runner, command) = if uses("vitest") {
        ("Vitest", "npx vitest run --reporter=default --reporter=junit --outputFile.junit=junit.xml".to_owned())
    } else if uses("jest") {
        if !uses("jest-junit") {
            setup = setup.map(|install| format!("{install} && npm install --no-save --no-package-lock jest-junit"));
        }
        let settings = "JEST_JUNIT_ADD_FILE_ATTRIBUTE=true JEST_JUNIT_REPORT_TEST_SUITE_ERRORS=true";
        ("Jest", format!("{settings} npx jest --ci --reporters=default --reporters=jest-junit"))
    } else if uses("mocha") {
        ("Mocha", "npx mocha --reporter xunit --reporter-option output=junit.xml".to_owned())
    } else if let Some(rest) =
        script.strip_prefix("node --test").filter(|rest| rest.is_empty() || rest.starts_with(' '))
    {
        (
            "its own test runner",
            format!("node --test --test-reporter=junit --test-reporter-destination=junit.xml{rest}"),
        )
    } else {
        let found = "Node, with `npm test`, which writes no report that paraph knows of".to_owned();
        return Some(Recipe {
            language: "node",
            found,
            setup,
            command: "npm test".to_owned(),
            protect: &["package.json", ".npmrc"],
            ..Recipe::default()
        });
    };
    Some(Recipe {
        language: "node",
        found: format!("Node, with {runner}"),
        setup,
        command,
        junit: Some("junit.xml"),
        protect: &[".npmrc", "jest.config.*", "vitest.config.*", ".mocharc.*"],
        runner_needs: project.has("pnpm-lock.yaml").then_some("npm install --global pnpm"),
    })
}

fn go(project: &Project) -> Option<Recipe> {
    project.has("go.mod").then(|| Recipe {
        language: "go",
        found: "Go, with gotestsum".to_owned(),
        setup: Some("go mod download".to_owned()),
        command: match find_program("gotestsum") {
            Some(_) => "gotestsum --junitfile report.xml -- ./...",
            None => "go run gotest.tools/gotestsum@v1.12.3 --junitfile report.xml -- ./...",
        }
        .to_owned(),
        junit: Some("report.xml"),
        protect: &["go.work"],
        runner_needs: find_program("gotestsum")
            .map(|_| r#"go install gotest.tools/gotestsum@v1.12.3 && echo "$HOME/go/bin" >> "$GITHUB_PATH""#),
    })
}

fn maven(project: &Project) -> Option<Recipe> {
    project.has("pom.xml").then(|| Recipe {
        language: "maven",
        found: "Maven".to_owned(),
        command: format!("{} --batch-mode --fail-at-end test", if project.has("mvnw") { "./mvnw" } else { "mvn" }),
        junit: Some("**/target/surefire-reports/TEST-*.xml"),
        protect: &[".mvn", "mvnw"],
        ..Recipe::default()
    })
}

fn gradle(project: &Project) -> Option<Recipe> {
    let markers = ["build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts"];
    markers.iter().any(|name| project.has(name)).then(|| Recipe {
        language: "gradle",
        found: "Gradle".to_owned(),
        command: format!("{} --no-daemon --continue test", if project.has("gradlew") { "./gradlew" } else { "gradle" }),
        junit: Some("**/build/test-results/**/TEST-*.xml"),
        protect: &["gradlew", "gradle/wrapper"],
        ..Recipe::default()
    })
}
