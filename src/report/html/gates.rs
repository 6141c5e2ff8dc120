//! What the gates said of the result, and then of every other tree.

use maud::{Markup, html};

use super::parts::{MESSAGE_CHARACTERS, badge, findings, notice, table};
use crate::base::help_line;
use crate::event::{GateResult, Names, Round, RunState};
use crate::report::text::{self, headline};
use crate::report::tone::Tone;

const TESTS_NAMED: usize = 10;
const TEST_NAME_CHARACTERS: usize = 120;

pub fn render(state: &RunState) -> Markup {
    if state.run.gates.is_empty() {
        return notice(text::why_unchecked(&state.run));
    }
    let mut round_rows = Vec::new();
    for round in &state.rounds {
        round_rows.extend(round.gates.iter().map(|gate| round_row(round, gate)));
    }
    html! {
        @if let Some(round) = state.result_round() {
            @let rows: Vec<Markup> = round.gates.iter().map(result_row).collect();
            @let subject = if text::is_untouched_result(round, &state.run) { "untouched start" } else { "result" };
            p { "On the " (subject) ", tree " code { (round.tree.short()) } }
            (table(&["Gate", "Status", "What it proved"], &rows))
        } @else {
            (notice("The result had no round."))
        }
        details {
            summary { "Every round (" (state.rounds.len()) ")" }
            (table(&["Round", "Tree", "Gate", "Status", "What it proved"], &round_rows))
        }
    }
}

fn result_row(gate: &GateResult) -> Markup {
    html! {
        td { (gate.gate) }
        td { (gate_badge(gate)) }
        td {
            (headline(&gate.proof, MESSAGE_CHARACTERS))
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
            (findings(&gate.findings))
            (hint(gate))
        }
    }
}

fn round_row(round: &Round, gate: &GateResult) -> Markup {
    html! {
        td {
            (round.round)
            @if let Some(node) = &round.node { " of " (node) }
            @if round.reused { " " small { "reused" } }
        }
        td { code { (round.tree.short()) } }
        td { (gate.gate) }
        td { (gate_badge(gate)) }
        td { (headline(&gate.proof, MESSAGE_CHARACTERS)) (hint(gate)) }
    }
}

fn hint(gate: &GateResult) -> Markup {
    html! {
        @if let Some(hint) = &gate.hint { p { (help_line(hint)) } }
    }
}

fn test_names(label: &str, tests: &Names) -> Markup {
    let names: Vec<String> =
        tests.names.iter().take(TESTS_NAMED).map(|name| headline(name, TEST_NAME_CHARACTERS)).collect();
    html! {
        @if tests.count > 0 {
            br;
            small {
                (label) ": " (names.join(", "))
                @if tests.count > TESTS_NAMED { ", …" }
            }
        }
    }
}

fn gate_badge(gate: &GateResult) -> Markup {
    badge(Tone::of_gate(gate), &text::gate_word(gate))
}
