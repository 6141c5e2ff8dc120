//! The forms in which a program may write a secret value: whole, by lines, quoted or encoded.

use std::collections::BTreeSet;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD_NO_PAD, URL_SAFE_NO_PAD};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use super::invisible;

/// A value is masked only if it has this many bytes. Masking a shorter one would garble ordinary text and hide nothing.
pub const SHORTEST: usize = 4;
/// A part or an encoding of a value must have this many bytes, since a shorter one can occur by chance.
const SHORTEST_FRAGMENT: usize = 12;
/// A base64 form must have this many bytes, for the same reason.
const SHORTEST_BASE64: usize = 8;
/// Encoders wrap lines, so a long base64 form is also looked for in pieces of this many bytes.
const BASE64_PIECE: usize = 20;
/// The first and last lines of a PEM file start like this. They are the same for every key, so they are no secret.
const PEM_BOUNDARY: &str = "-----";

/// Lists every form of the value, itself included.
pub fn of(value: &str) -> BTreeSet<Vec<u8>> {
    let mut fragments: Vec<String> =
        value.lines().filter(|line| !line.starts_with(PEM_BOUNDARY)).map(|line| line.trim().to_owned()).collect();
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

/// Lists what base64 makes of the value at all three alignments, less the characters that its neighbours affect.
fn base64_forms(value: &[u8]) -> BTreeSet<String> {
    let is_pem = value.starts_with(PEM_BOUNDARY.as_bytes());
    let mut forms = BTreeSet::new();
    for engine in [STANDARD_NO_PAD, URL_SAFE_NO_PAD] {
        forms.insert(engine.encode(value));
        for bytes_before in 0..3_usize {
            let encoded = engine.encode([&vec![0; bytes_before], value].concat());
            // Three bytes make four characters. Only the characters that hold bits of the value alone are stable.
            let stable = &encoded[(bytes_before * 4).div_ceil(3)..(bytes_before + value.len()) * 4 / 3];
            forms.insert(stable.to_owned());
            if !is_pem {
                for piece in stable.as_bytes().chunks_exact(BASE64_PIECE) {
                    forms.insert(String::from_utf8_lossy(piece).into_owned());
                }
            }
        }
    }
    forms.retain(|form| form.len() >= SHORTEST_BASE64);
    forms
}
