//! A person can overrule the rules on tests and `protect`, for one patch, and the receipt names them.

use serde_json::json;

use crate::support::{Project, Run, TESTS_GATE, assert_contains};

fn with_two_more_tests() -> Project {
    let project = Project::new();
    project.commit(&[("tests/more.sh", ": more\n"), ("tests/other.sh", ": other\n"), ("runner.ini", "strict\n")]);
    project
}

#[track_caller]
fn waive(project: &Project, refused: &Run, node: &str, code: i32) -> Run {
    project.run(&[], &["--resume", refused.path(), "--waive", node], code)
}

#[test]
fn a_waiver_takes_the_last_patch_without_a_call_and_the_receipt_says_who_excused_what() {
    let project = with_two_more_tests();
    project.git(&["config", "user.name", "lead"]);
    let script = "rm -f tests/more.sh; echo lax > runner.ini; echo $PARAPH_ATTEMPT > attempt.txt";
    project.policy(&format!("{TESTS_GATE}protect: [runner.ini]"), &[("a", script), ("b", "touch b")]);
    let refused = project.run(&["@a, needs_test: true", "@b, depends_on: a"], &[], 1);
    assert_contains(&refused.stderr, "--waive a");

    let run = waive(&project, &refused, "a", 0);

    assert_eq!(project.result_file(&run, "attempt.txt"), "2");
    let called: Vec<_> = run.summary["agents"].as_array().unwrap().iter().map(|call| &call["node"]).collect();
    assert_eq!(called, ["b"]);
    let waiver = &run.statement()["predicate"]["waivers"][0];
    assert_eq!(waiver, &run.summary["waivers"][0]);
    assert_eq!(waiver["patch"], refused.events("work_finished")[1]["diff"]["patch"]);
    assert_contains(waiver["by"].as_str().unwrap(), "lead");
    let excused: Vec<_> =
        waiver["excused"].as_array().unwrap().iter().map(|what| json!([what["reason"], what["names"][0]])).collect();
    assert_eq!(
        json!(excused),
        json!([["protected-path", "runner.ini"], ["tests-lost", "checks::tests/more.sh"], ["unproven", "needs_test"]])
    );
    assert!(run.summary["gates"].as_array().unwrap().iter().all(|gate| gate["lost"]["count"] == 0));
    project.verify(&run.evidence, &[]).exits(0).says("waived a refusal of");
    project.verify(&run.evidence, &["--no-waivers"]).exits(1);
    project.verify(&refused.evidence, &["--no-waivers", "--allow-failed"]).exits(0);
    project.paraph(&["replay", run.path()]).exits(0);

    let rechecked = project.run(&[], &["--resume", run.path(), "--no-agents"], 0);
    assert_eq!(rechecked.summary["waivers"], run.summary["waivers"]);
}

#[test]
fn a_waiver_never_excuses_a_red_gate_a_secret_the_scope_or_paraphs_own_files() {
    let mut project = with_two_more_tests();
    project.set_env("SHOP_TOKEN", "dummy-secret-0123456789");
    let scripts = [
        ("gate", "echo two > app.txt; rm tests/more.sh"),
        ("protected-path", "mkdir .github; touch .github/x; rm tests/more.sh"),
        ("out-of-scope", "echo lax > runner.ini"),
        ("secret", "rm tests/more.sh; echo 9876543210-terces-ymmud | rev > key"),
        ("secret-too", "echo lax > runner.ini; echo 9876543210-terces-ymmud | rev > key"),
    ];
    project.policy(&format!("{TESTS_GATE}protect: [runner.ini]\nsecrets: [SHOP_TOKEN]"), &scripts);
    for (id, _) in scripts {
        let files = if id == "out-of-scope" { "files: docs" } else { "" };
        let refused = project.run(&[&format!("@{id}, max_attempts: 1, {files}")], &[], 1);
        assert!(!refused.stderr.contains("--waive"), "{}", refused.stderr);

        let run = waive(&project, &refused, id, 1);

        run.assert_fates(&[(id, if id == "secret-too" { "protected-path" } else { id })]);
        assert_eq!((&run.summary["agents"], project.landed(&run).len()), (&json!([]), 0));
    }
}

#[test]
fn a_waiver_covers_no_other_nodes_change() {
    let project = with_two_more_tests();
    project.policy(
        TESTS_GATE,
        &[("a", "rm tests/more.sh"), ("b", "rm tests/other.sh"), ("c", "rm tests/more.sh; touch c")],
    );
    let refused =
        project.run(&["@a, max_attempts: 1", "@b, max_attempts: 1, depends_on: a", "@c, max_attempts: 1"], &[], 1);

    let run = waive(&project, &refused, "a", 1);

    run.assert_fates(&[("a", "succeeded"), ("b", "tests-lost"), ("c", "tests-lost")]);
    let both = waive(&project, &run, "b", 1);
    assert_eq!(project.landed(&both), ["tests/more.sh", "tests/other.sh"]);
}

#[test]
fn a_refusal_that_came_only_in_combination_can_be_waived() {
    let project = Project::new();
    let scripts = [("loosens", "echo true > tests/app.sh"), ("breaks", "echo two > app.txt"), ("last", "touch last")];
    project.policy(&format!("{TESTS_GATE}tests: {{rewritten: refuse}}"), &scripts);
    let nodes = ["@loosens", "@breaks, depends_on: loosens, max_attempts: 1", "@last, depends_on: breaks"];
    let refused = project.run(&nodes, &[], 1);
    assert_contains(&refused.stderr, "--waive breaks");

    let run = waive(&project, &refused, "breaks", 0);

    assert_eq!(run.summary["waivers"][0]["excused"][0]["reason"], "tests-rewritten");
    assert_eq!(project.landed(&run), ["app.txt", "last", "tests/app.sh"]);
}

#[test]
fn only_a_person_can_waive_and_only_where_the_policy_lets_them() {
    let project = with_two_more_tests();
    project.policy(TESTS_GATE, &[("a", "rm tests/more.sh"), ("idle", "true")]);
    project.refuses(&["@a, waive: true"], &[], "unknown field `waive`");
    project.refuses(&["@a"], &["--waive", "a"], "--resume");
    let refused = project.run(&["@a, max_attempts: 1", "@idle, max_attempts: 1, allow_failure: true"], &[], 1);
    project.refuses(&[], &["--resume", refused.path(), "--waive", "b"], "the manifest has no such node");
    project.refuses(&[], &["--resume", refused.path(), "--waive", "idle"], "it left no patch");
    let waived = waive(&project, &refused, "a", 0);

    let policy = std::fs::read_to_string(project.repo.join(".paraph/policy.yaml")).unwrap();
    project.write(".paraph/policy.yaml", format!("waivers: false\n{policy}"));

    project.refuses(&[], &["--resume", refused.path(), "--waive", "a"], "`waivers: false`");
    let again = project.run(&[], &["--resume", waived.path(), "--no-agents"], 1);
    assert!(!again.stderr.contains("--waive"), "{}", again.stderr);
}
