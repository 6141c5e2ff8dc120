//! Keeps other people's text from becoming markup, a link or a mention on GitHub.

use crate::report::text::sanitize;

const CUT: &str = "\n\n… (cut short; the evidence has it all)";

/// As plain words on one line, which may be in a table.
pub fn plain(text: &str) -> String {
    let letters: Vec<char> = sanitize(text).chars().collect();
    let is_word = |at: Option<usize>| at.and_then(|at| letters.get(at)).is_some_and(|letter| letter.is_alphanumeric());
    let escape = |(at, letter): (usize, &char)| match letter {
        '\n' | '\t' => " ".to_owned(),
        '&' => "&amp;".to_owned(),
        '<' => "&lt;".to_owned(),
        '>' => "&gt;".to_owned(),
        '_' if is_word(at.checked_sub(1)) && is_word(Some(at + 1)) => "_".to_owned(),
        '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '~' | '$' => format!("\\{letter}"),
        // GitHub finds mentions and references after it has undone escapes. A zero-width space stops it.
        '@' | '#' => format!("{letter}&#8203;"),
        _ => letter.to_string(),
    };
    letters
        .iter()
        .enumerate()
        .map(escape)
        .collect::<String>()
        .replace("://", ":&#8203;//")
        .replace("www.", "www&#8203;.")
}

/// As a name in fixed-width type.
pub fn code(text: &str) -> String {
    let is_simple =
        !text.is_empty() && text.chars().all(|letter| letter.is_alphanumeric() || "-_./:+= ".contains(letter));
    if is_simple { format!("`{text}`") } else { format!("<code>{}</code>", plain(text)) }
}

/// As a block that nothing in it can close.
pub fn fenced(text: &str) -> String {
    let longest = text.split(|letter| letter != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}text\n{}\n{fence}", sanitize(text.trim_end()))
}

/// At most this many bytes, ending with a whole line where there is one.
pub fn cut(text: &str, most: usize) -> String {
    if text.len() <= most {
        return text.to_owned();
    }
    let kept = &text[..text.floor_char_boundary(most.saturating_sub(CUT.len()))];
    format!("{}{CUT}", kept.rsplit_once('\n').map_or(kept, |(lines, _)| lines))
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
