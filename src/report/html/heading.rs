//! The top of the page: the verdict, the run's story in a few sentences, and a row of tiles with the main figures.

use maud::{Markup, html};

use super::failures::was_or_were;
use super::parts::{MESSAGE_CHARACTERS, left_out, notice, some_of, tile};
use super::quotes::findings;
use super::source::PageSource;
use super::{MOST_ITEMS, idle, merge};
use crate::base::count;
use crate::event::{NodeRecord, NodeStatus, RunState, RunStatus};
use crate::evidence::{KeyOrigin, LOG, Signer};
use crate::report::failed::{ALLOWED, FailedNode, failed_nodes};
use crate::report::text::{self, headline};
use crate::report::tone::Tone;

const NOTICES_SHOWN: usize = 20;

pub fn render(source: &PageSource, signer: &Signer) -> Markup {
    let state = source.state;
    let plan = &state.run.plan;
    let passed_unchecked = state.status == RunStatus::Passed && state.run.gates.is_empty();
    let tone = if passed_unchecked { Tone::Careful } else { Tone::of_run(state.status) };
    let changed = text::changed_expectations(state);
    html! {
        header {
            h1 { (plan.name) " " span.verdict.(tone) { (state.status) } }
            @if let Some(description) = &plan.description { p { (headline(description, MESSAGE_CHARACTERS)) } }
            @if let Some(goal) = &plan.goal { p { (headline(goal, MESSAGE_CHARACTERS)) } }
        }
        div.story.notice.(tone) { (what_failed(source)) (what_stopped_it(source)) (what_landed(source)) }
        @if !changed.is_empty() {
            div.notice.careful {
                b { (text::changed_expectations_title(state)) }
                (findings(changed, 0, html! { a href=(LOG) { (LOG) } }))
            }
        }
        @for waiver in state.waivers.iter().take(NOTICES_SHOWN) { (notice(&text::waiver(waiver))) }
        (left_out(state.waivers.len().saturating_sub(NOTICES_SHOWN), "waiver"))
        div.tiles {
            (tile("Nodes", &state.nodes.len().to_string(), &text::tally(state)))
            (gates_tile(state))
            (result_tile(state))
            (tile("Time", &text::duration(state.seconds()), &text::date(state.started)))
            (tile("Cost", &text::money(state.usage()), &count(state.calls.len(), "agent call")))
        }
        @if state.run.dirty {
            (notice(&format!("Started from {}{}", state.run.start.commit.short(), text::uncommitted(&state.run))))
        }
        @if signer.origin == KeyOrigin::OneTime {
            p.notice.careful {
                "Signed with a one-time key, so " a href="#Verify" { "the receipt names no signer" } "."
            }
        }
        @if source.has_read_enough() {
            (notice("The files of this run are too large to quote them all. Some are only linked to."))
        }
        @for warning in state.warnings.iter().take(NOTICES_SHOWN) { (notice(warning)) }
        (left_out(state.warnings.len().saturating_sub(NOTICES_SHOWN), "warning"))
    }
}

fn what_stopped_it(source: &PageSource) -> Markup {
    let state = source.state;
    let awaits_approval = |node: &&NodeRecord| node.status == NodeStatus::Waiting && node.awaits.is_some();
    let waiting: Vec<&NodeRecord> = state.nodes.iter().filter(awaits_approval).take(MOST_ITEMS).collect();
    html! {
        @if let Some(cause) = &state.stopped_by {
            p { b { "Interrupted: " } (headline(cause, MESSAGE_CHARACTERS)) ". " (idle::how_to_resume(state)) }
        }
        @if !waiting.is_empty() {
            p {
                b { "Waiting for approval: " } (some_of(waiting.iter().map(|node| source.node_link(&node.id)))) ". "
                (idle::how_to_approve(state, &waiting))
            }
        }
        @if let Some(shard) = state.run.shard {
            p {
                "This is shard " (shard.number) "/" (shard.of) ". "
                "The run that resumes all the shards gives the verdict."
            }
        }
    }
}

fn what_failed(source: &PageSource) -> Markup {
    let state = source.state;
    let failed = failed_nodes(state);
    let (real, allowed) = failed.split_at(failed.partition_point(|failed| !failed.is_allowed));
    let names = |nodes: &[FailedNode]| some_of(nodes.iter().map(|failed| source.node_link(&failed.node.id)));
    let blocked = state.nodes.iter().filter(|node| node.status == NodeStatus::Blocked).count();
    let gates = state.result_round().into_iter().flat_map(|round| &round.gates);
    let red_gates: Vec<&String> = gates.filter(|gate| !gate.lets_through()).map(|gate| &gate.gate).collect();
    html! {
        @if !real.is_empty() {
            p {
                b { (count(real.len(), "node")) " failed: " } (names(real)) "."
                @if blocked > 0 { " That blocked " (count(blocked, "other")) "." }
            }
        }
        @if !red_gates.is_empty() {
            p {
                b { (count(red_gates.len(), "gate")) " failed on " (subject_of_result(state)) ": " }
                a href="#Failures" { (some_of(red_gates.iter())) } "."
            }
        }
        @if !allowed.is_empty() {
            p {
                (count(allowed.len(), "node")) " failed, and " (was_or_were(allowed.len())) " " (ALLOWED) ": "
                (names(allowed)) "."
            }
        }
    }
}

fn what_landed(source: &PageSource) -> Markup {
    let state = source.state;
    let gates_passed = state.result_round().is_some_and(|round| round.passed() && !round.gates.is_empty());
    let lost_a_change = state
        .nodes
        .iter()
        .zip(&state.run.plan.nodes)
        .any(|(node, planned)| planned.changes() && node.failure.is_some());
    html! {
        p {
            @if let Some(landed) = &state.landed {
                @if state.status != RunStatus::Passed { "Only part of the work is done. " }
                "The " (if landed.nodes.len() == 1 { "change" } else { "changes" }) " of "
                (some_of(landed.nodes.iter().map(|id| source.node_link(id)))) " passed the gates"
                @if lost_a_change { ", without those that failed," }
                " and " a href={ "#" (merge::TITLE) } { "can be merged" } "."
            } @else if state.run.gates.is_empty() {
                "There is nothing to merge, and no gate checked anything."
            } @else if gates_passed && lost_a_change {
                "Nothing landed, so there is nothing to merge. The gates pass only on the start tree, without the "
                "changes that failed."
            } @else if gates_passed {
                "The gates passed on " (subject_of_result(state)) ". There is nothing to merge."
            } @else {
                "There is nothing to merge."
            }
        }
    }
}

/// Names the tree that the result's round judged.
fn subject_of_result(state: &RunState) -> &'static str {
    match state.result_round() {
        Some(round) if round.tree == state.run.start.tree => "the start tree",
        _ => "the result",
    }
}

fn gates_tile(state: &RunState) -> Markup {
    if state.run.gates.is_empty() {
        return tile("Gates", "None", "nothing was checked");
    }
    let Some(round) = state.result_round().filter(|round| !round.gates.is_empty()) else {
        return tile("Gates", "Not run", "the result had no round");
    };
    let is_partial = state.landed.is_some() && state.status != RunStatus::Passed;
    let title = format!("Gates on {}", if is_partial { "what landed" } else { subject_of_result(state) });
    let passed = round.gates.iter().filter(|gate| gate.lets_through()).count();
    let test_counts = round.gates.iter().filter_map(|gate| gate.tests);
    let mut note =
        match test_counts.map(|tests| tests.total.saturating_sub(tests.skipped)).fold(0, usize::saturating_add) {
            0 => format!("tree {}", round.tree.short()),
            tests_run => format!("{} ran", count(tests_run, "test")),
        };
    let tolerated = round.gates.iter().map(|gate| gate.tolerated).fold(0, usize::saturating_add);
    if tolerated > 0 {
        note += &format!(", {tolerated} failing as before");
    }
    tile(&title, &format!("{passed} of {} passed", state.run.gates.len()), &note)
}

fn result_tile(state: &RunState) -> Markup {
    match &state.landed {
        Some(landed) => tile("Result", &count(landed.nodes.len(), "commit"), &landed.branch),
        None => tile("Result", "None", text::why_no_result(state)),
    }
}
