//! The adapter for Gemini CLI.

use serde_json::json;

use crate::agent::adapter::{Adapter, Call, Connection, Deniable, DenyList, Launch, RepositoryFiles};
use crate::agent::mcp::{self, GrantedServer};
use crate::agent::report::{ProgramError, ProgramReport, Transcript, event_in, text_of};
use crate::agent::route::Route;
use crate::agent::token_fields::TokenFields;
use crate::agent::turns;
use crate::event::Turn;

pub const ADAPTER: Adapter = Adapter {
    name: "gemini",
    install: "npm install --global @google/gemini-cli",
    routes: &[Route::GEMINI],
    login_variables: &[],
    login_file: Some(".gemini/oauth_creds.json"),
    fixed_env: &[("GEMINI_CLI_NO_RELAUNCH", "true"), ("NO_BROWSER", "true")],
    files: RepositoryFiles {
        instructions: &["AGENTS.md", "CLAUDE.md"],
        reads_guidance: true,
        copied_to_home: &[".agents/skills", ".gemini/agents", ".gemini/skills"],
        set_aside: &[".gemini/.env"],
        switched_off: &[".gemini/settings.json"],
        deny_lists: &[DenyList::GEMINI],
        is_told_deny_lists: true,
    },
    deniable: Deniable::AnyTool,
    takes_mcp_servers: true,
    launch,
    read,
    turns,
};

const TOKENS: TokenFields = TokenFields {
    input: &["input_tokens"],
    output: &["output_tokens"],
    cache_read: &["cached"],
    cache_write: &[],
    input_includes_cache: true,
};

fn launch(call: &Call) -> Launch {
    let mut launch = Launch::default();
    launch.add(&["--output-format", "stream-json", "--approval-mode", "yolo", "--skip-trust"]);
    launch.add_optional("--model", call.model);
    let auth_type = match call.connection {
        Connection::Proxy { .. } => "gemini-api-key",
        Connection::Login => "oauth-personal",
        Connection::Unaided => "",
    };
    let describe = |server: &GrantedServer| {
        let mut described = server.in_geminis_form();
        described["excludeTools"] = json!(server.denied_tools(call.denied));
        described
    };
    let settings = json!({
        "security": {"auth": {"selectedType": auth_type}},
        "advanced": {"ignoreLocalEnv": true},
        "general": {"enableAutoUpdate": false},
        "privacy": {"usageStatisticsEnabled": false},
        "telemetry": {"enabled": false},
        "hooksConfig": {"enabled": false},
        "tools": {"exclude": call.denied},
        "mcpServers": mcp::by_name(call.servers, describe),
    });
    launch.write_in_home(".gemini/settings.json", settings.to_string());
    launch
}

fn read(transcript: &Transcript) -> ProgramReport {
    let result = transcript.last("result");
    // The final message comes in pieces, after the last use of a tool.
    let last_turn = transcript.events.rsplit(|event| event["type"] == "tool_result").next().unwrap_or_default();
    let pieces = last_turn.iter().filter(|event| event["type"] == "message" && event["role"] == "assistant");
    let model = match result["stats"]["models"].as_object() {
        Some(models) if models.len() == 1 => models.keys().next().cloned(),
        _ => None,
    };
    let has_failed = result["status"] == "error";
    ProgramReport {
        version: None,
        answer: pieces.map(|event| text_of(&event["content"])).collect(),
        model,
        tokens: TOKENS.read(&result["stats"]),
        cost_usd: None,
        error: has_failed.then(|| ProgramError::from_message(&text_of(&result["error"]["message"]))),
    }
}

fn turns(line: &str) -> Vec<Turn> {
    let event = event_in(line);
    let turn = match event["type"].as_str().unwrap_or_default() {
        "message" if event["role"] == "assistant" => Turn::Said { text: text_of(&event["content"]) },
        "tool_use" => turns::tool_call(&text_of(&event["tool_name"]), &event["parameters"]),
        "tool_result" if event["status"] == "error" => turns::tool_result(&event["error"]["message"], true),
        "tool_result" => turns::tool_result(&event["output"], false),
        _ => return Vec::new(),
    };
    vec![turn]
}
