//! An audit as one page that needs no network and has no script. It lists every commit of the range.

use std::collections::BTreeMap;

use maud::{Markup, html};

use super::costs::Spent;
use super::wording::{self, MOST_CHARACTERS};
use super::{AuditReport, AuditedCommit, LedgerSummary};
use crate::base::count;
use crate::report::html::{badge, page, tile, with_code};
use crate::report::terminal::Tone;
use crate::report::text::{self, headline};

pub fn render(report: &AuditReport) -> String {
    let refused: Vec<&AuditedCommit> = report.commits.iter().filter(|commit| !commit.accepted).collect();
    let accepted: Vec<&AuditedCommit> = report.commits.iter().filter(|commit| commit.accepted).collect();
    let cost = html! {
        @if let Some(cost) = report.cost.as_ref().filter(|cost| cost.total.calls > 0) {
            p { "Every run in the ledger that counts, also those that failed or were never merged." }
            div.pair { (sums("Week", &cost.by_week)) (sums("Model", &cost.by_model)) }
        }
    };
    let sections = vec![
        ("Refused", commits(&refused)),
        ("Accepted", commits(&accepted)),
        ("Cost", cost),
        ("Ledger", html! { @if let Some(summary) = &report.ledger { (ledger(summary)) } }),
    ];
    let (tone, verdict) = if report.passed { (Tone::Good, "passed") } else { (Tone::Bad, "failed") };
    let heading = html! {
        header {
            h1 { "Audit " span.verdict.(tone) { (verdict) } }
            p { "The first-parent commits of " code { (report.range) } ", held against the ledger." }
        }
        @if let Some(fault) = &report.error {
            p.notice.bad { (fault.message) }
            @if let Some(help) = &fault.help { p { "What to do: " (with_code(help)) } }
        } @else {
            (tiles(report))
        }
        @for (status, advice) in wording::advice(report) { p.notice.bad { b { (status) } ": " (with_code(advice)) } }
        @for gap in &report.not_checked { p.notice.careful { b { "Not checked" } ": " (with_code(gap)) "." } }
    };
    page(&format!("Audit of {}: {verdict}", report.range), heading, sections)
}

fn tiles(report: &AuditReport) -> Markup {
    let count_where = |holds: fn(&AuditedCommit) -> bool| report.commits.iter().filter(|commit| holds(commit)).count();
    let by_agents = count_where(|commit| !commit.agents.is_empty());
    let waived =
        count_where(|commit| commit.receipts.iter().any(|run| !run.nodes.is_empty() && !run.waivers.is_empty()));
    let spent = report.cost.as_ref().map(|cost| cost.total).unwrap_or_default();
    html! {
        div.tiles {
            (tile("Commits", &report.commits.len().to_string(), &wording::tally(report)))
            (tile("By agents", &by_agents.to_string(), "commits whose receipts name one"))
            (tile("With a waiver", &waived.to_string(), "commits for which a rule was set aside"))
            (tile("Cost", &text::money(spent.usage), &count(spent.calls, "agent call")))
        }
    }
}

fn commits(commits: &[&AuditedCommit]) -> Markup {
    html! {
        @if !commits.is_empty() {
            div.card { table.commits {
                tr { @for title in ["Status", "Commit", "Written by", "Gates"] { th { (title) } } }
                @for commit in commits {
                    tr id=(commit.commit) {
                        td { (badge(commit.tone(), &commit.status.to_string())) }
                        td {
                            div { (headline(commit.subject, MOST_CHARACTERS)) }
                            small { code title=(commit.commit) { (commit.commit.short()) } " · " (text::date(commit.time)) }
                        }
                        td {
                            @for writer in wording::writers(commit) { div { (writer) } }
                            @for line in wording::people(commit) { div { small { (line) } } }
                        }
                        td {
                            @if let Some((run, gates)) = wording::proofs(commit).split_first() {
                                @for gate in gates { div { (gate) } }
                                small { (run) }
                            } @else { small { "no receipt" } }
                        }
                    }
                }
            } }
        }
    }
}

fn sums(title: &str, sums: &BTreeMap<String, Spent>) -> Markup {
    html! {
        div.card { table {
            tr { @for heading in [title, "Calls", "Tokens", "Cost"] { th { (heading) } } }
            @for (name, spent) in sums {
                tr { td { (name) } td { (spent.calls) } td { (spent.usage.tokens()) } td { (text::money(spent.usage)) } }
            }
        } }
    }
}

fn ledger(ledger: &LedgerSummary) -> Markup {
    html! {
        p { (wording::ledger_line(ledger)) "." }
        @for (label, note) in wording::ledger_notes(ledger) { p.notice.careful { b { (label) } ": " (note) } }
        pre { (ledger.checkpoint) }
        p {
            "Saved in a file, this checkpoint serves for " code { "--since" } ". This page proves nothing by itself: "
            "run " code { "paraph audit" } " in a clone, with a public key from a place that you trust."
        }
    }
}
