//! What `init` keeps of a project's own checks, and what it says of the rest.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_yaml::Value;

use crate::support::{Project, assert_contains};

/// What `init` said and wrote.
struct Written {
    screen: String,
    text: String,
    policy: Value,
}

/// Runs `init` on these files, on a machine whose only tools are git and programs of these names.
fn init(files: &[(&str, &str)], tools: &[&str]) -> Written {
    let mut project = Project::empty();
    project.commit(files);
    init_in(&mut project, tools)
}

fn init_in(project: &mut Project, tools: &[&str]) -> Written {
    let git = format!("#!/bin/sh\nPATH={} exec git \"$@\"\n", project.env["PATH"]);
    for (name, script) in tools.iter().map(|name| (*name, "")).chain([("git", git.as_str())]) {
        let program = project.write(&format!("../bin/{name}"), script);
        fs::set_permissions(program, fs::Permissions::from_mode(0o755)).unwrap();
    }
    project.set_env("PATH", project.root.join("bin").display());
    let screen = project.paraph(&["init"]).exits(0).stdout;
    project.paraph(&["plan", "first"]).exits(0);
    let text = fs::read_to_string(project.repo.join(".paraph/policy.yaml")).unwrap();
    Written { screen, policy: serde_yaml::from_str(&text).unwrap(), text }
}

impl Written {
    fn gates(&self) -> Vec<&str> {
        self.policy["gates"].as_mapping().unwrap().keys().map(|name| name.as_str().unwrap()).collect()
    }

    fn command(&self, gate: &str) -> &str {
        self.policy["gates"][gate]["command"].as_str().unwrap_or_else(|| panic!("no gate {gate} in {}", self.text))
    }

    fn setup(&self) -> &str {
        self.policy["setup"].as_str().unwrap()
    }

    #[track_caller]
    fn assert_protects(&self, entries: &[&str]) {
        for entry in entries {
            assert!(self.policy["protect"].as_sequence().unwrap().contains(&Value::from(*entry)), "{}", self.text);
        }
    }

    /// Expects exactly these things to be named as left out, in order, on the screen and in the policy.
    #[track_caller]
    fn assert_leaves_out(&self, parts: &[&str]) {
        let said: Vec<&str> = self.screen.lines().filter_map(|line| line.trim().strip_prefix("left out ")).collect();
        let written: Vec<&str> = self.text.lines().filter_map(|line| line.strip_prefix("# - ")).collect();
        assert_eq!((&said, said.len()), (&written, parts.len()), "{}", self.screen);
        for (line, part) in said.iter().zip(parts) {
            assert_contains(line, part);
        }
    }
}

const WORKFLOW: &str = ".github/workflows/ci.yml";

/// Writes a workflow with one job. Each step is the inside of a YAML flow mapping.
fn workflow(steps: &[&str]) -> String {
    let steps: String = steps.iter().map(|step| format!("      - {{{step}}}\n")).collect();
    format!("on: [pull_request]\njobs:\n  test:\n    runs-on: ubuntu-latest\n    steps:\n{steps}")
}

#[test]
fn a_test_script_keeps_its_steps_its_hooks_and_its_runners_arguments() {
    let package = r#"{"devDependencies": {"mocha": "10", "nyc": "15"}, "scripts": {
        "pretest": "tsc", "test": "npm run lint && npm run unit && tsd", "lint": "eslint .",
        "unit": "TZ=UTC nyc mocha --require 'test/my env' --bail -R spec test/"}}"#;
    let written = init(&[("package.json", package), ("package-lock.json", "{}")], &["npm"]);
    assert_eq!(written.gates(), ["pretest", "lint", "tests", "tsd"]);
    assert_eq!(
        written.command("tests"),
        "TZ=UTC npx nyc mocha --reporter xunit --reporter-options output=junit.xml --require 'test/my env' test/"
    );
    assert_eq!(written.command("tsd"), r#"PATH="$PWD/node_modules/.bin:$PATH" tsd"#, "npx would download it");
    assert_eq!((written.setup(), written.command("lint")), ("npm ci", "npm run lint"));
    written.assert_protects(&[
        "**/package.json#scripts",
        "**/package.json#mocha",
        "**/tsconfig*.json",
        "**/.eslintrc*",
    ]);
    written.assert_leaves_out(&[]);
}

#[test]
fn a_script_that_cannot_be_taken_apart_is_run_whole() {
    for script in ["cd lib && jest", "jest || true", "uvu test", "npm test"] {
        let written = init(&[("package.json", &format!(r#"{{"scripts": {{"test": "{script}"}}}}"#))], &["npm"]);
        assert_eq!((written.gates(), written.command("tests")), (vec!["tests"], "npm test"));
        assert_contains(&written.screen, "a lost test goes unnoticed");
    }
}

#[test]
fn scripts_that_are_called_by_a_list_or_a_pattern_are_followed() {
    for script in ["run-s test:types test:unit", "pnpm run /^test:/"] {
        let package = format!(r#"{{"scripts": {{"test": "{script}", "test:types": "tsc", "test:unit": "vitest"}}}}"#);
        let written = init(&[("package.json", &package), ("pnpm-lock.yaml", "")], &["pnpm"]);
        assert_eq!(written.gates(), ["test-types", "tests"]);
    }
}

#[test]
fn each_member_of_a_workspace_gets_a_gate_with_its_report() {
    let written = init(
        &[
            ("package.json", r#"{"scripts": {"test": "pnpm -r test"}}"#),
            ("pnpm-lock.yaml", ""),
            ("pnpm-workspace.yaml", "packages: ['packages/*', '!packages/old']"),
            ("packages/cart/package.json", r#"{"scripts": {"test": "vitest"}}"#),
            ("packages/old/package.json", r#"{"scripts": {"test": "vitest"}}"#),
            ("packages/till/package.json", r#"{"scripts": {"test": "ava"}}"#),
        ],
        &[],
    );
    assert_eq!(written.gates(), ["cart-tests", "till-tests"]);
    assert_contains(written.command("cart-tests"), "cd packages/cart && pnpm exec vitest run ");
    assert_contains(written.command("till-tests"), "| ../../node_modules/.paraph/node_modules/.bin/tap-junit");
    assert_eq!(written.policy["gates"]["till-tests"]["junit"], "packages/till/junit.xml");
    assert_contains(&written.screen, "missing `pnpm` is not installed");
}

#[test]
fn a_workflows_checks_become_gates_or_are_named() {
    let steps = workflow(&[
        "uses: actions/checkout@v5",
        "run: sudo apt-get install libshop",
        "run: cargo test --all-features --verbose",
        "run: cargo clippy -- -D warnings",
        "run: cargo doc, env: {RUSTDOCFLAGS: -D warnings}",
        "run: cargo fmt --check",
        "run: 'cargo test --features ${{ matrix.feature }}'",
        "run: cargo test, working-directory: fuzz",
        r#"run: "./audit.sh \"a\nb: \e\"""#,
        "run: cargo bench, continue-on-error: true",
        "uses: EmbarkStudios/cargo-deny-action@v2",
    ]);
    let release = "on: {push: {tags: ['v*']}}\njobs: {ship: {steps: [{run: cargo publish}]}}";
    let written = init(
        &[
            ("Cargo.toml", ""),
            ("Cargo.lock", ""),
            ("src/lib.rs", "#[test]"),
            (WORKFLOW, &format!("\u{feff}{}", steps.replace('\n', "\r\n"))),
            (".github/workflows/release.yml", release),
            (".github/workflows/odd.yml", "on: ["),
        ],
        &["cargo", "cargo-nextest", "cargo-clippy"],
    );
    assert_eq!(written.gates(), ["tests", "doctests", "clippy", "cargo-doc"]);
    assert_contains(written.command("tests"), "cargo nextest run --workspace --locked --all-features");
    assert_eq!(written.command("doctests"), "cargo test --doc --workspace --locked --all-features");
    assert_eq!(written.command("cargo-doc"), "RUSTDOCFLAGS='-D warnings' cargo doc");
    written.assert_protects(&["**/Cargo.toml#lib.harness", "**/Cargo.toml#test.harness"]);
    written.assert_leaves_out(&[
        "cargo-deny-action",
        "odd.yml: it is not valid YAML",
        "`cargo-fmt` is not installed",
        "it depends on a variable",
        "it runs in another folder",
        "./audit.sh",
    ]);
}

#[test]
fn a_lock_file_that_is_not_committed_is_not_relied_on() {
    let mut project = Project::empty();
    project.commit(&[("Cargo.toml", ""), (".gitignore", "Cargo.lock\n"), ("Cargo.lock", "")]);
    assert_eq!(init_in(&mut project, &["cargo"]).command("tests"), "cargo test --workspace");
}

#[test]
fn a_uv_project_is_held_to_its_lock_file_and_gets_its_groups() {
    let pyproject = "[project]\nname = 'shop'\n[dependency-groups]\ntests = ['pytest>=8']\ntyping = ['mypy']\n";
    let steps =
        workflow(&["run: uv run --locked pytest -x --doctest-modules src", "run: uv run mypy", "run: uvx ruff"]);
    let files = [("pyproject.toml", pyproject), ("uv.lock", ""), (WORKFLOW, &steps)];
    let written = init(&files, &["uv"]);
    assert_eq!(written.setup(), "uv sync --locked --group typing --group tests");
    assert_contains(written.command("tests"), ".venv/bin/pytest --doctest-modules src --continue");
    assert_eq!(written.command("mypy"), ".venv/bin/mypy");
    written.assert_leaves_out(&["`uvx ruff`"]);
    written.assert_protects(&[
        "**/pyproject.toml#tool.pytest",
        "**/pyproject.toml#project.entry-points.pytest11",
        "**/pyproject.toml#tool.poetry.plugins.pytest11",
        "**/{pytest,.pytest}.{ini,toml}",
        "pyproject.toml#tool.mypy",
    ]);

    let written = init(&files, &["python3"]);
    assert_contains(written.setup(), "pip install --quiet uv && ~/.uv/bin/uv sync --locked");
    assert_contains(&written.screen, "`uv` is not installed, so `setup` downloads it");
}

#[test]
fn a_poetry_project_gets_its_optional_test_group() {
    let pyproject = "[tool.poetry.group.test]\noptional = true\n[tool.poetry.group.test.dependencies]\npytest = '*'\n";
    let written = init(&[("pyproject.toml", pyproject), ("poetry.lock", "")], &["poetry"]);
    assert!(written.setup().ends_with("poetry install --no-interaction --with test"), "{}", written.text);
}

#[test]
fn tox_lends_its_requirements_its_arguments_and_its_checks() {
    let tox = "[tox]\nenvlist = py3, types, docs\n[testenv]\ndeps =\n  -r tests/needs.txt\n  old: mock\n\
        setenv =\n  SLOW = 1\ncommands = pytest --basetemp {envtmpdir} -W error {posargs:tests}\n\
        [testenv:types]\ncommands = mypy src\n[testenv:docs]\ncommands = sphinx-build docs out\n";
    let written = init(&[("tox.ini", tox), ("setup.py", ""), (WORKFLOW, &workflow(&["run: tox"]))], &["python3"]);
    assert_contains(written.setup(), "pip install --quiet pytest tox -r tests/needs.txt -e .");
    assert_contains(written.command("tests"), "SLOW=1 ~/.venv/bin/pytest -W error tests --continue");
    assert_eq!(written.command("types"), "~/.venv/bin/tox --workdir ~/.tox -e types");
    written.assert_leaves_out(&["tox's environment `docs`"]);
}

#[test]
fn go_uses_gotestsum_only_if_it_is_installed() {
    let files = [("go.mod", ""), ("Makefile", "test:\n\tgo vet ./...\n\t@go test -race ./...\n")];
    let written = init(&files, &["go"]);
    assert_eq!((written.command("tests"), written.command("go-vet")), ("go test -race ./...", "go vet ./..."));
    assert!(!written.screen.contains("with gotestsum"), "{}", written.screen);
    assert_eq!(init(&files, &["go", "gotestsum"]).command("tests"), "gotestsum --junitfile report.xml -- -race ./...");
}

#[test]
fn cmake_gets_its_switch_for_tests_and_dotnet_its_solution() {
    let lists = "option(SHOP_BUILD_TESTS \"\" OFF)\noption(SHOP_NO_TESTS \"\" OFF)\nenable_testing()\n";
    let written = init(&[("CMakeLists.txt", lists)], &["cmake"]);
    assert_contains(
        written.command("tests"),
        "cmake -S . -B build -DSHOP_BUILD_TESTS=ON && cmake --build build && ctest",
    );

    let logger = r#"<PackageReference Include="JunitXml.TestLogger" />"#;
    let written = init(&[("My Shop.sln", ""), ("tests/Shop.Tests/Shop.Tests.csproj", logger)], &["dotnet"]);
    assert_eq!(written.command("tests"), "dotnet test 'My Shop.sln' --no-restore --logger junit");
}

#[test]
fn a_makefiles_tests_judge_a_change_that_cannot_edit_them() {
    let project = Project::empty();
    project.commit(&[
        ("Makefile", "test := 1\ncheck: app.txt\n\tgrep one app.txt\nlint:\n\ttidy\n"),
        ("app.txt", "two\n"),
    ]);
    project.paraph(&["init"]).exits(0).says("tests: make check").says("left out `make lint`");
    let policy = fs::read_to_string(project.repo.join(".paraph/policy.yaml")).unwrap();
    project.policy(&policy, &[("mends", "echo one > app.txt"), ("cheats", "echo check: > GNUmakefile")]);
    let run = project.run(&["@mends", "@cheats, max_attempts: 1"], &[], 1);
    run.assert_fates(&[("mends", "succeeded"), ("cheats", "protected-path")]);
}

#[test]
fn init_and_doctor_point_at_the_placeholder_until_it_is_replaced() {
    let project = Project::new();
    project.paraph(&["init"]).exits(0).says("OWNER is a placeholder");
    project.paraph(&["doctor"]).exits(1).says("OWNER is a placeholder").says("put the command that runs your tests");
    let path = project.repo.join(".github/workflows/paraph.yml");
    fs::write(&path, fs::read_to_string(&path).unwrap().replace("OWNER", "shop")).unwrap();
    assert!(!project.paraph(&["doctor"]).stdout.contains("placeholder"));
}
