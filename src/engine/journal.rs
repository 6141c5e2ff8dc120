//! The one place where events are masked, logged, folded into the run's state, and shown.

use std::sync::Arc;

use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
use serde_json::Value;

use crate::event::{Event, Fact, Note, Order, RecordError, Recorder, RoundKind, RunStart, RunState};
use crate::evidence::{Blobs, Log, OpenLog};
use crate::plan::Digest;
use crate::process::Secrets;

/// The fields that hold free text. A secret as short as "test" must not be masked in an id or a status.
const FREE_TEXT: [&str; 17] = [
    "hint",
    "message",
    "detail",
    "path",
    "title",
    "proof",
    "names",
    "cause",
    "goal",
    "description",
    "prompt",
    "command",
    "when",
    "done_when",
    "until",
    "model",
    "version",
];

/// Once the log is this long, new events lose their findings, which stay in the gates' stored reports. The receipt
/// holds the whole log, and must stay small enough to verify.
const ABRIDGE_AFTER_BYTES: usize = 32 << 20;
/// Once the log is this long, the run stops. Base64 adds a third to it, and the rest of what a receipt may hold is for
/// the events that end the run and for the list of its nodes.
const FULL_AT_BYTES: usize = paraph_verify::layout::MAX_RECEIPT_BYTES as usize / 2;

/// Sees each event once it is in the log, with the state that includes it. It must not block.
pub type Observer<'a> = &'a (dyn Fn(&Event, &RunState) + Sync);

pub struct Journal<'a> {
    log: Mutex<OpenLog>,
    pub blobs: Blobs,
    secrets: Arc<Secrets>,
    observer: Observer<'a>,
}

impl<'a> Journal<'a> {
    pub fn start(
        log: Log,
        blobs: Blobs,
        run: Arc<RunStart>,
        secrets: Arc<Secrets>,
        observer: Observer<'a>,
    ) -> Result<Self, RecordError> {
        let log = OpenLog::start(log, mask_free_text(run, &secrets)?)?;
        observer(&Event::Fact(Fact::RunStarted(Arc::clone(&log.state.run))), &log.state);
        Ok(Self { log: Mutex::new(log), blobs, secrets, observer })
    }

    /// Gives the run's state. Nothing can be recorded while it is held.
    pub fn state(&self) -> MappedMutexGuard<'_, RunState> {
        MutexGuard::map(self.log.lock(), |log| &mut log.state)
    }

    /// Tells whether the run has to stop, so that its receipt can still be verified.
    pub fn is_full(&self) -> bool {
        self.log.lock().bytes() >= FULL_AT_BYTES
    }

    /// Logs an order before it is carried out.
    pub fn record_order(&self, order: Order) -> Result<(), RecordError> {
        self.append(Event::Order(order))
    }

    /// Logs a fact that the scheduler has been told.
    pub fn record_fact(&self, fact: Fact) -> Result<(), RecordError> {
        self.append(Event::Fact(fact))
    }

    fn append(&self, event: Event) -> Result<(), RecordError> {
        let mut event = match event {
            _ if !has_free_text(&event) => event,
            Event::Order(order) => Event::Order(mask_free_text(order, &self.secrets)?),
            Event::Fact(fact) => Event::Fact(mask_free_text(fact, &self.secrets)?),
            Event::Note(note) => Event::Note(mask_free_text(note, &self.secrets)?),
            Event::Unknown => event,
        };
        let log = &mut *self.log.lock();
        if log.bytes() > ABRIDGE_AFTER_BYTES {
            abridge(&mut event);
        }
        log.append(event)?;
        if let Some(entry) = log.entries.last() {
            (self.observer)(&entry.event, &log.state);
        }
        Ok(())
    }

    pub fn finish(self) -> (OpenLog, Blobs) {
        (self.log.into_inner(), self.blobs)
    }
}

impl Recorder for Journal<'_> {
    fn record(&self, note: Note) -> Result<(), RecordError> {
        self.append(Event::Note(note))
    }

    fn keep(&self, bytes: &[u8]) -> Result<Digest, RecordError> {
        self.blobs.put(&self.secrets.mask(bytes))
    }
}

/// Picks out the events that make up nearly all of a large run, since masking them would only cost time.
fn has_free_text(event: &Event) -> bool {
    !matches!(
        event,
        Event::Order(Order::AttemptStarted(_))
            | Event::Note(Note::WorkFinished(_))
            | Event::Fact(Fact::AttemptFinished { failure: None, .. })
            | Event::Order(Order::NodeEnded { failure: None, .. })
    )
}

/// Output is masked where it is read. This catches the rest, such as a secret in the name of a file or a test.
fn mask_free_text<T: serde::Serialize + serde::de::DeserializeOwned>(
    item: T,
    secrets: &Secrets,
) -> Result<T, RecordError> {
    let unmaskable = |error: serde_json::Error| RecordError { path: "an event".to_owned(), cause: error.to_string() };
    let mut value = serde_json::to_value(&item).map_err(unmaskable)?;
    if mask_value(&mut value, false, secrets) { serde_json::from_value(value).map_err(unmaskable) } else { Ok(item) }
}

/// Masks the free text within a value, and tells whether that changed anything.
fn mask_value(value: &mut Value, is_free_text: bool, secrets: &Secrets) -> bool {
    let mut changed = false;
    match value {
        Value::String(text) if is_free_text && secrets.occur_in(text.as_bytes()) => {
            *text = secrets.mask_text(text);
            changed = true;
        }
        Value::Array(items) => {
            for item in items {
                changed |= mask_value(item, is_free_text, secrets);
            }
        }
        Value::Object(fields) => {
            for (name, field) in fields {
                changed |= mask_value(field, FREE_TEXT.contains(&name.as_str()), secrets);
            }
        }
        _ => {}
    }
    changed
}

/// Cuts an event down to a few findings. The rounds on the start tree and on the result stay whole.
fn abridge(event: &mut Event) {
    const FINDINGS_KEPT: usize = 3;
    match event {
        Event::Note(Note::RoundFinished(round))
            if matches!(round.round, RoundKind::Candidate | RoundKind::Combined) =>
        {
            for gate in &mut round.gates {
                gate.more_findings += gate.findings.len().saturating_sub(FINDINGS_KEPT);
                gate.findings.truncate(FINDINGS_KEPT);
            }
        }
        Event::Note(Note::Refused { failure, .. })
        | Event::Order(Order::SentBack { failure, .. })
        | Event::Fact(Fact::AttemptFinished { failure: Some(failure), .. })
        | Event::Order(Order::NodeEnded { failure: Some(failure), .. }) => failure.findings.truncate(FINDINGS_KEPT),
        _ => {}
    }
}
