//! Runs a node's task, in its loop if it has one, and records what it left.

use std::time::Duration;

use anyhow::Result;

use super::Engine;
use super::assignment::Assignment;
use super::outputs::StoredOutputs;
use crate::agent::AgentRequest;
use crate::agent::prompt::{self, Feedback};
use crate::event::{Diff, Failure, Note, Purpose, Reason, Recorder, StepKind, Work};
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
        self.failure.clone().map_or(Ok(()), Err)
    }
}

impl Engine<'_> {
    pub(super) fn work(&self, job: &Assignment, worktree: &Worktree, feedback: Option<Feedback>) -> Result<TaskResult> {
        let settings = job.settings_in(worktree);
        let when_took = self.journal.state().node(&job.node.id).map(|node| node.when_took).unwrap_or_default();
        let mut timeout = job.timeout().saturating_sub(when_took);
        let mut last = self.run_task(job, &settings, feedback, timeout)?;
        let mut iterations = 1;
        while let Some(repeat) = &job.node.repeat {
            // In a loop, a task that exits with an error is only not done yet. Any other failure ends the loop.
            if last.failure.as_ref().is_some_and(|failure| failure.reason != Reason::Exit) {
                break;
            }
            last.failure = self.ask_until(job, repeat, &settings, timeout.saturating_sub(last.ran.elapsed))?;
            let Some(not_yet) = last.failure.take_if(|failure| failure.reason == Reason::Exit) else { break };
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
            timeout = job.timeout();
            last = self.run_task(job, &settings, Some(Feedback { failure: &not_yet, edits_remain: true }), timeout)?;
            iterations += 1;
        }
        let outputs = self.outputs.store(job, &last.output)?;
        let failure = last.failure.or_else(|| outputs.refusal.clone());
        Ok(TaskResult { ran: last.ran, iterations, outputs, failure })
    }

    /// Runs a loop's test, and says why it did not pass.
    fn ask_until(
        &self,
        job: &Assignment,
        repeat: &Loop,
        settings: &ChildSettings,
        timeout: Duration,
    ) -> Result<Option<Failure>> {
        let step = job.step(StepKind::Until, &job.attempt.input);
        Ok(self.tools.run_step(step, &repeat.until, settings, timeout)?.failure("`until`", Reason::Exit))
    }

    fn run_task(
        &self,
        job: &Assignment,
        settings: &ChildSettings,
        feedback: Option<Feedback>,
        timeout: Duration,
    ) -> Result<Iteration> {
        match &job.node.task {
            Task::Command(script) => {
                let ran = self.tools.launcher.shell(script, settings, timeout)?;
                let failure = ran.failure("the command", Reason::Exit);
                Ok(Iteration { output: ran.unmasked_stdout.clone(), failure, ran })
            }
            Task::Agent(task) => {
                let reply = self.agents.call(AgentRequest {
                    purpose: Purpose::Work,
                    node: Some(&job.node.id),
                    choice: task.escalation.at(job.attempt.attempt),
                    prompt: prompt::work(self.tools.policy, job.node, task, &job.inputs, feedback),
                    settings: settings.clone(),
                    timeout,
                })?;
                Ok(Iteration { ran: reply.ran, output: reply.unmasked_answer, failure: reply.failure })
            }
        }
    }

    pub(super) fn record_work(&self, job: &Assignment, done: &TaskResult, diff: Option<Diff>) -> Result<Work> {
        let work = Work {
            node: job.node.id.clone(),
            attempt: job.attempt.attempt,
            candidate: job.candidate,
            input: job.attempt.input.clone(),
            complete: done.failure.is_none(),
            exit: done.ran.exit,
            iterations: done.iterations,
            stdout: self.journal.keep(&done.ran.stdout)?,
            stderr: self.journal.keep(&done.ran.stderr)?,
            output: done.outputs.output.clone(),
            files: done.outputs.files.clone(),
            file_details: done.outputs.file_details.clone(),
            masked: done.outputs.masked,
            diff,
        };
        self.journal.record(Note::WorkFinished(Box::new(work.clone())))?;
        Ok(work)
    }
}
