//! Claude Code.

use super::{counts, text};
use crate::agent::adapter::{Adapter, ProgramReport, Route, Setup, Transcript};
use crate::event::{Reason, Usage};

pub const ADAPTER: Adapter = Adapter {
    name: "claude",
    install: "npm install --global @anthropic-ai/claude-code",
    routes: &[Route::ANTHROPIC],
    login_variables: &["CLAUDE_CODE_OAUTH_TOKEN"],
    login_file: Some(".claude/.credentials.json"),
    always: Setup {
        arguments: &[
            "-p --output-format stream-json --verbose --no-session-persistence",
            // It refuses to skip permissions as root, but takes a list.
            "--permission-mode dontAsk --allowedTools Bash,Edit,Write,Read,NotebookEdit",
            // Nothing weaker keeps a project's settings from changing the base URL.
            "--setting-sources user --strict-mcp-config",
            "--model {model}",
            "--effort {effort}",
            "--max-budget-usd {usd_left}",
        ],
        env: &[
            ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"),
            ("DISABLE_AUTOUPDATER", "1"),
            ("CLAUDE_CODE_TMPDIR", "{temp}"),
        ],
        files: &[],
    },
    proxied: Setup::NONE,
    logged_in: Setup {
        arguments: &[],
        // By default it repeats a refused request for three minutes.
        env: &[("CLAUDE_CODE_MAX_RETRIES", "2")],
        files: &[],
    },
    instructions: &["CLAUDE.md", ".claude/CLAUDE.md", "AGENTS.md"],
    set_aside: &[],
    read,
};

fn read(transcript: &Transcript) -> ProgramReport {
    let result = transcript.last("result");
    // The top-level usage misses the last request of a call that was cut short.
    let models = || result["modelUsage"].as_object().into_iter().flatten();
    let names = ["inputTokens", "outputTokens", "cacheReadInputTokens", "cacheCreationInputTokens"];
    let total = ["input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"];
    let by_model = models().filter_map(|(_, usage)| counts(usage, names)).map(Usage::of_tokens).reduce(|a, b| a + b);
    let is_guess = models().any(|(_, usage)| usage["costBasis"] == "unknown");
    let message = text(result.get("result").unwrap_or(&result["errors"][0]));
    ProgramReport {
        answer: text(&result["result"]),
        model: models().next().map(|(model, _)| model.clone()),
        tokens: by_model.or_else(|| counts(&result["usage"], total).map(Usage::of_tokens)),
        cost_usd: result["total_cost_usd"].as_f64().filter(|_| !is_guess),
        error: match result["subtype"].as_str() {
            Some("error_max_budget_usd") => Some((Reason::Budget, message)),
            _ => ProgramReport::error(&message).filter(|_| result["is_error"] == true),
        },
    }
}
