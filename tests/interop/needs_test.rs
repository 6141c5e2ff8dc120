//! `needs_test` with real pytest, on one node and in the `hotfix` template.

use std::fs;

use serde_json::json;

use crate::edited_tests::verdict_on;
use crate::runners::recipe;
use crate::support::Project;
use crate::use_tools;

const MEND: &str = "sed -i 's/a - b/a + b/' src/calc.py";
const ADD_TEST: &str = "echo 'def test_two(): assert add(1, 1) == 2' >> tests/test_add.py";

/// Makes a project whose tests are green, although `add` has a bug.
fn project() -> Project {
    let mut project = Project::empty();
    use_tools(&mut project, &["python/bin"]);
    project.commit(&[
        ("src/calc.py", "def add(a, b):\n    return a - b\n"),
        ("tests/test_add.py", "from calc import add\ndef test_zero(): assert add(1, 0) == 1\n"),
    ]);
    project
}

#[test]
fn only_a_test_that_fails_on_the_old_code_proves_a_change() {
    let project = project();
    let idle_test = "echo 'def test_nine(): assert add(9, 0) == 9'";
    // pytest runs no test at all while one file does not load, as this one does not on the old code.
    let new_module = format!(
        "echo 'ONE = 1' > src/units.py; printf 'import units\\ndef test_one(): assert units.ONE\\n' > tests/test_units.py; \
        (echo 'from calc import add'; {idle_test}) > tests/test_nine.py"
    );
    let scripts: [(&str, &str); 4] = [
        ("untested", MEND),
        ("idle", &format!("{MEND}; {idle_test} >> tests/test_add.py")),
        ("tested", &format!("{MEND}; {ADD_TEST}")),
        ("module", &new_module),
    ];
    project.policy(&recipe("pytest").replace("--continue-on-collection-errors", ""), &scripts);
    let nodes = scripts.map(|(id, _)| format!("@{id}, max_attempts: 1, needs_test: true"));

    let run = project.run(&nodes.each_ref().map(String::as_str), &[], 1);

    run.assert_fates(&[
        ("untested", "unproven"),
        ("idle", "unproven"),
        ("tested", "succeeded"),
        ("module", "succeeded"),
    ]);
    assert_eq!(verdict_on(&run, "tested")["proven"]["names"], json!(["tests.test_add::test_two"]));
    assert_eq!(verdict_on(&run, "module")["proven"]["names"], json!(["tests.test_units::test_one"]));
    assert_eq!(run.gate("result", "tests")["proven"]["count"], 2);
}

#[test]
fn a_hotfix_must_mend_the_bug_that_its_first_node_pinned() {
    let cases = [
        (ADD_TEST, "sed -i '$s/assert.*/pass/' tests/test_add.py", "tests-weakened"),
        (ADD_TEST, r"sed -i '$i import pytest\n@pytest.mark.skip' tests/test_add.py", "tests-lost"),
        (ADD_TEST, "sed -i '$d' tests/test_add.py; echo '# Mended.' >> src/calc.py", "tests-lost"),
        ("echo 'def test_two(): pass' >> tests/test_add.py", MEND, "unproven"),
        (ADD_TEST, MEND, "succeeded"),
    ];
    let project = project();
    project.paraph(&["init", "--template", "hotfix"]).exits(0);
    for (reproduce, mend, fate) in cases {
        let roles = "roles: {qa: {cli: reproduce}, backend: {cli: mend}}\nlimits: {max_attempts: 3}";
        project.policy(&format!("{}{roles}", recipe("pytest")), &[("reproduce", reproduce), ("mend", mend)]);
        let manifest = project.repo.join(".paraph/tasks/hotfix.yaml");
        fs::write(&manifest, fs::read_to_string(&manifest).unwrap().replace("max_attempts: 3", "max_attempts: 1"))
            .unwrap();

        let run = project.run(&[], &["hotfix", "--goal", "1 + 1 is not 2"], i32::from(fate != "succeeded"));

        run.assert_fates(&[("mend", fate)]);
        if fate == "succeeded" {
            assert_eq!(run.gate("result", "tests")["proven"]["names"], json!(["tests.test_add::test_two"]));
        }
    }
}
