//! What agents do, as lines of text: one for each step while they run, and a whole transcript.

use super::{Style, Tone};
use crate::base::count;
use crate::event::{Activity, ActivityChange, CallHeading, Caller, Event, Note, Purpose, RoundKind, Turn};
use crate::process::without_colour;
use crate::report::text::{self, headline};

const TOOL_CHARACTERS: usize = 120;
const RESULT_LINES_SHOWN: usize = 12;

/// Gives the word for what a call is doing.
pub fn phase(caller: &Caller) -> &'static str {
    match caller.purpose {
        Purpose::Plan => "planning",
        Purpose::Review => "reviewing",
        Purpose::Work | Purpose::Other => "working",
    }
}

/// Names a call's node and its program, such as "fix (claude, candidate 2)".
pub fn call_title(CallHeading { caller, cli }: &CallHeading) -> String {
    let candidate = caller.candidate.filter(|number| *number > 1).map(|number| format!(", candidate {number}"));
    format!("{} ({cli}{})", caller.node.as_deref().unwrap_or("the goal"), candidate.unwrap_or_default())
}

/// Puts a call of a tool on one short line.
pub fn tool_headline(tool: &str, input: &str) -> String {
    let lines: Vec<&str> = input.trim().lines().map(str::trim).collect();
    headline(&without_colour(&format!("{tool} {}", lines.join(" ↵ "))), TOOL_CHARACTERS)
}

/// Writes the line for some news of a call, in a log that cannot redraw its lines. Most news needs none.
pub fn activity_line(Activity { call, change, usage }: &Activity, style: Style) -> String {
    let cost = if usage.tokens() > 0 { format!(", {} so far", text::money(*usage)) } else { String::new() };
    let line = match change {
        ActivityChange::ToolCall { tool, input } => {
            format!("{}{cost}: {}", call_title(call), tool_headline(tool, input))
        }
        // A node's own work has its line `started`.
        ActivityChange::Started if call.caller.purpose != Purpose::Work => call_title(call),
        _ => return String::new(),
    };
    style.line(Tone::Plain, phase(&call.caller), &line)
}

/// Writes the line that says that a gate has begun to judge one change or several, in such a log.
pub fn phase_line(event: &Event, style: Style) -> String {
    let Event::Note(Note::GateStarted { gate, node, round, .. }) = event else { return String::new() };
    let text = match (node, round) {
        (None, RoundKind::Combined) => format!("the changes together: gate {gate}"),
        (None, _) => return String::new(),
        (Some(node), RoundKind::OldTests) => format!("{node}: gate {gate}, with the old tests"),
        (Some(node), RoundKind::OldCode) => format!("{node}: gate {gate}, on the old code"),
        (Some(node), _) => format!("{node}: gate {gate}"),
    };
    style.line(Tone::Plain, "checking", &text)
}

/// Writes the turns of one call.
pub fn transcript(turns: &[Turn], style: Style) -> String {
    let mut lines = String::new();
    for group in turns.chunk_by(|one, next| matches!((one, next), (Turn::Said { .. }, Turn::Said { .. }))) {
        match &group[0] {
            Turn::Said { .. } => {
                let words: String = group.iter().filter_map(words_of).collect();
                if !words.trim().is_empty() {
                    lines += &style.line(Tone::Good, "said", without_colour(&words).trim_matches('\n').trim_end());
                }
            }
            Turn::ToolCall { tool, input } => {
                lines += &style.line(Tone::Careful, "tool", without_colour(&format!("{tool} {input}")).trim_end());
            }
            Turn::ToolResult { text, failed } => {
                if *failed {
                    lines += &style.line(Tone::Bad, "failed", "that call gave an error");
                }
                let text = without_colour(text);
                let left_out = text.trim_end().lines().count().saturating_sub(RESULT_LINES_SHOWN);
                let more = (left_out > 0).then(|| format!("… and {} more", count(left_out, "line")));
                lines += &style.quote(text.trim_end().lines().take(RESULT_LINES_SHOWN).chain(more.as_deref()));
            }
            Turn::Other => {}
        }
    }
    lines
}

fn words_of(turn: &Turn) -> Option<&str> {
    if let Turn::Said { text } = turn { Some(text) } else { None }
}
