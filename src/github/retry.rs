//! Decides what to do when a request fails: give up, wait, or look whether it took effect after all.

use std::cell::Cell;
use std::time::{Duration, Instant};

use http::{HeaderMap, StatusCode};
use serde_json::Value;

use super::runner;
use crate::process::Halt;
use crate::report::text::headline;

const TRIES: u32 = 5;
/// Once a service has used up a call's tries, later calls get fewer, so that an outage does not hold the job.
const TRIES_IN_AN_OUTAGE: u32 = 2;
const FIRST_PAUSE: Duration = Duration::from_millis(500);
/// The pause that GitHub asks for after a rate limit, when its reply names no time.
const RATE_LIMIT_PAUSE: Duration = Duration::from_secs(60);
const LONGEST_PAUSE: Duration = Duration::from_secs(300);
/// How often a pause looks for a signal.
const SIGNAL_POLL_INTERVAL: Duration = Duration::from_millis(25);
/// The lengths at which the cause of a missing reply, and the message of a reply, are cut.
const CAUSE_LENGTH: usize = 200;
const MESSAGE_LENGTH: usize = 300;

/// A request that got no reply, or a reply that was no success.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct ApiError {
    /// This is `None` when no reply came.
    pub status: Option<StatusCode>,
    pub message: String,
    /// How long to wait, if the error is a rate limit.
    wait: Option<Duration>,
}

impl ApiError {
    pub fn no_reply(error: &(dyn std::error::Error + 'static)) -> Self {
        // The outer errors repeat the URL, which may be signed.
        let cause = std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error);
        Self {
            status: None,
            message: format!("no usable reply: {}", headline(&cause.to_string(), CAUSE_LENGTH)),
            wait: None,
        }
    }

    pub fn of_reply(status: StatusCode, headers: &HeaderMap, body: &str) -> Self {
        let said = message_in(body).unwrap_or_else(|| status.canonical_reason().unwrap_or_default().to_owned());
        let message = format!("{} {}", status.as_u16(), headline(&said, MESSAGE_LENGTH));
        Self { status: Some(status), message, wait: rate_limit_wait(status, headers, &said) }
    }

    pub fn has_status(&self, status: StatusCode) -> bool {
        self.status == Some(status)
    }

    /// Tells whether the token may not do this. GitHub also says 404 for what a token may not see.
    pub fn is_denial(&self) -> bool {
        self.wait.is_none()
            && matches!(self.status, Some(StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN | StatusCode::NOT_FOUND))
    }

    fn may_have_taken_effect(&self) -> bool {
        self.status.is_none_or(|status| status.is_server_error() || status == StatusCode::REQUEST_TIMEOUT)
    }

    /// Tells whether the same request may succeed later.
    pub fn is_transient(&self) -> bool {
        self.wait.is_some() || self.may_have_taken_effect()
    }
}

/// Joins the messages in the body of an error, as the REST API or the artifact service writes them.
fn message_in(body: &str) -> Option<String> {
    let reply: Value = serde_json::from_str(body).ok()?;
    let details = reply["errors"].as_array().into_iter().flatten().map(|error| &error["message"]);
    let said: Vec<&str> =
        [&reply["message"], &reply["msg"]].into_iter().chain(details).filter_map(Value::as_str).collect();
    if said.is_empty() { None } else { Some(said.join(": ")) }
}

/// Gives the time that a reply asks us to wait, if it reports a rate limit.
fn rate_limit_wait(status: StatusCode, headers: &HeaderMap, message: &str) -> Option<Duration> {
    if !matches!(status, StatusCode::FORBIDDEN | StatusCode::TOO_MANY_REQUESTS) {
        return None;
    }
    let number = |name: &str| headers.get(name)?.to_str().ok()?.trim().parse::<u64>().ok();
    if let Some(seconds) = number("retry-after") {
        Some(Duration::from_secs(seconds))
    } else if let Some(reset) = number("x-ratelimit-reset")
        && number("x-ratelimit-remaining") == Some(0)
    {
        let now = jiff::Timestamp::now().as_second().unsigned_abs();
        Some(Duration::from_secs(reset.saturating_sub(now).saturating_add(1)))
    } else if status == StatusCode::TOO_MANY_REQUESTS || message.to_lowercase().contains("rate limit") {
        Some(RATE_LIMIT_PAUSE)
    } else {
        None
    }
}

/// The retry policy for one service.
#[derive(Default)]
pub struct Retry {
    /// This is true while the service's last answer was a transient error.
    in_outage: Cell<bool>,
}

impl Retry {
    /// Sends a request that does no harm when it arrives twice, and again after each transient error.
    pub fn repeat<T>(&self, mut send: impl FnMut() -> Result<T, ApiError>) -> Result<T, ApiError> {
        let most_tries = if self.in_outage.get() { TRIES_IN_AN_OUTAGE } else { TRIES };
        let mut tries = 0;
        let mut backoff = FIRST_PAUSE;
        loop {
            let error = match send() {
                Err(error) if error.is_transient() => error,
                outcome => {
                    self.in_outage.set(false);
                    return outcome;
                }
            };
            self.in_outage.set(true);
            tries += 1;
            if tries >= most_tries || !pause(error.wait.unwrap_or(backoff), &error) {
                return Err(error);
            }
            backoff *= 2;
        }
    }

    /// Sends a write that must take effect only once. After an error that leaves its effect in doubt, `look` searches
    /// for that effect before the write is sent again.
    pub fn once<T>(
        &self,
        send: impl Fn() -> Result<T, ApiError>,
        look: impl Fn() -> Result<Option<T>, ApiError>,
    ) -> Result<T, ApiError> {
        let mut in_doubt = false;
        self.repeat(|| {
            if in_doubt {
                match look() {
                    Ok(Some(found)) => return Ok(found),
                    Err(error) if error.is_transient() => return Err(error),
                    Ok(None) | Err(_) => {}
                }
            }
            send().inspect_err(|error| in_doubt = error.may_have_taken_effect())
        })
    }
}

/// Waits before the next try, and returns false if there is no time for one. A cancelled job has only seconds, and
/// `post` takes up what is left.
fn pause(length: Duration, error: &ApiError) -> bool {
    if length > LONGEST_PAUSE {
        return false;
    }
    runner::say("retrying", &format!("in {:.1}s, after {error}", length.as_secs_f64()));
    let end = Instant::now() + length;
    while Instant::now() < end && Halt::signal().is_none() {
        std::thread::sleep(SIGNAL_POLL_INTERVAL);
    }
    Halt::signal().is_none()
}
