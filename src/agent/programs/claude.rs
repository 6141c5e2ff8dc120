//! The adapter for Claude Code.

use std::collections::HashMap;

use crate::agent::adapter::{Adapter, Call, Connection, Deniable, DenyList, Launch, RepositoryFiles};
use crate::agent::report::{ProgramError, ProgramReport, Transcript, event_in, text_of};
use crate::agent::route::Route;
use crate::agent::token_fields::TokenFields;
use crate::agent::turns;
use crate::event::{Reason, Turn};

pub const ADAPTER: Adapter = Adapter {
    name: "claude",
    install: "npm install --global @anthropic-ai/claude-code",
    routes: &[Route::ANTHROPIC],
    login_variables: &["CLAUDE_CODE_OAUTH_TOKEN"],
    login_file: Some(".claude/.credentials.json"),
    fixed_env: &[("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"), ("DISABLE_AUTOUPDATER", "1")],
    files: RepositoryFiles {
        instructions: &["CLAUDE.md", ".claude/CLAUDE.md", "AGENTS.md"],
        copied_to_home: &[".claude/agents", ".claude/commands", ".claude/rules", ".claude/skills"],
        switched_off: &[".claude/settings.json", ".mcp.json"],
        deny_lists: &[DenyList::CLAUDE, DenyList::CLAUDE_ASK],
        is_told_deny_lists: true,
        ..RepositoryFiles::NONE
    },
    deniable: Deniable::AnyTool,
    takes_mcp_servers: true,
    launch,
    read,
    turns,
};

/// The tools that are allowed unless a role lists its own. Those that only read need no permission.
const USUAL_TOOLS: [&str; 6] = ["Bash", "Edit", "Write", "Read", "NotebookEdit", "Skill"];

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
    launch.add(&["--permission-mode", "dontAsk"]);
    if call.tools.is_empty() {
        launch.add_each("--allowedTools", [USUAL_TOOLS.join(",")]);
    } else {
        let without_pattern = |tool: &'_ String| tool.split('(').next().unwrap_or_default().to_owned();
        launch.add_each("--tools", call.tools.iter().map(without_pattern));
        launch.add_each("--allowedTools", call.tools);
    }
    launch.add_each("--allowedTools", call.servers.iter().map(|server| format!("mcp__{}", server.name)));
    launch.add_each("--disallowedTools", call.denied);
    launch.add_each("--mcp-config", call.servers_file.map(|file| file.to_string_lossy()));
    // Skills and subagents can bring hooks of their own.
    launch.write_in_home(".claude/settings.json", r#"{"disableAllHooks": true}"#);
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
        version: None,
        answer: text_of(&result["result"]),
        model: models.keys().next().cloned().or(last_model),
        tokens,
        cost_usd: if cost_is_guessed { None } else { result["total_cost_usd"].as_f64() },
        error,
    }
}

fn turns(line: &str) -> Vec<Turn> {
    turns::in_content_blocks(&event_in(line))
}
