//! No view shows a secret that colour codes had split, and a placeholder for an API key is no secret.

use serde_json::json;

use crate::support::{Project, TESTS_GATE, assert_contains};

const SECRET: &str = "dummy-Secret-0123456789abcdef";

#[test]
fn no_view_joins_a_secret_that_colours_or_control_characters_split() {
    let mut project = Project::new();
    project.set_env("MY_KEY", SECRET);
    project.set_env("GITHUB_ACTIONS", "true");
    let leak = r#"echo "key $MY_KEY" | grep --color=always Secret; printf 'key %s\r%s\n' dummy "${MY_KEY#dummy}""#;
    project.write("leak.sh", leak);
    let report = "<testsuite><testcase name='a'><failure message='$(sh leak.sh)'/></testcase></testsuite>";
    let gate =
        json!({"command": format!("echo \"{report}\" > report.xml"), "junit": "report.xml", "secrets": ["MY_KEY"]});
    project.policy(&json!({"secrets": ["MY_KEY"], "gates": {"tests": gate}}).to_string(), &[]);

    let node = project.run(&["id: leak, command: sh leak.sh && false"], &[], 1);
    let gates = project.run(&[], &[], 1);

    let log = project.paraph(&["show", node.path(), "--log", "leak"]).exits(0).stdout;
    assert_eq!(log, "key ***\nkey ***\n");
    for run in [node, gates] {
        assert_contains(&run.stderr, "key ***");
        let shown = project.paraph(&["show", run.path()]).exits(0).stdout;
        // The end of the value is never split here, so it would be left of any form that escaped masking.
        let end = "0123456789abcdef";
        for view in [&run.stderr, &run.summary.to_string(), &shown] {
            assert!(!view.contains(end), "{view}");
        }
        assert!(!run.holds(end));
    }
}

#[test]
fn the_end_of_stdout_and_the_start_of_stderr_are_not_joined_into_a_secret() {
    let mut project = Project::new();
    project.set_env("MY_KEY", SECRET);
    project.set_env("GITHUB_ACTIONS", "true");
    project.write("split.sh", r#"printf dummy; echo "${MY_KEY#dummy}" >&2"#);
    project.policy("secrets: [MY_KEY]", &[]);

    let run = project.run(&["id: split, command: sh split.sh"], &[], 0);

    let log = project.paraph(&["show", run.path(), "--log", "split"]).exits(0).stdout;
    for view in [&run.stderr, &log] {
        assert!(view.contains("abcdef") && !view.contains(SECRET), "{view}");
    }
}

#[test]
fn a_placeholder_key_is_neither_masked_nor_refused_whether_or_not_it_is_granted() {
    let mut project = Project::new();
    project.set_env("OPENAI_API_KEY", "ollama");
    project.set_env("LOCAL_API_KEY", "sk-no-key-required");
    let agent = json!({"command": r#"echo "ollama $LOCAL_API_KEY" | tee notes.txt"#, "secrets": ["LOCAL_API_KEY"]});
    project.policy(&format!("{TESTS_GATE}clis: {{local: {agent}}}"), &[]);

    let run = project.run(&["@local"], &[], 0);

    assert_eq!(run.output("local"), "ollama sk-no-key-required\n");
    assert_eq!(project.result_file(&run, "notes.txt"), "ollama sk-no-key-required");
}
