//! What the gates said of the result, and then of every other tree.

use maud::{Markup, html};

use super::parts::{badge, hint, links, message, notice, table};
use super::refusals::{gate_findings, gate_links};
use super::source::PageSource;
use crate::event::{GateResult, Names, Round};
use crate::report::text::{self, headline};
use crate::report::tone::Tone;

const TESTS_NAMED: usize = 10;
const NAME_CHARACTERS: usize = 120;

pub fn render(source: &PageSource) -> Markup {
    let state = source.state;
    let verdicts: Vec<(&Round, &GateResult)> =
        state.rounds.iter().flat_map(|round| round.gates.iter().map(move |gate| (round, gate))).collect();
    html! {
        @if state.run.gates.is_empty() {
            (notice(text::why_unchecked(&state.run)))
        } @else if let Some(round) = state.result_round() {
            @let subject = if text::is_untouched_result(round, &state.run) { "untouched start" } else { "result" };
            p { "On the " (subject) ", tree " code { (round.tree.short()) } }
            (table(["Gate", "Status", "What it proved"], round.gates.iter().map(|gate| result_row(source, gate))))
        } @else {
            (notice("The result had no round."))
        }
        @if !verdicts.is_empty() {
            details.more {
                summary { "Every round (" (state.rounds.len()) ")" }
                (table(
                    ["Round", "Tree", "Gate", "Status", "What it proved"],
                    verdicts.into_iter().map(|(round, gate)| round_row(source, round, gate)),
                ))
            }
        }
    }
}

fn result_row(source: &PageSource, gate: &GateResult) -> [Markup; 3] {
    let proved = html! {
        (message(&gate.proof))
        (test_names("rewritten", &gate.rewritten))
        (test_names("weakened", &gate.weakened))
        (test_names("waived", &gate.waived))
        (test_names("renamed", &gate.renamed))
        (test_names("proven", &gate.proven))
        (test_names("lost", &gate.lost))
        (test_names("dropped", &gate.dropped))
        (test_names("flaky", &gate.flaky_tests))
        (test_names("added", &gate.added))
        (test_names("fixed", &gate.fixed))
        @if gate.lets_through() {
            (gate_findings(source, gate))
            (links(gate_links(source, gate)))
        } @else {
            (links(html! { a href="#Failures" { "why it failed" } " " (gate_links(source, gate)) }))
        }
    };
    [html! { (gate.gate) }, gate_badge(gate), proved]
}

fn round_row(source: &PageSource, round: &Round, gate: &GateResult) -> [Markup; 5] {
    let title = html! {
        (round.round)
        @if let Some(node) = &round.node { " of " (source.node_link(node)) }
        @if let Some(run) = &round.remembered_from {
            " " small { "remembered from run " (headline(run, NAME_CHARACTERS)) }
        } @else if round.reused {
            " " small { "reused" }
        }
    };
    let proved = html! { (message(&gate.proof)) (hint(gate.hint.as_ref())) (links(gate_links(source, gate))) };
    [title, html! { code { (round.tree.short()) } }, html! { (gate.gate) }, gate_badge(gate), proved]
}

fn test_names(label: &str, tests: &Names) -> Markup {
    let names: Vec<String> = tests.names.iter().take(TESTS_NAMED).map(|name| headline(name, NAME_CHARACTERS)).collect();
    html! {
        @if tests.count > 0 {
            br;
            small {
                (label) ": " (names.join(", "))
                @if tests.count > names.len() { " and " (tests.count - names.len()) " more" }
            }
        }
    }
}

fn gate_badge(gate: &GateResult) -> Markup {
    badge(Tone::of_gate(gate), &text::gate_word(gate))
}
