//! Finds and masks secrets: the values that paraph was given, private keys, and tokens of well-known shapes.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::LazyLock;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD_NO_PAD, URL_SAFE_NO_PAD};
use memchr::memmem;
use regex::bytes::{Regex, RegexBuilder};

use super::capture::Stream;

const MASK: &[u8] = b"***";
/// Masking anything shorter would shred ordinary text and hide nothing.
const SHORTEST: usize = 4;
/// For parts and encodings of a value, which can occur by chance.
const SHORTEST_FRAGMENT: usize = 12;

static SHAPES: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let shapes = [
        // The body may carry a diff's `+`, or `\n` as in JSON. A header with no key after it is only prose.
        r"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(?:[\s\x22'+,]|\\[rn]|[A-Za-z-]+: [^\n\\]*)*(?:[A-Za-z0-9+/=]{16,}(?:[\s+]|\\[rn])*)+(?:[A-Za-z0-9+/=]*(?:[\s+]|\\[rn])*-----END [A-Z ]*-----)?",
        r"\bgh[pousr]_[A-Za-z0-9]{36,}",
        r"\bgithub_pat_[A-Za-z0-9_]{40,}",
        r"\bglpat-[A-Za-z0-9_-]{20,}",
        r"\bsk-(?:ant|proj|svcacct|or)-[A-Za-z0-9_-]{24,}",
        r"\bsk-[A-Za-z0-9]{40,}",
        r"\b[sr]k_live_[A-Za-z0-9]{20,}",
        r"\b(?:AKIA|ASIA)[A-Z0-9]{16}\b",
        r"\bAIza[A-Za-z0-9_-]{35}",
        r"\bxox[abprs]-[0-9][A-Za-z0-9-]{20,}",
        r"\bnpm_[A-Za-z0-9]{36}",
        r"\bpypi-AgE[A-Za-z0-9_-]{50,}",
    ];
    RegexBuilder::new(&shapes.join("|")).unicode(false).build().ok()
});

#[derive(Debug, Default)]
pub struct Secrets {
    /// Each form of each value, with the name of its variable.
    forms: BTreeMap<Vec<u8>, String>,
}

impl Secrets {
    /// Returns false for a value that is too short to mask.
    pub fn add(&mut self, name: &str, value: &str) -> bool {
        let value = value.trim();
        if value.len() < SHORTEST {
            return false;
        }
        let quoted = serde_json::Value::from(value).to_string();
        let mut fragments: Vec<String> =
            value.lines().filter(|line| !line.starts_with("-----")).map(|line| line.trim().to_owned()).collect();
        fragments.extend([quoted[1..quoted.len() - 1].to_owned(), hex::encode(value)]);
        fragments.push(percent_encoding::utf8_percent_encode(value, percent_encoding::NON_ALPHANUMERIC).to_string());
        fragments.push(value.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;"));
        fragments.retain(|fragment| fragment.len() >= SHORTEST_FRAGMENT);
        let forms = fragments.into_iter().chain(base64_forms(value.as_bytes())).chain([value.to_owned()]);
        self.forms.extend(forms.map(|form| (form.into_bytes(), name.to_owned())));
        true
    }

    /// Replaces every known value, and everything in the shape of a key or a token, with `***`.
    pub fn mask<'a>(&self, bytes: &'a [u8]) -> Cow<'a, [u8]> {
        replace(bytes, self.spans(bytes).map(|(start, end, _)| start..end).collect())
    }

    /// Replaces only the values that paraph was given, and leaves those of the variables in `granted`.
    pub fn mask_values<'a>(&self, bytes: &'a [u8], granted: &[String]) -> Cow<'a, [u8]> {
        let is_hidden = |name: &str| !granted.iter().any(|granted| granted == name);
        let hidden = self.spans(bytes).filter(|(_, _, name)| name.is_some_and(is_hidden));
        replace(bytes, hidden.map(|(start, end, _)| start..end).collect())
    }

    /// Where the values that paraph was given occur, in any of their forms. The ranges may overlap.
    pub fn value_ranges(&self, bytes: &[u8]) -> Vec<Range<usize>> {
        self.spans(bytes).filter(|(_, _, name)| name.is_some()).map(|(start, end, _)| start..end).collect()
    }

    pub fn occur_in(&self, bytes: &[u8]) -> bool {
        self.spans(bytes).next().is_some()
    }

    pub fn mask_text(&self, text: &str) -> String {
        String::from_utf8_lossy(&self.mask(text.as_bytes())).into_owned()
    }

    /// The first secret that `new` holds and `old` does not: what it is, and its line.
    pub fn introduced(&self, old: &[u8], new: &[u8]) -> Option<(String, u32)> {
        let mut known: BTreeMap<&[u8], usize> = BTreeMap::new();
        self.spans(old).for_each(|(start, end, _)| *known.entry(&old[start..end]).or_default() += 1);
        let (start, _, name) = self.spans(new).find(|(start, end, _)| {
            let left = known.entry(&new[*start..*end]).or_default();
            std::mem::replace(left, left.saturating_sub(1)) == 0
        })?;
        let what =
            name.map_or_else(|| "a private key or an access token".to_owned(), |name| format!("the value of {name}"));
        Some((what, 1 + memchr::memchr_iter(b'\n', &new[..start]).count() as u32))
    }

    /// Joins a stream's ends. A secret may have been cut in two where the middle was dropped, so the edges go too.
    pub(super) fn mask_stream(&self, stream: &Stream) -> Vec<u8> {
        let head = self.mask(&stream.head);
        if stream.dropped == 0 {
            return head.into_owned();
        }
        let tail = self.mask(&stream.tail);
        let edge = self.forms.keys().map(Vec::len).max().unwrap_or(0).max(256);
        let note = format!("\n[paraph: about {} bytes left out]\n", stream.dropped + 2 * edge as u64);
        [&head[..head.len().saturating_sub(edge)], note.as_bytes(), &tail[edge.min(tail.len())..]].concat()
    }

    fn spans<'a>(&'a self, bytes: &'a [u8]) -> impl Iterator<Item = (usize, usize, Option<&'a str>)> {
        let values = self.forms.iter().flat_map(move |(form, name)| {
            memmem::find_iter(bytes, form).map(move |start| (start, start + form.len(), Some(name.as_str())))
        });
        // No shape is this short, and most outputs are, so most runs never compile the pattern.
        let shapes = (bytes.len() >= 20).then(|| SHAPES.as_ref()).flatten().into_iter();
        let tokens = shapes
            .flat_map(move |shapes| shapes.find_iter(bytes))
            .filter(|token| !token.as_bytes().ends_with(b"EXAMPLE"));
        values.chain(tokens.map(|token| (token.start(), token.end(), None)))
    }
}

/// Puts one mask in the place of each run of overlapping ranges.
fn replace(bytes: &[u8], mut ranges: Vec<Range<usize>>) -> Cow<'_, [u8]> {
    if ranges.is_empty() {
        return Cow::Borrowed(bytes);
    }
    ranges.sort_unstable_by_key(|range| range.start);
    let (mut masked, mut done) = (Vec::with_capacity(bytes.len()), 0);
    for range in ranges {
        if range.start >= done {
            masked.extend_from_slice(&bytes[done..range.start]);
            masked.extend_from_slice(MASK);
        }
        done = done.max(range.end);
    }
    masked.extend_from_slice(&bytes[done..]);
    Cow::Owned(masked)
}

/// What base64 makes of the value at each of the three alignments, less the letters that its neighbours affect.
fn base64_forms(value: &[u8]) -> BTreeSet<String> {
    let mut forms = BTreeSet::new();
    for engine in [STANDARD_NO_PAD, URL_SAFE_NO_PAD] {
        forms.insert(engine.encode(value));
        for (offset, skip) in [(0, 0), (1, 2), (2, 3)] {
            let encoded = engine.encode([&[0; 2][..offset], value].concat());
            let stable = &encoded[skip..(offset + value.len()) * 4 / 3];
            forms.insert(stable.to_owned());
            // Encoders wrap lines, so a long value must be found by its pieces too.
            forms.extend(
                stable
                    .as_bytes()
                    .chunks(20)
                    .filter(|piece| piece.len() == 20 && !value.starts_with(b"-----"))
                    .map(|piece| String::from_utf8_lossy(piece).into_owned()),
            );
        }
    }
    forms.retain(|form| form.len() >= 8);
    forms
}

#[cfg(test)]
mod tests {
    use base64::engine::general_purpose::STANDARD;

    use super::*;

    const VALUE: &str = "dummy/secret+0123456789";

    fn secrets() -> Secrets {
        let mut secrets = Secrets::default();
        assert!(secrets.add("MY_KEY", VALUE));
        secrets
    }

    #[test]
    fn a_value_is_masked_plain_and_in_base64_at_any_alignment() {
        assert_eq!(secrets().mask_text(&format!("a {VALUE} b {VALUE}")), "a *** b ***");
        for prefix in ["", "u", "u:", "me:"] {
            let masked = secrets().mask_text(&STANDARD.encode(format!("{prefix}{VALUE}\n")));
            assert!(masked.contains("***") && masked.len() < 16, "{masked}");
        }
    }

    #[test]
    fn keys_and_tokens_are_known_by_shape_and_prose_about_them_is_not() {
        let header = ["-----BEGIN", "PRIVATE", "KEY-----"].join(" ");
        let key = format!("+{header}\n+{}\n+-----END PRIVATE KEY-----\n", "QUJD".repeat(16));
        assert_eq!(Secrets::default().mask_text(&key), "+***\n");
        assert_eq!(Secrets::default().mask_text(&format!("token=ghp_{}.", "a1".repeat(18))), "token=***.");
        let prose = format!("A key starts with {header} and so on.");
        assert_eq!(Secrets::default().mask_text(&prose), prose);
    }

    #[test]
    fn only_a_secret_that_a_change_adds_counts() {
        let old = format!("key = {VALUE}\n");
        assert_eq!(secrets().introduced(old.as_bytes(), format!("# note\n{old}").as_bytes()), None);
        let found = secrets().introduced(old.as_bytes(), format!("{old}again = {VALUE}\n").as_bytes());
        assert_eq!(found, Some(("the value of MY_KEY".to_owned(), 2)));
    }

    #[test]
    fn half_a_secret_does_not_survive_at_the_cut_of_a_long_stream() {
        let (first, second) = VALUE.split_at(12);
        let filler = "x".repeat(1000);
        let stream =
            Stream { head: format!("{filler}{first}").into(), dropped: 5, tail: format!("{second}{filler}").into() };
        let text = String::from_utf8(secrets().mask_stream(&stream)).unwrap();
        assert!(!text.contains(first) && !text.contains(second), "{text}");
    }
}
