//! opencode. Its models are named `provider/model`.

use super::{counts, text};
use crate::agent::adapter::{Adapter, ProgramReport, Route, Setup, Transcript};
use crate::event::Usage;

pub const ADAPTER: Adapter = Adapter {
    name: "opencode",
    install: "npm install --global opencode-ai",
    routes: &[
        Route { models: &["anthropic/"], default_model: Some("anthropic/claude-sonnet-4-5"), ..Route::ANTHROPIC },
        Route { models: &["openai/"], default_model: Some("openai/gpt-5.5"), ..Route::OPENAI },
        Route {
            keys: &["GOOGLE_GENERATIVE_AI_API_KEY", "GEMINI_API_KEY"],
            models: &["google/"],
            default_model: Some("google/gemini-2.5-pro"),
            ..Route::GEMINI
        },
    ],
    login_variables: &[],
    login_file: Some(".local/share/opencode/auth.json"),
    always: Setup {
        // Without a title it pays a second model for one.
        arguments: &["run --format json --pure --title paraph", "--model {model}", "--variant {effort}"],
        env: &[
            ("OPENCODE_DISABLE_PROJECT_CONFIG", "1"),
            ("OPENCODE_DISABLE_AUTOUPDATE", "1"),
            ("OPENCODE_DISABLE_MODELS_FETCH", "1"),
            ("OPENCODE_DISABLE_LSP_DOWNLOAD", "1"),
        ],
        files: &[(
            ".config/opencode/opencode.json",
            r#"{"share": "disabled", "snapshot": false, "permission": "allow"}"#,
        )],
    },
    proxied: Setup {
        env: &[
            ("OPENCODE_DISABLE_DEFAULT_PLUGINS", "1"),
            (
                "OPENCODE_CONFIG_CONTENT",
                r#"{"provider": {"anthropic": {"options": {"baseURL": "{origin}/v1"}},
                "openai": {"options": {"baseURL": "{origin}/v1"}},
                "google": {"options": {"baseURL": "{origin}/v1beta"}}}}"#,
            ),
        ],
        // It fetches a package as it starts. The proxy's 404 ends that at once.
        files: &[(".config/opencode/.npmrc", "registry={origin}/npm/\n")],
        arguments: &[],
    },
    logged_in: Setup::NONE,
    instructions: &["AGENTS.md", "CLAUDE.md"],
    // Its switches stop MCP servers, but a project's plugins still load.
    set_aside: &[".opencode/", "opencode.json", "opencode.jsonc"],
    read,
};

fn read(transcript: &Transcript) -> ProgramReport {
    let steps = || transcript.all("step_finish").map(|event| &event["part"]);
    let tokens = steps().filter_map(|step| {
        let reasoning = Usage::of_tokens([0, step["tokens"]["reasoning"].as_u64().unwrap_or(0), 0, 0]);
        Some(Usage::of_tokens(counts(&step["tokens"], ["input", "output", "cache/read", "cache/write"])?) + reasoning)
    });
    let error = &transcript.last("error")["error"];
    let status = error["data"]["statusCode"].as_u64().map(|status| format!("{status} ")).unwrap_or_default();
    let message = format!("{status}{}", text(error["data"].get("message").unwrap_or(&error["name"])));
    ProgramReport {
        answer: text(&transcript.last("text")["part"]["text"]),
        model: None,
        tokens: tokens.reduce(|a, b| a + b),
        // It reports 0 for a model whose price it does not know.
        cost_usd: Some(steps().filter_map(|step| step["cost"].as_f64()).sum()).filter(|cost| *cost > 0.0),
        error: ProgramReport::error(&message).filter(|_| !error.is_null()),
    }
}
