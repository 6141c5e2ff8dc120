//! Writes paraph's own stdout and stderr from a thread, so that a reader who stops reading cannot stop a run.
//!
//! Both streams share one queue, which keeps their order. A closed pipe is no reason to lose a run, so what cannot be
//! written is dropped.

mod backlog;

use std::io;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use rustix::io::Errno;

use self::backlog::{Backlog, QueuedOutput};
use super::Halt;

/// An interrupted process gives a stream up once its reader has taken nothing for this long.
const LONGEST_STALL: Duration = Duration::from_millis(1500);
/// A write returns only when all of it is taken, so small ones are needed to tell a slow reader from none.
const LARGEST_WRITE: usize = 8 << 10;
/// A wait wakes this often, to check the conditions that cannot notify it.
const TICK: Duration = Duration::from_millis(20);

static STATE: Mutex<PrinterState> =
    Mutex::new(PrinterState { backlog: Backlog::new(), has_thread: false, writing: None, given_up: None });
/// This is notified when the backlog grows, and when it has all been written.
static CHANGED: Condvar = Condvar::new();
/// The number of writes that a reader has taken.
static WRITES: AtomicUsize = AtomicUsize::new(0);

/// The stream that output is meant for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Target {
    Stdout,
    Stderr,
}

/// How much of the output had been written when the process stopped waiting.
pub enum Printed {
    Everything,
    Part,
}

struct PrinterState {
    backlog: Backlog,
    has_thread: bool,
    /// The stream that the thread is writing to at this moment.
    writing: Option<Target>,
    /// The stream whose reader is not waited for any longer.
    given_up: Option<Target>,
}

/// Queues bytes for a stream, and returns without waiting for its reader.
pub fn print(target: Target, bytes: &[u8]) {
    if bytes.is_empty() {
        return;
    }
    let mut state = STATE.lock();
    if !state.has_thread && state.start_thread().is_err() {
        // The message that the system has no threads left must still get out.
        drop(state);
        return write(target, bytes);
    }
    state.backlog.push(target, bytes);
    CHANGED.notify_all();
}

/// Waits until everything is written, however long that takes.
pub fn flush() {
    flush_unless(|| false);
}

/// Waits until everything is written, before the process exits. If it is interrupted, before or during that wait, a
/// reader who has stopped reading is not waited for.
pub fn finish() -> Printed {
    flush_unless(Halt::any_is_set);
    flush_until_stalled();
    let mut state = STATE.lock();
    if state.is_idle() {
        return Printed::Everything;
    }
    // The other stream may have a reader, as when the JSON document goes to a file. A fresh thread serves it.
    if let Some(stuck) = state.writing.take() {
        state.given_up = Some(stuck);
        let _ = state.start_thread();
    }
    drop(state);
    flush_until_stalled();
    Printed::Part
}

/// Waits until everything is written, or the reader has taken nothing for [`LONGEST_STALL`].
fn flush_until_stalled() {
    let mut writes = WRITES.load(Relaxed);
    let mut last_write = Instant::now();
    flush_unless(|| {
        if WRITES.load(Relaxed) != writes {
            writes = WRITES.load(Relaxed);
            last_write = Instant::now();
        }
        last_write.elapsed() >= LONGEST_STALL
    });
}

fn flush_unless(mut stop: impl FnMut() -> bool) {
    let mut state = STATE.lock();
    while !state.is_idle() && !stop() {
        CHANGED.wait_for(&mut state, TICK);
    }
}

impl PrinterState {
    fn is_idle(&self) -> bool {
        self.writing.is_none() && self.backlog.is_empty()
    }

    fn start_thread(&mut self) -> io::Result<()> {
        let skipped = self.given_up;
        thread::Builder::new().spawn(move || write_backlog(skipped))?;
        self.has_thread = true;
        Ok(())
    }
}

/// Writes whatever is queued, except for `skipped`. The function returns only when a new thread takes over.
fn write_backlog(skipped: Option<Target>) {
    let mut state = STATE.lock();
    while state.given_up == skipped {
        state.writing = None;
        match state.backlog.pop() {
            Some(piece) if Some(piece.target) == skipped => {}
            Some(QueuedOutput { target, bytes }) => {
                state.writing = Some(target);
                drop(state);
                write(target, &bytes);
                state = STATE.lock();
            }
            None => {
                CHANGED.notify_all();
                CHANGED.wait(&mut state);
            }
        }
    }
}

fn write(target: Target, mut bytes: &[u8]) {
    while !bytes.is_empty() {
        let part = &bytes[..bytes.len().min(LARGEST_WRITE)];
        let written = match target {
            Target::Stdout => rustix::io::write(io::stdout(), part),
            Target::Stderr => rustix::io::write(io::stderr(), part),
        };
        match written {
            // A parent such as Node can leave a shared pipe non-blocking, and a full one then refuses the write.
            Err(Errno::AGAIN | Errno::INTR) => thread::sleep(TICK),
            Ok(0) | Err(_) => return,
            Ok(count) => {
                bytes = &bytes[count..];
                WRITES.fetch_add(1, Relaxed);
            }
        }
    }
}
