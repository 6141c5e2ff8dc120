//! Jobs with `container:`, whose steps the runner starts with `docker exec`.

use std::process::Stdio;

use super::*;
use crate::support::{BINARY, is_sleeping, marked_pause, wait_for};

/// The runner's signals end only the `docker exec` client. paraph gets none, and just loses the readers of its output.
#[test]
fn post_stops_a_cancelled_run_that_no_signal_reached() {
    let pause = marked_pause();
    let site = site(&format!("sleep {pause}"));
    let job = site.job("pull_request", &site.pull_request(&[(TASK, GREET)])).with("deliver", "push");
    let head = site.tip("topic");
    let mut main = job.command(BINARY).arg("action").stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    assert!(wait_for(|| is_sleeping(&pause)));
    drop((main.stdout.take(), main.stderr.take()));

    job.post().says("stopping");

    assert!(!is_sleeping(&pause));
    assert_eq!(site.hub.checks_on(&head), ["paraph / tests: success", "paraph: cancelled"]);
    site.project.verify(&site.download("paraph-"), &[]).exits(4).says("interrupted");
    assert_eq!((main.wait().unwrap().code(), site.tip("topic")), (Some(1), head));
}
