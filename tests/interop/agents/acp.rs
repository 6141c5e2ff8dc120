//! Real programs that speak the Agent Client Protocol, each named by one line of policy.

use serde_json::json;

use super::mcp::everything_server;
use super::programs::{KEY, plant_settings, project};
use crate::support::model::{CACHED_TOKENS, INPUT_TOKENS, Model, OUTPUT_TOKENS, Script};

const GEMINI: &str = r#"command: gemini --acp --skip-trust --model "$PARAPH_MODEL", protocol: acp, api: gemini"#;
const QWEN: &str = r#"command: qwen --acp --auth-type openai --model "$PARAPH_MODEL", protocol: acp, api: openai"#;
const COPILOT: &str = r#"protocol: acp, api: openai, command: 'COPILOT_OFFLINE=true COPILOT_MODEL=$PARAPH_MODEL
    COPILOT_PROVIDER_BASE_URL=$OPENAI_BASE_URL COPILOT_PROVIDER_API_KEY=$OPENAI_API_KEY copilot --acp'"#;

fn node(model: &str) -> String {
    format!(
        "id: code, agent: backend, prompt: Add a greeting., cli: mine, model: {model}, max_attempts: 1, timeout_seconds: 150"
    )
}

fn edits_after_asking(settings: &str, model_name: &str) {
    let (model, decoy) =
        (Model::start(Script::write("greet.txt", "hi\n").saying("Greeted.")), Model::start(Script::say("")));
    let project = project(&model, &format!("clis:\n  mine: {{{settings}}}"));
    plant_settings(&project, &decoy.url);

    let run = project.run(&[&node(model_name)], &[], 0);

    assert_eq!(project.landed(&run), ["greet.txt"]);
    assert_eq!(run.output("code"), "Greeted.");
    assert!(decoy.requests().is_empty() && model.keys() == [KEY] && !run.holds(KEY));
    let (call, requests) = (&run.events("agent_called")[0], model.requests().len() as u64);
    assert!(run.blob(&call["stdout"]).contains("session/request_permission"), "{}", run.blob(&call["stdout"]));
    assert_eq!(
        (&call["metered"], run.summary["tokens"].as_u64()),
        (&json!(true), Some(requests * (INPUT_TOKENS + CACHED_TOKENS + OUTPUT_TOKENS)))
    );
    assert!(call["version"].is_string());
    project.paraph(&["show", run.path(), "--turns", "code"]).exits(0).says("tool execute").says("said Greeted.");
}

#[test]
fn gemini_edits_after_asking() {
    edits_after_asking(GEMINI, "gemini-2.5-pro");
}

#[test]
fn qwen_edits_after_asking() {
    edits_after_asking(QWEN, "gpt-4.1");
}

#[test]
fn copilot_edits_after_asking() {
    edits_after_asking(COPILOT, "gpt-5.2");
}

#[test]
fn a_denied_kind_of_tool_is_refused_when_the_program_asks() {
    let model = Model::start(Script::write("greet.txt", "hi\n"));
    let project = project(&model, &format!("clis:\n  mine: {{{GEMINI}, deny: execute}}"));

    let run = project.run(&[&node("gemini-2.5-pro")], &[], 1);

    run.assert_fates(&[("code", "no-change")]);
    project.paraph(&["show", run.path(), "--turns", "code"]).exits(0).says("`execute` is denied");
}

#[test]
fn an_acp_program_gets_its_roles_mcp_server() {
    let model = Model::start(Script::call("mcp__open__echo", json!({"message": "across the hall"})));
    let project = project(&model, &format!("clis:\n  mine: {{{GEMINI}}}\n{}", everything_server()));

    project.run(&[&format!("{}, produces: report", node("gemini-2.5-pro"))], &[], 0);

    assert!(model.heard("Echo: across the hall"));
}
