//! What `doctor`, a run and its views say of a gate that is red, and of other things that a new user trips over.

use std::fs;

use crate::support::{Project, TESTS_GATE, assert_contains};

const SETTING: &str = "only_new_failures";

/// Makes a project whose gate reports these test cases, and exits with this code.
fn reporting(cases: &str, code: u8, more: &str) -> Project {
    let project = Project::empty();
    project.write("report.sh", format!("echo \"<testsuite>{cases}</testsuite>\" > r.xml; echo the end; exit {code}"));
    project.policy(&format!("gates:\n  tests: {{command: sh report.sh, junit: r.xml, {more}}}"), &[]);
    project
}

#[test]
fn doctor_shows_the_first_error_and_advises_tolerance_only_where_it_helps() {
    let doctor = |project: Project, code| project.paraph(&["doctor", "--trust"]).exits(code).stdout;
    let failed = "<testcase name='fine'/><testcase name='sum'><failure message='expected 2, got 3'/></testcase>";
    let said = doctor(reporting(failed, 1, ""), 1);
    for part in ["expected 2, got 3", SETTING, "NOT READY"] {
        assert_contains(&said, part);
    }
    let said = doctor(reporting(failed, 1, "only_new_failures: true"), 0);
    assert!(said.contains("1 failing as before") && !said.contains(SETTING), "{said}");

    let broken = "<testcase name='fine'/><testcase name='sum'><error message='fixture mocker not found'/></testcase>";
    let said = doctor(reporting(broken, 1, ""), 1);
    assert!(said.contains("fixture mocker not found") && !said.contains(SETTING), "{said}");
    let said = doctor(reporting("<testcase name='fine'/>", 1, ""), 1);
    assert!(said.contains("│ the end") && !said.contains(SETTING), "{said}");
}

#[test]
fn doctor_says_once_that_setup_failed() {
    let project = Project::new();
    let setup = "setup: 'echo error: no such package; seq 30; false'";
    project.policy(&format!("{setup}\ngates:\n  one: {{command: 'true'}}\n  two: {{command: 'true'}}"), &[]);
    project.paraph(&["doctor", "--trust"]).exits(1).says("│ error: no such package").says("NOT READY 1 problem\n");
}

#[test]
fn doctor_notices_a_name_that_changes_unless_a_run_would_ignore_the_change() {
    let random = "$(od -An -N4 -tu1 /dev/urandom)";
    let project = reporting(&format!("<testcase name='draws {random}'/>"), 0, "");
    project.paraph(&["doctor", "--trust"]).exits(1).says("gave 1 test another name").says("│ draws ");
    reporting("<testcase name='at $(date +%s.%N)'/>", 0, "").paraph(&["doctor", "--trust"]).exits(0);
}

#[test]
fn doctor_names_the_registry_settings_that_children_lack_and_not_their_values() {
    let mut project = Project::new();
    project.set_env("PIP_INDEX_URL", "https://user:hunter2@packages.example.com/simple");
    project.set_env("GOPROXY", "https://packages.example.com");
    project.write("../home/.npmrc", "registry = https://packages.example.com\n");
    let policy = format!("{TESTS_GATE}setup: echo pip npm\n");
    project.policy(&policy, &[]);
    let said =
        project.paraph(&["doctor", "--trust"]).exits(0).says("PIP_INDEX_URL is set here").says("~/.npmrc").stdout;
    assert!(!said.contains("example.com") && !said.contains("GOPROXY"), "{said}");

    project.write(".npmrc", "registry=https://packages.example.com\n");
    project.policy(&format!("{policy}env: [PIP_INDEX_URL]"), &[]);
    let said = project.paraph(&["doctor", "--trust"]).exits(0).stdout;
    assert!(!said.contains("PIP_INDEX_URL") && !said.contains(".npmrc"), "{said}");
}

#[test]
fn a_failed_gates_hint_is_in_every_view() {
    let project = Project::new();
    let closed = project.write("../home/data.txt", "rows\n");
    project.policy(&format!("gates:\n  tests: {{command: cat {}}}", closed.display()), &[]);
    let run = project.run(&[], &[], 1);
    let show = |flags: &[&str]| project.paraph(&[&["show", run.path()], flags].concat()).exits(0);
    let file = |name: &str| fs::read_to_string(run.evidence.join(name)).unwrap();
    let views = [
        run.stderr.clone(),
        run.gate("result", "tests")["hint"].to_string(),
        show(&[]).stdout,
        show(&["--log", "tests"]).stderr,
        file("report.html"),
        file("junit.xml"),
        project.paraph(&["doctor", "--trust"]).exits(1).stdout,
    ];
    for view in views {
        assert_contains(&view, "sandbox.read");
    }
}

#[test]
fn a_variable_that_a_failed_child_misses_is_named_if_paraph_has_it() {
    let mut project = Project::new();
    project.policy("gates: {tests: {command: 'echo \"KeyError: $NAME\"; false'}}\nenv: [NAME]", &[]);
    project.set_env("DATABASE_URL", "postgres://localhost/shop");
    project.set_env("GITHUB_TOKEN", "dummy-token-value");

    for (name, is_hinted) in [("DATABASE_URL", true), ("ABSENT_URL", false), ("GITHUB_TOKEN", false)] {
        project.set_env("NAME", name);
        let stderr = project.paraph(&["run", "--trust"]).exits(1).stderr;
        assert_eq!(stderr.contains(&format!("help: {name} is set, and children do not get it")), is_hinted, "{stderr}");
    }
}

#[test]
fn a_change_that_fails_only_as_the_start_tree_did_is_told_of_the_setting() {
    let project = Project::new();
    project.commit(&[("tests/a.sh", "test -f a.txt\n"), ("tests/b.sh", "test -f b.txt\n")]);
    project.policy(TESTS_GATE, &[("half", "echo a > a.txt"), ("worse", "echo two > app.txt")]);
    let run = project.run(&["@half, max_attempts: 1"], &[], 1);
    assert_contains(&run.stderr, "give gate `tests` `only_new_failures: true`");
    assert_contains(&run.stderr, "gate tests failed on the untouched start tree");
    project.paraph(&["show", run.path(), "--log", "half"]).exits(0).says(SETTING);
    assert!(!project.run(&["@worse, max_attempts: 1"], &[], 1).stderr.contains(SETTING));
}

#[test]
fn intact_evidence_of_another_tree_is_not_called_a_forgery() {
    let project = Project::new();
    project.policy(TESTS_GATE, &[]);
    let run = project.run(&[], &[], 0);
    assert_contains(&run.stderr, "result no change was made");
    assert_contains(&run.stderr, "report.html");
    project.commit(&[("later.txt", "")]);
    let said = project.verify(&run.evidence, &["--commit", "HEAD"]).exits(1).says("the evidence is authentic").stdout;
    assert!(!said.contains("believe nothing"), "{said}");
}

#[test]
fn a_goal_given_as_a_manifest_is_pointed_to_the_flag() {
    let project = Project::new();
    project.paraph(&["run", "fix the bug", "--trust"]).exits(2).says("paraph run --goal 'fix the bug'");
}
