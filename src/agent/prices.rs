//! What tokens cost.

use std::collections::HashMap;

use crate::event::{AgentCall, Usage};
use crate::plan::Policy;

/// US dollars for a million tokens: input, output, read from a cache, written to one.
type Rates = [f64; 4];

/// Vendors release models faster than any table follows, and programs make the newest their default. The budget
/// charges such a model as the dearest general-purpose one in the table, so that it cannot run away.
const STAND_IN: Rates = [10.0, 50.0, 1.0, 12.5];

pub struct Prices(HashMap<String, Rates>);

impl Prices {
    /// The built-in table, with the policy's `prices` on top.
    pub fn of(policy: &Policy) -> Self {
        let built_in = include_str!("prices.txt").lines().filter(|line| !line.starts_with('#')).filter_map(|line| {
            let mut words = line.split_whitespace();
            let model = words.next()?.to_owned();
            Some((model, words.filter_map(|rate| rate.parse().ok()).collect::<Vec<f64>>().try_into().ok()?))
        });
        let own = policy.prices.iter().map(|(model, price)| {
            let cached = |rate: Option<f64>| rate.unwrap_or(price.input);
            (bare(model), [price.input, price.output, cached(price.cache_read), cached(price.cache_write)])
        });
        Self(built_in.chain(own).collect())
    }

    /// The same tokens, with their cost or with a mark that it is unknown.
    pub fn apply(&self, model: &str, tokens: Usage) -> Usage {
        let model = bare(model);
        let Some(rates) = self.0.get(&model).or_else(|| self.0.get(undated(&model)?)) else {
            return Usage { unpriced: true, ..tokens };
        };
        Usage { priced_usd: cost(tokens, rates), ..tokens }
    }
}

/// What the budget is charged for tokens of unknown price. It is never shown as their cost.
pub fn stand_in_usd(model: &str, tokens: Usage) -> f64 {
    if has_stand_in(model) { cost(tokens, &STAND_IN) } else { 0.0 }
}

/// Sums what the budget was charged for those of these calls whose price is unknown.
pub fn stand_in_charge(calls: &[AgentCall]) -> f64 {
    let unpriced = calls.iter().filter(|call| call.usage.unpriced);
    unpriced.fold(0.0, |sum, call| sum + stand_in_usd(call.model.as_deref().unwrap_or_default(), call.usage))
}

/// Other models may well be local and free, as `gpt-oss` is.
pub fn has_stand_in(model: &str) -> bool {
    let model = bare(model);
    let is_numbered = |version: &str| version.starts_with(|first: char| first.is_ascii_digit());
    model.starts_with("claude-") || model.starts_with("gemini-") || model.strip_prefix("gpt-").is_some_and(is_numbered)
}

fn cost(tokens: Usage, rates: &Rates) -> f64 {
    let counts = [tokens.input_tokens, tokens.output_tokens, tokens.cache_read_tokens, tokens.cache_write_tokens];
    counts.iter().zip(rates).map(|(count, rate)| *count as f64 * rate / 1e6).sum()
}

/// Without a provider in front, as in `openai/gpt-4o`.
fn bare(model: &str) -> String {
    model.rsplit('/').next().unwrap_or(model).to_lowercase()
}

/// A snapshot such as `NAME-20250929` or `NAME-2025-04-14` costs what `NAME` does. No other suffix is ignored:
/// `gpt-5-pro` is not `gpt-5`.
fn undated(model: &str) -> Option<&str> {
    let (name, date) = model.rsplit_once("-20")?;
    let digits = date.replace('-', "");
    (digits.len() == 6 && digits.bytes().all(|digit| digit.is_ascii_digit())).then_some(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_price_is_found_under_a_provider_or_a_date_but_never_guessed() {
        let prices = Prices::of(&Policy::default());
        let cost = |model| prices.apply(model, Usage { input_tokens: 1_000_000, ..Usage::default() }).cost_usd();
        for model in ["claude-sonnet-4-5", "anthropic/Claude-Sonnet-4-5", "claude-sonnet-4-5-20250929"] {
            assert_eq!(cost(model), Some(3.0), "{model}");
        }
        assert_eq!(cost("gpt-4.1-2025-04-14"), Some(2.0));
        assert_eq!(cost("claude-sonnet-4-5-turbo"), None);
    }

    #[test]
    fn every_line_of_the_table_is_read() {
        let lines = include_str!("prices.txt").lines().filter(|line| !line.starts_with('#')).count();
        assert_eq!(Prices::of(&Policy::default()).0.len(), lines);
    }
}
