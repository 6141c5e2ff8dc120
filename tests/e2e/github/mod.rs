//! `paraph action` against the fake GitHub, with nothing but the environment that a runner gives.

mod containers;
mod delivery;
mod events;
mod faults;
mod merge_base;
mod pull_request;
mod stages;
mod submodules;
mod waivers;

use serde_json::Value;

use crate::support::github::Site;
use crate::support::{Project, TESTS_GATE};

const TASK: &str = ".paraph/tasks/greet.yaml";
const GREET: &str =
    "name: greet\nnodes:\n  - {id: code, agent: backend, prompt: 'Greet. {goal}', done_when: test -f greet.txt}\n";
/// It also mends `app.txt`, which the project's one test reads.
const GREETER: &str = "echo hi > greet.txt; echo one > app.txt";
const GREEN: [&str; 2] = ["paraph / tests: success", "paraph: success"];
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

fn comment(login: &str, body: &str) -> Value {
    serde_json::json!({
        "action": "created", "issue": {"number": 7, "pull_request": {}}, "repository": {"default_branch": "main"},
        "comment": {"body": body, "user": {"login": login, "type": "User"}},
    })
}

fn head(event: &Value) -> &str {
    event["pull_request"]["head"]["sha"].as_str().unwrap()
}

/// For `LINT_GATE`: a SARIF report with one finding on each of the first lines of `app.txt`.
fn findings(count: usize, message: &str) -> String {
    let result = |line| {
        let place = serde_json::json!({"artifactLocation": {"uri": "app.txt"}, "region": {"startLine": line}});
        serde_json::json!({"ruleId": "R1", "level": "error", "message": {"text": message}, "locations": [{"physicalLocation": place}]})
    };
    let results: Vec<Value> = (1..=count).map(result).collect();
    serde_json::json!({"version": "2.1.0", "runs": [{"tool": {"driver": {"name": "lint"}}, "results": results}]})
        .to_string()
}

const LINT_GATE: &str = "gates:\n  lint: {command: cp findings.json lint.sarif; false, sarif: lint.sarif}\n";
