//! The adapter for Qwen Code.

use crate::agent::adapter::{Adapter, Call, Connection, Launch};
use crate::agent::report::{ProgramError, ProgramReport, Transcript, text_of};
use crate::agent::route::Route;
use crate::agent::token_fields::TokenFields;

pub const ADAPTER: Adapter = Adapter {
    name: "qwen",
    install: "npm install --global @qwen-code/qwen-code",
    routes: &[Route::OPENAI],
    login_variables: &[],
    login_file: Some(".qwen/oauth_creds.json"),
    fixed_env: &[],
    instructions: &["QWEN.md", "AGENTS.md", "CLAUDE.md"],
    set_aside: &[".qwen/settings.json", ".qwen/.env"],
    launch,
    read,
};

/// Qwen Code has Anthropic's names for its counts, but its input count includes the cached tokens.
const TOKENS: TokenFields = TokenFields { input_includes_cache: true, ..TokenFields::ANTHROPIC };

const SETTINGS: &str = r#"{"general": {"enableAutoUpdate": false}, "privacy": {"usageStatisticsEnabled": false},
            "telemetry": {"enabled": false}}"#;

fn launch(call: &Call) -> Launch {
    let mut launch = Launch::default();
    launch.add(&["--output-format", "stream-json", "--approval-mode", "yolo", "--safe-mode"]);
    launch.add_optional("--model", call.model);
    match call.connection {
        Connection::Proxy { .. } => launch.add(&["--auth-type", "openai"]),
        Connection::Login => launch.add(&["--auth-type", "qwen-oauth"]),
        Connection::Unaided => {}
    }
    launch.write_in_home(".qwen/settings.json", SETTINGS);
    launch
}

fn read(transcript: &Transcript) -> ProgramReport {
    let result = transcript.last("result");
    let has_failed = result["is_error"] == true;
    ProgramReport {
        answer: text_of(&result["result"]),
        model: transcript.last("assistant")["message"]["model"].as_str().map(str::to_owned),
        tokens: TOKENS.read(&result["usage"]),
        cost_usd: None,
        error: has_failed.then(|| ProgramError::from_message(&text_of(&result["error"]["message"]))),
    }
}
