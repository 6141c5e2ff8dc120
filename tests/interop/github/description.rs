//! Our requests against GitHub's OpenAPI description, and GitHub's sample payloads as our events.

use serde_json::json;

use super::*;
use crate::support::TESTS_GATE;
use crate::support::github::Fault;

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

fn hosted() -> Site {
    let project = Project::new();
    project.policy(TESTS_GATE, &[("claude", "echo one > app.txt")]);
    Site::new(project)
}

#[test]
fn every_kind_of_request_is_as_github_describes_it() {
    let site = hosted();
    let manifest = "name: fix\nnodes:\n  - {id: fix, agent: backend, prompt: Fix., interactive: true}\n";
    let event = site.pull_request(&[(TASK, manifest), ("app.txt", "two\n")]);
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

    let used = assert_described(&site);
    let all = [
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

/// Only the commit ids are replaced, since the samples' own commits are not here.
#[test]
fn githubs_sample_payloads_are_understood() {
    let site = hosted();
    site.pull_request(&[("notes.txt", "a\n")]);
    let (head, base) = (site.tip("topic"), site.tip("main"));
    let index = fs::read(tool("node/node_modules/@octokit/webhooks-examples/api.github.com/index.json")).unwrap();
    let index: Vec<Value> = serde_json::from_slice(&index).unwrap();
    let ids = [
        ("/pull_request/head/sha", &head),
        ("/pull_request/base/sha", &base),
        ("/merge_group/head_sha", &head),
        ("/merge_group/base_sha", &base),
        ("/workflow_run/head_sha", &head),
        ("/workflow_run/pull_requests/0/base/sha", &base),
    ];
    site.hub.state().writers = vec!["Codertocat"];

    for event in ["pull_request", "merge_group", "workflow_run", "push", "workflow_dispatch", "issue_comment"] {
        let samples = index.iter().find(|entry| entry["name"] == event).unwrap()["examples"].as_array().unwrap();
        assert!(!samples.is_empty());
        for mut payload in samples.clone() {
            for (pointer, id) in ids {
                payload.pointer_mut(pointer).into_iter().for_each(|place| *place = json!(id));
            }
            payload.pointer_mut("/comment/body").into_iter().for_each(|body| *body = json!("/paraph"));
            let ended = site.job(event, &payload).run(0);

            if payload["deleted"] == true || (event == "issue_comment" && payload["action"] != "created") {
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
