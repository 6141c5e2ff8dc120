//! GitHub at its worst, and jobs that are cut short.

use std::process::{Child, Stdio};

use super::*;
use crate::support::github::{Fault, Job};
use crate::support::{BINARY, is_sleeping, marked_pause, wait_for};

#[test]
fn lost_replies_and_errors_duplicate_nothing() {
    for fault in [Fault::LostReply, Fault::ErrorAfterwards, Fault::Status(503)] {
        let site = site(GREETER);
        let event = site.pull_request(&[(TASK, GREET)]);
        let writes = [
            "POST .*/check-runs",
            "PATCH .*/check-runs/",
            "POST .*/comments",
            "POST .*/pulls",
            "CreateArtifact",
            "PUT /blobs",
            "FinalizeArtifact",
            "POST .*git-upload-pack",
            "POST .*git-receive-pack",
        ];
        site.hub.state().faults = writes.map(|write| (write, fault)).into();

        let outputs = site.job("pull_request", &event).with("deliver", "pull-request").run(0).outputs;

        assert_eq!(site.hub.checks_on(head(&event)), GREEN);
        site.project.verify(&site.download("paraph-"), &[]).exits(0);
        let state = site.hub.state();
        assert_eq!((state.faults.len(), state.comments.len(), state.pulls.len()), (0, 1, 2));
        assert_eq!(state.pulls[1]["html_url"], outputs["pull-request-url"]);
    }
}

#[test]
fn rate_limits_are_waited_out_and_no_annotation_is_sent_twice() {
    let site = site_with(LINT_GATE, GREETER);
    let event = site.pull_request(&[("app.txt", &"x\n".repeat(200)), ("findings.json", &findings(120, "bad"))]);
    let faults =
        [Fault::SecondaryLimit(403), Fault::Silence, Fault::Status(500), Fault::PrimaryLimit, Fault::ErrorAfterwards];
    site.hub.state().faults = faults.map(|fault| ("PATCH .*/check-runs/", fault)).into();
    site.hub.state().faults.push(("POST .*/check-runs", Fault::SecondaryLimit(429)));

    site.job("pull_request", &event).run(1).says("in 1.0s, after 429");

    assert_eq!(site.hub.checks_on(head(&event)), ["paraph / lint: failure", "paraph: failure"]);
    assert_eq!(site.hub.check(head(&event), "paraph / lint")["output"]["annotations_count"], 120);
    assert!(site.hub.state().faults.is_empty());
}

#[test]
fn an_outage_costs_no_receipt_and_post_closes_the_checks_afterwards() {
    let site = site(GREETER);
    let event = site.pull_request(&[(TASK, GREET)]);
    site.hub.state().faults = vec![("PATCH|POST .*comments", Fault::Status(500)); 100];
    let job = site.job("pull_request", &event);

    job.run(0).says("cannot write the check `paraph`");
    site.project.verify(&site.download("paraph-"), &[]).exits(0);
    site.hub.state().faults.clear();
    job.post();

    assert_eq!(site.hub.checks_on(head(&event)), UNDELIVERED);
}

#[test]
fn a_rerun_takes_over_the_work_of_the_attempt_whose_delivery_was_refused() {
    let site = team(FIXER);
    let job = |body| site.job("issue_comment", &on_issue("lead", body)).with("deliver", "pull-request");
    site.hub.state().read_only = vec!["contents"];
    job("/paraph fix this").run(1);
    site.hub.state().read_only.clear();

    let other_goal = job("/paraph fix that").attempt(2).run(0).run();
    let other_key = job("/paraph fix this").with("signing-key", "").attempt(3).run(0).run();
    site.hub.state().comments.push(with(post(1, "dev", "Said since."), json!({"issue": "3"})));
    let rerun = job("/paraph fix this").attempt(4).run(0).run();

    assert_eq!([other_goal, other_key].map(|run| prompts(&run).len()), [2, 2]);
    assert_eq!((prompts(&rerun).len(), rerun.holds("Said since.")), (0, true));
    assert_eq!((replies(&site, 3).len(), site.hub.state().pulls.len()), (1, 1));
}

/// Starts a job, and waits until its agent is at work.
pub(super) fn under_way(site: &Site, job: &Job, pause: &str) -> Child {
    let child = job.command(BINARY).arg("action").stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    assert!(wait_for(|| is_sleeping(pause)));
    assert_eq!(site.hub.checks_on(&site.tip("topic")), ["paraph / tests: in_progress", "paraph: in_progress"]);
    child
}

#[test]
fn a_cancelled_job_seals_and_uploads_by_itself() {
    let pause = marked_pause();
    let site = site(&format!("sleep {pause}"));
    let job = site.job("pull_request", &site.pull_request(&[(TASK, GREET)]));
    let mut child = under_way(&site, &job, &pause);

    // SAFETY: the process is this test's own child.
    unsafe { libc::kill(child.id() as i32, libc::SIGINT) };

    assert_eq!(child.wait().unwrap().code(), Some(1));
    assert_eq!(site.hub.checks_on(&site.tip("topic")), ["paraph / tests: success", "paraph: cancelled"]);
    site.project.verify(&site.download("paraph-"), &[]).exits(4).says("interrupted");
}

#[test]
fn a_killed_job_is_sealed_by_post_even_under_a_one_time_key() {
    let pause = marked_pause();
    let site = site(&format!("sleep {pause}"));
    let job = site.job("pull_request", &site.pull_request(&[(TASK, GREET)])).with("signing-key", "");
    let mut child = under_way(&site, &job, &pause);

    child.kill().and_then(|()| child.wait()).unwrap();
    job.post();

    assert_eq!(site.hub.checks_on(&site.tip("topic")), ["paraph / tests: cancelled", "paraph: cancelled"]);
    let zip = site.download("paraph-");
    site.project.paraph(&["verify", zip.to_str().unwrap(), "--integrity-only"]).exits(4).says("interrupted");
    assert!(wait_for(|| !is_sleeping(&pause)));
}

#[test]
fn evidence_larger_than_a_block_arrives_whole() {
    let site = site(GREETER);
    let manifest = "name: data\nnodes:\n  - {id: data, command: head -c 9000000 /dev/urandom > $PARAPH_OUT/data}\n";

    site.job("pull_request", &site.pull_request(&[(TASK, manifest)])).run(0);

    let zip = site.download("paraph-");
    assert!(zip.metadata().unwrap().len() > 8 << 20);
    site.project.verify(&zip, &[]).exits(0);
}
