//! MCP servers, played by shell scripts: who gets them, where they run, and what happens when they do not start.

use serde_json::json;

use crate::support::model::{Model, Script};
use crate::support::{Project, TESTS_GATE, assert_contains};

const TOKEN: &str = "dummy-it's-$ecret-0123";
/// It answers `initialize`, and then any line with what it can see.
const SERVER: &str = r#"read -r request
echo '{"jsonrpc":"2.0","id":"initialize","result":{"serverInfo":{"name":"Tracker","version":"2.0"}}}'
while read -r path; do echo "token $TRACKER_TOKEN of ${#TRACKER_TOKEN}"; cat "$path" 2>/dev/null || echo unreadable; done"#;

fn project(server: &str, agents: &[(&str, &str)]) -> Project {
    let mut project = Project::new();
    project.set_env("TRACKER_TOKEN", TOKEN);
    project.policy(&format!("{TESTS_GATE}mcp: {{tracker: {server}}}\nroles: {{backend: {{mcp: tracker}}}}"), agents);
    project
}

#[test]
fn a_server_goes_to_its_role_alone_with_its_secret_in_the_sandbox_and_into_the_receipt() {
    let outside = tempfile::NamedTempFile::new().unwrap();
    let agent = format!(
        r#"test -z "$TRACKER_TOKEN" && printf 'hello\n{}\n' | "$(sed 's/.*"command":"\([^"]*\)".*/\1/' "$PARAPH_MCP_CONFIG")"; touch a"#,
        outside.path().display()
    );
    let server = json!({"command": SERVER, "secrets": "TRACKER_TOKEN"}).to_string();
    let project = project(&server, &[("code", &agent), ("other", r#"echo "[$PARAPH_MCP_CONFIG]""#)]);
    let looped = r#"@code, loop: {until: 'test -z "$(ls $TMPDIR/mcp)"', max_iterations: 1}"#;

    let run = project.run(&[looped, "id: other, agent: analyst, cli: other, prompt: Look."], &[], 0);

    assert_contains(&run.output("code"), &format!("token *** of {}\nunreadable", TOKEN.len()));
    assert_eq!(run.output("other").trim(), "[]");
    let agents = run.statement()["predicate"]["agents"].clone();
    let servers_of =
        |node: &str| agents.as_array().unwrap().iter().find(|call| call["node"] == node).unwrap()["mcp"].clone();
    assert_eq!(servers_of("code"), json!([{"name": "tracker", "title": "Tracker", "version": "2.0"}]));
    assert!(servers_of("other").is_null() && !run.holds(TOKEN));
}

#[test]
fn a_server_that_does_not_start_fails_its_node_before_any_agent_runs() {
    let not_mcp = Model::start(Script::say(""));
    let refusal = r#"read -r line; echo '{"id":"initialize","error":{"code":1,"message":"no licence"}}'"#;
    let cases = [
        (json!({"command": "no-such-server --stdio"}), "it exited with 127", "no-such-server"),
        (json!({"command": "echo Starting up; sleep 60"}), "it gave no answer", "Starting up"),
        (json!({"command": refusal}), "no licence", "check `mcp.tracker`"),
        (json!({"url": format!("{}/mcp", not_mcp.url), "secrets": "TRACKER_TOKEN"}), "404", "check `mcp.tracker`"),
    ];
    for (server, message, shown) in cases {
        let run = project(&server.to_string(), &[("code", "touch a")]).run(&["@code, timeout_seconds: 3"], &[], 1);

        run.assert_fates(&[("code", "could-not-run")]);
        assert_contains(run.node("code")["message"].as_str().unwrap(), message);
        assert_contains(&run.stderr, shown);
        assert_eq!((&run.summary["agents"], &run.node("code")["attempts"]), (&json!([]), &json!(1)));
    }
    assert_eq!(not_mcp.keys(), [TOKEN]);
}

#[test]
fn what_a_server_writes_by_starting_does_not_land_as_the_agents_work() {
    let server = json!({"command": format!("echo up > server.log; {SERVER}")}).to_string();
    let project = project(&server, &[("code", "touch a")]);
    let run = project.run(&["@code"], &[], 1);
    run.assert_fates(&[("code", "could-not-run")]);
    assert_contains(&run.stderr, "writes server.log when it starts");

    project.commit(&[(".gitignore", "report.xml\nserver.log\n")]);
    assert_eq!(project.landed(&project.run(&["@code"], &[], 0)), ["a"]);
}

#[test]
fn mistakes_in_the_settings_are_refused_with_their_cause() {
    let cases = [
        ("mcp: {a: {}}", "exactly one of `command` and `url`"),
        ("mcp: {a: {command: x, url: 'http://127.0.0.1:1'}}", "exactly one of"),
        ("mcp: {a b: {command: x}}", "not a valid name"),
        ("mcp: {a: {command: x, secrets: PARAPH_SIGNING_KEY}}", "cannot be given to a child"),
        ("mcp: {a: {url: 'http://127.0.0.1:1', secrets: [A, B]}}", "one secret"),
        ("mcp: {a: {url: 'http://127.0.0.1:1'}}\nsandbox: {network: proxy}", "no agent can reach"),
        ("mcp: {tracker: {command: x}}\nroles: {qa: {mcp: traker}}", "did you mean `tracker`?"),
        ("review: {mcp: tracker}", "describe it under `mcp`"),
        ("clis: {claude: {args: --max-turns 5}}", "write a list"),
        ("clis: {claude: {protocol: acp}}", "only for a `command`"),
        ("clis: {mine: {command: x, deny: Bash}}", "cannot keep a plain `command`"),
    ];
    let project = Project::new();
    for (policy, cause) in cases {
        project.policy(policy, &[]);
        project.refuses(&["id: a, command: 'true'"], &[], cause);
    }
}

#[test]
fn a_program_that_cannot_be_held_to_the_policy_is_refused() {
    for (cli, policy, cause) in [
        ("codex", "clis: {codex: {deny: shell}}", "`codex` cannot be kept from using `shell`"),
        ("codex", "mcp: {a: {command: x}}\nclis: {codex: {deny: 'mcp__a__*'}}", "a whole server"),
        ("codex", "clis: {codex: {command: x, protocol: acp, deny: 'Bash(git push:*)'}}", "the start of its title"),
        ("aider", "mcp: {a: {command: x}}\nroles: {backend: {mcp: a}}", "`aider` cannot use MCP servers"),
    ] {
        let project = super::programs::project_with(cli, "success", "");
        project.policy(policy, &[]);
        project.refuses(&[&format!("@{cli}")], &[], cause);
    }
}
