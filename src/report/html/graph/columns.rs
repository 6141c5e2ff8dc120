//! The plan as boxes and arrows, with one column for each depth. This needs a wide screen.

use maud::{Markup, html};

use super::DepthGroup;
use crate::event::{NodeRecord, NodeStatus, RunState};
use crate::plan::{Graph, Node};
use crate::report::html::nodes::node_tone;
use crate::report::text::{self, headline};

/// With more columns, the picture would have to shrink until its names are hard to read.
const MOST_COLUMNS: usize = 5;
const MOST_ROWS: usize = 16;

// The sizes of the picture are in pixels.
const BOX_WIDTH: usize = 176;
const BOX_HEIGHT: usize = 52;
const COLUMN_GAP: usize = 48;
const ROW_GAP: usize = 16;
const COLUMN_WIDTH: usize = BOX_WIDTH + COLUMN_GAP;
const ROW_HEIGHT: usize = BOX_HEIGHT + ROW_GAP;
/// This much is left free around the picture, so that the outlines of its outer boxes are not clipped.
const BORDER: usize = 1;
/// An arrow that bows leaves its box, and reaches the next, over these distances.
const BOW_START: usize = 20;
const BOW_END: usize = 30;

// This many characters fit into a box.
const ID_CHARACTERS: usize = 17;
const PROGRAM_CHARACTERS_BESIDE_TIME: usize = 14;
const PROGRAM_CHARACTERS_BESIDE_STATUS: usize = 12;

#[derive(Clone, Copy, Default)]
struct Point {
    x: usize,
    y: usize,
}

/// A curve from the right side of one box to the left side of another.
struct Arrow {
    from: Point,
    to: Point,
}

/// Tells whether the plan fits, with every name whole.
pub fn can_draw(state: &RunState, columns: &[DepthGroup]) -> bool {
    (1..=MOST_COLUMNS).contains(&columns.len())
        && columns.iter().all(|column| column.len() <= MOST_ROWS)
        && state.nodes.iter().all(|node| node.id.len() <= ID_CHARACTERS)
}

pub fn render(state: &RunState, graph: &Graph, columns: &[DepthGroup]) -> Markup {
    let rows = columns.iter().map(Vec::len).max().unwrap_or(1);
    let corners = place_boxes(graph, columns, rows);
    let width = columns.len() * COLUMN_WIDTH - COLUMN_GAP + 2 * BORDER;
    let mut height = rows * ROW_HEIGHT - ROW_GAP + 2 * BORDER;
    let mut arrows = Vec::new();
    for (node, dependencies) in graph.dependencies.iter().enumerate() {
        for dependency in dependencies {
            let arrow = Arrow::between(corners[*dependency], corners[node]);
            height = height.max(arrow.bottom());
            arrows.push(arrow);
        }
    }
    html! {
        div.card.graph {
            svg viewBox={ "0 0 " (width) " " (height) } width=(width) role="img"
                aria-label="The nodes and their dependencies"
            {
                marker #tip viewBox="0 0 8 8" refX="8" refY="4" markerWidth="5" markerHeight="5" orient="auto" {
                    polygon points="0,0 8,4 0,8" {}
                }
                @for arrow in &arrows { path d=(arrow.path()) {} }
                @for (index, node) in state.nodes.iter().enumerate() {
                    (node_box(state, node, &state.run.plan.nodes[index], corners[index]))
                }
            }
        }
    }
}

/// Finds the top left corner of each node's box. Each column is centred in the height of the longest.
fn place_boxes(graph: &Graph, columns: &[DepthGroup], rows: usize) -> Vec<Point> {
    let mut corners = vec![Point::default(); graph.dependencies.len()];
    for (depth, column) in columns.iter().enumerate() {
        // The nodes are ordered by the mean height of their dependencies, so that few arrows cross.
        let mut column = column.clone();
        column.sort_by_key(|node| {
            let dependencies = &graph.dependencies[*node];
            let sum: usize = dependencies.iter().map(|dependency| corners[*dependency].y).sum();
            sum / dependencies.len().max(1)
        });
        let top = BORDER + (rows - column.len()) * ROW_HEIGHT / 2;
        for (row, node) in column.into_iter().enumerate() {
            corners[node] = Point { x: BORDER + depth * COLUMN_WIDTH, y: top + row * ROW_HEIGHT };
        }
    }
    corners
}

impl Arrow {
    /// Joins the boxes that have these top left corners.
    fn between(from: Point, to: Point) -> Self {
        Self {
            from: Point { x: from.x + BOX_WIDTH, y: from.y + BOX_HEIGHT / 2 },
            to: Point { x: to.x, y: to.y + BOX_HEIGHT / 2 },
        }
    }

    /// Tells whether the arrow bows. A long, level one does, or it would run behind the boxes between its ends.
    fn bows(&self) -> bool {
        self.to.x > self.from.x + COLUMN_WIDTH && self.from.y == self.to.y
    }

    fn bottom(&self) -> usize {
        if self.bows() { self.to.y + BOX_HEIGHT } else { self.to.y }
    }

    /// Writes the arrow as an SVG path of one cubic curve.
    fn path(&self) -> String {
        let Self { from, to } = self;
        let control_points = if self.bows() {
            format!("{} {y} {} {y}", from.x + BOW_START, to.x - BOW_END, y = self.bottom())
        } else {
            format!("{x} {} {x} {}", from.y, to.y, x = from.x.midpoint(to.x))
        };
        format!("M{} {}C{control_points} {} {}", from.x, from.y, to.x, to.y)
    }
}

fn node_box(state: &RunState, node: &NodeRecord, planned: &Node, corner: Point) -> Markup {
    let program = planned.agent().map_or("command", |agent| agent.escalation.at(node.attempts()).cli);
    let note = match node.seconds() {
        Some(seconds) if node.status == NodeStatus::Succeeded && node.failure.is_none() => {
            format!("{} · {}", headline(program, PROGRAM_CHARACTERS_BESIDE_TIME), text::duration(seconds))
        }
        _ => format!("{} · {}", headline(program, PROGRAM_CHARACTERS_BESIDE_STATUS), node.status),
    };
    let position = format!("translate({} {})", corner.x, corner.y);
    html! {
        a href={ "#node-" (node.id) } class=(node_tone(state, node)) transform=(position) {
            title { (node.id) ": " (node.status) }
            rect width=(BOX_WIDTH) height=(BOX_HEIGHT) rx="9" {}
            circle cx="17" cy="18" r="4.5" {}
            text x="30" y="23" { (node.id) }
            text.note x="30" y="40" { (note) }
        }
    }
}
