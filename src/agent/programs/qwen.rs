//! Qwen Code.

use super::{counts, text};
use crate::agent::adapter::{Adapter, ProgramReport, Route, Setup, Transcript};
use crate::event::Usage;

pub const ADAPTER: Adapter = Adapter {
    name: "qwen",
    install: "npm install --global @qwen-code/qwen-code",
    routes: &[Route::OPENAI],
    login_variables: &[],
    login_file: Some(".qwen/oauth_creds.json"),
    always: Setup {
        arguments: &["--output-format stream-json --approval-mode yolo --safe-mode", "--model {model}"],
        env: &[],
        files: &[(
            ".qwen/settings.json",
            r#"{"general": {"enableAutoUpdate": false}, "privacy": {"usageStatisticsEnabled": false},
            "telemetry": {"enabled": false}}"#,
        )],
    },
    proxied: Setup { arguments: &["--auth-type openai"], ..Setup::NONE },
    logged_in: Setup { arguments: &["--auth-type qwen-oauth"], ..Setup::NONE },
    instructions: &["QWEN.md", "AGENTS.md", "CLAUDE.md"],
    set_aside: &[".qwen/settings.json", ".qwen/.env"],
    read,
};

fn read(transcript: &Transcript) -> ProgramReport {
    let result = transcript.last("result");
    let names = ["input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"];
    ProgramReport {
        answer: text(&result["result"]),
        model: transcript.last("assistant")["message"]["model"].as_str().map(str::to_owned),
        tokens: counts(&result["usage"], names).map(Usage::of_whole_input),
        cost_usd: None,
        error: ProgramReport::error(&text(&result["error"]["message"])).filter(|_| result["is_error"] == true),
    }
}
