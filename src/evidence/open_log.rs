//! A log that is still being written, together with what it has said so far.

use std::path::Path;
use std::sync::Arc;

use anyhow::Context;

use super::Log;
use super::log::read_entries;
use crate::event::{Entry, Event, Fact, RecordError, RunStart, RunState};

pub struct OpenLog {
    pub log: Log,
    pub entries: Vec<Entry>,
    pub state: RunState,
}

impl OpenLog {
    /// Writes the first event into an empty log.
    pub fn start(mut log: Log, run: Arc<RunStart>) -> Result<Self, RecordError> {
        let event = Event::Fact(Fact::RunStarted(Arc::clone(&run)));
        let time = log.append(&event)?;
        Ok(Self { log, entries: vec![Entry { time, event }], state: RunState::new(run, time) })
    }

    /// Reopens the log of a run that was killed, as [`Log::recover`] does.
    pub fn recover(evidence: &Path, audit_key: &[u8]) -> anyhow::Result<Self> {
        let log = Log::recover(evidence, audit_key)?;
        let entries = read_entries(evidence)?;
        let state = RunState::of(&entries).context("the log does not start a run")?;
        Ok(Self { log, entries, state })
    }

    pub fn append(&mut self, event: Event) -> Result<(), RecordError> {
        let entry = Entry { time: self.log.append(&event)?, event };
        self.state.apply(&entry);
        self.entries.push(entry);
        Ok(())
    }

    pub fn bytes(&self) -> usize {
        self.log.bytes()
    }
}
