//! The two sections that are plain tables: the steps, and the cost of each agent call.

use maud::{Markup, html};

use super::parts::table;
use crate::event::{AgentCall, RunState, StepResult};
use crate::report::text::{self, headline};

/// The name of a program, its version and its model are each cut to this length.
const NAME_CHARACTERS: usize = 80;

pub fn steps(state: &RunState) -> Markup {
    let rows: Vec<Markup> = state.steps.iter().map(step_row).collect();
    html! {
        @if !rows.is_empty() { (table(&["Step", "How it ended", "Time", "Output"], &rows)) }
    }
}

fn step_row(result: &StepResult) -> Markup {
    html! {
        td { (text::step_title(&result.step)) }
        td { (result.exit) }
        td { (text::duration(result.duration().as_secs_f64())) }
        td { a href={ "blobs/" (result.log) } { "log" } }
    }
}

pub fn cost(state: &RunState) -> Markup {
    let rows: Vec<Markup> = state.calls.iter().map(call_row).collect();
    html! {
        @if !rows.is_empty() {
            p { "In all: " (text::cost(state.usage())) }
            (table(&["Node", "Purpose", "Program", "Cost", "Source"], &rows))
        }
    }
}

fn call_row(call: &AgentCall) -> Markup {
    let source = if call.metered {
        "metered by paraph"
    } else if call.usage.tokens() == 0 && call.usage.cost_usd().is_none() {
        "not reported"
    } else {
        "the program's own claim"
    };
    html! {
        td { @if let Some(node) = &call.node { (node) } }
        td { (call.purpose) }
        td {
            (headline(&call.cli, NAME_CHARACTERS))
            @if let Some(version) = &call.version { " · " (headline(version, NAME_CHARACTERS)) }
            @if let Some(model) = &call.model { " · " (headline(model, NAME_CHARACTERS)) }
        }
        td { (text::cost(call.usage)) }
        td { (source) }
    }
}
