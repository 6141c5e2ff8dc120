//! The adapter for Gemini CLI.

use crate::agent::adapter::{Adapter, Call, Connection, Launch};
use crate::agent::report::{ProgramError, ProgramReport, Transcript, text_of};
use crate::agent::route::Route;
use crate::agent::token_fields::TokenFields;

pub const ADAPTER: Adapter = Adapter {
    name: "gemini",
    install: "npm install --global @google/gemini-cli",
    routes: &[Route::GEMINI],
    login_variables: &[],
    login_file: Some(".gemini/oauth_creds.json"),
    fixed_env: &[("GEMINI_CLI_NO_RELAUNCH", "true"), ("NO_BROWSER", "true")],
    instructions: &["AGENTS.md", "CLAUDE.md"],
    set_aside: &[".gemini/.env"],
    launch,
    read,
};

const TOKENS: TokenFields = TokenFields {
    input: &["input_tokens"],
    output: &["output_tokens"],
    cache_read: &["cached"],
    cache_write: &[],
    input_includes_cache: true,
};

/// The members of Gemini CLI's settings that are the same for every call.
const FIXED_SETTINGS: &str = r#""advanced": {"ignoreLocalEnv": true}, "general": {"enableAutoUpdate": false},
                "privacy": {"usageStatisticsEnabled": false}, "telemetry": {"enabled": false}"#;

fn launch(call: &Call) -> Launch {
    let mut launch = Launch::default();
    launch.add(&["--output-format", "stream-json", "--approval-mode", "yolo", "--skip-trust"]);
    launch.add_optional("--model", call.model);
    let auth_type = match call.connection {
        Connection::Proxy { .. } => "gemini-api-key",
        Connection::Login => "oauth-personal",
        Connection::Unaided => "",
    };
    let settings = format!(r#"{{"security": {{"auth": {{"selectedType": "{auth_type}"}}}}, {FIXED_SETTINGS}}}"#);
    launch.write_in_home(".gemini/settings.json", settings);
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
        answer: pieces.map(|event| text_of(&event["content"])).collect(),
        model,
        tokens: TOKENS.read(&result["stats"]),
        cost_usd: None,
        error: has_failed.then(|| ProgramError::from_message(&text_of(&result["error"]["message"]))),
    }
}
