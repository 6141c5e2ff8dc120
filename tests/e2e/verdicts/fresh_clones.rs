//! A verdict is what a fresh clone would give, whatever earlier rounds left behind.

use serde_json::json;

use crate::support::{Project, TESTS_GATE, assert_contains};

/// A project whose gate reads an ignored build of `app.txt`, which is only made if it is missing.
fn project_with_a_build(policy: &str, agents: &[(&str, &str)]) -> Project {
    let project = Project::new();
    project.commit(&[
        (".gitignore", "report.xml\nbuild/\n"),
        ("build.sh", "test -d build || { mkdir build; cp app.txt build/; }\n"),
        ("tests/app.sh", "grep -q one build/app.txt\n"),
    ]);
    project.policy(policy, agents);
    project
}

#[test]
fn a_stale_build_passes_no_broken_change() {
    let in_setup = format!("setup: sh build.sh\n{TESTS_GATE}");
    let in_gate = "gates: {tests: {command: sh build.sh && sh run-tests.sh, junit: report.xml}}";
    for policy in [in_setup.as_str(), in_gate] {
        let project = project_with_a_build(policy, &[("code", "echo two > app.txt")]);
        project.run(&["@code"], &[], 1).assert_fates(&[("code", "gate")]);
    }
}

#[test]
fn a_stale_build_fails_no_sound_change() {
    let fix = "echo two >> app.txt; echo 'grep -q two build/app.txt' > tests/two.sh";
    let project = project_with_a_build(&format!("setup: sh build.sh\n{TESTS_GATE}"), &[("code", fix)]);

    let run = project.run(&["@code, max_attempts: 1, done_when: grep -q two build/app.txt"], &[], 0);

    assert_eq!(run.statement()["predicate"]["gates"][0]["clean"], true);
    assert_eq!(run.events("gate_started").len(), 2, "a run of one change costs two suite runs");
}

#[test]
fn nothing_in_the_home_or_the_worktree_outlives_a_round() {
    let project = Project::new();
    project.commit(&[(".gitignore", "seen\n")]);
    let gate =
        r#"gates: {look: {command: 'for at in . "$HOME" "$TMPDIR"; do echo x >> $at/seen; cat $at/seen; done'}}"#;
    project.policy(gate, &[("code", "echo > code.txt"), ("more", "echo > more.txt")]);

    let run = project.run(&["@code", "@more, depends_on: [code]"], &[], 0);

    assert_eq!(run.blob(&run.gate("result", "look")["logs"][0]), "x\nx\nx\n");
}

#[test]
fn a_gate_that_passes_only_on_what_its_first_try_left_is_not_flaky() {
    let project = Project::new();
    project.policy("gates: {warm: {command: 'test -f made || { touch made; exit 1; }', retries: 2}}", &[]);

    let run = project.run(&[], &[], 1);

    let gate = run.gate("result", "warm");
    assert_eq!((&gate["status"], &gate["flaky"]), (&json!("failed"), &json!(false)));
    assert_eq!(gate["logs"].as_array().unwrap().len(), 3);
}

#[test]
fn a_retried_gate_still_finds_what_the_gates_before_it_build() {
    let project = Project::new();
    project.write("../outside/keep", "");
    let seen = project.root.join("outside/seen");
    let moody = format!("test -f built && {{ test -f {0} || {{ touch {0}; exit 1; }}; }}", seen.display());
    let policy = json!({
        "sandbox": {"write": ["../outside"]},
        "gates": {"build": {"command": "touch built"}, "moody": {"command": moody, "retries": 1}},
    });
    project.policy(&policy.to_string(), &[]);

    let run = project.run(&[], &[], 0);

    assert_eq!(run.gate("result", "moody")["flaky"], true);
    assert_eq!(run.summary["steps"][0]["step"], "earlier_gate");
}

#[test]
fn a_change_may_not_delete_the_test_that_an_earlier_change_added() {
    let write_test = ("test", "echo 'test -f fixed' > tests/new.sh");
    for deferred in [true, false] {
        let project = Project::new();
        if !deferred {
            project.commit(&[("fixed", "")]);
        }
        project.policy(TESTS_GATE, &[write_test, ("fix", "rm -f tests/new.sh; touch other")]);

        let run = project.run(&[&format!("@test, defer_gates: {deferred}"), "@fix, depends_on: [test]"], &[], 1);

        run.assert_fates(&[("fix", "tests-lost")]);
        assert_contains(run.node("fix")["message"].as_str().unwrap(), "tests/new.sh");
    }
}

#[test]
fn a_test_is_not_lost_unseen_between_two_deferred_changes() {
    let project = Project::new();
    let agents =
        [("test", "echo false > tests/new.sh"), ("hide", "rm -f tests/new.sh; touch hidden"), ("fix", "touch other")];
    project.policy(TESTS_GATE, &agents);

    let nodes =
        ["@test, defer_gates: true", "@hide, defer_gates: true, depends_on: [test]", "@fix, depends_on: [hide]"];
    let run = project.run(&nodes, &[], 1);

    run.assert_fates(&[("fix", "tests-lost")]);
    assert!(!project.landed(&run).contains(&"hidden".to_owned()));
}

#[test]
fn every_view_says_when_lost_tests_could_not_be_checked() {
    let project = Project::new();
    let gate = "gates: {tests: {command: test -f fixed && sh run-tests.sh, junit: report.xml}}";
    project.policy(gate, &[("code", "touch fixed")]);

    let run = project.run(&["@code"], &[], 0);

    let words = "lost tests could not be checked";
    assert_eq!(run.statement()["predicate"]["gates"][0]["lost_unchecked"], true);
    assert_contains(&run.stderr, words);
    assert_contains(&project.paraph(&["show", run.path()]).exits(0).stdout, words);
    assert_contains(&project.verify(&run.evidence, &[]).exits(0).stdout, words);
    assert_contains(&std::fs::read_to_string(run.evidence.join("report.html")).unwrap(), words);
}
