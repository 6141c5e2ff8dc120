//! What tokens cost.

use std::collections::HashMap;

use crate::event::{AgentCall, Usage};
use crate::plan::Policy;

/// A model's prices, in US dollars for a million tokens.
struct Rates {
    input: f64,
    output: f64,
    cache_read: f64,
    cache_write: f64,
}

/// The rates that the budget charges for a vendor's model whose price is unknown.
///
/// Vendors release models faster than any table follows, and programs make the newest their default. Such a model is
/// charged as the dearest general-purpose one in the table, so that it cannot run away.
const STAND_IN: Rates = Rates { input: 10.0, output: 50.0, cache_read: 1.0, cache_write: 12.5 };

/// The rates of each known model, by its [`bare_name`].
pub struct Prices(HashMap<String, Rates>);

impl Prices {
    /// Reads the built-in table, and puts the policy's `prices` on top.
    pub fn of(policy: &Policy) -> Self {
        let mut table = HashMap::new();
        for line in include_str!("prices.txt").lines().filter(|line| !line.starts_with('#')) {
            let mut words = line.split_whitespace();
            let Some(model) = words.next() else { continue };
            let numbers: Vec<f64> = words.filter_map(|word| word.parse().ok()).collect();
            if let [input, output, cache_read, cache_write] = numbers[..] {
                table.insert(model.to_owned(), Rates { input, output, cache_read, cache_write });
            }
        }
        for (model, price) in &policy.prices {
            let rates = Rates {
                input: price.input,
                output: price.output,
                cache_read: price.cache_read.unwrap_or(price.input),
                cache_write: price.cache_write.unwrap_or(price.input),
            };
            table.insert(bare_name(model), rates);
        }
        Self(table)
    }

    /// Returns the same tokens with their cost, or with a mark that it is unknown.
    pub fn apply(&self, model: &str, tokens: Usage) -> Usage {
        let model = bare_name(model);
        match self.0.get(&model).or_else(|| self.0.get(without_date(&model)?)) {
            Some(rates) => Usage { priced_usd: rates.cost(tokens), ..tokens },
            None => Usage { unpriced: true, ..tokens },
        }
    }
}

impl Rates {
    fn cost(&self, tokens: Usage) -> f64 {
        let usd = |count: u64, rate: f64| count as f64 * rate / 1e6;
        usd(tokens.input_tokens, self.input)
            + usd(tokens.output_tokens, self.output)
            + usd(tokens.cache_read_tokens, self.cache_read)
            + usd(tokens.cache_write_tokens, self.cache_write)
    }
}

/// Returns what the budget is charged for tokens of unknown price. This is never shown as their cost.
pub fn stand_in_usd(model: &str, tokens: Usage) -> f64 {
    if has_stand_in(model) { STAND_IN.cost(tokens) } else { 0.0 }
}

/// Sums what the budget was charged for those of these calls whose price is unknown.
pub fn stand_in_charge(calls: &[AgentCall]) -> f64 {
    let mut usd = 0.0;
    for call in calls.iter().filter(|call| call.usage.unpriced) {
        usd += stand_in_usd(call.model.as_deref().unwrap_or_default(), call.usage);
    }
    usd
}

/// Tells whether a model is named like a vendor's paid ones. Other models may well be local and free, as `gpt-oss` is.
pub fn has_stand_in(model: &str) -> bool {
    let model = bare_name(model);
    let is_numbered = |version: &str| version.starts_with(|first: char| first.is_ascii_digit());
    model.starts_with("claude-") || model.starts_with("gemini-") || model.strip_prefix("gpt-").is_some_and(is_numbered)
}

/// Returns a model's name in lower case, and without a provider in front as in `openai/gpt-4o`.
fn bare_name(model: &str) -> String {
    model.rsplit('/').next().unwrap_or(model).to_lowercase()
}

/// Takes the date off the name of a snapshot, such as `NAME-20250929` or `NAME-2025-04-14`.
///
/// A snapshot costs what `NAME` does. No other suffix is ignored: `gpt-5-pro` is not `gpt-5`.
fn without_date(model: &str) -> Option<&str> {
    let (name, date) = model.rsplit_once("-20")?;
    let digits = date.replace('-', "");
    (digits.len() == "YYMMDD".len() && digits.bytes().all(|digit| digit.is_ascii_digit())).then_some(name)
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
