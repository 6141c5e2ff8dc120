//! The plan with one row for each node, and its arrows on tracks beside them. This fits any width of screen.

use maud::{Markup, html};

use crate::event::RunState;
use crate::plan::Graph;
use crate::report::html::nodes::node_tone;

// The sizes are in pixels. The style sheet gives each row this same height.
const ROW_HEIGHT: usize = 40;
const TRACK_WIDTH: usize = 14;
/// Many tracks are drawn closer together, so that they share this width.
const MOST_WIDTH: usize = 126;
/// The distance from the nearest track to the rows, which has room for the tip of an arrow.
const MARGIN: usize = 20;
const CORNER: usize = 6;
/// An arrow arrives this far above the middle of a row, and leaves this far below it.
const OFFSET: usize = 6;

pub fn render(state: &RunState, graph: &Graph) -> Markup {
    let tracks = tracks(graph);
    let number = tracks.iter().flatten().max().map_or(0, |outermost| outermost + 1);
    let spacing = TRACK_WIDTH.min(MOST_WIDTH / number.max(1));
    let width = if number == 0 { 0 } else { MARGIN + (number - 1) * spacing + 2 };
    html! {
        div.card.graph.rail {
            svg width=(width) height=(state.nodes.len() * ROW_HEIGHT) aria-hidden="true" {
                marker #rail-tip viewBox="0 0 8 8" refX="8" refY="4" markerWidth="5" markerHeight="5" orient="auto" {
                    polygon points="0,0 8,4 0,8" {}
                }
                @for (from, (track, dependents)) in tracks.iter().zip(&graph.dependents).enumerate() {
                    @if let Some(track) = track {
                        @for to in dependents { path d=(arrow(from, *to, width - MARGIN - track * spacing, width)) {} }
                    }
                }
            }
            div {
                @for node in &state.nodes {
                    a href={ "#node-" (node.id) } class=(node_tone(state, node)) {
                        b { (node.id) } small { (node.status) }
                    }
                }
            }
        }
    }
}

/// Gives each node that has dependents a track, counted from the rows. It keeps that down to its last dependent.
fn tracks(graph: &Graph) -> Vec<Option<usize>> {
    let mut taken_until: Vec<usize> = Vec::new();
    let mut tracks = Vec::new();
    for (row, dependents) in graph.dependents.iter().enumerate() {
        tracks.push(dependents.iter().max().map(|last| {
            let track = taken_until.iter().position(|until| *until <= row).unwrap_or(taken_until.len());
            taken_until.resize(taken_until.len().max(track + 1), 0);
            taken_until[track] = *last;
            track
        }));
    }
    tracks
}

/// Writes the SVG path that leaves one row at `edge`, runs down the track at `x`, and arrives at a later row.
fn arrow(from: usize, to: usize, x: usize, edge: usize) -> String {
    let middle = |row: usize| row * ROW_HEIGHT + ROW_HEIGHT / 2;
    let (top, bottom) = (middle(from) + OFFSET, middle(to) - OFFSET);
    let (bend, below_top, above_bottom) = (x + CORNER, top + CORNER, bottom - CORNER);
    format!("M{edge} {top}H{bend}Q{x} {top} {x} {below_top}V{above_bottom}Q{x} {bottom} {bend} {bottom}H{edge}")
}
