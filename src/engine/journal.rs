//! The one place where events are masked, logged, summed up and shown.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde_json::Value;

use crate::event::{Entry, Event, RecordError, Recorder, RunStart, Usage};
use crate::evidence::{Blobs, Log};
use crate::plan::Digest;
use crate::process::Secrets;
use crate::report::Summary;

/// Fields that hold free text. A secret as short as "test" must not be masked in an id or a status.
const FREE_TEXT: [&str; 16] = [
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

/// Sees each event once it is in the log, with the summary that includes it. It must not block.
pub type Observer<'a> = &'a (dyn Fn(&Event, &Summary) + Sync);

pub struct Journal<'a> {
    pages: Mutex<Pages>,
    pub blobs: Blobs,
    secrets: Arc<Secrets>,
    observer: Observer<'a>,
}

pub struct Pages {
    pub log: Log,
    pub entries: Vec<Entry>,
    pub summary: Summary,
}

impl Pages {
    pub fn append(&mut self, event: Event) -> Result<&Entry, RecordError> {
        let entry = Entry { time: self.log.append(&event)?, event };
        self.summary.take(&entry);
        Ok(self.entries.push_mut(entry))
    }
}

impl<'a> Journal<'a> {
    pub fn start(
        log: Log,
        blobs: Blobs,
        run: Arc<RunStart>,
        secrets: Arc<Secrets>,
        observer: Observer<'a>,
    ) -> Result<Self, RecordError> {
        let first = masked(Event::RunStarted(Arc::clone(&run)), &secrets);
        let shown = if let Event::RunStarted(run) = &first { Arc::clone(run) } else { run };
        let summary = Summary::new(shown, jiff::Timestamp::now());
        let journal = Self { pages: Mutex::new(Pages { log, entries: Vec::new(), summary }), blobs, secrets, observer };
        journal.record(first)?;
        let mut pages = journal.pages();
        pages.summary.started = pages.summary.updated;
        drop(pages);
        Ok(journal)
    }

    pub fn pages(&self) -> MutexGuard<'_, Pages> {
        self.pages.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn finish(self) -> (Pages, Blobs) {
        (self.pages.into_inner().unwrap_or_else(PoisonError::into_inner), self.blobs)
    }
}

impl Recorder for Journal<'_> {
    fn record(&self, event: Event) -> Result<(), RecordError> {
        let event = masked(event, &self.secrets);
        let pages = &mut *self.pages();
        pages.append(event)?;
        if let Some(entry) = pages.entries.last() {
            (self.observer)(&entry.event, &pages.summary);
        }
        Ok(())
    }

    fn keep(&self, bytes: &[u8]) -> Result<Digest, RecordError> {
        self.blobs.put(&self.secrets.mask(bytes))
    }
}

/// Output is masked where it is read. This catches the rest, such as a secret in a file's name.
fn masked(event: Event, secrets: &Secrets) -> Event {
    fn mask(value: &mut Value, is_text: bool, secrets: &Secrets) {
        match value {
            Value::String(text) if is_text => *text = secrets.mask_text(text),
            Value::Array(items) => items.iter_mut().for_each(|item| mask(item, is_text, secrets)),
            Value::Object(fields) => {
                fields.iter_mut().for_each(|(name, field)| mask(field, FREE_TEXT.contains(&name.as_str()), secrets))
            }
            _ => {}
        }
    }
    let remake = || {
        let mut value = serde_json::to_vec(&event)
            .ok()
            .filter(|json| secrets.occur_in(json))
            .and_then(|json| serde_json::from_slice(&json).ok())?;
        mask(&mut value, false, secrets);
        serde_json::from_value(value).ok()
    };
    // These make up nearly all of a large run, and hold no free text.
    let is_bare = matches!(
        event,
        Event::AttemptStarted(_)
            | Event::WorkFinished(_)
            | Event::AttemptFinished { failure: None, .. }
            | Event::NodeEnded { failure: None, .. }
    );
    if is_bare { event } else { remake().unwrap_or(event) }
}

/// Holds what happens before there is a log, or where there will be none.
pub struct Notebook {
    secrets: Arc<Secrets>,
    notes: Mutex<(Vec<Event>, Vec<Vec<u8>>)>,
}

impl Notebook {
    pub fn new(secrets: Arc<Secrets>) -> Self {
        Self { secrets, notes: Mutex::default() }
    }

    pub fn events(&self) -> Vec<Event> {
        self.notes.lock().unwrap_or_else(PoisonError::into_inner).0.clone()
    }

    pub fn usage(&self) -> Usage {
        self.events()
            .iter()
            .filter_map(|event| if let Event::AgentCalled(call) = event { Some(call.usage) } else { None })
            .sum()
    }

    pub fn copy_to(&self, recorder: &dyn Recorder) -> Result<(), RecordError> {
        let (events, blobs) = &*self.notes.lock().unwrap_or_else(PoisonError::into_inner);
        blobs.iter().try_for_each(|bytes| recorder.keep(bytes).map(drop))?;
        events.iter().try_for_each(|event| recorder.record(event.clone()))
    }
}

impl Recorder for Notebook {
    fn record(&self, event: Event) -> Result<(), RecordError> {
        self.notes.lock().unwrap_or_else(PoisonError::into_inner).0.push(event);
        Ok(())
    }

    fn keep(&self, bytes: &[u8]) -> Result<Digest, RecordError> {
        let bytes = self.secrets.mask(bytes).into_owned();
        let digest = Digest::of(&bytes);
        self.notes.lock().unwrap_or_else(PoisonError::into_inner).1.push(bytes);
        Ok(digest)
    }
}
