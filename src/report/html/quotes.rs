//! Quotes other people's text: prompts, answers, output and findings. A quotation that is not whole says so.

use maud::{Markup, html};

use super::invisible::revealed;
use super::parts::left_out_of;
use crate::base::{count, first_bytes, last_bytes};
use crate::event::{Finding, Level};
use crate::process::{names_an_error, telling_lines, without_colour};
use crate::report::text::headline;

/// A text is quoted whole up to this size, unless its section allows more.
pub const QUOTE_BYTES: usize = 6000;
const OUTPUT_LINES: usize = 15;
const LINE_CHARACTERS: usize = 400;
const FINDINGS_SHOWN: usize = 10;
const FINDING_BYTES: usize = 2100;

/// Quotes a text, or nothing at all if it is blank. Of a text longer than `most` bytes, the middle is left out.
pub fn quote(text: &str, most: usize) -> Markup {
    let text = without_colour(text).replace("\r\n", "\n");
    let text = text.trim_end().trim_start_matches('\n');
    if text.len() <= most {
        return html! { @if !text.is_empty() { pre { (revealed(text)) } } };
    }
    let (start, end) = (first_bytes(text, most / 2), last_bytes(text, most / 2));
    let start = start.rsplit_once('\n').map_or(start, |(whole_lines, _)| whole_lines);
    let end = end.split_once('\n').map_or(end, |(_, whole_lines)| whole_lines);
    html! {
        pre {
            (revealed(start))
            span.gap { (count(text.len() - start.len() - end.len(), "byte")) " left out here" }
            (revealed(end))
        }
    }
}

/// Quotes the lines of a failed command's output that are most likely to say why it failed.
pub fn end_of_output(output: &str) -> Markup {
    let output = without_colour(output);
    let lines = telling_lines(&output, OUTPUT_LINES);
    let is_whole = output.trim_end().lines().nth(OUTPUT_LINES).is_none();
    html! {
        @if !lines.is_empty() {
            pre {
                @if !is_whole { span.gap { "earlier lines are in the log" } }
                @for line in lines {
                    @let shown = revealed(&shortened_line(line));
                    @if names_an_error(line) { b.bad { (shown) } } @else { (shown) }
                    "\n"
                }
            }
        }
    }
}

/// Keeps both ends of a long line. Of a line that redraws itself, as a progress bar does, the last form is kept.
fn shortened_line(line: &str) -> String {
    let line = line.trim_end().rsplit('\r').next().unwrap_or_default();
    if line.len() <= LINE_CHARACTERS {
        return line.to_owned();
    }
    format!("{} … {}", first_bytes(line, LINE_CHARACTERS / 2), last_bytes(line, LINE_CHARACTERS / 2))
}

/// Lists the first findings, the gravest first. `unlisted` more exist besides, and `place` is where they all are.
pub fn findings<'a>(findings: impl IntoIterator<Item = &'a Finding>, unlisted: usize, place: Markup) -> Markup {
    let mut findings: Vec<&Finding> = findings.into_iter().collect();
    findings.sort_by_key(|finding| finding.level);
    let left_out = findings.len().saturating_sub(FINDINGS_SHOWN).saturating_add(unlisted);
    html! {
        @if !findings.is_empty() {
            ul.findings { @for found in findings.iter().take(FINDINGS_SHOWN) { li { (finding(found)) } } }
        }
        (left_out_of(left_out, "finding", place))
    }
}

/// Shows a finding's place and the first line of its message, which unfolds into the rest.
fn finding(finding: &Finding) -> Markup {
    let message = finding.message.trim();
    let error = headline(message, LINE_CHARACTERS);
    let heading = html! {
        @if let Some(path) = &finding.path {
            b { (revealed(&headline(path, LINE_CHARACTERS))) @if let Some(line) = finding.line { ":" (line) } } " "
        }
        @if let Some(title) = &finding.title { small { (headline(title, LINE_CHARACTERS)) } " " }
        @if finding.level != Level::Failure { small { "(" (finding.level) ")" } }
        span.error { (revealed(&error)) }
    };
    html! {
        @if error == message {
            (heading)
        } @else {
            details { summary { (heading) } (quote(message.strip_prefix(&error).unwrap_or(message), FINDING_BYTES)) }
        }
    }
}
