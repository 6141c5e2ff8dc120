//! What to do when a request fails: give up, wait, or look whether it took effect after all.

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
/// What GitHub asks for when it names no time.
const RATE_LIMIT_PAUSE: u64 = 60;
const LONGEST_PAUSE: Duration = Duration::from_secs(300);

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct ApiError {
    /// `None` when no reply came.
    pub status: Option<StatusCode>,
    pub message: String,
    /// Set for a rate limit.
    wait: Option<Duration>,
}

impl ApiError {
    pub fn no_reply(error: &(dyn std::error::Error + 'static)) -> Self {
        // The outer errors repeat the URL, which may be signed.
        let cause = std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error);
        Self { status: None, message: format!("no usable reply: {}", headline(&cause.to_string(), 200)), wait: None }
    }

    pub fn of_reply(status: StatusCode, headers: &HeaderMap, body: &str) -> Self {
        let reply: Value = serde_json::from_str(body).unwrap_or_default();
        let details = reply["errors"].as_array().into_iter().flatten().map(|error| &error["message"]);
        let said: Vec<&str> =
            [&reply["message"], &reply["msg"]].into_iter().chain(details).filter_map(Value::as_str).collect();
        let said =
            if said.is_empty() { status.canonical_reason().unwrap_or_default().to_owned() } else { said.join(": ") };

        let number = |name: &str| headers.get(name)?.to_str().ok()?.trim().parse::<u64>().ok();
        let now = jiff::Timestamp::now().as_second().unsigned_abs();
        let reset = number("x-ratelimit-reset").filter(|_| number("x-ratelimit-remaining") == Some(0));
        let is_limit = status == StatusCode::TOO_MANY_REQUESTS || said.to_lowercase().contains("rate limit");
        let wait = number("retry-after")
            .or(reset.map(|reset| reset.saturating_sub(now).saturating_add(1)))
            .or(is_limit.then_some(RATE_LIMIT_PAUSE))
            .filter(|_| matches!(status.as_u16(), 403 | 429));
        let message = format!("{} {}", status.as_u16(), headline(&said, 300));
        Self { status: Some(status), message, wait: wait.map(Duration::from_secs) }
    }

    pub fn is(&self, status: u16) -> bool {
        self.status.is_some_and(|found| found == status)
    }

    /// The token may not do this. GitHub also says 404 for what a token may not see.
    pub fn is_denial(&self) -> bool {
        self.wait.is_none() && (self.is(401) || self.is(403) || self.is(404))
    }

    fn may_have_taken_effect(&self) -> bool {
        self.status.is_none_or(|status| status.is_server_error() || status == StatusCode::REQUEST_TIMEOUT)
    }

    pub fn may_pass(&self) -> bool {
        self.wait.is_some() || self.may_have_taken_effect()
    }
}

/// The retry policy for one service.
#[derive(Default)]
pub struct Retry {
    outage: Cell<bool>,
}

impl Retry {
    /// For a request that does no harm when it arrives twice.
    pub fn repeat<T>(&self, mut send: impl FnMut() -> Result<T, ApiError>) -> Result<T, ApiError> {
        let most = if self.outage.get() { TRIES_IN_AN_OUTAGE } else { TRIES };
        let mut tries = 0;
        loop {
            let outcome = send();
            tries += 1;
            let passing = outcome.as_ref().err().filter(|fault| fault.may_pass());
            self.outage.set(passing.is_some());
            let Some(fault) = passing.filter(|_| tries < most) else { return outcome };
            if !pause(fault.wait.unwrap_or(FIRST_PAUSE * (1 << (tries - 1))), fault) {
                return outcome;
            }
        }
    }

    /// For a write. After a reply that leaves its effect in doubt, `look` is asked before it is sent again.
    pub fn once<T>(
        &self,
        send: impl Fn() -> Result<T, ApiError>,
        look: impl Fn() -> Result<Option<T>, ApiError>,
    ) -> Result<T, ApiError> {
        let mut in_doubt = false;
        self.repeat(|| {
            match in_doubt.then(&look) {
                Some(Ok(Some(found))) => return Ok(found),
                Some(Err(fault)) if fault.may_pass() => return Err(fault),
                _ => {}
            }
            send().inspect_err(|fault| in_doubt = fault.may_have_taken_effect())
        })
    }
}

/// False if there is no time for it. A cancelled job has only seconds, and `post` takes up what is left.
fn pause(length: Duration, fault: &ApiError) -> bool {
    if length > LONGEST_PAUSE {
        return false;
    }
    runner::say("retrying", &format!("in {:.1}s, after {fault}", length.as_secs_f64()));
    let end = Instant::now() + length;
    while Instant::now() < end && Halt::signal().is_none() {
        std::thread::sleep(Duration::from_millis(25));
    }
    Halt::signal().is_none()
}
