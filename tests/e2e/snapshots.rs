//! Holds what people and models read, word for word, in `tests/snapshots`. `PARAPH_BLESS=1 cargo test` rewrites it.

use std::path::Path;

use regex::Regex;
use serde_json::{Value, json};
use snapbox::assert::Action;
use snapbox::{Assert, Data};

use crate::support::github::{Site, post, with};
use crate::support::{Output, Project, Run, TESTS_GATE, assert_contains};

/// Each pattern matches something that differs between runs or machines, and is paired with what stands in for it.
const REDACTIONS: [(&str, &str); 9] = [
    (r"http://127\.0\.0\.1:\d+", "[github]"),
    (r"SHA256:[A-Za-z0-9+/]{43}", "[key]"),
    (r"\b[0-9a-f]{64}\b", "[digest]"),
    (r"\b[0-9a-f]{40}\b", "[object]"),
    (r"\b[0-9a-f]{12}\b", "[run]"),
    (r"\b[0-9a-f]{10}\b", "[id]"),
    // A time in a column is padded to a fixed width, so its padding varies with it.
    (r" {2,}(\d+\.\ds|\d+m \d\ds)\b", "  [time]"),
    (r"\b(\d+\.\ds|\d+m \d\ds)\b", "[time]"),
    (r"([Ss]andbox:?) (landlock|bubblewrap)( \(.*\))?", "$1 [backend]"),
];

/// This agent breaks the project's test at first, and mends it when it is told.
const SECOND_TRY: &str = "if [ $PARAPH_ATTEMPT = 1 ]; then echo two; else echo one more; fi > app.txt; echo Edited.";
const BREAKER: &str = "echo two > app.txt; echo Edited.";
const SURVEY: &str = "id: survey, command: 'echo app.txt has one line; echo 1 > $PARAPH_OUT/count.txt'";

#[track_caller]
fn assert_snapshot(name: &str, project: &Project, text: &str) {
    let mut text = text.replace(project.root.to_str().unwrap(), "[root]");
    for (pattern, replacement) in REDACTIONS {
        text = Regex::new(pattern).unwrap().replace_all(&text, replacement).into_owned();
    }
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/snapshots/{name}.txt"));
    let action = if std::env::var_os("PARAPH_BLESS").is_some() { Action::Overwrite } else { Action::Verify };
    if let Err(difference) = Assert::new().action(action).try_eq(None, text.into(), Data::read_from(&path, None).raw())
    {
        panic!("{difference}\nIf this change is meant, run `PARAPH_BLESS=1 cargo test`.");
    }
}

/// Writes down a command as a user would see it: its words, both of its streams, and its exit code.
fn transcript(words: &str, output: &Output) -> String {
    format!("$ paraph {words}\n{}{}[exit {}]\n", output.stdout, output.stderr, output.code)
}

fn show(project: &Project, run: &Run, flags: &[&str]) -> String {
    let arguments = [&["show", run.path()], flags].concat();
    transcript(&arguments.join(" "), &project.paraph(&arguments))
}

/// Finds the prompt of the last agent call for this purpose.
fn prompt(run: &Run, purpose: &str) -> String {
    let call = run.events("agent_called").into_iter().rfind(|call| call["purpose"] == purpose).unwrap();
    run.blob(&call["prompt"])
}

#[test]
fn a_run_that_passes_after_a_retry_and_a_review() {
    let project = Project::new();
    let policy = format!("{TESTS_GATE}setup: echo ready\nprotect: [run-tests.sh]\nreview: {{cli: critic}}");
    project.policy(&policy, &[("code", SECOND_TRY), ("critic", "echo 'VERDICT: approve'")]);
    let code = "@code, depends_on: [survey], files: [app.txt], done_when: test -s app.txt";

    let run = project.run(&[SURVEY, code], &["--jobs", "1"], 0);

    assert_snapshot("run-passed", &project, &run.stderr);
    assert_snapshot("show-passed", &project, &show(&project, &run, &[]));
    assert_snapshot("prompt-worker", &project, &prompt(&run, "work"));
    assert_snapshot("prompt-reviewer", &project, &prompt(&run, "review"));
}

#[test]
fn a_run_that_fails() {
    let project = Project::new();
    project.policy(TESTS_GATE, &[("code", BREAKER)]);
    let nodes = [
        "@code, max_attempts: 2",
        "id: notify, command: 'true', depends_on: [code]",
        "id: tidy, command: 'echo the disk is full >&2; exit 3', depends_on: [code], run_if: always",
    ];

    let run = project.run(&nodes, &["--jobs", "1"], 1);

    assert_snapshot("run-failed", &project, &run.stderr);
    let views: [&[&str]; 4] = [&[], &["--log", "code"], &["--patch", "code"], &["--log", "cod"]];
    assert_snapshot("show-failed", &project, &views.map(|flags| show(&project, &run, flags)).join("\n"));
}

#[test]
fn the_planners_prompt() {
    let project = Project::new();
    let manager = "echo '{name: look, nodes: [{id: look, agent: analyst, cli: manager, prompt: Look.}]}'";
    project.policy(&format!("{TESTS_GATE}roles: {{manager: {{cli: manager}}}}"), &[("manager", manager)]);

    let run = project.run(&[], &["--goal", "Add a greeting", "--jobs", "1"], 0);

    assert_snapshot("prompt-planner", &project, &prompt(&run, "plan"));
}

#[test]
fn doctor_on_a_sound_project_and_on_a_faulty_one() {
    let project = Project::new();
    let doctor = || transcript("doctor", &project.paraph(&["doctor", "--trust"]));
    project.policy(&format!("{TESTS_GATE}setup: echo ready\ndefault_cli: code"), &[("code", "true")]);
    project.commit(&[(".paraph/tasks/look.yaml", "{name: look, nodes: [{id: list, command: ls}]}")]);
    assert_snapshot("doctor-ready", &project, &doctor());

    let gates = "gates:\n  lint: {command: 'echo no linter here; exit 127'}\n  tests: {command: 'echo red; false'}";
    project.policy(&format!("{gates}\ndefault_cli: code"), &[("code", "true")]);
    project.commit(&[
        (".paraph/tasks/agent.yaml", "name: agent\nnodes:\n  - {id: code, agent: backend, prompt: Greet., cli: cod}\n"),
        (".paraph/tasks/typo.yaml", "name: typo\nnodes:\n  - {id: list, command: ls, depends_on: [lst]}\n"),
    ]);
    assert_snapshot("doctor-not-ready", &project, &doctor());
}

/// Runs the Action on a pull request whose task this agent does, and holds its checks. Its comment says the same.
#[track_caller]
fn assert_pull_request(name: &str, agent: &str, exit_code: i32) {
    let project = Project::new();
    project.policy(&format!("{TESTS_GATE}default_cli: scripted"), &[("scripted", agent)]);
    let site = Site::new(project);
    site.push_main();
    let task = "name: greet\nnodes:\n  - {id: code, agent: backend, prompt: Greet.}\n  \
                - {id: list, command: ls, depends_on: [code]}\n";
    let event = site.pull_request(&[(".paraph/tasks/greet.yaml", task)]);

    site.job("pull_request", &event).run(exit_code);

    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let checks = ["paraph", "paraph / tests"].map(|name| {
        let check = site.hub.check(&text(&event["pull_request"]["head"]["sha"]), name);
        let output = &check["output"];
        format!("[{name}: {}] {}\n\n{}\n", text(&check["conclusion"]), text(&output["title"]), text(&output["summary"]))
    });
    assert_snapshot(&format!("github-checks-{name}"), &site.project, &checks.join("\n"));
    let comment = text(&site.hub.state().comments[0]["body"]);
    assert_contains(&comment, checks[0].split_once("\n\n").unwrap().1.trim());
}

/// Runs the Action on a request about an issue, and holds the agent's prompt, the reply, the pull request and its commit.
#[track_caller]
fn assert_request(name: &str, request: &str, agent: &str) {
    let project = Project::new();
    project.policy(&format!("{TESTS_GATE}default_cli: scripted"), &[("scripted", agent)]);
    let site = Site::new(project);
    site.push_main();
    site.hub.state().writers = vec!["lead"];
    site.hub.state().comments = vec![with(post(1, "dev", "Staff get 110, on purpose."), json!({"issue": "3"}))];
    let issue =
        with(post(2, "stranger", "A discount of 150 gives -50."), json!({"number": 3, "title": "Negative totals"}));
    let event = json!({"issue": issue, "comment": post(4, "lead", request)});

    let ended = site.job("issue_comment", &event).with("agent", "backend").with("deliver", "pull-request").run(0);

    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let mut parts = vec![format!("[prompt]\n{}", prompt(&ended.run(), "work"))];
    let state = site.hub.state();
    parts.push(format!("[reply]\n{}", text(&state.comments[1]["body"])));
    for pull in &state.pulls {
        parts.push(format!("[pull request] {}\n{}", text(&pull["title"]), text(&pull["body"])));
        parts.push(format!("[commit]\n{}\n", site.git(&["log", "-1", "--format=%B", &text(&pull["head"]["ref"])])));
    }
    assert_snapshot(&format!("github-request-{name}"), &site.project, &parts.join("\n"));
}

#[test]
fn an_issue_that_becomes_a_pull_request() {
    let said = "Subject: Cap discounts at 100 percent\\n\\nA discount above 100 made `total()` negative, so it now raises an \
        error. I added a test for that.\\n\\n- checkout.py passes 110 for staff, and will now fail. I did not change it.";
    assert_request("fix", "/paraph fix this", &format!("echo true > tests/cap.sh; printf '{said}'"));
}

#[test]
fn a_question_that_is_answered() {
    assert_request(
        "question",
        "/paraph can this happen at checkout?",
        "echo 'Yes: `checkout.py:12` passes **110** for staff.'",
    );
}

#[test]
fn the_checks_and_the_comment_of_a_pass() {
    assert_pull_request("passed", SECOND_TRY, 0);
}

#[test]
fn the_checks_and_the_comment_of_a_failure() {
    assert_pull_request("failed", BREAKER, 1);
}
