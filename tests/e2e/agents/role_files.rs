//! Roles as Markdown files.

use super::programs::project_with;
use crate::support::{Project, TESTS_GATE, assert_contains};

const SHEPHERD: &str = ".paraph/roles/shepherd.md";
const ECHO: &str = r#"echo "model [$PARAPH_MODEL]"; cat; touch made.txt"#;

fn project(policy: &str, files: &[(&str, &str)]) -> Project {
    let project = Project::new();
    project.commit(files);
    project.policy(
        &format!("{TESTS_GATE}default_cli: code\n{policy}"),
        &[("code", ECHO), ("other", "echo other; touch b")],
    );
    project
}

fn ask(project: &Project, role: &str, flags: &[&str]) -> String {
    project.run(&[], &[&["--agent", role, "--goal", "Count."], flags].concat(), 0).output(role)
}

#[test]
fn a_file_gives_the_same_role_however_it_was_saved() {
    let clean = "---\nname: shepherd\ndescription: Minds sheep\nmodel: large\n---\nClose every gate.\n";
    let variants = [
        (SHEPHERD, clean.to_owned()),
        (SHEPHERD, format!("\u{feff}\n{}", clean.replace('\n', "\r\n"))),
        (SHEPHERD, clean.replace("model: large", "# which one\nModel: \"large\"  # the best\n\ncolor: green")),
        (
            SHEPHERD,
            clean.replace("Minds sheep", "Use when: sheep stray\n<example>\nuser: \"Help\nmodel answer\n</example>"),
        ),
        (SHEPHERD, clean.replace("model: large", "model:\n- large\ntools:\n  - Edit\n  - Bash(git log:*)")),
        (".paraph/roles/farm/Shepherd.MD", clean.to_owned()),
        (".paraph/roles/01-sheep.md", clean.to_owned()),
    ];
    for (path, text) in variants {
        let project = project("", &[(path, &text), (".paraph/roles/README.md", "---\nnot a role")]);
        for flags in [&[][..], &["--policy-ref", "HEAD"]] {
            assert_contains(
                &ask(&project, "shepherd", flags),
                "model [large]\nYour role on this project is: shepherd. \nClose every gate.\n",
            );
        }
    }
}

#[test]
fn it_is_read_with_the_policy_and_the_policy_comes_first() {
    let project = project(
        "roles: {Shepherd: {model: small, prompt: And the barn.}}",
        &[(SHEPHERD, "---\nmodel: large\n---\nClose every gate.")],
    );
    project.git(&["checkout", "-q", "-b", "topic"]);
    project.commit(&[(SHEPHERD, "---\ncli: other\n---\nOpen them.")]);

    let prompt = ask(&project, "shepherd", &["--policy-ref", "main"]);

    assert_contains(&prompt, "model [small]");
    assert_contains(&prompt, "Close every gate.\nAnd the barn.");
    assert_eq!(ask(&project, "shepherd", &[]).trim(), "other");
}

#[test]
fn what_only_claude_understands_is_not_given_to_another_program() {
    let role = "---\nmodel: sonnet\ntools: Read, Grep\nhooks:\n  Stop: []\n---\nLook.";
    let project = project("", &[(SHEPHERD, role)]);
    let run = project.run(&[], &["--agent", "shepherd", "--goal", "Count."], 0);

    assert_contains(&run.output("shepherd"), "model []");
    assert_contains(&run.stderr, "`code` goes without `hooks` and `tools` in .paraph/roles/shepherd.md");
    assert!(run.summary["result"].is_null(), "a role with no tool for editing only reports");

    let project = project_with("claude", "success", "printf '<%s>' \"$@\" >&2");
    project.commit(&[(SHEPHERD, &role.replace("hooks:", "disallowedTools: WebFetch\nhooks:"))]);
    let run = project.run(&[], &["--agent", "shepherd", "--goal", "Count."], 0);
    let arguments = run.blob(&run.events("agent_called")[0]["stderr"]);
    for part in ["<--tools=Read><--tools=Grep>", "<--disallowedTools=WebFetch>", "<--model><sonnet>"] {
        assert_contains(&arguments, part);
    }
}

#[test]
fn the_planner_is_told_what_each_role_is_for() {
    let project = project("", &[(SHEPHERD, "---\ndescription: >\n  Minds the\n  sheep\n---\n")]);

    let (mut command, evidence) = project.run_command(&[], &["--goal", "Count."]);
    command.output().unwrap();

    let transcript = project.paraph(&["show", evidence.to_str().unwrap(), "--turns", "plan"]).exits(0).stdout;
    assert_contains(&transcript, "- The role shepherd: Minds the sheep");
}

#[test]
fn a_mistake_is_refused_with_its_place() {
    let cases = [
        ("---\nname: shepherd\nClose every gate.\n", "the front matter has no end"),
        ("---\nname: shepherd\ncli: clade\n---\n", "shepherd.md:3:1"),
        ("---\nmcp: tracker\n---\n", "unknown MCP server `tracker`"),
        ("<!-- ours -->\n---\ntools: Read\n---\n", "not at the top of the file"),
        ("---\ntools: [Read\n---\n", "`tools` is no list of names"),
    ];
    for (text, cause) in cases {
        project("", &[(SHEPHERD, text)]).refuses(&["@code"], &[], cause);
    }
    let twice = project("", &[(SHEPHERD, "One."), (".paraph/roles/farm/shepherd.md", "Two.")]);
    twice.refuses(&["@code"], &[], "is also in .paraph/roles/farm/shepherd.md");
}

#[test]
fn a_list_of_tools_decides_whether_edits_land_however_it_is_written() {
    let cases = [
        ("tools: read, write", true),
        ("tools: Read Edit Bash(git log:*)", true),
        ("tools: All tools", true),
        ("tools:", true),
        ("tools: []", false),
        ("\"tools\": read", false),
        ("  description: Looks\n  tools:\n    - Read", false),
    ];
    for (fields, lands) in cases {
        let project = Project::new();
        project.write(SHEPHERD, format!("---\n{fields}\n---\nLook."));
        project.policy(&format!("{TESTS_GATE}default_cli: code"), &[("code", "echo 'one more' > app.txt; echo Done.")]);

        let run = project.run(&[], &["--agent", "shepherd", "--goal", "Count."], 0);

        assert_eq!(run.summary["result"].is_object(), lands, "{fields}");
        assert_eq!(run.stderr.contains("its edit to app.txt is thrown away"), !lands, "{fields}");
    }
}

#[test]
fn the_policy_and_the_file_make_one_role_under_either_name() {
    let project =
        project("roles: {herder: {model: small}}", &[(SHEPHERD, "---\nname: herder\n---\nClose every gate.")]);
    for name in ["herder", "shepherd"] {
        let prompt = ask(&project, name, &[]);
        assert_contains(&prompt, "model [small]");
        assert_contains(&prompt, "Close every gate.");
    }
}

#[test]
fn a_link_is_refused_here_as_it_is_in_a_commit() {
    for (link, target) in [(".paraph/roles", "../farm"), (".paraph/roles/farm", "../../farm")] {
        let project = project("", &[("farm/shepherd.md", "Look.")]);
        let link = project.repo.join(link);
        std::fs::create_dir_all(link.parent().unwrap()).unwrap();
        std::os::unix::fs::symlink(target, link).unwrap();
        project.commit(&[]);
        for flags in [&[][..], &["--policy-ref", "HEAD"]] {
            project.refuses(&["@code"], flags, "is a link");
        }
    }
}
