//! Runs the scheduler against a model of the engine, over random graphs, finishing orders and interruptions.

mod model;

use std::collections::{BTreeMap, BTreeSet};

use model::{Chances, Simulated, first_event, parts, resuming, simulate, tree_of};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};

use super::shard;
use crate::event::*;
use crate::plan::NodeId;

/// Simulates a run, and has the verifier audit its log.
fn audited(run: RunStart, chances: &Chances, picks: &[usize]) -> Simulated {
    let simulated = simulate(run, chances, picks);
    let lines: Vec<String> = simulated.log.iter().map(|entry| serde_json::to_string(&entry.event).unwrap()).collect();
    if let Err(why) = paraph_verify::audit_story(&lines) {
        panic!("the verifier refuses the log: {why}\n{}", lines.join("\n"));
    }
    simulated
}

/// What must not depend on who finishes first.
#[derive(Debug, PartialEq)]
struct RunOutcome {
    status: RunStatus,
    tree: TreeId,
    /// Each node's status, its reason for failing, and the number of its last attempt.
    ends: BTreeMap<NodeId, (NodeStatus, Option<Reason>, u32)>,
}

fn outcome(state: &RunState) -> RunOutcome {
    let end = |node: &NodeRecord| (node.status, node.failure.as_ref().map(|failure| failure.reason), node.attempts());
    RunOutcome {
        status: state.status,
        tree: state.landed.as_ref().map_or(tree_of([]), |landed| landed.tree.clone()),
        ends: state.nodes.iter().map(|node| (node.id.clone(), end(node))).collect(),
    }
}

/// Lists the attempts that did their work anew, and so had to be paid for.
fn fresh_attempts(log: &[Entry]) -> impl Iterator<Item = &Attempt> {
    log.iter().filter_map(|entry| match &entry.event {
        Event::Order(Order::AttemptStarted(attempt)) if attempt.inherited.is_none() => Some(attempt),
        _ => None,
    })
}

fn graphs() -> impl Strategy<Value = Vec<Value>> {
    let rarely = || prop::bool::weighted(0.12);
    let run_if = prop_oneof![8 => Just("success"), 1 => Just("failure"), 1 => Just("always")];
    let node = (
        prop::collection::btree_set(0..12_usize, 0..4),
        [prop::bool::weighted(0.7), prop::bool::weighted(0.5)],
        run_if,
        1..4_u32,
        [rarely(), rarely(), rarely(), rarely(), rarely()],
    );
    let written = prop::collection::vec(node, 1..12).prop_map(|nodes| {
        let write = |index: usize| {
            let (needs, [changes, is_agent], run_if, attempts, [when, may_fail, deferred, asks, several]) =
                Clone::clone(&nodes[index]);
            json!({
                "id": format!("n{index}"), "run_if": run_if, "max_attempts": attempts,
                "command": (!is_agent).then_some("work"),
                "agent": is_agent.then_some("backend"), "prompt": is_agent.then_some("Work."),
                "depends_on": needs.range(..index).map(|need| format!("n{need}")).collect::<Vec<_>>(),
                "produces": if changes { "change" } else { "report" }, "defer_gates": changes && deferred,
                "best_of": if changes && several { 3 } else { 1 },
                "when": when.then_some("test"), "allow_failure": may_fail, "interactive": asks,
            })
        };
        (0..nodes.len()).map(write).collect::<Vec<_>>()
    });
    written.prop_shuffle()
}

fn picks() -> impl Strategy<Value = Vec<usize>> {
    prop::collection::vec(0..64_usize, 1..40)
}

proptest! {
    #![proptest_config(Config { cases: 300, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() })]

    #[test]
    fn the_outcome_is_the_same_whoever_finishes_first_and_its_tree_passed(
        nodes in graphs(), seed: u64, trouble in 0..35_u64, slots in 2..9_u32, picks in picks(),
    ) {
        let chances = Chances::new(seed, trouble);
        let Simulated { state, verdicts, .. } = audited(first_event(&nodes, slots), &chances, &picks);
        let result = outcome(&state);
        prop_assert_eq!(&result, &outcome(&simulate(first_event(&nodes, 1), &chances, &[0]).state));

        let landed = parts(&result.tree);
        prop_assert!(landed.is_empty() || verdicts[&result.tree], "a tree landed without passing");
        let succeeded = |id: &str| result.ends[id].0 == NodeStatus::Succeeded;
        prop_assert!(landed.iter().all(|part| succeeded(part.split('.').next().unwrap())), "a failed node's change landed");
        let is_complete = result.ends.values().all(|(status, ..)| *status != NodeStatus::Waiting);
        for node in state.run.plan.nodes.iter().filter(|node| node.changes() && succeeded(&node.id)) {
            let last = format!("{}.{}", node.id, result.ends[&node.id].2);
            prop_assert!(landed.contains(last.as_str()) || (node.defer_gates && !is_complete), "{last} succeeded and did not land");
        }
    }

    #[test]
    fn no_agent_is_called_once_the_budget_is_spent(
        nodes in graphs(), seed: u64, trouble in 0..35_u64, picks in picks(), after in 0..12_usize,
    ) {
        let chances = Chances { budget_after: Some(after), ..Chances::new(seed, trouble) };
        let Simulated { log, state, .. } = audited(first_event(&nodes, 3), &chances, &picks);

        let spent = log.iter().position(|entry| entry.event == Event::Fact(Fact::BudgetSpent)).unwrap_or(log.len());
        prop_assert!(fresh_attempts(&log[spent..]).all(|attempt| state.planned(&attempt.node).unwrap().agent().is_none()));
    }

    #[test]
    fn accepted_work_is_never_paid_for_twice_however_often_a_run_is_interrupted(
        nodes in graphs(), seed: u64, trouble in 0..35_u64, picks in picks(), stops in prop::collection::vec(0..12_usize, 1..4),
    ) {
        let mut run = first_event(&nodes, 3);
        let mut accepted = BTreeSet::new();
        for stop_after in stops.into_iter().map(Some).chain([None]) {
            let state = audited(run, &Chances { stop_after, ..Chances::new(seed, trouble) }, &picks).state;
            for (node, planned) in state.nodes.iter().zip(&state.run.plan.nodes).filter(|(_, planned)| !planned.is_plain()) {
                // A node may meet the same input twice within a run, when a change before it is sent back.
                let mut met = BTreeSet::new();
                for attempt in &node.history {
                    let was_accepted = accepted.contains(&(node.id.clone(), attempt.input.clone()));
                    let is_first = met.insert(&attempt.input);
                    prop_assert!(attempt.inherited.is_some() || !was_accepted || !is_first, "{} is done again", planned.id);
                }
                let finished_well = node.history.iter().filter(|attempt| attempt.ended.is_some() && attempt.failure.is_none());
                accepted.extend(finished_well.map(|attempt| (node.id.clone(), attempt.input.clone())));
            }
            run = resuming(&state, false);
        }
    }

    #[test]
    fn an_interruption_does_not_change_what_a_run_without_trouble_lands(
        nodes in graphs(), picks in picks(), stop_after in 0..20_usize,
    ) {
        let whole = audited(first_event(&nodes, 3), &Chances::new(0, 0), &picks).state;
        let stopped = audited(first_event(&nodes, 3), &Chances { stop_after: Some(stop_after), ..Chances::new(0, 0) }, &picks);
        let resumed = audited(resuming(&stopped.state, false), &Chances::new(0, 0), &picks).state;
        prop_assert_eq!(outcome(&resumed), outcome(&whole));

        let recheck = audited(resuming(&resumed, true), &Chances { has_approver: false, ..Chances::new(0, 0) }, &picks);
        prop_assert_eq!(outcome(&recheck.state), outcome(&whole));
    }

    #[test]
    fn one_approval_starts_a_command_once_in_a_chain_of_resumed_runs(
        nodes in graphs(), seed: u64, trouble in 0..35_u64, picks in picks(), stops in prop::collection::vec(0..30_usize, 3),
    ) {
        let mut run = first_event(&nodes, 3);
        let interactive = run.plan.nodes.iter().filter(|node| node.interactive);
        run.advance_approvals = interactive.map(|node| AdvanceApproval { node: node.id.to_string(), by: "dev".into() }).collect();
        let mut started = BTreeSet::new();
        for (number, stop_after) in stops.into_iter().enumerate() {
            let chances = Chances { has_approver: false, stop_after: Some(stop_after), ..Chances::new(seed, trouble) };
            let Simulated { log, state, .. } = audited(run, &chances, &picks);
            for attempt in fresh_attempts(&log) {
                let node = state.planned(&attempt.node).unwrap();
                if node.interactive && node.agent().is_none() {
                    prop_assert_eq!(number, 0, "{} ran on an approval of an earlier run", &node.id);
                    // Its own retries go on from the last attempt's files, and only a new start is clean.
                    prop_assert!(!attempt.clean || started.insert(node.id.clone()), "{} was started twice", node.id);
                }
            }
            run = resuming(&state, false);
        }
    }

    #[test]
    fn shards_share_out_every_change_once_and_keep_ancestors_together(nodes in graphs(), of in 1..5_u32) {
        let run = first_event(&nodes, 1);
        let graph = run.plan.graph();
        let shards: Vec<Vec<bool>> = (1..=of).map(|number| shard::membership(&run.plan, &graph, Some(Shard { number, of }))).collect();
        for (index, node) in run.plan.nodes.iter().enumerate() {
            let takers: Vec<&Vec<bool>> = shards.iter().filter(|shard| shard[index]).collect();
            prop_assert!(takers.len() == 1 || (takers.is_empty() && node.is_plain()));
            prop_assert!(takers.iter().all(|shard| graph.dependencies[index].iter().all(|need| shard[*need])));
        }
        audited(RunStart { shard: Some(Shard { number: 1, of }), ..run }, &Chances::new(0, 10), &[0]);
    }
}

fn change(id: &str, needs: &[&str], deferred: bool) -> Value {
    json!({"id": id, "command": "work", "produces": "change", "depends_on": needs, "defer_gates": deferred})
}

#[test]
fn one_culprit_among_many_is_found_in_a_logarithmic_number_of_rounds() {
    let nodes: Vec<Value> = (0..64).map(|index| change(&format!("n{index}"), &[], false)).collect();
    let chances = Chances { is_red: |tree| tree.contains("n3.1") && tree.contains("n41.1"), ..Chances::new(0, 0) };

    let Simulated { state, verdicts, .. } = audited(first_event(&nodes, 8), &chances, &[0]);

    let result = outcome(&state);
    assert_eq!(result.ends["n41"], (NodeStatus::Failed, Some(Reason::Gate), 1));
    assert_eq!(parts(&result.tree).len(), 63);
    // Besides each change's own round, there are those of the whole, of six halvings, and of what is left.
    assert!(verdicts.len() <= 64 + 1 + 6 + 1);
}

#[test]
fn a_deferred_change_is_not_blamed_for_being_red_before_the_change_that_builds_on_it() {
    let nodes = [
        change("tests", &[], true),
        change("a", &[], false),
        change("b", &[], false),
        change("code", &["tests"], false),
    ];
    let is_red = |tree: &BTreeSet<&str>| {
        tree.contains("tests.1") != tree.contains("code.1") || (tree.contains("a.1") && tree.contains("b.1"))
    };

    let state = audited(first_event(&nodes, 8), &Chances { is_red, ..Chances::new(0, 0) }, &[0]).state;

    assert_eq!(outcome(&state).tree, tree_of(["tests.1", "a.1", "code.1"]));
}

#[test]
fn a_command_whose_inherited_change_is_refused_waits_for_a_new_approval() {
    let nodes = [json!({"id": "deploy", "command": "work", "produces": "change", "interactive": true})];
    let first = audited(first_event(&nodes, 1), &Chances::new(0, 0), &[0]).state;
    let chances = Chances { is_red: |tree| !tree.is_empty(), has_approver: false, ..Chances::new(0, 0) };

    let resumed = audited(resuming(&first, false), &chances, &[0]);

    assert_eq!((resumed.state.status, fresh_attempts(&resumed.log).count()), (RunStatus::Waiting, 0));
}
