//! What a child is given, and what it gives back.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use regex::Regex;

use super::HomeLayer;
use super::environment::variable;
use super::error_lines::end_with_first_error;
use crate::event::{Exit, Failure, Reason};
use crate::plan::ChildKind;

/// The tail of a stream, as a failure quotes it, has at most this many bytes.
const TAIL_BYTES: usize = 4000;
/// The tail of a stream has at most this many lines.
const TAIL_LINES: usize = 40;

/// Where a child runs, and all that it is given.
#[derive(Debug, Clone, Default)]
pub struct ChildSettings {
    pub directory: PathBuf,
    pub home: PathBuf,
    pub temp: PathBuf,
    /// The directory that holds the child's worktree, its home and its temporary directories, and nothing else.
    pub base: Option<PathBuf>,
    /// The directory that the child sees as `/tmp`, where the sandbox can do that. Without one it gets an empty `/tmp`.
    pub system_temp: Option<PathBuf>,
    /// The file that the child sees as `/etc/passwd`, where the sandbox can do that. No child can reach its directory.
    pub accounts: Option<PathBuf>,
    /// The caches that lie under the child's home.
    pub home_layer: Option<Arc<HomeLayer>>,
    pub readable: Vec<PathBuf>,
    pub writable: Vec<PathBuf>,
    pub env: BTreeMap<String, String>,
    /// The kind decides which hosts the child may reach.
    pub kind: ChildKind,
    /// The address of the child's model proxy, which it may reach whatever the policy lists.
    pub model_proxy: Option<SocketAddr>,
}

impl ChildSettings {
    pub fn of_kind(self, kind: ChildKind) -> Self {
        Self { kind, ..self }
    }

    /// Sets a variable for the child.
    pub fn set(&mut self, name: &str, value: impl ToString) {
        self.env.insert(name.to_owned(), value.to_string());
    }

    /// Returns the path through which paraph itself must read and write the child's home.
    pub fn home_from_outside(&self) -> PathBuf {
        self.home_layer.as_ref().map_or_else(|| self.home.clone(), |layer| layer.seen_from_outside())
    }

    /// Passes on each of the named variables that is set in paraph's own environment.
    pub fn granted(mut self, names: &[String]) -> Self {
        for name in names {
            if let Some(value) = variable(name) {
                self.set(name, value);
            }
        }
        self
    }
}

/// How a child ended, and what it printed. `stdout` and `stderr` are masked.
#[derive(Debug, Clone)]
pub struct ChildResult {
    pub exit: Exit,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
    /// The stdout as the child wrote it, for parsing and for the next node. It must never be stored or shown.
    /// If the middle of the output was dropped, this is the same as `stdout`.
    pub unmasked_stdout: Vec<u8>,
    pub elapsed: Duration,
    /// The setting to change, if the sandbox seems to be why the child failed.
    pub hint: Option<String>,
}

impl ChildResult {
    /// Returns the result of a child that was not allowed to start, or whose output is lost.
    pub fn stopped() -> Self {
        Self {
            exit: Exit::Stopped,
            stdout: Vec::new(),
            stderr: Vec::new(),
            unmasked_stdout: Vec::new(),
            elapsed: Duration::ZERO,
            hint: None,
        }
    }

    /// Returns stdout and then stderr as text, without colour codes.
    pub fn text(&self) -> String {
        let mut both = self.stdout.clone();
        if !both.is_empty() && !both.ends_with(b"\n") {
            both.push(b'\n');
        }
        both.extend_from_slice(&self.stderr);
        colourless_text(&both)
    }

    /// Returns the end of each stream, where the cause of a failure usually is, after its first error if that is higher up.
    pub fn output_tail(&self) -> String {
        let tail = |stream: &[u8]| end_with_first_error(&colourless_text(stream), TAIL_BYTES, TAIL_LINES);
        let mut tails = vec![tail(&self.stdout), tail(&self.stderr)];
        tails.retain(|tail| !tail.is_empty());
        tails.join("\n")
    }

    /// Refuses a child that did not succeed. `what` names the child in the message.
    pub fn check(&self, what: &str, reason: Reason) -> Result<(), Failure> {
        match self.failure(what, reason) {
            Some(failure) => Err(failure),
            None => Ok(()),
        }
    }

    /// Describes how the child failed, unless it succeeded. `what` names the child in the message.
    pub fn failure(&self, what: &str, reason: Reason) -> Option<Failure> {
        if self.exit.is_success() {
            return None;
        }
        let reason = self.exit.limit_passed().filter(|_| reason == Reason::Exit).unwrap_or(reason);
        let failure = Failure::new(reason, format!("{what} {}", self.exit));
        Some(failure.with_detail(self.output_tail()).with_hint(self.hint.clone()))
    }
}

fn colourless_text(bytes: &[u8]) -> String {
    without_colour(&String::from_utf8_lossy(bytes)).into_owned()
}

/// Removes terminal colour codes, also as XML writers escape them.
pub fn without_colour(text: &str) -> Cow<'_, str> {
    static COLOUR: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?:\x1b|&#27;|&#x1[bB];)(?:\[[0-9;?]*[A-Za-z])?").expect("colour codes are a valid pattern")
    });
    // Most texts have no escape character, so most runs never compile the pattern.
    if !text.contains('\x1b') && !text.contains("&#") {
        return Cow::Borrowed(text);
    }
    COLOUR.replace_all(text, "")
}
