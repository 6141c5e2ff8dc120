//! The gates that `init` writes, with the real AVA, Mocha, Jest, Vitest and CMake.

use std::fs;
use std::os::unix::fs::symlink;

use crate::support::{Project, assert_contains};
use crate::{tool, use_tools};

/// Runs `init`, and then each scripted agent, which is named for the fate that it deserves, up to the first `_`.
///
/// There is no network, so `setup` is taken out. The project's one red test is for the last agent to mend.
fn init_and_try(project: &Project, scripts: &[(&str, &str)]) {
    project.paraph(&["init"]).exits(0);
    let policy = fs::read_to_string(project.repo.join(".paraph/policy.yaml")).unwrap();
    project.policy(&policy.replace("\nsetup:", "\n# setup:"), scripts);
    let nodes: Vec<String> = scripts.iter().map(|(id, _)| format!("@{id}, max_attempts: 1")).collect();
    let run = project.run(&nodes.iter().map(String::as_str).collect::<Vec<_>>(), &[], 1);
    run.assert_fates(&scripts.iter().map(|(id, _)| (*id, id.split('_').next().unwrap())).collect::<Vec<_>>());
    assert_contains(&run.stderr, "1 turned from red to green");
}

/// Makes a package whose runner and reporter are where `setup` would have put them.
fn node_project(test_script: &str, runner: &str, tools: &str) -> Project {
    let mut project = Project::empty();
    use_tools(&mut project, &["conda/bin", &format!("{tools}/node_modules/.bin")]);
    fs::create_dir_all(project.repo.join("node_modules/.bin")).unwrap();
    symlink(tool(tools), project.repo.join("node_modules/.paraph")).unwrap();
    for path in [runner.to_owned(), format!(".bin/{runner}")] {
        symlink(tool(&format!("{tools}/node_modules/{path}")), project.repo.join("node_modules").join(path)).unwrap();
    }
    project.write("package.json", format!(r#"{{"scripts": {{"test": "{test_script}"}}}}"#));
    project.write("add.js", "module.exports = (a, b) => a - b;\n");
    project
}

const MEND: &str = "sed -i 's/a - b/a + b/' add.js";

#[test]
fn ava_gets_a_report_whose_names_survive_a_second_test_file() {
    let project = node_project("ava", "ava", "runners-js");
    let tests = "const test = require('ava');\ntest.todo('later');\ntest('fine', t => t.pass());\n\
        test('two', t => t.is(require('../add')(1, 1), 2));\n";
    project.commit(&[("test/add.js", tests)]);
    let mend_and_add = format!("{MEND}; echo \"require('ava')('more', t => t.pass());\" > test/more.js");
    let skip = "sed -i \"s/^test('two'/test.skip('two'/\" test/add.js";
    init_and_try(&project, &[("tests-lost", skip), ("succeeded", &mend_and_add)]);
}

#[test]
fn mocha_and_jest_keep_the_arguments_that_their_tests_need() {
    for (runner, option) in [("mocha", "--require"), ("jest", "--setupFiles")] {
        let tools = if runner == "jest" { "node" } else { "runners-js" };
        let project = node_project(&format!("{runner} --bail {option} ./globals.js"), runner, tools);
        let tests = "it('two', () => require('assert').equal(add(1, 1), 2));\nit('fine', () => {});\n";
        project.commit(&[("globals.js", "global.add = require('./add');\n"), ("test/add.test.js", tests)]);
        init_and_try(&project, &[("tests-lost", "sed -i 1d test/add.test.js"), ("succeeded", MEND)]);
    }
}

#[test]
fn vitest_in_a_member_of_a_workspace() {
    let project = node_project("npm test --workspaces", "vitest", "runners-js");
    let tests = "import { expect, it } from 'vitest';\nimport add from '../../add.js';\n\
        it('two', () => expect(add(1, 1)).toBe(2));\nit('fine', () => {});\n";
    project.commit(&[
        ("package.json", r#"{"workspaces": ["packages/*"]}"#),
        ("packages/sums/package.json", r#"{"name": "sums", "scripts": {"test": "vitest"}}"#),
        ("packages/sums/add.test.js", tests),
    ]);
    init_and_try(&project, &[("tests-lost", "sed -i 3d packages/sums/add.test.js"), ("succeeded", MEND)]);
}

#[test]
fn a_cmake_project() {
    let mut project = Project::empty();
    use_tools(&mut project, &["cmake/bin"]);
    let lists = "cmake_minimum_required(VERSION 3.21)\nproject(calc C)\nadd_executable(calc calc.c)\n\
        option(CALC_TESTS \"\" OFF)\nif(CALC_TESTS)\nenable_testing()\nadd_test(NAME fine COMMAND true)\n\
        add_test(NAME two COMMAND calc)\nendif()\n";
    project.commit(&[("CMakeLists.txt", lists), ("calc.c", "int main(void) { return 1 - 1 != 2; }\n")]);
    let scripts =
        [("tests-lost", "sed -i '/NAME two/d' CMakeLists.txt"), ("succeeded", "sed -i 's/1 - 1/1 + 1/' calc.c")];
    init_and_try(&project, &scripts);
}
