//! What an agent says and does: in the log of the run, and in `paraph show --turns`, during the run and after.

use std::process::Stdio;

use super::programs::{PROGRAMS, TOOL_CALL, project_with};
use crate::support::{Output, Project, TESTS_GATE, assert_contains, wait_for};

const SECRET: &str = "dummy-secret-value-0123456789";

fn turns(project: &Project, evidence: &str, flags: &[&str]) -> Output {
    project.paraph(&[&["show", evidence, "--turns"], flags].concat())
}

#[test]
fn every_built_in_programs_turns_are_readable_and_its_tool_calls_are_logged() {
    for cli in PROGRAMS {
        let project = project_with(cli, "success", "echo hello > hello.txt");

        let run = project.run(&[&format!("@{cli}")], &[], 0);

        let transcript = turns(&project, run.path(), &[cli]).exits(0).stdout;
        let lines: Vec<&str> = transcript.lines().map(str::trim_start).collect();
        assert_eq!(
            lines.iter().filter(|line| line.starts_with("tool ") && line.ends_with("hello.txt")).count(),
            1,
            "{transcript}"
        );
        assert!(
            cli == "aider" || lines.iter().filter(|line| **line == "said Created hello.txt.").count() == 1,
            "{transcript}"
        );
        assert!(!transcript.contains("{\"") && transcript.contains("ended it exited with 0"), "{transcript}");
        assert!(
            run.stderr
                .lines()
                .any(|line| line.contains(&format!("working {cli} ({cli}): ")) && line.ends_with("hello.txt"))
        );
        assert_contains(&run.stderr, &format!("checking {cli}: gate tests"));
    }
}

#[test]
fn turns_can_be_read_while_the_agent_runs_and_after_a_kill() {
    let project = project_with("claude", "success", &format!("printf '{TOOL_CALL}\\n' 'make slow'; sleep 60"));
    let (mut command, evidence) = project.run_command(&["@claude"], &[]);
    let mut child = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    let shown = || turns(&project, evidence.to_str().unwrap(), &["claude"]).stdout;

    let was_live = wait_for(|| shown().contains("tool Bash make slow\n     so far it is still running"));
    child.kill().unwrap();
    child.wait().unwrap();

    assert!(was_live, "{}", shown());
    assert!(wait_for(|| shown().contains("make slow\n     so far its run was killed")), "{}", shown());
    project.paraph(&["seal", evidence.to_str().unwrap(), "--signing-key", project.key.to_str().unwrap()]).exits(0);
    project.verify(&evidence, &["--allow-failed"]).exits(0);
}

#[test]
fn a_secret_that_comes_in_pieces_is_in_no_view_and_no_file() {
    let piece = r#"{"type": "message", "role": "assistant", "content": "%s"}\n"#;
    let script = format!(
        "touch a; printf '{piece}' 'It is ' $(echo $TOKEN | fold -w 8) ', see.\\n' \
         '-----BEGIN PRIVATE KEY-----\\n' 'MIIEvQIBADANBgkqhkiG9w0BAQEFAASC\\n' '-----END PRIVATE KEY-----\\n' 'pass\\n' 'word\\n'"
    );
    let mut project = project_with("gemini", "success", &script);
    project.set_env("TOKEN", SECRET);
    project.set_env("TWO_LINES", "pass\nword");
    project.policy(&format!("{TESTS_GATE}clis: {{gemini: {{secrets: [TOKEN, TWO_LINES]}}}}"), &[]);

    let run = project.run(&["@gemini"], &[], 0);

    let transcript = turns(&project, run.path(), &["gemini"]).exits(0).stdout;
    assert_contains(&transcript, "said It is ***, see.\n            ***\n            ***\n");
    for piece in ["dummy-se", "cret-val", "ue-01234", "MIIEvQ"] {
        assert!(!run.holds(piece) && !run.stderr.contains(piece), "{piece}");
    }
}

#[test]
fn a_tool_call_is_masked_before_it_is_cut_and_cannot_steer_a_runner() {
    let script =
        format!("touch a; printf '{TOOL_CALL}\\n' \"{}$TOKEN\" '\\n::error::planted \\u001b]0;title'", "x".repeat(105));
    let mut project = project_with("claude", "success", &script);
    project.set_env("TOKEN", SECRET);
    project.policy(&format!("{TESTS_GATE}clis: {{claude: {{secrets: TOKEN}}}}"), &[]);

    let run = project.run(&["@claude"], &[], 0);

    for text in [run.stderr.clone(), turns(&project, run.path(), &["claude"]).exits(0).stdout] {
        assert!(
            text.contains("x***") && text.contains("planted") && !text.contains("dummy-") && !text.contains('\x1b'),
            "{text}"
        );
        assert!(text.lines().all(|line| !line.trim_start().starts_with("::")), "{text}");
    }
}

#[test]
fn every_attempt_and_its_review_are_shown_unless_one_is_chosen() {
    let project = Project::new();
    let scripts = [
        ("code", "echo try $PARAPH_ATTEMPT | tee a"),
        ("critic", "grep -q 2 a && echo 'VERDICT: approve' || echo Again."),
    ];
    project.policy(&format!("{TESTS_GATE}review: {{cli: critic}}"), &scripts);

    let run = project.run(&["@code", "id: plain, command: 'true'"], &[], 0);

    let all = turns(&project, run.path(), &["code"]).exits(0).stdout;
    let said: Vec<&str> = all.lines().filter_map(|line| line.trim_start().strip_prefix("said ")).collect();
    assert_eq!(said, ["try 1", "Again.", "try 2", "VERDICT: approve"]);
    assert_contains(&all, "reviewing code (critic), attempt 2");
    assert_contains(&run.stderr, "reviewing code (critic)");
    assert!(!turns(&project, run.path(), &["code", "--attempt", "2"]).exits(0).says("try 2").stdout.contains("try 1"));
    turns(&project, run.path(), &["plain"]).exits(2).says("no such call of an agent");
    turns(&project, run.path(), &["cod"]).exits(2).says("did you mean `code`?");
}

#[test]
fn a_program_that_never_stops_printing_still_ends_on_time_with_bounded_turns() {
    let project = Project::new();
    project.policy(TESTS_GATE, &[("code", "yes $(printf %01000d 0)")]);

    let run = project.run(&["@code, timeout_seconds: 2, max_attempts: 1"], &[], 1);

    run.assert_fates(&[("code", "timeout")]);
    assert!(run.blob(&run.summary["agents"][0]["turns"]).len() < 3 << 20);
}
