//! What an agent program printed, and what that says about its call.

use serde_json::Value;

use super::budget::says_account_is_empty;
use crate::base::first_bytes;
use crate::event::{Failure, Reason, Usage};
use crate::process::ChildResult;

/// A message from a program or a provider is cut to this many bytes.
const LONGEST_MESSAGE: usize = 500;
/// These phrases show that an error is about credentials.
const AUTH_PHRASES: [&str; 5] =
    ["authenticat", "unauthorized", "invalid api key", "api key not valid", "not logged in"];

/// The unmasked output of one call of a built-in program.
pub struct Transcript {
    /// The program's stdout.
    pub text: String,
    /// The lines of `text` that are JSON.
    pub events: Vec<Value>,
    /// The text that the program wrote to its call's record file.
    pub record: String,
}

/// What a program says of its own call.
#[derive(Debug, Default)]
pub struct ProgramReport {
    /// The program's final message.
    pub answer: String,
    /// The program's version, if it states that during the call.
    pub version: Option<String>,
    pub model: Option<String>,
    pub tokens: Option<Usage>,
    pub cost_usd: Option<f64>,
    pub error: Option<ProgramError>,
}

/// An error that a program reported.
#[derive(Debug)]
pub struct ProgramError {
    pub reason: Reason,
    pub message: String,
}

impl Transcript {
    pub fn new(stdout: &[u8], record: String) -> Self {
        let text = String::from_utf8_lossy(stdout).into_owned();
        let events = text.lines().filter_map(|line| serde_json::from_str(line).ok()).collect();
        Self { text, events, record }
    }

    /// Returns the events whose `type` is `kind`.
    pub fn all(&self, kind: &str) -> impl DoubleEndedIterator<Item = &Value> {
        self.events.iter().filter(move |event| event["type"] == kind)
    }

    /// Returns the last event whose `type` is `kind`, or `Null` if there is none.
    pub fn last(&self, kind: &str) -> &Value {
        self.all(kind).next_back().unwrap_or(&Value::Null)
    }
}

impl ProgramError {
    /// Makes an error of a program's message. Its wording decides whether the account or the credentials are to blame.
    pub fn from_message(message: &str) -> Self {
        if says_account_is_empty(message) {
            return Self { reason: Reason::Budget, message: message.to_owned() };
        }
        let lower = message.to_lowercase();
        let mut words = lower.split(|character: char| !character.is_alphanumeric());
        let is_auth = AUTH_PHRASES.iter().any(|phrase| lower.contains(phrase)) || words.any(|word| word == "401");
        Self { reason: if is_auth { Reason::Auth } else { Reason::Exit }, message: message.to_owned() }
    }
}

impl ProgramReport {
    /// Returns the usage that the program claims. `price` adds the cost if the program names none.
    pub fn usage(&self, price: impl Fn(Usage) -> Usage) -> Usage {
        match (self.tokens, self.cost_usd) {
            (tokens, Some(priced_usd)) if priced_usd > 0.0 => Usage { priced_usd, ..tokens.unwrap_or_default() },
            (Some(tokens), _) if tokens.tokens() > 0 => price(tokens),
            // Only a call that failed can have used nothing. Otherwise zeros mean that the program does not know.
            (Some(nothing), _) if self.error.is_some() => nothing,
            _ => Usage::unknown(),
        }
    }

    /// Describes how the call failed, unless it succeeded. A reported error counts whatever the exit code was.
    pub fn failure(&self, cli: &str, ran: &ChildResult) -> Option<Failure> {
        match &self.error {
            Some(error) if ran.exit.limit_passed().is_none() => {
                let message = format!("`{cli}` failed: {}", one_line(&error.message));
                Some(Failure::new(error.reason, message).with_hint(ran.hint.clone()))
            }
            _ => ran.failure(&format!("`{cli}`"), Reason::Exit),
        }
    }
}

/// Shortens a message from a program or a provider, and puts it on one line.
pub fn one_line(text: &str) -> String {
    first_bytes(text, LONGEST_MESSAGE).split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Reads a line of a program's stdout as JSON. Any other text gives `Null`.
pub fn event_in(line: &str) -> Value {
    serde_json::from_str(line).unwrap_or_default()
}

/// Returns a JSON string's text, or an empty text for any other value.
pub fn text_of(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}
