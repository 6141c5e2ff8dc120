//! What agents cost across runs: the audit's sums, and the budget for a day.

use super::*;

#[test]
fn each_call_is_counted_once_whether_or_not_the_run_that_made_it_is_recorded() {
    let project = paid_project("");
    project.recorded(&[&format!("{WORK}, done_when: 'false'")], &[], 1);
    let nodes = [WORK, "id: ship, agent: backend, prompt: Ship., depends_on: work, interactive: true"];
    let waiting = project.recorded(&nodes, &[], 3);
    let unrecorded = project.run(&[], &["--resume", waiting.path(), "--approve", "ship"], 0);
    let last = project.recorded(&[], &["--resume", unrecorded.path(), "--no-agents"], 0);
    squash(&project, &last);

    let document = audit(&project, &[]).exits(0).json();

    let three = json!({"calls": 3, "tokens": 3300, "cost_usd": 3.0, "priced_usd": 3.0});
    assert_eq!(document["cost"]["total"], three);
    assert_eq!(document["cost"]["by_model"], json!({"claude-sonnet-4-5": three}));
    let weeks = document["cost"]["by_week"].as_object().unwrap();
    assert_eq!(weeks.values().map(|week| week["calls"].as_u64().unwrap()).sum::<u64>(), 3);
    let started: jiff::Timestamp = last.statement()["predicate"]["started"].as_str().unwrap().parse().unwrap();
    assert!(weeks.contains_key(&started.strftime("%G-W%V").to_string()), "{weeks:?}");
    let agents = document["commits"][0]["agents"].as_array().unwrap();
    let ship = agents.iter().find(|agent| agent["node"] == "ship").unwrap();
    assert_eq!((agents.len(), &ship["program"], &ship["cost_usd"]), (2, &json!("claude"), &json!(1.0)));
    assert_eq!(ship["approved_by"].as_array().unwrap().len(), 1);
}

#[test]
fn a_cost_that_is_not_known_is_not_zero() {
    let project = project();
    squash(&project, &project.recorded(&["@a"], &[], 0));
    let cost = &audit(&project, &[]).exits(0).json()["cost"];
    assert_eq!((&cost["total"]["cost_usd"], &cost["by_model"]["unknown (a)"]["calls"]), (&json!(null), &json!(1)));
}

#[test]
fn the_days_budget_holds_across_recorded_runs() {
    crate::support::wait_unless_day_lasts();
    let project = paid_project("budget_usd_per_day: 2");
    let first = project.recorded(&[WORK], &[], 0);
    assert_contains(&first.stderr, "there is no ledger yet");
    // This run carries the first one's call on, and adds none.
    project.recorded(&[], &["--resume", first.path()], 0);
    assert!(!project.recorded(&[WORK], &[], 0).stderr.contains("no ledger"));

    let refused = project.recorded(&[WORK], &[], 1);

    refused.assert_fates(&[("work", "budget")]);
    assert_contains(&refused.stderr, "limits.budget_usd_per_day");
    assert!(refused.events("agent_called").is_empty());
    project.recorded(&[], &[], 0);

    edit_ledger(&project, "rm checkpoint");
    project.refuses(&[WORK], &[], "cannot find out what is left");
}
