//! The small pieces that several sections of the page are made of.

use maud::{Markup, html};

use super::MOST_ITEMS;
use crate::base::count;
use crate::event::Finding;
use crate::report::text::{headline, hides_text};
use crate::report::tone::Tone;

/// A one-line message, such as a warning or a gate's proof, is cut to this length.
pub const MESSAGE_CHARACTERS: usize = 400;
const FINDINGS_SHOWN: usize = 10;
const FINDING_CHARACTERS: usize = 400;

/// Gives markup as the file will hold it, with every character that could hide or reorder text made visible.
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

/// Makes a table of the first rows, and says how many are left out. Each row is a sequence of `td` elements.
pub fn table(headings: &[&str], rows: &[Markup]) -> Markup {
    html! {
        div.card {
            table {
                tr { @for heading in headings { th { (heading) } } }
                @for row in rows.iter().take(MOST_ITEMS) { tr { (row) } }
            }
        }
        (left_out(rows.len().saturating_sub(MOST_ITEMS), "row"))
    }
}

/// Lists the first findings, and says how many are left out.
pub fn findings(findings: &[Finding]) -> Markup {
    html! {
        @if !findings.is_empty() {
            ul {
                @for finding in findings.iter().take(FINDINGS_SHOWN) {
                    li { (headline(&finding.to_string(), FINDING_CHARACTERS)) }
                }
            }
            (left_out(findings.len().saturating_sub(FINDINGS_SHOWN), "finding"))
        }
    }
}

/// Says how many things the page has no room for, if there are any.
pub fn left_out(number: usize, noun: &str) -> Markup {
    html! {
        @if number > 0 { p { "Not on this page: " (count(number, noun)) ", all in the log." } }
    }
}

pub fn notice(text: &str) -> Markup {
    html! { p.notice.careful { (headline(text, MESSAGE_CHARACTERS)) } }
}

pub fn badge(tone: Tone, word: &str) -> Markup {
    html! { span.badge.(tone) { (word) } }
}
