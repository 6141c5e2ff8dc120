//! The commands print with these functions. All text goes through the [`printer`], so no caller waits for a reader.

use std::backtrace::{Backtrace, BacktraceStatus};
use std::io::{self, IsTerminal};
use std::panic::PanicHookInfo;

use crate::base::describe;
use crate::plan::Problems;
use crate::process::printer::{self, Target};
use crate::process::variable;
use crate::report::terminal::{Style, Tone};
use crate::report::text::sanitize;

pub fn out(text: &str) {
    printer::print(Target::Stdout, text.as_bytes());
}

pub fn err(text: &str) {
    printer::print(Target::Stderr, text.as_bytes());
}

/// Prints a line on stdout, with a word in the margin.
pub fn out_line(tone: Tone, word: &str, text: &str) {
    out(&out_style().line(tone, word, text));
}

/// Prints a line on stderr, with a word in the margin.
pub fn err_line(tone: Tone, word: &str, text: &str) {
    err(&err_style().line(tone, word, text));
}

/// Waits until everything printed so far can be seen, as a question must be before its answer is read.
pub fn wait_until_shown() {
    printer::flush();
}

/// Prints one JSON document on stdout.
pub fn json(document: &impl serde::Serialize) -> anyhow::Result<()> {
    // A GitHub runner would take `##[` for a command even inside a JSON string.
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
    Style { colour: is_terminal && variable("NO_COLOR").is_none() && !is_dumb_terminal() }
}

/// Tells whether `TERM` says that the terminal knows no escape sequences.
pub fn is_dumb_terminal() -> bool {
    variable("TERM").is_some_and(|term| term == "dumb")
}

/// Prints an error with its hint. Mistakes in a manifest or a policy bring their own heading.
pub fn error(error: &anyhow::Error) {
    let text = match error.downcast_ref::<Problems>() {
        Some(problems) => sanitize(&problems.to_string()),
        None => format!("{}: {}", err_style().paint(Tone::Bad, "error"), sanitize(&describe(error))),
    };
    err(&format!("{text}\n"));
}

/// Prints a panic's message, and the backtrace if `RUST_BACKTRACE` asks for one.
pub fn panic(panic: &PanicHookInfo) {
    err(&sanitize(&format!("paraph {panic}\n")));
    let backtrace = Backtrace::capture();
    if backtrace.status() == BacktraceStatus::Captured {
        err(&backtrace.to_string());
    }
}
