//! The built-in agent programs, one to a file.

mod aider;
mod claude;
mod codex;
mod copilot;
mod gemini;
mod opencode;
mod qwen;

use serde_json::Value;

use super::adapter::Adapter;

pub const ALL: [&Adapter; 7] = [
    &claude::ADAPTER,
    &codex::ADAPTER,
    &gemini::ADAPTER,
    &opencode::ADAPTER,
    &qwen::ADAPTER,
    &copilot::ADAPTER,
    &aider::ADAPTER,
];

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

/// The numbers at these paths, with 0 for one that is missing. `None` if there is no such object.
fn counts(usage: &Value, paths: [&str; 4]) -> Option<[u64; 4]> {
    let count = |path| usage.pointer(&format!("/{path}")).and_then(Value::as_u64).unwrap_or(0);
    usage.is_object().then(|| paths.map(count))
}
