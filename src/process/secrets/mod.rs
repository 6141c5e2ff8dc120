//! Finds and masks secrets: the values that paraph was given, private keys, and tokens of well-known shapes.
//!
//! Every text is searched twice: as it is, and as a reader sees it, without colour codes and control characters.

mod forms;
mod invisible;
mod placeholder;
mod shapes;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::cell::LazyCell;
use std::collections::HashMap;
use std::ops::Range;
use std::sync::OnceLock;

use aho_corasick::{AhoCorasick, AhoCorasickKind, BuildError};
use indexmap::IndexMap;

use self::invisible::Gaps;
pub use self::placeholder::is_placeholder_key;
use super::capture::CapturedOutput;

const MASK: &[u8] = b"***";
/// At least this much is left out on each side of a cut in a stream, which covers a token of a known shape.
const SHORTEST_EDGE: usize = 256;
/// The rest of a secret is awaited for this many bytes, which is more than the longest RSA key has.
const LONGEST_OF_SEVERAL_LINES: usize = 16 << 10;

/// The secret values of a run. It also knows keys and tokens by their shape, even when it has been given no value.
#[derive(Debug, Default)]
pub struct Secrets {
    /// Each form of each value, with the names of the variables that hold it.
    forms: IndexMap<Vec<u8>, Vec<String>>,
    /// The searcher finds all the forms in one pass. It is built for the first search.
    searcher: OnceLock<Result<AhoCorasick, BuildError>>,
}

/// One occurrence of a secret.
#[derive(PartialEq, Eq)]
struct Occurrence {
    range: Range<usize>,
    /// The form's index in `Secrets::forms`, or `None` for a secret that is known only by its shape.
    form: Option<usize>,
}

/// What makes two occurrences the same secret.
#[derive(PartialEq, Eq, Hash)]
enum SecretIdentity {
    Form(usize),
    Token(Vec<u8>),
}

impl Secrets {
    /// Adds a variable's value, unless that is a placeholder for an API key. Returns false if it is too short to mask.
    pub fn add(&mut self, name: &str, value: &str) -> bool {
        let value = value.trim();
        if placeholder::is_placeholder(name, value) {
            return true;
        }
        if value.len() < forms::SHORTEST {
            return false;
        }
        for form in forms::of(value) {
            self.forms.entry(form).or_default().push(name.to_owned());
        }
        self.searcher = OnceLock::new();
        true
    }

    /// Replaces every known value, and everything in the shape of a key or a token, with `***`.
    pub fn mask<'a>(&self, bytes: &'a [u8]) -> Cow<'a, [u8]> {
        replace(bytes, &self.find(bytes))
    }

    /// Replaces only the values that paraph was given, and leaves those of the variables in `granted`.
    pub fn mask_values<'a>(&self, bytes: &'a [u8], granted: &[String]) -> Cow<'a, [u8]> {
        let mut hidden = self.find(bytes);
        hidden.retain(|found| found.form.is_some() && !self.names(found).iter().any(|name| granted.contains(name)));
        replace(bytes, &hidden)
    }

    /// Finds where the values that paraph was given occur, in any of their forms. The ranges may overlap.
    pub fn value_ranges(&self, bytes: &[u8]) -> Vec<Range<usize>> {
        self.find(bytes).into_iter().filter(|found| found.form.is_some()).map(|found| found.range).collect()
    }

    /// Finds where any secret occurs, whether it was given or has a known shape. The ranges may overlap.
    pub fn ranges(&self, bytes: &[u8]) -> Vec<Range<usize>> {
        self.find(bytes).into_iter().map(|found| found.range).collect()
    }

    pub fn occur_in(&self, bytes: &[u8]) -> bool {
        !self.find(bytes).is_empty()
    }

    pub fn mask_text(&self, text: &str) -> String {
        String::from_utf8_lossy(&self.mask(text.as_bytes())).into_owned()
    }

    /// Tells whether a text that ends with a line break may end inside a secret of several lines. If not, it can be
    /// masked and shown without waiting for what follows.
    pub fn may_go_on_after(&self, lines: &[u8]) -> bool {
        let lines = &lines[lines.len().saturating_sub(LONGEST_OF_SEVERAL_LINES)..];
        let visible = invisible::remove(lines);
        let lines = visible.as_deref().unwrap_or(lines);
        let ends_inside =
            |form: &Vec<u8>| memchr::memchr_iter(b'\n', form).any(|line_end| lines.ends_with(&form[..=line_end]));
        shapes::has_open_key(lines) || self.forms.keys().any(ends_inside)
    }

    /// Finds the first secret that `new` holds and `old` does not, and returns its description and its line number.
    pub fn introduced(&self, old: &[u8], new: &[u8]) -> Option<(String, u32)> {
        let mut in_new = self.find(new);
        if in_new.is_empty() {
            return None;
        }
        // A value that has a token's shape too is to be called by its name, so values come first.
        in_new.sort_by_key(|found| found.form.is_none());
        let mut in_old: HashMap<SecretIdentity, usize> = HashMap::new();
        for found in self.find(old) {
            *in_old.entry(found.identity(old)).or_default() += 1;
        }
        for found in in_new {
            match in_old.get_mut(&found.identity(new)) {
                Some(count) if *count > 0 => *count -= 1,
                _ => {
                    let line = 1 + memchr::memchr_iter(b'\n', &new[..found.range.start]).count();
                    return Some((self.describe(&found), line as u32));
                }
            }
        }
        None
    }

    /// Masks the two ends of a stream and joins them.
    ///
    /// A secret may have been cut in two where the middle was dropped, so the bytes next to the cut are left out too.
    pub(super) fn mask_stream(&self, stream: &CapturedOutput) -> Vec<u8> {
        let head = self.mask(&stream.head);
        if stream.dropped == 0 {
            return head.into_owned();
        }
        let tail = self.mask(&stream.tail);
        // An edge is counted in visible bytes, since colour codes can make a secret many times as long.
        let edge = self.forms.keys().map(Vec::len).fold(SHORTEST_EDGE, usize::max);
        let head_gaps = Gaps::of(&head);
        let head_end = head_gaps.origin((head.len() - head_gaps.removed()).saturating_sub(edge));
        let tail_start = Gaps::of(&tail).origin(edge).min(tail.len());

        let left_out = stream.dropped + (head.len() - head_end + tail_start) as u64;
        let note = format!("\n[paraph: about {left_out} bytes left out]\n");
        [&head[..head_end], note.as_bytes(), &tail[tail_start..]].concat()
    }

    /// Finds every secret in the text, ordered by where it starts.
    fn find(&self, text: &[u8]) -> Vec<Occurrence> {
        let mut all = self.find_values(text);
        for range in shapes::find(text) {
            if shapes::starts_word(text, range.start) {
                all.push(Occurrence { range, form: None });
            }
        }

        if let Some(visible) = invisible::remove(text) {
            // Binary files have very many gaps and rarely a secret, so the gaps are listed only when one is found.
            let gaps = LazyCell::new(|| Gaps::of(text));
            for found in self.find_values(&visible) {
                all.push(Occurrence { range: gaps.origins(found.range), ..found });
            }
            for range in shapes::find(&visible) {
                if shapes::starts_word(&visible, range.start) || gaps.has_one_before(range.start) {
                    all.push(Occurrence { range: gaps.origins(range), form: None });
                }
            }
        }
        all.sort_unstable_by_key(|found| (found.range.start, found.range.end, found.form));
        all.dedup();
        all
    }

    /// Finds every occurrence of a known form. Different forms may overlap, and occurrences of the same one do not.
    fn find_values(&self, text: &[u8]) -> Vec<Occurrence> {
        if self.forms.is_empty() || text.is_empty() {
            return Vec::new();
        }
        // The faster kind of searcher needs hundreds of bytes for each byte of a form.
        let build = || AhoCorasick::builder().kind(Some(AhoCorasickKind::ContiguousNFA)).build(self.forms.keys());
        let Ok(searcher) = self.searcher.get_or_init(build) else {
            // There are too many secrets to search for, so no part of the text can be called free of them.
            return vec![Occurrence { range: 0..text.len(), form: Some(0) }];
        };
        let mut all = Vec::new();
        let mut last_ends = HashMap::new();
        for occurrence in searcher.find_overlapping_iter(text) {
            let last_end = last_ends.entry(occurrence.pattern()).or_insert(0);
            if occurrence.start() >= *last_end {
                *last_end = occurrence.end();
                all.push(Occurrence { range: occurrence.range(), form: Some(occurrence.pattern().as_usize()) });
            }
        }
        all
    }

    /// Returns the variables that hold what was found. A secret that is known only by its shape has none.
    fn names(&self, found: &Occurrence) -> &[String] {
        match found.form {
            Some(form) => &self.forms[form],
            None => &[],
        }
    }

    fn describe(&self, found: &Occurrence) -> String {
        match self.names(found).last() {
            Some(name) => format!("the value of {name}"),
            None => "a private key or an access token".to_owned(),
        }
    }
}

impl Occurrence {
    fn identity(&self, text: &[u8]) -> SecretIdentity {
        let written = &text[self.range.clone()];
        match self.form {
            Some(form) => SecretIdentity::Form(form),
            None => SecretIdentity::Token(invisible::remove(written).unwrap_or_else(|| written.to_vec())),
        }
    }
}

/// Puts one mask in the place of each run of overlapping secrets, which are ordered by where they start.
fn replace<'a>(bytes: &'a [u8], secrets: &[Occurrence]) -> Cow<'a, [u8]> {
    if secrets.is_empty() {
        return Cow::Borrowed(bytes);
    }
    let mut masked = Vec::with_capacity(bytes.len());
    let mut done = 0;
    for Occurrence { range, .. } in secrets {
        if range.start >= done {
            masked.extend_from_slice(&bytes[done..range.start]);
            masked.extend_from_slice(MASK);
        }
        done = done.max(range.end);
    }
    masked.extend_from_slice(&bytes[done..]);
    Cow::Owned(masked)
}
