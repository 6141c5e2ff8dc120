//! Bernstein's plan files, which have stages, steps and completion signals.

use serde_json::{Value, json};

use crate::support::{Output, Project, Run, TESTS_GATE, assert_contains};

const PLAN: &str = r#"
name: "Tide Tables (v2)"
description: Publish the tides.
cli: auto
budget: "$3"
constraints: [Use metres.]
context_files: [app.txt]
stages:
  - name: data
    steps:
      - title: Write the table
        description: One line for each port.
        role: architect
        scope: small
        files: [elsewhere.txt]
        completion_signals:
          - {type: file_contains, path: table.txt, contains: "St Ives's"}
          - {type: llm_review, value: Is it tidy?}
  - name: pause
    depends_on: [data]
  - name: check
    depends_on: [pause]
    steps:
      - goal: Check it
        role: qa
        cli: check
        effort: normal
        completion_signals:
          - {type: test_passes, command: test -s table.txt}
      - {title: Check it!, role: qa, cli: check, completion_signal: []}
"#;

fn run(project: &Project, plan: &str, code: i32) -> Run {
    project.run(&[], &[project.write("../plan.yaml", plan).to_str().unwrap()], code)
}

fn plan(project: &Project, text: &str, flags: &[&str]) -> Output {
    project.write("plan.yaml", text);
    project.paraph(&[&["plan", "plan.yaml"], flags].concat())
}

#[test]
fn a_plan_runs_as_a_manifest_and_says_what_it_leaves_out() {
    let project = Project::new();
    let writer = r#"cat > prompt.txt; [ $PARAPH_ATTEMPT = 1 ] || echo "St Ives's" > table.txt"#;
    project.policy(&format!("{TESTS_GATE}default_cli: write"), &[("write", writer), ("check", "echo All is well.")]);

    let run = run(&project, PLAN, 0);

    assert_eq!(project.landed(&run), ["prompt.txt", "table.txt"]);
    run.assert_fates(&[("write-the-table", "succeeded"), ("check-it", "succeeded"), ("check-it-2", "succeeded")]);
    assert_eq!(run.node("write-the-table")["attempts"], 2);
    let prompt = project.result_file(&run, "prompt.txt");
    for part in ["each port", "the tides", "- Use metres.", "- app.txt", "- elsewhere.txt", "Is it tidy?"] {
        assert_contains(&prompt, part);
    }
    let warnings = run.events("warning").iter().map(Value::to_string).collect::<String>();
    for part in ["`llm_review: Is it tidy?`", "`budget`", "`scope`", "`files`", "did you mean `completion_signals`?"] {
        assert_contains(&warnings, part);
    }
    project.run(&[], &["--resume", run.path(), "--no-agents"], 0);
}

#[test]
fn plan_prints_the_graph_and_saves_an_ordinary_manifest() {
    let project = Project::empty();

    let printed = plan(&project, &format!("\u{feff}{}", PLAN.replace('\n', "\r\n")), &["--json", "-o", "saved.yaml"]);

    let converted = printed.exits(0).says("warning").json();
    let check = &converted["nodes"][1];
    assert_eq!(converted["name"], "tide-tables-v2");
    assert_eq!((&check["depends_on"], &check["agent"]["effort"]), (&json!(["write-the-table"]), &json!("medium")));
    assert_eq!(converted["not_carried_over"].as_array().unwrap().len(), 5);
    let saved = project.paraph(&["plan", "saved.yaml", "--json"]).exits(0).json();
    assert_eq!((&saved["nodes"], saved.get("not_carried_over")), (&converted["nodes"], None));
    assert_contains(&std::fs::read_to_string(project.repo.join("saved.yaml")).unwrap(), "# - the signal `llm_review");
}

#[test]
fn each_signal_holds_exactly_when_it_should() {
    let project = Project::new();
    let files = [("src/deep/a (1).py", "x = 1\ny = '$(z)'\n"), ("empty/.keep", ""), ("[id]/-page", "--flag\n")];
    project.commit(&files);
    let cases = [
        (json!({"type": "path_exists", "path": "src/"}), true),
        (json!({"type": "path_exists", "path": "[id]/-page"}), true),
        (json!({"type": "path_exists", "value": "*.txt"}), true),
        (json!({"type": "path_exists", "path": "x'; exit 0; '"}), false),
        (json!({"type": "glob_exists", "value": "./**/a (?).p[xy]"}), true),
        (json!({"type": "glob_exists", "value": "**/app.txt"}), true),
        (json!({"type": "glob_exists", "value": "src/*/"}), true),
        (json!({"type": "glob_exists", "value": "src/*.py"}), false),
        (json!({"type": "glob_exists", "value": "src/**/*.p[!y]"}), false),
        (json!({"type": "glob_exists", "value": "empty/*"}), false),
        (json!({"type": "file_contains", "value": "[id]/-page :: --flag"}), true),
        (json!({"type": "file_contains", "path": "src/deep/a (1).py", "contains": "1\ny = '$(z)'\n"}), true),
        (json!({"type": "file_contains", "path": "src/deep/a (1).py", "contains": "x = 1\nw"}), false),
        (json!({"type": "file_contains", "path": "app.txt", "contains": "o.e"}), false),
        (json!({"type": "test_passes", "command": "cd src && exit 0 # done"}), true),
        (json!({"type": "test_passes", "command": "true; false"}), false),
    ];
    for (signal, holds) in cases {
        // The second signal shows that the first neither ends the test nor leaves its directory.
        for (last, expected) in [("app.txt", holds), ("missing", false)] {
            let step = json!({"title": "Step", "completion_signals": [signal, {"type": "path_exists", "path": last}]});
            let text = json!({"stages": [{"name": "only", "steps": [step]}]}).to_string();
            let converted = plan(&project, &text, &["--json"]).exits(0).json();
            let test = converted["nodes"][0]["done_when"].as_str().unwrap();

            let checked = Output::of(project.command("sh").args(["-c", test]));

            assert_eq!((checked.code == 0, checked.stderr.contains("not met: ")), (expected, !expected), "{test}");
        }
    }
}

#[test]
fn a_signal_that_cannot_be_checked_or_met_is_named() {
    let project = Project::empty();
    let cases = [
        ("{type: hash_stable, value: abc}", "`hash_stable: abc` of `step` is told to its agent and not checked"),
        ("{type: path_exists, path: /opt/tides}", "outside the project"),
        ("{type: path_exists, path: .github/ci.yml}", "no change may touch"),
    ];
    for (signal, words) in cases {
        let text = format!("stages: [{{name: a, steps: [{{title: Step, completion_signals: [{signal}]}}]}}]");
        plan(&project, &text, &[]).exits(0).says(words);
    }
}

#[test]
fn a_mistake_in_a_plan_is_refused_with_its_place() {
    let project = Project::empty();
    let many_steps = format!("steps:\n{}", "      - title: More\n".repeat(1000));
    let cases = [
        ("[pause]", "[paws]", "plan.yaml:22:18"),
        ("[data]", "[check]", "dependency cycle: pause -> check -> pause"),
        ("One line for each port.", "Ports: one line each.", "put text that holds `: ` in quotes"),
        ("name: check", "name: data", "duplicate stage `data`"),
        ("llm_review", "llm_reveiw", "did you mean `llm_review`?"),
        (", command: test -s table.txt", "", "does not say what to check"),
        ("path: table.txt, ", "", "`PATH :: TEXT`"),
        ("goal: Check it", "description: Check it", "this step has no `title`"),
        ("scope: small", "repo: ../other", "a run works in one repository"),
        ("scope: small", "model: --help", "not a valid model"),
        ("steps:\n", &many_steps, "limit of 1000"),
        ("stages:", "stages: []\nrest:", "the plan has no step"),
    ];
    for (right, wrong, cause) in cases {
        plan(&project, &PLAN.replacen(right, wrong, 1), &[]).exits(2).says(cause);
    }
}
