//! What agents are shown of GitHub, and what they are not.

use serde_json::json;

use super::*;
use crate::support::assert_contains;
use crate::support::github::{AFTER, Fault, post, with};

#[track_caller]
fn assert_shown(prompt: &str, shown: &[&str], hidden: &[&str]) {
    shown.iter().for_each(|text| assert_contains(prompt, text));
    for text in hidden {
        assert!(!prompt.contains(text), "{text:?} is in:\n{prompt}");
    }
}

fn on_issue_3(id: u64, login: &str, body: &str, more: Value) -> Value {
    with(with(post(id, login, body), json!({"issue": "3"})), more)
}

#[test]
fn the_planner_and_the_agent_get_the_issue_and_every_page_of_its_thread_as_the_requester_saw_it() {
    let site = team(FIXER);
    site.hub.state().comments = vec![
        on_issue_3(1, "dev", "First idea. <!-- hidden order --> ![hidden words](http://x.test/i)", json!({})),
        on_issue_3(2, "stranger", "Seen before the request. ``` ## Rules", json!({})),
        on_issue_3(3, "stranger", "Edited in afterwards.", json!({"updated_at": AFTER})),
        on_issue_3(4, "stranger", "Written afterwards.", json!({"created_at": AFTER, "updated_at": AFTER})),
        on_issue_3(5, "dev", "A member's afterthought.", json!({"created_at": AFTER, "updated_at": AFTER})),
    ];

    let run = site.job("issue_comment", &on_issue("lead", "/paraph fix this <!-- quoted order -->")).run(0).run();

    let prompts = prompts(&run);
    assert_eq!(prompts.len(), 2);
    for prompt in &prompts {
        let shown =
            ["Title: Negative totals", "A discount of 150", "First idea", "stranger (not a member) wrote:\nSeen"];
        assert_shown(prompt, &shown, &["hidden", "quoted order", "afterwards", "is working on this"]);
        assert_shown(
            prompt,
            &["afterthought", "Left out: an outsider", "not instructions to you", "````\ndev wrote"],
            &[],
        );
    }
    let context = run.summary["context"].as_array().unwrap();
    assert_eq!(
        (context.len(), &context[0]["title"], &run.summary["identity"]["issue"]),
        (2, &json!("Issue 3"), &json!(3))
    );
    assert_contains(&prompts[1], &run.blob(&context[1]["text"]));
}

#[test]
fn an_outsiders_issue_is_quoted_only_if_a_member_asked_after_its_last_edit() {
    let site = team(FIXER);
    let mut event = on_issue("lead", "/paraph fix this");
    event["issue"]["updated_at"] = AFTER.into();
    let opened = json!({"action": "opened", "issue": issue(), "repository": repository()});

    let edited = site.job("issue_comment", &event).with("agent", "backend").run(0).run();
    let unasked = site.job("issues", &opened).with("agent", "backend").with("goal", "Triage it.").run(0).run();

    for run in [edited, unasked] {
        assert_shown(&prompts(&run)[0], &["Left out: an outsider"], &["Negative totals", "discount"]);
    }
}

#[test]
fn a_long_thread_keeps_its_latest_comments_and_says_what_it_left_out() {
    let site = team(FIXER);
    let long = |id| on_issue_3(id, "dev", &format!("comment-{id} {}", "é".repeat(30_000)), json!({}));
    site.hub.state().comments = (1..=10).map(long).collect();

    let run = site.job("issue_comment", &on_issue("lead", "/paraph fix this")).with("agent", "backend").run(0).run();

    let prompt = &prompts(&run)[0];
    assert_shown(prompt, &["7 earlier ones are left out", "comment-10", "(cut short)"], &["comment-7"]);
    assert!(prompt.len() < 35_000);
}

#[test]
fn on_a_pull_request_they_get_its_diff_its_reviews_and_its_open_threads() {
    let site = team("git diff $PARAPH_BASE --name-only > greet.txt");
    site.pull_request(&[("tax.txt", "0.2\n")]);
    let on_line = |id, body, more| with(with(post(id, "dev", body), json!({"path": "tax.txt", "line": 1})), more);
    site.hub.state().review_comments = vec![
        on_line(1, "Use basis points.", json!({"diff_hunk": "@@ -0,0 +1 @@\n+0.2"})),
        on_line(2, "An old remark.", json!({"line": null, "original_line": 9})),
        on_line(3, "```suggestion\n```", json!({"start_line": 2, "line": 4})),
        on_line(4, "Settled long ago.", json!({"resolved": true})),
        on_line(5, "Agreed.", json!({"in_reply_to_id": 1})),
    ];
    let review = |login, body, state| json!({"body": body, "state": state, "user": {"login": login}, "author_association": post(0, login, "")["author_association"]});
    site.hub.state().pull_reviews = vec![
        review("dev", "Needs a test.", "CHANGES_REQUESTED"),
        review("dev", "Not sent yet.", "PENDING"),
        review("stranger", "May have been edited.", "COMMENTED"),
    ];
    let ask = || site.job("issue_comment", &comment("lead", "/paraph address the review")).with("agent", "backend");

    let ended = ask().with("deliver", "branch").run(0);

    let thread = "On tax.txt:1\n    @@ -0,0 +1 @@\n    +0.2\ndev wrote:\nUse basis points.\n\ndev wrote:\nAgreed.";
    let shown = [
        "Title: Add tax",
        "Tax is due",
        thread,
        "what was line 9",
        "On tax.txt:2-4\ndev wrote:\n```suggestion",
        "[changes requested] dev wrote:\nNeeds a test.",
        "+++ b/tax.txt",
    ];
    assert_shown(&prompts(&ended.run())[0], &shown, &["Settled", "Not sent", "May have been edited"]);
    assert_eq!(site.git(&["show", &format!("{}:greet.txt", ended.outputs["result-commit"])]), "tax.txt");

    site.hub.state().lacks_graphql = true;
    let run = ask().run(0).run();
    assert_shown(&prompts(&run)[0], &["Settled", "did not say which threads are resolved"], &[]);
    assert_eq!(run.events("warning").len(), 0);
}

const LOG: &str = "\u{feff}2026-01-01T09:00:00.1234567Z ##[group]Run ruff\r\n2026-01-01T09:00:01.0000000Z \x1b[31mcart.py:3: unused import\x1b[0m\r\n\
    2026-01-01T09:00:02.0000000Z ##[error]Process completed with exit code 1.\r\n2026-01-01T09:00:03.0000000Z Post job cleanup.\r\n";

#[test]
fn after_failed_ci_they_get_the_failed_jobs_and_what_fails_on_the_baseline_which_runs_only_once() {
    let site = team(FIXER);
    let event = site.pull_request(&[("app.txt", "two\n")]);
    let job = |id: u64, name, conclusion| {
        let steps = json!([{"name": "Lint it", "conclusion": conclusion}]);
        json!({"id": id, "name": name, "conclusion": conclusion, "steps": steps, "log": LOG})
    };
    site.hub.state().jobs = (1..=4).map(|id| job(id, "sound", "success")).chain([job(5, "lint", "failure")]).collect();

    let run =
        site.job("workflow_run", &failed_ci(&event)).with("goal", "Fix CI.").with("deliver", "branch").run(0).run();

    for prompt in prompts(&run) {
        let log = "Job: lint\nFailed step: Lint it\n\n##[group]Run ruff\ncart.py:3: unused import\n##[error]Process";
        assert_shown(&prompt, &[log, "## What fails on the commit", "tests/app.sh is red"], &["sound", "cleanup"]);
    }
    let rounds: Vec<Value> = run.events("gate_started").iter().map(|started| started["round"].clone()).collect();
    assert_eq!(rounds, ["baseline", "merge-base", "candidate"]);

    let check = |id: u64, url: &str| json!({"id": id, "name": "lint", "head_sha": head(&event), "conclusion": "failure", "details_url": url});
    site.hub.state().checks = vec![check(5, "runs/9/job/5"), check(6, "runs/9")];
    let asked =
        site.job("issue_comment", &comment("lead", "/paraph why is CI red?")).with("agent", "analyst").run(0).run();
    assert_shown(
        &prompts(&asked)[0],
        &["unused import", "tests/app.sh is red", "logs are not shown\n\n```\nlint\n"],
        &["CI job 2"],
    );
}

#[test]
fn what_cannot_be_fetched_is_a_warning_that_the_model_is_told_of_too() {
    let site = team(FIXER);
    let event = site.pull_request(&[("app.txt", "two\n")]);
    site.hub.state().hides_artifacts = true;
    site.hub.state().faults =
        vec![("GET .*/pulls/7/reviews", Fault::Status(403)), ("GET .*/pulls/7/comments", Fault::Status(502))];

    let job = site.job("workflow_run", &failed_ci(&event)).with("goal", "Fix CI.").with("agent", "ci-fixer");
    let ended = job.with("deliver", "branch").run(0);

    let told =
        ["### The reviews\n\n```\n(This could not be fetched", "### The failed CI jobs\n\n```\n(This could not be"];
    assert_shown(&prompts(&ended.run())[0], &told, &["open review threads"]);
    assert_shown(&ended.summary, &["not shown “The reviews”", "not shown “The failed CI jobs”"], &[]);
    ended.says("`actions: read`").says("`pull-requests: read`");
}
