//! How a result reaches GitHub, and what is said when GitHub refuses it.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use super::*;

#[test]
fn a_pushed_fix_gets_green_checks_and_is_not_paid_for_again() {
    let site = site(GREETER);
    let event = site.pull_request(&[(TASK, GREET), ("app.txt", "two\n")]);
    let job = site.job("pull_request", &event).with("deliver", "push");
    let header = format!("http.{}/.extraheader", site.hub.url);
    site.project.git(&["-C", job.workspace(), "config", &header, "AUTHORIZATION: basic left-by-checkout"]);

    let result = job.run(0).outputs["result-commit"].clone();

    assert_eq!(site.tip("topic"), result);
    assert_eq!(site.hub.checks_on(head(&event)), RED);
    assert_eq!(site.hub.checks_on(&result), GREEN);

    site.project.git(&["fetch", "-q", &site.origin, "topic:topic"]);
    let later = site.job("pull_request", &site.pull_request(&[("notes.txt", "a\n")])).run(0).run();
    later.assert_fates(&[("code", "skipped"), ("code.done_when", "succeeded")]);
    assert_eq!(later.summary["agents"], json!([]));
    site.project.verify(&later.evidence, &[]).exits(0);

    site.project.git(&["switch", "-q", "topic"]);
    site.project.git(&["rm", "-q", "greet.txt"]);
    let undone = site.job("pull_request", &site.pull_request(&[])).run(1).run();
    undone.assert_fates(&[("code", "skipped"), ("code.done_when", "exit")]);
}

#[test]
fn a_fix_on_another_branch_leaves_the_red_heads_job_red() {
    let site = site(GREETER);
    let event = site.pull_request(&[(TASK, GREET), ("app.txt", "two\n")]);

    let outputs = site.job("pull_request", &event).with("deliver", "branch").run(1).outputs;

    assert_eq!(site.tip(&format!("paraph/{}", outputs["run-id"])), outputs["result-commit"]);
    assert_eq!(site.hub.checks_on(&outputs["result-commit"]), GREEN);
    assert_eq!(site.tip("topic"), head(&event));
}

#[test]
fn a_head_that_has_moved_either_way_is_left_alone() {
    let site = site(GREETER);
    let event = site.pull_request(&[(TASK, GREET)]);
    let newer = site.pull_request(&[("notes.txt", "a\n")]);

    for moved_to in [head(&newer), &site.tip("main")] {
        site.git(&["update-ref", "refs/heads/topic", moved_to]);
        site.job("pull_request", &event).with("deliver", "push").run(1).says("the branch has moved");
        assert_eq!(site.tip("topic"), moved_to);
    }
}

#[test]
fn a_failed_run_delivers_nothing() {
    let site = site(GREETER);
    let event = site.pull_request(&[(TASK, &format!("{GREET}  - {{id: broken, command: 'false'}}\n"))]);

    let ended = site.job("pull_request", &event).with("deliver", "pull-request").run(1);

    assert_eq!(ended.outputs["result-commit"].len(), 40, "the gated part is kept");
    assert_eq!(site.branches(), ["main", "topic"]);
    assert_eq!(site.hub.checks_on(head(&event)), ["paraph / tests: success", "paraph: failure"]);
}

#[test]
fn each_refusal_names_its_setting_and_the_work_is_still_in_the_artifact() {
    let site = site(GREETER);
    let event = site.pull_request(&[(TASK, GREET)]);
    let refused = |help: &str| {
        let ended = site.job("pull_request", &event).with("deliver", "pull-request").run(1).says(help);
        site.project.verify(&site.download(&ended.outputs["artifact-name"]), &[]).exits(0);
        let check = site.hub.check(head(&event), "paraph");
        assert_eq!(check["conclusion"], "failure");
        crate::support::assert_contains(check["output"]["summary"].as_str().unwrap(), help);
    };

    site.hub.state().forbids_pull_requests = true;
    refused("Allow GitHub Actions to create and approve pull requests");
    site.hub.state().read_only = vec!["pull-requests"];
    refused("give the job `pull-requests: write`");
    for (said, help) in [
        ("GH013: Repository rule violations found", "Settings > Rules"),
        (
            "refusing to allow a GitHub App to update a workflow without `workflows` permission",
            "give `github-token` an App's token",
        ),
    ] {
        let hook = site
            .project
            .write(&format!("{}/hooks/pre-receive", site.origin), format!("#!/bin/sh\necho '{said}'; exit 1"));
        std::fs::set_permissions(hook, PermissionsExt::from_mode(0o755)).unwrap();
        refused(help);
    }
    site.hub.state().read_only = vec!["contents"];
    refused("give the job `contents: write`");
}

#[test]
fn after_delivery_only_the_done_when_of_a_command_gets_the_policys_secrets() {
    let site = site_with(&format!("{TESTS_GATE}secrets: [DEPLOY_KEY]"), GREETER);
    let manifest = "name: greet\nnodes:
  - {id: code, agent: backend, prompt: Greet., done_when: 'echo key=${DEPLOY_KEY:+granted}.'}
  - {id: stamp, command: touch stamp, produces: change, done_when: 'echo key=${DEPLOY_KEY:+granted}.'}\n";
    let job = |event: &Value| site.job("pull_request", event).env("DEPLOY_KEY", "dummy-deploy-key-value");
    job(&site.pull_request(&[(TASK, manifest)])).with("deliver", "push").run(0);
    site.project.git(&["fetch", "-q", &site.origin, "topic:topic"]);

    let run = job(&site.pull_request(&[("notes.txt", "a\n")])).run(0).run();

    run.assert_fates(&[("code", "skipped"), ("code.done_when", "succeeded"), ("stamp.done_when", "succeeded")]);
    assert_eq!(run.output("code.done_when").trim(), "key=.");
    assert_eq!(run.output("stamp.done_when").trim(), "key=granted.");
}
