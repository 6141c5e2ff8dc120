//! `paraph action` against the fake GitHub, with nothing but the environment that a runner gives.

mod containers;
mod context;
mod delivery;
mod events;
mod faults;
mod ledger;
mod merge_base;
mod proposals;
mod pull_request;
mod requests;
mod stages;
mod submodules;
mod waivers;

use serde_json::{Value, json};

use crate::support::github::{ASKED, Ended, Site, post, with};
use crate::support::{Project, Run, TESTS_GATE};

const TASK: &str = ".paraph/tasks/greet.yaml";
const GREET: &str =
    "name: greet\nnodes:\n  - {id: code, agent: backend, prompt: 'Greet. {goal}', done_when: test -f greet.txt}\n";
/// It also mends `app.txt`, which the project's one test reads.
const GREETER: &str = "echo hi > greet.txt; echo one > app.txt";
const GREEN: [&str; 2] = ["paraph / tests: success", "paraph: success"];
const UNDELIVERED: [&str; 2] = ["paraph / tests: success", "paraph: neutral"];
const RED: [&str; 2] = ["paraph / tests: failure", "paraph: failure"];

/// A hosted project whose default agent is this script.
fn site(agent: &str) -> Site {
    site_with(TESTS_GATE, agent)
}

fn site_with(policy: &str, agent: &str) -> Site {
    let project = Project::new();
    project.policy(&format!("{policy}\ndefault_cli: scripted"), &[("scripted", agent)]);
    let site = Site::new(project);
    site.push_main();
    site
}

const FIXER: &str = "echo hi > greet.txt; echo one > app.txt; echo 'Staff now pay full price.'";

/// A hosted project on which `lead` may write. Its manager always plans one node, `code`, and this script does it.
fn team(agent: &str) -> Site {
    let planner =
        "echo 'name: planned'; echo 'nodes: [{id: code, agent: backend, prompt: Fix it., done_when: \"true\"}]'";
    let site = site(&format!("if [ -z \"$PARAPH_NODE\" ]; then {planner}; else {agent}; fi"));
    site.hub.state().writers = vec!["lead"];
    site
}

fn repository() -> Value {
    json!({"full_name": "acme/shop", "default_branch": "main"})
}

/// An outsider's issue.
fn issue() -> Value {
    with(post(30, "stranger", "A discount of 150 gives -50."), json!({"number": 3, "title": "Negative totals"}))
}

fn on_issue(login: &str, body: &str) -> Value {
    let comment = with(post(90, login, body), json!({"created_at": ASKED}));
    json!({"action": "created", "issue": issue(), "comment": comment, "repository": repository()})
}

/// A comment on the pull request.
fn comment(login: &str, body: &str) -> Value {
    with(on_issue(login, body), json!({"issue": {"number": 7, "pull_request": {}}}))
}

fn failed_ci(event: &Value) -> Value {
    let run = json!({
        "id": 99, "conclusion": "failure", "head_sha": head(event), "head_branch": "topic",
        "pull_requests": [event["pull_request"]],
    });
    json!({"workflow_run": run, "repository": repository()})
}

/// What paraph has written on an issue or a pull request.
fn replies(site: &Site, number: u64) -> Vec<String> {
    let is_reply = |comment: &&Value| comment["issue"] == *number.to_string() && comment["user"]["type"] == "Bot";
    site.hub
        .state()
        .comments
        .iter()
        .filter(is_reply)
        .map(|comment| comment["body"].as_str().unwrap().to_owned())
        .collect()
}

fn prompts(run: &Run) -> Vec<String> {
    run.events("agent_called").iter().map(|call| run.blob(&call["prompt"])).collect()
}

fn head(event: &Value) -> &str {
    event["pull_request"]["head"]["sha"].as_str().unwrap()
}

/// For `LINT_GATE`: a SARIF report with one finding on each of the first lines of `app.txt`.
fn findings(count: usize, message: &str) -> String {
    let result = |line| {
        let place = json!({"artifactLocation": {"uri": "app.txt"}, "region": {"startLine": line}});
        json!({"ruleId": "R1", "level": "error", "message": {"text": message}, "locations": [{"physicalLocation": place}]})
    };
    let results: Vec<Value> = (1..=count).map(result).collect();
    json!({"version": "2.1.0", "runs": [{"tool": {"driver": {"name": "lint"}}, "results": results}]}).to_string()
}

const LINT_GATE: &str = "gates:\n  lint: {command: cp findings.json lint.sarif; false, sarif: lint.sarif}\n";
