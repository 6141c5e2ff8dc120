//! The repository's instructions, skills and deny lists, which come from the policy's commit.

use std::os::unix::fs::{PermissionsExt, symlink};

use super::programs::project_with;
use crate::support::{Project, Run, TESTS_GATE, assert_contains};

const FROM_MAIN: [&str; 2] = ["--policy-ref", "main"];

fn start_topic(project: &Project, files: &[(&str, &str)]) {
    project.git(&["checkout", "-q", "-b", "topic"]);
    project.commit(files);
}

fn stream(run: &Run, name: &str) -> String {
    run.blob(&run.events("agent_called")[0][name])
}

#[test]
fn claude_gets_the_bases_files_in_its_home_and_its_deny_list_as_arguments() {
    let script = "touch a; printf '<%s>' \"$@\" >&2; ~/.claude/skills/money/run.sh >&2; ls ~/.claude/skills >&2";
    let project = project_with("claude", "success", script);
    let runner = project.write("skills/money/run.sh", "#!/bin/sh\necho base-script\n");
    std::fs::set_permissions(runner, PermissionsExt::from_mode(0o755)).unwrap();
    let settings = "\u{feff}{\r\n// ours\r\n\"permissions\": {\"deny\": [\"Bash(git push:*)\"], \"ask\": [\"Bash(rm:*)\"]}, \"hooks\": {}}";
    project.write(".claude/settings.json", settings);
    symlink("../skills", project.repo.join(".claude/skills")).unwrap();
    symlink("..", project.repo.join("skills/loop")).unwrap();
    project.policy(&format!("{TESTS_GATE}clis: {{claude: {{deny: WebFetch, args: [--max-turns, 9]}}}}"), &[]);
    start_topic(
        &project,
        &[("skills/money/run.sh", "echo head-script"), ("skills/new/SKILL.md", ""), (".claude/settings.json", "{}")],
    );

    let run =
        project.run(&["@claude", "id: second, agent: analyst, prompt: Look., depends_on: [claude]"], &FROM_MAIN, 0);

    let seen = stream(&run, "stderr");
    assert_contains(
        &seen,
        "<--disallowedTools=WebFetch><--disallowedTools=Bash(git push:*)><--disallowedTools=Bash(rm:*)>",
    );
    assert_contains(&seen, "<--max-turns><9>base-script\nloop\nmoney\n");
    assert_eq!(run.stderr.matches("`claude` goes without `hooks` in .claude/settings.json").count(), 1);
    assert_contains(&run.stderr, "agents are guided by .claude/skills as the policy's commit has it");
}

#[test]
fn a_deny_list_that_cannot_be_read_stops_the_run() {
    for settings in ["{\"permissions\": {\"deny\": [\"Bash\"]", "{\"permissions\": {\"deny\": \"Bash\"}}"] {
        let project = project_with("claude", "success", "");
        project.commit(&[(".claude/settings.json", settings)]);
        project.refuses(&["@claude"], &[], "cannot tell which tools .claude/settings.json forbids");
    }
}

#[test]
fn nested_and_imported_instructions_are_quoted_until_the_prompt_has_no_room() {
    let project = project_with("claude", "success", "touch a; cat $TMPDIR/instructions/web/app/CLAUDE.md >&2");
    project.commit(&[
        ("CLAUDE.md", "See @docs/style.md. Ask @nobody. @CLAUDE.md\n"),
        ("docs/style.md", "base-style, and @../app.txt\n"),
        ("shop/AGENTS.md", "base-shop\n"),
        ("web/app/CLAUDE.md", &"base-long ".repeat(3000)),
    ]);
    start_topic(
        &project,
        &[("docs/style.md", "head-style"), ("shop/AGENTS.md", "head-shop"), ("new/CLAUDE.md", "head-new")],
    );

    let run = project.run(&["@claude"], &FROM_MAIN, 0);

    let prompt = stream(&run, "prompt");
    let parts = [
        "See docs/style.md. Ask @nobody. CLAUDE.md",
        "base-style",
        "from app.txt",
        "instructions for shop/, from shop/AGENTS.md\n\n```\nbase-shop",
        "- web/app/: $TMPDIR/instructions/web/app/CLAUDE.md",
    ];
    for part in parts {
        assert_contains(&prompt, part);
    }
    assert!(!prompt.contains("head-") && !prompt.contains("base-long"));
    assert_contains(&stream(&run, "stderr"), "base-long");
}

#[test]
fn a_program_that_reads_its_worktree_finds_the_base_there_and_the_head_comes_back() {
    let project = project_with("codex", "success", "touch a; cat AGENTS.md */AGENTS.md .agents/skills/*/* >&2");
    project.commit(&[
        ("AGENTS.md", "base-root\n"),
        ("gone/AGENTS.md", "base-gone\n"),
        (".agents/skills/a/SKILL.md", "base-skill\n"),
    ]);
    project.git(&["checkout", "-q", "-b", "topic"]);
    project.git(&["rm", "-qr", "AGENTS.md", "gone", ".agents"]);
    project.write(".agents/README", "");
    symlink("elsewhere/rules.txt", project.repo.join("AGENTS.md")).unwrap();
    symlink("../elsewhere", project.repo.join(".agents/skills")).unwrap();
    project.commit(&[
        ("elsewhere/rules.txt", "head-root\n"),
        ("elsewhere/b/SKILL.md", "head-skill\n"),
        ("new/AGENTS.md", "head-new\n"),
    ]);

    let run = project.run(&["@codex"], &FROM_MAIN, 0);

    assert_eq!(stream(&run, "stderr"), "base-root\nbase-gone\nbase-skill\n");
    assert_eq!(project.landed(&run), ["a"]);
}

#[test]
fn an_edit_to_the_bases_version_is_made_to_the_heads() {
    let project = project_with("codex", "success", "sed -i s/four/FOUR/ AGENTS.md");
    project.commit(&[("AGENTS.md", "one\ntwo\nthree\nfour\n")]);
    start_topic(&project, &[("AGENTS.md", "ONE\ntwo\nthree\nfour\n")]);

    let run = project.run(&["@codex"], &FROM_MAIN, 0);

    assert_eq!(project.result_file(&run, "AGENTS.md"), "ONE\ntwo\nthree\nFOUR");
}

#[test]
fn one_agents_change_does_not_instruct_the_next() {
    let project = project_with("codex", "success", "touch a; cat AGENTS.md >&2");
    project.commit(&[("AGENTS.md", "ours\n")]);
    project.policy(TESTS_GATE, &[("first", "echo theirs > AGENTS.md")]);

    let run = project.run(&["@first", "@codex, depends_on: [first]"], &[], 0);
    let follow_up =
        project.run(&[], &["--after", run.path(), "--agent", "analyst", "--cli", "codex", "--goal", "Look."], 0);

    assert_eq!(run.blob(&run.events("agent_called")[1]["stderr"]), "ours\n");
    assert_eq!(stream(&follow_up, "stderr"), "ours\n");
    assert_eq!(project.result_file(&run, "AGENTS.md"), "theirs");
}

#[test]
fn guidance_is_known_in_any_directory_and_near_the_project_in_any_letter_case() {
    let files = [
        "agents.md",
        ".github/Copilot-Instructions.md",
        "sub/CONTEXT.md",
        "sub/.claude/skills/a/SKILL.md",
        ".qwen/rules/a.md",
    ];
    let project =
        project_with("codex", "success", &format!("touch a; cat {} docs/agents.md >&2 2>/dev/null", files.join(" ")));
    start_topic(&project, &[&files.map(|file| (file, "head\n"))[..], &[("docs/agents.md", "a document\n")]].concat());

    let run = project.run(&["@codex"], &FROM_MAIN, 0);

    assert_eq!(stream(&run, "stderr"), "a document\n");
    assert_eq!(project.landed(&run), ["a"]);
}
