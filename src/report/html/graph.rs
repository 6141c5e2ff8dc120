//! The plan as a picture: boxes and arrows while they fit, and then one square a node.

use std::collections::HashSet;

use super::{escape, left_out, tone};
use crate::event::RunState;
use crate::plan::Graph;
use crate::report::text::{self, headline};

const MOST_COLUMNS: usize = 6;
const MOST_ROWS: usize = 10;
const WIDTH: usize = 184;
const HEIGHT: usize = 52;
const COLUMN: usize = WIDTH + 56;
const ROW: usize = HEIGHT + 16;

pub fn render(state: &RunState, shown: &HashSet<&str>) -> String {
    let graph = state.run.plan.graph();
    let columns = columns(&graph);
    if columns.is_empty() {
        String::new()
    } else if columns.len() <= MOST_COLUMNS && columns.iter().all(|column| column.len() <= MOST_ROWS) {
        boxes(state, &graph, &columns)
    } else {
        squares(state, &columns, shown)
    }
}

/// Nodes by the length of their longest chain of dependencies. The plan's order is topological.
fn columns(graph: &Graph) -> Vec<Vec<usize>> {
    let (mut columns, mut depths) = (Vec::<Vec<usize>>::new(), Vec::<usize>::new());
    for (node, needs) in graph.dependencies.iter().enumerate() {
        let depth = needs.iter().filter_map(|need| depths.get(*need)).max().map_or(0, |deepest| deepest + 1);
        columns.resize_with(columns.len().max(depth + 1), Vec::new);
        columns[depth].push(node);
        depths.push(depth);
    }
    columns
}

fn boxes(state: &RunState, graph: &Graph, columns: &[Vec<usize>]) -> String {
    let rows = columns.iter().map(Vec::len).max().unwrap_or(1);
    let mut places = vec![(0, 0); state.nodes.len()];
    for (depth, column) in columns.iter().enumerate() {
        // Level with what it depends on, so that few arrows cross.
        let level = |node: &usize| {
            let needs = &graph.dependencies[*node];
            needs.iter().map(|need| places[*need].1).sum::<usize>() / needs.len().max(1)
        };
        let mut column = column.clone();
        column.sort_by_key(level);
        for (row, node) in column.iter().enumerate() {
            places[*node] = (1 + depth * COLUMN, 1 + row * ROW + (rows - column.len()) * ROW / 2);
        }
    }

    let (mut arrows, mut boxes, mut height) = (String::new(), String::new(), rows * ROW - (ROW - HEIGHT) + 2);
    for (index, (node, planned)) in state.nodes.iter().zip(&state.run.plan.nodes).enumerate() {
        let (x, y) = places[index];
        for (from_x, from_y) in graph.dependencies[index].iter().map(|need| places[*need]) {
            let (x0, y0, y1) = (from_x + WIDTH, from_y + HEIGHT / 2, y + HEIGHT / 2);
            let middle = x0.midpoint(x);
            // A long, level arrow would run behind the boxes between its ends, so it bows below them.
            let bow = if x > x0 + COLUMN && y0 == y1 { HEIGHT } else { 0 };
            let (first, second) = if bow == 0 { (middle, middle) } else { (x0 + 20, x - 30) };
            height = height.max(y1 + bow);
            arrows += &format!(r#"<path d="M{x0} {y0}C{first} {} {second} {} {x} {y1}"/>"#, y0 + bow, y1 + bow);
        }
        let who = planned.agent().map_or("command", |agent| agent.escalation.at(node.attempts()).cli);
        let note = match node.seconds().filter(|_| node.failure.is_none() && tone(node.status) == "good") {
            Some(seconds) => format!("{} · {}", headline(who, 14), text::duration(seconds)),
            None => format!("{} · {}", headline(who, 12), node.status),
        };
        boxes += &format!(
            r##"<a href="#node-{id}" class="{}" transform="translate({x} {y})"><title>{id}: {}</title><rect width="{WIDTH}" height="{HEIGHT}" rx="9"/><circle cx="17" cy="18" r="4.5"/><text x="30" y="23">{}</text><text class="note" x="30" y="40">{}</text></a>"##,
            tone(node.status),
            node.status,
            escape(&headline(&node.id, 17)),
            escape(&note),
            id = escape(&node.id),
        );
    }
    let width = columns.len() * COLUMN - (COLUMN - WIDTH) + 2;
    format!(
        r#"<div class="card graph"><svg viewBox="0 0 {width} {height}" width="{width}" role="img" aria-label="The nodes and their dependencies"><marker id="tip" viewBox="0 0 8 8" refX="8" refY="4" markerWidth="5" markerHeight="5" orient="auto"><polygon points="0,0 8,4 0,8"/></marker>{arrows}{boxes}</svg></div>"#
    )
}

fn squares(state: &RunState, columns: &[Vec<usize>], shown: &HashSet<&str>) -> String {
    let group = |column: &Vec<usize>| {
        let nodes = column.iter().map(|index| &state.nodes[*index]).filter(|node| shown.contains(node.id.as_str()));
        let squares = nodes.map(|node| {
            let id = escape(&node.id);
            format!(r##"<a href="#node-{id}" class="{}" title="{id}: {}"></a>"##, tone(node.status), node.status)
        });
        Some(squares.collect::<String>()).filter(|all| !all.is_empty()).map(|all| format!("<div>{all}</div>"))
    };
    format!(
        "<p>One square a node, and a red dot where one failed. Each group is one dependency deeper than the group before it.</p>\
         <div class=\"card squares\">{}</div>{}",
        columns.iter().filter_map(group).collect::<String>(),
        left_out(state.nodes.len() - shown.len(), "node"),
    )
}
