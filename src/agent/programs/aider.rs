//! aider. It prints prose, and exits 0 whatever happened.

use crate::agent::adapter::{Adapter, ProgramReport, Route, Setup, Transcript};
use crate::event::Usage;

pub const ADAPTER: Adapter = Adapter {
    name: "aider",
    install: "pipx install aider-chat",
    routes: &[
        Route {
            models: &["openai/", "gpt-", "o1", "o3", "o4", "4o"],
            default_model: Some("openai/gpt-4o"),
            ..Route::OPENAI
        },
        Route {
            base_urls: &["ANTHROPIC_BASE_URL", "ANTHROPIC_API_BASE"],
            models: &["anthropic/", "claude-", "sonnet", "opus", "haiku"],
            default_model: Some("anthropic/claude-sonnet-4-5"),
            ..Route::ANTHROPIC
        },
    ],
    login_variables: &[],
    login_file: None,
    always: Setup {
        arguments: &[
            "--message-file {temp}/prompt.md --yes-always --edit-format diff",
            // Git stays on: without it, aider cannot see the project's files.
            "--no-auto-commits --no-dirty-commits --no-gitignore",
            "--chat-history-file {temp}/chat.md --input-history-file {temp}/input.txt",
            "--llm-history-file {temp}/record",
            "--no-analytics --no-check-update --no-show-release-notes --no-show-model-warnings",
            "--no-pretty --no-stream --no-fancy-input --no-detect-urls",
            "--model {model}",
            "--reasoning-effort {effort}",
        ],
        // It would wrap its messages at the terminal's width.
        env: &[("LITELLM_LOCAL_MODEL_COST_MAP", "True"), ("COLUMNS", "100000")],
        // With no price list here, it fetches one.
        files: &[(".aider/caches/model_prices_and_context_window.json", r#"{"none": {}}"#)],
    },
    proxied: Setup::NONE,
    logged_in: Setup::NONE,
    instructions: &["AGENTS.md", "CLAUDE.md", "CONVENTIONS.md"],
    set_aside: &[".aider.conf.yml", ".env", ".aider.model.settings.yml", ".aider.model.metadata.json"],
    read,
};

/// Each reply of the model ends with a line such as
/// `Tokens: 1.2k sent, 50 received. Cost: $0.0032 message, $0.0032 session.`
fn read(transcript: &Transcript) -> ProgramReport {
    let lines: Vec<&str> = transcript.text.lines().map(str::trim_end).collect();
    let is_bill = |line: &&str| line.starts_with("Tokens: ") && line.contains(" received.");
    let banner = lines.iter().position(|line| line.starts_with("Aider v"));
    let start = banner.and_then(|banner| Some(banner + lines[banner..].iter().position(|line| line.is_empty())?));
    let (head, body) = lines.split_at(start.unwrap_or(0));
    let (said, after) = body.split_at(body.iter().rposition(is_bill).unwrap_or(0));
    let replies = if after.first().is_some_and(is_bill) { said } else { after };
    let printed = replies.iter().copied().filter(|line| !is_bill(line)).collect();
    let bills = || body.iter().copied().filter(is_bill);
    let tokens = bills().map(|bill| {
        let count = |label| figure(bill, label).unwrap_or(0.0).round() as u64;
        Usage::of_whole_input([count(" sent"), count(" received"), count(" cache hit"), count(" cache write")])
    });
    let model = head.iter().find_map(|line| line.strip_prefix("Main model: ").or(line.strip_prefix("Model: ")));
    ProgramReport {
        answer: last_reply(&transcript.record).unwrap_or(printed).join("\n").trim().to_owned(),
        model: model.and_then(|rest| rest.split(' ').next()).map(str::to_owned),
        tokens: tokens.reduce(|a, b| a + b),
        cost_usd: after
            .iter()
            .filter(|line| is_bill(line) || line.starts_with("Cost: "))
            .find_map(|line| figure(line, " session")),
        error: after.iter().rfind(|line| line.starts_with("litellm.")).and_then(|line| ProgramReport::error(line)),
    }
}

/// Only its record tells the model's words from its own.
fn last_reply(record: &str) -> Option<Vec<&str>> {
    let (_, reply) = record.rsplit_once("\nLLM RESPONSE ")?;
    Some(reply.lines().skip(1).map_while(|line| line.strip_prefix("ASSISTANT ")).collect())
}

/// The number in front of a label.
fn figure(line: &str, label: &str) -> Option<f64> {
    let word = line.split_once(label)?.0.rsplit([' ', '$']).next()?;
    word.strip_suffix('k').map_or_else(|| word.parse().ok(), |thousands| Some(thousands.parse::<f64>().ok()? * 1000.0))
}
