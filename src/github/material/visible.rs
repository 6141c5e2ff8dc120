//! Keeps of a text on GitHub only what its readers see, so that nobody can address a model behind their backs.

use std::sync::LazyLock;

use pulldown_cmark::{Event, LinkType, Options, Parser, Tag, TagEnd};
use regex::Regex;

/// An HTML comment, which may be unclosed.
static COMMENT: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?s)<!--.*?(?:-->|$)").expect("this is a valid pattern"));
static DRAWN_AS_NOTHING: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\r|\p{Default_Ignorable_Code_Point}").expect("this is a valid pattern"));
/// An element whose content GitHub drops, or any tag with its attributes.
static HTML_MARKUP: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r#"(?is)<(?:script|style)\b.*?(?:</(?:script|style)>|$)|<[a-z/!?](?:"[^"]*"|'[^']*'|[^>])*(?:>|$)"#;
    Regex::new(pattern).expect("this is a valid pattern")
});

/// Takes the invisible characters out of a text that is not Markdown, such as a title.
pub fn without_invisible(text: &str) -> String {
    DRAWN_AS_NOTHING.replace_all(text, "").into_owned()
}

/// Takes HTML comments and invisible characters out of a request. The rest, and all code, stays as it was typed.
pub fn without_comments(markdown: &str) -> String {
    let (mut kept, mut done) = (String::new(), 0);
    for (event, range) in Parser::new(markdown).into_offset_iter() {
        if matches!(event, Event::Start(Tag::HtmlBlock) | Event::InlineHtml(_)) && range.start >= done {
            kept += &markdown[done..range.start];
            kept += &COMMENT.replace_all(&markdown[range.clone()], "");
            done = range.end;
        }
    }
    without_invisible(&(kept + &markdown[done..]))
}

/// Drops comments, tags and their attributes, the descriptions of images, the titles of links, definitions that are
/// not shown, and invisible characters. Code stays whole, since all of it is shown.
pub fn visible(markdown: &str) -> String {
    let mut kept = String::new();
    // Everything before this offset has been kept or dropped.
    let mut done = 0;
    let mut addresses = Vec::new();
    for (event, range) in
        Parser::new_ext(markdown, Options::ENABLE_TABLES | Options::ENABLE_FOOTNOTES).into_offset_iter()
    {
        if range.end <= done && !matches!(event, Event::End(TagEnd::Link)) {
            continue;
        }
        let shown = match event {
            Event::Text(text) => text.to_string(),
            Event::Code(_) => markdown[range.clone()].to_owned(),
            Event::Start(Tag::HtmlBlock) => {
                HTML_MARKUP.replace_all(&COMMENT.replace_all(&markdown[range.clone()], ""), "").into_owned()
            }
            Event::Start(Tag::Image { .. }) => "(an image)".to_owned(),
            Event::Start(Tag::FootnoteDefinition(_)) | Event::InlineHtml(_) => String::new(),
            Event::Start(Tag::Link { link_type, dest_url, .. }) => {
                let is_bare = matches!(link_type, LinkType::Autolink | LinkType::Email);
                addresses.push((kept.len(), if is_bare { None } else { Some(dest_url) }));
                continue;
            }
            Event::End(TagEnd::Link) => match addresses.pop() {
                // A link with no text shows nothing, not even its address.
                Some((start, Some(address))) if kept.len() > start => {
                    done = range.end;
                    kept += &format!("]({})", address.replace(' ', "%20"));
                    continue;
                }
                _ => continue,
            },
            _ => continue,
        };
        kept += &markup(&markdown[done.min(range.start)..range.start]);
        kept += &shown;
        done = range.end;
    }
    kept += &markup(&markdown[done..]);
    without_invisible(&kept).trim().to_owned()
}

/// Filters what lies between two pieces of text. Bullets and stars stay. Words there are not shown, so they go,
/// except the one that makes a block of code a suggested change.
fn markup(between: &str) -> String {
    let kept = between.split_inclusive('\n').map(|line| {
        match line.replace("```suggestion", "").contains(char::is_alphabetic) {
            true => line.replace(|character| !"`~\n".contains(character), ""),
            false => line.to_owned(),
        }
    });
    kept.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_a_reader_sees_is_kept_as_it_was_written() {
        let text = "## Steps\n\n1. Open `__init__.py`, __init__ or [this](https://x.test/a).\n- [ ] a*b*c <https://x.test>\n\n\
            ```\n<!-- shown --> Vec<u8>\n```\n\n| a | b |\n|---|---|\n| 1 | 2 |";
        assert_eq!(visible(&text.replace('\n', "\r\n")), text);
        assert_eq!(visible("```suggestion\r\n```"), "```suggestion\n```");
        assert_eq!(without_comments("drop `<!--` and <div><!-- X -->\n\n<!-- X"), "drop `<!--` and <div>\n\n");
        assert_eq!(visible("<details><summary>Log</summary>\n\nline one\n</details>"), "Log\n\nline one");
    }

    #[test]
    fn what_a_reader_cannot_see_is_dropped() {
        let hiding_places = [
            "<!-- X -->",
            "a <!-- X\nX --> b",
            "<!-- never closed\n\nX",
            "> <!--\n> X\n> -->",
            "![X](http://i.test 'X')",
            "[a](http://l.test \"X\")",
            "[](X)",
            "[a][X]\n\n[X]: http://l.test",
            "[//]: # (X)",
            "[a]: b\n[a]: X",
            "- [//]: # (X)",
            "<img alt=\"> X\">",
            "a <span title='X'>b</span>",
            "<div\nX>",
            "<style>X</style>",
            "<?X?>",
            "[^1]: X",
            "```sh X\na\n```",
            "| a |\n|-|\n| b | X |",
            "[![X](i)](l)",
        ];
        for hidden in hiding_places {
            let kept = visible(&format!("before\n\n{hidden}"));
            assert!(kept.starts_with("before") && !kept.contains('X'), "{hidden:?} gave {kept:?}");
        }
        assert_eq!(visible("a\u{200b}b\u{e0058}c&#x202e;`d\u{feff}`"), "abc`d`");
    }
}
