//! Makes a report's text fit to parse, and makes pieces of it fit to show.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::base::{first_bytes, last_bytes};
use crate::process::{Secrets, without_colour};

const LONGEST_MESSAGE: usize = 2000;
const END_OF_A_LONG_MESSAGE: usize = 700;

/// Colour codes, and the characters that XML forbids. Runners copy both from a test's output.
static UNWANTED: LazyLock<Regex> = LazyLock::new(|| {
    let colour = r"(?:\x1b|&#27;|&#x1[bB];)(?:\[[0-9;?]*[A-Za-z])?";
    Regex::new(&format!(r"{colour}|[\x00-\x08\x0b\x0c\x0e-\x1f\x{{fffe}}\x{{ffff}}]")).expect("the pattern is valid")
});

/// An ampersand, with the reference that it starts, if any. Comments and CDATA are matched whole, since an ampersand
/// in them is plain text.
static XML_AMPERSAND: LazyLock<Regex> = LazyLock::new(|| {
    let forms = [
        r"(?s)<!\[CDATA\[.*?\]\]>|<!--.*?-->",
        "&(?:amp|lt|gt|quot|apos);",
        "&#x(?<hexadecimal>[[:xdigit:]]+);",
        "&#(?<decimal>[0-9]+);",
        "&",
    ];
    Regex::new(&forms.join("|")).expect("the pattern is valid")
});

/// An escaped backslash, a whole surrogate pair, or half of a pair, which is the only group.
static JSON_SURROGATE: LazyLock<Regex> = LazyLock::new(|| {
    let whole = r"\\u[dD][89abAB][[:xdigit:]]{2}\\u[dD][c-fC-F][[:xdigit:]]{2}";
    Regex::new(&format!(r"\\\\|{whole}|(\\u[dD][89a-fA-F][[:xdigit:]]{{2}})")).expect("the pattern is valid")
});

/// Removes colour codes and control characters from a report.
///
/// Secrets stay, since masking a common word could change what the report says. The exception is a secret from which
/// a piece is removed here, because nothing would recognise the rest of it later.
pub fn cleaned(text: &str, secrets: &Secrets) -> String {
    let mut cuts: Vec<_> = UNWANTED.find_iter(text).map(|found| (found.range(), "")).collect();
    if !cuts.is_empty() || text.contains('\r') {
        let mut damaged = secrets.value_ranges(text.as_bytes());
        damaged.retain(|secret| {
            let next = cuts.partition_point(|(cut, _)| cut.end <= secret.start);
            // An XML parser turns a carriage return into a space or a line break.
            let has_return = text.as_bytes()[secret.clone()].contains(&b'\r');
            has_return || cuts.get(next).is_some_and(|(cut, _)| cut.start < secret.end)
        });
        cuts.extend(damaged.into_iter().map(|secret| (secret, "***")));
        cuts.sort_by_key(|(cut, _)| cut.start);
    }
    let mut result = String::with_capacity(text.len());
    let mut done = text.len() - text.trim_start_matches(is_padding).len();
    for (cut, replacement) in cuts {
        result += text.get(done..cut.start).unwrap_or_default();
        result += replacement;
        done = done.max(cut.end);
    }
    result + text.get(done..).unwrap_or_default()
}

fn is_padding(character: char) -> bool {
    character == '\u{feff}' || character.is_whitespace()
}

/// Escapes each ampersand that starts no reference which XML allows, so that `a & b`, `&nbsp;` and `&#0;` read as
/// they were written.
pub fn lenient_xml(text: &str) -> Cow<'_, str> {
    XML_AMPERSAND.replace_all(text, |found: &Captures| {
        let is_allowed = if let Some(digits) = found.name("hexadecimal") {
            u32::from_str_radix(digits.as_str(), 16).is_ok_and(is_xml_character)
        } else if let Some(digits) = found.name("decimal") {
            digits.as_str().parse().is_ok_and(is_xml_character)
        } else {
            &found[0] != "&"
        };
        if is_allowed { found[0].to_owned() } else { found[0].replacen('&', "&amp;", 1) }
    })
}

fn is_xml_character(code: u32) -> bool {
    matches!(code, 0x9 | 0xa | 0xd | 0x20..=0xd7ff | 0xe000..=0xfffd | 0x10000..=0x10ffff)
}

/// Mends what JSON forbids inside a string: half of a surrogate pair, and a tab or a line break that is not escaped.
pub fn lenient_json(text: &str) -> String {
    let text = JSON_SURROGATE.replace_all(text, |escape: &Captures| match escape.get(1) {
        Some(_) => char::REPLACEMENT_CHARACTER.to_string(),
        None => escape[0].to_owned(),
    });
    let mut result = String::with_capacity(text.len());
    let mut in_string = false;
    let mut is_escaped = false;
    for character in text.chars() {
        match character {
            '\t' | '\n' | '\r' if in_string => result.extend(character.escape_default()),
            _ => result.push(character),
        }
        if character == '"' && !is_escaped {
            in_string = !in_string;
        }
        is_escaped = character == '\\' && !is_escaped;
    }
    result
}

/// Gives a piece of a report as people may see it.
pub fn shown(text: &str, secrets: &Secrets) -> String {
    shortened(&masked(text, secrets))
}

/// Masks a text before anything is taken out of it, and again once the colour codes are gone, since those can split a
/// secret.
pub fn masked(text: &str, secrets: &Secrets) -> String {
    let masked = secrets.mask_text(text);
    match without_colour(&masked) {
        Cow::Borrowed(_) => masked,
        Cow::Owned(plain) => secrets.mask_text(&plain),
    }
}

/// Cuts the middle out of a long message. Its end stays, because a Python traceback has the error there.
pub fn shortened(message: &str) -> String {
    let message = message.trim();
    if message.len() <= LONGEST_MESSAGE {
        return message.to_owned();
    }
    let start = first_bytes(message, LONGEST_MESSAGE - END_OF_A_LONG_MESSAGE);
    let end = last_bytes(message, END_OF_A_LONG_MESSAGE);
    format!("{start}…\n{}", end.split_once('\n').map_or(end, |(_, whole_lines)| whole_lines))
}
