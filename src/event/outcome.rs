//! How processes, nodes and runs end.

use std::fmt;

use serde::{Deserialize, Serialize};
use strum::Display;

use crate::base::hint_of;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum RunStatus {
    Passed,
    Failed,
    Interrupted,
    Waiting,
    Partial,
    /// This occurs only in views of a log that has not been closed.
    Running,
}

impl RunStatus {
    pub fn exit_code(self) -> u8 {
        match self {
            Self::Passed | Self::Partial => 0,
            Self::Failed | Self::Interrupted | Self::Running => 1,
            Self::Waiting => 3,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum NodeStatus {
    Succeeded,
    Failed,
    Skipped,
    Blocked,
    Cancelled,
    Waiting,
    /// This occurs only in views of a log that has not been closed.
    Pending,
    /// This occurs only in views of a log that has not been closed.
    Running,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Reason {
    Exit,
    Timeout,
    /// It passed `limits.memory_mb`.
    Memory,
    /// It passed `limits.processes`.
    Processes,
    Budget,
    /// The model provider refused the credentials.
    Auth,
    CouldNotRun,
    NoChange,
    /// An agent that was to report said nothing and wrote no file.
    NoReport,
    /// The manager answered a goal with words, and with no manifest.
    NoPlan,
    ProtectedPath,
    OutOfScope,
    Secret,
    Ungated,
    Gate,
    TestsLost,
    /// A red test passes only because the tests were edited.
    TestsWeakened,
    /// A test's expectation was changed, and the policy refuses that.
    TestsRewritten,
    /// The node has `needs_test`, and no test fails without its change.
    Unproven,
    NotDone,
    Review,
    Conflict,
    Dependency,
    /// Agents may not run, and no earlier run did this work.
    MissingWork,
    /// A reason that a later release added.
    #[serde(other)]
    Other,
}

impl Reason {
    pub fn is_worth_retrying(self) -> bool {
        !matches!(self, Self::Budget | Self::Auth | Self::CouldNotRun | Self::Ungated)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    pub reason: Reason,
    /// What went wrong, in one line.
    pub message: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub findings: Vec<Finding>,
    /// The end of the output that explains it.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub detail: String,
    /// What the user can do about it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hint: Option<String>,
    /// A person could overrule this refusal with a waiver.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub waivable: bool,
}

impl Failure {
    pub fn new(reason: Reason, message: impl Into<String>) -> Self {
        Self {
            reason,
            message: message.into(),
            findings: Vec::new(),
            detail: String::new(),
            hint: None,
            waivable: false,
        }
    }

    pub fn with_detail(self, detail: String) -> Self {
        Self { detail, ..self }
    }

    pub fn with_hint(self, hint: Option<String>) -> Self {
        Self { hint, ..self }
    }

    /// Says that something could not run, for the reason and with the hint of an error.
    pub fn could_not_run(error: &anyhow::Error) -> Self {
        let text = format!("{error:#}");
        let (message, detail) = text.split_once('\n').unwrap_or((&text, ""));
        Self::new(Reason::CouldNotRun, message)
            .with_detail(detail.to_owned())
            .with_hint(hint_of(error).map(str::to_owned))
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    /// The file, from the repository's root, or `None` if it is not certain which one is meant.
    pub path: Option<String>,
    pub line: Option<u32>,
    /// The test or rule.
    pub title: Option<String>,
    pub message: String,
    pub level: Level,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Level {
    Failure,
    Warning,
    Notice,
}

impl Finding {
    pub fn in_file(path: &str, message: impl Into<String>) -> Self {
        Self { path: Some(path.to_owned()), line: None, title: None, message: message.into(), level: Level::Failure }
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.path, self.line) {
            (Some(path), Some(line)) => write!(out, "{path}:{line}: ")?,
            (Some(path), None) => write!(out, "{path}: ")?,
            (None, _) => {}
        }
        if let Some(title) = self.title.as_ref().filter(|title| self.path.as_ref() != Some(title)) {
            write!(out, "{title}: ")?;
        }
        out.write_str(&self.message)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Exit {
    Code(i32),
    Signal(i32),
    TimedOut,
    OutOfMemory,
    TooManyProcesses,
    /// paraph ended it for a reason other than these limits.
    Stopped,
}

impl Exit {
    pub fn is_success(self) -> bool {
        self == Self::Code(0)
    }

    /// Gives the reason of the limit that ended the process, if one did.
    pub fn limit_passed(self) -> Option<Reason> {
        match self {
            Self::TimedOut => Some(Reason::Timeout),
            Self::OutOfMemory => Some(Reason::Memory),
            Self::TooManyProcesses => Some(Reason::Processes),
            Self::Code(_) | Self::Signal(_) | Self::Stopped => None,
        }
    }

    /// Tells whether this is one of the shell's codes for a command that is missing or cannot be executed.
    pub fn never_ran(self) -> bool {
        matches!(self, Self::Code(126 | 127))
    }
}

impl fmt::Display for Exit {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Code(code) => write!(out, "exited with {code}"),
            Self::Signal(signal) => write!(out, "was killed by signal {signal}"),
            Self::TimedOut => out.write_str("timed out"),
            Self::OutOfMemory => out.write_str("used too much memory"),
            Self::TooManyProcesses => out.write_str("started too many processes"),
            Self::Stopped => out.write_str("was stopped"),
        }
    }
}
