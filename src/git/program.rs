//! Runs the `git` program.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};

use super::borrowed::BorrowedObjects;
use crate::base::with_hint;
use crate::event::Exit;
use crate::process::{Command, Halt, ProcessResult, find_program, variable};

/// Git sets these for a hook. If paraph is started from one, they must not turn git to another repository.
const REPOSITORY_VARIABLES: [&str; 6] =
    ["GIT_DIR", "GIT_WORK_TREE", "GIT_COMMON_DIR", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_PREFIX"];

/// A git command under construction.
#[derive(Clone)]
pub struct Git {
    command: Command,
    halt: Halt,
    /// This is set for a command in a run's repository.
    borrowed: Option<Arc<BorrowedObjects>>,
}

/// The outcome of a command that says yes with exit code 0, and no with 1.
pub struct GitAnswer {
    pub is_yes: bool,
    pub stdout: Vec<u8>,
}

impl Git {
    /// Prepares a git that reads no configuration file but the repository's own, so that results are the same on every
    /// machine.
    pub fn isolated(directory: &Path, halt: &Halt) -> Result<Self> {
        let git = Self::new(directory, halt)?.env("PATH", variable("PATH").unwrap_or_default()).env("LC_ALL", "C");
        Ok(git.env("GIT_CONFIG_NOSYSTEM", "1").env("GIT_CONFIG_GLOBAL", "/dev/null").env("GIT_ATTR_NOSYSTEM", "1"))
    }

    /// Prepares a git with the user's environment and configuration, for their checkout and for the network.
    ///
    /// `root` is the top of the checkout. Since its repository is named, git neither looks for one nor asks who owns it.
    pub fn as_user(root: &Path, halt: &Halt) -> Result<Self> {
        let git = Self::searching_as_user(root, halt)?;
        Ok(git.env("GIT_DIR", root.join(".git").display()).env("GIT_WORK_TREE", root.display()))
    }

    /// Prepares a git that finds the repository itself, and so refuses one that belongs to another user.
    pub(super) fn searching_as_user(directory: &Path, halt: &Halt) -> Result<Self> {
        let mut git = Self::new(directory, halt)?;
        for (name, value) in std::env::vars_os() {
            if let (Ok(name), Ok(value)) = (name.into_string(), value.into_string())
                && !REPOSITORY_VARIABLES.contains(&name.as_str())
            {
                git.command.env.insert(name, value);
            }
        }
        Ok(git.env("LC_ALL", "C").env("GIT_TERMINAL_PROMPT", "0").env("GIT_OPTIONAL_LOCKS", "0"))
    }

    /// Makes git take objects as they are stored: it neither replaces one nor fetches what a partial clone lacks.
    pub fn stored_objects_only(self) -> Self {
        // An older git does not know the second variable, and is stopped by the third.
        self.env("GIT_NO_REPLACE_OBJECTS", "1").env("GIT_NO_LAZY_FETCH", "1").env("GIT_ALLOW_PROTOCOL", "")
    }

    fn new(directory: &Path, halt: &Halt) -> Result<Self> {
        let program =
            find_program("git").context(with_hint("`git` is not on PATH", "install git"))?.display().to_string();
        let argv = [&program, "-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false", "-c", "gc.auto=0"];
        Ok(Self { command: Command::new(argv, directory), halt: halt.clone(), borrowed: None })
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

    /// Writes paths to the input of a command that is given `-z --stdin`.
    pub(super) fn stdin_paths(mut self, paths: &[PathBuf]) -> Self {
        self.command.stdin.clear();
        for path in paths {
            self.command.stdin.extend_from_slice(path.as_os_str().as_bytes());
            self.command.stdin.push(0);
        }
        self
    }

    /// Makes a failure say so if borrowed objects have vanished.
    pub(super) fn borrowing(mut self, borrowed: &Arc<BorrowedObjects>) -> Self {
        self.borrowed = Some(Arc::clone(borrowed));
        self
    }

    /// Runs the command, and returns its stdout. A failure is an error that holds what git said.
    pub fn run(&self, arguments: &[&str]) -> Result<Vec<u8>> {
        let finished = self.finish(arguments)?;
        if !finished.exit.is_success() {
            return Err(self.failure(arguments, &finished));
        }
        Ok(finished.stdout.head)
    }

    /// Runs a command whose exit code 1 is an answer and not a failure.
    pub fn ask(&self, arguments: &[&str]) -> Result<GitAnswer> {
        let finished = self.finish(arguments)?;
        match finished.exit {
            Exit::Code(code @ (0 | 1)) => Ok(GitAnswer { is_yes: code == 0, stdout: finished.stdout.head }),
            _ => Err(self.failure(arguments, &finished)),
        }
    }

    fn finish(&self, arguments: &[&str]) -> Result<ProcessResult> {
        let mut command = self.command.clone();
        command.argv.extend(arguments.iter().map(|argument| (*argument).to_owned()));
        command.run(&self.halt, &|| false)
    }

    fn failure(&self, arguments: &[&str], finished: &ProcessResult) -> anyhow::Error {
        let said = String::from_utf8_lossy(&finished.stderr.head);
        let error = anyhow!("git {} {}: {}", arguments.first().unwrap_or(&""), finished.exit, said.trim());
        match &self.borrowed {
            Some(borrowed) => borrowed.explain(error),
            None => error,
        }
    }

    pub fn text(&self, arguments: &[&str]) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.run(arguments)?).trim_end().to_owned())
    }

    /// Runs a command that is given `-z`, and splits its output. Bytes that are not UTF-8 are replaced, so the names
    /// serve only for show.
    pub fn paths(&self, arguments: &[&str]) -> Result<Vec<String>> {
        Ok(String::from_utf8_lossy(&self.run(arguments)?).split_terminator('\0').map(str::to_owned).collect())
    }

    /// Does what [`Self::paths`] does, but keeps every name as it is.
    pub(super) fn exact_paths(&self, arguments: &[&str]) -> Result<Vec<PathBuf>> {
        Ok(split_paths(&self.run(arguments)?))
    }

    /// Tells whether this git is at least the given major and minor version.
    pub(super) fn is_at_least(&self, wanted: (u32, u32)) -> Result<bool> {
        let said = self.text(&["version"])?;
        let mut numbers = said.trim_start_matches("git version ").split('.').map_while(|part| part.parse().ok());
        Ok(numbers.next().zip(numbers.next()).is_none_or(|version| version >= wanted))
    }
}

/// Splits the output of a command that was given `-z`.
pub(super) fn split_paths(output: &[u8]) -> Vec<PathBuf> {
    let names = output.split(|byte| *byte == 0).filter(|name| !name.is_empty());
    names.map(|name| PathBuf::from(OsStr::from_bytes(name))).collect()
}
