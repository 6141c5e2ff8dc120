//! One task with no manifest, and a follow-up to a run.

use serde_json::json;

use crate::support::{Project, Run, TESTS_GATE, assert_contains};

fn project(policy: &str) -> Project {
    let project = Project::new();
    let scripts = [
        ("first", "echo 1 > one.txt; echo I left out the goats."),
        ("next", r#"cat - one.txt > "asked-$PARAPH_MODEL.txt"; echo "Said by $PARAPH_MODEL.""#),
        ("second_try", "test $PARAPH_ATTEMPT -gt 2 && cp one.txt two.txt"),
        ("cheat", "rm tests/app.sh; echo true > tests/new.sh; echo 1 > one.txt"),
    ];
    project.policy(&format!("{TESTS_GATE}{policy}"), &scripts);
    project
}

fn one_agent<'a>(cli: &'a str, goal: &'a str) -> Vec<&'a str> {
    vec!["--agent", "backend", "--cli", cli, "--goal", goal]
}

fn follow(project: &Project, earlier: &Run, model: &str) -> Run {
    project.run(
        &[],
        &[&one_agent("next", "Now the rest.")[..], &["--model", model, "--after", earlier.path()]].concat(),
        0,
    )
}

#[test]
fn a_chain_of_follow_ups_builds_on_each_result_and_links_each_receipt() {
    let project = project("");
    let first = project.run(&[], &one_agent("first", "Count the {sheep}."), 0);
    assert_contains(&first.stderr, &format!("paraph run --after {}", first.summary["run_id"].as_str().unwrap()));

    let second = follow(&project, &first, "b");
    let third = follow(&project, &second, "c");

    assert_eq!(third.summary["start"], second.summary["result"]["commit"]);
    let asked = project.result_file(&third, "asked-c.txt");
    for part in ["Count the {sheep}.", "I left out the goats.", "Said by b."] {
        assert_eq!(asked.matches(part).count(), 1, "{part} in {asked}");
    }
    let predicate = &third.statement()["predicate"];
    assert_eq!(predicate["after"]["receipt"], second.summary["receipt_digest"]);
    let calls: Vec<_> = predicate["resumes"].as_array().unwrap().iter().map(|run| &run["agents"][0]).collect();
    assert_eq!(calls.iter().map(|call| call["cli"].as_str().unwrap()).collect::<Vec<_>>(), ["first", "next"]);
    assert_contains(&third.blob(&calls[0]["prompt"]), "Count the {sheep}.");
    assert_eq!(predicate["caches"]["writable"], false);
}

#[test]
fn a_follow_up_rests_on_the_earlier_waiver_and_is_excused_nothing() {
    let project = project("");
    let refused = project.run(&["@cheat, max_attempts: 1"], &[], 1);
    let waived = project.run(&[], &["--resume", refused.path(), "--waive", "cheat"], 0);

    let last = follow(&project, &follow(&project, &waived, "b"), "c");

    assert_eq!(last.summary["waivers"][0]["run_id"], waived.summary["run_id"]);
    assert_contains(&last.stderr, "waived tests-lost");
    project.verify(&last.evidence, &["--no-waivers"]).exits(1);
    project.policy(TESTS_GATE, &[("cheat", "rm tests/new.sh; echo true > tests/newer.sh; echo >> tests/newer.sh")]);
    project.run(&["@cheat, max_attempts: 1"], &["--after", waived.path()], 1).assert_fates(&[("cheat", "tests-lost")]);
}

#[test]
fn a_follow_up_that_failed_is_resumed_from_where_it_started() {
    let project = project("");
    let first = project.run(&["@first"], &[], 0);
    let failed = project.run(&["@second_try"], &["--after", first.path()], 1);
    project.write(".paraph/policy.yaml", format!("{TESTS_GATE}clis: {{second_try: {{command: cp one.txt two.txt}}}}"));

    let resumed = project.run(&[], &["--resume", failed.path(), "--policy-ref", &project.commit(&[])], 0);

    assert_eq!(
        (&resumed.summary["start"], &resumed.summary["after"]),
        (&failed.summary["start"], &failed.summary["after"])
    );
    assert_eq!(project.landed(&resumed), ["two.txt"]);
}

#[test]
fn a_follow_up_has_a_budget_of_its_own() {
    let project = super::programs::project_with("claude", "success", "mktemp -p .");
    project.policy(&format!("{TESTS_GATE}limits: {{budget_usd: 0.005}}"), &[]);
    let first = project.run(&["@claude"], &[], 0);

    let second = project.run(&["@claude"], &["--after", first.path()], 0);

    assert_eq!(
        (&second.summary["cost_usd"], &second.statement()["predicate"]["total_cost_usd"]),
        (&json!(0.00762), &json!(0.01524))
    );
}

#[test]
fn what_cannot_be_followed_or_is_no_role_is_refused_with_the_way_on() {
    let project = project("");
    let failed = project.run(&["@second_try"], &[], 1);
    project.refuses(&["@first"], &["--after", failed.path()], "paraph run --resume");

    let elsewhere = self::project("");
    let foreign = elsewhere.run(&["@first"], &[], 0);
    project.refuses(&["@first"], &["--after", foreign.path()], "another key signed it");
    let digest = foreign.summary["receipt_digest"].as_str().unwrap();
    project.refuses(&["@first"], &["--after", foreign.path(), "--resume-digest", digest], "not in this repository");

    project.refuses(&[], &["--agent", "claude", "--goal", "Go."], "say `--agent backend --cli claude`");
    project.refuses(&[], &["--agent", "fix the bug", "--goal", "Go."], "the task goes into `--goal`");
    project.paraph(&["run", "--agent", "backend", "fix it"]).exits(2).says("--goal <GOAL>");
    project.paraph(&["run", "--agent", "backend", "--goal", "fix", "it", "--trust"]).exits(2).says("in quotes");
    project.refuses(&[], &one_agent("frist", "Go."), "did you mean `first`?");
    project.paraph(&["run", "fix the bug", "--trust"]).exits(2).says("paraph run --agent backend --goal 'fix the bug'");
}
