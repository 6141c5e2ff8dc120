//! What both test binaries share.

// Each binary uses its own part of this.
#![allow(dead_code, unused_imports)]

pub mod evidence;
mod fresh_clone;
pub mod github;
mod ledger;
pub mod model;
mod project;
mod run;
mod site;
#[cfg(target_os = "linux")]
mod system_calls;

use std::time::{Duration, Instant};

pub use project::{BINARY, Output, Project, TESTS_GATE};
pub use run::Run;
pub use site::Site;
#[cfg(target_os = "linux")]
pub use system_calls::refuse_system_call;

/// Polls until the condition holds. False if it never did.
pub fn wait_for(mut condition: impl FnMut() -> bool) -> bool {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !condition() {
        if Instant::now() > deadline {
            return false;
        }
        std::thread::sleep(Duration::from_millis(20));
    }
    true
}

/// Waits for midnight in UTC if that is near, so that all the runs of a test fall on one day.
pub fn wait_unless_day_lasts() {
    let seconds_left = 86_400 - jiff::Timestamp::now().as_second().unsigned_abs() % 86_400;
    if seconds_left < 120 {
        std::thread::sleep(Duration::from_secs(seconds_left + 1));
    }
}

/// A long time to sleep, which no other process has on its command line.
pub fn marked_pause() -> String {
    format!("300.{:09}", getrandom::u32().unwrap() % 1_000_000_000)
}

/// Whether some process is in `sleep` for exactly this pause.
pub fn is_sleeping(pause: &str) -> bool {
    let listing = std::process::Command::new("ps").args(["-A", "-o", "args="]).output().expect("`ps` is needed");
    String::from_utf8_lossy(&listing.stdout).lines().any(|line| line.trim() == format!("sleep {pause}"))
}

#[track_caller]
pub fn assert_contains(text: &str, part: &str) {
    assert!(text.contains(part), "expected {part:?} in:\n{text}");
}
