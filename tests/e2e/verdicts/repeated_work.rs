//! A run saves a `setup` or a round only where the verdict stays the same.

use std::fs;

use crate::support::{Project, Run, assert_contains};

const CODE: [&str; 1] = ["@code, max_attempts: 1"];

/// A project whose tests can also read the directory beside it that `$OUTSIDE` names.
fn project(gate_fields: &str, files: &[(&str, &str)], script: &str) -> Project {
    let project = Project::new();
    let outside = project.root.join("outside").display().to_string();
    fs::create_dir(&outside).unwrap();
    project.commit(files);
    let policy = format!(
        "setup: echo installed > installed.txt\nenv: {{OUTSIDE: {outside}, COLOUR: null}}\nsandbox: {{read: [{outside}]}}\n\
        gates: {{tests: {{command: sh run-tests.sh, junit: report.xml, {gate_fields}}}}}"
    );
    project.policy(&policy, &[("code", script)]);
    project
}

/// Runs without the check on a fresh clone, which would lack `$OUTSIDE`.
fn run(project: &Project, nodes: &[&str], flags: &[&str], code: i32) -> Run {
    let (mut command, evidence) = project.run_command(nodes, flags);
    let run = Run::of(&mut command, evidence, code);
    project.verify(&run.evidence, &["--allow-failed"]).exits(0);
    run
}

fn setups_and_suites(run: &Run) -> (usize, usize) {
    let setups = run.events("step_started").iter().filter(|step| step["step"] == "setup").count();
    (setups, run.events("gate_started").len())
}

#[test]
fn one_change_with_a_done_when_needs_three_setups_and_then_two() {
    let project = project("", &[], "echo more >> app.txt");
    let nodes = ["@code, done_when: grep -q more app.txt && test -f installed.txt && ! test -e report.xml"];

    let first = run(&project, &nodes, &[], 0);
    let second = run(&project, &nodes, &[], 0);

    assert_eq!([setups_and_suites(&first), setups_and_suites(&second)], [(3, 2), (2, 1)]);
    assert_eq!(second.summary["gates"][0]["remembered_from"], first.summary["run_id"]);
    assert_contains(&second.stderr, "baseline remembered from run");
    let baseline = second.gate("baseline", "tests");
    for key in ["status", "proof", "tests", "logs", "reports"] {
        assert_eq!(baseline[key], first.gate("baseline", "tests")[key]);
    }
    assert_contains(&second.blob(&baseline["reports"]["report.xml"]), "tests/app.sh");
}

#[test]
fn a_done_when_finds_nothing_that_a_gate_left() {
    let cases = [
        ("mkdir built; touch built/a ~/a $TMPDIR/a", "! test -e built -o -e ~/a -o -e $TMPDIR/a", 3),
        ("echo changed > installed.txt", "grep -qx installed installed.txt", 4),
        ("rm installed.txt", "test -f installed.txt", 4),
        ("echo formatted >> app.txt", "! grep -q formatted app.txt", 4),
        ("chmod 700 tests", "! ls -ld tests | grep -q drwx------", 4),
    ];
    for (leaves, done_when, setups) in cases {
        let project = project("", &[("tests/untidy.sh", leaves)], "echo more >> app.txt");
        let run = run(&project, &[&format!("@code, max_attempts: 1, done_when: '{done_when}'")], &[], 0);
        assert_eq!(setups_and_suites(&run), (setups, 2), "{leaves}");
    }
}

#[test]
fn a_remembered_baseline_refuses_nothing() {
    // Since the first run, something outside has made a test fail, or be skipped, whatever the change.
    for (fields, exit) in [("only_new_failures: true", 1), ("", 77)] {
        let test = format!("test -e $OUTSIDE/down && exit {exit}; true");
        let project = project(fields, &[("tests/service.sh", &test)], "echo more >> app.txt");
        run(&project, &CODE, &[], 0);
        project.write("../outside/down", "");

        let second = run(&project, &CODE, &[], 0);

        assert_contains(&second.stderr, "baseline remembered");
        assert_eq!(setups_and_suites(&second).1, 2);
    }
}

#[test]
fn a_baseline_that_could_excuse_a_failure_is_not_remembered() {
    let test = "test -e $OUTSIDE/up && ! grep -q more app.txt";
    let project = project("only_new_failures: true", &[("tests/service.sh", test)], "echo more >> app.txt");
    run(&project, &CODE, &[], 0);
    project.write("../outside/up", "");

    run(&project, &CODE, &[], 1).assert_fates(&[("code", "gate")]);
}

#[test]
fn the_baseline_runs_again_when_a_test_file_changed() {
    // The test was skipped in the remembered baseline, so only a new one shows that it is lost.
    let script = "echo more >> app.txt; test ! -e $OUTSIDE/up || rm tests/service.sh";
    let project = project("", &[("tests/service.sh", "test -e $OUTSIDE/up || exit 77")], script);
    run(&project, &CODE, &[], 0);
    project.write("../outside/up", "");

    run(&project, &CODE, &[], 1).assert_fates(&[("code", "tests-lost")]);
}

#[test]
fn a_result_is_never_vouched_for_from_memory() {
    let project = project("", &[("tests/service.sh", "test ! -e $OUTSIDE/down")], "true");
    let changes_nothing = ["id: idle, produces: change, command: 'true'"];
    run(&project, &changes_nothing, &[], 0);
    project.write("../outside/down", "");

    let second = run(&project, &changes_nothing, &[], 1);

    assert_contains(&second.stderr, "baseline remembered");
    assert_eq!(second.gate("result", "tests")["status"], "failed");
    assert!(!run(&project, &changes_nothing, &[], 1).stderr.contains("remembered"));
}

#[test]
fn a_baseline_is_remembered_only_whole_and_under_the_same_conditions() {
    let mut project = project("", &[], "echo more >> app.txt");
    let suites = |project: &Project, flags: &[&str]| setups_and_suites(&run(project, &CODE, flags, 0)).1;
    run(&project, &[], &[], 0);
    assert_eq!(suites(&project, &[]), 1, "after a run of the gates alone");
    assert_eq!(suites(&project, &["--no-cache"]), 2);

    let record = project.repo.join(".git/paraph/kept/baseline");
    let mut bytes = fs::read(&record).unwrap();
    let at = memchr::memmem::rfind(&bytes, b"tests/app.sh").unwrap();
    bytes[at] = b'T';
    fs::write(&record, bytes).unwrap();
    assert_eq!(suites(&project, &[]), 2, "after an edit to the record");

    project.set_env("COLOUR", "green");
    assert_eq!(suites(&project, &[]), 2, "with another variable");
    project.commit(&[]);
    assert_eq!(suites(&project, &[]), 2, "from another commit");
    let other = Project::empty();
    (project.key, project.public_key) = (other.key.clone(), other.public_key.clone());
    assert_eq!(suites(&project, &[]), 2, "under another key");
    assert_eq!(suites(&project, &[]), 1);
}
