//! The adapter for Claude Code.

use std::collections::HashMap;

use crate::agent::adapter::{Adapter, Call, Connection, Launch};
use crate::agent::report::{ProgramError, ProgramReport, Transcript, text_of};
use crate::agent::route::Route;
use crate::agent::token_fields::TokenFields;
use crate::event::Reason;

pub const ADAPTER: Adapter = Adapter {
    name: "claude",
    install: "npm install --global @anthropic-ai/claude-code",
    routes: &[Route::ANTHROPIC],
    login_variables: &["CLAUDE_CODE_OAUTH_TOKEN"],
    login_file: Some(".claude/.credentials.json"),
    fixed_env: &[("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"), ("DISABLE_AUTOUPDATER", "1")],
    instructions: &["CLAUDE.md", ".claude/CLAUDE.md", "AGENTS.md"],
    set_aside: &[],
    launch,
    read,
};

/// The program's own budget is never less than this many dollars, so that it is not rounded to nothing.
const SMALLEST_BUDGET_USD: f64 = 0.01;

/// The fields of each model's entry in `modelUsage`.
const MODEL_TOKENS: TokenFields = TokenFields {
    input: &["inputTokens"],
    output: &["outputTokens"],
    cache_read: &["cacheReadInputTokens"],
    cache_write: &["cacheCreationInputTokens"],
    input_includes_cache: false,
};

fn launch(call: &Call) -> Launch {
    let mut launch = Launch::default();
    launch.add(&["-p", "--output-format", "stream-json", "--verbose", "--no-session-persistence"]);
    // Claude Code refuses to skip permissions as root, but it takes a list of tools.
    launch.add(&["--permission-mode", "dontAsk", "--allowedTools", "Bash,Edit,Write,Read,NotebookEdit"]);
    // Nothing weaker keeps a project's settings from changing the base URL.
    launch.add(&["--setting-sources", "user", "--strict-mcp-config"]);
    launch.add_optional("--model", call.model);
    launch.add_optional("--effort", call.effort);
    // Without the proxy, only the program itself can stop at the budget.
    if !matches!(call.connection, Connection::Proxy { .. }) {
        launch.add(&["--max-budget-usd", &format!("{:.2}", call.usd_left.max(SMALLEST_BUDGET_USD))]);
    }
    launch.set("CLAUDE_CODE_TMPDIR", call.temp.to_string_lossy());
    if call.connection == Connection::Login {
        // By default, Claude Code repeats a refused request for three minutes.
        launch.set("CLAUDE_CODE_MAX_RETRIES", "2");
    }
    launch
}

fn read(transcript: &Transcript) -> ProgramReport {
    let result = transcript.last("result");
    let models = result["modelUsage"].as_object().cloned().unwrap_or_default();
    // The top-level usage misses the last request of a call that was cut short, so it is the second choice.
    let tokens = MODEL_TOKENS.read_all(models.values()).or_else(|| TokenFields::ANTHROPIC.read(&result["usage"]));
    // A call that was killed has no result. It has a message for each request, which comes once for each of its parts.
    let messages = || transcript.all("assistant").map(|event| &event["message"]);
    let by_request: HashMap<_, _> = messages().map(|message| (message["id"].as_str(), &message["usage"])).collect();
    let tokens = tokens.or_else(|| TokenFields::ANTHROPIC.read_all(by_request.into_values()));
    let last_model = messages().next_back().filter(|_| result.is_null()).map(|message| text_of(&message["model"]));
    let cost_is_guessed = models.values().any(|usage| usage["costBasis"] == "unknown");
    let message = text_of(result.get("result").unwrap_or(&result["errors"][0]));
    let error = if result["subtype"] == "error_max_budget_usd" {
        Some(ProgramError { reason: Reason::Budget, message })
    } else if result["is_error"] == true {
        Some(ProgramError::from_message(&message))
    } else {
        None
    };
    ProgramReport {
        answer: text_of(&result["result"]),
        model: models.keys().next().cloned().or(last_model),
        tokens,
        cost_usd: if cost_is_guessed { None } else { result["total_cost_usd"].as_f64() },
        error,
    }
}
