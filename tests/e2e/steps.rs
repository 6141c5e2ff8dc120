//! `setup`, `when`, `until` and `done_when` are events, each with its own log and time.

use crate::support::{Project, TESTS_GATE, assert_contains};

#[test]
fn each_step_is_in_the_log_in_the_views_and_in_show() {
    let project = Project::new();
    project.policy(&format!("setup: echo said by setup\n{TESTS_GATE}"), &[("code", "touch code.txt")]);
    let node = "@code, when: echo said by when, loop: {until: echo said by until}, done_when: echo said by done_when";

    let run = project.run(&[node], &[], 0);

    let page = std::fs::read_to_string(run.evidence.join("report.html")).unwrap();
    let overview = project.paraph(&["show", run.path()]).exits(0).stdout;
    for kind in ["setup", "when", "until", "done_when"] {
        let steps = run.summary["steps"].as_array().unwrap();
        let step = steps.iter().find(|step| step["step"] == kind && step["node"] == "code").unwrap();
        assert_eq!(run.blob(&step["log"]), format!("said by {kind}\n"));
        for view in [&run.stderr, &overview, &page] {
            assert_contains(view, &format!("{kind} of code"));
        }
        let log = project.paraph(&["show", run.path(), "--log", "code", "--step", kind]).exits(0).stdout;
        assert_eq!(log, format!("said by {kind}\n"));
    }
    assert_eq!(project.paraph(&["show", run.path(), "--log", "setup"]).exits(0).stdout, "said by setup\n");
}

#[test]
fn the_log_of_a_node_that_never_started_is_that_of_the_step_that_stopped_it() {
    let project = Project::new();
    let run = project.run(&["id: maybe, command: 'true', when: 'echo not today; false'"], &[], 0);
    assert_eq!(project.paraph(&["show", run.path(), "--log", "maybe"]).exits(0).stdout, "not today\n");
}

#[test]
fn plain_commands_on_one_tree_share_one_setup_however_many_changes_lie_between() {
    let project = Project::new();
    project.commit(&[(".gitignore", "report.xml\nbuilt\n")]);
    project.policy(&format!("setup: 'true'\n{TESTS_GATE}"), &[("one", "touch 1"), ("two", "touch 2")]);
    let nodes = [
        "@one",
        "id: build, command: touch built, depends_on: [one]",
        "@two, depends_on: [build]",
        "id: other, command: 'true', depends_on: [two]",
        "id: pause, command: sleep 1, depends_on: [build]",
        "id: use, command: test -f built, depends_on: [pause]",
    ];

    let run = project.run(&nodes, &[], 0);

    let steps = run.summary["steps"].as_array().unwrap();
    assert_eq!(steps.iter().filter(|step| step["node"].is_null() && step["round"].is_null()).count(), 2);
}
