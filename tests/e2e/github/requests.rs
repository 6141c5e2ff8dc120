//! How a person's request is heard, and how it is answered.

use std::process::Stdio;

use serde_json::json;

use super::*;
use crate::support::github::{ASKED, post, with};
use crate::support::{BINARY, assert_contains, is_sleeping, marked_pause, wait_for};

fn in_thread(event: &Value, body: &str) -> Value {
    let comment =
        with(post(2, "lead", body), json!({"in_reply_to_id": 1, "path": "tax.txt", "line": 1, "created_at": ASKED}));
    json!({"action": "created", "pull_request": event["pull_request"], "comment": comment, "repository": repository()})
}

#[test]
fn a_request_is_acknowledged_at_once_shows_progress_and_is_closed_even_if_the_job_is_killed() {
    let pause = marked_pause();
    let site = team(&format!("sleep {pause}"));
    let job = site.job("issue_comment", &on_issue("lead", "/paraph fix this"));
    let mut child = job.command(BINARY).arg("action").stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();

    assert!(wait_for(|| is_sleeping(&pause) && replies(&site, 3).concat().contains("`code`: running")));
    let writes: Vec<Value> =
        site.hub.state().requests.iter().filter(|request| request["method"] != "GET").cloned().collect();
    assert_contains(writes[0]["path"].as_str().unwrap(), "issues/comments/90/reactions");
    assert_contains(writes[1]["body"]["body"].as_str().unwrap(), "paraph is working on this");

    child.kill().and_then(|()| child.wait()).unwrap();
    job.post();
    assert!(matches!(&replies(&site, 3)[..], [only] if only.contains("### The job was cut short")));
}

#[test]
fn a_request_that_is_ignored_says_why_and_other_events_get_no_reply() {
    let site = team(FIXER);
    let event = site.pull_request(&[("tax.txt", "0.2\n")]);
    let ignored = |name: &str, event: &Value| {
        site.hub.state().comments.clear();
        assert_eq!(site.job(name, event).run(0).outputs["status"], "skipped");
        [replies(&site, 3), replies(&site, 7)].concat().concat()
    };
    let labelled = |label, login| json!({"action": "labeled", "issue": issue(), "label": {"name": label}, "sender": {"login": login}});

    assert_contains(
        &ignored("issue_comment", &on_issue("stranger", "/paraph fix")),
        "write permission, which stranger does not",
    );
    assert_contains(&ignored("issues", &labelled("paraph", "triager")), "write permission, which triager does not");
    assert_eq!(ignored("issues", &labelled("bug", "lead")), "");
    assert_eq!(ignored("issue_comment", &with(on_issue("lead", "/paraph fix"), json!({"action": "edited"}))), "");
    assert_eq!(ignored("pull_request_review_comment", &in_thread(&event, "Looks fine.")), "");
    site.hub.state().pulls[0]["head"]["repo"]["full_name"] = "stranger/shop".into();
    assert_contains(&ignored("issue_comment", &comment("lead", "/paraph fix")), "no agent works on code from a fork");
    site.hub.state().pulls[0]["state"] = "closed".into();
    assert_contains(&ignored("issue_comment", &comment("lead", "/paraph fix")), "is closed");
    assert!(site.hub.state().checks.is_empty());

    site.job("issue_comment", &on_issue("lead", "/paraph waive code")).run(2);
    assert_contains(&replies(&site, 3).concat(), "by at least 7 digits");
}

#[test]
fn a_label_or_the_command_alone_asks_for_the_issue_and_on_a_pull_request_says_that_there_was_no_task() {
    let site = team(FIXER);
    site.pull_request(&[("tax.txt", "0.2\n")]);
    let labelled =
        json!({"action": "labeled", "issue": issue(), "label": {"name": "Agent"}, "sender": {"login": "lead"}});

    let by_label = site.job("issues", &labelled).with("trigger-label", "agent").run(0).run();
    let by_command = site.job("issue_comment", &on_issue("lead", "  /Paraph\r\n")).run(0).run();
    site.job("issue_comment", &comment("lead", "/paraph")).run(0);

    for run in [by_label, by_command] {
        assert_contains(&prompts(&run)[0], "Resolve the issue.");
        assert_contains(&prompts(&run)[0], "A discount of 150");
    }
    assert_contains(&replies(&site, 7)[0], "There was no task to run");
}

#[test]
fn a_request_in_a_review_thread_is_answered_there_and_one_in_a_review_in_the_conversation() {
    let site = team(FIXER);
    let event = site.pull_request(&[("tax.txt", "0.2\n")]);
    let first = with(post(1, "dev", "Use basis points."), json!({"path": "tax.txt", "line": 1, "resolved": true}));
    site.hub.state().review_comments = vec![first];
    let review = json!({"id": 8, "body": "/paraph\nRound it too.", "user": {"login": "lead"}, "submitted_at": ASKED});
    let reviewed = json!({"action": "submitted", "pull_request": event["pull_request"], "review": review});

    let event = site.pull_request(&[("notes.txt", "pushed since the review\n")]);

    let by_review = site.job("pull_request_review", &reviewed).run(0).run();
    let by_thread =
        site.job("pull_request_review_comment", &in_thread(&reviewed, "/paraph")).with("deliver", "push").run(0).run();

    assert_contains(&prompts(&by_review)[0], "## Goal\n\nRound it too.");
    assert_contains(&prompts(&by_thread)[1], "request was made\n\n```\nOn tax.txt:1");
    assert_contains(&prompts(&by_thread)[1], "Use basis points.");
    assert_eq!((site.tip("topic^"), replies(&site, 7).len()), (head(&event).to_owned(), 1));
    let thread = site.hub.state().review_comments.clone();
    assert_eq!((thread.len(), &thread[1]["in_reply_to_id"]), (2, &json!(1)));
    assert_contains(thread[1]["body"].as_str().unwrap(), "pushed to `topic`");
}

#[test]
fn with_one_agent_nothing_is_planned_and_only_a_question_may_end_in_an_answer() {
    let site = team("printf 'Floats lose cents.\\n\\nstatus=forged\\n'");
    let ask =
        |body| site.job("issue_comment", &on_issue("lead", body)).with("agent", "Backend").with("deliver", "push");

    let answered = ask("/paraph why are totals integers?").run(0);

    assert_eq!(answered.run().summary["agents"].as_array().unwrap().len(), 1);
    assert_eq!(
        [&answered.outputs["answer"], &answered.outputs["status"]],
        ["Floats lose cents.\n\nstatus=forged", "passed"]
    );
    assert_contains(&replies(&site, 3)[0], "### Answered, with no change to the code\n\n> Floats lose cents.");
    assert_eq!(site.branches(), ["main"]);

    let declined = ask("/paraph make totals floats in cart?id=3").env("GITHUB_RUN_ID", "43").run(1);

    declined.run().assert_fates(&[("backend", "no-change")]);
    assert_contains(&prompts(&declined.run())[0], "paraph reported:\n### Answered");
    assert_contains(&declined.outputs["answer"], "Floats lose cents.");
    assert_contains(&declined.summary, "The agent said:\n\n> Floats lose cents.");
    ask("/paraph fix").with("agent", "back end").run(2).says("not the name of a role");
    ask("/paraph fix").with("manifest", "greet").run(2).says("keep one of them");
}

#[test]
fn a_reviewers_points_become_annotations() {
    let site =
        team("printf 'Two points.\\n\\n1. **`tax.txt:1-2`**: Use basis points.\\n- absent.txt:4: No such file.\\n'");
    let task = "name: look\nnodes: [{id: look, agent: reviewer, prompt: Review.}]\n";
    let event = site.pull_request(&[("tax.txt", "0.2\n"), (TASK, task)]);

    site.job("pull_request", &event).run(0);
    site.job("issue_comment", &comment("lead", "/paraph review this")).with("agent", "reviewer").run(0);

    for name in ["paraph", "paraph request"] {
        let notes = &site.hub.check(head(&event), name)["annotations"];
        let point = json!({"path": "tax.txt", "start_line": 1, "end_line": 1, "annotation_level": "warning", "title": "review", "message": "Use basis points."});
        assert_eq!(*notes, json!([point]));
    }
    assert!(replies(&site, 7).iter().all(|reply| reply.contains("No such file.")));
}

#[test]
fn a_request_that_fails_in_any_way_puts_no_red_mark_on_a_sound_commit() {
    let site = team("echo two > app.txt");
    let event = site.pull_request(&[("tax.txt", "0.2\n")]);
    site.job("pull_request", &event).run(0);
    let ask = |event: &Value| site.job("issue_comment", event).with("deliver", "push");

    ask(&comment("lead", "/paraph tidy this up")).run(1);
    ask(&comment("lead", "/paraph tidy this up")).with("signing-key", "broken").run(2);
    ask(&on_issue("lead", "/paraph fix this")).run(1);

    assert_eq!(
        site.hub.checks_on(head(&event)),
        ["paraph / tests: success", "paraph request: neutral", "paraph request: neutral", "paraph: success"]
    );
    assert_eq!(site.hub.checks_on(&site.tip("main")), ["paraph request: neutral"]);
    assert_contains(&replies(&site, 3)[0], "tests/app.sh is red");
}

#[test]
fn a_nightly_task_or_a_fix_for_ci_that_fails_puts_no_red_mark_on_its_commit() {
    let site = team("echo two > app.txt");
    let event = site.pull_request(&[("tax.txt", "0.2\n")]);

    site.job("workflow_run", &failed_ci(&event)).with("goal", "Fix CI.").run(1);
    site.job("schedule", &json!({})).with("goal", "Tidy up.").run(1);

    for commit in [head(&event), &site.tip("main")] {
        assert_eq!(site.hub.checks_on(commit), ["paraph request: neutral"]);
    }
}

#[test]
fn a_request_neither_passes_a_pull_request_whose_task_is_undone_nor_fails_one_whose_task_is_done() {
    let site = team("if [ -n \"$PARAPH_GOAL\" ]; then touch typo.txt; else echo hi > greet.txt; fi");
    site.pull_request(&[(TASK, GREET)]);
    let ask = |body, code| {
        site.hub.state().pulls[0]["head"]["sha"] = site.tip("topic").into();
        site.job("issue_comment", &comment("lead", body)).with("deliver", "push").run(code);
        site.hub.check(&site.tip("topic"), "paraph")["conclusion"].clone()
    };

    assert_eq!(ask("/paraph fix the typo", 0), "action_required");
    assert_eq!(ask("/paraph", 0), "success");
    assert_eq!(ask("/paraph", 1), "success");
}

#[test]
fn an_agents_words_reach_the_pull_request_and_the_commit_and_can_do_nothing_there() {
    let words = "Subject: Cap it for @all, fixes #9 [skip ci]\\n\\nCloses #8. ![x](http://x.test/i.png) <img src=x>\\n```\\nSubject: A mail\\n```\\n\\nCo-authored-by: Someone";
    let site = team(&format!("echo hi > greet.txt; printf '{words}'"));

    let ended = site.job("issue_comment", &on_issue("lead", "/paraph fix this")).with("deliver", "push").run(0);

    let pull = site.hub.state().pulls[0].clone();
    assert_eq!(pull["title"], "Cap it for @ all, fixes # 9 (skip ci)");
    let message = site.git(&["log", "-1", "--format=%B%(trailers:keyonly)", &ended.outputs["result-commit"]]);
    for text in [pull["body"].as_str().unwrap(), &replies(&site, 3)[0]] {
        assert_contains(text, "Closes #&#8203;8");
        assert!(
            !["@all", "#8 ", "#8.", "#9", "![", "<img", "http://x"].iter().any(|live| text.contains(live)),
            "{text}"
        );
    }
    assert_contains(&message, "Closes # 8.");
    assert!(
        message.ends_with("\nParaph-Node\nParaph-Spec\nParaph-Run") && !message.contains("\nCo-authored"),
        "{message}"
    );
}

#[test]
fn an_enormous_answer_leaves_room_for_the_receipt() {
    let site = team("yes '@ <b> `x`' | head -c 900000");

    let ended = site.job("issue_comment", &on_issue("lead", "/paraph why?")).with("agent", "analyst").run(0);

    let reply = &replies(&site, 3)[0];
    assert!(
        reply.contains("cut short")
            && reply.contains(&ended.outputs["receipt-digest"])
            && reply.ends_with("</details>\n")
    );
    assert_eq!(ended.outputs["answer"].len(), 100_000);
}
