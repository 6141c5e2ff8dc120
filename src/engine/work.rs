//! Runs a node's task, in its loop if it has one, and records what it left.

use std::time::Duration;

use anyhow::Result;

use super::Engine;
use super::assignment::Assignment;
use super::outputs::StoredOutputs;
use crate::agent::AgentRequest;
use crate::agent::prompt::{self, Background, Feedback};
use crate::event::{Diff, Failure, Level, Note, Purpose, Reason, Recorder, StepKind, Work};
use crate::git::Worktree;
use crate::plan::{Loop, Task};
use crate::process::{ChildResult, ChildSettings};

/// One run of a node's command or agent.
struct Iteration {
    ran: ChildResult,
    /// A command's standard output, or an agent's final message. Nothing in it is masked.
    output: Vec<u8>,
    failure: Option<Failure>,
}

/// A task that has ended, well or not.
pub struct TaskResult {
    ran: ChildResult,
    iterations: u32,
    outputs: StoredOutputs,
    failure: Option<Failure>,
}

impl TaskResult {
    /// Refuses a task that did not run to its end and claim success.
    pub fn check(&self) -> Result<(), Failure> {
        match &self.failure {
            Some(failure) => Err(failure.clone()),
            None => Ok(()),
        }
    }
}

impl Engine<'_> {
    pub(super) fn work(
        &self,
        assignment: &Assignment,
        worktree: &Worktree,
        feedback: Option<Feedback>,
    ) -> Result<TaskResult> {
        let when_took = self.journal.state().node(&assignment.node.id).map(|node| node.when_took).unwrap_or_default();
        let mut timeout = assignment.timeout().saturating_sub(when_took);
        let mut last = self.run_task(assignment, worktree, feedback, timeout)?;
        let mut iterations = 1;
        while let Some(repeat) = &assignment.node.repeat {
            // In a loop, a task that exits with an error is only not done yet. Any other failure ends the loop.
            if last.failure.as_ref().is_some_and(|failure| failure.reason != Reason::Exit) {
                break;
            }
            let time_left = timeout.saturating_sub(last.ran.elapsed);
            let not_yet = match self.ask_until(assignment, repeat, &assignment.settings_in(worktree), time_left)? {
                Some(failure) if failure.reason == Reason::Exit => failure,
                passed_or_broken => {
                    last.failure = passed_or_broken;
                    break;
                }
            };
            if iterations >= repeat.max_iterations {
                let detail = if not_yet.detail.is_empty() { last.ran.output_tail() } else { not_yet.detail };
                let message = format!("`until` still fails after {iterations} iterations");
                last.failure = Some(
                    Failure::new(Reason::NotDone, message)
                        .with_detail(detail)
                        .with_hint(not_yet.hint.or(last.ran.hint.clone())),
                );
                break;
            }
            timeout = assignment.timeout();
            last =
                self.run_task(assignment, worktree, Some(Feedback { failure: &not_yet, edits_remain: true }), timeout)?;
            iterations += 1;
        }
        let outputs = self.outputs.store(assignment, &last.output)?;
        let failure = last.failure.or_else(|| outputs.refusal.clone());
        Ok(TaskResult { ran: last.ran, iterations, outputs, failure })
    }

    /// Runs a loop's test, and says why it did not pass.
    fn ask_until(
        &self,
        assignment: &Assignment,
        repeat: &Loop,
        settings: &ChildSettings,
        timeout: Duration,
    ) -> Result<Option<Failure>> {
        let step = assignment.step(StepKind::Until, &assignment.attempt.input);
        Ok(self.tools.run_step(step, &repeat.until, settings, timeout)?.failure("`until`", Reason::Exit))
    }

    fn run_task(
        &self,
        assignment: &Assignment,
        worktree: &Worktree,
        feedback: Option<Feedback>,
        timeout: Duration,
    ) -> Result<Iteration> {
        let settings = assignment.settings_in(worktree);
        match &assignment.node.task {
            Task::Command(script) => {
                let ran = self.tools.launcher.shell(script, &settings, timeout, self.tools.recorder)?;
                let failure = ran.failure("the command", Reason::Exit);
                Ok(Iteration { output: ran.unmasked_stdout.clone(), failure, ran })
            }
            Task::Agent(task) => {
                let background =
                    Background { context: &self.request.context, failures_at_start: self.gates.failures_at_start()? };
                let reply = self.agents.call(AgentRequest {
                    caller: assignment.caller(Purpose::Work),
                    role: self.tools.policy.role(&task.role),
                    tree: &assignment.attempt.input,
                    changing: assignment.node.changes().then_some(worktree),
                    choice: task.escalation.at(assignment.attempt.attempt),
                    prompt: prompt::work(
                        self.tools.policy,
                        assignment.node,
                        task,
                        &background,
                        &assignment.inputs,
                        feedback,
                    ),
                    settings,
                    timeout,
                })?;
                Ok(Iteration { ran: reply.ran, output: reply.unmasked_answer, failure: reply.failure })
            }
        }
    }

    pub(super) fn record_work(&self, assignment: &Assignment, result: &TaskResult, diff: Option<Diff>) -> Result<Work> {
        let mut points = Vec::new();
        if assignment.node.reviews() {
            let review = self.journal.blobs.get(&result.outputs.output)?;
            points = self.findings_in(&String::from_utf8_lossy(&review), &assignment.attempt.input, Level::Warning)?;
        }
        let work = Work {
            points,
            node: assignment.node.id.clone(),
            attempt: assignment.attempt.attempt,
            candidate: assignment.candidate,
            input: assignment.attempt.input.clone(),
            complete: result.failure.is_none(),
            exit: result.ran.exit,
            iterations: result.iterations,
            stdout: self.journal.keep(&result.ran.stdout)?,
            stderr: self.journal.keep(&result.ran.stderr)?,
            output: result.outputs.output.clone(),
            files: result.outputs.files.clone(),
            file_details: result.outputs.file_details.clone(),
            masked: result.outputs.masked,
            diff,
        };
        self.journal.record(Note::WorkFinished(Box::new(work.clone())))?;
        Ok(work)
    }
}
