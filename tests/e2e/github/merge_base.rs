//! `only_new_failures` in a pull request, where a failure is old only if the merge base had it.

use super::*;

const FAILS: &str = "false\n";

/// Makes a hosted project whose default branch has one failing test, `tests/old.sh`.
fn site_with_an_old_failure() -> Site {
    let site = site_with(&TESTS_GATE.replace("report.xml}", "report.xml, only_new_failures: true}"), GREETER);
    site.project.commit(&[("tests/old.sh", FAILS)]);
    site
}

fn annotated_paths(site: &Site, event: &Value) -> Vec<Value> {
    let check = site.hub.check(head(event), "paraph / tests");
    check["annotations"].as_array().unwrap().iter().map(|annotation| annotation["path"].clone()).collect()
}

#[test]
fn a_failure_of_the_merge_base_is_tolerated_although_the_base_has_since_mended_it() {
    let site = site_with_an_old_failure();
    site.pull_request(&[("notes.txt", "a\n")]);
    let merge_base = site.tip("main^{tree}");
    site.project.commit(&[("tests/old.sh", "true\n")]);
    let event = site.pull_request(&[("notes.txt", "b\n")]);

    let run = site.job("pull_request", &event).run(0).run();

    assert_eq!(site.hub.checks_on(head(&event)), GREEN);
    let rounds = run.events("round_finished");
    assert_eq!((&rounds[0]["round"], &rounds[0]["tree"]), (&"merge-base".into(), &merge_base.into()));
    let title = site.hub.check(head(&event), "paraph / tests")["output"]["title"].to_string();
    crate::support::assert_contains(&title, "1 failing as before");
    site.project.verify(&site.download("paraph-evidence-"), &[]).exits(0);
}

#[test]
fn a_failure_that_the_pull_request_brings_is_new_although_the_base_has_since_got_it_too() {
    let site = site_with_an_old_failure();
    site.pull_request(&[("app.txt", "two\n")]);
    site.project.commit(&[("app.txt", "two\n"), ("more.txt", "a\n")]);
    let event = site.pull_request(&[("notes.txt", "a\n")]);

    site.job("pull_request", &event).run(1).says("gate tests failed: 1 new failure");

    assert_eq!(site.hub.checks_on(head(&event)), RED);
    assert_eq!(annotated_paths(&site, &event), ["tests/app.sh"]);
}

#[test]
fn a_change_must_mend_the_pull_requests_own_failure_and_may_leave_the_old_one() {
    let site = site_with_an_old_failure();
    let event = site.pull_request(&[(TASK, GREET), ("app.txt", "two\n")]);

    site.job("pull_request", &event).with("deliver", "push").run(0).run().assert_fates(&[("code", "succeeded")]);

    assert_eq!(site.hub.checks_on(head(&event)), RED);
    assert_eq!(site.hub.checks_on(&site.tip("topic")), GREEN);

    // The agent does not mend this test. The start tree fails it too, but the merge base does not.
    let site = site_with_an_old_failure();
    let event = site.pull_request(&[(TASK, GREET), ("tests/new.sh", FAILS)]);

    site.job("pull_request", &event).run(1).run().assert_fates(&[("code", "gate")]);

    assert_eq!(annotated_paths(&site, &event), ["tests/new.sh"]);
}
