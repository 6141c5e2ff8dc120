//! What real test runners write when tests do not load, or have names that change from run to run.

use std::os::unix::fs::symlink;

use crate::support::{Project, Run, assert_contains};
use crate::{tool, use_tools};

/// The command and the report field that the manual gives for a tool, as a policy's gates.
pub fn recipe(name: &str) -> String {
    let manual = include_str!("../../docs/policy.md");
    let is_recipe = |line: &&str| line.starts_with(&format!("| {name} | `")) && line.contains(": ");
    let row = manual.lines().find(is_recipe).expect("the manual has no recipe");
    let quoted: Vec<&str> = row.split('`').skip(1).step_by(2).collect();
    format!("gates:\n  tests:\n    command: {}\n    {}\n", quoted[0], quoted[1])
}

/// Runs each scripted agent, which is named for the fate that it deserves, up to the first `_`.
#[track_caller]
pub fn try_agents(project: &Project, policy: &str, scripts: &[(&str, &str)]) -> Run {
    project.policy(policy, scripts);
    let nodes: Vec<String> = scripts.iter().map(|(id, _)| format!("@{id}, max_attempts: 1")).collect();
    let run = project.run(&nodes.iter().map(String::as_str).collect::<Vec<_>>(), &[], 1);
    run.assert_fates(&scripts.iter().map(|(id, _)| (*id, id.split('_').next().unwrap())).collect::<Vec<_>>());
    run
}

#[test]
fn the_jest_recipe_reports_a_suite_that_does_not_load() {
    let mut project = Project::empty();
    use_tools(&mut project, &["conda/bin", "node/node_modules/.bin"]);
    symlink(tool("node/node_modules"), project.repo.join("node_modules")).unwrap();
    project.commit(&[
        ("package.json", "{}"),
        ("fine.test.js", "test('works', () => {});\n"),
        ("greet.test.js", "require('./greet');\ntest('works', () => {});\n"),
    ]);
    let scripts = [
        ("tests-lost_deleted", "rm greet.test.js"),
        ("tests-lost_skipped", "echo \"test.skip('works', () => {});\" > greet.test.js"),
        ("tests-lost_ignored", r#"echo '{"jest": {"testPathIgnorePatterns": ["greet"]}}' > package.json"#),
        ("gate_emptied", ": > greet.test.js"),
        ("succeeded", "echo > greet.js"),
    ];

    let run = try_agents(&project, &recipe("Jest"), &scripts);

    let finding = &run.gate("baseline", "tests")["findings"][0];
    assert_eq!(finding["path"], "greet.test.js");
    assert_contains(finding["message"].as_str().unwrap(), "Cannot find module './greet'");
    assert_contains(run.gate("result", "tests")["proof"].as_str().unwrap(), "2 tests run, lost tests could not be");
}

#[test]
fn a_pytest_module_that_does_not_load_cannot_be_skipped_emptied_or_ignored() {
    let mut project = Project::empty();
    use_tools(&mut project, &["python/bin"]);
    project.commit(&[
        ("tests/test_fine.py", "def test_fine(): pass\n"),
        ("tests/test_new.py", "from greet import hello\ndef test_hello(): assert hello\n"),
    ]);
    let scripts = [
        ("tests-lost_skipped", "sed -i '1i import pytest; pytest.skip(allow_module_level=True)' tests/test_new.py"),
        ("tests-lost_emptied", ": > tests/test_new.py"),
        ("tests-lost_ignored", r"printf '[pytest]\naddopts = --ignore tests/test_new.py\n' > pytest.ini"),
        ("succeeded", "mkdir src; echo 'hello = 1' > src/greet.py"),
    ];
    try_agents(&project, &recipe("pytest"), &scripts);
}

#[test]
fn pytest_parameters_may_differ_from_run_to_run_and_may_drop_can_name_one() {
    let mut project = Project::empty();
    use_tools(&mut project, &["python/bin"]);
    let tests = "import datetime, pytest, uuid\n\
        @pytest.mark.parametrize('value', [object(), uuid.uuid4(), uuid.uuid4(), datetime.datetime.now()], ids=str)\n\
        def test_takes(value): pass\n\
        @pytest.mark.parametrize('a, b', [(1, 2), (3, 4)])\n\
        def test_add(a, b): pass\n";
    project.commit(&[("test_values.py", tests)]);
    let scripts = [
        ("tests-lost_id", "sed -i 's/uuid.uuid4(), //' test_values.py"),
        ("tests-lost_pair", "sed -i 's/, (3, 4)//' test_values.py"),
        ("succeeded", "sed -i 's/(1, 2), //' test_values.py"),
    ];
    let run = try_agents(&project, &format!("{}    may_drop: ['test_add[1-2]']", recipe("pytest")), &scripts);
    assert_eq!(run.gate("result", "tests")["proof"], "5 tests run, 1 dropped by permission");
}

#[test]
fn the_first_line_of_a_pytest_finding_is_the_error_with_the_place_that_raised_it() {
    let mut project = Project::empty();
    use_tools(&mut project, &["python/bin"]);
    project.commit(&[
        ("src/typo.py", "\ndef f(:\n"),
        ("src/half.py", "def half(n):\n    return n / 0\n"),
        ("tests/test_a.py", "import typo\n"),
        ("tests/test_b.py", "from half import whole\n"),
        ("tests/test_c.py", "import half\ndef test_fixture(shop): pass\ndef test_half(): half.half(1)\n"),
    ]);
    project.policy(&recipe("pytest"), &[]);

    let run = project.run(&[], &[], 1);

    for error in [
        "test_a: SyntaxError: invalid syntax (raised at src/typo.py:2)\n",
        "test_b: ImportError: cannot import name 'whole' from 'half' (src/half.py)\n",
        "test_fixture: fixture 'shop' not found\n",
        "test_half: ZeroDivisionError: division by zero (raised at src/half.py:2)\n",
    ] {
        assert_contains(&run.stderr, error);
    }
}

#[test]
fn a_node_file_that_does_not_load_shows_the_error_that_its_report_lacks() {
    let mut project = Project::empty();
    use_tools(&mut project, &["conda/bin"]);
    project.commit(&[
        ("typo.mjs", "\nexport const f = (;\n"),
        ("a.test.mjs", "import './typo.mjs';\n"),
        ("b.test.mjs", "import './gone.mjs';\n"),
        ("c.test.mjs", "import {test} from 'node:test';\nimport assert from 'node:assert';\ntest('adds', () => assert.strictEqual(1, 2));\n"),
    ]);
    let reporters = "--test-reporter=junit --test-reporter-destination=junit.xml \
        --test-reporter=spec --test-reporter-destination=stdout";
    project.policy(&format!("gates: {{tests: {{command: node --test {reporters}, junit: junit.xml}}}}"), &[]);

    let run = project.run(&[], &[], 1);

    for error in [
        "typo.mjs:2: a.test.mjs: SyntaxError: Unexpected token ';'\n",
        "b.test.mjs: Error [ERR_MODULE_NOT_FOUND]: Cannot find module 'gone.mjs' imported from b.test.mjs\n",
        "c.test.mjs:3: adds: Expected values to be strictly equal: 1 !== 2\n",
    ] {
        assert_contains(&run.stderr, error);
    }
}

#[test]
fn each_error_in_the_one_case_of_mypys_report_counts_by_itself() {
    let mut project = Project::empty();
    use_tools(&mut project, &["python/bin"]);
    project.commit(&[("a.py", "price: int = 'one'\n")]);
    let gate = "gates: {tests: {command: mypy --junit-xml types.xml ., junit: types.xml, only_new_failures: true}}";
    let scripts = [
        ("gate_other", "echo \"tax: int = 'two'\" > b.py"),
        ("gate_same", "echo \"tax: int = 'two'\" >> a.py"),
        ("succeeded", "sed -i '1i tax = 2' a.py"),
    ];

    let run = try_agents(&project, gate, &scripts);

    assert_contains(&run.stderr, "│ b.py:1: error: Incompatible types");
    assert_eq!(run.gate("result", "tests")["proof"], "1 test run, 1 failing as before");
}

#[test]
fn a_crash_of_node_with_no_report_gets_its_place() {
    let mut project = Project::empty();
    use_tools(&mut project, &["conda/bin"]);
    project.commit(&[("typo.js", "\nconst f = (;\n"), ("check.js", "require('./typo.js');\n")]);
    project.policy("gates: {tests: {command: node check.js}}", &[]);

    assert_contains(&project.run(&[], &[], 1).stderr, "│ typo.js:2: SyntaxError: Unexpected token ';'\n");
}
