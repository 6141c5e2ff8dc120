//! Holds the notes and blobs of planning, which happens before the run has a log.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::event::{AgentCall, Note, RecordError, Recorder};
use crate::plan::Digest;
use crate::process::Secrets;

pub struct EarlyNotes {
    secrets: Arc<Secrets>,
    notes: Mutex<Vec<Note>>,
    blobs: Mutex<Vec<Vec<u8>>>,
}

impl EarlyNotes {
    pub fn new(secrets: Arc<Secrets>) -> Self {
        Self { secrets, notes: Mutex::default(), blobs: Mutex::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.notes.lock().is_empty()
    }

    pub fn calls(&self) -> Vec<AgentCall> {
        let mut calls = Vec::new();
        for note in self.notes.lock().iter() {
            if let Note::AgentCalled(call) = note {
                calls.push((**call).clone());
            }
        }
        calls
    }

    pub fn copy_to(&self, recorder: &dyn Recorder) -> Result<(), RecordError> {
        for bytes in self.blobs.lock().iter() {
            recorder.keep(bytes)?;
        }
        self.notes.lock().iter().try_for_each(|note| recorder.record(note.clone()))
    }
}

impl Recorder for EarlyNotes {
    fn record(&self, note: Note) -> Result<(), RecordError> {
        self.notes.lock().push(note);
        Ok(())
    }

    fn keep(&self, bytes: &[u8]) -> Result<Digest, RecordError> {
        let digest = Digest::of(&self.secrets.mask(bytes));
        self.blobs.lock().push(bytes.to_vec());
        Ok(digest)
    }
}
