//! The places where children work: worktrees that are set up and handed out, and the steps that run in them.

mod caches;
mod exchange;
mod setup;
mod stop;
mod worktrees;

use std::time::Duration;

use anyhow::Result;

pub use caches::{CacheAccess, CacheFolder, Caches, cache_root};
pub use exchange::{Exchange, Exchanges};
pub use stop::Stop;
pub use worktrees::{LentWorktree, Worktrees};

use crate::event::{Note, Recorder, Step, StepResult};
use crate::git::Store;
use crate::plan::Policy;
use crate::process::{ChildResult, ChildSettings, Launcher};

/// What everything that runs a child needs.
#[derive(Clone, Copy)]
pub struct Tools<'a> {
    pub policy: &'a Policy,
    pub store: &'a Store,
    pub launcher: &'a Launcher,
    pub caches: &'a Caches,
    pub recorder: &'a dyn Recorder,
}

impl Tools<'_> {
    /// Runs a step's script, and records its start, its end and its output.
    pub fn run_step(
        &self,
        step: Step,
        script: &str,
        settings: &ChildSettings,
        timeout: Duration,
    ) -> Result<ChildResult> {
        self.recorder.record(Note::StepStarted(step.clone()))?;
        let ran = self.launcher.shell(script, settings, timeout, self.recorder)?;
        let log = self.recorder.keep(ran.text().as_bytes())?;
        let millis = ran.elapsed.as_millis() as u64;
        self.recorder.record(Note::StepFinished(StepResult { step, exit: ran.exit, millis, log }))?;
        Ok(ran)
    }
}
