//! The threads that carry out orders. They are used again, since a run may have thousands of short orders.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::{self, Scope};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use parking_lot::Mutex;

use crate::event::Fact;

type PendingWork<'scope> = Box<dyn FnOnce() -> Result<Fact> + Send + 'scope>;

/// Dropping this ends each thread as soon as it has no work.
pub struct Workers<'scope, 'env> {
    threads: &'scope Scope<'scope, 'env>,
    work_sender: Sender<PendingWork<'scope>>,
    work_receiver: Arc<Mutex<Receiver<PendingWork<'scope>>>>,
    answer_sender: Sender<Result<Fact>>,
    answer_receiver: Receiver<Result<Fact>>,
    thread_count: usize,
    /// How many orders have not been answered yet.
    busy: usize,
}

impl<'scope, 'env> Workers<'scope, 'env> {
    pub fn new(threads: &'scope Scope<'scope, 'env>) -> Self {
        let (work_sender, work_receiver) = mpsc::channel();
        let (answer_sender, answer_receiver) = mpsc::channel();
        let work_receiver = Arc::new(Mutex::new(work_receiver));
        Self { threads, work_sender, work_receiver, answer_sender, answer_receiver, thread_count: 0, busy: 0 }
    }

    /// Starts some work at once, on a new thread if all the others are busy.
    pub fn start(&mut self, work: impl FnOnce() -> Result<Fact> + Send + 'scope) -> Result<()> {
        if self.busy == self.thread_count {
            let (waiting, answers) = (Arc::clone(&self.work_receiver), self.answer_sender.clone());
            let thread = thread::Builder::new().spawn_scoped(self.threads, move || serve(&waiting, &answers));
            thread.context("cannot start a thread")?;
            self.thread_count += 1;
        }
        // Sending cannot fail, since the receiver is kept here too.
        let _ = self.work_sender.send(Box::new(work));
        self.busy += 1;
        Ok(())
    }

    pub fn are_idle(&self) -> bool {
        self.busy == 0
    }

    /// Waits for the next answer, but not if none can come.
    pub fn next_answer(&mut self, longest_wait: Duration) -> Option<Result<Fact>> {
        if self.are_idle() {
            return None;
        }
        let answer = self.answer_receiver.recv_timeout(longest_wait).ok()?;
        self.busy -= 1;
        Some(answer)
    }
}

fn serve(waiting: &Mutex<Receiver<PendingWork>>, answers: &Sender<Result<Fact>>) {
    let next = || waiting.lock().recv();
    while let Ok(work) = next() {
        // Even a bug must end in a sealed run, and not in a loop that waits for ever.
        let answer = catch_unwind(AssertUnwindSafe(work));
        let _ =
            answers.send(answer.unwrap_or_else(|_| Err(anyhow!("paraph has a bug; please report the message above"))));
    }
}
