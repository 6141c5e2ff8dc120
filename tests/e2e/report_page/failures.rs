//! What failed, and the real error: on the page, and in the terminal.

use super::*;

const LONG_AND_FATAL: &str =
    "seq -f 'checked module %g, and all of its many functions and classes' 120; echo 'fatal: no licence'; exit 1";

#[test]
fn a_module_that_does_not_load_shows_its_error_and_the_line_that_raised_it() {
    let project = Project::empty();
    let frames = "/usr/lib/python3/importlib/util.py:90: in import_module\n    return load(name)\n".repeat(40);
    let report = format!(
        "<testsuite><testcase classname='' name='tests.test_shop'><error message='collection failure'>{frames}\
         tests/test_shop.py:1: in &lt;module>\n    import shop\nshop.py:3: in &lt;module>\n    RATE = os.rate\n\
         E   AttributeError: no rate</error></testcase></testsuite>"
    );
    project.commit(&[("sample.xml", &report), ("shop.py", ""), ("tests/test_shop.py", "")]);
    project.policy("gates: {tests: {command: cp sample.xml r.xml; echo collected; exit 2, junit: r.xml}}", &[]);

    let run = project.run(&[], &[], 1);

    let (error, failures) = ("AttributeError: no rate (raised at shop.py:3)", section(&run, "Failures"));
    assert_reads(&failures, &["tests/test_shop.py:1", error, "RATE = os.rate"]);
    assert_contains(&run.stderr, &format!("tests/test_shop.py:1: tests.test_shop: {error}"));
    assert_eq!(follow(&run, &failures, "log of tests"), "collected\n");
    assert_eq!(follow(&run, &failures, "r.xml"), report);
}

#[test]
fn the_frames_of_a_traceback_do_not_hide_its_error_in_a_gate_without_a_report() {
    let project = Project::new();
    let gate = r"test -e new.txt || exit 0; printf 'app.txt:1: in <module>\nE   KeyError: 7\n'; exit 1";
    project.policy(
        &format!("gates: {{tests: {{command: {}}}}}", serde_json::Value::from(gate)),
        &[("code", "touch new.txt")],
    );

    let run = project.run(&["@code, max_attempts: 1"], &[], 1);

    assert_contains(&run.stderr, "│ E   KeyError: 7");
    assert_reads(&section(&run, "Failures"), &["app.txt:1: in <module>", "KeyError: 7"]);
}

#[test]
fn a_long_output_shows_its_last_lines_and_links_to_the_rest() {
    let project = Project::new();
    project.commit(&[("check.sh", LONG_AND_FATAL)]);
    project.policy("gates: {lint: {command: test ! -e new.txt || sh check.sh}}", &[("code", "touch new.txt")]);
    let noisy = "id: noisy, command: 'echo \"error: no disk\"; seq 30; seq 100 130 >&2; exit 1'";

    let run = project.run(&["@code, max_attempts: 1", noisy], &[], 1);

    for markup in [section(&run, "Failures"), node(&run, "code")] {
        assert_reads(&markup, &["earlier lines are in the log", "module 120,", "fatal: no licence"]);
        assert_contains(&follow(&run, &markup, "log of lint"), "checked module 1,");
    }
    assert_reads(&section(&run, "Failures"), &["noisy", "error: no disk", "130"]);
    assert_contains(&run.stderr, "│ error: no disk");
}

#[test]
fn a_gate_that_fails_with_no_finding_or_only_a_warning_shows_its_output() {
    let project = Project::new();
    project.commit(&[
        ("check.sh", LONG_AND_FATAL),
        ("warn.sh", "echo 'app.txt:1: warning: old'; echo out of memory; exit 1"),
    ]);
    project.policy("gates: {lint: {command: sh check.sh}, build: {command: sh warn.sh}}", &[]);

    let run = project.run(&[], &[], 1);

    assert_reads(&heading(&run), &["2 gates failed on the start tree: lint, build."]);
    assert_reads(&section(&run, "Failures"), &["Gate lint", "fatal: no licence", "Gate build", "out of memory"]);
    assert_contains(&run.stderr, "│ fatal: no licence");
    assert_contains(&run.stderr, "│ out of memory");
}

#[test]
fn real_failures_come_before_allowed_ones_which_say_that_they_are_allowed() {
    let project = Project::new();
    let allowed = (1..=3).map(|n| format!("id: may{n}, command: echo may {n}; exit 1, allow_failure: true"));
    let real = (1..=5).map(|n| format!("id: must{n}, command: echo cause {n}; exit 1"));

    let run = run_all(&project, &allowed.chain(real).collect::<Vec<_>>(), 1);

    let story =
        ["5 nodes failed: must1, must2, must3, must4, must5.", "3 nodes failed, and were allowed to fail: may1"];
    assert_reads(&heading(&run), &story);
    assert_reads(&section(&run, "Failures"), &["cause 1", "cause 5", "allowed to fail", "may 1"]);
    let recap = run.stderr.split_once("FAILED").unwrap().1;
    assert_reads(recap, &["node must5 (exit)", "node may1, allowed to fail (exit)", "--log must1"]);
}

#[test]
fn a_failed_run_says_which_changes_the_passing_gates_are_about() {
    let project = Project::new();
    project.policy(TESTS_GATE, &[("good", "touch good.txt"), ("bad", "echo two > app.txt")]);

    let partly = project.run(&["@good", "@bad, max_attempts: 1"], &[], 1);
    let not_at_all = project.run(&["@bad, max_attempts: 1"], &[], 1);

    let story = "The change of good passed the gates, without those that failed, and can be merged.";
    assert_reads(&heading(&partly), &["1 node failed: bad.", story, "Gates on what landed", "1 of 1 passed"]);
    let story = "The gates pass only on the start tree, without the changes that failed.";
    assert_reads(&heading(&not_at_all), &[story, "Gates on the start tree", "1 of 1 passed"]);
}

#[test]
fn changes_that_fail_only_together_link_to_the_log_of_that_round() {
    let project = Project::new();
    let gate = "gates: {pair: {command: 'if [ -e a ] && [ -e b ]; then echo both are here; exit 1; fi'}}";
    project.policy(gate, &[("a", "touch a"), ("b", "touch b")]);

    let run = project.run(&["@a", "@b, max_attempts: 1"], &[], 1);

    assert_reads(&node(&run, "b"), &["together with the changes before it", "both are here"]);
    assert_eq!(follow(&run, &section(&run, "Failures"), "log of pair"), "both are here\n");
}

#[test]
fn a_gate_that_cannot_run_is_explained_once_for_all_the_nodes_that_it_fails() {
    let project = Project::new();
    project.policy("gates: {tests: {command: no-such-tool}}", &[("a", "touch a"), ("b", "touch b")]);

    let run = project.run(&["@a", "@b"], &[], 1);

    let failures = section(&run, "Failures");
    assert_reads(&failures, &["a, b", "cannot run on the start tree"]);
    assert_eq!(failures.matches("cannot run on the start tree").count(), 1);
    assert_contains(&follow(&run, &failures, "log of tests"), "no-such-tool");
}

#[test]
fn a_report_that_says_only_that_a_test_failed_is_followed_by_the_output() {
    let project = Project::empty();
    let report = "<testsuite><testcase name='a'><failure message='1 is not 2'/></testcase>\
                  <testcase name='b'><failure message='test failed'/></testcase></testsuite>";
    project.commit(&[("sample.xml", report)]);
    project.policy("gates: {tests: {command: cp sample.xml r.xml; echo no such module; exit 1, junit: r.xml}}", &[]);

    let run = project.run(&[], &[], 1);

    let failures = section(&run, "Failures");
    assert_reads(&failures, &["1 is not 2", "test failed", "no such module"]);
    assert!(!failures.contains("<details"), "the output is folded away:\n{failures}");
    assert_contains(&run.stderr, "│ no such module");
}
