//! The adapter for OpenAI's Codex.

use serde_json::{Value, json};

use crate::agent::adapter::{Adapter, Call, Connection, Deniable, Launch, RepositoryFiles};
use crate::agent::mcp::{self, GrantedServer, ServerAddress};
use crate::agent::report::{ProgramError, ProgramReport, Transcript, event_in, text_of};
use crate::agent::route::Route;
use crate::agent::token_fields::TokenFields;
use crate::agent::turns;
use crate::event::Turn;

pub const ADAPTER: Adapter = Adapter {
    name: "codex",
    install: "npm install --global @openai/codex",
    routes: &[Route { key_variables: &["OPENAI_API_KEY", "CODEX_API_KEY"], ..Route::OPENAI }],
    login_variables: &[],
    login_file: Some(".codex/auth.json"),
    fixed_env: &[],
    files: RepositoryFiles {
        instructions: &["CLAUDE.md"],
        reads_guidance: true,
        switched_off: &[".codex/config.toml", ".codex/hooks.json", ".codex/rules/"],
        ..RepositoryFiles::NONE
    },
    deniable: Deniable::McpTools,
    takes_mcp_servers: true,
    launch,
    read,
    turns,
};

const TOKENS: TokenFields = TokenFields {
    input: &["input_tokens"],
    output: &["output_tokens"],
    cache_read: &["cached_input_tokens"],
    cache_write: &["cache_write_input_tokens"],
    input_includes_cache: true,
};

fn launch(call: &Call) -> Launch {
    let mut launch = Launch::default();
    launch.add(&["exec", "--json", "--ephemeral", "--ignore-rules", "--skip-git-repo-check"]);
    // Codex's own sandbox cannot start inside paraph's, and it would fail silently.
    launch.add(&["--sandbox", "danger-full-access", "-c", "approval_policy=never"]);
    // A login shell would reset PATH, and so lose the project's toolchains.
    launch.add(&["-c", "allow_login_shell=false"]);
    launch.add(&["-c", "analytics.enabled=false", "-c", "feedback.enabled=false"]);
    launch.add(&["-c", "check_for_update_on_startup=false"]);
    launch.add_optional("--model", call.model);
    if let Some(effort) = call.effort {
        launch.add(&["-c", &format!("model_reasoning_effort={effort}")]);
    }
    if let Connection::Proxy { origin } = call.connection {
        let provider = format!(r#"name="paraph",base_url="{origin}/v1",env_key="OPENAI_API_KEY",wire_api="responses""#);
        launch.add(&["-c", "model_provider=paraph", "-c", &format!("model_providers.paraph={{{provider}}}")]);
    }
    let describe = |server: &GrantedServer| {
        let mut described = match &server.address {
            ServerAddress::Script(script) => json!({"command": script.to_string_lossy()}),
            ServerAddress::Url { url, .. } => json!({"url": url, "http_headers": server.headers()}),
        };
        described["required"] = true.into();
        described["startup_timeout_sec"] = mcp::TIME_TO_START.as_secs().into();
        described["default_tools_approval_mode"] = "approve".into();
        described["disabled_tools"] = json!(server.denied_tools(call.denied));
        described
    };
    let config = json!({"mcp_servers": mcp::by_name(call.servers, describe)});
    launch.write_in_home(".codex/config.toml", toml::to_string(&config).unwrap_or_default());
    launch
}

fn read(transcript: &Transcript) -> ProgramReport {
    let message = transcript.all("item.completed").rfind(|event| event["item"]["type"] == "agent_message");
    ProgramReport {
        answer: message.map(|event| text_of(&event["item"]["text"])).unwrap_or_default(),
        tokens: TOKENS.read(&transcript.last("turn.completed")["usage"]),
        // Codex's other error events are only retries and warnings.
        error: transcript.last("turn.failed")["error"]["message"].as_str().map(ProgramError::from_message),
        ..ProgramReport::default()
    }
}

fn turns(line: &str) -> Vec<Turn> {
    let event = event_in(line);
    let item = &event["item"];
    let failed = item["status"] == "failed" || item["exit_code"].as_i64().is_some_and(|code| code != 0);
    let turn = match (event["type"].as_str().unwrap_or_default(), item["type"].as_str().unwrap_or_default()) {
        ("item.completed", "agent_message") => turns::message(&item["text"]),
        ("item.started", "command_execution") => Some(turns::tool_call("shell", &item["command"])),
        ("item.completed", "command_execution") => Some(turns::tool_result(&item["aggregated_output"], failed)),
        ("item.started", "mcp_tool_call") => {
            let tool = format!("mcp__{}__{}", text_of(&item["server"]), text_of(&item["tool"]));
            Some(turns::tool_call(&tool, &item["arguments"]))
        }
        ("item.completed", "mcp_tool_call") if item["error"].is_object() => {
            Some(turns::tool_result(&item["error"]["message"], true))
        }
        ("item.completed", "mcp_tool_call") => Some(turns::tool_result(&item["result"]["content"], failed)),
        ("item.completed", "file_change") => {
            let paths = item["changes"].as_array().into_iter().flatten().map(|change| text_of(&change["path"]));
            Some(turns::tool_call("apply_patch", &Value::from(paths.collect::<Vec<_>>().join(" "))))
        }
        ("item.completed", "web_search") => Some(turns::tool_call("web_search", &item["query"])),
        _ => None,
    };
    turn.into_iter().collect()
}
