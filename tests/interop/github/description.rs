//! Our requests against GitHub's OpenAPI description, and GitHub's sample payloads as our events.

use serde_json::json;

use super::*;
use crate::support::TESTS_GATE;
use crate::support::github::{Fault, post, with};

fn check(project: &Project, requests: Value) -> Output {
    let mut python = project.command(tool("python/bin/python"));
    python.arg(Path::new(SOURCE).join("tests/interop/github/conforms.py"));
    python.arg(tool("node/node_modules/@octokit/openapi/generated/api.github.com.json"));
    Output::of(python.arg(project.write("../requests.json", requests.to_string())))
}

/// Returns the operations that were used.
#[track_caller]
pub fn assert_described(site: &Site) -> String {
    let requests = site.hub.state().requests.clone();
    check(&site.project, requests.into()).exits(0).stdout
}

/// Holds each GraphQL query to GitHub's schema.
fn assert_queries_are_valid(site: &Site) {
    let script = "import { validate } from '@octokit/graphql-schema'; console.log(`${validate(process.argv[1])}`)";
    let faults = |query: &str| {
        let mut node = site.project.command(tool("conda/bin/node"));
        Output::of(node.current_dir(tool("graphql")).args(["--input-type=module", "--eval", script, query]))
            .exits(0)
            .stdout
    };
    let query = site.hub.state().queries[0]["query"].as_str().unwrap().to_owned();
    assert_eq!(faults(&query), "\n");
    assert_contains(&faults(&query.replace("isResolved", "isSettled")), "isSettled");
}

fn hosted() -> Site {
    let project = Project::new();
    project.policy(TESTS_GATE, &[("claude", r"echo one > app.txt; printf '\0' > data.bin; rm -f notes.txt")]);
    Site::new(project)
}

#[test]
fn every_kind_of_request_is_as_github_describes_it() {
    let site = hosted();
    let manifest = "name: fix\nnodes:\n  - {id: fix, agent: backend, prompt: Fix., interactive: true}\n";
    let event = site.pull_request(&[(TASK, manifest), ("app.txt", "two\n"), ("notes.txt", "a\n")]);
    let comment =
        json!({"issue": {"number": 7, "pull_request": {}}, "comment": {"body": "/paraph", "user": {"login": "lead"}}});
    site.hub.state().writers = vec!["lead"];
    site.hub
        .state()
        .comments
        .push(json!({"id": 1, "issue": "7", "user": {"login": "dev"}, "body": "<!-- paraph -->\n"}));
    site.hub.state().faults =
        ["POST .*/check-runs", "PATCH", "POST .*/pulls"].map(|write| (write, Fault::LostReply)).into();

    site.job("pull_request", &event).run(3);
    site.job("issue_comment", &comment).with("approve", "fix").with("deliver", "pull-request").run(0);

    site.hub.state().review_comments = vec![post(1, "dev", "Why?")];
    site.hub.state().jobs = vec![json!({"id": 5, "conclusion": "failure", "log": "red"})];
    let in_thread = with(post(2, "lead", "/paraph fix it"), json!({"in_reply_to_id": 1}));
    let failed = json!({"id": 9, "conclusion": "failure", "head_sha": site.tip("topic"), "head_branch": "topic"});
    let labelled =
        json!({"action": "labeled", "issue": {"number": 7}, "label": {"name": "paraph"}, "sender": {"login": "lead"}});
    let events = [
        ("pull_request_review_comment", json!({"pull_request": event["pull_request"], "comment": in_thread})),
        ("workflow_run", json!({"workflow_run": failed})),
        ("workflow_run", json!({"workflow_run": failed})),
        ("issues", labelled),
    ];
    for (name, event) in events {
        let job = site.job(name, &event).with("goal", "Fix.").with("agent", "backend").with("deliver", "pull-request");
        let job = job.with("sign-commits", "true").with("labels", "bot").with("reviewers", "dev acme/core");
        job.env("GITHUB_RUN_ATTEMPT", "2").with("signing-key", "").run(0);
    }

    assert_queries_are_valid(&site);
    let used = assert_described(&site);
    let all = [
        "actions/download-job-logs-for-workflow-run",
        "actions/list-jobs-for-workflow-run",
        "git/create-blob",
        "git/create-commit",
        "git/create-ref",
        "git/create-tree",
        "git/update-ref",
        "issues/add-labels",
        "issues/get",
        "pulls/create-reply-for-review-comment",
        "pulls/list-review-comments",
        "pulls/list-reviews",
        "pulls/request-reviewers",
        "pulls/update",
        "pulls/update-review-comment",
        "reactions/create-for-issue",
        "reactions/create-for-issue-comment",
        "reactions/create-for-pull-request-review-comment",
        "repos/get-branch-rules",
        "actions/get-reviews-for-run",
        "checks/create",
        "checks/get",
        "checks/list-for-ref",
        "checks/update",
        "issues/create-comment",
        "issues/list-comments",
        "issues/update-comment",
        "pulls/create",
        "pulls/get",
        "pulls/list",
        "repos/get-collaborator-permission-level",
        "users/get-authenticated",
    ];
    assert_eq!(used.lines().collect::<std::collections::BTreeSet<_>>(), all.into());

    let body = json!({"name": "x", "head_sha": "0", "conclusion": "fine", "detail_url": ""});
    let wrong = json!([{"method": "POST", "path": "/repos/a/b/check-runs", "query": {}, "body": body}]);
    check(&site.project, wrong).exits(1).says("'fine' is not one of").says("unknown field detail_url");
}

fn samples(event: &str) -> Vec<Value> {
    let index = fs::read(tool("node/node_modules/@octokit/webhooks-examples/api.github.com/index.json")).unwrap();
    let index: Vec<Value> = serde_json::from_slice(&index).unwrap();
    let samples = index.iter().find(|entry| entry["name"] == event).unwrap()["examples"].as_array().unwrap();
    assert!(!samples.is_empty());
    samples.clone()
}

/// The commit ids and the comment's text are replaced. The label in the samples is `bug`.
#[test]
fn githubs_sample_payloads_become_requests_with_their_context() {
    let site = hosted();
    site.pull_request(&[("notes.txt", "a\n")]);
    site.hub.state().writers = vec!["Codertocat"];
    let replacements = [
        ("/pull_request/head/sha", site.tip("topic")),
        ("/pull_request/base/sha", site.tip("main")),
        ("/comment/body", "/paraph fix".to_owned()),
        ("/review/body", "/paraph fix".to_owned()),
    ];
    let events = [
        ("issue_comment", "created"),
        ("issues", "labeled"),
        ("pull_request_review", "submitted"),
        ("pull_request_review_comment", "created"),
    ];
    for (event, action) in events {
        for mut payload in samples(event) {
            for (pointer, text) in &replacements {
                payload.pointer_mut(pointer).into_iter().for_each(|place| *place = json!(text));
            }
            payload
                .pointer_mut("/pull_request/head/repo/full_name")
                .into_iter()
                .for_each(|name| *name = json!(REPOSITORY));
            let ended = site.job(event, &payload).with("agent", "backend").with("trigger-label", "bug").run(0);

            if payload["action"] != action {
                assert_eq!(ended.outputs["status"], "skipped");
                continue;
            }
            let run = ended.run();
            let title = payload["issue"]["title"].as_str().or(payload["pull_request"]["title"].as_str());
            assert_contains(&run.blob(&run.summary["agents"][0]["prompt"]), title.unwrap());
        }
    }
    assert_described(&site);
}

/// Only the commit ids are replaced, since the samples' own commits are not here.
#[test]
fn githubs_sample_payloads_are_understood() {
    let site = hosted();
    site.pull_request(&[("notes.txt", "a\n")]);
    let (head, base) = (site.tip("topic"), site.tip("main"));
    let ids = [
        ("/pull_request/head/sha", &head),
        ("/pull_request/base/sha", &base),
        ("/merge_group/head_sha", &head),
        ("/merge_group/base_sha", &base),
        ("/workflow_run/head_sha", &head),
        ("/workflow_run/pull_requests/0/base/sha", &base),
    ];

    for event in ["pull_request", "merge_group", "workflow_run", "push", "workflow_dispatch"] {
        for mut payload in samples(event) {
            for (pointer, id) in ids {
                payload.pointer_mut(pointer).into_iter().for_each(|place| *place = json!(id));
            }
            let ended = site.job(event, &payload).run(0);

            if payload["deleted"] == true {
                assert_eq!(ended.outputs["status"], "skipped");
                continue;
            }
            let receipt = ended.run().summary;
            let start = if ["pull_request", "merge_group", "workflow_run"].contains(&event) { &head } else { &base };
            assert_eq!([&receipt["start"]["commit"], &receipt["policy"]["commit"]], [start, &base], "{event}");
            if event == "pull_request" {
                assert_eq!(receipt["identity"]["pull_request"], payload["number"]);
            }
        }
    }
    assert_described(&site);
}
