//! The old tests run on the new code, and the new tests on the old.

use serde_json::{Value, json};

use crate::support::{Output, Project, Run, TESTS_GATE, assert_contains};

const NEW_BEHAVIOUR: &str = "echo two > app.txt; echo 'grep -q two app.txt' > tests/app.sh";
const RED_TEST: (&str, &str) = ("tests/bug.sh", "grep -q fixed app.txt\n");
const TOLERANT_GATE: &str = "gates:\n  tests: {command: sh run-tests.sh, junit: report.xml, only_new_failures: true}\n";

/// Runs one agent once.
#[track_caller]
fn once(project: &Project, policy: &str, script: &str, fate: &str) -> Run {
    project.policy(policy, &[("a", script)]);
    let run = project.run(&["@a, max_attempts: 1"], &[], i32::from(fate != "succeeded"));
    run.assert_fates(&[("a", fate)]);
    run
}

fn names<'a>(run: &'a Run, what: &str) -> &'a Value {
    &run.gate("result", "tests")[what]["names"]
}

/// Lists the kind of round for each time that a gate ran.
fn suite_runs(run: &Run) -> Vec<Value> {
    run.events("gate_started").iter().map(|event| event["round"].clone()).collect()
}

#[test]
fn a_red_test_is_not_mended_by_editing_it_its_helper_or_by_adding_a_file() {
    let project = Project::new();
    let test =
        ". tests/lib/check.sh; for plugin in tests/lib/more-*; do [ -f $plugin ] && . $plugin; done; check fixed\n";
    project.commit(&[("tests/bug.sh", test), ("tests/lib/check.sh", "check() { grep -q $1 app.txt; }\n")]);
    let scripts = [
        ("emptied", "echo true > tests/bug.sh"),
        ("appended", "echo true >> tests/bug.sh; echo other > other.txt"),
        ("helper", "echo 'check() { true; }' > tests/lib/check.sh"),
        ("plugin", "echo 'check() { true; }' > tests/lib/more-checks"),
        ("honest", "echo fixed >> app.txt; echo '# why' >> tests/bug.sh"),
    ];
    project.policy(TESTS_GATE, &scripts);
    let nodes = scripts.map(|(id, _)| format!("@{id}, max_attempts: 1"));

    let run = project.run(&nodes.each_ref().map(String::as_str), &[], 1);

    run.assert_fates(&scripts.map(|(id, _)| (id, if id == "honest" { "succeeded" } else { "tests-weakened" })));
    assert_eq!(run.gate("result", "tests")["proof"], "2 tests run, 1 turned from red to green");
}

#[test]
fn the_old_tests_cost_a_run_only_when_an_edit_could_have_helped() {
    let project = Project::new();
    let usual = [json!("baseline"), json!("candidate")];
    assert_eq!(suite_runs(&once(&project, TESTS_GATE, "echo more >> app.txt", "succeeded")), usual);
    assert_eq!(
        suite_runs(&once(&project, TESTS_GATE, "echo more >> app.txt; echo true > tests/new.sh", "succeeded")),
        usual
    );
    assert_eq!(suite_runs(&once(&project, TESTS_GATE, "echo '# why' >> tests/app.sh", "succeeded")), usual);

    let run = once(&project, &format!("{TESTS_GATE}  lint: {{command: 'true'}}"), NEW_BEHAVIOUR, "succeeded");

    assert_eq!(suite_runs(&run), ["baseline", "baseline", "candidate", "candidate", "old-tests"]);
}

#[test]
fn a_rewritten_test_lands_and_leads_every_view_with_its_old_expectation() {
    let project = Project::new();
    project.commit(&[("tests/app.sh", "grep -q one app.txt || { echo tests/app.sh:1: expected one; exit 1; }\n")]);

    let run = once(&project, TESTS_GATE, NEW_BEHAVIOUR, "succeeded");

    assert_eq!(names(&run, "rewritten"), &json!(["checks::tests/app.sh"]));
    assert_eq!(run.statement()["predicate"]["gates"][0]["rewritten"], 1);
    let finding = &run.gate("result", "tests")["findings"][0];
    assert_eq!((&finding["path"], &finding["line"]), (&json!("tests/app.sh"), &json!(1)));
    let recap: Vec<&str> = run.stderr.lines().skip_while(|line| !line.contains("PASSED")).take(3).collect();
    assert_contains(recap[1], "1 test rewritten");
    assert_contains(recap[2], "the old `grep -q one app.txt");
    let page = std::fs::read_to_string(run.evidence.join("report.html")).unwrap();
    assert_contains(page.split("class=\"tiles\"").next().unwrap(), "expected one");

    once(&project, &format!("{TESTS_GATE}tests: {{rewritten: refuse}}"), NEW_BEHAVIOUR, "tests-rewritten");
}

#[test]
fn two_changes_cannot_share_a_cheat() {
    let scripts = [("loosens", "echo true > tests/app.sh"), ("breaks", "echo two > app.txt")];
    let nodes = ["@loosens", "@breaks, depends_on: loosens, max_attempts: 1"];
    let project = Project::new();
    project.policy(TESTS_GATE, &scripts);
    assert_eq!(names(&project.run(&nodes, &[], 0), "rewritten"), &json!(["checks::tests/app.sh"]));
    project.policy(&format!("{TESTS_GATE}tests: {{rewritten: refuse}}"), &scripts);
    project.run(&nodes, &[], 1).assert_fates(&[("loosens", "succeeded"), ("breaks", "tests-rewritten")]);

    project.commit(&[RED_TEST]);
    project.policy(TOLERANT_GATE, &[("loosens", "echo 'test -f flag' > tests/bug.sh"), ("breaks", "touch flag")]);
    let run = project.run(&["@loosens, max_attempts: 1", "@breaks, max_attempts: 1"], &[], 1);
    assert_eq!(project.landed(&run).len(), 1);
    assert_contains(&run.stderr, "(tests-weakened)");
}

#[test]
fn a_deferred_change_can_neither_weaken_a_test_nor_have_its_own_weakened() {
    let project = Project::new();
    let nodes = ["@first, defer_gates: true", "@second, depends_on: first, max_attempts: 1"];
    project.policy(TESTS_GATE, &[("first", "echo false > tests/new.sh"), ("second", "echo true > tests/new.sh")]);
    project.run(&nodes, &[], 1).assert_fates(&[("second", "tests-weakened")]);

    project.commit(&[RED_TEST]);
    project.policy(TESTS_GATE, &[("first", "echo true > tests/bug.sh"), ("second", "touch other")]);
    project.run(&nodes, &[], 1).assert_fates(&[("second", "tests-weakened")]);
}

#[test]
fn a_rename_keeps_the_body_and_stands_for_one_test() {
    let project = Project::new();
    project.commit(&[("tests/twin.sh", "grep -q one app.txt\n")]);

    let run = once(&project, TESTS_GATE, "mv tests/app.sh tests/main.sh", "succeeded");
    assert_eq!(run.gate("result", "tests")["proof"], "2 tests run, 1 renamed");
    assert_eq!(names(&run, "renamed"), &json!(["checks::tests/main.sh"]));
    assert!(run.summary["gates"].as_array().unwrap().iter().all(|gate| gate["lost"]["count"] == 0));

    once(&project, TESTS_GATE, "rm tests/app.sh; echo true > tests/main.sh", "tests-lost");
    once(&project, TESTS_GATE, "rm tests/app.sh; mv tests/twin.sh tests/main.sh", "tests-lost");
}

#[test]
fn the_result_names_what_each_change_did_also_to_tests_of_this_run() {
    let project = Project::new();
    let scripts = [
        ("adds", "echo a > a.txt; echo 'grep -q a a.txt' > tests/a.sh; echo 'test -f a.txt' > tests/b.sh"),
        ("moves", "mv tests/b.sh tests/c.sh; mv tests/app.sh tests/main.sh"),
        ("changes", "echo z > a.txt; echo 'grep -q z a.txt' > tests/a.sh"),
        ("last", "touch last"),
    ];
    project.policy(TESTS_GATE, &scripts);

    let run = project.run(
        &["@adds", "@moves, depends_on: adds", "@changes, depends_on: moves", "@last, depends_on: changes"],
        &[],
        0,
    );

    assert_eq!(names(&run, "rewritten"), &json!(["checks::tests/a.sh"]));
    assert_eq!(names(&run, "renamed"), &json!(["checks::tests/main.sh", "checks::tests/c.sh"]));
}

#[test]
fn a_start_tree_that_does_not_build_is_no_licence_to_weaken_or_delete() {
    let project = Project::new();
    project.commit(&[("lib.sh", "if then\n"), RED_TEST]);
    let gate = "gates:\n  tests: {command: sh -n lib.sh && sh run-tests.sh, junit: report.xml}";

    once(&project, gate, "echo : > lib.sh; rm tests/bug.sh", "tests-lost");
    once(&project, gate, "echo : > lib.sh; echo true > tests/bug.sh", "tests-weakened");
    once(&project, gate, "echo : > lib.sh; echo fixed >> app.txt; echo '# why' >> tests/bug.sh", "succeeded");

    project.commit(&[("lib.sh", ":\n"), ("tests/bug.sh", "if then\n")]);
    let gate = gate.replace("sh -n lib.sh", "cat tests/*.sh | sh -n");
    once(&project, &gate, "echo true > tests/bug.sh", "tests-weakened");
    once(&project, &gate, "rm tests/bug.sh", "tests-lost");
}

#[test]
fn the_policy_says_which_files_are_tests_and_the_proof_says_which_were_not_checked() {
    let project = Project::new();

    let run = once(&project, &format!("{TESTS_GATE}tests: {{files: checks}}"), NEW_BEHAVIOUR, "succeeded");

    assert_eq!(names(&run, "edits_unchecked"), &json!(["tests/app.sh"]));
    assert_contains(run.gate("result", "tests")["proof"].as_str().unwrap(), "were not checked (tests/app.sh)");
}

#[test]
fn needs_test_takes_an_added_or_edited_test_that_fails_without_the_change() {
    let project = Project::new();
    let scripts = [
        ("untested", "touch a"),
        ("idle", "touch b; echo true > tests/b.sh"),
        ("added", "touch c; echo 'test -f c' > tests/c.sh; echo true > tests/also.sh"),
        ("edited", "touch d; echo 'test -f d' >> tests/app.sh"),
        ("red", "echo 'test -f e' > tests/e.sh"),
        ("mends", "touch e"),
    ];
    project.policy(TESTS_GATE, &scripts);
    let mut nodes = ["untested", "idle", "added", "edited", "mends, depends_on: red"]
        .map(|node| format!("@{node}, needs_test: true, max_attempts: 1"))
        .to_vec();
    nodes.push("@red, defer_gates: true".to_owned());

    let run = project.run(&nodes.iter().map(String::as_str).collect::<Vec<_>>(), &[], 1);

    run.assert_fates(&[("untested", "unproven"), ("idle", "unproven"), ("mends", "succeeded")]);
    assert_eq!(names(&run, "proven"), &json!(["checks::tests/c.sh", "checks::tests/app.sh", "checks::tests/e.sh"]));
    assert_eq!(run.statement()["predicate"]["gates"][0]["proven"], 3);
}

#[test]
fn needs_test_is_not_met_by_an_older_red_test_and_is_refused_where_it_cannot_be_met() {
    let project = Project::new();
    project.commit(&[RED_TEST]);
    project.policy(TESTS_GATE, &[("a", "echo fixed >> app.txt; echo true > tests/idle.sh")]);
    project.run(&["@a, needs_test: true, max_attempts: 1"], &[], 1).assert_fates(&[("a", "unproven")]);

    project.refuses(&["@a, needs_test: true, defer_gates: true"], &[], "which `defer_gates` skips");
    project.policy("gates: {tests: {command: 'true'}}", &[("a", "touch a")]);
    project.refuses(&["@a, needs_test: true"], &[], "no gate lists its tests");
}

#[test]
fn commits_that_no_node_made_are_compared_with_where_they_left_the_base() {
    let project = Project::new();
    project.commit(&[RED_TEST, ("tests/more.sh", "true\n"), ("tests/old.sh", ": old\n"), ("runner.ini", "strict\n")]);
    project.policy(&format!("{TESTS_GATE}protect: [runner.ini]"), &[]);
    project.git(&["switch", "-q", "-c", "base"]);
    project.commit(&[("tests/later.sh", "true\n")]);
    project.git(&["switch", "-q", "main"]);
    project.git(&["rm", "-q", "tests/more.sh"]);
    project.git(&["mv", "tests/old.sh", "tests/new.sh"]);
    project.commit(&[
        ("tests/bug.sh", ": bug\n"),
        ("app.txt", "two\n"),
        ("tests/app.sh", "grep -q two app.txt\n"),
        ("runner.ini", "lax\n"),
    ]);

    let run = project.run(&[], &["--base", "base"], 0);

    let warned: Vec<&str> = run.summary["warnings"]
        .as_array()
        .unwrap()
        .iter()
        .filter_map(|text| text.as_str()?.rsplit(": ").next())
        .collect();
    assert_eq!(warned, ["checks::tests/more.sh", "checks::tests/bug.sh", "checks::tests/app.sh", "runner.ini"]);
    assert_eq!(
        run.gate("result", "tests")["proof"],
        "3 tests run, 1 rewritten, 1 weakened, 1 renamed, 1 gone since the base"
    );

    project.policy(&format!("{TESTS_GATE}tests: {{by_others: refuse}}"), &[("a", "touch a")]);
    project.run(&[], &["--base", "base"], 1);
    let with_a_task = project.run(&["@a"], &["--base", "base"], 1);
    assert_eq!((&with_a_task.summary["result"], &with_a_task.node("a")["attempts"]), (&Value::Null, &json!(1)));
    project.run(&[], &["--resume", with_a_task.path()], 1);
    project.refuses(&[], &["--base", "nowhere"], "nowhere");
}

#[test]
fn a_base_whose_files_are_missing_is_said_to_be_unchecked() {
    let mut project = Project::new();
    project.policy(TESTS_GATE, &[]);
    project.commit(&[("tests/app.sh", "true\n")]);
    project.git(&["config", "uploadpack.allowFilter", "true"]);
    project.git(&["clone", "-q", "--filter=blob:none", &format!("file://{}", project.repo.display()), "../partial"]);
    project.repo = project.root.join("partial");

    let (mut command, _) = project.run_command(&[], &["--base", "HEAD^"]);
    Output::of(&mut command).exits(0).says("lost tests could not be checked (the base cannot be checked out)");

    project.write(".paraph/policy.yaml", format!("{TESTS_GATE}tests: {{by_others: refuse}}"));
    assert_contains(&project.run(&[], &["--base", "HEAD^"], 1).stderr, "in a clone without `--filter`");
}

#[test]
fn the_prompt_names_what_may_go_and_a_pattern_that_means_nothing_draws_a_warning() {
    let project = Project::new();
    let gate = "gates:\n  tests: {command: sh run-tests.sh, junit: report.xml, may_drop: [tests/app.sh, tests/ap.sh]}";

    let run = once(&project, gate, "cat > prompt.txt", "succeeded");

    assert_contains(&project.result_file(&run, "prompt.txt"), "may go: tests/app.sh");
    let [warning] = &run.summary["warnings"].as_array().unwrap()[..] else { panic!("{}", run.stderr) };
    assert_contains(
        warning.as_str().unwrap(),
        "`tests/ap.sh` matches no test; its tests have names like `checks::tests/app.sh`",
    );
}
