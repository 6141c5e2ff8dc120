//! One lane for each node, gate and kind of step, with a bar for each time that it ran.

use std::collections::HashSet;

use indexmap::IndexMap;

use super::{MOST, escape};
use crate::event::{Entry, RunState};
use crate::report::spans::{Activity, Span, spans};
use crate::report::text::{self, gate_word};

/// With more lanes than this, they are drawn thin and without names.
const MOST_NAMED: usize = 40;

pub fn render(state: &RunState, entries: &[Entry], shown: &HashSet<&str>) -> String {
    let whole = state.seconds().max(0.001);
    let (mut nodes, mut gates) = (IndexMap::<&str, Vec<String>>::new(), IndexMap::<&str, Vec<String>>::new());
    let mut steps = IndexMap::<&str, Vec<String>>::new();
    for Span { start, end, activity } in spans(entries) {
        let mut label = String::new();
        let (lane, tone, what) = match activity {
            Activity::Attempt { node, .. } if !shown.contains(node) => continue,
            Activity::Attempt { node, number, outcome } => {
                let (tone, word) = match outcome {
                    Some(Ok(())) => ("good", "accepted".to_owned()),
                    Some(Err(failure)) => ("bad", failure.reason.to_string()),
                    None => ("careful", "cut short".to_owned()),
                };
                if tone != "good" && shown.len() <= MOST_NAMED {
                    label.clone_from(&word);
                }
                (nodes.entry(node), tone, format!("{node}, attempt {number}: {word}"))
            }
            Activity::Gate(round, gate) => {
                let whose = round.node.as_ref().map(|node| format!(" of {node}")).unwrap_or_default();
                let tone = if gate.lets_through() { "good" } else { "bad" };
                (gates.entry(&gate.gate), tone, format!("{}{whose}: {}", round.round, gate_word(gate)))
            }
            Activity::Step(result) => {
                let tone = if result.exit.is_success() { "good" } else { "careful" };
                let what = format!("{} {}", text::step_title(&result.step), result.exit);
                (steps.entry(result.step.kind.into()), tone, what)
            }
        };
        let (from, seconds) =
            (start.duration_since(state.started).as_secs_f64(), end.duration_since(start).as_secs_f64());
        let [left, width] = [from, seconds].map(|part| (100.0 * part / whole).clamp(0.0, 100.0));
        let title = escape(&format!("{what}, {}", text::duration(seconds)));
        lane.or_default().push(format!(
            r#"<i class="{tone}" style="left:{left:.2}%;width:{width:.2}%" title="{title}">{label}</i>"#
        ));
    }
    if nodes.is_empty() && gates.is_empty() && steps.is_empty() {
        return String::new();
    }

    let bars = |bars: &[String]| bars[..bars.len().min(MOST)].concat();
    let lane = |name: &str, content: String| format!("<span>{name}</span><div>{content}</div>\n");
    let mut lanes: String = if nodes.len() <= MOST_NAMED {
        nodes.iter().map(|(node, all)| lane(&escape(node), bars(all))).collect()
    } else {
        let height = (320 / nodes.len()).max(1);
        let thin: String =
            nodes.values().map(|all| format!(r#"<div style="height:{height}px">{}</div>"#, bars(all))).collect();
        lane(&text::count(nodes.len(), "node"), thin)
    };
    lanes.extend(steps.iter().map(|(kind, all)| lane(&format!("<small>step</small> {kind}"), bars(all))));
    lanes.extend(gates.iter().map(|(gate, all)| lane(&format!("<small>gate</small> {}", escape(gate)), bars(all))));
    let mark = |seconds: f64| if whole < 2.0 { format!("{:.0}ms", seconds * 1000.0) } else { text::duration(seconds) };
    let axis: String = (0..=4).map(|part| format!("<small>{}</small>", mark(whole * f64::from(part) / 4.0))).collect();
    format!(r#"<div class="card timeline">{lanes}<span></span><footer>{axis}</footer></div>"#)
}
