//! Reads the token counts of one usage object, in the forms that providers and their imitators give it.

use serde_json::Value;

use crate::agent::token_fields::{TokenFields, count_at};
use crate::event::Usage;

const GEMINI_TOKENS: TokenFields = TokenFields {
    input: &["promptTokenCount", "toolUsePromptTokenCount"],
    output: &["candidatesTokenCount", "thoughtsTokenCount"],
    cache_read: &["cachedContentTokenCount"],
    cache_write: &[],
    input_includes_cache: true,
};

// Servers that speak OpenAI's APIs give each count one or several of these names.
const OPENAI_INPUT: &[&str] = &["prompt_tokens", "input_tokens"];
const OPENAI_OUTPUT: &[&str] = &["completion_tokens", "output_tokens"];
const OPENAI_REASONING: &[&str] =
    &["completion_tokens_details/reasoning_tokens", "output_tokens_details/reasoning_tokens", "reasoning_tokens"];
const OPENAI_CACHE_READ: &[&str] = &[
    "prompt_tokens_details/cached_tokens",
    "input_tokens_details/cached_tokens",
    "cached_tokens",
    "prompt_cache_hit_tokens",
    "cache_read_input_tokens",
];
const OPENAI_CACHE_WRITE: &[&str] = &[
    "prompt_tokens_details/cache_write_tokens",
    "input_tokens_details/cache_write_tokens",
    "prompt_tokens_details/cache_creation_tokens",
    "cache_creation_input_tokens",
];

/// Reads the usage of Chat Completions or of Responses.
pub fn openai(usage: &Value) -> Usage {
    let count = |names: &[&str]| names.iter().map(|name| count_at(usage, name)).max().unwrap_or(0);
    let mut tokens = Usage {
        input_tokens: count(OPENAI_INPUT),
        output_tokens: count(OPENAI_OUTPUT),
        cache_read_tokens: count(OPENAI_CACHE_READ),
        cache_write_tokens: count(OPENAI_CACHE_WRITE),
        ..Usage::default()
    };
    // OpenAI counts reasoning inside the output, and the cache inside the input. Some servers count them beside those,
    // which shows in a part that exceeds its whole, or in the total.
    let reasoning = count(OPENAI_REASONING);
    if reasoning > tokens.output_tokens {
        tokens.output_tokens = tokens.output_tokens.saturating_add(reasoning);
    }
    let total = count_at(usage, "total_tokens");
    let cached = tokens.cache_read_tokens.saturating_add(tokens.cache_write_tokens);
    if cached <= tokens.input_tokens && tokens.tokens() != total {
        tokens = tokens.without_cache_in_input();
    }
    with_rest_as_output(tokens, total)
}

pub fn gemini(usage: &Value) -> Usage {
    with_rest_as_output(GEMINI_TOKENS.read(usage).unwrap_or_default(), count_at(usage, "totalTokenCount"))
}

/// Reads the usage of Messages, with the compactions that its totals leave out.
pub fn anthropic(usage: &Value) -> Usage {
    TokenFields::ANTHROPIC.read_all(iterations(usage, "compaction").chain([usage])).unwrap_or_default()
}

/// Lists what a second model used to advise the first, with its name. The totals of Messages leave that out too.
pub fn anthropic_advice(usage: &Value) -> Vec<(String, Usage)> {
    let read = |advice: &Value| {
        Some((advice["model"].as_str().unwrap_or_default().to_owned(), TokenFields::ANTHROPIC.read(advice)?))
    };
    iterations(usage, "advisor_message").filter_map(read).collect()
}

/// Reads the dollars that a gateway such as OpenRouter says it charged.
pub fn stated_cost(usage: &Value) -> Option<f64> {
    let mut usd = usage["cost"].as_f64()?;
    // With a key of the user's own, `cost` is only the gateway's fee.
    if usage["is_byok"] == true {
        usd += usage["cost_details"]["upstream_inference_cost"].as_f64()?;
    }
    (usd > 0.0).then_some(usd)
}

fn iterations<'a>(usage: &'a Value, kind: &'a str) -> impl Iterator<Item = &'a Value> {
    usage["iterations"].as_array().into_iter().flatten().filter(move |iteration| iteration["type"] == kind)
}

/// Counts as output whatever a total holds besides its named parts, which is usually reasoning.
fn with_rest_as_output(tokens: Usage, total: u64) -> Usage {
    tokens + Usage { output_tokens: total.saturating_sub(tokens.tokens()), ..Usage::default() }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn counts(tokens: Usage) -> [u64; 4] {
        [tokens.input_tokens, tokens.output_tokens, tokens.cache_read_tokens, tokens.cache_write_tokens]
    }

    #[test]
    fn reasoning_is_counted_once_whether_it_is_inside_the_output_or_beside_it() {
        let details = |reasoning| json!({"reasoning_tokens": reasoning});
        let forms = [
            json!({"prompt_tokens": 100, "completion_tokens": 70, "total_tokens": 170, "completion_tokens_details": details(50)}),
            json!({"prompt_tokens": 100, "completion_tokens": 60, "total_tokens": 170, "completion_tokens_details": details(10)}),
            json!({"prompt_tokens": 100, "completion_tokens": 20, "completion_tokens_details": details(50)}),
            json!({"prompt_tokens": 100.0, "completion_tokens": 20, "total_tokens": 170}),
            json!({"input_tokens": 100, "output_tokens": 20, "total_tokens": 170, "output_tokens_details": details(50)}),
        ];
        for usage in forms {
            assert_eq!(counts(openai(&usage)), [100, 70, 0, 0], "{usage}");
        }
        let unnamed = json!({"promptTokenCount": 100, "candidatesTokenCount": 20, "totalTokenCount": 170});
        let named = json!({"promptTokenCount": 100, "candidatesTokenCount": 20, "thoughtsTokenCount": 50});
        assert_eq!([counts(gemini(&unnamed)), counts(gemini(&named))], [[100, 70, 0, 0]; 2]);
    }

    #[test]
    fn the_cache_is_counted_once_under_each_of_its_names() {
        let forms = [
            json!({"prompt_tokens": 100, "prompt_cache_hit_tokens": 30, "prompt_tokens_details": {"cached_tokens": 30}}),
            json!({"prompt_tokens": 100, "cached_tokens": 30, "total_tokens": 100}),
            json!({"prompt_tokens": 70, "cache_read_input_tokens": 30, "total_tokens": 100}),
            json!({"input_tokens": 100, "input_tokens_details": {"cached_tokens": 30}}),
        ];
        for usage in forms {
            assert_eq!(counts(openai(&usage)), [70, 0, 30, 0], "{usage}");
        }
        let beside = json!({"prompt_tokens": 5, "cache_read_input_tokens": 30, "cache_creation_input_tokens": 9});
        assert_eq!(counts(openai(&beside)), [5, 0, 30, 9]);
    }
}
