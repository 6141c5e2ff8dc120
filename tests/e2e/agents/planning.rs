//! Roles, and a goal that becomes a manifest.

use crate::support::{Output, Project, TESTS_GATE, assert_contains};

const PLAN: &str =
    "name: greet\nnodes:\n  - {id: code, agent: backend, cli: code, prompt: Greet., done_when: test -f greet.txt}";

fn project_with_manager(script: &str) -> Project {
    let project = Project::new();
    let scripts = [("manager", script), ("code", "echo hi > greet.txt")];
    project.policy(&format!("{TESTS_GATE}roles: {{manager: {{cli: manager}}}}"), &scripts);
    project
}

#[test]
fn a_goal_is_planned_once_and_the_managers_edits_are_dropped() {
    let project = project_with_manager(&format!(
        "grep -q 'Add a greeting' && touch stray && echo 'My plan:\n```yaml\n{PLAN}\n```\nGood luck.'"
    ));

    let run = project.run(&[], &["--goal", "Add a greeting"], 0);

    assert_eq!(project.landed(&run), ["greet.txt"]);
    let purposes: Vec<_> = run.events("agent_called").iter().map(|call| call["purpose"].clone()).collect();
    assert_eq!(purposes, ["plan", "work"]);
}

#[test]
fn a_faulty_plan_gets_one_repair_try_with_its_faults() {
    let first = "nodes: [{id: code, agent: backend, cli: code, prompt: Greet.}]\nname: greet";
    let project = project_with_manager(&format!(
        "if grep -q 'makes a change, so it needs'; then echo '{PLAN}'; else echo '{first}'; fi"
    ));

    let run = project.run(&[], &["--goal", "Add a greeting"], 0);

    assert_eq!(run.events("agent_called").len(), 3);
}

#[test]
fn a_manager_may_not_run_commands_or_excuse_failures() {
    let cases = [
        ("name: x\nnodes: [{id: a, command: env}]", "only agent nodes are allowed"),
        ("name: x\nnodes: [{id: a, agent: analyst, prompt: p, allow_failure: true}]", "not allowed"),
        ("I cannot help with that.", "no valid manifest in two tries"),
    ];
    for (answer, cause) in cases {
        let project = project_with_manager(&format!("echo '{answer}'"));
        let (mut command, evidence) = project.run_command(&[], &["--goal", "Anything"]);

        let document = Output::of(&mut command).exits(2).says(cause).json();

        // Nothing ran but the manager, whose two calls have a receipt.
        assert_eq!(document["agents"].as_array().unwrap().len(), 2);
        assert_eq!((&document["nodes"][0]["id"], &document["status"]), (&"plan".into(), &"failed".into()));
        project.verify(&evidence, &["--allow-failed"]).exits(0);
    }
}

#[test]
fn a_plan_can_be_saved_for_review_and_run_later() {
    let project = project_with_manager(&format!("echo '{PLAN}'"));
    project.paraph(&["trust"]).exits(0);

    project.paraph(&["plan", "--goal", "Add a greeting", "--output", "../saved.yaml"]).exits(0);

    assert_eq!(project.landed(&project.run(&[], &["../saved.yaml"], 0)), ["greet.txt"]);
}

#[test]
fn a_role_brings_its_program_its_model_and_the_policys_words() {
    let project = Project::new();
    let roles = "roles: {QA: {cli: echo, model: small, effort: low, prompt: Prefer tables.}}";
    project.policy(roles, &[("echo", "cat; echo $PARAPH_MODEL $PARAPH_EFFORT")]);

    let output =
        project.run(&["id: look, agent: qa, prompt: Check the parser., produces: report"], &[], 0).output("look");

    for part in ["Write tests that fail", "Prefer tables.", "Check the parser.", "small low"] {
        assert_contains(&output, part);
    }
}
