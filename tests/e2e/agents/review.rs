//! A second model's review, the choice among candidates, and escalation.

use serde_json::json;

use crate::support::{Project, TESTS_GATE, assert_contains};

fn reviewed(code: &str, critic: &str) -> Project {
    let project = Project::new();
    project.policy(&format!("{TESTS_GATE}review: {{cli: critic}}"), &[("code", code), ("critic", critic)]);
    project
}

#[test]
fn a_reviewers_comments_feed_the_retry_and_point_at_lines() {
    let project = reviewed(
        "if grep -q 'say please'; then echo please; else echo now; fi > greet.txt",
        "if grep -q please greet.txt; then echo 'VERDICT: approve'; else echo '- `greet.txt:1`: say please\nVERDICT: reject'; fi",
    );

    let run = project.run(&["@code"], &[], 0);

    assert_eq!(project.result_file(&run, "greet.txt"), "please");
    let finding = &run.events("reviewed")[0]["findings"][0];
    assert_eq!((&finding["path"], &finding["line"]), (&json!("greet.txt"), &json!(1)));
}

#[test]
fn nothing_but_a_last_line_of_approval_approves() {
    let critics = [
        "echo 'VERDICT: approve\nOn second thought, no.'",
        "echo 'VERDICT: approve'; exit 1",
        "true",
        "cat $PARAPH_PATCH",
    ];
    for critic in critics {
        let run = reviewed("echo 'VERDICT: approve' > greet.txt", critic).run(&["@code, max_attempts: 1"], &[], 1);

        run.assert_fates(&[("code", "review")]);
    }
}

#[test]
fn the_reviewer_picks_among_the_candidates_that_passed() {
    let code = r#"if [ $PARAPH_CANDIDATE = 1 ]; then echo broken; else echo "one $PARAPH_CANDIDATE"; fi > app.txt"#;
    for (pick, landed) in [(3, "one 3"), (1, "one 2")] {
        let project =
            reviewed(code, &format!("if grep -q PICK:; then echo 'PICK: {pick}'; else echo 'VERDICT: approve'; fi"));

        let run = project.run(&["@code, best_of: 3"], &[], 0);

        assert_eq!(project.result_file(&run, "app.txt"), landed);
    }
}

#[test]
fn reviewing_ones_own_work_draws_a_warning() {
    let project = reviewed("echo hi > greet.txt", "echo hi > greet.txt; echo 'VERDICT: approve'");

    assert_contains(&project.run(&["@critic"], &[], 0).stderr, "are the same model");
    assert!(!project.run(&["@code"], &[], 0).stderr.contains("are the same model"));
}

#[test]
fn a_list_of_programs_escalates_and_its_last_repeats() {
    let project = Project::new();
    project.policy(TESTS_GATE, &[("cheap", "exit 1"), ("strong", "[ $PARAPH_ATTEMPT = 3 ] && echo hi > greet.txt")]);

    let run = project.run(&["id: code, agent: backend, prompt: Greet., cli: [cheap, strong], max_attempts: 3"], &[], 0);

    let used: Vec<_> = run.events("agent_called").iter().map(|call| call["cli"].clone()).collect();
    assert_eq!(used, ["cheap", "strong", "strong"]);
}
