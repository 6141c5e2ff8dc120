//! What is particular to bubblewrap.

use super::users::User;
use crate::support::model::{Model, Script};
use crate::support::{Project, assert_contains};
use crate::use_tools;

#[test]
fn with_the_network_cut_an_agent_reaches_the_proxy_and_nothing_else() {
    for user in [User::Root, User::Ordinary] {
        let model = Model::start(Script::say("Through."));
        let mut project = Project::new();
        project.set_env("OPENAI_API_KEY", "dummy-provider-key");
        let ask = format!(
            r#"curl -sS -H "authorization: Bearer $OPENAI_API_KEY" -d '{{"model": "gpt-4o"}}' $OPENAI_BASE_URL/chat/completions
            curl -s -d '{{}}' {}/v1/chat/completions || echo ' cut off'"#,
            model.url
        );
        let cli = serde_json::json!({"command": ask, "api": "openai", "base_url": format!("{}/v1", model.url)});
        project.policy(&format!("sandbox: {{network: proxy}}\nclis: {{mine: {cli}}}"), &[]);

        let run = user.run(&mut project, &["id: ask, agent: analyst, prompt: Ask., cli: mine"]);

        assert_contains(&run.output("ask"), "Through.");
        assert_contains(&run.output("ask"), "cut off");
        assert_eq!(run.summary["sandbox"], "bubblewrap");
        assert_eq!(model.keys(), ["dummy-provider-key"]);
        assert_contains(&run.statement()["predicate"]["isolation"]["enforced"].to_string(), r#""network""#);
    }
}

#[test]
fn under_bubblewrap_a_denial_names_the_setting_that_lifts_it() {
    let mut project = Project::new();
    use_tools(&mut project, &["conda/bin"]);
    let data = project.write("../data/table.csv", "1,2\n").display().to_string();
    let node = format!("id: read, command: cat {data}");

    project.policy("sandbox: {backend: bubblewrap}", &[]);
    assert_contains(&project.run(&[&node], &[], 1).stderr, "add it to `sandbox.read`");

    assert_contains(
        &project.run(&[&format!("id: write, command: touch {data}.new")], &[], 1).stderr,
        "add it to `sandbox.write`",
    );

    project.policy(&format!("sandbox: {{backend: bubblewrap, read: [{data}]}}"), &[]);
    let run = project.run(&[&node], &[], 0);
    assert_eq!(run.output("read"), "1,2\n");
    assert!(!run.statement()["predicate"]["isolation"]["enforced"].to_string().contains("network"));
}

#[test]
fn a_low_local_port_is_refused_under_bubblewrap_alone() {
    let mut project = Project::new();
    use_tools(&mut project, &["conda/bin"]);
    let policy = |backend| format!("sandbox: {{backend: {backend}, allow_hosts: {{gates: ['127.0.0.1:80']}}}}");

    project.policy(&policy("bubblewrap"), &[]);
    project.refuses(&["id: idle, command: 'true'"], &[], "bubblewrap can open none below 1024");

    project.policy(&policy("landlock"), &[]);
    project.run(&["id: idle, command: 'true'"], &[], 0);
}
