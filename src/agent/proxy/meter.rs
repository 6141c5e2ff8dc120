//! Counts the tokens of one response as it passes.

use std::sync::Arc;

use serde_json::Value;

use super::Line;
use super::api::Endpoint;
use crate::event::Usage;

/// A response that states no usage is charged to the budget by its size, so that it cannot loop for free.
const BYTES_PER_TOKEN: usize = 4;

/// Settles its account when it is dropped, however the response ended.
pub struct Meter {
    line: Arc<Line>,
    endpoint: Endpoint,
    model: String,
    /// The totals so far, which are already charged.
    counted: Option<Usage>,
    /// The unfinished line of a stream, or all of a response that is no stream.
    unread: Vec<u8>,
    bytes: usize,
    ended: bool,
}

impl Meter {
    pub fn new(line: Arc<Line>, endpoint: Endpoint, model: String, request_bytes: usize) -> Self {
        Self { line, endpoint, model, counted: None, unread: Vec::new(), bytes: request_bytes, ended: false }
    }

    /// The provider did not take the request, so there is nothing to pay.
    pub fn waive(mut self) {
        self.endpoint = Endpoint::Count;
    }

    pub fn feed(&mut self, chunk: &[u8], is_stream: bool) {
        self.bytes += chunk.len();
        self.unread.extend_from_slice(chunk);
        if let Some(end) = memchr::memrchr(b'\n', chunk).filter(|_| is_stream) {
            let rest = self.unread.split_off(self.unread.len() - chunk.len() + end + 1);
            let lines = std::mem::replace(&mut self.unread, rest);
            self.read_events(&lines);
        }
    }

    /// The whole response has arrived.
    pub fn finish(mut self) {
        let rest = std::mem::take(&mut self.unread);
        match serde_json::from_slice(&rest) {
            Ok(Value::Array(events)) => events.iter().for_each(|event| self.count(event)),
            Ok(whole) => self.count(&whole),
            Err(_) => self.read_events(&rest),
        }
        self.ended = true;
    }

    fn read_events(&mut self, lines: &[u8]) {
        let data = lines.split(|byte| *byte == b'\n').filter_map(|line| line.strip_prefix(b"data:"));
        let with_usage = data.filter(|data| memchr::memmem::find(data, b"\"usage").is_some());
        with_usage.filter_map(|data| serde_json::from_slice(data).ok()).for_each(|event| self.count(&event));
    }

    fn count(&mut self, event: &Value) {
        let Some(totals) = self.endpoint.tokens(event) else { return };
        let counted = self.counted.unwrap_or_default();
        // Gemini names the cached part of its input only in the last event, and a charge cannot be taken back.
        if self.endpoint == Endpoint::Gemini
            && event["candidates"][0].get("finishReason").is_none()
            && event["candidates"][0].is_object()
        {
            return;
        }
        let more = Usage::of_tokens([
            totals.input_tokens.saturating_sub(counted.input_tokens),
            totals.output_tokens.saturating_sub(counted.output_tokens),
            totals.cache_read_tokens.saturating_sub(counted.cache_read_tokens),
            totals.cache_write_tokens.saturating_sub(counted.cache_write_tokens),
        ]);
        self.counted = Some(counted + more);
        let more = self.line.spending.prices.apply(&self.model, more);
        self.line.spending.charge(&self.model, more);
        let mut traffic = self.line.traffic();
        traffic.usage = traffic.usage + more;
        traffic.model = Some(self.model.clone());
        if more.unpriced {
            traffic.unpriced_models.insert(self.model.clone());
        }
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        if self.endpoint == Endpoint::Count {
            return;
        }
        if self.counted.is_none() {
            let guess = Usage::of_tokens([(self.bytes / BYTES_PER_TOKEN) as u64, 0, 0, 0]);
            self.line.spending.charge(&self.model, self.line.spending.prices.apply(&self.model, guess));
        }
        self.line.traffic().usage.unpriced |= self.counted.is_none() || !self.ended;
    }
}
