//! OpenAI's Codex.

use super::{counts, text};
use crate::agent::adapter::{Adapter, ProgramReport, Route, Setup, Transcript};
use crate::event::Usage;

pub const ADAPTER: Adapter = Adapter {
    name: "codex",
    install: "npm install --global @openai/codex",
    routes: &[Route { keys: &["OPENAI_API_KEY", "CODEX_API_KEY"], ..Route::OPENAI }],
    login_variables: &[],
    login_file: Some(".codex/auth.json"),
    always: Setup {
        arguments: &[
            "exec --json --ephemeral --ignore-rules --skip-git-repo-check",
            // Its own sandbox cannot start inside ours, and it would fail silently.
            "--sandbox danger-full-access -c approval_policy=never",
            // A login shell would reset PATH, and so lose the project's toolchains.
            "-c allow_login_shell=false",
            "-c analytics.enabled=false -c feedback.enabled=false -c check_for_update_on_startup=false",
            "--model {model}",
            "-c model_reasoning_effort={effort}",
        ],
        ..Setup::NONE
    },
    proxied: Setup {
        arguments: &[
            "-c model_provider=paraph",
            r#"-c model_providers.paraph={name="paraph",base_url="{origin}/v1",env_key="OPENAI_API_KEY",wire_api="responses"}"#,
        ],
        ..Setup::NONE
    },
    logged_in: Setup::NONE,
    instructions: &["CLAUDE.md"],
    set_aside: &[],
    read,
};

fn read(transcript: &Transcript) -> ProgramReport {
    let message = transcript.all("item.completed").rfind(|event| event["item"]["type"] == "agent_message");
    let names = ["input_tokens", "output_tokens", "cached_input_tokens", "cache_write_input_tokens"];
    ProgramReport {
        answer: message.map(|event| text(&event["item"]["text"])).unwrap_or_default(),
        tokens: counts(&transcript.last("turn.completed")["usage"], names).map(Usage::of_whole_input),
        // Its other errors are retries and warnings.
        error: transcript.last("turn.failed")["error"]["message"].as_str().and_then(ProgramReport::error),
        ..ProgramReport::default()
    }
}
