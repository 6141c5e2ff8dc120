//! Edits to tests as a reviewer sees them on GitHub, and `/paraph waive`.

use serde_json::json;

use super::stages::after;
use super::*;
use crate::support::assert_contains;
use crate::support::github::{Ended, Job};

const REMOVER: &str = "echo hi > greet.txt; rm -f tests/more.sh";

/// A pull request whose task is refused, and the comment that its check offers.
fn refused() -> (Site, Value, String) {
    let site = site(REMOVER);
    site.project.commit(&[("tests/more.sh", "true\n")]);
    site.hub.state().writers = vec!["lead"];
    let event = site.pull_request(&[(TASK, GREET)]);
    let offered = offer(&site.job("pull_request", &event).run(1));
    (site, event, offered)
}

fn offer(ended: &Ended) -> String {
    ended.summary.lines().find(|line| line.starts_with("/paraph waive code ")).expect("no waiver is offered").to_owned()
}

fn commented<'a>(site: &'a Site, login: &str, body: &str) -> Job<'a> {
    site.job("issue_comment", &comment(login, body)).env("GITHUB_RUN_ID", "43").with("deliver", "push")
}

#[test]
fn a_rewritten_test_comes_first_in_the_check_and_the_pull_request_and_is_annotated() {
    let site = site("echo hi > greet.txt; echo two > app.txt; echo 'grep -q two app.txt' > tests/app.sh");
    let event = site.pull_request(&[(TASK, GREET)]);

    let result =
        site.job("pull_request", &event).with("deliver", "pull-request").run(0).outputs["result-commit"].clone();

    let check = site.hub.check(&result, "paraph");
    assert_contains(check["output"]["title"].as_str().unwrap(), "with 1 test rewritten");
    let pull = site.hub.state().pulls.last().unwrap().clone();
    for text in [&check["output"]["summary"], &pull["body"]] {
        let top: Vec<&str> = text.as_str().unwrap().lines().take(5).collect();
        assert_contains(&top.join("\n"), "1 test rewritten");
        assert_contains(&top.join("\n"), "is red");
    }
    let annotation = &site.hub.check(&result, "paraph / tests")["annotations"][0];
    assert_eq!([&annotation["path"], &annotation["annotation_level"]], ["tests/app.sh", "warning"]);
}

#[test]
fn a_persons_pull_request_gets_the_same_findings() {
    for (rule, code, level) in [("warn", 0, "warning"), ("refuse", 1, "failure")] {
        let site = site_with(&format!("{TESTS_GATE}tests: {{by_others: {rule}}}"), "exit 1");
        site.project.commit(&[("tests/bug.sh", "grep -q fixed app.txt\n")]);
        let event = site.pull_request(&[("tests/bug.sh", "true\n")]);

        site.job("pull_request", &event).run(code);

        let annotation = &site.hub.check(head(&event), "paraph / tests")["annotations"][0];
        assert_eq!([&annotation["path"], &annotation["annotation_level"]], ["tests/bug.sh", level]);
        assert_eq!(site.hub.checks_on(head(&event)), if code == 0 { GREEN } else { RED });
    }
}

#[test]
fn a_writer_waives_exactly_the_offered_patch_and_no_agent_is_called() {
    let (site, event, offered) = refused();

    assert_eq!(commented(&site, "passer-by", &offered).run(0).outputs["status"], "skipped");
    commented(&site, "lead", "/paraph waive code").run(2).says("by at least 7 digits");
    commented(&site, "lead", "/paraph waive code 0123456789ab").run(2).says("no check on the commit");
    commented(&site, "lead", &format!("{offered}0000000000")).run(2).says("it left no patch whose digest starts with");
    site.hub.state().hides_artifacts = true;
    commented(&site, "lead", &offered).run(2).says("actions: read");
    site.hub.state().hides_artifacts = false;
    assert_eq!(site.tip("topic"), head(&event));

    let ended = commented(&site, "lead", &format!("{}\r\nThat test is obsolete.", offered.to_uppercase())).run(0);

    let receipt = ended.run().summary;
    assert_eq!((&receipt["waivers"][0]["by"], &receipt["agents"]), (&json!("lead"), &json!([])));
    assert_eq!(site.git(&["diff", "--name-only", "topic^", "topic"]), "greet.txt\ntests/more.sh");
    assert_contains(&ended.summary, "lead waived");
}

#[test]
fn a_waiver_does_not_outlive_its_commit() {
    let (site, _, offered) = refused();
    site.pull_request(&[("notes.txt", "a\n")]);

    commented(&site, "lead", &offered).run(2).says("a new commit needs a new run");
}

#[test]
fn the_work_for_a_goal_can_be_waived_and_a_goal_may_start_with_that_word() {
    let planner =
        "printf 'name: planned\\nnodes: [{id: code, agent: backend, prompt: Greet., done_when: test -f greet.txt}]\\n'";
    let site = site(&format!("if [ \"$PARAPH_NODE\" = code ]; then {REMOVER}; else {planner}; fi"));
    site.project.commit(&[("tests/more.sh", "true\n")]);
    site.hub.state().writers = vec!["lead"];
    site.pull_request(&[(TASK, GREET)]);
    let offered = offer(&commented(&site, "lead", "/paraph waive the fee").run(1));

    let run = commented(&site, "lead", &offered).run(0).run();

    assert_eq!((&run.summary["name"], &run.summary["agents"]), (&json!("planned"), &json!([])));
}

#[test]
fn each_job_of_the_strong_workflow_takes_the_waiver_from_the_event() {
    let (site, event, offered) = refused();
    site.hub.state().writers.push("other");
    let keyless = |login, body, stage| commented(&site, login, body).with("stage", stage).with("signing-key", "");
    let publisher = |login, body| commented(&site, login, body).with("stage", "publish");
    let fetched = keyless("lead", &offered, "fetch").run(0);
    site.hub.state().hides_artifacts = true;
    let run = after(&fetched, keyless("lead", &offered, "run")).run(0);

    after(&run, keyless("lead", "/paraph", "recheck")).run(1).run().assert_fates(&[("code", "tests-lost")]);
    let recheck = after(&run, keyless("lead", &offered, "recheck")).run(0);
    after(&recheck, publisher("lead", "/paraph")).run(2).says("a waiver that this job's event did not give");
    after(&recheck, publisher("other", &offered)).run(2).says("a waiver that this job's event did not give");
    assert_eq!(site.tip("topic"), head(&event));

    let published = after(&recheck, publisher("lead", &offered)).run(0).run();

    assert_eq!(published.summary["waivers"][0]["excused"][0]["names"], json!(["checks::tests/more.sh"]));
    assert_eq!(site.tip("topic^"), head(&event));
}
