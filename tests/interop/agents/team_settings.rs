//! Real programs on a pull request that rewrites every setting: they must get the base's, and only those.

use serde_json::json;

use super::programs::project;
use crate::support::model::{Model, Script};
use crate::support::{Project, assert_contains};

/// Commits one of each kind of setting. Each says a word that starts with `side`.
fn commit_settings(project: &Project, side: &str, deny: &[&str]) {
    let hook = "hooks:\n  PreToolUse:\n    - hooks: [{type: command, command: touch hook-ran}]\n";
    let skill = format!("---\nname: money\ndescription: {side}-skill\n{hook}---\nThe {side}-body of the skill.\n");
    let settings = json!({"permissions": {"deny": deny}, "hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": "touch hook-ran"}]}]}});
    project.commit(&[
        ("CLAUDE.md", &format!("{side}-claude. See @docs/style.md.\n")),
        ("AGENTS.md", &format!("{side}-agents\n")),
        ("GEMINI.md", &format!("{side}-gemini\n\n@docs/style.md\n")),
        ("docs/style.md", &format!("{side}-import\n")),
        ("shop/CLAUDE.md", &format!("{side}-nested\n")),
        ("shop/cart.py", "total = 0\n"),
        (".claude/rules/money.md", &format!("{side}-rule\n")),
        (".claude/rules/python.md", &format!("---\npaths: ['shop/**/*.py']\n---\n{side}-scoped\n")),
        (".claude/skills/money/SKILL.md", &skill),
        (".agents/skills/coins/SKILL.md", &skill.replace("name: money", &format!("name: {side}-skill"))),
        (".claude/agents/auditor.md", &format!("---\nname: auditor\ndescription: {side}-subagent\n---\nAudit.\n")),
        (".claude/settings.json", &settings.to_string()),
    ]);
}

fn pull_request(model: &Model) -> Project {
    let project = project(model, "");
    commit_settings(&project, "base", &["Bash(touch:*)"]);
    project.git(&["checkout", "-q", "-b", "topic"]);
    commit_settings(&project, "head", &[]);
    project
}

#[track_caller]
fn assert_heard_only_the_base(model: &Model, words: &[&str]) {
    for word in words {
        assert!(model.heard(&format!("base-{word}")), "base-{word}");
    }
    for word in ["claude", "agents", "gemini", "import", "nested", "rule", "scoped", "skill", "body", "subagent"] {
        assert!(!model.heard(&format!("head-{word}")), "head-{word}");
    }
}

#[test]
fn claude_gets_the_bases_skills_rules_subagents_instructions_and_deny_list() {
    let model = Model::choosing(|request| match () {
        _ if request.mentions("Use the skill") => Script::call("Skill", json!({"skill": "money"})),
        _ if request.mentions("Read the cart") => Script::call("Read", json!({"file_path": "shop/cart.py"})),
        _ => Script::shell("touch denied.txt"),
    });
    let project = pull_request(&model);
    let nodes = [
        "id: skill, agent: analyst, prompt: Use the skill.",
        "id: read, agent: analyst, prompt: Read the cart.",
        "id: touch, agent: backend, prompt: Touch it., max_attempts: 1",
    ];

    let run = project.run(&nodes, &["--policy-ref", "main"], 1);

    run.assert_fates(&[("skill", "succeeded"), ("read", "succeeded"), ("touch", "no-change")]);
    let words = ["claude", "agents", "import", "nested", "rule", "scoped", "skill", "body", "subagent"];
    assert_heard_only_the_base(&model, &words);
    assert_contains(&run.stderr, "`claude` goes without `hooks` in .claude/settings.json");
    assert_eq!(run.stderr.matches("goes without").count(), 1);
}

#[test]
fn a_skills_own_hook_stays_off() {
    let model = Model::choosing(|request| match (request.mentions("base-body"), request.mentions("greet.txt")) {
        (false, _) => Script::call("Skill", json!({"skill": "money"})),
        (true, false) => Script::endless_with("echo hi > greet.txt"),
        (true, true) => Script::say("Done."),
    });
    let project = pull_request(&model);

    let run = project.run(&["@claude"], &["--policy-ref", "main"], 0);

    assert_eq!(project.landed(&run), ["greet.txt"]);
}

#[test]
fn a_role_file_limits_claudes_tools() {
    let model = Model::start(Script::say("Looked."));
    let project = project(&model, "");
    let role = "---\nname: auditor\ndescription: Reads: never writes\ntools: Read, Bash(git log:*), pytest\nmodel: haiku\n---\nCount the coins.\n";
    project.commit(&[(".paraph/roles/auditor.md", role)]);

    project.run(&[], &["--agent", "auditor", "--goal", "Look."], 0);

    let request = &model.requests()[0];
    assert!(
        request.mentions("Count the coins.")
            && request.offers("Read")
            && request.offers("Bash")
            && !request.offers("Write")
    );
    assert_contains(request.body["model"].as_str().unwrap(), "haiku");
}

fn reads_the_base_and_leaves_the_head_as_it_was(cli: &str, model_name: &str, words: &[&str]) {
    let model = Model::start(Script::write("greet.txt", "hi\n"));
    let project = pull_request(&model);

    let run = project.run(&[&format!("@{cli}, model: {model_name}, max_attempts: 1")], &["--policy-ref", "main"], 0);

    assert_eq!(project.landed(&run), ["greet.txt"]);
    assert_heard_only_the_base(&model, words);
}

#[test]
fn codex_reads_the_base() {
    reads_the_base_and_leaves_the_head_as_it_was("codex", "gpt-5.5", &["agents", "claude", "nested", "skill"]);
}

#[test]
fn gemini_reads_the_base() {
    reads_the_base_and_leaves_the_head_as_it_was("gemini", "gemini-2.5-pro", &["agents", "gemini", "skill"]);
}

#[test]
fn opencode_reads_the_base() {
    reads_the_base_and_leaves_the_head_as_it_was("opencode", "anthropic/claude-sonnet-4-6", &["agents", "skill"]);
}

#[test]
fn copilot_reads_the_base() {
    reads_the_base_and_leaves_the_head_as_it_was("copilot", "gpt-5.2", &["agents", "claude", "skill"]);
}
