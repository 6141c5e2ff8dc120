//! Nothing that was paid for is lost or done twice, and one approval runs a command once.

use std::fs;
use std::process::Stdio;

use serde_json::{Value, json};

use crate::support::{Output, Project, Run, TESTS_GATE, wait_for};

/// A policy that lets children write to a directory beside the repository, and that directory.
fn with_meeting_place(project: &Project) -> (String, String) {
    project.write("../meeting/keep", "");
    ("sandbox: {write: [../meeting]}\n".to_owned(), project.root.join("meeting").display().to_string())
}

#[test]
fn a_resume_that_is_killed_at_once_still_holds_the_earlier_work() {
    let project = Project::new();
    let (sandbox, meeting) = with_meeting_place(&project);
    let gate = format!("if [ -e {meeting}/hold ]; then touch {meeting}/held; sleep 60; fi");
    let policy = format!("{sandbox}gates: {{slow: {{command: {}}}}}", json!(gate));
    project.policy(&policy, &[("code", "touch code.txt")]);
    let first = project.run(&["@code"], &[], 0);

    project.write("../meeting/hold", "");
    let (mut command, killed) = project.run_command(&[], &["--resume", first.path()]);
    let mut paraph = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    assert!(wait_for(|| project.root.join("meeting/held").exists()));
    paraph.kill().unwrap();
    paraph.wait().unwrap();
    fs::remove_file(project.root.join("meeting/hold")).unwrap();
    fs::remove_dir_all(&first.evidence).unwrap();
    let killed = killed.to_str().unwrap();
    project.paraph(&["seal", killed, "--signing-key", project.key.to_str().unwrap()]);

    let last = project.run(&[], &["--resume", killed], 0);

    assert_eq!(project.landed(&last), ["code.txt"]);
    assert!(last.events("agent_called").is_empty());
}

#[test]
fn a_change_that_only_lacked_a_gate_is_judged_again_and_not_redone() {
    let project = Project::new();
    project.policy("", &[("code", "touch code.txt")]);
    let first = project.run(&["@code"], &[], 1);
    first.assert_fates(&[("code", "ungated")]);
    project.write(".paraph/policy.yaml", format!("{TESTS_GATE}clis: {{code: {{command: 'false'}}}}"));

    assert_eq!(project.landed(&project.run(&[], &["--resume", first.path()], 0)), ["code.txt"]);
}

#[test]
fn one_approval_runs_a_command_once_however_often_the_run_is_resumed() {
    let project = Project::new();
    let (sandbox, meeting) = with_meeting_place(&project);
    project.policy(&sandbox, &[]);
    let deploy = format!("id: deploy, command: echo x >> {meeting}/deployed, interactive: true");
    let nodes = [deploy.as_str(), "id: smoke, command: 'false', depends_on: [deploy]"];
    let waiting = project.run(&nodes, &[], 3);

    let approved = project.run(&[], &["--resume", waiting.path(), "--approve", "deploy"], 1);
    let again = project.run(&[], &["--resume", approved.path()], 1);
    project.run(&[], &["--resume", again.path(), "--no-agents"], 1).assert_fates(&[("deploy", "succeeded")]);

    assert_eq!(fs::read_to_string(format!("{meeting}/deployed")).unwrap(), "x\n");
}

#[test]
fn a_command_that_failed_needs_a_new_approval() {
    let project = Project::new();
    let failed = project.run(&["id: deploy, command: 'false', interactive: true"], &["--approve", "deploy"], 1);
    project.run(&[], &["--resume", failed.path()], 3).assert_fates(&[("deploy", "waiting")]);
}

#[test]
fn a_plan_is_sealed_and_resumed_when_the_checks_after_it_fail() {
    let project = Project::new();
    let plan = "{name: x, nodes: [{id: code, agent: backend, cli: code, prompt: Do it., done_when: test -f code.txt}]}";
    let policy = format!("{TESTS_GATE}roles: {{manager: {{cli: boss}}}}");
    project.policy(&policy, &[("boss", &format!("echo '{plan}'")), ("code", "touch code.txt")]);

    let (mut command, evidence) = project.run_command(&[], &["--goal", "Add a file", "--approve", "nothing"]);
    let output = Output::of(&mut command).exits(2).says("cannot approve `nothing`");
    let planning = Run { summary: output.json(), stderr: output.stderr, evidence };

    planning.assert_fates(&[("plan", "could-not-run")]);
    assert_eq!(planning.summary["agents"][0]["purpose"], "plan");
    project.verify(&planning.evidence, &["--allow-failed"]).exits(0);
    project.paraph(&["replay", planning.path()]).exits(0);
    let resumed = project.run(&[], &["--resume", planning.path()], 0);
    let purposes: Vec<Value> = resumed.events("agent_called").iter().map(|call| call["purpose"].clone()).collect();
    assert_eq!(purposes, ["work"]);
}

#[test]
fn a_result_gets_another_branch_when_the_usual_one_cannot_be_made() {
    let project = Project::new();
    project.policy(TESTS_GATE, &[("code", "touch code.txt")]);
    project.git(&["branch", "paraph"]);

    let run = project.run(&["@code"], &[], 0);

    let branch = run.summary["result"]["branch"].as_str().unwrap();
    assert_eq!(project.git(&["rev-parse", branch]), run.summary["result"]["commit"]);
    project.paraph(&["prune", "--keep", "0", "--unmerged"]).exits(0).says(&format!("branch {branch}"));
}

#[test]
fn a_run_that_can_make_no_branch_claims_none_and_is_resumed_for_free() {
    let project = Project::new();
    let (sandbox, meeting) = with_meeting_place(&project);
    let script = format!("touch code.txt {meeting}/started; until [ -e {meeting}/go ]; do sleep 0.05; done");
    project.policy(&format!("{sandbox}{TESTS_GATE}"), &[("code", &script)]);
    let (mut command, evidence) = project.run_command(&["@code"], &[]);
    let paraph = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    assert!(wait_for(|| project.root.join("meeting/started").exists()));
    let log = fs::read_to_string(evidence.join("audit.jsonl")).unwrap();
    let started: Value = serde_json::from_str(log.lines().next().unwrap()).unwrap();
    for separator in ["/", "-"] {
        project.git(&["branch", &format!("paraph{separator}{}", started["run_id"].as_str().unwrap())]);
    }
    project.write("../meeting/go", "");

    let document: Value = serde_json::from_slice(&paraph.wait_with_output().unwrap().stdout).unwrap();

    assert_eq!((&document["status"], &document["result"]), (&json!("interrupted"), &Value::Null));
    let resumed = project.run(&[], &["--resume", evidence.to_str().unwrap()], 0);
    assert!(resumed.events("agent_called").is_empty());
}
