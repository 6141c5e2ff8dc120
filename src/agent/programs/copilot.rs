//! The adapter for GitHub Copilot CLI.

use crate::agent::adapter::{Adapter, Call, Connection, Deniable, Launch, RepositoryFiles};
use crate::agent::report::{ProgramError, ProgramReport, Transcript, event_in, text_of};
use crate::agent::route::Route;
use crate::agent::token_fields::TokenFields;
use crate::agent::{mcp, turns};
use crate::event::Turn;

pub const ADAPTER: Adapter = Adapter {
    name: "copilot",
    install: "npm install --global @github/copilot",
    routes: &[Route {
        key_variables: &["COPILOT_PROVIDER_API_KEY"],
        url_variables: &["COPILOT_PROVIDER_BASE_URL"],
        default_model: Some("gpt-5.2"),
        ..Route::OPENAI
    }],
    // Copilot would take GITHUB_TOKEN too, which no agent gets.
    login_variables: &["COPILOT_GITHUB_TOKEN"],
    login_file: None,
    fixed_env: &[("COPILOT_AUTO_UPDATE", "false")],
    files: RepositoryFiles {
        reads_guidance: true,
        switched_off: &[".github/hooks/", ".github/mcp.json", ".mcp.json"],
        ..RepositoryFiles::NONE
    },
    deniable: Deniable::AnyTool,
    takes_mcp_servers: true,
    launch,
    read,
    turns,
};

const TOKENS: TokenFields = TokenFields {
    input: &["inputTokens"],
    output: &["outputTokens"],
    cache_read: &["cacheReadTokens"],
    cache_write: &["cacheWriteTokens"],
    input_includes_cache: true,
};

fn launch(call: &Call) -> Launch {
    let mut launch = Launch::default();
    launch.add(&["--output-format", "json"]);
    launch.add_path("--usage-output-file", &call.record_file());
    launch.add(&["--allow-all-tools", "--allow-all-paths", "--no-ask-user"]);
    launch.add(&["--no-auto-update", "--disable-client-telemetry", "--disable-builtin-mcps"]);
    launch.add_optional("--model", call.model);
    launch.add_optional("--reasoning-effort", call.effort);
    let in_own_form = |name: &String| match mcp::server_and_tool(name) {
        Some((server, tool)) => format!("{server}({tool})"),
        None => name.clone(),
    };
    launch.add_each("--deny-tool", call.denied.iter().map(in_own_form));
    launch.add_each("--additional-mcp-config", call.servers_file.map(|file| format!("@{}", file.display())));
    if let Connection::Proxy { .. } = call.connection {
        launch.set("COPILOT_OFFLINE", "true");
    }
    launch
}

fn read(transcript: &Transcript) -> ProgramReport {
    let message = &transcript.last("assistant.message")["data"];
    let record: serde_json::Value = serde_json::from_str(&transcript.record).unwrap_or_default();
    let models = record["modelMetrics"].as_object().cloned().unwrap_or_default();
    let mut error = None;
    if transcript.last("result")["exitCode"] != 0 {
        error = transcript.last("session.error")["data"]["message"].as_str().map(ProgramError::from_message);
    }
    ProgramReport {
        version: None,
        answer: text_of(&message["content"]),
        model: message["model"].as_str().map(str::to_owned),
        tokens: TOKENS.read_all(models.values().map(|model| &model["usage"])),
        cost_usd: None,
        error,
    }
}

fn turns(line: &str) -> Vec<Turn> {
    let event = event_in(line);
    let data = &event["data"];
    let turn = match event["type"].as_str().unwrap_or_default() {
        "assistant.message" => turns::message(&data["content"]),
        "tool.execution_start" => Some(turns::tool_call(&text_of(&data["toolName"]), &data["arguments"])),
        "tool.execution_complete" if data["success"] == false => {
            Some(turns::tool_result(&data["error"]["message"], true))
        }
        "tool.execution_complete" => Some(turns::tool_result(&data["result"]["content"], false)),
        _ => None,
    };
    turn.into_iter().collect()
}
