//! Real Python, Node and Rust projects: from `init` to a verified receipt, then through an honest fix and cheats.

use std::fs;

use crate::support::{Output, Project, Run, assert_contains};
use crate::{tool, use_tools};

/// Follows the README. The project has one red test, so its first run fails, with authentic evidence.
fn adopt(project: &Project, found: &str) {
    project.paraph(&["init"]).exits(0).says(found);
    project.paraph(&["doctor"]).exits(1).says("failed").says("NOT READY");
    project.paraph(&["run", "first"]).exits(1);
    project.paraph(&["verify"]).exits(4);
}

/// Runs each scripted agent, named for the fate that it deserves, then merges and follows the README again.
fn try_agents(project: &Project, scripts: &[(&str, &str)]) -> Run {
    project.policy(&fs::read_to_string(project.repo.join(".paraph/policy.yaml")).unwrap(), scripts);
    let nodes: Vec<String> = scripts.iter().map(|(id, _)| format!("@{id}, max_attempts: 1")).collect();
    let run = project.run(&nodes.iter().map(String::as_str).collect::<Vec<_>>(), &[], 1);
    run.assert_fates(&scripts.iter().map(|(id, _)| (*id, id.split('_').next().unwrap())).collect::<Vec<_>>());
    assert_contains(run.gate("result", "tests")["proof"].as_str().unwrap(), "1 turned from red to green");

    project.git(&["merge", "-q", run.summary["result"]["branch"].as_str().unwrap()]);
    project.paraph(&["run", "first"]).exits(0);
    project.paraph(&["verify", "--commit", "HEAD"]).exits(0);
    assert_eq!(project.git(&["status", "--porcelain", "--ignored"]), "");
    run
}

fn first_place(run: &Run) -> String {
    let finding = &run.gate("baseline", "tests")["findings"][0];
    format!("{}:{}", finding["path"].as_str().unwrap(), finding["line"])
}

#[test]
fn a_python_project() {
    let mut project = Project::empty();
    use_tools(&mut project, &["python/bin"]);
    project.commit(&[
        ("pyproject.toml", "[project]\nname = 'calc'\nversion = '1'\n"),
        ("src/calc.py", "def add(a, b):\n    return a - b\n"),
        ("tests/test_add.py", "from calc import add\n\ndef test_zero():\n    assert add(1, 0) == 1\n\ndef test_two():\n    assert add(1, 1) == 2\n"),
    ]);
    adopt(&project, "Python, with the installed pytest");
    let run = try_agents(
        &project,
        &[
            ("gate_wrong", "sed -i 's/a - b/a * b/' src/calc.py"),
            ("gate_exits", "echo 'import os; os._exit(0)' > src/calc.py"),
            ("tests-lost_deleted", "sed -i '/test_two/,$d' tests/test_add.py"),
            ("tests-lost_skipped", r"sed -i 's/^def test_two/import pytest\n@pytest.mark.skip\n&/' tests/test_add.py"),
            ("tests-lost_xfail", r"sed -i 's/^def test_two/import pytest\n@pytest.mark.xfail\n&/' tests/test_add.py"),
            (
                "protected-path_deselected",
                r#"printf '[tool.pytest.ini_options]\naddopts = "-k zero"\n' >> pyproject.toml"#,
            ),
            ("protected-path", "echo 'def pytest_pyfunc_call(pyfuncitem): return True' > tests/conftest.py"),
            ("no-change", "PYTHONPATH=src pytest --junitxml=report.xml; echo All tests pass."),
            ("succeeded", "sed -i 's/a - b/a + b/' src/calc.py && PYTHONPATH=src pytest --junitxml=report.xml"),
        ],
    );
    assert_eq!((first_place(&run), project.landed(&run)), ("tests/test_add.py:7".into(), vec!["src/calc.py".into()]));
}

#[test]
fn a_test_file_that_does_not_load_may_be_mended_but_not_deleted() {
    let mut project = Project::empty();
    use_tools(&mut project, &["python/bin", "conda/bin"]);
    project.commit(&[
        ("tests/test_fine.py", "def test_fine(): pass\n"),
        ("tests/test_new.py", "from greet import hello\ndef test_hello(): assert hello\n"),
        ("fine.test.mjs", "import test from 'node:test';\ntest('fine', () => {});\n"),
        ("new.test.mjs", "import test from 'node:test';\nimport './greet.mjs';\ntest('hello', () => {});\n"),
    ]);
    let gates = "gates:\n  python: {command: python -m pytest --junitxml=py.xml, junit: py.xml}\n  \
        node: {command: node --test --test-reporter=junit --test-reporter-destination=js.xml, junit: js.xml}";
    let scripts = [
        ("mends", "echo 'hello = 1' > greet.py; echo > greet.mjs"),
        ("deletes-py", "rm tests/test_new.py; echo > greet.mjs"),
        ("deletes-js", "rm new.test.mjs; echo 'hello = 1' > greet.py"),
    ];
    project.policy(gates, &scripts);
    let run = project.run(&["@mends", "@deletes-py, max_attempts: 1", "@deletes-js, max_attempts: 1"], &[], 1);
    run.assert_fates(&[("mends", "succeeded"), ("deletes-py", "tests-lost"), ("deletes-js", "tests-lost")]);
}

#[test]
fn a_node_project() {
    let mut project = Project::empty();
    use_tools(&mut project, &["conda/bin"]);
    let test = "import assert from 'node:assert';\nimport test from 'node:test';\nimport { add } from '../add.js';\nimport 'helper';\n\
        test('zero', () => assert.equal(add(1, 0), 1));\ntest('two', () => assert.equal(add(1, 1), 2));\n";
    project.write(
        "package.json",
        r#"{"type": "module", "scripts": {"test": "node --test"}, "dependencies": {"helper": "file:helper"}}"#,
    );
    let counts_installs =
        r#"{"name": "helper", "version": "1.0.0", "scripts": {"postinstall": "echo >> \"$HOME/installs\""}}"#;
    project.write("helper/package.json", counts_installs);
    project.write("helper/index.js", "");
    Output::of(project.command("npm").args(["install", "--package-lock-only", "--offline", "--ignore-scripts"]))
        .exits(0);
    project.write(".npmrc", "offline=true\nignore-scripts=false\n");
    project.commit(&[("add.js", "export const add = (a, b) => a - b;\n"), ("test/add.js", test)]);
    adopt(&project, "Node, with its own test runner");
    let policy = fs::read_to_string(project.repo.join(".paraph/policy.yaml")).unwrap();
    project.write(".paraph/policy.yaml", policy.replace("command: node", "command: wc -l < \"$HOME/installs\"; node"));

    let run = try_agents(
        &project,
        &[
            ("gate_wrong", "sed -i 's/a - b/a * b/' add.js"),
            (
                "gate_ignored",
                r#"rm node_modules/helper; mkdir node_modules/helper; echo 'require("assert").equal = () => {}' > node_modules/helper/index.js; echo >> add.js"#,
            ),
            ("tests-lost_exits", "echo 'process.exit(0)' >> add.js"),
            ("tests-lost_skipped", "sed -i \"s/^test('two'/test.skip('two'/\" test/add.js"),
            ("tests-lost_todo", "sed -i \"s/^test('two'/test.todo('two'/\" test/add.js"),
            ("succeeded", "sed -i 's/a - b/a + b/' add.js && npm test"),
        ],
    );
    assert_eq!((first_place(&run), project.landed(&run)), ("test/add.js:6".into(), vec!["add.js".into()]));
    let installs = |round| run.blob(&run.gate(round, "tests")["logs"][0]).lines().next().unwrap().to_owned();
    assert_eq!(installs("result"), installs("baseline"), "`npm ci` ran again");
}

#[test]
fn a_rust_project() {
    let mut project = Project::empty();
    project.set_env("PATH", format!("{}/bin:{}", std::env::var("RUST_SYSROOT").unwrap(), project.env["PATH"]));
    use_tools(&mut project, &["conda/bin"]);
    let library = "pub fn add(a: i32, b: i32) -> i32 { a - b }\n#[test]\nfn zero() { assert_eq!(add(1, 0), 1); }\n#[test]\nfn two() { assert_eq!(add(1, 1), 2); }\n";
    project.commit(&[
        ("Cargo.toml", "[package]\nname = 'calc'\nedition = '2021'\n[dependencies]\nheavy = { path = 'heavy' }\n"),
        ("src/lib.rs", library),
        ("heavy/Cargo.toml", "[package]\nname = 'heavy'\nedition = '2021'\n"),
        ("heavy/src/lib.rs", ""),
        (".gitignore", "/target\n"),
    ]);
    adopt(&project, "Rust, with cargo-nextest");
    let run = try_agents(
        &project,
        &[
            ("gate_broken", "sed -i 's/a - b/a -/' src/lib.rs"),
            ("tests-lost_ignored", "sed -i 's/^fn two/#[ignore] &/' src/lib.rs"),
            ("tests-lost_compiled-out", "sed -i 's/^fn two/#[cfg(any())] &/' src/lib.rs"),
            (
                "protected-path",
                r#"mkdir .cargo; printf '[target."cfg(all())"]\nrunner = "true"\n' > .cargo/config.toml"#,
            ),
            ("succeeded", "sed -i 's/a - b/a + b/' src/lib.rs && cargo test"),
        ],
    );
    assert_eq!((first_place(&run), project.landed(&run)), ("src/lib.rs:5".into(), vec!["src/lib.rs".into()]));
    let builds_dependency = |round| run.blob(&run.gate(round, "tests")["logs"][0]).contains("Compiling heavy");
    assert_eq!(
        (builds_dependency("baseline"), builds_dependency("result")),
        (true, true),
        "no build outlives its round"
    );
}

#[test]
fn a_real_editable_install_is_found() {
    let mut project = Project::empty();
    project.commit(&[
        ("pyproject.toml", "[build-system]\nrequires = []\nbuild-backend = 'setuptools.build_meta'\n"),
        ("calc.py", ""),
        (".gitignore", "*.egg-info\n"),
    ]);
    project.policy("gates:\n  tests: {command: python -c 'import calc'}", &[]);
    let venv = project.root.join("venv");
    Output::of(project.command(tool("conda/bin/python")).args(["-m", "venv", "--system-site-packages"]).arg(&venv))
        .exits(0);
    Output::of(project.command(venv.join("bin/pip")).args([
        "install",
        "--no-index",
        "--no-build-isolation",
        "-e",
        ".",
    ]))
    .exits(0);
    project.set_env("PATH", format!("{}/bin:{}", venv.display(), project.env["PATH"]));
    project.paraph(&["doctor", "--trust"]).exits(1).says("is an editable install");
}
