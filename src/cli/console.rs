//! Writes to the terminal. A closed pipe is no reason to lose a run, so failures to write are ignored.

use std::io::{self, IsTerminal, Write};

use crate::plan::Problems;
use crate::process::variable;
use crate::report::terminal::{Style, Tone};
use crate::report::text::harmless;

pub fn out(text: &str) {
    let _ = io::stdout().lock().write_all(text.as_bytes());
}

pub fn err(text: &str) {
    let _ = io::stderr().lock().write_all(text.as_bytes());
}

pub fn json(document: &impl serde::Serialize) -> anyhow::Result<()> {
    // A runner would take `##[` for a command even inside a JSON string.
    out(&(serde_json::to_string_pretty(document)?.replace("##[", r"##\u005b") + "\n"));
    Ok(())
}

pub fn out_style() -> Style {
    style(io::stdout().is_terminal())
}

pub fn err_style() -> Style {
    style(io::stderr().is_terminal())
}

fn style(is_terminal: bool) -> Style {
    Style {
        colour: is_terminal && variable("NO_COLOR").is_none() && variable("TERM").is_none_or(|term| term != "dumb"),
    }
}

pub fn error(error: &anyhow::Error) {
    let text = match error.downcast_ref::<Problems>() {
        Some(problems) => harmless(&problems.to_string()),
        None => format!("{}: {}", err_style().paint(Tone::Bad, "error"), harmless(&format!("{error:#}"))),
    };
    err(&format!("{text}\n"));
}
