//! The adapter for OpenAI's Codex.

use crate::agent::adapter::{Adapter, Call, Connection, Launch};
use crate::agent::report::{ProgramError, ProgramReport, Transcript, text_of};
use crate::agent::route::Route;
use crate::agent::token_fields::TokenFields;

pub const ADAPTER: Adapter = Adapter {
    name: "codex",
    install: "npm install --global @openai/codex",
    routes: &[Route { key_variables: &["OPENAI_API_KEY", "CODEX_API_KEY"], ..Route::OPENAI }],
    login_variables: &[],
    login_file: Some(".codex/auth.json"),
    fixed_env: &[],
    instructions: &["CLAUDE.md"],
    set_aside: &[],
    launch,
    read,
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
