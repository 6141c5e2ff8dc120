//! Text for a terminal or a runner's log: lines with a word in the margin, errors and JSON, all safe to print.

use std::env;
use std::io::IsTerminal;

use paraph_verify::account::Mood;

use crate::hint::describe;

/// The width of the margin, in which a line's word is aligned to the right.
pub const MARGIN: usize = 11;

/// Tells whether a stream gets colour. A console of Windows is first asked to obey escape sequences.
pub fn has_colour(stream: &impl IsTerminal) -> bool {
    stream.is_terminal()
        && !anstyle_query::no_color()
        && !is_dumb_terminal()
        && anstyle_query::windows::enable_ansi_colors() != Some(false)
}

/// Tells whether `TERM` says that the terminal knows no escape sequences.
pub fn is_dumb_terminal() -> bool {
    env::var_os("TERM").is_some_and(|term| term == "dumb")
}

/// Gives text the colour of a mood, if there is to be colour.
pub fn paint(colour: bool, mood: Mood, text: &str) -> String {
    if !colour {
        return text.to_owned();
    }
    let code = match mood {
        Mood::Good => "1;32",
        Mood::Bad => "1;31",
        Mood::Careful => "1;33",
        _ => "2",
    };
    format!("\x1b[{code}m{text}\x1b[0m")
}

/// Writes a word in the margin and a text beside it. The text is sanitized, and may have several lines.
pub fn line(colour: bool, mood: Mood, word: &str, text: &str) -> String {
    let word = paint(colour, mood, &format!("{word:>MARGIN$}"));
    let text = sanitize(text).replace('\n', &format!("\n{:MARGIN$} ", ""));
    format!("{word} {text}\n")
}

/// Writes an error with its hint.
pub fn error_text(colour: bool, error: &anyhow::Error) -> String {
    format!("{}: {}\n", paint(colour, Mood::Bad, "error"), sanitize(&describe(error)))
}

/// Writes one JSON document.
pub fn json_text(document: &impl serde::Serialize) -> serde_json::Result<String> {
    // A GitHub runner would take `##[` for a command even inside a JSON string.
    Ok(serde_json::to_string_pretty(document)?.replace("##[", r"##\u005b") + "\n")
}

/// Makes text safe for a terminal and for the log of a GitHub runner.
///
/// A runner takes `::` at the start of a line, and `##[` anywhere, as a command, so a space is put inside each.
pub fn sanitize(text: &str) -> String {
    let printable: String = text.chars().map(printable).collect();
    let mut safe = String::with_capacity(printable.len());
    for line in printable.replace("##[", "## [").split_inclusive('\n') {
        if line.trim_start().starts_with("::") {
            safe += &line.replacen("::", ": :", 1);
        } else {
            safe += line;
        }
    }
    safe
}

/// Replaces a character that could start a new line unseen, or hide or reorder text.
fn printable(character: char) -> char {
    match character {
        '\r' | '\u{85}' | '\u{2028}' | '\u{2029}' => ' ',
        _ if hides_text(character) => char::REPLACEMENT_CHARACTER,
        _ => character,
    }
}

/// Tells whether a character can hide or reorder text. Control characters and bidirectional overrides can.
pub fn hides_text(character: char) -> bool {
    match character {
        '\n' | '\t' => false,
        '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => true,
        _ => character.is_control(),
    }
}
