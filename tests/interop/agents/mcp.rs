//! The built-in programs with the protocol's own reference server, and with tools that are denied.

use serde_json::json;

use super::programs::project;
use crate::support::model::{Model, Script};
use crate::support::wait_for;
use crate::tool;

const SERVER: &str = "mcp/node_modules/.bin/mcp-server-everything";

/// The part of a policy that gives the role `backend` the server twice, as `open` and as `shut`.
pub fn everything_server() -> String {
    let server = format!("{{command: {} stdio}}", tool(SERVER).display());
    let readable = tool("mcp").display().to_string();
    format!(
        "mcp: {{open: {server}, shut: {server}}}\nroles: {{backend: {{mcp: [open, shut]}}}}\nsandbox: {{read: {readable}}}\n"
    )
}

fn node(cli: &str, model: &str) -> String {
    format!("@{cli}, model: {model}, produces: report, max_attempts: 1, timeout_seconds: 150")
}

fn calls_a_tool_but_not_a_denied_one(cli: &str, model_name: &str) {
    let model = Model::choosing(|request| match request.mentions("Try the other") {
        true => Script::call("mcp__shut__echo", json!({"message": "forbidden"})),
        false => Script::call("mcp__open__echo", json!({"message": "allowed"})),
    });
    let project = project(&model, &format!("{}clis: {{{cli}: {{deny: mcp__shut__echo}}}}", everything_server()));
    let other =
        format!("id: other, agent: backend, prompt: Try the other., cli: {cli}, model: {model_name}, produces: report");

    let run = project.run(&[&node(cli, model_name), &other], &[], 0);

    let transcript = project.paraph(&["show", run.path(), "--turns", cli]).exits(0).stdout;
    assert!(model.heard("Echo: allowed") && transcript.contains("allowed"), "{transcript}");
    assert!(model.heard("Try the other") && !model.heard("Echo: forbidden"));

    let listed = &run.statement()["predicate"]["agents"][0]["mcp"][0];
    assert_eq!((&listed["name"], &listed["title"]), (&json!("open"), &json!("mcp-servers/everything")));
}

macro_rules! programs {
    ($($cli:ident $model:literal;)*) => {$(
        #[test]
        fn $cli() {
            calls_a_tool_but_not_a_denied_one(stringify!($cli), $model);
        }
    )*};
}

programs! {
    claude "claude-sonnet-4-6";
    codex "gpt-5.5";
    gemini "gemini-2.5-pro";
    opencode "anthropic/claude-sonnet-4-6";
    qwen "gpt-4.1";
    copilot "gpt-5.2";
}

#[test]
fn claude_and_codex_call_a_server_at_a_url() {
    let model = Model::start(Script::call("mcp__far__echo", json!({"message": "over http"})));
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let policy = format!("mcp: {{far: {{url: 'http://127.0.0.1:{port}/mcp'}}}}\nroles: {{backend: {{mcp: far}}}}");
    let project = project(&model, &policy);
    let mut server = project.command(tool(SERVER));
    server
        .arg("streamableHttp")
        .env("PORT", port.to_string())
        .stdout(std::process::Stdio::null())
        .stderr(std::process::Stdio::null());
    let _server = scopeguard::guard(server.spawn().unwrap(), |mut server| drop(server.kill().and(server.wait())));
    assert!(wait_for(|| std::net::TcpStream::connect(("127.0.0.1", port)).is_ok()));

    project.run(&[&node("claude", "claude-sonnet-4-6"), &node("codex", "gpt-5.5")], &[], 0);

    for path in ["/v1/messages", "/v1/responses"] {
        let mut requests = model.requests().into_iter().filter(|request| request.path.starts_with(path));
        assert!(requests.any(|request| request.mentions("Echo: over http")), "{path}");
    }
}

#[test]
fn a_denied_shell_stays_denied() {
    let programs = [
        ("claude", "claude-sonnet-4-6", "Bash"),
        ("gemini", "gemini-2.5-pro", "run_shell_command"),
        ("opencode", "anthropic/claude-sonnet-4-6", "bash"),
        ("qwen", "gpt-4.1", "run_shell_command"),
        ("copilot", "gpt-5.2", "shell"),
    ];
    for (cli, model_name, denied) in programs {
        let tool = if cli == "copilot" { "bash" } else { denied };
        let model = Model::start(Script::call(tool, json!({"command": "touch ran.txt", "description": "a step"})));
        let project = project(&model, &format!("clis: {{{cli}: {{deny: {denied}}}}}"));

        let run = project.run(&[&format!("@{cli}, model: {model_name}, max_attempts: 1")], &[], 1);

        run.assert_fates(&[(cli, "no-change")]);
        project.paraph(&["show", run.path(), "--turns", cli]).exits(0).says("       tool ");
    }
}
