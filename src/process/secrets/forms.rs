//! The forms in which a program may write a secret value: whole, by lines, quoted or encoded.

use std::collections::BTreeSet;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD_NO_PAD, URL_SAFE_NO_PAD};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use super::invisible;

/// Masking anything shorter would shred ordinary text and hide nothing.
pub const SHORTEST: usize = 4;
/// For parts and encodings of a value, which can occur by chance.
const SHORTEST_FRAGMENT: usize = 12;

/// Every form of the value, itself included.
pub fn of(value: &str) -> BTreeSet<Vec<u8>> {
    let mut fragments: Vec<String> =
        value.lines().filter(|line| !line.starts_with("-----")).map(|line| line.trim().to_owned()).collect();
    let quoted = serde_json::Value::from(value).to_string();
    fragments.push(quoted[1..quoted.len() - 1].to_owned());
    fragments.push(hex::encode(value));
    fragments.push(utf8_percent_encode(value, NON_ALPHANUMERIC).to_string());
    fragments.push(value.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;"));
    fragments.retain(|fragment| fragment.len() >= SHORTEST_FRAGMENT);

    let mut forms = BTreeSet::new();
    for form in fragments.into_iter().chain(base64_forms(value.as_bytes())).chain([value.to_owned()]) {
        // Text is also searched without its invisible parts, and a value may hold what looks like one, such as `\b`.
        if let Some(visible) = invisible::remove(form.as_bytes())
            && visible.len() >= SHORTEST
        {
            forms.insert(visible);
        }
        forms.insert(form.into_bytes());
    }
    forms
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
