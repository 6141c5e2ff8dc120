//! Counts the tokens of one response as it passes.

use std::sync::Arc;

use serde_json::Value;

use super::api::Endpoint;
use super::state::SessionState;
use crate::event::Usage;

/// A response that states no usage is charged to the budget by its size, so that it cannot loop for free.
const BYTES_PER_TOKEN: usize = 4;

/// Charges one request to the budget. The last charge is made when the meter is dropped, however the response ended.
pub struct Meter {
    session: Arc<SessionState>,
    endpoint: Endpoint,
    model: String,
    /// The totals that the response has stated so far, which are already charged.
    counted: Option<Usage>,
    /// The unfinished line of a stream, or all of a response that is no stream.
    unread: Vec<u8>,
    /// The size of the request and of the response so far.
    bytes: usize,
    is_free: bool,
    is_complete: bool,
}

impl Meter {
    pub fn new(session: Arc<SessionState>, endpoint: Endpoint, model: String, request_bytes: usize) -> Self {
        Self {
            session,
            endpoint,
            model,
            counted: None,
            unread: Vec::new(),
            bytes: request_bytes,
            is_free: endpoint == Endpoint::CountTokens,
            is_complete: false,
        }
    }

    /// Charges nothing, for a request that the provider did not take.
    pub fn cancel(mut self) {
        self.is_free = true;
    }

    /// Takes the next part of the response. In a stream, every whole line is counted at once.
    pub fn feed(&mut self, chunk: &[u8], is_stream: bool) {
        self.bytes += chunk.len();
        let chunk_start = self.unread.len();
        self.unread.extend_from_slice(chunk);
        if is_stream && let Some(last_break) = memchr::memrchr(b'\n', chunk) {
            let unfinished = self.unread.split_off(chunk_start + last_break + 1);
            let lines = std::mem::replace(&mut self.unread, unfinished);
            self.count_stream_lines(&lines);
        }
    }

    /// Counts what is left, once the whole response has arrived.
    pub fn finish(mut self) {
        let rest = std::mem::take(&mut self.unread);
        match serde_json::from_slice(&rest) {
            Ok(Value::Array(events)) => {
                for event in &events {
                    self.count(event);
                }
            }
            Ok(whole) => self.count(&whole),
            Err(_) => self.count_stream_lines(&rest),
        }
        self.is_complete = true;
    }

    fn count_stream_lines(&mut self, lines: &[u8]) {
        for line in lines.split(|byte| *byte == b'\n') {
            // Few events state a usage, so the others are not parsed.
            if let Some(data) = line.strip_prefix(b"data:")
                && memchr::memmem::find(data, b"\"usage").is_some()
                && let Ok(event) = serde_json::from_slice(data)
            {
                self.count(&event);
            }
        }
    }

    /// Charges what an event's running totals add to those before it.
    fn count(&mut self, event: &Value) {
        let Some(stated) = self.endpoint.tokens(event) else { return };
        // Gemini names the cached part of its input only in the last event, and a charge cannot be taken back.
        let candidate = &event["candidates"][0];
        if self.endpoint == Endpoint::GeminiContent && candidate.is_object() && candidate.get("finishReason").is_none()
        {
            return;
        }
        let counted = self.counted.unwrap_or_default();
        let more = Usage {
            input_tokens: stated.input_tokens.saturating_sub(counted.input_tokens),
            output_tokens: stated.output_tokens.saturating_sub(counted.output_tokens),
            cache_read_tokens: stated.cache_read_tokens.saturating_sub(counted.cache_read_tokens),
            cache_write_tokens: stated.cache_write_tokens.saturating_sub(counted.cache_write_tokens),
            ..Usage::default()
        };
        self.counted = Some(counted + more);
        let charged = self.charge(more);
        let mut totals = self.session.totals.lock();
        totals.usage = totals.usage + charged;
        totals.model = Some(self.model.clone());
        if charged.unpriced {
            totals.unpriced_models.insert(self.model.clone());
        }
    }

    /// Charges tokens to the run's budget, and returns them with their cost.
    fn charge(&self, tokens: Usage) -> Usage {
        let spending = &self.session.spending;
        let priced = spending.prices.apply(&self.model, tokens);
        spending.charge(&self.model, priced);
        priced
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        if self.is_free {
            return;
        }
        if self.counted.is_none() {
            self.charge(Usage { input_tokens: (self.bytes / BYTES_PER_TOKEN) as u64, ..Usage::default() });
        }
        if self.counted.is_none() || !self.is_complete {
            self.session.totals.lock().usage.unpriced = true;
        }
    }
}
