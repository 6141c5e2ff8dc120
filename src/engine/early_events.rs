//! Holds the events and blobs of planning, which happens before the run has a log.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::event::{AgentCall, Event, RecordError, Recorder};
use crate::plan::Digest;
use crate::process::Secrets;

pub struct EarlyEvents {
    secrets: Arc<Secrets>,
    events: Mutex<Vec<Event>>,
    blobs: Mutex<Vec<Vec<u8>>>,
}

impl EarlyEvents {
    pub fn new(secrets: Arc<Secrets>) -> Self {
        Self { secrets, events: Mutex::default(), blobs: Mutex::default() }
    }

    pub fn calls(&self) -> Vec<AgentCall> {
        let mut calls = Vec::new();
        for event in self.events.lock().iter() {
            if let Event::AgentCalled(call) = event {
                calls.push((**call).clone());
            }
        }
        calls
    }

    pub fn copy_to(&self, recorder: &dyn Recorder) -> Result<(), RecordError> {
        for bytes in self.blobs.lock().iter() {
            recorder.keep(bytes)?;
        }
        self.events.lock().iter().try_for_each(|event| recorder.record(event.clone()))
    }
}

impl Recorder for EarlyEvents {
    fn record(&self, event: Event) -> Result<(), RecordError> {
        self.events.lock().push(event);
        Ok(())
    }

    fn keep(&self, bytes: &[u8]) -> Result<Digest, RecordError> {
        let digest = Digest::of(&self.secrets.mask(bytes));
        self.blobs.lock().push(bytes.to_vec());
        Ok(digest)
    }
}
