//! Sandboxed child processes. [`Command::run`] is the one way to start any program but paraph itself.

mod attached;
mod capture;
mod child;
mod descriptors;
mod dialogue;
mod environment;
mod error_lines;
mod halt;
mod launcher;
mod limits;
mod network;
mod own_copy;
mod own_home;
mod passing;
pub mod printer;
mod process_table;
mod sandbox;
mod secrets;
mod version_managers;
mod warden;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

pub use child::{ChildResult, ChildSettings, without_colour};
pub use descriptors::{fit_jobs_to_descriptor_limit, raise_descriptor_limit};
pub use dialogue::Listener;
pub use environment::{find_program, in_ci, variable};
pub use error_lines::{end_with_first_error, likeliest_error, names_an_error, telling_lines};
pub use halt::{Halt, Halted};
pub use launcher::{ChildRun, Launcher};
pub use own_copy::start_in_background;
pub use own_home::accounts_with_home;
pub use sandbox::Sandbox;
pub use secrets::{Secrets, is_placeholder_key};
pub use version_managers::add_version_managers;
pub use warden::{HomeLayer, WARDEN_ARGUMENT, serve_as_warden};

use crate::event::Exit;

/// A process to run. It is sent to a warden, which starts it.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Command {
    pub argv: Vec<String>,
    pub directory: PathBuf,
    /// The whole environment of the process, which inherits nothing.
    pub env: BTreeMap<String, String>,
    #[serde(skip)]
    pub stdin: Vec<u8>,
    pub timeout: Option<Duration>,
    /// If these are set, the process uses them, and none of its output is captured.
    attached: Option<attached::AttachedStreams>,
    /// If this is set, only so many bytes are kept from each end of stdout and of stderr.
    keep_ends: Option<usize>,
    /// If this is set, the warden passes stdout on as it comes, and waits each time for what is to go to stdin.
    is_followed: bool,
    /// If this is set, stdin is not closed after `stdin`, but when an answer says so.
    keeps_stdin_open: bool,
    /// The rules of the jail that the process enters, if its sandbox is Landlock.
    landlock: Option<sandbox::LandlockRules>,
    /// The process that holds the [`HomeLayer`] of the process's home, if that has one.
    home_holder: Option<u32>,
    limits: Option<limits::ChildLimits>,
    /// The listeners to open for the process, if it has a loopback of its own.
    listeners: Option<network::WantedListeners>,
    /// The ports that the process may reach, if its network is cut and it shares the machine's loopback.
    #[serde(skip)]
    open_ports: Vec<SocketAddr>,
    /// The container in which the process and its warden run, if they do.
    #[serde(skip)]
    container: Option<Box<warden::ContainerStart>>,
}

/// How a process ended, and what it printed. The output is not masked.
#[derive(Debug)]
pub struct ProcessResult {
    pub exit: Exit,
    pub stdout: capture::CapturedOutput,
    pub stderr: capture::CapturedOutput,
    pub elapsed: Duration,
}

impl Command {
    pub fn new(argv: impl IntoIterator<Item = impl Into<String>>, directory: &Path) -> Self {
        Self { argv: argv.into_iter().map(Into::into).collect(), directory: directory.to_owned(), ..Self::default() }
    }

    /// Runs the process to its end. When this returns, the process and everything that it started are gone.
    ///
    /// `stop` is asked now and then, and ends the process early. A [`Halt`] does too, and gives [`Halted`].
    pub fn run(&self, halt: &Halt, stop: &dyn Fn() -> bool) -> Result<ProcessResult> {
        self.run_with(halt, &mut OnlyStops(stop))
    }

    fn run_with(&self, halt: &Halt, listener: &mut dyn Listener) -> Result<ProcessResult> {
        halt.check()?;
        let finished = warden::run(self, halt, listener);
        halt.check()?;
        finished.with_context(|| format!("cannot run `{}`", self.argv.first().map_or("", String::as_str)))
    }
}

/// The listener of a process that nobody follows.
struct OnlyStops<'a>(&'a dyn Fn() -> bool);

impl Listener for OnlyStops<'_> {
    fn hear(&mut self, _line: &[u8]) -> Vec<u8> {
        Vec::new()
    }

    fn wants_to_stop(&mut self) -> bool {
        (self.0)()
    }
}
