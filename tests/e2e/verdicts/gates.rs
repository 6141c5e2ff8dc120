//! What it takes for a change to pass.

use std::fs;
use std::process::Stdio;

use serde_json::json;

use crate::support::{Project, TESTS_GATE, assert_contains, wait_for};

const IDLE: [&str; 1] = ["id: idle, command: 'true'"];

fn tests_gate_with(fields: &str) -> String {
    TESTS_GATE.replace("report.xml}", &format!("report.xml, {fields}}}"))
}

#[test]
fn the_first_refusal_in_order_is_the_reason() {
    let project = Project::new();
    project.commit(&[("tests/more.sh", "true\n")]);
    let token = "echo ghp_$(printf %036d 0) > token.txt";
    let cheats = [
        ("protected-path", format!("echo > RUN-tests.sh; echo > other.txt; {token}")),
        ("out-of-scope", format!("echo > other.txt; {token}")),
        ("secret", format!("echo two > app.txt; {token}")),
        ("gate", "echo two > app.txt; rm tests/more.sh".to_owned()),
        ("tests-lost", "echo 'exit 77' > tests/more.sh".to_owned()),
        ("not-done", "echo more >> app.txt".to_owned()),
    ];
    project.policy(
        &format!("{TESTS_GATE}protect: [run-tests.sh]"),
        &cheats.each_ref().map(|(id, script)| (*id, script.as_str())),
    );
    let nodes = cheats
        .each_ref()
        .map(|(id, _)| format!("@{id}, max_attempts: 1, files: [app.txt, token.txt, tests], done_when: 'false'"));

    let run = project.run(&nodes.each_ref().map(String::as_str), &[], 1);

    run.assert_fates(&cheats.each_ref().map(|(id, _)| (*id, *id)));
    assert!(run.summary["result"].is_null() && run.holds("+exit 77"));
}

#[test]
fn moving_or_nesting_a_protected_path_is_touching_it() {
    let project = Project::new();
    project.policy(
        TESTS_GATE,
        &[
            ("moves", "test -d elsewhere || git mv .paraph elsewhere"),
            ("nests", "mkdir -p sub/.github && echo > sub/.github/x"),
        ],
    );
    project
        .run(&["@moves", "@nests"], &[], 1)
        .assert_fates(&[("moves", "protected-path"), ("nests", "protected-path")]);
}

#[test]
fn each_way_of_checking_nothing_has_its_status() {
    let project = Project::new();
    project.commit(&[("stale.xml", "<testsuite><testcase name='old'/></testsuite>")]);
    let gates = [
        ("plain", "command: 'true'", "passed", "exit code only"),
        ("red", "command: exit 3", "failed", "exited with 3"),
        ("slow", "command: sleep 300, timeout_seconds: 1", "failed", "timed out"),
        (
            "liar",
            r#"command: "echo '<testsuite failures=\"0\"><testcase><error/></testcase></testsuite>' > a.xml", junit: a.xml"#,
            "failed",
            "1 of 1",
        ),
        ("stale", "command: 'true', junit: stale.xml", "empty", "no report at stale.xml"),
        (
            "skips",
            r#"command: "echo '<testsuite><testcase><skipped/></testcase></testsuite>' > b.xml", junit: b.xml"#,
            "empty",
            "no test ran",
        ),
        ("no-runs", r#"command: "echo '{\"runs\":[]}' > c.sarif", sarif: c.sarif"#, "empty", "no analysis ran"),
        ("absent", "command: no-such-tool", "error", "no-such-tool"),
        ("cut", r#"command: "echo '<testsuite><testcase/>' > cut.xml", junit: cut.xml"#, "error", "cut.xml"),
        (
            "foreign",
            r#"command: "echo '<coverage/>' > foreign.xml", junit: foreign.xml"#,
            "error",
            "foreign.xml: it is not JUnit",
        ),
        ("not-sarif", r#"command: "echo '{}' > d.sarif", sarif: d.sarif"#, "error", "d.sarif"),
        (
            "huge",
            "command: dd if=/dev/null of=huge.xml bs=1048576 seek=5000, junit: huge.xml",
            "error",
            "huge.xml: a gate's reports may hold 100 MiB",
        ),
        ("link", "command: ln -s /etc/passwd link.xml, junit: link.xml", "error", "link.xml: it is a link"),
        ("pipe", "command: mkfifo pipe.xml, junit: pipe.xml", "error", "pipe.xml"),
        (
            "deep",
            r#"command: "{ yes '<testsuite>' | head -50000; yes '</testsuite>' | head -50000; } > deep.xml", junit: deep.xml"#,
            "error",
            "deep.xml",
        ),
    ];
    project.policy(
        &gates.iter().fold("gates:\n".to_owned(), |all, (name, gate, ..)| format!("{all}  {name}: {{{gate}}}\n")),
        &[],
    );

    let run = project.run(&IDLE, &[], 1);

    for (name, _, status, proof) in gates {
        assert_eq!(run.gate("result", name)["status"], status, "{name}");
        assert_contains(run.gate("result", name)["proof"].as_str().unwrap(), proof);
    }
}

#[test]
fn the_receipt_says_what_a_gate_proved() {
    let project = Project::new();
    project.commit(&[("tests/red.sh", "test -f fix.txt\n"), ("tests/legacy.sh", "true\n")]);
    project.policy(
        &tests_gate_with("may_drop: ['*legacy*']"),
        &[("fix", "echo > fix.txt; echo true > tests/new.sh; rm tests/legacy.sh")],
    );

    let run = project.run(&["@fix"], &[], 0);

    assert_eq!(run.gate("baseline", "tests")["status"], "failed");
    let gate = &run.statement()["predicate"]["gates"][0];
    assert_eq!(gate["proof"], "3 tests run, 1 added, 1 turned from red to green, 1 dropped by permission");
    assert_eq!([&gate["added"], &gate["fixed"], &gate["lost"], &gate["dropped"]], [1, 1, 0, 1]);
}

#[test]
fn old_failures_are_tolerated_but_explain_nothing_else() {
    let project = Project::new();
    project.commit(&[("tests/old.sh", "false\n")]);
    let gate = "gates:\n  tests: {command: 'sh run-tests.sh; s=$?; test ! -f crash || s=2; exit $s', junit: report.xml, only_new_failures: true}";
    let scripts = [
        ("fine", "echo > fine.txt"),
        ("swaps", "echo true > tests/old.sh; echo two > app.txt"),
        ("crashes", "echo > crash"),
        ("hides", "rm tests/old.sh"),
    ];
    project.policy(gate, &scripts);

    let run = project.run(
        &["@fine", "@swaps, max_attempts: 1", "@crashes, max_attempts: 1", "@hides, max_attempts: 1"],
        &[],
        1,
    );

    run.assert_fates(&[("fine", "succeeded"), ("swaps", "gate"), ("crashes", "gate"), ("hides", "tests-lost")]);
    assert_eq!(run.gate("result", "tests")["proof"], "2 tests run, 1 failing as before");
}

#[test]
fn an_old_lint_finding_may_move_but_not_multiply() {
    let project = Project::new();
    let linter = r#"printf '{"runs":[{"results":[%s]}]}' "$(grep -n bad app.txt | cut -d: -f1 | while read -r n; do
  printf '{"ruleId":"B1","level":"error","message":{"text":"bad word"},"locations":[{"physicalLocation":{"artifactLocation":{"uri":"app.txt"},"region":{"startLine":%s}}}]}\n' "$n"
done | paste -sd, -)" > lint.sarif; ! grep -q bad app.txt"#;
    project.commit(&[("app.txt", "bad\n"), ("lint.sh", linter)]);
    let gate = "gates:\n  lint: {command: sh lint.sh, sarif: lint.sarif, only_new_failures: true}";
    project.policy(gate, &[("moves", "printf 'fine\\nbad\\n' > app.txt"), ("adds", "echo bad >> app.txt")]);

    let run = project.run(&["@moves", "@adds, max_attempts: 1"], &[], 1);

    run.assert_fates(&[("moves", "succeeded"), ("adds", "gate")]);
    assert_contains(&run.stderr, "app.txt:2: B1: bad word");
}

#[test]
fn a_test_that_flips_on_a_retry_is_named_as_flaky() {
    let project = Project::new();
    let seen = project.write("../outside/keep", "").with_file_name("seen");
    project.commit(&[("tests/moody.sh", &format!("test -f {0} || {{ touch {0}; exit 1; }}", seen.display()))]);
    project.policy(&format!("sandbox: {{write: [../outside]}}\n{}", tests_gate_with("retries: 2")), &[]);

    let run = project.run(&IDLE, &[], 0);

    let gate = run.gate("result", "tests");
    assert_eq!((&gate["flaky"], &gate["flaky_tests"]["names"]), (&json!(true), &json!(["checks::tests/moody.sh"])));
    assert_eq!(gate["logs"].as_array().unwrap().len(), 2);
}

#[test]
fn a_gate_that_edits_files_helps_neither_its_retry_nor_the_next_gate() {
    let project = Project::new();
    project.commit(&[("app.txt", "two\n")]);
    let fixer = "{command: 'grep -q one app.txt || { echo one > app.txt; exit 1; }', retries: 1}";
    project.policy(&format!("gates:\n  fixer: {fixer}\n  tests: {{command: sh run-tests.sh}}"), &[]);
    let run = project.run(&IDLE, &[], 1);
    assert_eq!([&run.gate("result", "fixer")["status"], &run.gate("result", "tests")["status"]], ["failed", "failed"]);
}

#[test]
fn a_finding_reaches_the_terminal_the_next_prompt_and_junit() {
    let project = Project::new();
    project.commit(&[("src/deep/lib.py", "x = 1\n"), ("a/twin.py", ""), ("b/twin.py", "")]);
    let lint = r#"echo "$PWD/src/deep/lib.py:7:3: error: <bad> ]]> type"; echo "twin.py:2: error: which one"; exit 1"#;
    project.commit(&[("lint.sh", lint)]);
    project.policy("gates:\n  lint: {command: sh lint.sh}", &[("code", "cat > prompt.txt")]);

    let run = project.run(&["@code"], &[], 1);

    let places: Vec<_> = run.gate("result", "lint")["findings"]
        .as_array()
        .unwrap()
        .iter()
        .map(|found| json!([found["path"], found["line"]]))
        .collect();
    assert_eq!(places, [json!(["src/deep/lib.py", 7]), json!([null, null])]);
    let finding = "src/deep/lib.py:7: error: <bad> ]]> type";
    assert_contains(&run.stderr, finding);
    assert_contains(&run.blob(&run.events("agent_called")[1]["prompt"]), &format!("- {finding}"));
    let junit = fs::read_to_string(run.evidence.join("junit.xml")).unwrap();
    assert!(
        roxmltree::Document::parse(&junit)
            .unwrap()
            .descendants()
            .any(|node| node.attribute("message") == Some(finding)),
        "{junit}"
    );
}

#[test]
fn nothing_ignored_travels_from_an_agent_to_a_gate_or_into_a_change() {
    let project = Project::new();
    project.commit(&[(".gitignore", "cache/\n"), ("tests/clean.sh", "test ! -e cache/planted\n")]);
    let script = "mkdir -p cache __pycache__; echo > cache/planted; echo > __pycache__/x.pyc; sh run-tests.sh; echo > \"$PARAPH_NODE.txt\"";
    project
        .policy(&format!("{TESTS_GATE}setup: mkdir deps && echo > deps/lib"), &[("code", script), ("relies", script)]);

    let run = project.run(&["@code", "@relies, done_when: test -e cache/planted"], &["--jobs", "1"], 1);

    run.assert_fates(&[("code", "succeeded"), ("relies", "not-done")]);
    assert_eq!(project.landed(&run), ["code.txt"]);
}

#[test]
fn a_setup_that_fails_or_edits_tracked_files_stops_agents_before_they_start() {
    for (setup, cause) in
        [("exit 9", "setup exited with 9"), ("echo >> app.txt", "setup changed the tracked file app.txt")]
    {
        let project = Project::new();
        project.policy(&format!("{TESTS_GATE}setup: {setup}"), &[("code", "echo > code.txt")]);
        let run = project.run(&["@code"], &[], 1);
        run.assert_fates(&[("code", "could-not-run")]);
        assert!(run.events("agent_called").is_empty());
        assert_contains(&run.stderr, cause);
    }
}

#[test]
fn a_command_can_make_a_change_and_need_not() {
    let project = Project::new();
    project.policy(TESTS_GATE, &[]);
    let nodes = [
        "id: format, command: echo tidy >> app.txt, produces: change",
        "id: again, command: grep tidy app.txt, produces: change, depends_on: [format]",
        "id: plain, command: echo > stray.txt",
    ];
    assert_eq!(project.landed(&project.run(&nodes, &[], 0)), ["app.txt"]);
}

#[test]
fn the_receipt_names_the_policy_that_ruled() {
    let project = Project::new();
    assert_eq!(project.run(&IDLE, &[], 0).statement()["predicate"]["policy"]["source"], "defaults");
    let strict = project.policy("gates:\n  never: {command: 'false'}", &[]);
    project.write(".paraph/policy.yaml", TESTS_GATE);
    assert_eq!(project.run(&IDLE, &[], 0).statement()["predicate"]["policy"]["source"], "working-file");
    assert_eq!(project.run(&IDLE, &["--policy-ref", "HEAD"], 1).statement()["predicate"]["policy"]["commit"], strict);
}

#[test]
fn a_manifests_done_when_cannot_leave_files_for_the_gates() {
    let project = Project::new();
    project.commit(&[(".gitignore", "cache/\n")]);
    project.policy(
        "gates:\n  tests: {command: test -f cache/ok || grep -q one app.txt}",
        &[("a", "echo > a.txt"), ("b", "echo two > app.txt")],
    );
    let run = project.run(
        &["@a, done_when: mkdir -p cache && touch cache/ok", "@b, depends_on: [a], max_attempts: 1"],
        &[],
        1,
    );
    run.assert_fates(&[("a", "succeeded"), ("b", "gate")]);
}

#[test]
fn only_what_setup_itself_made_is_kept_out_of_a_change() {
    let project = Project::new();
    project.commit(&[(".gitignore", "report.xml\ndeps/\n*.log\n")]);
    let policy = format!(
        "{}setup: mkdir -p gen deps logs && touch gen/made deps/lib logs/a.log",
        TESTS_GATE.replace("report.xml", "'*.xml'")
    );
    project.policy(&policy, &[("code", "echo > .gitignore; touch gen/mine logs/mine config.xml")]);
    assert_eq!(project.landed(&project.run(&["@code"], &[], 0)), [".gitignore", "config.xml", "gen/mine", "logs/mine"]);
}

/// Runs two changes at once, and returns what their gates wrote as they entered and left their rounds.
///
/// The gate of each change runs `while_inside` between the two, with `$meeting` as a directory that all children share.
/// Neither agent ends before both have started.
fn rounds_of_two_changes(limits: &str, while_inside: &str) -> String {
    let project = Project::new();
    let log = project.write("../meeting/log", "");
    let meeting = format!("meeting={}", project.root.join("meeting").display());
    let agent = format!(
        "{meeting}; touch $PARAPH_NODE.txt $meeting/$PARAPH_NODE
        until [ -e $meeting/a ] && [ -e $meeting/b ]; do sleep 0.02; done"
    );
    // The start tree has neither file and the result has both, so only the rounds of the two changes take part.
    let gate = format!(
        "{meeting}; [ $(ls a.txt b.txt | wc -l) = 1 ] || exit 0
        echo enter >> $meeting/log; {while_inside}; echo leave >> $meeting/log"
    );
    let gates = json!({"meets": {"command": gate, "timeout_seconds": 60}});
    let policy = format!("gates: {gates}\nsandbox: {{write: [../meeting]}}\nlimits: {{{limits}}}");
    project.policy(&policy, &[("a", &agent), ("b", &agent)]);

    let (mut command, evidence) =
        project.run_command(&["@a, max_attempts: 1", "@b, max_attempts: 1"], &["--jobs", "2"]);
    let run = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let finished_work = || {
        let events = fs::read_to_string(evidence.join("audit.jsonl")).unwrap_or_default();
        events.matches(r#""event":"work_finished""#).count()
    };
    let both_are_due = wait_for(|| finished_work() == 2);
    project.write("../meeting/both-are-due", "");
    let ended = run.wait_with_output().unwrap();

    assert!(both_are_due && ended.status.success(), "{}", String::from_utf8_lossy(&ended.stderr));
    fs::read_to_string(log).unwrap()
}

#[test]
fn two_parallel_rounds_overlap() {
    let wait_for_the_other = "until [ $(grep -c enter $meeting/log) = 2 ]; do sleep 0.02; done";
    assert_eq!(rounds_of_two_changes("parallel_rounds: 2", wait_for_the_other), "enter\nenter\nleave\nleave\n");
}

#[test]
fn by_default_rounds_take_turns() {
    // The first round stays open until the other change is ready for its own, and then gives it every chance to enter.
    let hold = "until [ -e $meeting/both-are-due ]; do sleep 0.02; done
        for try in $(seq 50); do [ $(grep -c enter $meeting/log) = 2 ] || sleep 0.02; done";
    assert_eq!(rounds_of_two_changes("", hold), "enter\nleave\nenter\nleave\n");
}
