//! Acknowledges a request, and keeps its reply up to date while the run goes on.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use super::api::GitHubApi;
use super::comment::{self, Comment};
use super::context::JobContext;
use super::job::Job;
use crate::event::{Event, Fact, Order, RunState};
use crate::report::markdown;

/// The pause after each update doubles from the first to the longest, since GitHub limits how often a token may write.
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

/// Passes news to the thread that writes it, and never waits.
pub struct ProgressFeed(Sender<String>);

impl ProgressFeed {
    pub fn tell(&self, markdown: &str) {
        let _ = self.0.send(markdown.to_owned());
    }

    pub fn observe(&self, event: &Event, state: &RunState) {
        if let Event::Fact(Fact::RunStarted(_)) | Event::Order(Order::AttemptStarted(_) | Order::NodeEnded { .. }) =
            event
        {
            self.tell(&markdown::progress(state));
        }
    }
}

impl Job<'_> {
    /// Tells the person who made a request that it was heard.
    pub fn acknowledge(&self) {
        let mut comment = self.comment.borrow_mut();
        let (Some(request), Some(reply)) = (self.user_request, comment.as_mut()) else { return };
        comment::react(self.api, request);
        if self.inputs.is_final_job() {
            reply.write(self.api, &working(self.context, ""));
            self.job_record.update(|unfinished| unfinished.comment = Some(reply.clone()));
        } else {
            // The stage `fetch` leaves the reply for the last job to finish, and those in between cannot write.
            let caveat = "Only that page shows its progress, or that it waits for an approval or was cancelled.";
            reply.write(self.api, &working(self.context, caveat));
        }
    }

    /// Does some work, while another thread shows its news in the reply to the request.
    pub fn showing_progress<T>(&self, work: impl FnOnce(&ProgressFeed) -> T) -> T {
        let (sender, news) = mpsc::channel();
        let (reply, context) = (self.job_record.unfinished().comment, self.context);
        std::thread::scope(|threads| {
            match reply {
                // Without a thread the reply only goes on saying that the work has begun.
                Some(reply) => {
                    drop(std::thread::Builder::new().spawn_scoped(threads, move || show(&reply, context, &news)))
                }
                None => drop(news),
            }
            work(&ProgressFeed(sender))
        })
    }
}

/// Writes the latest news after each pause, until the feed is dropped.
fn show(reply: &Comment, context: &JobContext, news: &Receiver<String>) {
    let Ok(api) = GitHubApi::new(context) else { return };
    let (mut pause, mut not_before) = (FIRST_PAUSE, Instant::now());
    while let Ok(mut latest) = news.recv() {
        loop {
            match news.recv_timeout(not_before.saturating_duration_since(Instant::now())) {
                Ok(newer) => latest = newer,
                Err(RecvTimeoutError::Timeout) => break,
                Err(RecvTimeoutError::Disconnected) => return,
            }
        }
        reply.try_to_update(&api, &working(context, &latest));
        not_before = Instant::now() + pause;
        pause = LONGEST_PAUSE.min(2 * pause);
    }
}

fn working(context: &JobContext, news: &str) -> String {
    format!("⏳ paraph is working on this. [Follow the run]({}).\n\n{news}", context.run_url())
}
