//! Doing nothing, or saying nothing, is not success.

use crate::support::{Project, TESTS_GATE, assert_contains};

fn project_with(agents: &[(&str, &str)]) -> Project {
    let project = Project::new();
    project.policy(TESTS_GATE, &[agents, &[("next", "touch next.txt")]].concat());
    project
}

const NEXT: &str = "@next, depends_on: [first]";

#[test]
fn an_answer_alone_passes_only_as_a_brief_and_is_shown_as_one() {
    let project = project_with(&[("first", "echo Use a table.")]);
    assert_contains(&project.run(&["@first", NEXT], &[], 0).stderr, "no change (brief)");
    project.run(&["@first, files: [app.txt]", NEXT], &[], 1).assert_fates(&[("first", "no-change")]);
}

#[test]
fn a_candidate_that_did_the_work_beats_one_that_gave_up() {
    let script = "echo I tried.; test $PARAPH_CANDIDATE = 1 || touch done.txt";
    let project = project_with(&[("first", script)]);
    assert_eq!(project.landed(&project.run(&["@first, best_of: 2", NEXT], &[], 0)), ["done.txt", "next.txt"]);
}

#[test]
fn giving_up_does_not_pass_beside_or_after_a_refused_change() {
    let beside = "echo I tried.; test $PARAPH_CANDIDATE = 1 || echo two > app.txt";
    let run = project_with(&[("first", beside)]).run(&["@first, best_of: 2, max_attempts: 1", NEXT], &[], 1);
    run.assert_fates(&[("first", "gate"), ("next", "blocked")]);

    let after = "echo I tried.; if [ $PARAPH_ATTEMPT = 1 ]; then echo two > app.txt; else echo one > app.txt; fi";
    project_with(&[("first", after)]).run(&["@first", NEXT], &[], 1).assert_fates(&[("first", "no-change")]);
}

#[test]
fn an_agents_report_needs_a_word_or_a_file() {
    let project = project_with(&[("blank", "echo ' '"), ("filed", "echo x > $PARAPH_OUT/notes.md")]);
    let nodes = ["@blank, produces: report", "@filed, produces: report", "id: quiet, command: 'true'"];
    project.run(&nodes, &[], 1).assert_fates(&[("blank", "no-report"), ("filed", "succeeded"), ("quiet", "succeeded")]);
}

#[test]
fn a_when_that_could_not_run_fails_its_node_and_one_that_says_no_skips_it() {
    let cases = [
        ("missing", "no-such-program", "could-not-run"),
        ("unexecutable", "./app.txt", "could-not-run"),
        ("unparsed", "if then", "could-not-run"),
        ("killed", "kill -9 $$", "could-not-run"),
        ("no", "false", "skipped"),
        ("no_file", "grep -q x absent.txt", "skipped"),
    ];
    let nodes: Vec<String> =
        cases.iter().map(|(id, when, _)| format!("id: '{id}', command: 'true', when: '{when}'")).collect();

    let run = Project::new().run(&nodes.iter().map(String::as_str).collect::<Vec<_>>(), &[], 1);

    run.assert_fates(&cases.map(|(id, _, fate)| (id, fate)));
}
