//! The main job: a manifest in, a gated branch and a receipt out.

use std::fs;

use crate::support::{BINARY, Output, Project, TESTS_GATE, assert_contains, is_sleeping, marked_pause};

#[test]
fn the_result_is_one_commit_per_change_and_the_checkout_is_untouched() {
    let project = Project::new();
    let start = project.policy(TESTS_GATE, &[("code", "echo hi > greet.txt"), ("docs", "cp greet.txt README")]);
    project.write("app.txt", "an edit in progress\n");

    let run = project.run(&["@docs, depends_on: [code]", "@code"], &[], 0);

    assert_contains(&run.stderr, "uncommitted edits are not seen");
    let (id, spec) = (run.summary["run_id"].as_str().unwrap(), run.summary["spec_digest"].as_str().unwrap());
    let log = project.git(&["log", "--reverse", "--format=%an%n%(trailers)", &format!("{start}..paraph/{id}")]);
    let commit = |node| format!("paraph[bot]\nParaph-Node: {node}\nParaph-Spec: {spec}\nParaph-Run: {id}");
    assert_eq!(log, format!("{}\n\n{}", commit("code"), commit("docs")));
    assert_eq!(project.git(&["status", "--porcelain", "--ignored"]), " M app.txt");
    assert_eq!(project.git(&["rev-parse", "HEAD"]), start);
    assert_eq!(project.git(&["fsck", "--unreachable", "--no-reflogs"]), "");
    assert_eq!(project.root.join("tmp").read_dir().unwrap().count(), 0, "scratch files are left");
}

#[test]
fn binary_files_modes_links_and_odd_names_land_whole_and_the_patch_rebuilds_them() {
    let project = Project::new();
    project.commit(&[("old.txt", "going\n")]);
    let script = r#"printf '\000\377\r\n' > blob.bin; printf 'a\r\nb' > 'naïve "x".txt'; chmod +x app.txt; ln -s app.txt link
        rm old.txt; git init -q vendor; echo kept > vendor/file; git add -A . 2>/dev/null; git commit -qm mine; true"#;
    project.policy(TESTS_GATE, &[("odd", script)]);

    let run = project.run(&["@odd"], &[], 0);

    assert_eq!(project.landed(&run), ["app.txt", "blob.bin", "link", "naïve \"x\".txt", "old.txt", "vendor/file"]);
    project.git(&["apply", "--index", run.evidence.join("changes.patch").to_str().unwrap()]);
    assert_eq!(run.summary["result"]["tree"], project.git(&["write-tree"]));
    assert_eq!(fs::read(project.repo.join("blob.bin")).unwrap(), b"\0\xff\r\n");
    assert_eq!(fs::read_link(project.repo.join("link")).unwrap().to_str(), Some("app.txt"));
    assert!(project.git(&["ls-files", "-s", "app.txt"]).starts_with("100755"));
}

#[test]
fn failures_block_skip_or_start_nodes_as_run_if_says() {
    let project = Project::new();
    let run = project.run(
        &[
            "id: boom, command: exit 3",
            "id: blocked, command: 'true', depends_on: [boom]",
            "id: further, command: 'true', depends_on: [blocked]",
            "id: remedy, command: 'true', depends_on: [blocked], run_if: failure",
            "id: tidy, command: 'true', depends_on: [boom], run_if: always, when: 'false'",
            "id: shaky, command: 'false', allow_failure: true",
            "id: onward, command: 'true', depends_on: [shaky, tidy]",
            "id: notice, command: 'true', depends_on: [shaky], run_if: failure",
            "id: needless, command: 'true', depends_on: [onward], run_if: failure",
        ],
        &[],
        1,
    );
    run.assert_fates(&[
        ("boom", "exit"),
        ("blocked", "blocked"),
        ("further", "blocked"),
        ("remedy", "succeeded"),
        ("tidy", "skipped"),
    ]);
    run.assert_fates(&[("shaky", "exit"), ("onward", "succeeded"), ("notice", "succeeded"), ("needless", "skipped")]);
}

#[test]
fn an_allowed_failure_passes_and_a_run_without_gates_says_that_nothing_was_checked() {
    let project = Project::new();
    let run = project.run(&["id: shaky, command: 'false', allow_failure: true"], &[], 0);
    assert_contains(&run.stderr, "nothing was checked");
    assert_contains(&fs::read_to_string(run.evidence.join("junit.xml")).unwrap(), "nothing was checked");
    assert_eq!(run.summary["checked"], false);
}

#[test]
fn a_loop_ends_when_its_test_passes_or_its_iterations_are_used_up() {
    let project = Project::new();
    let run = project.run(
        &[
            "id: counts, command: 'echo >> n; false', loop: {until: 'test $(wc -l < n) = 3'}",
            "id: never, command: 'true', loop: {until: 'false', max_iterations: 2}",
        ],
        &[],
        1,
    );
    run.assert_fates(&[("counts", "succeeded"), ("never", "not-done")]);
    let iterations = |id: &str| {
        run.events("work_finished").into_iter().find(|work| work["node"] == id).unwrap()["iterations"].clone()
    };
    assert_eq!((iterations("counts"), iterations("never")), (3.into(), 2.into()));
}

#[test]
fn a_timeout_covers_the_body_and_both_tests_and_kills_what_ignores_sigterm() {
    let pause = marked_pause();
    let nodes = [
        format!("id: body, command: \"trap '' TERM; sleep {pause} & sleep {pause}\", timeout_seconds: 1"),
        format!("id: asks, command: 'true', when: sleep {pause}, timeout_seconds: 1"),
        format!("id: loops, command: 'true', loop: {{until: sleep {pause}}}, timeout_seconds: 1"),
    ];
    let project = Project::new();
    let run = project.run(&nodes.each_ref().map(String::as_str), &[], 1);
    run.assert_fates(&[("body", "timeout"), ("asks", "timeout"), ("loops", "timeout")]);
    assert!(!is_sleeping(&pause));
}

#[test]
fn the_policys_time_limit_interrupts_the_run() {
    let project = Project::new();
    project.policy("limits: {run_seconds: 1}", &[]);
    let run = project.run(&["id: long, command: sleep 300", "id: next, command: 'true', depends_on: [long]"], &[], 1);
    assert_eq!(run.summary["status"], "interrupted");
    run.assert_fates(&[("long", "cancelled"), ("next", "cancelled")]);
    assert_contains(&run.stderr, "run_seconds");
}

#[test]
fn a_background_process_that_holds_the_pipe_neither_hangs_nor_survives() {
    let pause = marked_pause();
    let project = Project::new();
    let run = project.run(&[&format!("id: leaves, command: 'sleep {pause} & echo done'")], &[], 0);
    assert_eq!(run.output("leaves"), "done\n");
    assert!(!is_sleeping(&pause));
}

#[test]
fn huge_output_keeps_both_ends_and_bytes_that_are_not_text_are_kept_too() {
    let project = Project::new();
    let run = project.run(
        &[
            "id: flood, command: 'echo first; yes | head -c 30000000; echo last'",
            r"id: bytes, command: 'printf ''\377\376''; exit 1'",
        ],
        &[],
        1,
    );
    let flood = run.output("flood");
    assert!(flood.starts_with("first\n") && flood.ends_with("last\n") && flood.len() <= 1 << 20);
    assert_contains(&flood, "bytes left out");
    assert_eq!(
        fs::read(run.evidence.join("blobs").join(run.node("bytes")["output"].as_str().unwrap())).unwrap(),
        b"\xff\xfe"
    );
}

#[test]
fn a_child_gets_only_what_is_allowed_of_the_environment() {
    let mut project = Project::new();
    project.policy("env: [WANTED]", &[]);
    project.set_env("WANTED", "yes");
    project.set_env("PRIVATE", "no");
    let seen = project.run(&["id: look, command: env"], &["--goal", "a $goal"], 0).output("look");
    for line in ["WANTED=yes", "PARAPH_NODE=look", "PARAPH_GOAL=a $goal", "PARAPH_ATTEMPT=1", "PARAPH_CANDIDATE=1"] {
        assert_contains(&seen, line);
    }
    assert!(!seen.contains("PRIVATE") && !seen.contains(&project.env["HOME"]), "{seen}");
}

#[test]
fn a_retry_keeps_its_files_unless_it_asks_for_a_fresh_context() {
    let project = Project::new();
    let script = r#"echo "$PARAPH_ATTEMPT" >> "$PARAPH_NODE.txt"; test "$PARAPH_ATTEMPT" = 2"#;
    project.policy(TESTS_GATE, &[("warm", script), ("fresh", script)]);
    let run = project.run(&["@warm", "@fresh, fresh_context: true"], &[], 0);
    assert_eq!(
        (project.result_file(&run, "warm.txt"), project.result_file(&run, "fresh.txt")),
        ("1\n2".into(), "2".into())
    );
}

#[test]
fn the_policy_caps_attempts() {
    let project = Project::new();
    project.policy("limits: {max_attempts: 2}", &[]);
    assert_eq!(project.run(&["id: eager, command: 'false', max_attempts: 50"], &[], 1).node("eager")["attempts"], 2);
}

#[test]
fn an_answer_without_a_diff_is_a_brief_only_when_an_agent_follows() {
    let project = Project::new();
    let scripts = [("think", "echo use tabs"), ("insist", "echo use tabs"), ("code", "grep -o 'use tabs' > style.txt")];
    project.policy(TESTS_GATE, &scripts);
    let run = project.run(
        &["@think", "@insist, produces: change, allow_failure: true", "@code, depends_on: [think, insist]"],
        &[],
        0,
    );
    run.assert_fates(&[("think", "succeeded"), ("insist", "no-change"), ("code", "succeeded")]);
}

#[test]
fn an_agent_that_wrecks_its_worktree_fails_alone() {
    let project = Project::new();
    project.policy(TESTS_GATE, &[("wreck", "mkdir -p x/.GIT && echo > x/.GIT/config"), ("fine", "echo hi > fine.txt")]);
    let run = project.run(&["@wreck", "@fine"], &["--jobs", "1"], 1);
    run.assert_fates(&[("wreck", "no-change"), ("fine", "succeeded")]);
}

#[test]
fn what_a_child_prints_cannot_steer_the_terminal_or_a_runner() {
    let project = Project::new();
    let run = project.run(
        &[r"id: loud, command: 'printf ''::error::a\r::error::b\n ##[error]c\n\033]0;title\007''; false'"],
        &[],
        1,
    );
    assert!(!run.stderr.contains(['\x1b', '\x07', '\r']) && !run.stderr.contains("##["), "{:?}", run.stderr);
    assert!(!run.stderr.lines().any(|line| line.trim_start().starts_with("::")));
}

#[test]
fn bad_input_is_refused_with_its_cause_before_anything_runs() {
    let hello = ["id: hello, command: 'true'"];
    Project::empty().refuses(&hello, &[], "no commit yet");

    let project = Project::new();
    project.refuses(&["id: code, agent: backend, prompt: Go."], &[], "`claude` is not installed");
    project.refuses(&["id: code, agent: backend, prompt: Go., cli: cluade"], &[], "did you mean `claude`?");
    project.refuses(&hello, &["--policy-ref", "nowhere"], "`nowhere` is not a commit");
    project.refuses(&hello, &["--approve", "hello"], "`interactive`");
    project.refuses(&[], &[], "nothing to run");
    let manifest = project.manifest(&hello).display().to_string();
    project.paraph(&["run", &manifest, "--trust", "--out", "tests"]).exits(2).says("not an empty directory");
    project.paraph(&["run", &manifest, "--trust", "--out", "app.txt/below"]).exits(2).says("cannot create");
    project.paraph(&["run", "absent.yaml", "--trust"]).exits(2).says("cannot read the manifest absent.yaml");

    fs::copy(&project.public_key, &project.key).unwrap();
    project.refuses(&hello, &[], "not an unencrypted Ed25519 private key");
    fs::remove_dir_all(project.repo.join(".git")).unwrap();
    project.paraph(&["run", &manifest, "--trust"]).exits(2).says("is not a git repository");
}

#[test]
fn trust_is_needed_is_kept_outside_the_repository_and_can_be_taken_back() {
    let project = Project::new();
    let manifest = project.manifest(&["id: hello, command: 'true'"]).display().to_string();
    project.paraph(&["run", &manifest]).exits(2).says("paraph trust");
    project.paraph(&["run", &manifest, "--trust"]).exits(0);
    project.paraph(&["run", &manifest]).exits(2);

    project.paraph(&["trust"]).exits(0);
    project.paraph(&["run", &manifest]).exits(0);
    Output::of(project.command("cp").args(["-R", ".", "../copy"])).exits(0);
    Output::of(project.command(BINARY).args(["run", &manifest]).current_dir(project.root.join("copy"))).exits(2);
    project.paraph(&["trust", "--revoke"]).exits(0);
    project.paraph(&["run", &manifest]).exits(2);
}

#[test]
fn the_time_that_when_takes_counts_against_the_attempt() {
    let project = Project::new();
    project
        .run(&["id: slow, when: sleep 1.4, command: sleep 1.4, timeout_seconds: 2"], &[], 1)
        .assert_fates(&[("slow", "timeout")]);
}

#[test]
fn a_commands_tests_get_its_secrets_and_an_agents_do_not() {
    let mut project = Project::new();
    project.policy("secrets: [TOKEN]", &[("think", "echo fine")]);
    project.set_env("TOKEN", "dummy-token-value");
    let nodes = [
        "id: ship, command: 'true', when: 'test -n \"$TOKEN\"', done_when: 'test -n \"$TOKEN\"'",
        "@think, produces: report, when: 'test -n \"$TOKEN\"'",
    ];
    project.run(&nodes, &[], 0).assert_fates(&[("ship", "succeeded"), ("think", "skipped")]);
}

#[test]
fn a_node_finds_nothing_of_the_node_before_it_in_its_inputs_or_outputs() {
    let project = Project::new();
    let nodes = [
        "id: first, command: echo > $PARAPH_OUT/a",
        "id: second, command: 'mkdir $PARAPH_OUT/d; echo > $PARAPH_OUT/d/b; chmod 500 $PARAPH_OUT/d', depends_on: [first]",
        "id: third, command: find $PARAPH_INPUTS $PARAPH_OUT -mindepth 1",
    ];
    assert_eq!(project.run(&nodes, &["--jobs", "1"], 0).output("third"), "");
}
