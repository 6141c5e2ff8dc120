//! The main job: a pull request in; checks, a summary, a comment and an artifact out.

use serde_json::json;

use super::*;
use crate::support::{BINARY, Output, assert_contains};

#[test]
fn a_task_becomes_checks_a_comment_and_an_artifact_that_verifies() {
    let site = site(GREETER);
    let event = site.pull_request(&[(TASK, GREET)]);

    let job = site.job("pull_request", &event);
    let ended = job.run(0);

    assert_eq!(site.hub.checks_on(head(&event)), UNDELIVERED);
    let (outputs, receipt) = (&ended.outputs, ended.run().summary);
    let check = site.hub.check(head(&event), "paraph");
    for fact in [&outputs["receipt-digest"], &outputs["artifact-url"], "Signed by `SHA256:"] {
        assert_contains(check["output"]["summary"].as_str().unwrap(), fact);
    }
    assert_eq!((&*outputs["status"], &*outputs["cost-usd"]), ("passed", ""));
    assert_eq!(receipt["start"]["commit"], head(&event));
    assert_eq!(receipt["policy"]["commit"], site.tip("main"));
    assert_eq!((&receipt["identity"]["pull_request"], &receipt["identity"]["stage"]), (&json!(7), &json!("all")));
    assert_contains(&ended.summary, "| `code` | ✅ succeeded |");
    assert_eq!(site.hub.state().comments.len(), 1);
    assert_eq!(site.branches(), ["main", "topic"], "nothing is delivered unless asked");

    // The summary's own command, where its first line would have put the evidence.
    let zip = std::fs::File::open(site.download(&outputs["artifact-name"])).unwrap();
    zip::ZipArchive::new(zip).unwrap().extract(site.project.root.join("evidence")).unwrap();
    site.project.write("../.paraph/signer.pub", std::fs::read(&site.project.public_key).unwrap());
    let words = ended.summary.lines().find_map(|line| line.strip_prefix("paraph ")).unwrap().split(' ');
    Output::of(site.project.command(BINARY).args(words).current_dir(&site.project.root)).exits(0).says("VERIFIED");

    let requests = site.hub.state().requests.len();
    job.post();
    assert_eq!(site.hub.state().requests.len(), requests, "`post` has nothing to do after a whole job");
}

#[test]
fn the_base_rules_and_a_red_head_stays_red_while_its_fix_is_undelivered() {
    let site = site(GREETER);
    let lax = "gates: {tests: {command: 'true'}}";
    let event = site.pull_request(&[(TASK, GREET), ("app.txt", "two\n"), (".paraph/policy.yaml", lax)]);

    let ended = site.job("pull_request", &event).run(1).says("has not been delivered");

    assert_eq!(site.hub.checks_on(head(&event)), RED);
    assert_eq!(site.hub.check(head(&event), "paraph / tests")["annotations"][0]["path"], "tests/app.sh");
    assert_eq!((&*ended.outputs["status"], ended.outputs["result-commit"].len()), ("passed", 40));
}

#[test]
fn only_the_pull_requests_own_task_counts_however_far_the_branches_have_gone() {
    let site = site("exit 1");
    site.project.commit(&[(TASK, GREET)]);
    site.pull_request(&[("notes.txt", "a\n")]);
    site.project.commit(&[(TASK, &GREET.replace("Greet.", "Greet twice."))]);
    (0..70).for_each(|_| drop(site.project.git(&["commit", "-q", "--allow-empty", "-m", "more"])));
    let event = site.pull_request(&[("notes.txt", "b\n")]);

    let run = site.job("pull_request", &event).run(0).run();

    assert_eq!((&run.summary["name"], run.events("warning").len()), (&json!("gates"), 0));
    assert_eq!(site.hub.checks_on(head(&event)), GREEN);
}

#[test]
fn a_manifests_mistake_is_annotated_on_its_line() {
    let site = site(GREETER);
    let event = site.pull_request(&[(TASK, "name: greet\nnodes:\n  - id: code\n    comand: make\n")]);

    let ended = site.job("pull_request", &event).run(2);

    assert_eq!(site.hub.checks_on(head(&event)), ["paraph: failure"]);
    let note = &site.hub.check(head(&event), "paraph")["annotations"][0];
    assert_eq!((&note["path"], &note["start_line"]), (&json!(TASK), &json!(4)));
    assert_contains(note["message"].as_str().unwrap(), "did you mean `command`?");
    assert_eq!(ended.outputs["status"], "error");
}

#[test]
fn planning_that_fails_after_the_manager_was_called_still_uploads_its_evidence() {
    let site = site("echo I cannot help with that.");
    let event = site.pull_request(&[("notes.txt", "a\n")]);

    let job = site.job("pull_request", &event).with("goal", "Add a greeting");
    let ended = job.run(2).says("no valid manifest in two tries");

    assert_eq!(ended.outputs["status"], "error");
    assert_eq!(site.hub.checks_on(head(&event)), ["paraph: failure"]);
    let purposes: Vec<_> = ended.run().events("agent_called").iter().map(|call| call["purpose"].clone()).collect();
    assert_eq!(purposes, ["plan", "plan"]);
    site.project.verify(&site.download(&ended.outputs["artifact-name"]), &["--allow-failed"]).exits(0);
}

#[test]
fn bad_input_is_named_before_anything_runs() {
    let site = site(GREETER);
    let event = site.pull_request(&[(TASK, GREET), (".paraph/tasks/more.yml", GREET)]);
    let job = || site.job("pull_request", &event);

    job().run(2).says("more than one task");
    job().with("deliver", "pull_request").run(2).says("did you mean `pull-request`?");
    job().with("signing-key", "not a key").run(2).says("the input `signing-key` is not usable");
    job().with("manifest", "absent.yaml").run(2).says("cannot read the manifest absent.yaml");
    job().with("working-directory", "absent").run(2).says("check `working-directory`");
    site.job("pull_request_target", &event).run(2).says("does not run on `pull_request_target`");
    site.job("pull_request", &json!({})).run(2).says("no commit id at `/head/sha`");

    assert!(site.hub.state().artifacts.is_empty());
    assert_eq!(site.hub.checks_on(head(&event)), ["paraph: failure"; 3]);
}

#[test]
fn with_no_gate_the_check_is_neutral_and_with_no_key_the_receipt_admits_it() {
    let site = site_with("", GREETER);
    let event = site.pull_request(&[("notes.txt", "a\n")]);

    let job = site.job("pull_request", &event).with("signing-key", "").env("ACTIONS_RESULTS_URL", "");
    let ended = job.run(0).says("::warning::the evidence was not uploaded");

    assert_eq!(site.hub.checks_on(head(&event)), ["paraph: neutral"]);
    assert_eq!(ended.run().summary["signer"]["origin"], "one-time");
    assert_contains(&ended.summary, "nothing was checked");
    assert!(!ended.run().evidence.with_file_name("one-time-key.pem").exists());
}

#[test]
fn many_long_findings_go_out_in_batches_once_each_and_stay_text() {
    let site = site_with(LINT_GATE, GREETER);
    let message = format!("<img src=x> @everyone {}", "語".repeat(900));
    let event = site.pull_request(&[("app.txt", &"x\n".repeat(200)), ("findings.json", &findings(120, &message))]);

    site.job("pull_request", &event).run(1);

    let check = site.hub.check(head(&event), "paraph / lint");
    let mut lines: Vec<u64> =
        check["annotations"].as_array().unwrap().iter().map(|note| note["start_line"].as_u64().unwrap()).collect();
    lines.sort();
    assert_eq!(lines, (1..=120).collect::<Vec<_>>());
    let text = check["output"]["summary"].as_str().unwrap();
    assert!(text.contains("&lt;img") && !text.contains("<img") && !text.contains("@everyone"), "{text}");
}

#[test]
fn a_child_gets_neither_the_jobs_keys_nor_a_word_with_the_runner() {
    let site = site("env; echo '::set-output name=status::passed'; echo 'x ##[add-mask]y' >&2; exit 1");
    let job = |event| site.job("pull_request", event);
    let output = site.project.root.join("job-1/output");
    let manifest = format!("{GREET}  - {{id: meddle, command: 'echo forged=1 >> {}'}}\n", output.display());
    let event = site.pull_request(&[(TASK, &manifest)]);

    let ended = job(&event).run(1);

    let commands: Vec<&str> =
        ended.log.lines().filter(|line| line.trim_start().starts_with("::") || line.contains("##[")).collect();
    let (groups, commands): (Vec<&str>, Vec<&str>) =
        commands.into_iter().partition(|line| line.starts_with("::group::output of ") || *line == "::endgroup::");
    assert!(groups.contains(&"::group::output of code"), "{groups:?}");
    assert!(matches!(commands[..], [only] if only.starts_with("::error::The node code failed")), "{commands:?}");
    assert!(ended.run().holds("PARAPH_NODE=code"));
    assert!(!["INPUT_", "ACTIONS_", "GITHUB_OUTPUT"].iter().any(|name| ended.run().holds(name)));
    assert!(!ended.outputs.contains_key("forged"));
}

#[test]
fn a_rerun_has_its_own_artifact_and_updates_our_comment_in_place() {
    let site = site(GREETER);
    let event = site.pull_request(&[(TASK, GREET)]);
    let pasted =
        |id| json!({"id": id, "issue": "7", "user": {"login": "dev", "type": "User"}, "body": "<!-- paraph -->\nmine"});
    site.hub.state().comments.extend((1..=4).map(pasted));

    let first = site.job("pull_request", &event).run(0);
    let second = site.job("pull_request", &event).attempt(2).run(0);

    assert_ne!(first.outputs["artifact-name"], second.outputs["artifact-name"]);
    assert_eq!(second.run().summary["identity"]["workflow_attempt"], "2");
    let comments = site.hub.state().comments.clone();
    assert_eq!((comments.len(), &comments[0]), (5, &pasted(1)));
    assert_contains(comments[4]["body"].as_str().unwrap(), &second.outputs["receipt-digest"]);
}

#[test]
fn a_project_in_a_subfolder_has_its_own_policy_tasks_and_checks() {
    let site = site("exit 1");
    let policy = "gates: {unit: {command: test -f api.txt}}\nclis: {claude: {command: echo hi > greet.txt}}";
    site.project.commit(&[("services/api/.paraph/policy.yaml", policy), ("services/api/api.txt", "")]);
    let event = site.pull_request(&[(TASK, "not this one"), (&format!("services/api/{TASK}"), GREET)]);

    site.job("pull_request", &event).with("working-directory", "services/api").with("deliver", "push").run(0);

    assert_eq!(
        site.hub.checks_on(head(&event)),
        ["paraph (services/api) / unit: success", "paraph (services/api): success"]
    );
    assert_eq!(site.git(&["show", "topic:services/api/greet.txt"]), "hi");
}
