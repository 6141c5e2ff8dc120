//! The parts of a text that a terminal does not show or that a view removes: escape sequences and control characters.
//!
//! A secret with such a part inside it is whole again for the reader, so secrets are also looked for without them.
//! Line breaks and tabs are visible, since every view keeps them or puts a space in their place.

use std::ops::{Range, RangeInclusive};

const BELL: u32 = 0x07;
const BACKSPACE: u32 = 0x08;
const FORM_FEED: u32 = 0x0c;
const CARRIAGE_RETURN: u32 = 0x0d;
const ESCAPE: u32 = 0x1b;

/// A way to write a character by its number, in text that cannot hold the character itself.
struct Spelling {
    prefix: &'static str,
    radix: u32,
    digits: RangeInclusive<usize>,
    suffix: &'static str,
}

const SPELLINGS: [Spelling; 10] = [
    // XML writes a character in these ways.
    Spelling { prefix: "&#x", radix: 16, digits: 1..=4, suffix: ";" },
    Spelling { prefix: "&#", radix: 10, digits: 1..=5, suffix: ";" },
    // These are from XML that was escaped once more, and from Surefire's reports.
    Spelling { prefix: "&amp;#x", radix: 16, digits: 1..=4, suffix: ";" },
    Spelling { prefix: "&amp;#", radix: 10, digits: 1..=5, suffix: ";" },
    Spelling { prefix: "&amp#", radix: 10, digits: 1..=5, suffix: ";" },
    // This is from pytest's reports.
    Spelling { prefix: "#x", radix: 16, digits: 2..=2, suffix: "" },
    // These are from JSON, and from strings as Rust, Python and C print them.
    Spelling { prefix: r"\u", radix: 16, digits: 4..=4, suffix: "" },
    Spelling { prefix: r"\u{", radix: 16, digits: 1..=4, suffix: "}" },
    Spelling { prefix: r"\x", radix: 16, digits: 2..=2, suffix: "" },
    Spelling { prefix: r"\0", radix: 8, digits: 2..=2, suffix: "" },
];

/// A character's number, and how many bytes it takes as it is written.
struct WrittenCharacter {
    code: u32,
    length: usize,
}

/// Returns the text without its invisible parts, or `None` if it has none.
pub fn remove(text: &[u8]) -> Option<Vec<u8>> {
    let mut visible = Vec::new();
    let mut done = 0;
    for part in parts(text) {
        visible.extend_from_slice(&text[done..part.start]);
        done = part.end;
    }
    if done == 0 {
        return None;
    }
    visible.extend_from_slice(&text[done..]);
    Some(visible)
}

/// The places where [`remove`] takes something out of a text. They map an offset in the result to the original.
pub struct Gaps(Vec<Gap>);

struct Gap {
    /// The offset of the next visible byte, among the visible ones.
    before: usize,
    /// The number of bytes that were removed up to there, this gap included.
    removed: usize,
}

impl Gaps {
    pub fn of(text: &[u8]) -> Self {
        let mut gaps = Vec::new();
        let mut removed = 0;
        for part in parts(text) {
            removed += part.len();
            gaps.push(Gap { before: part.end - removed, removed });
        }
        Self(gaps)
    }

    /// Returns how many bytes are removed in all.
    pub fn removed(&self) -> usize {
        self.0.last().map_or(0, |gap| gap.removed)
    }

    /// Tells whether something was removed just before this visible byte.
    pub fn has_one_before(&self, offset: usize) -> bool {
        self.0.binary_search_by_key(&offset, |gap| gap.before).is_ok()
    }

    /// Returns where this visible byte is in the original.
    pub fn origin(&self, offset: usize) -> usize {
        let earlier = &self.0[..self.0.partition_point(|gap| gap.before <= offset)];
        offset + earlier.last().map_or(0, |gap| gap.removed)
    }

    /// Returns the part of the original from the first of these visible bytes to the last. The range must not be empty.
    pub fn origins(&self, range: Range<usize>) -> Range<usize> {
        self.origin(range.start)..self.origin(range.end - 1) + 1
    }
}

/// Lists every invisible part of the text, in order.
fn parts(text: &[u8]) -> impl Iterator<Item = Range<usize>> {
    let mut next = 0;
    std::iter::from_fn(move || {
        let (start, character) = next_character(text, next)?;
        next = start + character.length;
        if character.code == ESCAPE {
            next += sequence_length(&text[next..]).unwrap_or(0);
        }
        Some(start..next)
    })
}

/// Returns the length of the sequence that follows an escape character, if a whole one does.
fn sequence_length(text: &[u8]) -> Option<usize> {
    match text {
        // A control sequence (CSI), such as a colour, has parameters and then one final byte.
        [b'[', rest @ ..] => {
            let parameters = rest.iter().position(|byte| !matches!(byte, b' '..=b'?'))?;
            matches!(rest[parameters], b'@'..=b'~').then_some(parameters + 2)
        }
        // An operating system command (OSC), such as a link, runs up to a terminator. Looking no further than the next
        // invisible character keeps the scan linear.
        [b']', ..] => {
            let (start, terminator) = next_character(text, 0)?;
            let end = start + terminator.length;
            match (terminator.code, &text[end..]) {
                (BELL, _) => Some(end),
                // JSON doubles the backslash, as it escapes the character before it.
                (ESCAPE, [b'\\', b'\\', ..]) if text[start] == b'\\' => Some(end + 2),
                (ESCAPE, [b'\\', ..]) => Some(end + 1),
                _ => None,
            }
        }
        // This sequence chooses a character set, and is part of `tput sgr0`.
        [b'(' | b')', b'0' | b'A' | b'B', ..] => Some(2),
        _ => None,
    }
}

/// Finds the first invisible character at or after an offset, and where it starts.
fn next_character(text: &[u8], mut offset: usize) -> Option<(usize, WrittenCharacter)> {
    while offset < text.len() {
        let character = match text[offset] {
            b'&' | b'#' => spelled(&text[offset..]),
            b'\\' => after_backslash(&text[offset..]),
            // These are ordinary ASCII, and bytes that cannot start a character.
            b' '..=b'~' | 0x80..=0xc1 => None,
            _ => raw(&text[offset..]),
        };
        if let Some(character) = character
            && is_invisible(character.code)
        {
            return Some((offset, character));
        }
        offset += 1;
    }
    None
}

/// Reads a character that is written as itself, in UTF-8.
fn raw(text: &[u8]) -> Option<WrittenCharacter> {
    // No invisible character takes more than three bytes.
    let character = text[..text.len().min(3)].utf8_chunks().next()?.valid().chars().next()?;
    Some(WrittenCharacter { code: character.into(), length: character.len_utf8() })
}

/// Reads a backslash escape. The backslash is doubled where such text has been put into JSON.
fn after_backslash(text: &[u8]) -> Option<WrittenCharacter> {
    let doubled = usize::from(text.starts_with(br"\\"));
    let character = match &text[doubled..] {
        [_, b'b', ..] => WrittenCharacter { code: BACKSPACE, length: 2 },
        [_, b'f', ..] => WrittenCharacter { code: FORM_FEED, length: 2 },
        [_, b'r', ..] => WrittenCharacter { code: CARRIAGE_RETURN, length: 2 },
        other => spelled(other)?,
    };
    Some(WrittenCharacter { length: doubled + character.length, ..character })
}

/// Reads a character that is written by its number, in one of the [`SPELLINGS`].
fn spelled(text: &[u8]) -> Option<WrittenCharacter> {
    SPELLINGS.iter().find_map(|spelling| {
        let rest = text.strip_prefix(spelling.prefix.as_bytes())?;
        let mut code = 0;
        let mut digits = 0;
        for byte in rest.iter().take(*spelling.digits.end()) {
            let Some(digit) = char::from(*byte).to_digit(spelling.radix) else { break };
            code = code * spelling.radix + digit;
            digits += 1;
        }
        let is_whole = spelling.digits.contains(&digits) && rest[digits..].starts_with(spelling.suffix.as_bytes());
        is_whole.then(|| WrittenCharacter { code, length: spelling.prefix.len() + digits + spelling.suffix.len() })
    })
}

fn is_invisible(code: u32) -> bool {
    let is_control = matches!(code, 0x00..=0x08 | 0x0b..=0x1f | 0x7f..=0x9f);
    let has_no_width = matches!(code, 0xad | 0x200b..=0x200f | 0x202a..=0x202e | 0x2060..=0x2069 | 0xfeff);
    let is_forbidden_in_xml = matches!(code, 0xfffe | 0xffff);
    is_control || has_no_width || is_forbidden_in_xml
}
