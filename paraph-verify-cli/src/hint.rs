//! Errors that say what to do next.

use std::fmt;

/// An error's message, with a hint beside it. It can be an error itself, or the context of another.
#[derive(Debug)]
pub struct Hinted {
    message: String,
    hint: String,
}

impl fmt::Display for Hinted {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.message)
    }
}

impl std::error::Error for Hinted {}

/// Pairs what went wrong with what the user can do about it.
pub fn with_hint(message: impl Into<String>, hint: impl Into<String>) -> Hinted {
    Hinted { message: message.into(), hint: hint.into() }
}

/// Finds the outermost hint of an error.
pub fn hint_of(error: &anyhow::Error) -> Option<&str> {
    error.downcast_ref::<Hinted>().map(|hinted| hinted.hint.as_str())
}

/// Writes an error for people: its message and its causes on one line, and its hint on the next.
pub fn describe(error: &anyhow::Error) -> String {
    match hint_of(error) {
        Some(hint) => format!("{error:#}\n{}", help_line(hint)),
        None => format!("{error:#}"),
    }
}

/// Writes a hint as every view shows it.
pub fn help_line(hint: &str) -> String {
    format!("help: {hint}")
}
