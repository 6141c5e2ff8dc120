//! The names under which clouds and gateways sell a vendor's model.

use std::sync::LazyLock;

use regex::Regex;

/// Each pattern takes one decoration off a name, by its replacement. They apply in this order.
const DECORATIONS: [(&str, &str); 7] = [
    // Claude Code marks a long context with `[1m]`.
    (r"\[\w*\]$", ""),
    // OpenRouter has `:nitro` and the like, Bedrock ends a version with `:0`, and Vertex has `@20250929`.
    (r"[:@].*", ""),
    // Bedrock puts a region and a vendor in front, as in `us.anthropic.`, and Databricks its own name.
    (r"^([a-z-]+\.)+|^databricks-", ""),
    // Bedrock also adds a version of its own.
    (r"-v\d+$", ""),
    // A snapshot costs what its model does. No other suffix is ignored: `gpt-5-pro` is not `gpt-5`.
    (r"-20\d\d-?\d\d-?\d\d$", ""),
    (r"^(claude-.*)-latest$", "$1"),
    // OpenRouter also writes the version first, as in `claude-4.5-sonnet`.
    (r"^claude-(\d[\d.-]*)-([a-z]+)$", "claude-$2-$1"),
];

static PATTERNS: LazyLock<Vec<(Regex, &str)>> = LazyLock::new(|| {
    let compile = |(pattern, replacement)| (Regex::new(pattern).expect("the pattern is valid"), replacement);
    DECORATIONS.map(compile).into()
});

/// Lists the keys under which a model's price may stand, from its name as written to the vendor's own name for it.
pub fn price_keys(model: &str) -> Vec<String> {
    let written = model.trim().to_lowercase();
    let (path, name) = written.split_at(written.rfind('/').map_or(0, |slash| slash + 1));
    let mut names = vec![name.to_owned()];
    for (pattern, replacement) in PATTERNS.iter() {
        names.push(pattern.replace(&names[names.len() - 1], *replacement).into_owned());
    }
    names.dedup();
    // The path names a provider, or is most of an ARN. Its parts are taken off from the left.
    let paths = std::iter::once(path).chain(path.match_indices('/').map(|(slash, _)| &path[slash + 1..]));
    paths.flat_map(|path| names.iter().map(move |name| price_key(&format!("{path}{name}")))).collect()
}

/// Makes the key of a name as it is written. Gateways write `4.6` for `4-6` and the other way round.
pub fn price_key(model: &str) -> String {
    model.trim().to_lowercase().replace('.', "-")
}

/// Tells whether a model is named like a vendor's paid ones. Other models may well be local and free, as `gpt-oss` is.
pub fn is_named_like_a_paid_model(model: &str) -> bool {
    let name = price_keys(model).pop().unwrap_or_default();
    let is_numbered = |version: &str| version.starts_with(|first: char| first.is_ascii_digit());
    name.starts_with("claude-") || name.starts_with("gemini-") || name.strip_prefix("gpt-").is_some_and(is_numbered)
}
