//! Shows an agent's Markdown as a quotation that keeps its lists, tables and code, and can do nothing.
//!
//! The text is parsed and written afresh, so only what this file writes is markup. It writes no link, image or HTML of
//! the agent's, and every word goes through [`plain`].

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TextMergeStream};

use super::escape::{code, cut, fenced_as, plain};
use crate::base::first_bytes;
use crate::report::commit_message::without_closing_words;

/// The most bytes of one quotation. Three of them fit in a comment.
const MOST_BYTES: usize = 18_000;
/// Lists and quotations that lie deeper than this are not indented any further.
const DEEPEST: usize = 8;
/// Code in these languages keeps its colours. GitHub draws some others, such as Mermaid, which can load images.
const LANGUAGES: [&str; 22] = [
    "bash",
    "c",
    "cpp",
    "csharp",
    "css",
    "diff",
    "go",
    "html",
    "java",
    "javascript",
    "js",
    "json",
    "kotlin",
    "python",
    "ruby",
    "rust",
    "sh",
    "sql",
    "toml",
    "ts",
    "typescript",
    "yaml",
];

/// An element whose end has not been read yet, with the Markdown that has been written for its content.
struct OpenElement<'a> {
    tag: Option<Tag<'a>>,
    content: String,
    items: u64,
}

pub fn quote(text: &str) -> String {
    let options = Options::ENABLE_TABLES;
    let mut open = vec![OpenElement { tag: None, content: String::new(), items: 0 }];
    for event in TextMergeStream::new(Parser::new_ext(first_bytes(text, 2 * MOST_BYTES), options)) {
        let written = match event {
            Event::Start(tag) => {
                open.push(OpenElement { tag: Some(tag), content: String::new(), items: 0 });
                continue;
            }
            Event::End(_) => close(&mut open),
            Event::Text(text) | Event::Html(text) if open.last().is_some_and(OpenElement::is_verbatim) => {
                text.to_string()
            }
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => plain(&text),
            Event::Code(text) => code(&text),
            Event::SoftBreak | Event::HardBreak => "\n".to_owned(),
            _ => String::new(),
        };
        if let Some(parent) = open.last_mut() {
            parent.add(&written);
        }
    }
    let whole = open.first().map_or("", |document| document.content.trim());
    cut(&prefixed(whole, "> ", "> "), MOST_BYTES)
}

impl OpenElement<'_> {
    fn is_verbatim(&self) -> bool {
        matches!(self.tag, Some(Tag::CodeBlock(_) | Tag::HtmlBlock))
    }

    /// Adds Markdown. A block starts and ends with line breaks, of which two in a row are enough.
    fn add(&mut self, written: &str) {
        if self.is_verbatim() || !self.content.ends_with("\n\n") {
            self.content += written;
        } else {
            self.content += written.trim_start();
        }
    }
}

/// Takes the innermost element off the stack, and writes it.
fn close(open: &mut Vec<OpenElement>) -> String {
    let Some(OpenElement { tag: Some(tag), content, items }) = open.pop() else { return String::new() };
    let inner = content.trim();
    let block = |text: &str| format!("\n\n{text}\n\n");
    let is_too_deep = open.len() > 2 * DEEPEST;
    match tag {
        Tag::CodeBlock(kind) => block(&fenced_as(language(&kind), &without_closing_words(&content))),
        Tag::HtmlBlock => block(&fenced_as("html", &without_closing_words(&content))),
        Tag::Heading { .. } if !inner.is_empty() => block(&format!("**{inner}**")),
        Tag::BlockQuote(_) if !is_too_deep => block(&prefixed(inner, "> ", "> ")),
        Tag::Item if !is_too_deep => {
            let marker = open.last_mut().map_or(String::new(), next_marker);
            prefixed(inner, &marker, &" ".repeat(marker.len())) + "\n"
        }
        Tag::Emphasis => format!("*{inner}*"),
        Tag::Strong => format!("**{inner}**"),
        Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => match plain(&dest_url) {
            address if address == inner || address.is_empty() => inner.to_owned(),
            address => format!("{inner} ({address})"),
        },
        Tag::TableCell => {
            if let Some(row) = open.last_mut() {
                row.items += 1;
            }
            format!("| {inner} ")
        }
        Tag::TableHead => format!("{inner} |\n|{}\n", "---|".repeat(items as usize)),
        Tag::TableRow => format!("{inner} |\n"),
        _ => block(inner),
    }
}

fn next_marker(list: &mut OpenElement) -> String {
    list.items += 1;
    match list.tag {
        // A number of ten digits would no longer start an item.
        Some(Tag::List(Some(first))) => format!("{}. ", first.min(9999) + list.items - 1),
        _ => "- ".to_owned(),
    }
}

fn language(kind: &CodeBlockKind) -> &'static str {
    let CodeBlockKind::Fenced(named) = kind else { return "text" };
    LANGUAGES.into_iter().find(|language| named.eq_ignore_ascii_case(language)).unwrap_or("text")
}

/// Puts `first` before the first line of a text, and `rest` before each other.
fn prefixed(text: &str, first: &str, rest: &str) -> String {
    let prefixes = std::iter::once(first).chain(std::iter::repeat(rest));
    let lines: Vec<String> =
        text.split('\n').zip(prefixes).map(|(line, prefix)| format!("{prefix}{line}").trim_end().to_owned()).collect();
    lines.join("\n")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};
    use pulldown_cmark::TagEnd;

    use super::*;

    #[test]
    fn lists_tables_and_code_keep_their_form() {
        let said = "# Why\nIt is *slow*:\n\n2. see `a.py`\n   - [docs](https://x.test)\n3. run\n   ```SH\n   a\n\n   b\n   ```\n\n\
            | a | b |\n|-|-|\n| 1 | 2 |";
        let shown = "> **Why**\n>\n> It is *slow*:\n>\n> 2. see `a.py`\n>\n>    - docs (https:&#8203;//x.test)\n> 3. run\n>\n\
            >    ```sh\n>    a\n>\n>    b\n>    ```\n>\n> | a | b |\n> |---|---|\n> | 1 | 2 |";
        assert_eq!(quote(said), shown);
    }

    const PIECES: [&str; 34] = [
        "\n",
        "\n\n",
        " ",
        "    ",
        "\t",
        "\r",
        "> ",
        "- ",
        "1. ",
        "\\- ",
        "# ",
        "```",
        "~~~",
        "`",
        "|",
        "|-|",
        "*",
        "_",
        "\\",
        "@",
        "&#64;",
        "&#32;",
        "all",
        "fixes ",
        "#",
        "GH-",
        "7",
        "![i](http://x.test/i)",
        "[r]",
        "[r]: http://x.test",
        "<img src=x>",
        "<!--",
        "</details>",
        "mermaid",
    ];

    proptest! {
        #![proptest_config(Config { cases: 3000, rng_seed: RngSeed::Fixed(14), failure_persistence: None, ..Config::default() })]

        #[test]
        fn no_text_gets_a_link_an_image_html_a_mention_or_a_reference(
            pieces in prop::collection::vec(prop::sample::select(&PIECES[..]), 0..30)
        ) {
            let shown = quote(&pieces.concat()) + "\n\nend";
            let live = regex::Regex::new(r"@\w|#\d|GH-\d|://").unwrap();
            let mut events = TextMergeStream::new(Parser::new_ext(&shown, Options::ENABLE_TABLES)).collect::<Vec<_>>();
            prop_assert_eq!(events.split_off(events.len() - 2), [Event::Text("end".into()), Event::End(TagEnd::Paragraph)]);
            let mut is_in_code = false;
            for event in events {
                match event {
                    Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(name))) if *name == *"mermaid" => panic!("{shown}"),
                    Event::Start(Tag::CodeBlock(_)) | Event::End(TagEnd::CodeBlock) => is_in_code = !is_in_code,
                    Event::Start(Tag::Link { .. } | Tag::Image { .. } | Tag::HtmlBlock) => panic!("{shown}"),
                    Event::InlineHtml(tag) => prop_assert!(["<code>", "</code>"].contains(&&*tag), "{}", shown),
                    Event::Text(text) => prop_assert!(is_in_code || !live.is_match(&text), "{}", shown),
                    _ => {}
                }
            }
        }
    }
}
