//! Asks a node's `when` test whether the node is to run.

use anyhow::Result;

use super::Engine;
use super::assignment::Assignment;
use crate::event::{Attempt, Exit, Fact, Failure, Reason, StepKind, TreeId};
use crate::plan::{Node, NodeId};
use crate::process::{ChildRun, ChildSettings, Launcher};
use crate::workspace::Stop;

impl<'a> Engine<'a> {
    /// Runs the test, and returns the fact that holds its answer.
    pub(super) fn ask_condition(&self, id: &NodeId, input: &TreeId) -> Result<Fact> {
        let (holds, failure) = match self.condition_holds(self.planned(id)?, input) {
            Ok(holds) => (holds, None),
            Err(stop) => (false, Some(stop.into_failure()?)),
        };
        Ok(Fact::ConditionAnswered { node: id.clone(), holds, failure })
    }

    /// A test that never answered has not said no, so it fails its node rather than skipping it.
    fn condition_holds(&self, node: &'a Node, input: &TreeId) -> Result<bool, Stop> {
        let Some(script) = &node.when else { return Ok(true) };
        let number = self.journal.state().node(&node.id).map_or(0, |record| record.attempts()).saturating_add(1);
        let attempt =
            Attempt { node: node.id.clone(), attempt: number, input: input.clone(), clean: true, inherited: None };
        let assignment = self.assign(node, &attempt, 1)?;
        let worktree = self.shared_worktree(input)?;
        let settings = assignment.settings_in(&worktree);
        let ran =
            self.tools.run_step(assignment.step(StepKind::When, input), script, &settings, assignment.timeout())?;

        let reason = match ran.exit {
            Exit::Code(0) => return Ok(true),
            Exit::TimedOut => Reason::Timeout,
            Exit::OutOfMemory => Reason::Memory,
            Exit::TooManyProcesses => Reason::Processes,
            // The shell exits with 2 for a syntax error, but so does `grep` for a missing file, which is an answer.
            Exit::Code(2) if !self.is_valid_shell(script, &settings, &assignment)? => Reason::CouldNotRun,
            // The shell reports a command that a signal killed as 128 plus the signal's number.
            Exit::Code(126 | 127 | 129..=159) | Exit::Signal(_) | Exit::Stopped => Reason::CouldNotRun,
            Exit::Code(_) => return Ok(false),
        };
        Err(Failure::new(reason, format!("`when` {}", ran.exit))
            .with_detail(ran.output_tail())
            .with_hint(ran.hint)
            .into())
    }

    fn is_valid_shell(&self, script: &str, settings: &ChildSettings, assignment: &Assignment) -> Result<bool> {
        let mut argv = Launcher::shell_argv(script);
        argv.insert(1, "-n".to_owned());
        let run = ChildRun { argv, stdin: Vec::new(), settings, timeout: assignment.timeout() };
        Ok(self.tools.launcher.run(run, None, self.tools.recorder)?.exit.is_success())
    }
}
