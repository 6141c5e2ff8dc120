//! What one response says of itself: the tokens that it used, how much it answered, and whether it is an error.

use serde_json::Value;

use super::api::Endpoint;
use crate::agent::report::one_line;
use crate::event::Usage;

/// An event keeps a part of the answer under one of these keys.
const ANSWER_PLACES: [&str; 5] = ["delta", "choices", "candidates", "content", "output"];
/// Within those places, these keys hold what the model wrote.
const ANSWER_TEXTS: [&str; 10] = [
    "delta",
    "text",
    "content",
    "thinking",
    "reasoning",
    "reasoning_content",
    "partial_json",
    "arguments",
    "args",
    "input",
];
/// These types of event show that the model has begun, even if it keeps its reasoning to itself.
const BEGINNINGS: [&str; 2] = ["content_block_start", "response.output_item.added"];
const ENDINGS: [&str; 4] = ["message_stop", "response.completed", "response.incomplete", "response.failed"];
const REASONS_TO_END: [&str; 3] = ["/delta/stop_reason", "/choices/0/finish_reason", "/candidates/0/finishReason"];

/// The state of a response, as far as it has been read.
#[derive(Default)]
pub struct Reading {
    /// The latest totals that it has stated. They are all zero until it states any.
    pub tokens: Usage,
    /// The latest value of each field of its usage.
    pub usage: Value,
    /// The model that says it answered.
    pub model: Option<String>,
    /// The size of what the model has written.
    pub answer_bytes: usize,
    /// The size of what the model has written since the response last stated its output tokens.
    pub uncounted_bytes: usize,
    /// The model has finished, so the totals from now on are final.
    pub has_ended: bool,
    /// The event that reported an error, although the response's status was success.
    pub error: Option<Value>,
    /// The unfinished line of a stream, or all of a response that is no stream.
    unread: Vec<u8>,
}

impl Reading {
    /// Takes the next part of the response. In a stream, every whole line is read at once.
    pub fn feed(&mut self, endpoint: Endpoint, chunk: &[u8], is_stream: bool) {
        let chunk_start = self.unread.len();
        self.unread.extend_from_slice(chunk);
        if is_stream && let Some(last_break) = memchr::memrchr(b'\n', chunk) {
            let unfinished = self.unread.split_off(chunk_start + last_break + 1);
            let lines = std::mem::replace(&mut self.unread, unfinished);
            self.read_lines(endpoint, &lines);
        }
    }

    /// Reads what is left, once no more will come.
    pub fn finish(&mut self, endpoint: Endpoint) {
        let rest = std::mem::take(&mut self.unread);
        match serde_json::from_slice(&rest) {
            Ok(Value::Array(events)) => events.iter().for_each(|event| self.read(endpoint, event)),
            Ok(whole) => self.read(endpoint, &whole),
            Err(_) if rest.starts_with(b"{") || rest.starts_with(b"[") => self.add_answer(rest.len()),
            Err(_) => self.read_lines(endpoint, &rest),
        }
    }

    /// Tells whether the provider turned the request down before the model had begun.
    pub fn is_refused(&self) -> bool {
        self.error.is_some() && self.answer_bytes == 0
    }

    fn read_lines(&mut self, endpoint: Endpoint, lines: &[u8]) {
        for data in lines.split(|byte| *byte == b'\n').filter_map(|line| line.strip_prefix(b"data:")) {
            if let Ok(event) = serde_json::from_slice(data) {
                self.read(endpoint, &event);
            }
        }
    }

    /// Reads one event of a stream, or a whole response.
    fn read(&mut self, endpoint: Endpoint, event: &Value) {
        let kind = event["type"].as_str().unwrap_or_default();
        // Messages and Responses wrap the response in some of their events.
        let response = [&event["message"], &event["response"]].into_iter().find(|inner| inner.is_object());
        let response = response.unwrap_or(event);

        self.add_answer(ANSWER_PLACES.iter().map(|key| answer_size(key, &event[key])).sum());
        if BEGINNINGS.contains(&kind) {
            self.add_answer(1);
        }
        if kind == "error" || kind == "response.failed" || !response["error"].is_null() {
            self.error = Some(response.clone());
        }
        let has_reason = |place: &&str| event.pointer(place).and_then(Value::as_str).is_some_and(|why| !why.is_empty());
        self.has_ended |= ENDINGS.contains(&kind) || REASONS_TO_END.iter().any(has_reason);
        if let Some(model) = response["model"].as_str().or(response["modelVersion"].as_str()) {
            self.model = Some(one_line(model));
        }
        let places =
            [&response["usage"], &event["usageMetadata"], &event["choices"][0]["usage"], &event["x_groq"]["usage"]];
        if let Some(stated) = places.into_iter().find(|place| place.is_object()) {
            self.read_usage(endpoint, stated);
        }
    }

    fn read_usage(&mut self, endpoint: Endpoint, stated: &Value) {
        // An event may leave out the counts that it has no news of, and some servers write zero for those.
        for (name, value) in stated.as_object().into_iter().flatten() {
            if !value.is_null() && value.as_f64() != Some(0.0) {
                self.usage[name] = value.clone();
            }
        }
        self.tokens = endpoint.tokens(&self.usage);
        if endpoint.tokens(stated).output_tokens > 0 {
            self.uncounted_bytes = 0;
        }
    }

    fn add_answer(&mut self, bytes: usize) {
        self.answer_bytes += bytes;
        self.uncounted_bytes += bytes;
    }
}

/// Measures the text that the model wrote in a value, without the JSON around it. `key` is the value's own.
fn answer_size(key: &str, value: &Value) -> usize {
    match value {
        Value::String(text) if ANSWER_TEXTS.contains(&key) => text.len(),
        Value::Object(_) if key == "args" || key == "input" => value.to_string().len(),
        Value::Object(fields) => fields.iter().map(|(key, value)| answer_size(key, value)).sum(),
        Value::Array(items) => items.iter().map(|item| answer_size(key, item)).sum(),
        _ => 0,
    }
}
