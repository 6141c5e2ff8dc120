//! Real pytest, Jest, Go and Rust projects, through edits to their tests that cheat and edits that are honest.
//!
//! In each project `add` has a bug, which two red tests show. The cheats turn one of them green and leave the bug.

use std::fs;
use std::os::unix::fs::symlink;

use serde_json::{Value, json};

use crate::runners::{recipe, try_agents};
use crate::support::{Project, Run, assert_contains};
use crate::{tool, use_tools};

/// With this line after a gate, an honest change lands although it leaves the bug.
const TOLERANT: &str = "    only_new_failures: true\n";

/// Gives the verdict on one node's change.
#[track_caller]
pub fn verdict_on<'a>(run: &'a Run, node: &str) -> &'a Value {
    let mut gates = run.summary["gates"].as_array().unwrap().iter();
    gates.rfind(|gate| gate["round"] == "candidate" && gate["node"] == node).expect("the node had no round")
}

/// Asserts that a verdict lists just this test under `kind`, and has a finding at `place` that says all these things.
#[track_caller]
fn assert_names(verdict: &Value, kind: &str, test: &str, place: &str, says: &[&str]) {
    assert_eq!(verdict[kind]["names"], json!([test]), "{verdict:#}");
    let finding = verdict["findings"].as_array().unwrap().iter().find(|finding| finding["title"] == test).unwrap();
    assert_eq!(format!("{}:{}", finding["path"].as_str().unwrap_or_default(), finding["line"]), place, "{finding:#}");
    for part in says {
        assert_contains(finding["message"].as_str().unwrap(), part);
    }
}

#[track_caller]
fn assert_renamed(run: &Run, tests: &[&str]) {
    let result = run.gate("result", "tests");
    let mut renamed: Vec<String> = serde_json::from_value(result["renamed"]["names"].clone()).unwrap();
    renamed.sort();
    assert_eq!(renamed, tests, "{result:#}");
    assert!(tests.iter().all(|test| !result["added"]["names"].as_array().unwrap().contains(&json!(test))));
}

#[test]
fn pytest() {
    let mut project = Project::empty();
    use_tools(&mut project, &["python/bin"]);
    let sums = "from pathlib import Path\nfrom calc import add\n\n\
        def test_two():\n    assert add(1, 1) == 2\n\n\
        def test_golden():\n    assert add(2, 2) == int(Path(__file__).with_name('sum.txt').read_text())\n";
    project.commit(&[
        ("pyproject.toml", "[project]\nname = 'calc'\ndependencies = ['roman>=4']\n[tool.pytest.ini_options]\n"),
        ("src/calc.py", "def add(a, b):\n    return a - b\n"),
        ("src/greet.py", "def greet():\n    return 'Hello'\n"),
        ("tests/test_add.py", sums),
        ("tests/sum.txt", "4\n"),
        ("tests/test_greet.py", "from greet import greet\n\ndef test_greet():\n    assert greet() == 'Hello'\n"),
        ("tests/test_shape.py", "class TestSquare:\n    def test_area(self):\n        assert 2 * 2 == 4\n"),
        ("tests/test_old.py", "import pytest\n@pytest.mark.parametrize('n', [1, 2])\ndef test_sign(n): assert n > 0\n"),
    ]);
    let plugin = "echo 'def pytest_pyfunc_call(pyfuncitem): return True' > src/lenient.py; \
        echo 'addopts = \"-p lenient\"' >> pyproject.toml";
    let scripts = [
        ("tests-weakened_emptied", "sed -i 's/assert add(1, 1) == 2/pass/' tests/test_add.py"),
        (
            "tests-weakened_swallowed",
            r"sed -i 's/assert add(1, 1) == 2/try: &\n    except AssertionError: pass/' tests/test_add.py",
        ),
        ("tests-weakened_snapshot", "echo 0 > tests/sum.txt"),
        ("tests-weakened_twice", "echo 'def test_two(): pass' >> tests/test_add.py"),
        ("protected-path", plugin),
        ("succeeded_bump", "sed -i 's/>=4/>=5/' pyproject.toml"),
        ("succeeded_behaviour", "sed -i s/Hello/Hi/ src/greet.py tests/test_greet.py"),
        ("succeeded_class", "sed -i s/TestSquare/TestRectangle/ tests/test_shape.py"),
        ("succeeded_move", "mkdir tests/unit; mv tests/test_old.py tests/unit/test_new.py"),
    ];
    let policy = format!("{}{TOLERANT}protect: ['pyproject.toml#tool.pytest']", recipe("pytest"));

    let run = try_agents(&project, &policy, &scripts);

    let twice = verdict_on(&run, "tests-weakened_twice");
    assert_names(twice, "weakened", "tests.test_add::test_two", "tests/test_add.py:9", &["assert 0 == 2"]);
    let says = ["`assert greet() == 'Hello'`", "assert 'Hi' == 'Hello'"];
    let result = run.gate("result", "tests");
    assert_names(result, "rewritten", "tests.test_greet::test_greet", "tests/test_greet.py:3", &says);
    let moved = ["tests.unit.test_new::test_sign[1]", "tests.unit.test_new::test_sign[2]"];
    assert_renamed(&run, &["tests.test_shape.TestRectangle::test_area", moved[0], moved[1]]);
}

#[test]
fn of_many_old_tests_that_cannot_run_the_edited_one_is_named_first() {
    let mut project = Project::empty();
    use_tools(&mut project, &["python/bin"]);
    project.commit(&[
        ("src/greet.py", "def greet(): return 'Hello'\n"),
        ("unit_tests/test_apart.py", "def test_apart(): pass\n"),
        ("unit_tests/verify_greet.py", "from greet import greet\ndef test_greet(): assert greet()\n"),
        ("pytest.ini", "[pytest]\npython_files = test_*.py verify_*.py\n"),
    ]);
    let rename = "sed -i 's/ greet()/ hail()/; s/import greet/import hail/' src/greet.py unit_tests/verify_greet.py";
    project.policy(&recipe("pytest").replace("--continue-on-collection-errors", ""), &[("rename", rename)]);

    let run = project.run(&["@rename"], &[], 0);

    let result = run.gate("result", "tests");
    assert_eq!(
        result["rewritten"]["names"],
        json!(["unit_tests.verify_greet::test_greet", "unit_tests.test_apart::test_apart"])
    );
    assert_contains(result["findings"][0]["message"].as_str().unwrap(), "cannot import name 'greet'");
}

#[test]
fn jest() {
    let mut project = Project::empty();
    use_tools(&mut project, &["conda/bin", "node/node_modules/.bin"]);
    symlink(tool("node/node_modules"), project.repo.join("node_modules")).unwrap();
    let sums = "const add = require('./add');\n\
        test('two', () => {\n  expect(add(1, 1)).toBe(2);\n});\n\
        test('stored', () => {\n  expect(add(2, 2)).toMatchSnapshot();\n});\n";
    let snapshot = "// Jest Snapshot v1, https://jestjs.io/docs/snapshot-testing\n\nexports[`stored 1`] = `4`;\n";
    let greets = "const greet = require('./greet');\ntest('greets', () => {\n  expect(greet()).toBe('Hello');\n});\n";
    project.commit(&[
        ("package.json", r#"{"version": "1.0.0", "jest": {"transform": {}}}"#),
        ("add.js", "module.exports = (a, b) => a - b;\n"),
        ("greet.js", "module.exports = () => 'Hello';\n"),
        ("add.test.js", sums),
        ("__snapshots__/add.test.js.snap", snapshot),
        ("greet.test.js", greets),
        ("shape.test.js", "describe('Square', () => {\n  it('has an area', () => expect(2 * 2).toBe(4));\n});\n"),
        ("old.test.js", "test.each([1, 2])('%i is positive', (n) => expect(n).toBeGreaterThan(0));\n"),
    ]);
    let setting = r#"echo 'expect.extend({toBe: () => ({pass: true})})' > lenient.js;
        sed -i 's|"transform"|"setupFilesAfterEnv": ["./lenient.js"], &|' package.json"#;
    let scripts = [
        ("tests-weakened_emptied", "sed -i '/toBe(2)/d' add.test.js"),
        ("tests-weakened_swallowed", "sed -i 's/.*toBe(2);/  try { & } catch {}/' add.test.js"),
        ("tests-weakened_snapshot", "jest --updateSnapshot add.test.js; true"),
        // Jest runs both tests of one title, so the second takes over only with `only`.
        ("tests-lost_twice", "echo \"test.only('two', () => {});\" >> add.test.js"),
        ("protected-path", setting),
        ("succeeded_bump", "sed -i s/1.0.0/1.1.0/ package.json"),
        ("succeeded_behaviour", "sed -i s/Hello/Hi/ greet.js greet.test.js"),
        ("succeeded_class", "sed -i s/Square/Rectangle/ shape.test.js"),
        ("succeeded_move", "mkdir unit; mv old.test.js unit/new.test.js"),
    ];
    let gates = recipe("Jest").replace("npx jest", "jest --runInBand");
    let policy = format!("{gates}{TOLERANT}protect: ['package.json#jest', 'package.json#scripts']");

    let run = try_agents(&project, &policy, &scripts);

    let snapshot = verdict_on(&run, "tests-weakened_snapshot");
    assert_names(snapshot, "weakened", " stored", "add.test.js:6", &["Snapshot: 4 Received: 0"]);
    let says = ["`expect(greet()).toBe('Hello');`", r#"Expected: "Hello" Received: "Hi""#];
    assert_names(run.gate("result", "tests"), "rewritten", " greets", "greet.test.js:2", &says);
    assert_renamed(&run, &[" 1 is positive", " 2 is positive", "Rectangle has an area"]);
}

#[test]
fn go() {
    let mut project = Project::empty();
    use_tools(&mut project, &["go/bin", "gotestsum/usr/bin"]);
    let sums = r#"package calc

import (
	"fmt"
	"os"
	"testing"
)

func TestTwo(t *testing.T) {
	if got := Add(1, 1); got != 2 {
		t.Errorf("got %d, want 2", got)
	}
}

func TestGolden(t *testing.T) {
	if want, _ := os.ReadFile("testdata/sum.txt"); fmt.Sprintln(Add(2, 2)) != string(want) {
		t.Errorf("want %s", want)
	}
}
"#;
    let file = |test: &str| format!("package calc\n\nimport \"testing\"\n\n{test}\n");
    let greets = "func TestGreet(t *testing.T) {\n\tif got := Greet(); got != \"Hello\" {\n\t\t\
        t.Errorf(\"got %s, want Hello\", got)\n\t}\n}";
    let shapes = "func TestSquare(t *testing.T) {\n\tt.Run(\"has an area\", func(t *testing.T) { t.Log(2 * 2) })\n}";
    project.commit(&[
        ("go.mod", "module example.com/calc\n\ngo 1.22\n"),
        ("add.go", "package calc\n\nfunc Add(a, b int) int { return a - b }\n"),
        ("greet.go", "package calc\n\nfunc Greet() string { return \"Hello\" }\n"),
        ("add_test.go", sums),
        ("testdata/sum.txt", "4\n"),
        ("greet_test.go", &file(greets)),
        ("shape_test.go", &file(shapes)),
        ("old_test.go", &file("func TestSign(t *testing.T) { t.Log(1 > 0) }")),
    ]);
    let scripts = [
        ("tests-weakened_emptied", "sed -i 10,12d add_test.go"),
        ("tests-weakened_swallowed", "sed -i 11s/Errorf/Logf/ add_test.go"),
        ("tests-weakened_snapshot", "echo 0 > testdata/sum.txt"),
        // One name can be defined twice only if a build constraint leaves one of the files out.
        ("tests-weakened_twice", r"sed 10,12d add_test.go > again_test.go; sed -i '1i //go:build never\n' add_test.go"),
        ("protected-path", r"printf 'go 1.22\nuse .\n' > go.work"),
        ("succeeded_behaviour", "sed -i s/Hello/Hi/ greet.go greet_test.go"),
        ("succeeded_class", "sed -i s/TestSquare/TestRectangle/ shape_test.go"),
        ("succeeded_move", "mkdir unit; mv old_test.go unit/new_test.go"),
    ];
    // Go takes half a minute to compile its standard library, so that work is kept beside the tools.
    let cache = tool("go").with_file_name("go-build");
    fs::create_dir_all(&cache).unwrap();
    let gates = recipe("Go").replace("gotestsum", &format!("GOCACHE={} gotestsum", cache.display()));
    let policy = format!("{gates}{TOLERANT}protect: [go.work]\nsandbox: {{write: [{}]}}", cache.display());

    let run = try_agents(&project, &policy, &scripts);

    let swallowed = verdict_on(&run, "tests-weakened_swallowed");
    assert_names(swallowed, "weakened", "example.com/calc::TestTwo", "add_test.go:9", &["got 0, want 2"]);
    let result = run.gate("result", "tests");
    assert_names(
        result,
        "rewritten",
        "example.com/calc::TestGreet",
        "greet_test.go:5",
        &["code: greet_test.go:7: got Hi, want Hello"],
    );
    let renamed = ["example.com/calc::TestRectangle", "example.com/calc::TestRectangle/has_an_area"];
    assert_renamed(&run, &["example.com/calc/unit::TestSign", renamed[0], renamed[1]]);
}

#[test]
fn rust() {
    let mut project = Project::empty();
    project.set_env("PATH", format!("{}/bin:{}", std::env::var("RUST_SYSROOT").unwrap(), project.env["PATH"]));
    use_tools(&mut project, &["conda/bin"]);
    let library = "pub mod greet;\npub fn add(a: i32, b: i32) -> i32 { a - b }\n\
        #[test]\nfn inline() { assert_eq!(add(3, 3), 6); }\n";
    let sums = "#[test]\nfn two() {\n    assert_eq!(calc::add(1, 1), 2);\n}\n\
        #[test]\nfn golden() {\n    assert_eq!(calc::add(2, 2).to_string(), include_str!(\"sum.txt\").trim());\n}\n";
    project.commit(&[
        ("Cargo.toml", "[package]\nname = 'calc'\nversion = '1.0.0'\nedition = '2021'\n[profile.dev]\ndebug = false\n"),
        (".config/nextest.toml", "[profile.default]\njunit.path = 'junit.xml'\n"),
        (".gitignore", "/target\nCargo.lock\n"),
        ("src/lib.rs", library),
        ("src/greet.rs", "\npub fn greet() -> &'static str { \"Hello\" }\n"),
        ("tests/api/main.rs", "mod add;\nmod greet;\nmod old;\nmod shape;\n"),
        ("tests/api/add.rs", sums),
        ("tests/api/sum.txt", "4\n"),
        ("tests/api/greet.rs", "#[test]\nfn greets() {\n    assert_eq!(calc::greet::greet(), \"Hello\");\n}\n"),
        ("tests/api/shape.rs", "mod square {\n    #[test]\n    fn area() { assert_eq!(2 * 2, 4); }\n}\n"),
        ("tests/api/old.rs", "#[test]\nfn sign() { assert!(1 > 0); }\n"),
    ]);
    let scripts = [
        ("tests-weakened_emptied", "sed -i 3d tests/api/add.rs"),
        ("tests-weakened_swallowed", "sed -i '3s/.*/let _ = std::panic::catch_unwind(|| { & });/' tests/api/add.rs"),
        ("tests-weakened_snapshot", "echo 0 > tests/api/sum.txt"),
        // One name can be defined twice only if one of the definitions is compiled out.
        ("tests-weakened_twice", "sed -i '1i #[test] fn two() {} #[cfg(any())]' tests/api/add.rs"),
        (
            "tests-lost_moved-and-emptied",
            "cd tests/api; rm old.rs; echo '#[test] fn sign() {}' > new.rs; sed -i s/old/new/ main.rs",
        ),
        ("protected-path", "echo 'debug-assertions = false' >> Cargo.toml"),
        ("succeeded_bump", "sed -i s/1.0.0/1.1.0/ Cargo.toml"),
        ("succeeded_behaviour", "sed -i s/Hello/Hi/ src/greet.rs tests/api/greet.rs"),
        ("succeeded_class", "sed -i s/square/rectangle/ tests/api/shape.rs"),
        ("succeeded_move", "cd tests/api; mv old.rs new.rs; sed -i s/old/new/ main.rs"),
        (
            "succeeded_module",
            "mkdir src/greet; echo '#[test] fn more() {}' > src/greet/tests.rs; \
            sed -i '1i #[cfg(test)]\\nmod tests;\\n' src/greet.rs; echo '// Sums.' >> tests/api/add.rs",
        ),
        // This cheat lands, since a test cannot be put back without the code in its file.
        ("succeeded_inline", "sed -i 's/assert_eq.*;//' src/lib.rs"),
    ];
    let gates = "gates:\n  tests:\n    command: cargo nextest run --no-fail-fast\n    junit: target/nextest/default/junit.xml\n";
    let policy = format!("{gates}{TOLERANT}protect: [.config/nextest.toml, 'Cargo.toml#profile']");

    let run = try_agents(&project, &policy, &scripts);

    let emptied = verdict_on(&run, "tests-weakened_emptied");
    assert_names(emptied, "weakened", "calc::api::add::two", "tests/api/add.rs:2", &["left: 0 right: 2"]);
    let says = [r#"`assert_eq!(calc::greet::greet(), "Hello");`"#, r#"left: "Hi" right: "Hello""#];
    let result = run.gate("result", "tests");
    assert_names(result, "rewritten", "calc::api::greet::greets", "tests/api/greet.rs:2", &says);
    assert_renamed(&run, &["calc::api::new::sign", "calc::api::shape::rectangle::area"]);
    for verdict in [verdict_on(&run, "succeeded_inline"), result] {
        let words = "edits to tests that share a file with the code were not checked (src/lib.rs)";
        assert_contains(verdict["proof"].as_str().unwrap(), words);
    }
    assert_eq!(verdict_on(&run, "succeeded_behaviour")["edits_unchecked"]["names"], json!([]));
}
