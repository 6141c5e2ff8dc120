//! Runs a node's body, in its loop if it has one, with its inputs laid out and its outputs collected.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Component, Path};
use std::time::Duration;

use anyhow::{Result, ensure};

use super::Engine;
use super::trays::Tray;
use crate::agent::Request;
use crate::agent::prompt::{self, Feedback, Input};
use crate::event::{Attempt, Diff, Event, Failure, Purpose, Reason, Recorder, Work};
use crate::gate::files_under;
use crate::plan::{Digest, Node, Task};
use crate::process::{Place, Ran};

const MAX_OUTPUT_FILES: usize = 10_000;
const MAX_OUTPUT_BYTES: u64 = 256 << 20;

/// One candidate of one attempt, with a directory for what goes in and what comes out.
pub struct Assignment<'a> {
    pub node: &'a Node,
    pub attempt: &'a Attempt,
    pub candidate: u32,
    pub last_failure: Option<Failure>,
    /// The variables and paths that every command of this node gets.
    extra: Place,
    inputs: Vec<Input>,
    tray: Tray<'a>,
}

pub struct Done {
    ran: Ran,
    iterations: u32,
    pub output: Vec<u8>,
    files: BTreeMap<String, Digest>,
    pub failure: Option<Failure>,
}

impl Assignment<'_> {
    pub fn in_place(&self, worktree: &Place) -> Place {
        let mut place = worktree.clone();
        place.env.extend(self.extra.env.clone());
        place.readable.extend(self.extra.readable.iter().cloned());
        place.writable.push(self.tray.out.clone());
        place
    }

    pub fn timeout(&self) -> Duration {
        Duration::from_secs(self.node.timeout_seconds.into())
    }
}

impl Engine<'_> {
    pub(super) fn assignment<'a>(
        &'a self,
        node: &'a Node,
        attempt: &'a Attempt,
        candidate: u32,
    ) -> Result<Assignment<'a>> {
        let (last_failure, dependencies) = {
            let summary = &self.journal.pages().summary;
            let dependencies = node.depends_on.iter().filter_map(|id| summary.node(id));
            let dependencies: Vec<_> =
                dependencies.map(|node| (node.id.clone(), node.work.clone(), node.failure.clone())).collect();
            (summary.node(&node.id).and_then(|node| node.failure.clone()), dependencies)
        };
        let tray = self.trays.take(self.tools.store)?;
        let mut inputs = Vec::new();
        for (id, work, failure) in dependencies {
            let directory = tray.inputs.join(&id);
            let text = work.as_ref().map(|work| self.journal.blobs.get(&work.output)).transpose()?.unwrap_or_default();
            let files = work.map(|work| work.files).unwrap_or_default();
            fs::create_dir(&directory)?;
            fs::write(directory.join("output.txt"), &text)?;
            for (name, digest) in &files {
                // The name may come from another run's evidence.
                ensure!(
                    Path::new(name).components().all(|part| matches!(part, Component::Normal(_))),
                    "`{id}` has an output named {name:?}"
                );
                let path = directory.join(name);
                path.parent().map(fs::create_dir_all).transpose()?;
                fs::write(path, self.journal.blobs.get(digest)?)?;
            }
            if node.agent().is_some() {
                inputs.push(Input {
                    node: id,
                    text: String::from_utf8_lossy(&text).into_owned(),
                    files: files.into_keys().collect(),
                    failure,
                });
            }
        }

        let mut extra = Place::default().granted(if node.agent().is_none() { &self.tools.policy.secrets } else { &[] });
        extra.set("PARAPH_NODE", &node.id);
        extra.set("PARAPH_GOAL", self.run.plan.goal.as_deref().unwrap_or_default());
        extra.set("PARAPH_ATTEMPT", attempt.attempt);
        extra.set("PARAPH_CANDIDATE", candidate);
        extra.set("PARAPH_INPUTS", tray.inputs.display());
        extra.set("PARAPH_OUT", tray.out.display());
        extra.readable.push(tray.inputs.clone());
        Ok(Assignment { node, attempt, candidate, last_failure, extra, inputs, tray })
    }

    pub(super) fn work(&self, job: &Assignment, worktree: &Place, feedback: Option<Feedback>) -> Result<Done> {
        let place = job.in_place(worktree);
        let asking_took = self.journal.pages().summary.node(&job.node.id).map(|node| node.asking_took);
        let mut time = job.timeout().saturating_sub(asking_took.unwrap_or_default());
        let mut done = self.body(job, &place, feedback, time)?;
        while let Some(repeat) = &job.node.repeat {
            if done.failure.as_ref().is_some_and(|failure| failure.reason != Reason::Exit) {
                break;
            }
            let until = self.tools.launcher.shell(&repeat.until, &place, time.saturating_sub(done.ran.elapsed))?;
            done.failure = until.failure("`until`", Reason::Exit);
            let Some(failure) = done.failure.as_mut().filter(|failure| failure.reason == Reason::Exit) else { break };
            if done.iterations >= repeat.max_iterations {
                let detail =
                    if failure.detail.is_empty() { done.ran.last_words() } else { std::mem::take(&mut failure.detail) };
                *failure =
                    Failure::new(Reason::NotDone, format!("`until` still fails after {} iterations", done.iterations))
                        .with_detail(detail);
                break;
            }
            time = job.timeout();
            let next = self.body(job, &place, Some(Feedback { failure, edits_remain: true }), time)?;
            done = Done { iterations: done.iterations + 1, ..next };
        }
        match self.collect_files(&job.tray.out)? {
            Ok(files) => done.files = files,
            Err(why) => drop(done.failure.get_or_insert(Failure::new(Reason::CouldNotRun, why))),
        }
        Ok(done)
    }

    fn body(&self, job: &Assignment, place: &Place, feedback: Option<Feedback>, timeout: Duration) -> Result<Done> {
        let (output, failure, ran) = match &job.node.task {
            Task::Command(script) => {
                let ran = self.tools.launcher.shell(script, place, timeout)?;
                (ran.stdout.clone(), ran.failure("the command", Reason::Exit), ran)
            }
            Task::Agent(task) => {
                let reply = self.agents.call(Request {
                    purpose: Purpose::Work,
                    node: Some(&job.node.id),
                    choice: task.ladder.at(job.attempt.attempt),
                    prompt: prompt::work(self.tools.policy, job.node, task, &job.inputs, feedback),
                    place: place.clone(),
                    timeout,
                })?;
                (reply.answer.into_bytes(), reply.failure, reply.ran)
            }
        };
        Ok(Done { ran, iterations: 1, output, files: BTreeMap::new(), failure })
    }

    /// The inner error says what is wrong with `$PARAPH_OUT`.
    fn collect_files(&self, out: &Path) -> Result<Result<BTreeMap<String, Digest>, String>> {
        let (mut files, mut total) = (BTreeMap::new(), 0);
        for name in files_under(out, |_| true) {
            let (path, shown) = (out.join(&name), self.tools.launcher.secrets.mask_text(&name));
            let file = path.symlink_metadata()?;
            // A link could lead to a file that its maker may not read.
            if !file.is_file() {
                self.journal.record(Event::Warning {
                    message: format!("$PARAPH_OUT/{shown} is not an ordinary file, and is left out"),
                })?;
                continue;
            }
            total += file.len();
            if total > MAX_OUTPUT_BYTES || files.len() == MAX_OUTPUT_FILES {
                return Ok(Err(format!(
                    "$PARAPH_OUT holds more than {MAX_OUTPUT_FILES} files or {} MiB",
                    MAX_OUTPUT_BYTES >> 20
                )));
            }
            files.insert(shown, self.journal.keep(&fs::read(path)?)?);
        }
        Ok(Ok(files))
    }

    pub(super) fn record_work(&self, job: &Assignment, done: &Done, diff: Option<Diff>) -> Result<()> {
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
            output: self.journal.keep(&done.output)?,
            files: done.files.clone(),
            diff,
        };
        Ok(self.journal.record(Event::WorkFinished(Box::new(work)))?)
    }
}
