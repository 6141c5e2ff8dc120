//! `runs`, `show` and `replay`.

use super::*;

/// Its first attempt breaks the test, and its second does not.
const LEARNER: &str = r#"echo "try $PARAPH_ATTEMPT"; echo grumble >&2
if [ "$PARAPH_ATTEMPT" = 1 ]; then echo two > app.txt; else echo one, mended > app.txt; fi"#;

#[test]
fn every_id_that_is_printed_can_be_pasted_back() {
    let (project, older) = passed_run();
    let newer = project.run(&["id: broken, command: echo oh no; exit 1"], &[], 1);
    let id = older.summary["run_id"].as_str().unwrap();

    let listed = project.paraph(&["runs", "--json"]).exits(0).json();
    assert_eq!([&listed["runs"][0]["status"], &listed["runs"][1]["run_id"]], ["failed", id]);
    project.paraph(&["runs"]).exits(0).says(&format!("passed {id}"));
    assert_eq!(project.paraph(&["runs", "-n", "1"]).stdout.lines().count(), 1);

    let mut expected = older.summary.clone();
    expected.as_object_mut().unwrap().remove("receipt_digest");
    expected["sealed"] = true.into();
    for name in [id, &id[..8], &id.to_uppercase(), older.summary["result"]["branch"].as_str().unwrap(), older.path()] {
        assert_eq!(project.paraph(&["show", name, "--json"]).exits(0).json(), expected);
    }
    let advice = newer.stderr.lines().find_map(|line| line.trim().strip_prefix("next paraph ")).unwrap();
    assert_eq!(project.paraph(&advice.split(' ').collect::<Vec<_>>()).exits(0).stdout, "oh no\n");
}

#[test]
fn a_repository_with_no_run_or_a_damaged_one_says_so() {
    let project = Project::new();
    project.paraph(&["runs"]).exits(0).says("no run yet");
    assert_eq!(project.paraph(&["runs", "--json"]).exits(0).json(), json!({"runs": []}));
    project.paraph(&["show"]).exits(2).says("no run yet");
    project.paraph(&["replay", "."]).exits(2).says("holds no run");

    let run = project.run(&["id: only, command: 'true'"], &[], 0);
    fs::write(run.evidence.join("audit.jsonl"), "rubbish\n").unwrap();
    project.paraph(&["runs"]).exits(0).says("unreadable");
    project.paraph(&["show"]).exits(2).says("line 1");
}

#[test]
fn show_prints_the_log_and_the_patch_of_any_attempt() {
    let project = Project::new();
    let gate = "gates:\n  tests: {command: cat app.txt; sh run-tests.sh, junit: report.xml}";
    project.policy(gate, &[("code", LEARNER)]);
    project.run(&["@code", "id: never, command: 'true', when: 'false'"], &[], 0);
    let show = |flags: &str| project.paraph(&["show"].into_iter().chain(flags.split_whitespace()).collect::<Vec<_>>());

    show("")
        .exits(0)
        .says("2 attempts")
        .says("attempt 1: gate `tests`")
        .says("skipped never")
        .says("gate tests passed");
    assert_eq!(show("--log code").exits(0).stdout, "try 2\ngrumble\n");
    assert_eq!(show("--log code --attempt 1").exits(0).says("--gate tests").stdout, "try 1\ngrumble\n");
    assert_eq!(show("--log code --attempt 1 --gate tests").exits(0).stdout, "two\n");
    assert_eq!(show("--log tests").exits(0).stdout, "one, mended\n");
    project.git(&["apply", text(&project.write("../first.patch", show("--patch code --attempt 1").exits(0).stdout))]);
    assert_eq!(fs::read_to_string(project.repo.join("app.txt")).unwrap(), "two\n");

    show("--log cod").exits(2).says("code");
    show("--log code --gate test").exits(2).says("tests");
    show("--log code --attempt 3").exits(2).says("its last attempt is 2");
    show("--patch never").exits(2).says("it is skipped");
    show("--attempt 1").exits(2);
}

#[test]
fn a_log_cannot_steer_the_terminal_or_the_runner() {
    let project = Project::new();
    project.run(&[r#"id: sly, command: "printf '::error::boo\\n\\033]0;title\\007'""#], &[], 0);
    let shown = project.paraph(&["show", "--log", "sly"]).exits(0).says("boo").stdout;
    assert!(!shown.contains(['\x1b', '\x07']) && !shown.starts_with("::"), "{shown:?}");
}

#[test]
fn replay_agrees_with_retries_conflicts_approvals_and_masked_text() {
    let mut project = Project::new();
    project.set_env("WORD", "earlier change");
    let scripts = [("code", LEARNER), ("left", "echo left >> both.txt"), ("right", "echo right >> both.txt")];
    project.policy(&format!("{TESTS_GATE}secrets: [WORD]"), &scripts);
    let nodes = [
        "@code",
        "@left",
        "@right",
        "id: broken, command: echo $WORD; exit 1, allow_failure: true",
        "id: ask, command: 'true', interactive: true, depends_on: [left, right]",
    ];
    let run = project.run(&nodes, &[], 3);
    assert!(run.events("sent_back")[0].to_string().contains("***"));

    let replayed = project.paraph(&["replay", "--json"]).exits(0).json();

    assert!(replayed["decisions"].as_u64() > Some(15) && replayed["difference"].is_null(), "{replayed}");
}

#[test]
fn replay_names_the_first_decision_that_differs() {
    let project = Project::new();
    let run = project.run(&["id: a, command: 'true'", "id: b, command: 'true'"], &["--jobs", "1"], 0);
    let events = log_events(&run.evidence);
    let second = events.iter().rposition(|event| event["event"] == "attempt_started").unwrap();
    let start = events.iter().position(|event| event["event"] == "attempt_started").unwrap();

    // A story that the audit allows, but that this scheduler would not have chosen.
    let swapped = forge(&project, &run, |events, _| events[start..2 * second - start].rotate_left(second - start));
    project.verify(&swapped, &[]).exits(0);
    let output = project.paraph(&["replay", text(&swapped), "--json"]).exits(1).json();
    assert_eq!(output["difference"]["line"], start + 1);
    assert_eq!([&output["difference"]["logged"]["node"], &output["difference"]["derived"]["node"]], ["b", "a"]);

    fs::write(run.evidence.join("audit.jsonl"), log_text(&log_lines(&run.evidence)[..second])).unwrap();
    project.paraph(&["replay"]).exits(1).says(&format!("at line {}", second + 1)).says("the log ends");
}
