//! The top of the page: the verdict, a row of tiles with the main figures, and what went wrong.

use maud::{Markup, html};

use super::parts::{MESSAGE_CHARACTERS, findings, notice};
use crate::base::count;
use crate::event::{Finding, RunState, RunStatus};
use crate::report::text::{self, headline};
use crate::report::tone::Tone;

const FAILURES_SHOWN: usize = 3;
const FAILURE_CHARACTERS: usize = 300;
const WARNINGS_SHOWN: usize = 20;

pub fn render(state: &RunState) -> Markup {
    let plan = &state.run.plan;
    let passed_unchecked = state.status == RunStatus::Passed && state.run.gates.is_empty();
    let tone = if passed_unchecked { Tone::Careful } else { Tone::of_run(state.status) };
    let failures = state.nodes.iter().filter_map(|node| Some((&node.id, node.failure.as_ref()?)));
    let changed: Vec<Finding> = text::changed_expectations(state).into_iter().cloned().collect();
    html! {
        header {
            h1 { (plan.name) " " span.verdict.(tone) { (state.status) } }
            @if let Some(description) = &plan.description { p { (headline(description, MESSAGE_CHARACTERS)) } }
            @if let Some(goal) = &plan.goal { p { (headline(goal, MESSAGE_CHARACTERS)) } }
        }
        @if !changed.is_empty() {
            div.notice.careful { b { (text::changed_expectations_title(state)) } (findings(&changed)) }
        }
        @for waiver in &state.waivers { (notice(&text::waiver(waiver))) }
        div.tiles {
            (tile("Nodes", &state.nodes.len().to_string(), &text::tally(state)))
            (gates_tile(state))
            (result_tile(state))
            (tile("Time", &text::duration(state.seconds()), &text::date(state.started)))
            (tile("Cost", &text::money(state.usage()), &count(state.calls.len(), "agent call")))
        }
        @for (node, failure) in failures.take(FAILURES_SHOWN) {
            p.notice.bad {
                a href={ "#node-" (node) } { (node) }
                " (" (failure.reason) "): " (headline(&failure.message, FAILURE_CHARACTERS))
            }
        }
        @if state.run.dirty {
            (notice(&format!("Started from {}{}", state.run.start.commit.short(), text::uncommitted(&state.run))))
        }
        @if let Some(cause) = &state.stopped_by { (notice(&format!("Interrupted: {cause}"))) }
        @for warning in state.warnings.iter().take(WARNINGS_SHOWN) { (notice(warning)) }
    }
}

fn gates_tile(state: &RunState) -> Markup {
    if state.run.gates.is_empty() {
        return tile("Gates", "None", "nothing was checked");
    }
    let Some(round) = state.result_round().filter(|round| !round.gates.is_empty()) else {
        return tile("Gates", "Not run", "the result had no round");
    };
    let passed = round.gates.iter().filter(|gate| gate.lets_through()).count();
    let test_counts = round.gates.iter().filter_map(|gate| gate.tests);
    let note = match test_counts.map(|tests| tests.total.saturating_sub(tests.skipped)).sum() {
        0 => "on the result".to_owned(),
        tests_run => format!("{} ran on the result", count(tests_run, "test")),
    };
    tile("Gates", &format!("{passed} of {} passed", state.run.gates.len()), &note)
}

fn result_tile(state: &RunState) -> Markup {
    match &state.landed {
        Some(landed) => tile("Result", &count(landed.nodes.len(), "commit"), &landed.branch),
        None => tile("Result", "None", text::why_no_result(state)),
    }
}

pub fn tile(title: &str, figure: &str, note: &str) -> Markup {
    html! { div { small { (title) } strong { (figure) } small { (note) } } }
}
