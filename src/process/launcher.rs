//! Starts the project's own commands: sandboxed, with an allow-listed environment, and with their output masked.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;

use super::environment::{SharedVariables, explain_withheld_variable};
use super::{ChildResult, ChildSettings, Command, Halt, Listener, Sandbox, Secrets, attached, own_home};
use crate::event::Exit;
use crate::plan::PolicyVariables;

/// This many bytes are kept from the start and from the end of a child's stdout, and of its stderr.
const KEEP_ENDS: usize = 512 << 10;

/// Starts the children of one run. A child is an agent, a gate, or any other command of the project.
pub struct Launcher {
    pub sandbox: Sandbox,
    pub secrets: Arc<Secrets>,
    pub halt: Halt,
    variables: SharedVariables,
}

impl Launcher {
    pub fn new(sandbox: Sandbox, secrets: Arc<Secrets>, policy_env: &PolicyVariables, halt: Halt) -> Self {
        Self { sandbox, secrets, halt, variables: SharedVariables::new(policy_env) }
    }

    /// Runs a shell script as a child, with nothing on its stdin.
    pub fn shell(&self, script: &str, settings: &ChildSettings, timeout: Duration) -> Result<ChildResult> {
        self.run(Self::shell_argv(script), Vec::new(), settings, timeout, None)
    }

    pub fn shell_argv(script: &str) -> Vec<String> {
        ["/bin/sh", "-c", script].map(str::to_owned).into()
    }

    /// Runs a child to its end. A listener hears its stdout meanwhile, and can answer it or end it early.
    pub fn run(
        &self,
        argv: Vec<String>,
        stdin: Vec<u8>,
        settings: &ChildSettings,
        timeout: Duration,
        listener: Option<&mut dyn Listener>,
    ) -> Result<ChildResult> {
        let mut command = Command {
            env: self.environment(settings),
            stdin,
            timeout: Some(timeout),
            keep_ends: Some(KEEP_ENDS),
            is_followed: listener.is_some(),
            keeps_stdin_open: listener.as_ref().is_some_and(|listener| listener.may_answer()),
            ..Command::new(argv, &settings.directory)
        };
        self.sandbox.confine(&mut command, settings);
        let finished = match listener {
            Some(listener) => command.run_with(&self.halt, listener)?,
            None => command.run(&self.halt, &|| false)?,
        };

        let stdout = self.secrets.mask_stream(&finished.stdout);
        let stderr = self.secrets.mask_stream(&finished.stderr);
        let unmasked_stdout = if finished.stdout.dropped == 0 { finished.stdout.head } else { stdout.clone() };
        let mut result =
            ChildResult { exit: finished.exit, stdout, stderr, unmasked_stdout, elapsed: finished.elapsed, hint: None };
        if !result.exit.is_success() {
            let output = result.output_tail();
            let withheld = || explain_withheld_variable(&output, &self.environment(settings));
            result.hint = self.sandbox.explain_denial(&output, settings).or_else(withheld);
        }
        Ok(result)
    }

    /// Runs a child that the user types to and reads directly. It has no timeout, and its output is not masked.
    pub fn run_attached(&self, argv: Vec<String>, settings: &ChildSettings) -> Result<Exit> {
        let mut command = Command { env: self.environment(settings), ..Command::new(argv, &settings.directory) };
        self.sandbox.confine(&mut command, settings);
        attached::run(command, &self.halt)
    }

    /// Lists all the variables of a child.
    pub fn environment(&self, settings: &ChildSettings) -> BTreeMap<String, String> {
        let mut env = self.variables.for_home(&settings.home);
        for (name, path) in [("HOME", &settings.home), ("TMPDIR", &settings.temp), ("PWD", &settings.directory)] {
            env.insert(name.to_owned(), path.display().to_string());
        }
        if !self.sandbox.has_namespaces() || settings.accounts.is_none() {
            own_home::add_java_options(&mut env, settings);
        }
        env.extend(settings.env.clone());
        env
    }
}
