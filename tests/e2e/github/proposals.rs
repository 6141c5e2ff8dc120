//! Results that wait for a person: one pull request for each task, patches taken by hand, and signed commits.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use super::*;
use crate::support::assert_contains;
use crate::support::github::Fault;

fn proposed(site: &Site) -> Vec<Value> {
    site.hub.state().pulls.iter().filter(|pull| pull["number"] != 7).cloned().collect()
}

#[test]
fn an_issues_result_is_a_pull_request_that_closes_it_shaped_by_the_inputs() {
    let site = team(FIXER);
    let before = site.tip("main");
    let job = || site.job("issue_comment", &on_issue("lead", "/paraph fix this")).with("deliver", "push");
    site.hub.state().faults = vec![("POST .*/labels", Fault::Status(403))];

    let shaped = job().with("title", "fix: {title}").with("draft", "True").with("labels", "bot, needs review");
    let ended = shaped.with("reviewers", "@dev acme/core").run(0).says("cannot add the labels");

    let pull = &proposed(&site)[0];
    assert_eq!(site.tip("main"), before);
    assert_eq!(
        [&pull["title"], &pull["draft"], &pull["base"]["ref"]],
        [&json!("fix: Negative totals"), &json!(true), &json!("main")]
    );
    assert_eq!(pull["requested_reviewers"], json!({"reviewers": ["dev"], "team_reviewers": ["core"]}));
    assert_contains(pull["body"].as_str().unwrap(), "Closes #3. Requested by @lead.");
    assert_contains(&replies(&site, 3)[0], &ended.outputs["pull-request-url"]);

    site.hub.state().pulls[0]["state"] = "closed".into();
    job().with("labels", "bot, needs review").run(0);
    assert_eq!(proposed(&site)[1]["labels"], json!({"labels": ["bot", "needs review"]}));
}

#[test]
fn a_task_keeps_its_one_pull_request_and_a_persons_commits_there_are_never_overwritten() {
    let site = site(GREETER);
    let deliver = |event: &Value| site.job("pull_request", event).with("deliver", "pull-request").run(0);
    let event = site.pull_request(&[(TASK, GREET)]);
    deliver(&event);
    let branch = proposed(&site)[0]["head"]["ref"].as_str().unwrap().to_owned();

    let again = deliver(&event);
    assert_eq!(again.run().summary["agents"], json!([]));
    assert_contains(&again.summary, "No agent ran");

    let second = deliver(&site.pull_request(&[("notes.txt", "a\n")]));
    assert_eq!(
        (site.tip(&branch), site.tip(&format!("{branch}^"))),
        (second.outputs["result-commit"].clone(), site.tip("topic"))
    );
    assert_contains(proposed(&site)[0]["body"].as_str().unwrap(), &second.outputs["receipt-digest"]);

    let persons = site.git(&["commit-tree", "-p", &branch, "-m", "Polish", &format!("{branch}^{{tree}}")]);
    site.git(&["update-ref", &format!("refs/heads/{branch}"), &persons]);
    let third = deliver(&site.pull_request(&[("notes.txt", "b\n")]));
    assert_contains(&third.summary, "Someone has pushed to");
    assert_eq!((site.tip(&branch), proposed(&site).len(), site.branches().len()), (persons, 1, 4));
}

#[test]
fn a_follow_up_on_an_issue_is_shown_the_result_that_it_replaces_and_can_bring_it_back() {
    let brings_back = "git diff [0-9a-f]* [0-9a-f]* | git apply --3way";
    let site = team(&format!("sh -c \"$(grep -o '{brings_back}')\"; touch \"$PARAPH_GOAL\""));
    let ask = |body| site.job("issue_comment", &on_issue("lead", body)).with("deliver", "push").run(0);

    ask("/paraph first");
    let second = ask("/paraph second");

    let branch = proposed(&site)[0]["head"]["ref"].as_str().unwrap().to_owned();
    assert_eq!(
        (site.git(&["diff", "--name-only", "main", &branch]), proposed(&site).len()),
        ("first\nsecond".into(), 1)
    );
    assert_contains(&second.summary, "Updated its pull request");
}

#[test]
fn the_same_words_in_two_review_threads_are_two_tasks() {
    let site = team(FIXER);
    let event = site.pull_request(&[("tax.txt", "0.2\n")]);

    for id in [1, 2] {
        let asked = json!({"pull_request": event["pull_request"], "comment": post(id, "lead", "/paraph")});
        site.job("pull_request_review_comment", &asked).with("deliver", "pull-request").run(0);
    }

    assert_eq!((proposed(&site).len(), replies(&site, 7).len()), (2, 2));
}

#[test]
fn ci_that_fails_again_on_the_same_commit_is_pointed_to_the_fix() {
    let site = team(FIXER);
    let event = site.pull_request(&[("app.txt", "two\n")]);
    let fix_ci =
        || site.job("workflow_run", &failed_ci(&event)).with("goal", "Fix CI.").with("deliver", "pull-request").run(0);

    let (first, second) = (fix_ci(), fix_ci());

    assert_eq!(
        (&second.outputs["pull-request-url"], prompts(&second.run()).len()),
        (&first.outputs["pull-request-url"], 0)
    );
    let check = site.hub.check(head(&event), "paraph");
    assert_eq!(check["conclusion"], "failure");
    assert_contains(check["output"]["title"].as_str().unwrap(), "is in an open pull request");
}

#[test]
fn a_pasted_marker_does_not_make_another_branch_the_tasks_own() {
    let site = site(GREETER);
    let deliver = |event: &Value| site.job("pull_request", event).with("deliver", "pull-request").run(0);
    deliver(&site.pull_request(&[(TASK, GREET)]));
    site.hub.state().pulls[1]["head"]["repo"]["full_name"] = "stranger/shop".into();

    deliver(&site.pull_request(&[("notes.txt", "a\n")]));

    assert_eq!(proposed(&site).len(), 2);
}

#[test]
fn undelivered_work_is_neutral_and_taking_its_patch_does_not_pay_for_it_again() {
    for comment in ["true", "false"] {
        let site = site(GREETER);
        let job =
            |event: &Value, run| site.job("pull_request", event).with("comment", comment).env("GITHUB_RUN_ID", run);
        let event = site.pull_request(&[(TASK, GREET)]);
        job(&event, "1").run(0);
        assert_eq!(site.hub.checks_on(head(&event)), UNDELIVERED);
        if comment == "true" {
            site.hub.state().checks.clear();
        }

        let other_work = site.pull_request(&[("greet.txt", "something else\n")]);
        job(&other_work, "2").run(0).run().assert_fates(&[("code", "succeeded")]);
        let taken = site.pull_request(&[("greet.txt", "hi\n"), ("notes.txt", "mine\n")]);
        let run = job(&taken, "3").run(0).run();

        run.assert_fates(&[("code", "skipped"), ("code.done_when", "succeeded")]);
        assert_eq!(site.hub.checks_on(head(&taken)), GREEN);
        // The two reports of the agent's work stay in the conversation.
        assert_eq!(replies(&site, 7).len(), if comment == "true" { 3 } else { 0 });
    }
}

#[test]
fn a_result_that_a_person_has_squashed_is_no_longer_paraphs_own_commit() {
    let site = team(FIXER);
    let fix_ci = |head: &str| {
        let run = json!({"head_sha": head, "head_branch": "main"});
        site.job("workflow_run", &json!({"workflow_run": run})).with("goal", "Fix CI.").with("deliver", "branch")
    };
    let ours = fix_ci(&site.tip("main")).run(0).outputs["result-commit"].clone();
    let message = site.git(&["log", "-1", "--format=%s (#20)%n%n%b", &ours]);
    let as_github = ["-c", "author.name=github-actions[bot]", "-c", "committer.name=GitHub"];
    let squashed = site.git(&[&as_github[..], &["commit-tree", "-p", "main", "-m", &message, "main^{tree}"]].concat());
    site.git(&["update-ref", "refs/heads/main", &squashed]);

    fix_ci(&ours).run(0).says("paraph itself made this commit");
    fix_ci(&squashed).run(0).run().assert_fates(&[("code", "succeeded")]);
}

const EVERY_KIND_OF_CHANGE: &str = "case $PARAPH_NODE in
    a) printf 'é\\r\\n' > greet.txt; printf '\\0\\377' > 'data one.bin'; : > empty; ln -s app.txt link; chmod +x app.txt;;
    *) rm old.txt; mkdir old.txt; echo new > old.txt/inside;; esac";

#[test]
fn where_commits_must_be_signed_github_makes_them_again_with_the_same_trees() {
    let site = site(EVERY_KIND_OF_CHANGE);
    site.project.commit(&[("old.txt", "old\n")]);
    let task = "name: two\nnodes: [{id: a, agent: backend, prompt: One.}, {id: b, agent: backend, prompt: Two.}]\n";
    let event = site.pull_request(&[(TASK, task)]);
    let refusal = "#!/bin/sh\necho 'GH013: Commits must have verified signatures.'; exit 1";
    let hook = site.project.write(&format!("{}/hooks/pre-receive", site.origin), refusal);
    std::fs::set_permissions(&hook, PermissionsExt::from_mode(0o755)).unwrap();
    let job = |deliver| site.job("pull_request", &event).with("deliver", deliver);
    let assert_signed = |ended: &Ended, branch: &str| {
        assert_eq!(
            (site.tip(branch), site.tip(&format!("{branch}~2"))),
            (ended.outputs["result-commit"].clone(), head(&event).to_owned())
        );
        assert_eq!(ended.run().summary["result"]["tree"], site.tip(&format!("{branch}^{{tree}}")));
        assert_eq!(site.git(&["log", "-2", "--format=raw", branch]).matches("gpgsig").count(), 2);
        assert_eq!(site.hub.checks_on(&site.tip(branch)), GREEN);
        assert_contains(&ended.summary, &format!("--commit {}", site.tip(branch)));
    };

    site.hub.state().token_is_personal = true;
    job("push").run(1).says("it left them unsigned");
    site.hub.state().token_is_personal = false;
    site.hub.state().faults = vec![("PATCH .*/git/refs", Fault::LostReply)];
    assert_signed(&job("push").run(0), "topic");
    job("push").run(1).says("the branch has moved");

    std::fs::remove_file(hook).unwrap();
    let asked = job("branch").with("sign-commits", "true").run(0);
    assert_signed(&asked, &format!("paraph/{}", asked.outputs["run-id"]));
    site.hub.state().rules = vec![json!({"type": "required_signatures"})];
    let ruled = job("pull-request").run(0);
    assert_signed(&ruled, &format!("paraph/{}", ruled.outputs["run-id"]));

    let run = json!({"head_sha": site.tip("topic"), "head_branch": "topic"});
    site.job("workflow_run", &json!({"workflow_run": run}))
        .with("goal", "Fix CI.")
        .run(0)
        .says("paraph itself made this commit");
}
