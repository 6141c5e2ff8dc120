//! One run over several jobs: approvals, the strong workflow and the matrix.

use std::fs;

use hmac::{Hmac, KeyInit, Mac};
use serde_json::json;
use sha2::{Digest, Sha256};

use super::*;
use crate::support::github::{Ended, Job};
use crate::support::{BINARY, Output, assert_contains};

/// The next job of the workflow, given the evidence of the one before.
pub fn after<'a>(earlier: &Ended, job: Job<'a>) -> Job<'a> {
    job.with("resume", &earlier.outputs["artifact-name"]).with("resume-digest", &earlier.outputs["receipt-digest"])
}

fn keyless<'a>(site: &'a Site, event: &Value, stage: &str) -> Job<'a> {
    site.job("pull_request", event).with("stage", stage).with("signing-key", "")
}

fn rechecked(site: &Site, event: &Value, code: i32) -> Ended {
    after(&keyless(site, event, "run").run(code), keyless(site, event, "recheck")).run(code)
}

fn publisher<'a>(site: &'a Site, event: &Value) -> Job<'a> {
    site.job("pull_request", event).with("stage", "publish").with("deliver", "push")
}

#[test]
fn a_reviewer_of_the_environment_approves_and_finished_work_is_not_paid_for_again() {
    let site = site(GREETER);
    let ship = "  - {id: ship, command: test -f greet.txt, depends_on: [code], interactive: true}\n";
    let event = site.pull_request(&[(TASK, &format!("{GREET}{ship}"))]);

    let waiting = site.job("pull_request", &event).with("deliver", "push").run(3);
    assert_eq!(site.hub.checks_on(head(&event)), ["paraph / tests: success", "paraph: action_required"]);
    assert_eq!((&*waiting.outputs["status"], &*site.tip("topic")), ("waiting", head(&event)));

    site.hub.state().reviews = vec![json!({"state": "approved", "user": {"login": "lead"}})];
    let run =
        after(&waiting, site.job("pull_request", &event)).with("approve", "ship").with("deliver", "push").run(0).run();

    assert_eq!(run.summary["approvals"], json!([{"node": "ship", "by": "lead", "tree": site.tip("topic^{tree}")}]));
    assert_eq!(run.summary["agents"], json!([]));
    assert_eq!(site.hub.check(head(&event), "paraph")["conclusion"], "success");
}

#[test]
fn only_publish_writes_and_it_signs_the_rechecked_commits_without_running_anything() {
    let site = site(GREETER);
    let event = site.pull_request(&[(TASK, GREET), ("app.txt", "two\n")]);
    let recheck = rechecked(&site, &event, 0);
    assert!(site.hub.state().requests.iter().all(|request| request["method"] == "GET"));

    let published = after(&recheck, publisher(&site, &event)).attempt(2).run(0);

    assert_eq!(site.tip("topic"), recheck.outputs["result-commit"]);
    assert_eq!(site.hub.checks_on(&site.tip("topic")), GREEN);
    let log = |ended: &Ended| fs::read(ended.run().evidence.join("audit.jsonl")).unwrap();
    assert_eq!(log(&published), log(&recheck));
    assert_eq!(published.run().summary["published"]["receipt"], recheck.outputs["receipt-digest"]);
    site.project.verify(&site.download("paraph-evidence-"), &["--commit", &site.tip("topic")]).exits(0);

    site.project.git(&["fetch", "-q", &site.origin, "topic:topic"]);
    let later = site.pull_request(&[("notes.txt", "a\n")]);
    after(&rechecked(&site, &later, 0), publisher(&site, &later)).run(0).run().assert_fates(&[("code", "skipped")]);
}

/// Takes a request on the issue through the jobs of the strong workflow, and returns how the last one ended.
fn through_four_jobs(site: &Site, code: i32) -> Ended {
    let event = on_issue("lead", "/paraph fix this");
    let job = |stage| site.job("issue_comment", &event).with("stage", stage).with("deliver", "push");
    let fetched = job("fetch").with("signing-key", "").run(0);
    assert_contains(&replies(site, 3)[0], "paraph is working on this");
    site.hub.state().requests.clear();
    let run = job("run").with("signing-key", "").with("fetched", &fetched.outputs["fetched"]).run(code);
    let recheck = after(&run, job("recheck").with("signing-key", "")).run(code);
    assert!(site.hub.state().requests.iter().all(|request| request["path"].as_str().unwrap().ends_with("/permission")
        || request["path"].as_str().unwrap().ends_with("/pulls")));
    after(&recheck, job("publish")).attempt(2).run(code)
}

#[test]
fn the_published_receipt_has_the_context_agents_prompts_and_cost_of_the_jobs_before_it() {
    let site = team(FIXER);

    let published = through_four_jobs(&site, 0).run();

    let earlier = published.summary["resumes"].as_array().unwrap();
    let calls: Vec<&Value> = earlier.iter().flat_map(|run| run["agents"].as_array()).flatten().collect();
    assert_eq!(calls.iter().map(|call| &call["purpose"]).collect::<Vec<_>>(), ["plan", "work"]);
    assert_contains(&published.blob(&calls[1]["prompt"]), &published.blob(&published.summary["context"][0]["text"]));
    // A scripted agent's cost is unknown, and the jobs that called none must not turn that into nothing.
    assert_eq!((&published.summary["cost_usd"], &published.summary["total_cost_usd"]), (&json!(0.0), &Value::Null));
    let body = site.hub.state().pulls[0]["body"].as_str().unwrap().to_owned();
    assert!(body.contains("Staff now pay full price.") && body.contains("Agents: `scripted`"), "{body}");
    assert_eq!(replies(&site, 3).len(), 1);
}

#[test]
fn a_plan_that_failed_is_published_with_the_managers_words() {
    let site = site("echo 'Which discount do you mean?'");
    site.hub.state().writers = vec!["lead"];

    let published = through_four_jobs(&site, 2);

    published.run().assert_fates(&[("plan", "no-plan")]);
    assert_eq!([&published.outputs["status"], &published.outputs["answer"]], ["error", "Which discount do you mean?"]);
    assert_contains(&replies(&site, 3)[0], "> Which discount do you mean?");
    site.project.verify(&site.download("paraph-evidence-"), &["--allow-failed"]).exits(0);
}

#[test]
fn a_base_that_moves_between_two_jobs_stops_nothing_while_its_policy_is_the_same() {
    let site = site(GREETER);
    let event = site.pull_request(&[(TASK, GREET)]);
    let recheck = rechecked(&site, &event, 0);
    site.project.commit(&[("notes.txt", "a\n")]);
    site.push_main();

    after(&recheck, publisher(&site, &event)).run(0);

    assert_eq!(site.tip("topic"), recheck.outputs["result-commit"]);
}

#[test]
fn a_failed_run_is_published_as_failed() {
    let site = site("echo two > app.txt");
    let event = site.pull_request(&[(TASK, GREET)]);

    after(&rechecked(&site, &event, 1), publisher(&site, &event)).run(1).run().assert_fates(&[("code", "gate")]);

    assert_eq!(site.hub.checks_on(head(&event)), ["paraph / tests: success", "paraph: failure"]);
}

#[test]
fn a_swapped_or_unchecked_hand_over_is_refused() {
    let site = site(GREETER);
    site.project.commit(&[("other.yaml", &GREET.replace("Greet.", "Wave."))]);
    let event = site.pull_request(&[(TASK, GREET)]);
    let (run, recheck) = (keyless(&site, &event, "run").run(0), rechecked(&site, &event, 0));
    let publish = |earlier| after(earlier, publisher(&site, &event));

    publish(&recheck).with("resume-digest", "").run(2).says("another key signed it");
    publish(&recheck).with("resume", &run.outputs["artifact-name"]).run(2).says("another key signed it");
    publish(&run).run(2).says("no clean job has checked it");
    publish(&recheck).env("GITHUB_RUN_ID", "43").run(2).says("another repository or workflow run");
    publish(&recheck).with("manifest", "other.yaml").run(2).says("another manifest or goal");
    publisher(&site, &event).run(2).says("got no evidence");
    fs::write(recheck.run().evidence.join("changes.patch"), "").unwrap();
    publish(&recheck).with("resume", &recheck.outputs["evidence"]).run(2).says("changes.patch has been changed");
    site.project.policy("gates: {tests: {command: 'true'}}", &[]);
    let mut other_base = event.clone();
    other_base["pull_request"]["base"]["sha"] = site.push_main().into();
    after(&recheck, publisher(&site, &other_base)).run(2).says("another policy");
    assert_eq!(site.hub.checks_on(head(&event)), ["paraph: failure"; 8]);

    let newer = site.pull_request(&[("notes.txt", "a\n")]);
    after(&recheck, publisher(&site, &newer)).run(2).says("another start commit");
    assert_eq!(site.tip("topic"), head(&newer));
}

#[test]
fn publish_judges_the_patches_itself() {
    let site = site("echo dummy-audit-key-value > greet.txt");
    let event = site.pull_request(&[(TASK, GREET)]);

    let job = after(&rechecked(&site, &event, 0), publisher(&site, &event)).with("audit-key", "dummy-audit-key-value");

    job.run(2).says("greet.txt holds the value of the input audit-key");
    assert_eq!(site.tip("topic"), head(&event));
}

#[test]
fn publish_accepts_an_edit_to_a_file_that_an_earlier_change_moved_out_of_its_scope() {
    let site = site("case $PARAPH_NODE in a-move) mkdir lib; mv util.txt lib;; *) echo more >> util.txt;; esac");
    site.project.commit(&[("util.txt", "1\n2\n3\n")]);
    let manifest = "name: tidy\nnodes:
  - {id: a-move, agent: backend, prompt: Move.}
  - {id: b-edit, agent: backend, prompt: Edit., files: [util.txt]}\n";
    let event = site.pull_request(&[(TASK, manifest)]);

    after(&rechecked(&site, &event, 0), publisher(&site, &event)).run(0);

    assert_eq!(site.git(&["log", "-1", "--format=%s", "--name-only", "topic"]), "Edit\n\nlib/util.txt");
    assert_eq!(site.git(&["show", "topic:lib/util.txt"]), "1\n2\n3\nmore");
}

/// Plays a job that has been taken over: rewrites its log, and has that sealed. Returns the new receipt's digest.
fn forge(site: &Site, ended: &Ended, edit: impl Fn(&mut Value)) -> String {
    let evidence = ended.run().evidence;
    let (mut log, mut prev, mut mac) = (String::new(), "0".repeat(64), "0".repeat(64));
    for line in fs::read_to_string(evidence.join("audit.jsonl")).unwrap().lines() {
        let mut event: Value = serde_json::from_str(line).unwrap();
        edit(&mut event);
        event["prev"] = prev.into();
        event.as_object_mut().unwrap().remove("mac");
        let canonical = |event: &Value| serde_json_canonicalizer::to_string(event).unwrap();
        let text = format!("paraph-audit-v1\n{}\n{mac}\n{}", ended.outputs["run-id"], canonical(&event));
        mac =
            hex::encode(Hmac::<Sha256>::new_from_slice(b"forger").unwrap().chain_update(text).finalize().into_bytes());
        event["mac"] = json!(mac);
        prev = hex::encode(Sha256::digest(canonical(&event)));
        log += &(canonical(&event) + "\n");
    }
    fs::write(evidence.join("audit.jsonl"), log).unwrap();
    ["receipt.json", "checkpoint"].iter().for_each(|name| fs::remove_file(evidence.join(name)).unwrap());
    Output::of(site.project.command(BINARY).env("PARAPH_AUDIT_KEY", "forger").arg("seal").arg(&evidence)).exits(0);
    hex::encode(Sha256::digest(fs::read(evidence.join("receipt.json")).unwrap()))
}

#[test]
fn a_forged_hand_over_is_refused_although_its_digest_is_right() {
    let site = site(GREETER);
    let lax = site.pull_request(&[(TASK, GREET)]);
    let publish = |event: &Value, forged: &Ended, digest: String| {
        publisher(&site, event).with("resume", &forged.outputs["evidence"]).with("resume-digest", &digest).run(2)
    };

    for (field, lie) in [("branch", "main".to_owned()), ("commit", site.tip("main"))] {
        let recheck = rechecked(&site, &lax, 0);
        let digest = forge(&site, &recheck, |event| {
            if event["event"] == "landed" {
                event[field] = json!(lie);
            }
        });
        publish(&lax, &recheck, digest).says("do not make the result that it states");
    }

    // The job ran under a policy that protects nothing, and claims the one that protects its change.
    let recheck = rechecked(&site, &lax, 0);
    let policy =
        format!("{TESTS_GATE}protect: [greet.txt]\ndefault_cli: scripted\nclis: {{scripted: {{command: 'true'}}}}");
    let policy_digest = hex::encode(Sha256::digest(&policy));
    fs::write(recheck.run().evidence.join("blobs").join(&policy_digest), &policy).unwrap();
    site.project.commit(&[(".paraph/policy.yaml", &policy)]);
    let mut strict = lax.clone();
    strict["pull_request"]["base"]["sha"] = site.push_main().into();
    let digest = forge(&site, &recheck, |event| {
        if event["event"] == "run_started" {
            event["policy"] = json!({"source": "commit", "commit": site.tip("main"), "digest": policy_digest});
        }
    });
    publish(&strict, &recheck, digest).says("greet.txt is protected by the policy");
}

#[test]
fn a_hand_over_whose_log_names_no_style_of_message_is_rebuilt_with_the_task_as_its_subject() {
    let site = site(GREETER);
    let event = site.pull_request(&[(TASK, GREET)]);
    let recheck = rechecked(&site, &event, 0);
    let (run, landed) = (recheck.run().summary, recheck.run().events("landed").remove(0));
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let message = format!(
        "code: Greet.\n\nParaph-Node: code\nParaph-Spec: {}\nParaph-Run: {}\n",
        text(&run["spec_digest"]),
        text(&run["run_id"])
    );
    let bot = format!("paraph[bot] <paraph[bot]@users.noreply.github.com> {} +0000", landed["committed_at"]);
    let object =
        format!("tree {}\nparent {}\nauthor {bot}\ncommitter {bot}\n\n{message}", text(&landed["tree"]), head(&event));
    let commit = site.git(&["hash-object", "-t", "commit", site.project.write("../commit", object).to_str().unwrap()]);
    let digest = forge(&site, &recheck, |event| {
        if event.as_object_mut().unwrap().remove("message_style").is_some() {
            event["commit"] = json!(commit);
        }
    });

    // A log that is sealed afterwards counts as interrupted, so the commit is rebuilt but not delivered.
    let job = publisher(&site, &event).with("resume", &recheck.outputs["evidence"]).with("resume-digest", &digest);
    job.run(1);

    assert_eq!(site.project.git(&["-C", job.workspace(), "rev-parse", &text(&landed["branch"])]), commit);
}

#[test]
fn shards_give_one_machines_tree_and_a_lost_one_fails_the_run_by_name() {
    let site = site("echo $PARAPH_NODE > $PARAPH_NODE.txt");
    let agents: String =
        ["a", "b", "c"].map(|id| format!("  - {{id: {id}, agent: backend, prompt: Write.}}\n")).concat();
    let join = "  - {id: join, command: cat a.txt b.txt c.txt, depends_on: [a, b, c]}\n";
    let event = site.pull_request(&[(TASK, &format!("name: many\nnodes:\n{agents}{join}"))]);
    let job = || site.job("pull_request", &event).with("deliver", "push");

    let planned = job().with("stage", "plan").with("max-shards", "2").run(0);
    assert_eq!(planned.outputs["matrix"], r#"{"shard":["1/2","2/2"]}"#);
    assert_eq!(job().with("shard", "1/2").run(0).outputs["status"], "partial");
    assert!(site.hub.state().checks.is_empty());

    let short = job().with("resume", "paraph-shard-*").run(1).says("::error::no evidence came from shard 2/2");
    short.run().assert_fates(&[("a", "succeeded"), ("b", "missing-work")]);
    assert_eq!(site.tip("topic"), head(&event));

    job().with("shard", "2/2").attempt(2).run(0);
    let whole = job().with("deliver", "none").run(0).run();
    assert_eq!(job().with("resume", "paraph-shard-*").run(0).run().summary["agents"], json!([]));
    assert_eq!(whole.summary["result"]["tree"], site.tip("topic^{tree}"));
}
