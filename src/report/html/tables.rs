//! The two sections that are plain tables: the steps, and the cost of each agent call.

use maud::{Markup, html};

use super::calls::{call_links, program};
use super::parts::{links, table};
use super::source::PageSource;
use crate::event::{AgentCall, StepResult};
use crate::report::text;

const CALL_HEADINGS: [&str; 5] = ["Call", "Program", "Cost", "Source", "Files"];

pub fn steps(source: &PageSource) -> Markup {
    let steps = &source.state.steps;
    html! {
        @if !steps.is_empty() {
            (table(["Step", "How it ended", "Time", "Output"], steps.iter().map(|result| step_row(source, result))))
        }
    }
}

fn step_row(source: &PageSource, result: &StepResult) -> [Markup; 4] {
    [
        html! { (text::step_title(&result.step)) },
        html! { (result.exit) },
        html! { (text::duration(result.duration().as_secs_f64())) },
        source.link(&result.log, "log"),
    ]
}

pub fn cost(source: &PageSource) -> Markup {
    let state = source.state;
    let earlier: Vec<&AgentCall> = state.run.resumes.iter().flat_map(|earlier| &earlier.agents).collect();
    html! {
        @if !state.calls.is_empty() {
            p { "In all: " (text::cost(state.usage())) }
            (table(CALL_HEADINGS, state.calls.iter().map(|call| call_row(source, call))))
        }
        @if !earlier.is_empty() {
            details.more {
                summary { "The calls of earlier runs (" (earlier.len()) ")" }
                (table(CALL_HEADINGS, earlier.iter().map(|call| call_row(source, call))))
            }
        }
    }
}

fn call_row(source: &PageSource, call: &AgentCall) -> [Markup; 5] {
    let counted_by = if call.metered {
        "metered by paraph"
    } else if call.usage.tokens() == 0 && call.usage.cost_usd().is_none() {
        "not reported"
    } else {
        "the program's own claim"
    };
    [
        html! { @if let Some(node) = &call.node { (source.node_link(node)) " " } small { (call.purpose) } },
        html! { (program(call)) },
        html! { (text::cost(call.usage)) },
        html! { (counted_by) },
        links(call_links(source, call)),
    ]
}
