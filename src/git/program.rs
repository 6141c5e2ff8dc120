//! Runs the `git` program.

use std::path::Path;

use anyhow::{Context, Result, bail};

use crate::process::{Command, Halt, find_program, variable};

/// A git command under construction.
#[derive(Clone)]
pub struct Git {
    command: Command,
    halt: Halt,
}

impl Git {
    /// Blind to every configuration file but the repository's own, so that results are the same on every machine.
    pub fn isolated(directory: &Path, halt: &Halt) -> Result<Self> {
        let git = Self::new(directory, halt)?.env("PATH", variable("PATH").unwrap_or_default()).env("LC_ALL", "C");
        Ok(git.env("GIT_CONFIG_NOSYSTEM", "1").env("GIT_CONFIG_GLOBAL", "/dev/null").env("GIT_ATTR_NOSYSTEM", "1"))
    }

    /// With the user's environment and configuration, for looking at their checkout and for the network.
    pub fn as_user(directory: &Path, halt: &Halt) -> Result<Self> {
        let mut git = Self::new(directory, halt)?;
        let readable =
            std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        git.command.env.extend(readable);
        Ok(git.env("LC_ALL", "C").env("GIT_TERMINAL_PROMPT", "0").env("GIT_OPTIONAL_LOCKS", "0"))
    }

    fn new(directory: &Path, halt: &Halt) -> Result<Self> {
        let program = find_program("git").context("`git` is not on PATH\nhelp: install git")?.display().to_string();
        let argv = [&program, "-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false", "-c", "gc.auto=0"];
        Ok(Self { command: Command::new(argv, directory), halt: halt.clone() })
    }

    pub fn env(mut self, name: &str, value: impl ToString) -> Self {
        self.command.env.insert(name.to_owned(), value.to_string());
        self
    }

    pub fn config(mut self, key: &str, value: impl std::fmt::Display) -> Self {
        self.command.argv.extend(["-c".to_owned(), format!("{key}={value}")]);
        self
    }

    pub fn stdin(mut self, bytes: &[u8]) -> Self {
        self.command.stdin = bytes.to_vec();
        self
    }

    /// Its stdout. A failure is an error that holds what git said.
    pub fn run(&self, arguments: &[&str]) -> Result<Vec<u8>> {
        let mut command = self.command.clone();
        command.argv.extend(arguments.iter().map(|argument| (*argument).to_owned()));
        let finished = command.run(&self.halt, &|| false)?;
        if !finished.exit.is_success() {
            let said = String::from_utf8_lossy(&finished.stderr.head);
            bail!("git {} {}: {}", arguments.first().unwrap_or(&""), finished.exit, said.trim());
        }
        Ok(finished.stdout.head)
    }

    pub fn text(&self, arguments: &[&str]) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.run(arguments)?).trim_end().to_owned())
    }

    /// For commands that were given `-z`.
    pub fn paths(&self, arguments: &[&str]) -> Result<Vec<String>> {
        Ok(String::from_utf8_lossy(&self.run(arguments)?).split_terminator('\0').map(str::to_owned).collect())
    }
}
