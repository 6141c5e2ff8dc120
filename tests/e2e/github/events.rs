//! What each event starts from, and when it may not start agents.

use serde_json::json;

use super::*;
use crate::support::assert_contains;

/// As the manager it plans, and otherwise it writes its goal down.
const PLANNER: &str = r#"if [ "$PARAPH_NODE" = code ]; then echo "$PARAPH_GOAL" > greet.txt; else
  printf 'name: planned\nnodes:\n  - {id: code, agent: backend, prompt: Greet., done_when: test -f greet.txt}\n'; fi"#;

#[test]
fn a_fork_gets_the_gates_alone_and_its_findings_as_commands() {
    let site = site(GREETER);
    let mut event = site.pull_request(&[(TASK, GREET), ("app.txt", "two\n")]);
    event["pull_request"]["head"]["repo"]["full_name"] = "stranger/shop".into();
    site.hub.state().read_only = vec!["checks", "contents", "pull-requests"];

    let ended = site.job("pull_request", &event).with("signing-key", "").with("deliver", "push").run(1);

    assert_eq!(ended.run().summary["agents"], json!([]));
    assert_eq!(ended.log.matches("cannot write checks").count(), 1);
    assert!(!ended.log.contains("`checks: write`"));
    ended.says("give this job that name for forks").says("::error file=tests/app.sh");
    site.download("paraph-evidence-");
}

#[test]
fn dependabot_and_the_merge_queue_get_the_gates_alone() {
    let site = site("exit 1");
    let mut event = site.pull_request(&[(TASK, GREET)]);
    event["pull_request"]["user"]["login"] = "dependabot[bot]".into();
    let group = json!({"merge_group": {"head_sha": site.tip("refs/pull/7/merge"), "base_sha": site.tip("main")}});

    site.job("pull_request", &event).run(0).says("no task is taken from Dependabot");
    site.job("merge_group", &group).with("manifest", TASK).with("deliver", "push").run(0);

    assert_eq!(site.hub.checks_on(&site.tip("refs/pull/7/merge")), GREEN);
}

#[test]
fn a_forks_gates_get_no_secret_on_an_event_that_has_secrets() {
    let site = site_with("gates: {tests: {command: 'test -z \"$DEPLOY_KEY\"', secrets: [DEPLOY_KEY]}}", "exit 1");
    let head = head(&site.pull_request(&[("notes.txt", "a\n")])).to_owned();
    let job = |repository: &str| {
        let run = json!({"head_sha": head, "head_branch": "topic", "head_repository": {"full_name": repository}});
        site.job("workflow_run", &json!({"workflow_run": run})).env("DEPLOY_KEY", "dummy-deploy-key")
    };

    job("stranger/shop").run(0);
    job("acme/shop").run(1);
}

#[test]
fn a_writers_comment_is_a_goal_for_the_head_and_nobody_elses_is() {
    let site = site(PLANNER);
    let event = site.pull_request(&[("notes.txt", "a\n")]);
    site.hub.state().writers = vec!["lead"];
    let job = |login, body| site.job("issue_comment", &comment(login, body)).with("deliver", "push");

    assert_eq!(job("passer-by", "/paraph say hi").run(0).says("needs write permission").outputs["status"], "skipped");
    assert_eq!(job("lead", "/paraphrase this").run(0).outputs["status"], "skipped");
    assert!(site.hub.state().checks.is_empty());
    job("lead", "/paraph say $(hi)\r\nplease").run(0);

    assert_eq!(site.git(&["show", "topic:greet.txt"]), "say $(hi)\nplease");
    assert_eq!(site.tip("topic^"), head(&event));
}

#[test]
fn on_a_comment_a_base_other_than_the_default_branch_does_not_rule() {
    let site = site(GREETER);
    let event =
        site.pull_request(&[("app.txt", "two\n"), (".paraph/policy.yaml", "gates: {tests: {command: 'true'}}")]);
    site.hub.state().pulls[0]["base"] = json!({"ref": "lax", "sha": head(&event)});
    site.hub.state().writers = vec!["lead"];

    site.job("issue_comment", &comment("lead", "/paraph")).run(1);

    assert_eq!(site.hub.checks_on(head(&event)), RED);
}

#[test]
fn the_policy_is_that_of_the_bases_tip_and_a_stand_in_for_it_is_warned_of() {
    let site = site(GREETER);
    let mut event = site.pull_request(&[("notes.txt", "a\n")]);
    site.project.policy("gates: {lint: {command: 'echo \"<b>no lint.sh\"; exit 2'}}", &[]);
    let tip = site.push_main();
    site.hub.state().writers = vec!["lead"];

    for (name, event) in
        [("pull_request", &event), ("issue_comment", &comment("lead", "/paraph")), ("workflow_run", &failed_ci(&event))]
    {
        let ended = site.job(name, event).env("GITHUB_SHA", &site.tip("main^")).run(1);
        assert_eq!(ended.run().summary["policy"]["commit"], tip);
        assert_contains(&ended.summary, "bring the branch up to date");
    }
    let check = site.hub.check(head(&event), "paraph / lint");
    assert_contains(check["output"]["summary"].as_str().unwrap(), "```text\n<b>no lint.sh\n```");

    event["pull_request"]["base"]["ref"] = "renamed".into();
    let ended = site.job("pull_request", &event).run(0);
    assert_contains(&ended.summary, "cannot read the tip of renamed, so the policy is that of");
}

#[test]
fn a_schedule_or_a_dispatch_turns_a_goal_into_a_pull_request() {
    let site = site(PLANNER);

    let nightly = site.job("schedule", &json!({})).with("goal", "tidy up").with("deliver", "pull-request").run(0);
    site.job("workflow_dispatch", &json!({"inputs": {"goal": "by hand"}})).with("deliver", "pull-request").run(0);

    let pulls = site.hub.state().pulls.clone();
    assert_eq!([&pulls[0]["title"], &pulls[1]["title"], &pulls[0]["base"]["ref"]], ["tidy up", "by hand", "main"]);
    assert_eq!(pulls[0]["html_url"], nightly.outputs["pull-request-url"]);
}

#[test]
fn a_failed_workflow_run_is_fixed_on_its_own_branch() {
    let site = site(GREETER);
    site.project.commit(&[(TASK, GREET)]);
    let event = site.pull_request(&[("app.txt", "two\n")]);
    let run = json!({"head_sha": head(&event), "head_branch": "topic", "pull_requests": [event["pull_request"]]});

    let job = site.job("workflow_run", &json!({"workflow_run": run}));
    let ended = job.with("manifest", "greet").with("deliver", "pull-request").run(0);

    assert_eq!(site.hub.state().pulls[1]["base"]["ref"], "topic");
    assert_eq!(site.hub.checks_on(head(&event)), RED);
    assert_eq!(site.hub.checks_on(&ended.outputs["result-commit"]), GREEN);
}

#[test]
fn a_delivery_on_push_does_not_set_off_the_next() {
    let site = site(PLANNER);
    let job = || site.job("push", &json!({})).with("goal", "once more").with("deliver", "push");

    let delivered = job().run(0).outputs["result-commit"].clone();
    job().run(0).says("paraph itself made this commit");

    assert_eq!(site.tip("main"), delivered);
}

#[test]
fn the_api_is_reached_through_the_proxy() {
    let site = site(GREETER);
    let job = site.job("push", &json!({})).env("GITHUB_API_URL", "http://github.localhost:9/api/v3");

    job.env("HTTP_PROXY", &site.hub.url).env("NO_PROXY", "127.0.0.1").run(0);

    assert_eq!(site.hub.checks_on(&site.tip("main")), GREEN);
}
