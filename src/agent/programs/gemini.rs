//! Gemini CLI.

use super::{counts, text};
use crate::agent::adapter::{Adapter, ProgramReport, Route, Setup, Transcript};
use crate::event::Usage;

/// Its settings, with one way to authenticate.
macro_rules! settings {
    ($auth:literal) => {
        &[(
            ".gemini/settings.json",
            concat!(
                r#"{"security": {"auth": {"selectedType": ""#,
                $auth,
                r#""}}, "advanced": {"ignoreLocalEnv": true}, "general": {"enableAutoUpdate": false},
                "privacy": {"usageStatisticsEnabled": false}, "telemetry": {"enabled": false}}"#
            ),
        )]
    };
}

pub const ADAPTER: Adapter = Adapter {
    name: "gemini",
    install: "npm install --global @google/gemini-cli",
    routes: &[Route::GEMINI],
    login_variables: &[],
    login_file: Some(".gemini/oauth_creds.json"),
    always: Setup {
        arguments: &["--output-format stream-json --approval-mode yolo --skip-trust", "--model {model}"],
        env: &[("GEMINI_CLI_NO_RELAUNCH", "true"), ("NO_BROWSER", "true")],
        files: settings!(""),
    },
    proxied: Setup { files: settings!("gemini-api-key"), ..Setup::NONE },
    logged_in: Setup { files: settings!("oauth-personal"), ..Setup::NONE },
    instructions: &["AGENTS.md", "CLAUDE.md"],
    set_aside: &[".gemini/.env"],
    read,
};

fn read(transcript: &Transcript) -> ProgramReport {
    let result = transcript.last("result");
    let last_turn = transcript.events.rsplit(|event| event["type"] == "tool_result").next().unwrap_or_default();
    let pieces = last_turn.iter().filter(|event| event["type"] == "message" && event["role"] == "assistant");
    let models = result["stats"]["models"].as_object().filter(|models| models.len() == 1);
    ProgramReport {
        answer: pieces.map(|event| text(&event["content"])).collect(),
        model: models.and_then(|models| models.keys().next().cloned()),
        tokens: counts(&result["stats"], ["input_tokens", "output_tokens", "cached", ""]).map(Usage::of_whole_input),
        cost_usd: None,
        error: ProgramReport::error(&text(&result["error"]["message"])).filter(|_| result["status"] == "error"),
    }
}
