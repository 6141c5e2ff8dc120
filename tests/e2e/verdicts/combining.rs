//! Changes that meet: conflicts, clashes, and work spread over several runs.

use crate::support::{Project, TESTS_GATE};

const CLASH: (&str, &str) = ("tests/either.sh", "! { test -f a.txt && test -f b.txt; }\n");

#[test]
fn a_conflict_before_a_join_sends_the_later_change_back_and_its_descendants_run_again() {
    let project = Project::new();
    project
        .policy(TESTS_GATE, &[("a", "echo a >> app.txt"), ("b", "echo b >> app.txt"), ("copy", "cp app.txt copy.txt")]);
    let nodes =
        ["@a", "@b", "@copy, depends_on: [b], max_attempts: 1", "id: join, command: cat app.txt, depends_on: [a, b]"];

    let run = project.run(&nodes, &[], 0);

    assert_eq!(run.output("join"), "one\na\nb\n");
    assert_eq!(project.result_file(&run, "copy.txt"), "one\na\nb");
    assert_eq!([&run.node("a")["attempts"], &run.node("b")["attempts"], &run.node("join")["attempts"]], [1, 2, 1]);
}

#[test]
fn a_change_with_no_attempt_left_takes_down_only_what_was_built_on_it() {
    let project = Project::new();
    project.policy(
        TESTS_GATE,
        &[
            ("a", "echo a >> app.txt"),
            ("b", "echo b >> app.txt"),
            ("child", "echo > child.txt"),
            ("other", "echo > other.txt"),
        ],
    );
    let nodes = [
        "@a",
        "@b, max_attempts: 1",
        "@child, depends_on: [b]",
        "@other",
        "id: remedy, command: 'true', depends_on: [b], run_if: failure",
    ];

    let run = project.run(&nodes, &[], 1);

    run.assert_fates(&[("b", "conflict"), ("child", "dependency"), ("remedy", "succeeded")]);
    assert_eq!(project.landed(&run), ["app.txt", "other.txt"]);
}

#[test]
fn a_change_that_clashes_is_told_why_and_tries_again_on_top() {
    let project = Project::new();
    project.commit(&[CLASH]);
    project.policy(
        TESTS_GATE,
        &[
            ("a", "echo > a.txt"),
            ("b", "if grep -q 'either.sh is red' && test -f a.txt; then echo > b2.txt; else echo > b.txt; fi"),
        ],
    );
    assert_eq!(project.landed(&project.run(&["@a", "@b"], &[], 0)), ["a.txt", "b2.txt"]);
}

#[test]
fn a_test_that_is_lost_only_in_combination_does_not_land() {
    let project = Project::new();
    project.commit(&[("tests/shy.sh", "if test -f a.txt && test -f b.txt; then exit 77; fi\n")]);
    project.policy(TESTS_GATE, &[("a", "echo > a.txt"), ("b", "echo > b.txt")]);
    let run = project.run(&["@a", "@b, max_attempts: 1"], &[], 1);
    run.assert_fates(&[("b", "tests-lost")]);
    assert_eq!(project.landed(&run), ["a.txt"]);
}

#[test]
fn deferred_tests_do_not_land_when_their_code_fails() {
    let project = Project::new();
    project.policy(
        TESTS_GATE,
        &[("qa", "echo 'test -f new.txt' > tests/new.sh"), ("code", "echo > wrong.txt"), ("other", "echo > other.txt")],
    );

    let run = project.run(&["@qa, defer_gates: true", "@code, depends_on: [qa]", "@other"], &[], 1);

    run.assert_fates(&[("qa", "gate"), ("code", "gate"), ("other", "succeeded")]);
    assert_eq!([&run.node("qa")["attempts"], &run.node("code")["attempts"]], [1, 2]);
    assert_eq!(project.landed(&run), ["other.txt"]);
}

#[test]
fn edits_to_different_parts_of_a_file_merge_and_a_file_and_directory_of_one_name_do_not() {
    let project = Project::new();
    project.commit(&[("list.txt", "1\n2\n3\n4\n5\n6\n")]);
    let scripts = [
        ("top", "printf '0\\n1\\n2\\n3\\n4\\n5\\n6\\n' > list.txt"),
        ("end", "echo 7 >> list.txt"),
        ("file", "echo > x"),
        ("folder", "mkdir x; echo 1 > x/y"),
    ];
    project.policy(TESTS_GATE, &scripts);
    let run = project.run(&["@top", "@end, max_attempts: 1", "@file", "@folder, max_attempts: 1"], &[], 1);
    run.assert_fates(&[("end", "succeeded"), ("folder", "conflict")]);
    assert_eq!(project.result_file(&run, "list.txt"), "0\n1\n2\n3\n4\n5\n6\n7");
}

#[test]
fn a_clean_recheck_arrives_at_the_same_tree_through_the_same_send_backs() {
    let project = Project::new();
    project.policy(TESTS_GATE, &[("a", "echo a >> app.txt"), ("b", "echo b$PARAPH_ATTEMPT >> app.txt")]);
    let first = project.run(&["@a", "@b"], &[], 0);

    let second = project.run(&[], &["--resume", first.path(), "--no-agents"], 0);

    assert_eq!(second.summary["result"]["tree"], first.summary["result"]["tree"]);
    assert!(second.events("agent_called").is_empty() && second.node("b")["inherited"] == true);
}

#[test]
fn resuming_repeats_only_the_plain_commands_that_unfinished_work_follows() {
    let mut project = Project::new();
    project.policy("env: [READY]", &[]);
    let nodes = [
        "id: apart, command: 'true'",
        "id: build, command: echo > built",
        "id: ship, command: 'test -f built -a -n \"$READY\"', depends_on: [build]",
    ];
    let first = project.run(&nodes, &[], 1);
    project.set_env("READY", "yes");

    let second = project.run(&nodes, &["--resume", first.path()], 0);

    assert_eq!(["apart", "build", "ship"].map(|id| second.node(id)["inherited"] == true), [true, false, false]);
}

#[test]
fn evidence_of_another_job_or_signer_is_not_resumed() {
    let project = Project::new();
    let nodes = ["id: hello, command: 'true'"];
    let first = project.run(&nodes, &[], 0);
    let resume = ["--resume", first.path()];
    project.refuses(&["id: hello, command: 'false'"], &resume, "another manifest");
    project.refuses(&nodes, &[resume[0], resume[1], "--goal", "more"], "another goal");

    let by_own_key = |more: &[&str]| project.paraph(&[&["run", "--trust"], &resume[..], more].concat());
    by_own_key(&[]).exits(2).says("another key signed it");
    by_own_key(&["--resume-digest", &"0".repeat(64)]).exits(2);
    by_own_key(&["--resume-digest", first.summary["receipt_digest"].as_str().unwrap()]).exits(0);
    project.commit(&[]);
    project.refuses(&nodes, &resume, "another start commit");
}

#[test]
fn an_approval_is_for_the_tree_that_waited_and_lapses_with_it() {
    let mut project = Project::new();
    project.policy(
        &format!("{TESTS_GATE}env: [READY]"),
        &[("code", "echo > code.txt"), ("late", "test -n \"$READY\" && echo > late.txt")],
    );
    let nodes = [
        "@code",
        "@late, allow_failure: true",
        "id: ship, command: 'true', depends_on: [code, late], interactive: true",
        "id: tell, command: 'true', depends_on: [ship]",
    ];
    let first = project.run(&nodes, &[], 3);
    first.assert_fates(&[("ship", "waiting"), ("tell", "waiting")]);

    project.set_env("READY", "yes");
    let second = project.run(&nodes, &["--resume", first.path(), "--approve", "ship"], 3);
    let third = project.run(&nodes, &["--resume", second.path(), "--approve", "ship"], 0);

    let approval = &third.statement()["predicate"]["approvals"][0];
    assert_eq!((&approval["node"], &approval["tree"]), (&"ship".into(), &third.summary["result"]["tree"]));
}

#[test]
fn a_lost_shard_fails_the_run_by_name() {
    let project = Project::new();
    project.policy(TESTS_GATE, &[("a", "echo > a.txt"), ("b", "echo > b.txt")]);
    let shard = project.run(&["@a", "@b"], &["--shard", "1/2"], 0);
    let joined = project.run(&["@a", "@b"], &["--resume", shard.path(), "--no-agents"], 1);
    joined.assert_fates(&[("a", "succeeded"), ("b", "missing-work")]);
}

#[test]
fn deferred_changes_that_pass_together_are_not_blamed_for_a_third() {
    let project = Project::new();
    project.policy(
        TESTS_GATE,
        &[("qa", "echo 'test -f x' > tests/x.sh"), ("x", "echo > x"), ("bad", "echo two > app.txt")],
    );
    let nodes = [
        "@qa, defer_gates: true",
        "@x, defer_gates: true, depends_on: [qa]",
        "@bad, defer_gates: true, max_attempts: 1",
    ];
    assert_eq!(project.landed(&project.run(&nodes, &[], 1)), ["tests/x.sh", "x"]);
}

#[test]
fn approvals_are_carried_along_and_an_idle_remedy_repeats_nothing() {
    let project = Project::new();
    let nodes = [
        "id: deploy, command: 'true', interactive: true",
        "id: rollback, command: 'true', depends_on: [deploy], run_if: failure",
        "id: tell, command: 'true', interactive: true",
    ];
    let first = project.run(&nodes, &["--approve", "deploy"], 3);
    let second = project.run(&nodes, &["--resume", first.path(), "--approve", "tell"], 0);
    assert_eq!(second.node("deploy")["inherited"], true);
    let third = project.run(&nodes, &["--resume", second.path(), "--no-agents"], 0);
    assert_eq!(third.summary["approvals"].as_array().unwrap().len(), 2);
}

#[test]
fn a_report_of_a_failure_is_not_inherited_once_the_failure_is_mended() {
    let mut project = Project::new();
    project.policy("env: [READY]", &[]);
    let nodes = [
        "id: test, command: 'echo \"ready: $READY\"; test -n \"$READY\"'",
        "id: sum, command: cat $PARAPH_INPUTS/test/output.txt, depends_on: [test], run_if: always",
    ];
    let first = project.run(&nodes, &[], 1);
    project.set_env("READY", "yes");
    assert_eq!(project.run(&nodes, &["--resume", first.path()], 0).output("sum"), "ready: yes\n");
}

#[test]
fn resuming_gives_a_change_that_conflicted_another_attempt_and_a_recheck_agrees() {
    let project = Project::new();
    project.policy(TESTS_GATE, &[("a", "echo a >> app.txt"), ("b", "echo b >> app.txt")]);
    let first = project.run(&["@a", "@b, max_attempts: 1"], &[], 1);
    project.run(&[], &["--resume", first.path(), "--no-agents"], 1).assert_fates(&[("b", "conflict")]);
    let second = project.run(&[], &["--resume", first.path()], 0);
    assert_eq!(
        project.result_file(&project.run(&[], &["--resume", second.path(), "--no-agents"], 0), "app.txt"),
        "one\na\nb"
    );
}

#[test]
fn a_git_too_old_for_merge_tree_still_merges_lines_and_loses_no_file() {
    let mut project = Project::new();
    let old_git = "#!/bin/sh\ncase \"$*\" in *' version') echo git version 2.34.1;; *merge-tree*) exit 129;; *) exec /usr/bin/git \"$@\";; esac\n";
    let path = project.write("../bin/git", old_git);
    std::fs::set_permissions(&path, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    project.set_env("PATH", format!("{}:{}", path.parent().unwrap().display(), project.env["PATH"]));
    project.commit(&[("list.txt", "1\n2\n3\n4\n5\n6\n7\n8\n"), ("name.txt", "")]);
    let agents = [
        ("top", "sed -i 1d list.txt; touch name"),
        ("end", "sed -i 8d list.txt"),
        ("nest", "mkdir name; touch name/x"),
    ];
    project.policy(TESTS_GATE, &agents);

    let run = project.run(&["@top", "@end", "@nest, max_attempts: 1"], &[], 1);

    run.assert_fates(&[("top", "succeeded"), ("end", "succeeded"), ("nest", "conflict")]);
    assert_eq!(project.result_file(&run, "list.txt"), "2\n3\n4\n5\n6\n7");
}

#[test]
fn the_log_does_not_list_every_change_again_after_each_conflict() {
    let project = Project::new();
    project.policy("gates: {any: {command: 'true'}}", &[]);
    let nodes: Vec<String> = (0..23).map(|n| format!("id: n{n}, produces: change, command: echo {n} > same")).collect();

    let run = project.run(&nodes.iter().map(String::as_str).collect::<Vec<_>>(), &[], 1);

    let sizes =
        |event: &serde_json::Value| (event["changes"].as_array().unwrap().len(), event["more_changes"].as_u64());
    let listed: Vec<_> = run.events("combine_started").iter().map(sizes).collect();
    assert_eq!(listed[..4], [(23, None), (20, Some(2)), (20, Some(1)), (20, None)]);
    project.paraph(&["replay", run.path()]).exits(0);
}
