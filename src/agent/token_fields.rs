//! Reads token counts from the JSON in which a provider or an agent program states them.

use serde_json::Value;

use crate::event::Usage;

/// The places of the four token counts in one kind of usage object.
///
/// Each count is the sum of the numbers at its paths, and a missing number is 0. A path has `/` between its keys.
pub struct TokenFields {
    pub input: &'static [&'static str],
    pub output: &'static [&'static str],
    pub cache_read: &'static [&'static str],
    pub cache_write: &'static [&'static str],
    /// This is true if the `input` count also includes the two cache counts.
    pub input_includes_cache: bool,
}

impl TokenFields {
    /// The fields of Anthropic's API, which some agent programs use too.
    pub const ANTHROPIC: Self = Self {
        input: &["input_tokens"],
        output: &["output_tokens"],
        cache_read: &["cache_read_input_tokens"],
        cache_write: &["cache_creation_input_tokens"],
        input_includes_cache: false,
    };

    /// Reads the counts from a usage object. It returns `None` if `usage` is not an object.
    pub fn read(&self, usage: &Value) -> Option<Usage> {
        if !usage.is_object() {
            return None;
        }
        let tokens = Usage {
            input_tokens: sum(usage, self.input),
            output_tokens: sum(usage, self.output),
            cache_read_tokens: sum(usage, self.cache_read),
            cache_write_tokens: sum(usage, self.cache_write),
            ..Usage::default()
        };
        Some(if self.input_includes_cache { tokens.without_cache_in_input() } else { tokens })
    }

    /// Adds up the counts of several usage objects. It returns `None` if there is none.
    pub fn read_all<'a>(&self, usages: impl Iterator<Item = &'a Value>) -> Option<Usage> {
        usages.filter_map(|usage| self.read(usage)).reduce(|total, more| total + more)
    }
}

/// Reads the count at a path in a usage object. A missing one is 0, and some servers write `12.0` for 12.
pub fn count_at(usage: &Value, path: &str) -> u64 {
    usage.pointer(&format!("/{path}")).and_then(Value::as_f64).unwrap_or_default() as u64
}

fn sum(usage: &Value, paths: &[&str]) -> u64 {
    paths.iter().map(|path| count_at(usage, path)).fold(0, u64::saturating_add)
}
