//! The changed lines are held against a gate's coverage report.

use serde_json::{Value, json};

use crate::support::{Project, Run, assert_contains};

const LCOV: &str = "TN:\nSF:lib/a.sh\nDA:1,0\nDA:2,3\nDA:3,0\nDA:4,0\nDA:6,1\nLF:5\nend_of_record\n";
const FIVE_MORE_LINES: &str = "printf '2\\n3\\n4\\n# 5\\n6\\n' >> lib/a.sh; echo true > tests/new.sh";

/// A project whose gate writes this report, with `@` in it standing for the worktree.
fn measured(report: &str, fields: &str, script: &str) -> Project {
    let project = Project::new();
    project.commit(&[("lib/a.sh", "1\n"), ("sample", report)]);
    let command = r#"'sed "s,@,$PWD," sample > cover.out; sh run-tests.sh'"#;
    let gate = format!("gates:\n  tests: {{command: {command}, junit: report.xml, coverage: cover.out, {fields}}}");
    project.policy(&gate, &[("a", script)]);
    project
}

fn places(run: &Run) -> Value {
    let findings = run.gate("candidate", "tests")["findings"].as_array().unwrap();
    findings.iter().map(|finding| json!([finding["path"], finding["line"], finding["level"]])).collect()
}

#[test]
fn both_formats_give_the_changed_lines_that_no_test_ran() {
    let lines: String = [(1, 0), (2, 3), (3, 0), (4, 0), (6, 1)]
        .map(|(line, hits)| format!("<line number='{line}' hits='{hits}'/>"))
        .concat();
    let cobertura = format!(
        "<?xml version='1.0'?>\n<!DOCTYPE coverage SYSTEM 'coverage-04.dtd'>\n<coverage><sources><source>@/lib</source></sources>\
         <packages><package><classes><class filename='a.sh'><lines>{lines}</lines></class></classes></package></packages></coverage>"
    );
    let as_saved = format!("\u{feff}{}", LCOV.replace('\n', "\r\n").replace("lib/", "@/lib/"));
    for report in [LCOV, &as_saved, &cobertura] {
        let project = measured(report, "min_changed_coverage: 50%", FIVE_MORE_LINES);
        let run = project.run(&["@a"], &[], 0);

        assert_eq!(places(&run), json!([["lib/a.sh", 3, "warning"]]));
        assert_eq!(run.statement()["predicate"]["gates"][0]["changed_coverage"], json!({"lines": 4, "run": 2}));
        assert_contains(&run.stderr, "lib/a.sh:3: no test ran the changed lines 3 to 4");
    }
}

#[test]
fn too_little_coverage_fails_the_gate_and_cannot_be_waived() {
    let run = measured(LCOV, "min_changed_coverage: 51", FIVE_MORE_LINES).run(&["@a, max_attempts: 1"], &[], 1);

    run.assert_fates(&[("a", "gate")]);
    assert_eq!(places(&run), json!([["lib/a.sh", 3, "failure"]]));
    assert!(!run.stderr.contains("--waive"));
}

#[test]
fn a_source_file_that_the_report_lacks_is_never_covered() {
    let script = "echo new > lib/b.sh; mkdir tools; echo new > tools/c.sh; echo text > lib/notes.md";

    let run = measured(LCOV, "", script).run(&["@a"], &[], 0);

    assert_eq!(places(&run), json!([["lib/b.sh", 1, "warning"]]));
    let proof = "1 test run, the tests ran 0 of 1 changed line, coverage was not measured for tools/c.sh";
    assert_eq!(run.gate("result", "tests")["proof"], proof);
}

#[test]
fn a_file_that_only_moved_has_no_changed_line() {
    let project = measured(LCOV, "min_changed_coverage: 100", "mv lib/b.sh lib/c.sh");
    project.commit(&[("lib/b.sh", "never run\n")]);

    assert_eq!(project.run(&["@a"], &[], 0).gate("result", "tests")["proof"], "1 test run, no changed line to cover");
}

#[test]
fn a_report_of_no_use_is_an_error_that_names_it() {
    let reports = [
        ("", "it measures no file"),
        ("SF:lib/a.sh\nDA:1,1\n", "it is cut short"),
        ("SF:lib/a.sh\nDA:1\nend_of_record\n", "at line 2"),
        ("<coverage><packages>", "it is cut short"),
        ("<testsuite/>", "its root is <testsuite>"),
        ("{\"files\": {}}", "neither Cobertura nor whole LCOV"),
        ("SF:/elsewhere/z.c\nDA:1,1\nend_of_record\n", "other files than this project's, such as /elsewhere/z.c"),
    ];
    for (report, cause) in reports {
        let run = measured(report, "", "true").run(&[], &[], 1);

        let gate = run.gate("result", "tests");
        assert_eq!(gate["status"], "error");
        assert_contains(gate["proof"].as_str().unwrap(), "cover.out");
        assert_contains(gate["proof"].as_str().unwrap(), cause);
    }
}

#[test]
fn a_missing_report_is_an_error_unless_the_tests_failed() {
    let project = Project::new();
    project.commit(&[("lcov.info", LCOV), ("lib/a.sh", "1\n")]);
    project.policy("gates:\n  tests: {command: sh run-tests.sh, junit: report.xml, coverage: lcov.info}", &[]);
    assert_eq!(
        project.run(&[], &[], 1).gate("result", "tests")["proof"],
        "the command wrote no coverage report at lcov.info"
    );

    project.commit(&[("app.txt", "two\n")]);
    assert_eq!(project.run(&[], &[], 1).gate("result", "tests")["status"], "failed");
}

#[test]
fn a_persons_commits_are_measured_from_the_base() {
    let project = measured(LCOV, "min_changed_coverage: 80", "true");
    project.commit(&[("lib/a.sh", "1\n2\n3\n")]);

    project.run(&[], &[], 0);
    let run = project.run(&[], &["--base", "HEAD^"], 1);

    assert_contains(run.gate("result", "tests")["proof"].as_str().unwrap(), "the tests ran 1 of 2 changed lines");
}
