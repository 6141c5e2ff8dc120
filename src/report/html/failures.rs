//! The first section: each thing that failed, with its error. What was allowed to fail comes last, and is folded.

use maud::{Markup, html};

use super::parts::{badge, fit, left_out, links, message, some_of};
use super::source::PageSource;
use super::{attempts, idle, refusals};
use crate::base::count;
use crate::event::{Failure, GateResult, NodeRecord, Round};
use crate::report::failed::{ALLOWED, FailedNode, failed_nodes};
use crate::report::text;
use crate::report::tone::Tone;

pub const TITLE: &str = "Failures";

/// This many different failures are explained here. Further ones get one line, with a link to their node.
const MOST_EXPLAINED: usize = 10;
const MOST_LINES: usize = 50;
/// The room for each of the lists: the nodes, the gates and the allowed failures.
const LIST_BYTES: usize = 192 << 10;

/// The nodes that failed in just the same way, as all do when a gate cannot run.
struct SharedFailure<'a> {
    failure: &'a Failure,
    first: &'a NodeRecord,
    others: Vec<&'a NodeRecord>,
}

pub fn render(source: &PageSource) -> Markup {
    let failed = failed_nodes(source.state);
    let (real, allowed) = failed.split_at(failed.partition_point(|failed| !failed.is_allowed));
    html! {
        (of_nodes(source, real, Tone::Bad))
        @if let Some(round) = source.state.result_round() { (of_result(source, round)) }
        @if !allowed.is_empty() {
            details.more {
                summary { (count(allowed.len(), "node")) " failed, and " (was_or_were(allowed.len())) " " (ALLOWED) }
                (of_nodes(source, allowed, Tone::Careful))
            }
        }
    }
}

pub fn was_or_were(number: usize) -> &'static str {
    if number == 1 { "was" } else { "were" }
}

fn of_nodes(source: &PageSource, failed: &[FailedNode], tone: Tone) -> Markup {
    let mut shared: Vec<SharedFailure> = Vec::new();
    let mut unexplained = Vec::new();
    for FailedNode { node, failure, .. } in failed {
        if let Some(same) = shared.iter_mut().find(|other| other.failure == *failure) {
            same.others.push(node);
        } else if shared.len() < MOST_EXPLAINED {
            shared.push(SharedFailure { failure, first: node, others: Vec::new() });
        } else {
            unexplained.push((*node, *failure));
        }
    }
    let cards = fit(shared.iter().map(|shared| node_card(source, shared, tone)), LIST_BYTES);
    for SharedFailure { failure, first, others } in shared.into_iter().rev().take(cards.left_out) {
        unexplained.splice(0..0, [first].into_iter().chain(others).map(|node| (node, failure)));
    }
    html! {
        (cards.markup)
        @for (node, failure) in unexplained.iter().take(MOST_LINES) {
            p.notice.(tone) { (source.node_link(&node.id)) " (" (failure.reason) "): " (message(&failure.message)) }
        }
        @if unexplained.len() > MOST_LINES {
            p.left-out {
                "And " (count(unexplained.len() - MOST_LINES, "more node")) ". See " a href="#Nodes" { "Nodes" }
            }
        }
    }
}

fn node_card(source: &PageSource, SharedFailure { failure, first, others }: &SharedFailure, tone: Tone) -> Markup {
    let nodes: Vec<&NodeRecord> = [*first].into_iter().chain(others.iter().copied()).collect();
    html! {
        article.card.failure.(tone) {
            header {
                (badge(tone, &failure.reason.to_string())) " "
                b { (some_of(nodes.iter().map(|node| source.node_link(&node.id)))) }
                @if others.is_empty() && first.attempts() > 1 {
                    " " small { "after " (count(first.attempts() as usize, "attempt")) }
                }
            }
            (refusals::of_node(source, failure, attempts::round_behind(source, first, failure)))
            (links(attempts::last_logs(source, first)))
            @if failure.waivable { (idle::how_to_waive(source.state, first)) }
        }
    }
}

fn of_result(source: &PageSource, round: &Round) -> Markup {
    let run = &source.state.run;
    let place = if round.tree != run.start.tree {
        "on the result"
    } else if run.plan.can_change() {
        "on the untouched start tree"
    } else {
        "on the start tree"
    };
    let card = |gate: &GateResult| {
        html! {
            article.card.failure.bad {
                header {
                    (badge(Tone::Bad, &text::gate_word(gate))) " " b { "Gate " (gate.gate) } " " small { (place) }
                }
                p.why { (message(&gate.proof)) }
                (refusals::of_gate(source, gate))
            }
        }
    };
    let red: Vec<&GateResult> = round.gates.iter().filter(|gate| !gate.lets_through()).collect();
    let cards = fit(red.into_iter().map(card), LIST_BYTES);
    html! { (cards.markup) (left_out(cards.left_out, "gate")) }
}
