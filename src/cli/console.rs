//! The commands print with these functions. All text goes through the [`printer`], so no caller waits for a reader.

use std::backtrace::{Backtrace, BacktraceStatus};
use std::io;
use std::panic::PanicHookInfo;

pub use paraph_verify_cli::terminal::is_dumb_terminal;
use paraph_verify_cli::terminal::{error_text, has_colour, json_text};

use crate::plan::Problems;
use crate::process::printer::{self, Target};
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
    out(&json_text(document)?);
    Ok(())
}

pub fn out_style() -> Style {
    Style { colour: has_colour(&io::stdout()) }
}

pub fn err_style() -> Style {
    Style { colour: has_colour(&io::stderr()) }
}

/// Prints an error with its hint. Mistakes in a manifest or a policy bring their own heading.
pub fn error(error: &anyhow::Error) {
    err(&match error.downcast_ref::<Problems>() {
        Some(problems) => sanitize(&format!("{problems}\n")),
        None => error_text(err_style().colour, error),
    });
}

/// Prints a panic's message, and the backtrace if `RUST_BACKTRACE` asks for one.
pub fn panic(panic: &PanicHookInfo) {
    err(&sanitize(&format!("paraph {panic}\n")));
    let backtrace = Backtrace::capture();
    if backtrace.status() == BacktraceStatus::Captured {
        err(&backtrace.to_string());
    }
}
