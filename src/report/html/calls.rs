//! One call of an agent: the whole prompt that it got, and what it said and did, turn by turn.

use maud::{Markup, html};

use super::parts::{fit, left_out, left_out_of, links};
use super::quotes::{QUOTE_BYTES, quote};
use super::source::PageSource;
use crate::base::count;
use crate::event::{AgentCall, Purpose, Turn};
use crate::report::text::{self, headline};

/// The name of a program, its version, its model and a tool are each cut to this length.
const NAME_CHARACTERS: usize = 80;
/// Of a long call, the turns at its start and those at its end are shown, each within this room.
const START_BYTES: usize = 8 << 10;
const END_BYTES: usize = 24 << 10;
const WORDS_BYTES: usize = 3000;
const TOOL_BYTES: usize = 800;
/// The room for the calls of one candidate, of which a loop can make many.
const CALLS_BYTES: usize = 96 << 10;

/// Shows some calls in their order. If they do not all fit, the last ones are kept.
pub fn render(source: &PageSource, calls: &[&AgentCall]) -> Markup {
    let shown = last_that_fit(calls.iter().map(|call| one_call(source, call)), CALLS_BYTES);
    html! {
        (left_out(calls.len() - shown.len(), "earlier call"))
        @for call in shown { (call) }
    }
}

/// Makes items from the last one backwards until they have filled `bytes`, and gives them in their own order.
fn last_that_fit(items: impl DoubleEndedIterator<Item = Markup>, bytes: usize) -> Vec<Markup> {
    let (mut kept, mut bytes_used) = (Vec::new(), 0);
    for item in items.rev() {
        bytes_used += item.0.len();
        kept.push(item);
        if bytes_used >= bytes {
            break;
        }
    }
    kept.reverse();
    kept
}

fn one_call(source: &PageSource, call: &AgentCall) -> Markup {
    let whose = match call.purpose {
        Purpose::Plan => "The planner's",
        Purpose::Review => "The reviewer's",
        Purpose::Work | Purpose::Other => "The agent's",
    };
    let bytes = call.turns.as_ref().and_then(|turns| source.read(turns)).unwrap_or_default();
    let turns = joined(Turn::read_lines(&bytes));
    let prompt = quote(&source.text(&call.prompt), QUOTE_BYTES);
    html! {
        details.more {
            summary {
                (whose) " prompt"
                @if !turns.is_empty() { " and " (count(turns.len(), "turn")) }
                " " small { (program(call)) " · " (call.exit) " · cost " (text::cost(call.usage)) }
            }
            (links(call_links(source, call)))
            @if !prompt.0.is_empty() { details.prompt open[turns.is_empty()] { summary { "The prompt" } (prompt) } }
            div.turns { (first_and_last(source, call, &turns)) }
        }
    }
}

/// Names a call's program, with its version and its model.
pub fn program(call: &AgentCall) -> String {
    let parts = [&call.cli].into_iter().chain(&call.version).chain(&call.model);
    parts.map(|part| headline(part, NAME_CHARACTERS)).collect::<Vec<_>>().join(" · ")
}

pub fn call_links(source: &PageSource, call: &AgentCall) -> Markup {
    html! {
        (source.link(&call.prompt, "prompt"))
        @if let Some(turns) = &call.turns { (source.link(turns, "turns")) }
        (source.link(&call.stdout, "stdout"))
        (source.link(&call.stderr, "stderr"))
    }
}

/// Makes one turn of the pieces in which a message came, and drops the turns that have nothing to show.
fn joined(pieces: Vec<Turn>) -> Vec<Turn> {
    let mut turns: Vec<Turn> = Vec::new();
    for piece in pieces {
        match (turns.last_mut(), piece) {
            (Some(Turn::Said { text }), Turn::Said { text: more }) => *text += &more,
            (_, piece) => turns.push(piece),
        }
    }
    turns.retain(|turn| match turn {
        Turn::Said { text } | Turn::ToolResult { text, failed: false } => !text.trim().is_empty(),
        Turn::ToolCall { .. } | Turn::ToolResult { failed: true, .. } => true,
        Turn::Other => false,
    });
    turns
}

fn first_and_last(source: &PageSource, call: &AgentCall, turns: &[Turn]) -> Markup {
    let start = fit(turns.iter().map(turn), START_BYTES);
    let end = last_that_fit(turns[turns.len() - start.left_out..].iter().map(turn), END_BYTES);
    let whole = html! { @if let Some(turns) = &call.turns { (source.link(turns, "all the turns")) } };
    html! {
        (start.markup)
        (left_out_of(start.left_out - end.len(), "turn", whole))
        @for turn in end { (turn) }
    }
}

fn turn(turn: &Turn) -> Markup {
    html! {
        @match turn {
            Turn::Said { text } => { small { "said" } div.said { (quote(text, WORDS_BYTES)) } }
            Turn::ToolCall { tool, input } => {
                small { "tool" } (quote(&format!("{} {input}", headline(tool, NAME_CHARACTERS)), TOOL_BYTES))
            }
            Turn::ToolResult { text, failed: false } => { small { "result" } div { (quote(text, TOOL_BYTES)) } }
            Turn::ToolResult { text, failed: true } => { small.bad { "failed" } div { (quote(text, TOOL_BYTES)) } }
            Turn::Other => {}
        }
    }
}
