//! Claude Code.

use serde_json::Value;

use crate::event::{Failure, Reason, Usage};
use crate::plan::Choice;
use crate::process::Place;

pub const CREDENTIALS: [&str; 2] = ["ANTHROPIC_API_KEY", "CLAUDE_CODE_OAUTH_TOKEN"];

pub fn prepare(choice: Choice, place: &mut Place) -> Vec<String> {
    let passed: Vec<String> = CREDENTIALS.into_iter().chain(["ANTHROPIC_BASE_URL"]).map(str::to_owned).collect();
    *place = std::mem::take(place).granted(&passed);
    place.set("CLAUDE_CODE_MAX_RETRIES", 2);
    place.set("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", 1);
    place.set("CLAUDE_CODE_TMPDIR", place.temp.display().to_string());
    let fixed = "claude -p --output-format stream-json --verbose --permission-mode dontAsk \
        --allowedTools Bash,Edit,Write,Read --setting-sources user --strict-mcp-config --no-session-persistence";
    let model = choice.model.into_iter().flat_map(|model| ["--model", model]);
    fixed.split_whitespace().chain(model).map(str::to_owned).collect()
}

pub fn read(stdout: &str) -> (String, Usage, Option<Failure>) {
    let mut events = stdout.lines().rev().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    let Some(result) = events.find(|event| event["type"] == "result") else {
        return (String::new(), Usage::unknown(), None);
    };
    let answer = result["result"].as_str().unwrap_or_default().to_owned();
    let count = |name: &str| result["usage"][name].as_u64().unwrap_or(0);
    let cost = result["total_cost_usd"].as_f64();
    let usage = Usage {
        input_tokens: count("input_tokens"),
        output_tokens: count("output_tokens"),
        cache_read_tokens: count("cache_read_input_tokens"),
        cache_write_tokens: count("cache_creation_input_tokens"),
        priced_usd: cost.unwrap_or(0.0),
        unpriced: cost.is_none(),
    };
    let reason = if result["api_error_status"] == 401 { Reason::Auth } else { Reason::Exit };
    let failure = (result["is_error"] == true).then(|| Failure::new(reason, format!("`claude` failed: {answer}")));
    (answer, usage, failure)
}
