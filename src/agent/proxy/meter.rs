//! Charges one request to the budget as its response passes.

use std::sync::Arc;

use super::api::Endpoint;
use super::reading::Reading;
use super::state::SessionState;
use super::{refusals, usage};
use crate::agent::report::one_line;
use crate::event::Usage;

/// Text whose tokens nobody states is charged to the budget by its size, so that it cannot loop for free.
const BYTES_PER_TOKEN: usize = 4;

/// The charge for one request. The last of it is made when the meter is dropped, however the response ended.
pub struct Meter {
    session: Arc<SessionState>,
    endpoint: Endpoint,
    /// The model that the request names.
    asked_model: String,
    request_bytes: usize,
    reading: Reading,
    /// What has been charged so far.
    charged: Usage,
    is_free: bool,
    is_complete: bool,
}

impl Meter {
    pub fn new(session: Arc<SessionState>, endpoint: Endpoint, asked_model: String, request_bytes: usize) -> Self {
        Self {
            session,
            endpoint,
            asked_model,
            request_bytes,
            reading: Reading::default(),
            charged: Usage::default(),
            is_free: endpoint == Endpoint::CountTokens,
            is_complete: false,
        }
    }

    /// Charges nothing, for a request that the provider did not take.
    pub fn cancel(mut self) {
        self.is_free = true;
    }

    /// Takes the whole of a response whose status is an error. It costs nothing, unless it states a usage.
    pub fn charge_only_what_is_stated(mut self, body: &[u8]) {
        self.reading.feed(self.endpoint, body, false);
        self.reading.finish(self.endpoint);
        // Whether the error fails the call has been decided already, with its status.
        self.reading.error = None;
        self.settle();
        self.is_free = true;
    }

    /// Takes the next part of the response.
    pub fn feed(&mut self, chunk: &[u8], is_stream: bool) {
        self.reading.feed(self.endpoint, chunk, is_stream);
        // An agent may send its next request as soon as it sees the end, so the charge must not wait any longer.
        // Earlier totals are not charged, since a later event can move input over to the cheaper cache.
        if self.reading.has_ended || self.reading.error.is_some() {
            self.settle();
        }
    }

    /// Notes that the whole response has arrived.
    pub fn finish(mut self) {
        self.is_complete = true;
    }

    /// Charges what the response has stated since the last charge, and fails the call if its error calls for that.
    fn settle(&mut self) {
        if let Some(error) = &self.reading.error
            && let Some(failure) = refusals::lasting_failure(self.session.provider.api, None, error)
        {
            self.session.totals.lock().failure.get_or_insert(failure);
        }
        if self.reading.tokens.tokens() == 0 {
            return;
        }
        let gateways_cost = usage::stated_cost(&self.reading.usage);
        let mut stated = self.reading.tokens;
        if gateways_cost.is_none() || self.session.spending.prices.knows(&self.asked_model) {
            stated = self.priced(self.priced_model(), stated);
        }
        // A gateway can charge more than the tokens cost, as for a search of the web.
        stated.priced_usd = stated.priced_usd.max(gateways_cost.unwrap_or(0.0));
        for (advisor, tokens) in usage::anthropic_advice(&self.reading.usage) {
            stated = stated + self.priced(&one_line(&advisor), tokens);
        }
        self.charge(beyond(stated, self.charged));
        self.session.totals.lock().model = Some(self.asked_model.clone());
    }

    /// Names the model whose price holds. A request may name only a deployment or a router, and its response the model.
    fn priced_model(&self) -> &str {
        let prices = &self.session.spending.prices;
        match &self.reading.model {
            Some(answered) if !prices.knows(&self.asked_model) && prices.knows(answered) => answered,
            _ => &self.asked_model,
        }
    }

    /// Returns tokens with their cost, and notes a model that has no price.
    fn priced(&self, model: &str, tokens: Usage) -> Usage {
        let priced = self.session.spending.prices.apply(model, tokens, self.session.provider.has_real_key());
        if priced.unpriced {
            self.session.totals.lock().unpriced_models.insert(model.to_owned());
        }
        priced
    }

    fn charge(&mut self, usage: Usage) {
        self.charged = self.charged + usage;
        self.session.spending.charge(usage);
        let mut totals = self.session.totals.lock();
        totals.usage = totals.usage + usage;
    }

    /// Estimates the tokens that the response has not stated.
    fn unstated_tokens(&self) -> Usage {
        let Reading { tokens, uncounted_bytes, .. } = &self.reading;
        let states_its_input = tokens.tokens() > tokens.output_tokens;
        let input_bytes = if states_its_input { 0 } else { self.request_bytes };
        Usage {
            input_tokens: input_bytes.div_ceil(BYTES_PER_TOKEN) as u64,
            output_tokens: uncounted_bytes.div_ceil(BYTES_PER_TOKEN) as u64,
            ..Usage::default()
        }
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        if self.is_free {
            return;
        }
        self.reading.finish(self.endpoint);
        self.settle();
        if self.reading.is_refused() {
            return;
        }
        let unstated = self.unstated_tokens();
        let is_cut_off = !self.is_complete && !self.reading.has_ended;
        if unstated.tokens() > 0 || is_cut_off {
            let has_key = self.session.provider.has_real_key();
            self.charge(self.session.spending.prices.estimate(self.priced_model(), unstated, has_key));
        }
    }
}

/// Returns what one usage has more than another. A charge is never taken back.
fn beyond(stated: Usage, charged: Usage) -> Usage {
    Usage {
        input_tokens: stated.input_tokens.saturating_sub(charged.input_tokens),
        output_tokens: stated.output_tokens.saturating_sub(charged.output_tokens),
        cache_read_tokens: stated.cache_read_tokens.saturating_sub(charged.cache_read_tokens),
        cache_write_tokens: stated.cache_write_tokens.saturating_sub(charged.cache_write_tokens),
        priced_usd: (stated.priced_usd - charged.priced_usd).max(0.0),
        stand_in_usd: (stated.stand_in_usd - charged.stand_in_usd).max(0.0),
        ..stated
    }
}
