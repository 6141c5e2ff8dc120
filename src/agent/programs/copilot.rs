//! GitHub Copilot CLI.

use super::{counts, text};
use crate::agent::adapter::{Adapter, ProgramReport, Route, Setup, Transcript};
use crate::agent::proxy::Api;
use crate::event::Usage;

pub const ADAPTER: Adapter = Adapter {
    name: "copilot",
    install: "npm install --global @github/copilot",
    routes: &[Route {
        default_model: Some("gpt-4.1"),
        ..Route::of(Api::OpenAi, &["COPILOT_PROVIDER_API_KEY"], &["COPILOT_PROVIDER_BASE_URL"])
    }],
    // It would take GITHUB_TOKEN too, which no agent gets.
    login_variables: &["COPILOT_GITHUB_TOKEN"],
    login_file: None,
    always: Setup {
        arguments: &[
            "--output-format json --usage-output-file {temp}/record",
            "--allow-all-tools --allow-all-paths --no-ask-user",
            "--no-auto-update --disable-client-telemetry --disable-builtin-mcps",
            "--model {model}",
            "--reasoning-effort {effort}",
        ],
        env: &[("COPILOT_AUTO_UPDATE", "false")],
        files: &[],
    },
    proxied: Setup { env: &[("COPILOT_OFFLINE", "true")], ..Setup::NONE },
    logged_in: Setup::NONE,
    instructions: &[],
    set_aside: &[],
    read,
};

fn read(transcript: &Transcript) -> ProgramReport {
    let message = &transcript.last("assistant.message")["data"];
    let usage: serde_json::Value = serde_json::from_str(&transcript.record).unwrap_or_default();
    let models = usage["modelMetrics"].as_object().into_iter().flatten();
    let names = ["inputTokens", "outputTokens", "cacheReadTokens", "cacheWriteTokens"];
    let tokens = models.filter_map(|(_, model)| counts(&model["usage"], names)).map(Usage::of_whole_input);
    let error = transcript.last("session.error")["data"]["message"].as_str();
    ProgramReport {
        answer: text(&message["content"]),
        model: message["model"].as_str().map(str::to_owned),
        tokens: tokens.reduce(|a, b| a + b),
        cost_usd: None,
        error: error.filter(|_| transcript.last("result")["exitCode"] != 0).and_then(ProgramReport::error),
    }
}
