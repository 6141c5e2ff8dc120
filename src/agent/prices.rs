//! What tokens cost, and what the budget is charged when that is unknown.

use std::collections::HashMap;

use super::model_names::{is_named_like_a_paid_model, price_key, price_keys};
use crate::event::{AgentCall, Usage};
use crate::plan::Policy;

/// A model's prices, in US dollars for a million tokens.
#[derive(Clone, Copy)]
struct Rates {
    input: f64,
    output: f64,
    cache_read: f64,
    cache_write: f64,
}

/// The rates that the budget charges for a paid model whose price is unknown.
///
/// Vendors release models faster than any table follows, and programs make the newest their default. Such a model is
/// charged as the dearest general-purpose one in the table, so that it cannot run away.
const STAND_IN: Rates = Rates { input: 10.0, output: 50.0, cache_read: 1.0, cache_write: 12.5 };
const FREE: Rates = Rates { input: 0.0, output: 0.0, cache_read: 0.0, cache_write: 0.0 };

/// The rates of each known model, by its [`price_key`].
pub struct Prices {
    table: HashMap<String, Rates>,
    /// The policy's rates for `PROVIDER/NAME`, by the name alone. Some programs take the provider off before they ask.
    of_some_provider: HashMap<String, Rates>,
}

impl Prices {
    /// Reads the built-in table, and puts the policy's `prices` on top.
    pub fn of(policy: &Policy) -> Self {
        let mut table = HashMap::new();
        for line in include_str!("prices.txt").lines().filter(|line| !line.starts_with('#')) {
            let mut words = line.split_whitespace();
            let Some(model) = words.next() else { continue };
            let numbers: Vec<f64> = words.filter_map(|word| word.parse().ok()).collect();
            if let [input, output, cache_read, cache_write] = numbers[..] {
                table.insert(price_key(model), Rates { input, output, cache_read, cache_write });
            }
        }
        let mut of_some_provider = HashMap::<String, Rates>::new();
        for (model, price) in &policy.prices {
            let rates = Rates {
                input: price.input,
                output: price.output,
                cache_read: price.cache_read.unwrap_or(price.input),
                cache_write: price.cache_write.unwrap_or(price.input),
            };
            table.insert(price_key(model), rates);
            if let Some((_, name)) = model.rsplit_once('/') {
                // Nothing says which of several providers is meant, so the dearest is taken.
                let known = of_some_provider.entry(price_key(name)).or_insert(rates);
                if rates.input + rates.output > known.input + known.output {
                    *known = rates;
                }
            }
        }
        for model in policy.prices.keys() {
            of_some_provider.remove(&price_key(model));
        }
        Self { table, of_some_provider }
    }

    pub fn knows(&self, model: &str) -> bool {
        self.rates(model).is_some()
    }

    /// Returns the same tokens with their cost, or with a mark that it is unknown and the charge in its place.
    ///
    /// `has_key` says that the tokens were bought with a real key.
    pub fn apply(&self, model: &str, tokens: Usage, has_key: bool) -> Usage {
        match self.rates(model) {
            Some(rates) => Usage { priced_usd: rates.cost(tokens), ..tokens },
            None => Usage { unpriced: true, stand_in_usd: stand_in_usd(model, tokens, has_key), ..tokens },
        }
    }

    /// Returns the charge for tokens that were only estimated. They count against the budget, and are in no total.
    pub fn estimate(&self, model: &str, tokens: Usage, has_key: bool) -> Usage {
        let priced = self.apply(model, tokens, has_key);
        Usage { estimated_tokens: tokens.tokens(), stand_in_usd: priced.charged_usd(), ..Usage::unknown() }
    }

    fn rates(&self, model: &str) -> Option<&Rates> {
        let find =
            |key: &String| self.of_some_provider.get(key).filter(|_| !model.contains('/')).or(self.table.get(key));
        let keys = price_keys(model);
        // OpenRouter gives some models away under this suffix.
        if model.ends_with(":free") {
            return keys.iter().filter(|key| key.ends_with(":free")).find_map(find).or(Some(&FREE));
        }
        keys.iter().find_map(find)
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

/// Tells whether the budget charges for a model whose price is unknown. Only a local model can go free.
pub fn has_stand_in(model: &str, has_key: bool) -> bool {
    has_key || is_named_like_a_paid_model(model)
}

fn stand_in_usd(model: &str, tokens: Usage, has_key: bool) -> f64 {
    if has_stand_in(model, has_key) { STAND_IN.cost(tokens) } else { 0.0 }
}

/// Sums what the budget was charged for these calls, besides their known cost.
pub fn stand_in_charge(calls: &[AgentCall]) -> f64 {
    let mut usd = 0.0;
    for AgentCall { usage, model, .. } in calls {
        usd += usage.stand_in_usd;
        // The first release did not record this charge, so it is worked out again.
        if usage.unpriced && usage.charged_usd() == 0.0 {
            usd += stand_in_usd(model.as_deref().unwrap_or_default(), *usage, false);
        }
    }
    usd
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::agent::programs;

    fn cost_of_a_million(policy: &str, model: &str) -> Option<f64> {
        let prices = Prices::of(&Policy::read("policy.yaml", policy.as_bytes()).unwrap());
        prices.apply(model, Usage { input_tokens: 1_000_000, ..Usage::default() }, true).cost_usd()
    }

    #[test]
    fn a_price_is_found_under_the_names_of_clouds_and_gateways() {
        let names = [
            "anthropic/Claude-Sonnet-4-5",
            "claude-sonnet-4-5-20250929",
            "claude-sonnet-4-5-latest",
            "claude-sonnet-4-5[1m]",
            "anthropic.claude-sonnet-4-5-20250929-v1:0",
            "us-gov.anthropic.claude-sonnet-4-5-20250929-v1:0[1m]",
            "bedrock/converse/global.anthropic.claude-sonnet-4-6",
            "arn:aws:bedrock:us-east-1:123456789012:inference-profile/us.anthropic.claude-sonnet-4-5-20250929-v1:0",
            "arn:aws:bedrock:us-east-1::foundation-model/anthropic.claude-sonnet-4-6-v1",
            "claude-sonnet-4-5@20250929",
            "publishers/anthropic/models/claude-sonnet-4-6@default",
            "openrouter/anthropic/claude-sonnet-4.6:nitro",
            "anthropic/claude-4.5-sonnet-20250929",
            "databricks-claude-sonnet-4-6",
        ];
        for model in names {
            assert_eq!(cost_of_a_million("", model), Some(3.0), "{model}");
        }
        for model in ["gpt-4.1-2025-04-14", "azure/eu/gpt-4.1", "openai.gpt-4.1", "databricks-gpt-4-1"] {
            assert_eq!(cost_of_a_million("", model), Some(2.0), "{model}");
        }
        assert_eq!(cost_of_a_million("", "qwen/qwen3-coder:free"), Some(0.0));
    }

    #[test]
    fn a_price_is_never_guessed() {
        let profile = "arn:aws:bedrock:us-east-1:123456789012:application-inference-profile/a1b2c3";
        for model in ["claude-sonnet-4-5-turbo", "gpt-5.99", "ft:gpt-4.1:acme::a1b2", profile, "", "/", ":"] {
            assert_eq!(cost_of_a_million("", model), None, "{model}");
        }
    }

    #[test]
    fn the_policys_price_for_the_nearest_name_wins() {
        let policy = "prices: {us.anthropic.claude-sonnet-4-6: {input: 7, output: 0}, \
                      claude-sonnet-4.6: {input: 1, output: 0}}";
        assert_eq!(cost_of_a_million(policy, "us.anthropic.claude-sonnet-4-6[1m]"), Some(7.0));
        assert_eq!(cost_of_a_million(policy, "eu.anthropic.claude-sonnet-4-6"), Some(1.0));
    }

    #[test]
    fn one_providers_price_is_not_anothers() {
        let policy = "prices: {openrouter/coder: {input: 4, output: 0}, ollama/coder: {input: 0, output: 0}, \
                      copilot/claude-sonnet-4.6: {input: 0, output: 0}}";
        let names =
            ["ollama/coder", "proxy/openrouter/coder:nitro", "coder", "qwen/coder", "anthropic/claude-sonnet-4.6"];
        assert_eq!(
            names.map(|name| cost_of_a_million(policy, name)),
            [Some(0.0), Some(4.0), Some(4.0), None, Some(3.0)]
        );
    }

    #[test]
    fn the_stand_in_of_a_call_is_worked_out_only_if_its_log_does_not_hold_it() {
        let charge = |model: &str, stand_in_usd| {
            let digest = crate::plan::Digest::of(b"");
            let usage = Usage { input_tokens: 1_000_000, stand_in_usd, ..Usage::unknown() };
            let call = serde_json::json!({"purpose": "work", "cli": "codex", "model": model, "exit": {"code": 0},
                "prompt": digest, "stdout": digest, "stderr": digest, "usage": usage, "metered": true});
            stand_in_charge(&[serde_json::from_value(call).unwrap()])
        };
        assert_eq!([charge("gpt-99", 0.0), charge("gpt-99", 2.0), charge("local", 0.0)], [10.0, 2.0, 0.0]);
    }

    #[test]
    fn every_default_model_has_a_price() {
        let routes = programs::ALL.into_iter().flat_map(|adapter| adapter.routes);
        for model in routes.filter_map(|route| route.default_model) {
            assert!(cost_of_a_million("", model).is_some(), "{model}");
        }
    }

    #[test]
    fn every_line_of_the_table_is_read() {
        let lines = include_str!("prices.txt").lines().filter(|line| !line.starts_with('#')).count();
        assert_eq!(Prices::of(&Policy::default()).table.len(), lines);
    }
}
