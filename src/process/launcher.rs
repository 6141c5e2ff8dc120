//! Starts the project's own commands: sandboxed, with an allow-listed environment, and with their output masked.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;

use super::environment::explain_withheld_variable;
use super::network::{Gateway, Refusals};
use super::{ChildResult, ChildSettings, Command, Halt, Listener, Sandbox, Secrets, attached};
use crate::event::{Exit, Recorder};
use crate::plan::ChildKind;

/// This many bytes are kept from the start and from the end of a child's stdout, and of its stderr.
const KEEP_ENDS: usize = 512 << 10;

/// Starts the children of one run. A child is an agent, a gate, or any other command of the project.
pub struct Launcher {
    pub sandbox: Sandbox,
    pub secrets: Arc<Secrets>,
    pub halt: Halt,
}

/// One run of a child.
pub struct ChildRun<'a> {
    pub argv: Vec<String>,
    pub stdin: Vec<u8>,
    pub settings: &'a ChildSettings,
    pub timeout: Duration,
}

impl Launcher {
    /// Runs a shell script as a child, with nothing on its stdin.
    pub fn shell(
        &self,
        script: &str,
        settings: &ChildSettings,
        timeout: Duration,
        recorder: &dyn Recorder,
    ) -> Result<ChildResult> {
        self.run(ChildRun { argv: Self::shell_argv(script), stdin: Vec::new(), settings, timeout }, None, recorder)
    }

    pub fn shell_argv(script: &str) -> Vec<String> {
        ["/bin/sh", "-c", script].map(str::to_owned).into()
    }

    /// Runs a child to its end, and records the hosts that it was refused.
    ///
    /// A listener hears its stdout meanwhile, and can answer it or end it early.
    pub fn run(
        &self,
        ChildRun { argv, stdin, settings, timeout }: ChildRun,
        listener: Option<&mut dyn Listener>,
        recorder: &dyn Recorder,
    ) -> Result<ChildResult> {
        let mut command = Command {
            env: self.sandbox.environment(settings),
            stdin,
            timeout: Some(timeout),
            keep_ends: Some(KEEP_ENDS),
            is_followed: listener.is_some(),
            keeps_stdin_open: listener.as_ref().is_some_and(|listener| listener.may_answer()),
            ..Command::new(argv, &settings.directory)
        };
        let gateway = self.sandbox.confine(&mut command, settings)?;
        let finished = match listener {
            Some(listener) => command.run_with(&self.halt, listener),
            None => command.run(&self.halt, &|| false),
        };
        // What an interrupted child was refused belongs in the evidence too.
        let refusals = self.close(gateway);
        refusals.note().map_or(Ok(()), |note| recorder.record(note))?;
        let finished = finished?;

        let stdout = self.secrets.mask_stream(&finished.stdout);
        let stderr = self.secrets.mask_stream(&finished.stderr);
        let unmasked_stdout = if finished.stdout.dropped == 0 { finished.stdout.head } else { stdout.clone() };
        let mut result =
            ChildResult { exit: finished.exit, stdout, stderr, unmasked_stdout, elapsed: finished.elapsed, hint: None };
        if !result.exit.is_success() {
            let output = result.output_tail();
            let withheld = || explain_withheld_variable(&output, &command.env);
            let of_sandbox = self.sandbox.explain_failure(result.exit, &output, &refusals, settings);
            result.hint = of_sandbox.or_else(withheld).or_else(|| explain_timeout(&result, settings.kind));
        }
        Ok(result)
    }

    /// Runs a child that the user types to and reads directly. It has no timeout, and its output is not masked.
    ///
    /// This also returns a hint, if the child was refused a host or passed a limit.
    pub fn run_attached(&self, argv: Vec<String>, settings: &ChildSettings) -> Result<(Exit, Option<String>)> {
        let mut command =
            Command { env: self.sandbox.environment(settings), ..Command::new(argv, &settings.directory) };
        let gateway = self.sandbox.confine(&mut command, settings)?;
        let exit = attached::run(command, &self.halt)?;
        Ok((exit, self.sandbox.explain_failure(exit, "", &self.close(gateway), settings)))
    }

    fn close(&self, gateway: Option<Gateway>) -> Refusals {
        gateway.map(|gateway| gateway.close().masked(&self.secrets)).unwrap_or_default()
    }
}

/// Names the setting that gives a child more time. There is none for `setup`.
fn explain_timeout(result: &ChildResult, kind: ChildKind) -> Option<String> {
    let owner = if kind == ChildKind::Gate { "gate" } else { "node" };
    (result.exit == Exit::TimedOut && kind != ChildKind::Setup)
        .then(|| format!("if it needs more time, raise the {owner}'s `timeout_seconds`"))
}
