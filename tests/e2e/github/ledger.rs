//! The input `ledger`.

use std::process::Stdio;

use super::*;
use crate::support::BINARY;
use crate::support::github::{Fault, Job};

fn audit(site: &Site, range: &str) -> crate::support::Output {
    site.project.audit_of(&site.origin, range, &["--json"])
}

#[test]
fn a_pull_request_with_a_persons_follow_up_is_gated_and_still_names_its_agent() {
    let site = site(GREETER);
    site.git(&["config", "uploadpack.allowFilter", "true"]);
    let event = site.pull_request(&[(TASK, GREET)]);
    site.hub.state().faults = vec![("POST .*git-receive-pack", Fault::LostReply)];
    let first = site.job("pull_request", &event).with("deliver", "push").with("ledger", "true").run(0);
    assert_eq!(first.outputs["ledger-entry"], "0");
    site.project.git(&["fetch", "-q", &site.origin, "topic:topic"]);
    let event = site.pull_request(&[("greet.txt", "hello\n")]);
    let job = site.job("pull_request", &event).with("ledger", "true");
    assert_eq!(job.run(0).outputs["ledger-entry"], "1");
    assert_eq!(site.project.git(&["-C", job.workspace(), "branch", "--all", "--list", "*ledger"]), "");

    site.project.git(&["merge", "-q", "--squash", "topic"]);
    site.project.commit(&[]);
    site.push_main();

    let commit = &audit(&site, "main^!").exits(0).json()["commits"][0];
    let agent = &commit["agents"][0];
    assert_eq!(commit["status"], "gated");
    assert_eq!([&agent["node"], &agent["link"], &agent["asked_by"]], ["code", "pull-request", "dev"]);
}

#[test]
fn each_push_is_recorded_also_when_its_gates_fail() {
    let site = site(GREETER);
    for (text, code) in [("two\n", 1), ("one again\n", 0)] {
        site.project.commit(&[("app.txt", text)]);
        site.push_main();
        site.job("push", &json!({"repository": repository()})).with("ledger", "true").run(code).says("recorded");
    }
    let audited = audit(&site, "main~2..main").exits(1);
    assert_eq!((audited.statuses(), &audited.json()["ledger"]["entries"]), ("missing gated".to_owned(), &json!(2)));
}

#[test]
fn a_failure_that_a_push_brings_is_new_and_one_that_it_finds_is_old() {
    let site =
        site_with("gates: {tests: {command: sh run-tests.sh, junit: report.xml, only_new_failures: true}}", GREETER);
    for (file, code) in [("app.txt", 1), ("notes.txt", 0)] {
        let event = json!({"repository": repository(), "before": site.tip("main")});
        site.project.commit(&[(file, "two\n")]);
        site.push_main();
        site.job("push", &event).with("ledger", "true").run(code);
    }
    assert_eq!(audit(&site, "main~2..main").exits(1).statuses(), "missing gated");
}

#[test]
fn jobs_that_race_with_only_the_end_of_the_ledger_lose_no_entry() {
    let site = site(GREETER);
    site.git(&["config", "uploadpack.allowFilter", "true"]);
    let job = || site.job("push", &json!({"repository": repository()})).with("ledger", "true");
    job().run(0);

    let start =
        |job: &Job| job.command(BINARY).arg("action").stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    let children: Vec<_> = [job(), job(), job(), job()].iter().map(start).collect();

    for child in children {
        let ended = child.wait_with_output().unwrap();
        assert!(ended.status.success(), "{}", String::from_utf8_lossy(&ended.stderr));
    }
    assert_eq!(audit(&site, "main^!").json()["commits"][0]["receipts"].as_array().unwrap().len(), 5);
}

#[test]
fn post_records_the_run_of_a_job_that_was_cancelled_or_killed() {
    for signal in [libc::SIGINT, libc::SIGKILL] {
        let pause = crate::support::marked_pause();
        let site = site(&format!("sleep {pause}"));
        let job = site.job("pull_request", &site.pull_request(&[(TASK, GREET)])).with("ledger", "true");
        let mut child = super::faults::under_way(&site, &job, &pause);

        // SAFETY: the process is this test's own child.
        unsafe { libc::kill(child.id() as i32, signal) };
        child.wait().unwrap();
        job.post();

        assert!(site.git(&["log", "--format=%s", "paraph-ledger"]).ends_with("(interrupted)"));
        assert_eq!(audit(&site, "main").json()["ledger"]["entries"], 1);
    }
}

#[test]
fn a_job_that_may_not_push_fails_and_leaves_the_gates_verdict_alone() {
    let site = site(GREETER);
    let mut event = site.pull_request(&[("new.txt", "x\n")]);
    site.hub.state().read_only = vec!["contents"];
    site.job("pull_request", &event).with("ledger", "true").run(1).says("the run is not in the ledger");
    assert_eq!(site.hub.checks_on(head(&event)), GREEN);

    event["pull_request"]["head"]["repo"] = json!({"full_name": "stranger/shop"});
    let fork = site.job("pull_request", &event).with("ledger", "true").with("signing-key", "").run(0);
    assert!(!fork.outputs.contains_key("ledger-entry"));
}

#[test]
fn a_job_reads_the_days_spending_from_the_ledger_on_github() {
    let mut project = Project::new();
    project.policy(&format!("{TESTS_GATE}limits: {{budget_usd_per_day: 1}}"), &[]);
    project.install_paid_agent();
    let site = Site::new(project);
    site.git(&["config", "uploadpack.allowFilter", "true"]);
    let event = site.pull_request(&[(TASK, "name: job\nnodes: [{id: code, agent: backend, prompt: Work.}]")]);
    crate::support::wait_unless_day_lasts();

    site.job("pull_request", &event).run(0).says("this run will not count against");
    site.job("pull_request", &event).with("ledger", "true").run(0);
    site.job("pull_request", &event).with("ledger", "true").run(1).says("the day's budget is spent");
}
