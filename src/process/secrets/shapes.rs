//! Private keys and access tokens that are known by their shape, whoever they belong to.

use std::ops::Range;
use std::sync::LazyLock;

use memchr::memmem;
use regex::bytes::{Regex, RegexBuilder};

/// No shape is shorter than this many bytes. Most outputs are, so most runs never compile the pattern.
const SHORTEST: usize = 20;

static ANYWHERE: LazyLock<Regex> = LazyLock::new(|| compile(""));
static AT_WORD_START: LazyLock<Regex> = LazyLock::new(|| compile(r"\b"));

/// Builds the pattern that matches any of the shapes after `prefix`.
fn compile(prefix: &str) -> Regex {
    let shapes = [
        // The body may carry a diff's `+`, or `\n` as in JSON. A header with no key after it is only prose.
        r"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(?:[\s\x22'+,]|\\[rn]|[A-Za-z-]+: [^\n\\]*)*(?:[A-Za-z0-9+/=]{16,}(?:[\s+]|\\[rn])*)+(?:[A-Za-z0-9+/=]*(?:[\s+]|\\[rn])*-----END [A-Z ]*-----)?",
        r"gh[pousr]_[A-Za-z0-9]{36,}",
        r"github_pat_[A-Za-z0-9_]{40,}",
        r"glpat-[A-Za-z0-9_-]{20,}",
        r"sk-(?:ant|proj|svcacct|or)-[A-Za-z0-9_-]{24,}",
        r"sk-[A-Za-z0-9]{40,}",
        r"[sr]k_live_[A-Za-z0-9]{20,}",
        r"(?:AKIA|ASIA)[A-Z0-9]{16}\b",
        r"AIza[A-Za-z0-9_-]{35}",
        r"xox[abprs]-[0-9][A-Za-z0-9-]{20,}",
        r"npm_[A-Za-z0-9]{36}",
        r"pypi-AgE[A-Za-z0-9_-]{50,}",
    ];
    let pattern = format!("{prefix}(?:{})", shapes.join("|"));
    RegexBuilder::new(&pattern).unicode(false).build().expect("the shapes are a valid pattern")
}

/// Finds where the text has one of the shapes. The caller decides whether each starts a word; see [`starts_word`].
pub fn find(text: &[u8]) -> Vec<Range<usize>> {
    if text.len() < SHORTEST {
        return Vec::new();
    }
    let mut ranges = Vec::new();
    for token in ANYWHERE.find_iter(text) {
        ranges.push(token.range());
        // A false start, such as the `sk-or-` in `task-or-`, may run on over a real token.
        if !starts_word(text, token.start())
            && let Some(inner) = AT_WORD_START.find_at(&text[..token.end()], token.start())
        {
            ranges.push(inner.range());
        }
    }
    ranges.retain(|range| !text[range.clone()].ends_with(b"EXAMPLE"));
    ranges
}

/// Tells whether a shape at this offset stands by itself, unlike the `sk-` in `task-`.
pub fn starts_word(text: &[u8], start: usize) -> bool {
    let is_word = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_';
    match text.split_at(start) {
        // These are a line break and a tab, as JSON writes them.
        ([.., b'\\', b'n' | b't'], _) => true,
        ([.., before], [first, ..]) => !(is_word(before) && is_word(first)),
        _ => true,
    }
}

/// Tells whether a text has the first line of a private key, and not yet its last.
pub fn has_open_key(text: &[u8]) -> bool {
    let Some(start) = memmem::rfind(text, b"-----BEGIN ") else { return false };
    memmem::find(&text[start..], b"PRIVATE KEY").is_some() && memmem::find(&text[start..], b"-----END ").is_none()
}
