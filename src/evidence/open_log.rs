//! A log that is still being written, together with what it has said so far.

use std::sync::Arc;

use super::Log;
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
