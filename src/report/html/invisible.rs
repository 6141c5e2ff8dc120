//! Makes the characters visible that a browser would not show, or that would hide or reorder other text.

use maud::{Markup, html};

use crate::report::text::hides_text;

/// Gives markup as the file will hold it, with every character replaced that could hide or reorder text.
///
/// The templates use no such character themselves, so one pass over the whole page leaves no value out.
pub fn final_text(markup: &Markup) -> String {
    let mut text = String::with_capacity(markup.0.len());
    for character in markup.0.chars() {
        match character {
            '\r' => {}
            _ if hides_text(character) => text.push(char::REPLACEMENT_CHARACTER),
            _ => text.push(character),
        }
    }
    text
}

/// Writes text with a mark, such as "U+200B" or "CR", in place of each character that cannot be seen.
pub fn revealed(text: &str) -> Markup {
    let mut pieces = Vec::new();
    let mut done = 0;
    for (position, character) in invisible_characters(text) {
        pieces.push((&text[done..position], character));
        done = position + character.len_utf8();
    }
    html! {
        @for (before, character) in pieces {
            (before)
            mark { @if character == '\r' { "CR" } @else { (format!("U+{:04X}", u32::from(character))) } }
        }
        (&text[done..])
    }
}

/// Lists the characters that cannot be seen, or that pass for an ordinary space, with their positions.
pub fn invisible_characters(text: &str) -> impl Iterator<Item = (usize, char)> {
    let mut previous = ' ';
    text.char_indices().filter(move |(_, character)| {
        let previous = std::mem::replace(&mut previous, *character);
        // Emoji and several scripts need a joiner or a selector, and there its effect can be seen.
        let shapes_previous = !previous.is_ascii()
            && (matches!(character, '\u{fe0e}' | '\u{fe0f}') && !is_invisible(previous)
                || matches!(character, '\u{200c}' | '\u{200d}') && (previous == '\u{fe0f}' || !is_invisible(previous)));
        is_invisible(*character) && !shapes_previous
    })
}

/// The ranges are Unicode's default ignorable code points.
fn is_invisible(character: char) -> bool {
    match character {
        ' '..='~' | '\n' | '\t' => false,
        '\u{ad}' | '\u{34f}' | '\u{61c}' | '\u{3164}' | '\u{feff}' | '\u{ffa0}' => true,
        '\u{115f}'..='\u{1160}' | '\u{17b4}'..='\u{17b5}' | '\u{180b}'..='\u{180f}' | '\u{200b}'..='\u{200f}' => true,
        '\u{2060}'..='\u{206f}' | '\u{fe00}'..='\u{fe0f}' | '\u{fff0}'..='\u{fff8}' => true,
        '\u{1bca0}'..='\u{1bca3}' | '\u{1d173}'..='\u{1d17a}' | '\u{e0000}'..='\u{e0fff}' => true,
        _ => character.is_whitespace() || hides_text(character),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_cannot_be_seen_is_marked() {
        assert_eq!(revealed("a\u{200b}<\r").0, "a<mark>U+200B</mark>&lt;<mark>CR</mark>");
        assert_eq!(revealed("a\u{200d}\u{a0}").0, "a<mark>U+200D</mark><mark>U+00A0</mark>");
        let emoji = "é ⚠\u{fe0f} ❤\u{fe0f}\u{200d}🔥";
        assert_eq!(revealed(emoji).0, emoji);
        assert_eq!(revealed("⚠\u{fe0f}\u{fe0f}").0, "⚠\u{fe0f}<mark>U+FE0F</mark>");
    }
}
