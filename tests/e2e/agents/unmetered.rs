//! Programs that reach their model without the proxy, and only report what they used.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::support::{Project, TESTS_GATE, assert_contains};

const FIRST: &str = "id: first, agent: analyst, prompt: Look.";
const SECOND: &str = "id: second, agent: analyst, prompt: Look., depends_on: [first]";
const BEDROCK: &str = "env: {CLAUDE_CODE_USE_BEDROCK: 1}\nlimits: {budget_usd: 2}";

/// Makes a project whose default program prints its arguments on stderr and these events on stdout, then runs `script`.
fn project(cli: &str, policy: &str, events: &[Value], script: &str) -> Project {
    let mut project = Project::new();
    let prints: String = events.iter().map(|event| format!("echo '{event}'\n")).collect();
    let text = format!("#!/bin/sh\n[ \"$1\" = --version ] && exit\necho \"$@\" >&2\n{prints}{script}\n");
    fs::set_permissions(project.write(&format!("../bin/{cli}"), text), PermissionsExt::from_mode(0o755)).unwrap();
    project.set_env("PATH", format!("{}/bin:/usr/bin:/bin", project.root.display()));
    project.policy(&format!("{TESTS_GATE}default_cli: {cli}\n{policy}"), &[]);
    project
}

fn claude_result(model: &str, input_tokens: u64, usd: f64) -> Value {
    json!({"type": "result", "result": "Looked.", "total_cost_usd": usd, "modelUsage": {model: {"inputTokens": input_tokens}}})
}

#[test]
fn a_claim_binds_the_budget_whether_or_not_it_names_a_cost_and_a_known_model() {
    let claims = [
        (claude_result("a1b2c3", 10, 2.5), json!(2.5)),
        (claude_result("us.anthropic.claude-sonnet-4-6", 1_000_000, 0.0), json!(3.0)),
        (claude_result("application-inference-profile/a1b2c3", 1_000_000, 0.0), json!(null)),
    ];
    for (result, cost) in claims {
        let mut project = project("claude", BEDROCK, &[result], "");
        // The program ignores this key, so it must not be taken for metered.
        project.set_env("ANTHROPIC_API_KEY", "dummy-provider-key");

        let run = project.run(&[FIRST, SECOND], &[], 1);

        run.assert_fates(&[("first", "succeeded"), ("second", "budget")]);
        assert_eq!(run.summary["cost_usd"], cost);
        assert_contains(&run.blob(&run.events("agent_called")[0]["stderr"]), "--max-budget-usd 2.00");
        project.run(&[], &["--resume", run.path()], 1).assert_fates(&[("second", "budget")]);
    }
}

#[test]
fn a_claim_of_nothing_is_unknown() {
    let run = project("claude", BEDROCK, &[claude_result("claude-sonnet-4-6", 0, 0.0)], "").run(&[FIRST], &[], 0);

    assert_eq!(run.summary["cost_usd"], Value::Null);
}

#[test]
fn claude_is_charged_for_its_messages_if_it_ends_without_a_result() {
    let message = json!({"id": "one", "model": "claude-sonnet-4-6", "usage": {"input_tokens": 1_000_000}});
    let part = json!({"type": "assistant", "message": message});

    let run = project("claude", BEDROCK, &[part.clone(), part], "exit 1").run(&[FIRST], &[], 1);

    run.assert_fates(&[("first", "budget")]);
    assert_eq!(run.summary["tokens"], 1_000_000);
}

#[test]
fn a_stored_key_is_charged_for_a_nameless_model_and_a_subscription_is_not() {
    let answer = json!({"type": "item.completed", "item": {"type": "agent_message", "text": "Looked."}});
    let usage = json!({"type": "turn.completed", "usage": {"input_tokens": 1_000_000}});
    let project = project("codex", "", &[answer, usage], "");
    let secret = "dummy-login-0123456789";
    for (login, code) in [(json!({"OPENAI_API_KEY": secret}), 1), (json!({"tokens": {"access_token": secret}}), 0)] {
        project.write("../home/.codex/auth.json", login.to_string());

        project.run(&[FIRST, SECOND], &[], code).assert_fates(&[("second", ["succeeded", "budget"][code as usize])]);
    }
}

#[test]
fn a_program_that_reports_an_empty_account_is_not_tried_again() {
    let result = json!({"type": "result", "is_error": true, "result": "Credit balance is too low"});

    let run = project("claude", "", &[result], "exit 1").run(&[FIRST], &[], 1);

    run.assert_fates(&[("first", "budget")]);
    assert_eq!(run.node("first")["attempts"], 1);
}

#[test]
fn a_resumed_shard_has_only_what_it_left_of_its_own_part() {
    let project = project("claude", BEDROCK, &[claude_result("a1b2c3", 10, 1.0)], "");
    let nodes = [FIRST, SECOND, "id: other, agent: analyst, prompt: Look."];
    let run = project.run(&nodes, &["--shard", "1/2"], 1);

    let resumed = project.run(&nodes, &["--shard", "1/2", "--resume", run.path()], 1);

    resumed.assert_fates(&[("first", "succeeded"), ("second", "budget")]);
}

#[test]
fn doctor_asks_for_no_key_when_a_cloud_is_set_up() {
    for (cli, switch, cloud) in [
        ("claude", "CLAUDE_CODE_USE_BEDROCK", "Bedrock"),
        ("claude", "CLAUDE_CODE_USE_VERTEX", "Vertex"),
        ("gemini", "GOOGLE_GENAI_USE_VERTEXAI", "Vertex"),
    ] {
        let mut project = project(cli, "", &[], "");
        let diagnosis = |project: &Project| project.paraph(&["doctor", "--trust"]).exits(0).stdout;
        assert_contains(&diagnosis(&project), "_API_KEY");

        project.set_env(switch, "true");
        let withheld = diagnosis(&project);
        project.policy(&format!("{TESTS_GATE}default_cli: {cli}\nenv: [{switch}]"), &[]);
        let passed_on = diagnosis(&project);

        assert_contains(&withheld, &format!("{switch} is set, and `{cli}` does not get it"));
        assert_contains(&passed_on, &format!("runs on {cloud}, unmetered"));
        assert!(!withheld.contains("_API_KEY") && !passed_on.contains("_API_KEY"), "{withheld}{passed_on}");
    }
}

#[test]
fn a_command_with_a_key_and_no_api_is_said_to_have_no_budget() {
    let mut project = project("mine", "clis: {mine: {command: echo Looked., secrets: [OPENROUTER_API_KEY]}}", &[], "");
    project.set_env("OPENROUTER_API_KEY", "dummy-provider-key");

    assert_contains(&project.run(&[FIRST], &[], 0).stderr, "no budget limits it; set `clis.mine.api`");
}

#[test]
fn a_login_that_its_maker_has_ended_is_warned_of() {
    let project = project("qwen", "", &[], "");
    project.write("../home/.qwen/oauth_creds.json", "{}");

    project.paraph(&["doctor", "--trust"]).says("Qwen's free login ended");
}
