//! The adapter for aider, which prints prose and exits 0 whatever happened.

use crate::agent::adapter::{Adapter, Call, Deniable, Launch, RepositoryFiles};
use crate::agent::report::{ProgramError, ProgramReport, Transcript};
use crate::agent::route::Route;
use crate::event::{Turn, Usage};

pub const ADAPTER: Adapter = Adapter {
    name: "aider",
    install: "pipx install aider-chat",
    routes: &[
        Route {
            model_prefixes: &["openai/", "gpt-", "o1", "o3", "o4", "4o"],
            default_model: Some("openai/gpt-5.2"),
            ..Route::OPENAI
        },
        Route {
            url_variables: &["ANTHROPIC_BASE_URL", "ANTHROPIC_API_BASE"],
            model_prefixes: &["anthropic/", "claude-", "sonnet", "opus", "haiku"],
            default_model: Some("anthropic/claude-sonnet-4-6"),
            ..Route::ANTHROPIC
        },
    ],
    login_variables: &[],
    login_file: None,
    // Without `COLUMNS`, aider would wrap its messages at the terminal's width.
    fixed_env: &[("LITELLM_LOCAL_MODEL_COST_MAP", "True"), ("COLUMNS", "100000")],
    files: RepositoryFiles {
        instructions: &["AGENTS.md", "CLAUDE.md", "CONVENTIONS.md"],
        set_aside: &[".aider.conf.yml", ".env", ".aider.model.settings.yml", ".aider.model.metadata.json"],
        ..RepositoryFiles::NONE
    },
    deniable: Deniable::NoTool,
    takes_mcp_servers: false,
    launch,
    read,
    turns,
};

fn launch(call: &Call) -> Launch {
    let mut launch = Launch::default();
    launch.add_path("--message-file", &call.prompt_file());
    launch.add(&["--yes-always", "--edit-format", "diff"]);
    // Git stays on: without it, aider cannot see the project's files.
    launch.add(&["--no-auto-commits", "--no-dirty-commits", "--no-gitignore"]);
    launch.add_path("--chat-history-file", &call.temp.join("chat.md"));
    launch.add_path("--input-history-file", &call.temp.join("input.txt"));
    launch.add_path("--llm-history-file", &call.record_file());
    launch.add(&["--no-analytics", "--no-check-update", "--no-show-release-notes", "--no-show-model-warnings"]);
    launch.add(&["--no-pretty", "--no-stream", "--no-fancy-input", "--no-detect-urls"]);
    launch.add_optional("--model", call.model);
    launch.add_optional("--reasoning-effort", call.effort);
    // If aider finds no price list here, it fetches one.
    launch.write_in_home(".aider/caches/model_prices_and_context_window.json", r#"{"none": {}}"#);
    launch
}

/// Reads aider's output, which has a banner and then the model's replies, each followed by a usage line.
fn read(transcript: &Transcript) -> ProgramReport {
    let lines: Vec<&str> = transcript.text.lines().map(str::trim_end).collect();
    let (banner, body) = lines.split_at(banner_length(&lines).unwrap_or(0));
    // The ending starts at the last usage line. With no such line, the whole body is both replies and ending.
    let (replies, ending) = match body.iter().rposition(|line| is_usage_line(line)) {
        Some(last) => body.split_at(last),
        None => (body, body),
    };
    let answer = match last_reply(&transcript.record) {
        Some(reply) => reply,
        None => replies.iter().copied().filter(|line| !is_usage_line(line)).collect(),
    };
    let model_line = banner.iter().find_map(|line| line.strip_prefix("Main model: ").or(line.strip_prefix("Model: ")));
    let usages = body.iter().filter(|line| is_usage_line(line)).map(|line| tokens(line));
    let mut cost_lines = ending.iter().filter(|line| is_usage_line(line) || line.starts_with("Cost: "));
    let error_line = ending.iter().rfind(|line| line.starts_with("litellm."));
    ProgramReport {
        version: None,
        answer: answer.join("\n").trim().to_owned(),
        model: model_line.and_then(|rest| rest.split(' ').next()).map(str::to_owned),
        tokens: usages.reduce(|total, more| total + more),
        cost_usd: cost_lines.find_map(|line| number_before(line, " session")),
        error: error_line.map(|line| ProgramError::from_message(line)),
    }
}

/// aider has no tools, but it says which files it has edited.
fn turns(line: &str) -> Vec<Turn> {
    match line.strip_prefix("Applied edit to ") {
        Some(path) => vec![Turn::ToolCall { tool: "edit".to_owned(), input: path.trim_end().to_owned() }],
        None => vec![Turn::Said { text: line.to_owned() }],
    }
}

/// Counts the lines up to the first empty one after aider's name and version.
fn banner_length(lines: &[&str]) -> Option<usize> {
    let title = lines.iter().position(|line| line.starts_with("Aider v"))?;
    Some(title + lines[title..].iter().position(|line| line.is_empty())?)
}

/// Tells whether a line is like `Tokens: 1.2k sent, 50 received. Cost: $0.0032 message, $0.0032 session.`
fn is_usage_line(line: &str) -> bool {
    line.starts_with("Tokens: ") && line.contains(" received.")
}

fn tokens(usage_line: &str) -> Usage {
    let count = |label| number_before(usage_line, label).unwrap_or(0.0).round() as u64;
    let tokens = Usage {
        input_tokens: count(" sent"),
        output_tokens: count(" received"),
        cache_read_tokens: count(" cache hit"),
        cache_write_tokens: count(" cache write"),
        ..Usage::default()
    };
    tokens.without_cache_in_input()
}

/// Takes the lines of the model's last reply from aider's history file, which alone tells them from aider's own.
fn last_reply(record: &str) -> Option<Vec<&str>> {
    let (_, reply) = record.rsplit_once("\nLLM RESPONSE ")?;
    Some(reply.lines().skip(1).map_while(|line| line.strip_prefix("ASSISTANT ")).collect())
}

/// Reads the number in front of a label. A `k` after it stands for thousands.
fn number_before(line: &str, label: &str) -> Option<f64> {
    let (before, _) = line.split_once(label)?;
    let word = before.rsplit([' ', '$']).next()?;
    match word.strip_suffix('k') {
        Some(thousands) => Some(thousands.parse::<f64>().ok()? * 1000.0),
        None => word.parse().ok(),
    }
}
