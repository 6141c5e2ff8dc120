//! The plan as a picture, in the most telling form that its size and the screen allow. Every form names its nodes.

mod columns;
mod rail;

use maud::{Markup, html};

use super::nodes::node_tone;
use super::parts::left_out;
use super::source::PageSource;
use crate::base::count;
use crate::event::NodeRecord;
use crate::plan::Graph;

/// A larger plan is drawn without arrows, since nobody could follow them.
const MOST_NODES_WITH_ARROWS: usize = 60;
/// A larger plan starts out folded.
const MOST_NODES_UNFOLDED: usize = 100;

/// The positions in plan order of the nodes that have the same depth.
type DepthGroup = Vec<usize>;

pub fn render(source: &PageSource) -> Markup {
    let state = source.state;
    let graph = state.run.plan.graph();
    let groups = groups(&graph);
    html! {
        @if state.nodes.len() > MOST_NODES_WITH_ARROWS {
            (names_by_depth(source, &groups))
        } @else if columns::can_draw(state, &groups) {
            div.on-wide { (columns::render(state, &graph, &groups)) }
            div.on-narrow { (rail::render(state, &graph)) }
        } @else if !groups.is_empty() {
            (rail::render(state, &graph))
        }
    }
}

/// Groups the nodes by the length of their longest chain of dependencies. This relies on the plan's topological order.
fn groups(graph: &Graph) -> Vec<DepthGroup> {
    let mut groups: Vec<DepthGroup> = Vec::new();
    let mut depths: Vec<usize> = Vec::new();
    for (node, dependencies) in graph.dependencies.iter().enumerate() {
        let deepest = dependencies.iter().filter_map(|dependency| depths.get(*dependency)).max();
        let depth = deepest.map_or(0, |deepest| deepest + 1);
        if depth == groups.len() {
            groups.push(DepthGroup::new());
        }
        groups[depth].push(node);
        depths.push(depth);
    }
    groups
}

fn names_by_depth(source: &PageSource, groups: &[DepthGroup]) -> Markup {
    let state = source.state;
    let shown = |group: &DepthGroup| -> Vec<&NodeRecord> {
        group.iter().filter_map(|index| state.nodes.get(*index)).filter(|node| source.shows(&node.id)).collect()
    };
    html! {
        details.more open[state.nodes.len() <= MOST_NODES_UNFOLDED] {
            summary {
                (count(state.nodes.len(), "node")) ". Each group is one dependency deeper than the one before it."
            }
            div.card.names {
                @for group in groups.iter().map(shown).filter(|group| !group.is_empty()) {
                    div {
                        @for node in group {
                            a href={ "#node-" (node.id) } class=(node_tone(state, node)) title=(node.status) {
                                (node.id)
                            }
                        }
                    }
                }
            }
            (left_out(state.nodes.len() - source.nodes_shown(), "node"))
        }
    }
}
