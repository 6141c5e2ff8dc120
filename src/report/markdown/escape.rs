//! Keeps other people's text from becoming markup, a link or a mention on GitHub.

use crate::base::first_bytes;
use crate::report::commit_message::without_closing_words;
use crate::report::text::sanitize;

/// This ends a text that was too long for GitHub.
const CUT: &str = "\n\n… (cut short; the evidence has it all)";
/// GitHub finds mentions, references and links after it has undone escapes. A zero-width space stops it.
const ZERO_WIDTH_SPACE: &str = "&#8203;";
const SHORTEST_FENCE: usize = 3;

/// Writes text as plain words on one line, which may be in a table.
pub fn plain(text: &str) -> String {
    let characters: Vec<char> = sanitize(text).chars().collect();
    let is_alphanumeric_at = |index: usize| characters.get(index).is_some_and(|found| found.is_alphanumeric());
    let is_digit_at = |index: usize| characters.get(index).is_some_and(char::is_ascii_digit);
    let mut escaped = String::new();
    for (index, &character) in characters.iter().enumerate() {
        match character {
            '\n' | '\t' => escaped.push(' '),
            '&' => escaped += "&amp;",
            '<' => escaped += "&lt;",
            '>' => escaped += "&gt;",
            // An underscore inside a word cannot start or end emphasis.
            '_' if index > 0 && is_alphanumeric_at(index - 1) && is_alphanumeric_at(index + 1) => escaped.push('_'),
            '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '~' | '$' => escaped += &format!("\\{character}"),
            '@' | '#' => escaped += &format!("{character}{ZERO_WIDTH_SPACE}"),
            '-' if index >= 2
                && matches!(characters[index - 2..index], ['g' | 'G', 'h' | 'H'])
                && is_digit_at(index + 1) =>
            {
                escaped += &format!("-{ZERO_WIDTH_SPACE}");
            }
            _ => escaped.push(character),
        }
    }
    escaped.replace("://", &format!(":{ZERO_WIDTH_SPACE}//")).replace("www.", &format!("www{ZERO_WIDTH_SPACE}."))
}

/// Writes one of paraph's messages, in which backticks stand around names.
pub fn message(text: &str) -> String {
    if text.matches('`').count() % 2 == 1 || text.contains("``") {
        return plain(text);
    }
    let parts = text.split('`').enumerate();
    parts.map(|(index, part)| if index % 2 == 0 { plain(part) } else { code(part) }).collect()
}

/// Writes text as a name in fixed-width type.
pub fn code(text: &str) -> String {
    let needs_no_escape = |character: char| character.is_alphanumeric() || "-_./:+=(), ".contains(character);
    if !text.is_empty() && text.chars().all(needs_no_escape) && without_closing_words(text) == text {
        format!("`{text}`")
    } else {
        format!("<code>{}</code>", plain(text))
    }
}

/// Writes text as a block that nothing in it can close.
pub fn fenced(text: &str) -> String {
    fenced_as("text", text)
}

/// Does the same for code in a language that GitHub is to colour.
pub(super) fn fenced_as(language: &str, text: &str) -> String {
    let most_backticks = text.split(|character| character != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(SHORTEST_FENCE.max(most_backticks + 1));
    format!("{fence}{language}\n{}\n{fence}", sanitize(text.trim_end()))
}

/// Shortens Markdown to at most `most` bytes, at the end of a line where there is one, and says that it did.
pub fn cut(text: &str, most: usize) -> String {
    if text.len() <= most {
        return text.to_owned();
    }
    let start = first_bytes(text, most.saturating_sub(CUT.len()));
    let whole_lines = start.rsplit_once('\n').map_or(start, |(lines, _)| lines);
    format!("{whole_lines}{CUT}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn markup_mentions_and_links_stay_words() {
        assert_eq!(
            plain("<b>|[a](http://x) @all\n_test_one_"),
            r"&lt;b&gt;\|\[a\](http:&#8203;//x) @&#8203;all \_test_one\_"
        );
        assert_eq!(fenced("a\n````\nb"), "`````text\na\n````\nb\n`````");
    }

    #[test]
    fn text_is_cut_by_bytes() {
        let short = cut(&"é".repeat(100), 101);
        assert!(short.len() <= 101 && short.starts_with('é') && short.ends_with(CUT));
    }
}
