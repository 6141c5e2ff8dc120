//! `limits.memory_mb` and `limits.processes`. The suite shares its cgroup, so here the wardens sample their children.

use serde_json::json;

use crate::support::{Project, assert_contains, is_sleeping, marked_pause};

/// A command that fills so many megabytes, and then runs more Perl.
fn holding(megabytes: u32, then: &str) -> String {
    format!("perl -e 'my $held = \"x\"; $held x= {megabytes} << 20; {then}'")
}

fn node(id: &str, script: &str) -> String {
    format!("id: {id}, command: {}", json!(script))
}

#[test]
fn a_node_that_passes_a_limit_fails_with_that_reason_and_the_others_go_on() {
    let (project, pause) = (Project::new(), marked_pause());
    project.policy("limits: {memory_mb: 100, processes: 20}", &[]);
    let nodes = [
        node("one", &holding(150, "sleep 300")),
        node("together", &format!("{0} & (setsid {0} &); wait", holding(60, "sleep 300"))),
        node("many", &format!("for i in $(seq 30); do setsid sleep {pause} & done; wait")),
        node("left", &format!("for i in $(seq 30); do sleep {pause} & done")),
        node("modest", &holding(50, "sleep 1")),
        node("forks", &holding(50, "fork; fork; sleep 1; 1 while wait > 0")),
        node("serial", "for i in $(seq 100); do (/bin/true &); sleep 0.001; done"),
    ];

    let run = project.run(&nodes.each_ref().map(String::as_str), &[], 1);

    run.assert_fates(&[("one", "memory"), ("together", "memory"), ("many", "processes"), ("left", "processes")]);
    run.assert_fates(&[("modest", "succeeded"), ("forks", "succeeded"), ("serial", "succeeded")]);
    assert!(!is_sleeping(&pause));
    assert_contains(&run.stderr, "a child may have 100 MB; to allow more, raise `limits.memory_mb`");
    let limits = json!({"memory_mb": 100, "processes": 20, "enforced_by": "sampling"});
    assert_eq!(run.statement()["predicate"]["isolation"]["limits"], limits);
    project.paraph(&["replay", run.path()]).exits(0);
}

#[test]
fn a_gate_that_is_ended_for_a_limit_never_passes_on_the_report_that_it_left() {
    let project = Project::new();
    let gate = format!("sh run-tests.sh; if [ -e a.txt ]; then {}; fi", holding(150, "sleep 300"));
    let policy = format!(
        "limits: {{memory_mb: 100}}\ngates: {{tests: {{command: {}, junit: report.xml, only_new_failures: true}}}}",
        json!(gate)
    );
    project.policy(&policy, &[("a", "echo a > a.txt"), ("b", &holding(150, "sleep 300"))]);

    let run = project.run(&["@a, max_attempts: 1", "@b, max_attempts: 1"], &[], 1);

    run.assert_fates(&[("a", "gate"), ("b", "memory")]);
    assert_eq!(run.gate("candidate", "tests")["proof"], "the command used too much memory");
    assert_contains(run.gate("candidate", "tests")["hint"].as_str().unwrap(), "`limits.memory_mb`");
}

#[test]
fn a_condition_that_passes_a_limit_has_not_said_no() {
    let project = Project::new();
    project.policy("limits: {memory_mb: 100}\nsandbox: {backend: none}", &[]);

    let run = project.run(&[&format!("{}, when: {}", node("a", "true"), json!(holding(150, "sleep 300")))], &[], 1);

    run.assert_fates(&[("a", "memory")]);
}

#[test]
fn a_limit_that_no_child_could_keep_is_refused() {
    for (limits, cause) in
        [("memory_mb: 0", "use 16 or more"), ("processes: 1", "use 4 or more"), ("memory_mb: 4G", "found `4G`")]
    {
        let project = Project::empty();
        project.policy(&format!("limits: {{{limits}}}"), &[]);
        project.refuses(&["id: a, command: 'true'"], &[], cause);
    }
}
