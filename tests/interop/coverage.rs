//! The coverage of changed lines, from real coverage.py and c8. Each writes LCOV for one gate and Cobertura for another.

use serde_json::{Value, json};

use crate::runners::try_agents;
use crate::support::{Project, Run, assert_contains};
use crate::use_tools;

/// Makes one gate for each command and its coverage report.
fn gates(reports: [(&str, &str); 2]) -> String {
    let mut policy = "gates:\n".to_owned();
    for (name, (command, report)) in ["lcov", "cobertura"].into_iter().zip(reports) {
        policy +=
            &format!("  {name}: {}\n", json!({"command": command, "coverage": report, "min_changed_coverage": 80}));
    }
    policy
}

/// Asserts what both gates say of a node's change: how many of its lines ran, and where the findings are.
#[track_caller]
fn assert_coverage(run: &Run, node: &str, proof: &str, places: &[&str]) {
    let gates = run.summary["gates"].as_array().unwrap().iter();
    let verdicts: Vec<&Value> = gates.filter(|gate| gate["round"] == "candidate" && gate["node"] == node).collect();
    assert_eq!(verdicts.len(), 2, "{}", run.stderr);
    for verdict in verdicts {
        assert_contains(verdict["proof"].as_str().unwrap(), proof);
        let place = |finding: &Value| format!("{}:{}", finding["path"].as_str().unwrap(), finding["line"]);
        assert_eq!(
            verdict["findings"].as_array().unwrap().iter().map(place).collect::<Vec<_>>(),
            places,
            "{verdict:#}"
        );
    }
}

#[test]
fn coverage_py() {
    let mut project = Project::empty();
    use_tools(&mut project, &["coverage-py/bin"]);
    project.commit(&[
        (".gitignore", ".coverage\n"),
        ("src/shop/__init__.py", ""),
        ("src/shop/calc.py", "def add(a, b):\n    return a + b\n"),
        ("src/shop/price.py", "def net(gross):\n    return round(\n        gross / 1.2,\n    )\n"),
        // Cobertura names a file from its source directory, and so gives this one's path for the other.
        ("calc.py", ""),
        ("tests/test_add.py", "from shop import calc\ndef test_add(): assert calc.add(1, 1) == 2\n"),
    ]);
    let double = r"printf '\n# Twice as much.\ndef double(a):\n    return a * 2\n' >> src/shop/calc.py";
    let scripts: [(&str, &str); 5] = [
        ("gate_untested", double),
        ("gate_unloaded", "mkdir src/shop/more; echo 'print(1)' > src/shop/more/tax.py"),
        ("gate_continued", "sed -i s/1.2/1.1/ src/shop/price.py"),
        (
            "succeeded_tested",
            &format!("{double}; echo 'def test_double(): assert calc.double(2)' >> tests/test_add.py"),
        ),
        ("succeeded_outside", "mkdir docs; echo 'print(1)' > docs/conf.py; echo Shop > README.md"),
    ];
    let test = "PYTHONPATH=src coverage run --branch --source=src/shop -m pytest";
    let policy = gates([(&format!("{test} && coverage lcov"), "coverage.lcov"), ("coverage xml", "coverage.xml")]);

    let run = try_agents(&project, &policy, &scripts);

    assert_coverage(&run, "gate_untested", "the tests ran 1 of 2 changed lines", &["src/shop/calc.py:6"]);
    assert_coverage(&run, "gate_unloaded", "the tests ran 0 of 1 changed line", &["src/shop/more/tax.py:1"]);
    assert_coverage(&run, "gate_continued", "the tests ran 0 of 1 changed line", &["src/shop/price.py:2"]);
    assert_coverage(&run, "succeeded_tested", "the tests ran 2 of 2 changed lines", &[]);
    assert_coverage(&run, "succeeded_outside", "coverage was not measured for docs/conf.py", &[]);
}

#[test]
fn c8() {
    let mut project = Project::empty();
    use_tools(&mut project, &["conda/bin", "coverage-js/node_modules/.bin"]);
    let test = "const calc = require('../lib/calc');\nrequire('node:test')('adds', () => { calc.add(1, 1); });\n";
    project.commit(&[
        (".gitignore", "coverage\n"),
        ("package.json", "{}"),
        ("lib/calc.js", "exports.add = (a, b) => a + b;\n"),
        ("test/add.js", test),
    ]);
    let double = r"printf '\nexports.double = (a) => {\n  return a * 2;\n};\n' >> lib/calc.js";
    let scripts: [(&str, &str); 4] = [
        ("gate_untested", double),
        ("gate_unloaded", "echo 'console.log(1);' > lib/tax.js"),
        ("succeeded_tested", &format!("{double}; echo 'calc.double(2);' >> test/add.js")),
        ("succeeded_outside", "echo 'module.exports = [];' > eslint.config.js"),
    ];
    let policy = gates([
        ("c8 --reporter=lcovonly node --test", "coverage/lcov.info"),
        ("c8 report --reporter=cobertura", "coverage/cobertura-coverage.xml"),
    ]);

    let run = try_agents(&project, &policy, &scripts);

    assert_coverage(&run, "gate_untested", "the tests ran 2 of 3 changed lines", &["lib/calc.js:4"]);
    assert_coverage(&run, "gate_unloaded", "the tests ran 0 of 1 changed line", &["lib/tax.js:1"]);
    assert_coverage(&run, "succeeded_tested", "the tests ran 3 of 3 changed lines", &[]);
    assert_coverage(&run, "succeeded_outside", "coverage was not measured for eslint.config.js", &[]);
}
