//! The small pieces that several sections of the page are made of.

use maud::{Markup, Render, html};

use super::MOST_ITEMS;
use super::invisible::final_text;
use crate::base::{count, help_line};
use crate::evidence::LOG;
use crate::report::text::headline;
use crate::report::tone::Tone;

/// A one-line message, such as a warning or a gate's proof, is cut to this length.
pub const MESSAGE_CHARACTERS: usize = 400;
const TABLE_BYTES: usize = 256 << 10;
const NAMES_LISTED: usize = 8;

/// The first items of a list, as many as there was room for.
pub struct Fitted {
    pub markup: Markup,
    pub left_out: usize,
}

/// Joins items until there are [`MOST_ITEMS`] of them, or until they have filled `bytes`. Later ones are never made.
pub fn fit(items: impl ExactSizeIterator<Item = Markup>, bytes: usize) -> Fitted {
    let mut fitted = Fitted { left_out: items.len(), markup: Markup::default() };
    let mut bytes_used = 0;
    for item in items.take(MOST_ITEMS) {
        bytes_used += final_text(&item).len();
        fitted.markup.0 += &item.0;
        fitted.left_out -= 1;
        if bytes_used >= bytes {
            break;
        }
    }
    fitted
}

/// Makes a table of the first rows, and says how many are left out. On a narrow screen each row becomes a block, in
/// which each cell is labelled with its heading.
pub fn table<const N: usize>(headings: [&str; N], rows: impl ExactSizeIterator<Item = [Markup; N]>) -> Markup {
    let row = |cells: [Markup; N]| {
        html! { tr { @for (heading, cell) in headings.iter().zip(cells) { td data-label=(heading) { (cell) } } } }
    };
    let rows = fit(rows.map(row), TABLE_BYTES);
    html! {
        div.card {
            table.rows {
                tr { @for heading in headings { th { (heading) } } }
                (rows.markup)
            }
        }
        (left_out(rows.left_out, "row"))
    }
}

/// Says how many things the page has no room for, if there are any, and that the log has them.
pub fn left_out(number: usize, noun: &str) -> Markup {
    left_out_of(number, noun, html! { a href=(LOG) { (LOG) } })
}

/// Says how many things the page has no room for, if there are any, and where they all are.
pub fn left_out_of(number: usize, noun: &str, place: Markup) -> Markup {
    html! {
        @if number > 0 { p.left-out { "Not on this page: " (count(number, noun)) ". See " (place) } }
    }
}

/// Names the first few of some things, such as "a, b and 3 more".
pub fn some_of(names: impl ExactSizeIterator<Item = impl Render>) -> Markup {
    let more = names.len().saturating_sub(NAMES_LISTED);
    html! {
        @for (index, name) in names.take(NAMES_LISTED).enumerate() { @if index > 0 { ", " } (name) }
        @if more > 0 { " and " (more) " more" }
    }
}

/// Sets links to files of the evidence in a row of their own, if there are any.
pub fn links(links: Markup) -> Markup {
    html! { @if !links.0.is_empty() { p.links { (links) } } }
}

/// Sets what stands between backticks as code.
pub fn with_code(text: &str) -> Markup {
    html! {
        @for (index, part) in text.split('`').enumerate() { @if index % 2 == 1 { code { (part) } } @else { (part) } }
    }
}

/// Shows the first line of one of paraph's own messages.
pub fn message(text: &str) -> Markup {
    with_code(&headline(text, MESSAGE_CHARACTERS))
}

pub fn hint(hint: Option<&String>) -> Markup {
    html! { @if let Some(hint) = hint { p.hint { (with_code(&help_line(hint))) } } }
}

pub fn notice(text: &str) -> Markup {
    html! { p.notice.careful { (headline(text, MESSAGE_CHARACTERS)) } }
}

pub fn badge(tone: Tone, word: &str) -> Markup {
    html! { span.badge.(tone) { (word) } }
}

pub fn tile(title: &str, figure: &str, note: &str) -> Markup {
    html! { div { small { (title) } strong { (figure) } small { (note) } } }
}
