//! An audit as a table for the terminal: a row for each commit, with what is known of it underneath.

use super::wording::{self, MOST_CHARACTERS};
use super::{AuditReport, AuditedCommit};
use crate::base::{count, help_line};
use crate::report::terminal::{Style, Tone};
use crate::report::text::{self, headline, sanitize};

/// The width of the longest status.
const STATUS_WIDTH: usize = 12;
/// The width of a short commit id, and of a date.
const COLUMN_WIDTH: usize = 10;

pub fn render(report: &AuditReport, style: Style) -> String {
    if let Some(fault) = &report.error {
        let help = fault.help.as_ref().map(|help| format!("\n{}", help_line(help))).unwrap_or_default();
        return style.line(Tone::Bad, "FAILED", &format!("{}{help}", fault.message));
    }
    let heading = format!("{:STATUS_WIDTH$}  {:COLUMN_WIDTH$}  {:COLUMN_WIDTH$}  SUBJECT", "STATUS", "COMMIT", "DATE");
    let mut table = style.paint(Tone::Plain, &heading) + "\n";
    table.extend(report.commits.iter().map(|commit| row(commit, style)));
    table.push('\n');

    let mut add = |tone, word: &str, text: &str| table += &style.line(tone, word, text);
    if let Some(cost) = report.cost.as_ref().filter(|cost| cost.total.calls > 0) {
        add(Tone::Plain, "cost", &format!("{}, in the whole ledger", text::cost(cost.total.usage)));
        for (word, sums) in [("by week", &cost.by_week), ("by model", &cost.by_model)] {
            let width = sums.keys().map(|name| name.chars().count()).max().unwrap_or(0);
            let lines = sums.iter().map(|(name, spent)| {
                format!("{name:width$}  {}, {}", text::money(spent.usage), count(spent.calls, "call"))
            });
            add(Tone::Plain, word, &Vec::from_iter(lines).join("\n"));
        }
    }
    if let Some(ledger) = &report.ledger {
        add(Tone::Plain, "ledger", &wording::ledger_line(ledger));
        for (word, note) in wording::ledger_notes(ledger) {
            add(Tone::Careful, word, &note);
        }
    }
    for gap in &report.not_checked {
        add(Tone::Careful, "not checked", gap);
    }
    let mut verdict = format!("{}: {}", count(report.commits.len(), "commit"), wording::tally(report));
    verdict.extend(wording::advice(report).iter().map(|(status, advice)| format!("\n{status}: {advice}")));
    if report.passed {
        add(Tone::Good, "PASSED", &verdict)
    } else {
        add(Tone::Bad, "FAILED", &verdict)
    }
    table
}

fn row(commit: &AuditedCommit, style: Style) -> String {
    let status = style.paint(commit.tone(), &format!("{:STATUS_WIDTH$}", commit.status.to_string()));
    let subject = sanitize(&headline(commit.subject, MOST_CHARACTERS));
    let mut row = format!("{status}  {}  {}  {subject}\n", commit.commit.short(), commit.time.strftime("%F"));
    let details =
        [("by", wording::writers(commit)), ("people", wording::people(commit)), ("gates", wording::proofs(commit))];
    for (label, lines) in details {
        for (index, line) in lines.iter().enumerate() {
            let label = style.paint(Tone::Plain, &format!("{:>COLUMN_WIDTH$}", if index == 0 { label } else { "" }));
            row += &format!("{:STATUS_WIDTH$}  {label}  {}\n", "", sanitize(&line.replace('\n', " ")));
        }
    }
    row
}
