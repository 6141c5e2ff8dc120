//! Starts the project's own commands: sandboxed, with an allow-listed environment, and with their output masked.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use anyhow::Result;
use regex::Regex;

use super::{Command, Halt, Sandbox, Secrets, environment};
use crate::event::{Exit, Failure, Reason};

/// Each stream keeps this much of its start and of its end.
const KEEP_ENDS: usize = 512 << 10;

pub struct Launcher {
    pub sandbox: Sandbox,
    pub secrets: Arc<Secrets>,
    pub halt: Halt,
    inherited: BTreeMap<String, String>,
}

/// Where a child runs, and all that it is given.
#[derive(Debug, Clone, Default)]
pub struct ChildSettings {
    pub directory: PathBuf,
    pub home: PathBuf,
    pub temp: PathBuf,
    pub readable: Vec<PathBuf>,
    pub writable: Vec<PathBuf>,
    pub env: BTreeMap<String, String>,
    pub proxy_socket: Option<ProxySocket>,
}

/// The one way out of a sandbox that has no network: a loopback port inside, which leads to a Unix socket outside.
#[derive(Debug, Clone)]
pub struct ProxySocket {
    pub port: u16,
    pub socket: PathBuf,
}

impl ChildSettings {
    pub fn set(&mut self, name: &str, value: impl ToString) {
        self.env.insert(name.to_owned(), value.to_string());
    }

    /// Passes on those of paraph's own variables that are set.
    pub fn granted(mut self, names: &[String]) -> Self {
        self.env.extend(names.iter().filter_map(|name| Some((name.clone(), environment::variable(name)?))));
        self
    }
}

/// A finished child. Its output is masked.
#[derive(Debug, Clone)]
pub struct ChildResult {
    pub exit: Exit,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
    /// Its standard output as it wrote it, for parsing and for the next node. It must never be stored or shown.
    /// If the middle of the output was dropped, this is the same as `stdout`.
    pub unmasked_stdout: Vec<u8>,
    pub elapsed: Duration,
    /// What to change if the sandbox seems to be why it failed.
    pub hint: Option<String>,
}

impl Launcher {
    pub fn new(sandbox: Sandbox, secrets: Arc<Secrets>, policy_env: &[String], halt: Halt) -> Self {
        Self { sandbox, secrets, halt, inherited: environment::inherited(policy_env) }
    }

    pub fn shell(&self, script: &str, settings: &ChildSettings, timeout: Duration) -> Result<ChildResult> {
        self.run(Self::shell_argv(script), Vec::new(), settings, timeout, &|| false)
    }

    pub fn shell_argv(script: &str) -> Vec<String> {
        ["/bin/sh", "-c", script].map(str::to_owned).into()
    }

    pub fn run(
        &self,
        argv: Vec<String>,
        stdin: Vec<u8>,
        settings: &ChildSettings,
        timeout: Duration,
        stop: &dyn Fn() -> bool,
    ) -> Result<ChildResult> {
        let mut command = Command::new(argv, &settings.directory);
        command.env = self.inherited.clone();
        let own = [("HOME", &settings.home), ("TMPDIR", &settings.temp), ("PWD", &settings.directory)];
        command.env.extend(own.map(|(name, path)| (name.to_owned(), path.display().to_string())));
        command.env.extend(settings.env.clone());
        let command = Command { stdin, timeout: Some(timeout), keep_ends: Some(KEEP_ENDS), ..command };
        let finished = self.sandbox.confine(command, settings).run(&self.halt, stop)?;
        let (stdout, stderr) = (self.secrets.mask_stream(&finished.stdout), self.secrets.mask_stream(&finished.stderr));
        let unmasked_stdout = if finished.stdout.dropped == 0 { finished.stdout.head } else { stdout.clone() };
        let mut ran =
            ChildResult { exit: finished.exit, stdout, stderr, unmasked_stdout, elapsed: finished.elapsed, hint: None };
        if !ran.exit.is_success() {
            ran.hint = self.sandbox.explain_denial(&ran.output_tail(), settings);
        }
        Ok(ran)
    }
}

impl ChildResult {
    /// For a child that was not let start, or whose output is lost.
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

    /// Both streams as text, without colour codes.
    pub fn text(&self) -> String {
        let break_between = if self.stdout.is_empty() || self.stdout.ends_with(b"\n") { "" } else { "\n" };
        plain_text(&[&self.stdout, break_between.as_bytes(), &self.stderr].concat())
    }

    /// The end of each stream, where the cause of a failure usually is.
    pub fn output_tail(&self) -> String {
        let ending = |stream: &[u8]| {
            let text = plain_text(&stream[stream.len().saturating_sub(4000)..]);
            let lines: Vec<&str> = text.trim_end().lines().collect();
            lines[lines.len().saturating_sub(40)..].join("\n")
        };
        let parts = [ending(&self.stdout), ending(&self.stderr)];
        parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n")
    }

    /// Refuses a child that did not succeed. `what` names it in the message.
    pub fn check(&self, what: &str, reason: Reason) -> Result<(), Failure> {
        self.failure(what, reason).map_or(Ok(()), Err)
    }

    /// `None` if it succeeded. `what` names it in the message.
    pub fn failure(&self, what: &str, reason: Reason) -> Option<Failure> {
        let reason = if self.exit == Exit::TimedOut && reason == Reason::Exit { Reason::Timeout } else { reason };
        (!self.exit.is_success()).then(|| {
            Failure::new(reason, format!("{what} {}", self.exit))
                .with_detail(self.output_tail())
                .with_hint(self.hint.clone())
        })
    }
}

fn plain_text(bytes: &[u8]) -> String {
    without_colour(&String::from_utf8_lossy(bytes)).into_owned()
}

/// Removes terminal colour codes, also as XML writers escape them.
pub fn without_colour(text: &str) -> Cow<'_, str> {
    static COLOUR: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(r"(?:\x1b|&#27;|&#x1[bB];)(?:\[[0-9;?]*[A-Za-z])?").ok());
    let colour = (text.contains('\x1b') || text.contains("&#")).then(|| COLOUR.as_ref()).flatten();
    colour.map_or(Cow::Borrowed(text), |colour| colour.replace_all(text, ""))
}
