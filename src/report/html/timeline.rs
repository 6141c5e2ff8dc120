//! The timeline: one lane for each node, gate and kind of step, with a bar for each time that it ran.

use indexmap::IndexMap;
use maud::{Markup, html};

use super::MOST_ITEMS;
use super::parts::left_out;
use super::source::PageSource;
use crate::base::count;
use crate::event::{AttemptRecord, Entry, GateResult, Round, RunState, StepResult};
use crate::report::spans::{ActivitySpan, SpanSubject, spans};
use crate::report::text;
use crate::report::tone::Tone;

/// With more nodes than this, their lanes are drawn thin and without names.
const MOST_NAMED: usize = 40;
const MOST_BARS: usize = 2000;
/// The thin lanes share this many pixels.
const THIN_LANES_HEIGHT: usize = 320;
const AXIS_INTERVALS: u8 = 4;
/// The axis of a run that is shorter than this many seconds is marked in milliseconds.
const SHORT_RUN_SECONDS: f64 = 2.0;
/// A run is taken to last at least this long, because the bars are drawn as fractions of it.
const LEAST_SECONDS: f64 = 0.001;

/// The bars of each lane, by the lane's name.
type Lanes<'a> = IndexMap<&'a str, Vec<Markup>>;

/// The appearance of a bar, apart from its position.
struct Bar {
    tone: Tone,
    tooltip: String,
    /// The words on the bar itself, which most bars do without.
    label: Option<String>,
}

pub fn render(source: &PageSource, entries: &[Entry]) -> Markup {
    let state = source.state;
    let mut nodes = Lanes::new();
    let mut steps = Lanes::new();
    let mut gates = Lanes::new();
    let spans = spans(state, entries);
    let mut drawn = 0;
    for span in &spans {
        let (lane, bar) = match span.activity {
            SpanSubject::Attempt { node, .. } if !source.shows(node) => continue,
            SpanSubject::Attempt { node, attempt } => {
                (nodes.entry(node), Bar::of_attempt(node, attempt, source.nodes_shown() <= MOST_NAMED))
            }
            SpanSubject::Gate(round, gate) => (gates.entry(&gate.gate), Bar::of_gate(round, gate)),
            SpanSubject::Step(result) => (steps.entry(result.step.kind.into()), Bar::of_step(result)),
        };
        let bars = lane.or_default();
        if bars.len() < MOST_ITEMS && drawn < MOST_BARS {
            drawn += 1;
            bars.push(bar.draw(span, state));
        }
    }
    if nodes.is_empty() && steps.is_empty() && gates.is_empty() {
        return Markup::default();
    }
    html! {
        div.card.timeline {
            @if nodes.len() <= MOST_NAMED { (named_lanes(None, &nodes)) } @else { (thin_lanes(&nodes)) }
            (named_lanes(Some("step"), &steps))
            (named_lanes(Some("gate"), &gates))
            (axis(run_seconds(state)))
        }
        (left_out(spans.len() - drawn, "bar"))
    }
}

fn run_seconds(state: &RunState) -> f64 {
    state.seconds().max(LEAST_SECONDS)
}

impl Bar {
    fn of_attempt(node: &str, attempt: &AttemptRecord, has_room_for_label: bool) -> Self {
        let (tone, outcome) = match &attempt.failure {
            Some(failure) => (Tone::Bad, failure.reason.to_string()),
            None if attempt.ended.is_some() => (Tone::Good, "accepted".to_owned()),
            None => (Tone::Careful, "cut short".to_owned()),
        };
        let tooltip = format!("{node}, attempt {}: {outcome}", attempt.number);
        let label = if tone != Tone::Good && has_room_for_label { Some(outcome) } else { None };
        Self { tone, tooltip, label }
    }

    fn of_gate(round: &Round, gate: &GateResult) -> Self {
        let mut tooltip = match &round.node {
            Some(node) => format!("{} of {node}: {}", round.round, text::gate_word(gate)),
            None => format!("{}: {}", round.round, text::gate_word(gate)),
        };
        if gate.tolerated > 0 {
            tooltip += &format!(", {} failing as before", gate.tolerated);
        }
        Self { tone: Tone::of_gate(gate), tooltip, label: None }
    }

    fn of_step(result: &StepResult) -> Self {
        let tone = if result.exit.is_success() { Tone::Good } else { Tone::Careful };
        Self { tone, tooltip: format!("{} {}", text::step_title(&result.step), result.exit), label: None }
    }

    fn draw(&self, span: &ActivitySpan, state: &RunState) -> Markup {
        let percent = |seconds: f64| (100.0 * seconds / run_seconds(state)).clamp(0.0, 100.0);
        let offset = span.start.duration_since(state.started).as_secs_f64();
        let length = span.end.duration_since(span.start).as_secs_f64();
        let position = format!("left:{:.2}%;width:{:.2}%", percent(offset), percent(length));
        html! {
            i class=(self.tone) style=(position) title={ (self.tooltip) ", " (text::duration(length)) } {
                @if let Some(label) = &self.label { (label) }
            }
        }
    }
}

fn named_lanes(kind: Option<&str>, lanes: &Lanes) -> Markup {
    html! {
        @for (name, bars) in lanes {
            span {
                @if let Some(kind) = kind { small { (kind) } " " }
                (name)
            }
            div { @for bar in bars { (bar) } }
        }
    }
}

fn thin_lanes(nodes: &Lanes) -> Markup {
    let height = (THIN_LANES_HEIGHT / nodes.len()).max(1);
    html! {
        span { (count(nodes.len(), "node")) }
        div {
            @for bars in nodes.values() {
                div style={ "height:" (height) "px" } { @for bar in bars { (bar) } }
            }
        }
    }
}

fn axis(run_seconds: f64) -> Markup {
    let label = |mark: u8| {
        let seconds = run_seconds * f64::from(mark) / f64::from(AXIS_INTERVALS);
        if run_seconds < SHORT_RUN_SECONDS { format!("{:.0}ms", seconds * 1000.0) } else { text::duration(seconds) }
    };
    html! {
        // The empty cell stands under the names of the lanes.
        span {}
        footer { @for mark in 0..=AXIS_INTERVALS { small { (label(mark)) } } }
    }
}
