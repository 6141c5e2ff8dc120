//! Compares one tree with several earlier ones, without running anything.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::{Baselines, ChangeEffects, with_effects};
use crate::event::{Exit, Finding, GateResult, GateStatus, Level};
use crate::gate::edits::{self, EarlierTree, RemarkKind, Ruling};
use crate::gate::observe::Observation;
use crate::gate::reports::TestOutcome::{Failed, Passed, Skipped};
use crate::gate::reports::{Name, ReportContents, Test, TestList, TestOutcome};
use crate::plan::Gate;

fn gate(more_fields: &str) -> Gate {
    serde_yaml::from_str(&format!("{{command: make, junit: report.xml, {more_fields}}}")).unwrap()
}

fn observed(cases: &[(impl AsRef<str>, TestOutcome)]) -> Observation {
    let mut tests = Vec::new();
    for (name, outcome) in cases {
        let id = Name::new(name.as_ref());
        let finding = Finding { path: None, line: None, title: None, message: String::new(), level: Level::Failure };
        tests.push(Test {
            id,
            masked_id: id,
            declared_file: None,
            file: None,
            failed_in: None,
            suite: None,
            outcome: *outcome,
            is_repeat: false,
            finding: (*outcome == Failed).then(|| Box::new(finding)),
            stand_in: None,
        });
    }
    let contents = ReportContents { tests: TestList::new(tests), ..ReportContents::default() };
    Observation::of(Exit::Code(contents.has_failure().into()), contents)
}

/// Assesses `seen` against its ancestors, of which the first is the start tree.
fn judge(gate: &Gate, seen: &Observation, ancestors: &[&Observation]) -> GateResult {
    let earlier: Vec<_> =
        ancestors.iter().map(|seen| EarlierTree { place: "before this change", seen, old_tests: None }).collect();
    let mut remarks = edits::remarks(gate, seen, &earlier);
    for remark in remarks.iter_mut().filter(|remark| remark.kind == RemarkKind::Lost) {
        remark.ruling = Ruling::Refused;
    }
    let effects =
        ChangeEffects { remarks, unchecked: edits::why_unchecked(gate, &earlier), ..ChangeEffects::default() };
    with_effects("tests", gate, seen, Baselines { baseline: ancestors[0], reference: ancestors[0] }, &effects).result
}

#[test]
fn a_test_of_any_ancestor_can_be_lost_and_is_named_once() {
    let start = observed(&[("old", Passed), ("kept", Passed)]);
    let left = observed(&[("old", Passed), ("kept", Passed), ("red", Failed)]);
    let right = observed(&[("old", Passed), ("kept", Passed), ("green", Passed), ("green", Passed)]);
    let seen = observed(&[("kept", Passed), ("red", Skipped), ("green", Passed)]);

    let result = judge(&gate(""), &seen, &[&start, &left, &right]);
    assert_eq!(result.lost.names, ["old", "red", "green"]);
    assert!(!result.lost_unchecked && !result.lets_through());

    let result = judge(&gate("may_drop: [red, gr*]"), &seen, &[&start, &left, &right]);
    assert_eq!(result.lost.names, ["old"]);
    assert_eq!(result.dropped.names, ["red", "green"]);
}

#[test]
fn an_ancestor_without_a_report_is_said_to_be_unchecked_and_the_others_still_count() {
    let start = observed(&[("old", Passed), ("kept", Passed)]);
    let no_report = ReportContents { missing: vec!["report.xml".to_owned()], ..ReportContents::default() };
    let parent = Observation::of(Exit::Code(101), no_report);

    let result = judge(&gate(""), &observed(&[("kept", Passed)]), &[&start, &parent]);

    assert!(result.lost_unchecked);
    assert_eq!(
        result.proof,
        "1 test run, 1 lost, lost tests could not be checked (before this change, the command wrote no report)"
    );
}

#[test]
fn a_retry_is_flaky_only_if_it_is_assessed_as_a_pass() {
    let gate = gate("only_new_failures: true");
    let start = observed(&[("old", Failed), ("moody", Passed)]);
    let red = observed(&[("old", Failed), ("moody", Failed)]);

    let result = judge(&gate, &start.clone().after(red.clone()), &[&start]);
    assert_eq!(result.proof, "2 tests run, 1 failing as before, flaky: moody");
    assert_eq!((result.status, result.flaky), (GateStatus::Passed, true));

    let result = judge(&gate, &red.clone().after(red), &[&start]);
    assert_eq!((result.status, result.flaky), (GateStatus::Failed, false));
}

#[test]
fn a_name_that_both_trees_hold_is_not_taken_for_one_that_looks_alike() {
    let (one, other) = ("hash[0123456789abcdef]", "hash[fedcba9876543210]");
    let start = observed(&[(one, Failed), (other, Passed)]);
    let swapped = observed(&[(one, Passed), (other, Failed)]);

    let result = judge(&gate("only_new_failures: true"), &swapped, &[&start]);

    assert_eq!(result.proof, "1 new failure");
}

/// Makes tests of three kinds, whose names hold an address that is drawn from so few that two trees share some.
fn cases() -> impl Strategy<Value = Vec<(String, TestOutcome)>> {
    prop::collection::vec(("[abc] at 0x10000[0-3]", prop::sample::select(&[Passed, Failed, Skipped][..])), 0..8)
}

/// Counts how many more tests with these outcomes `one` has than `other`, summed over the kinds.
fn surplus(one: &[(String, TestOutcome)], other: &[(String, TestOutcome)], outcomes: &[TestOutcome]) -> usize {
    let count = |cases: &[(String, TestOutcome)], kind: char| {
        cases.iter().filter(|(name, outcome)| name.starts_with(kind) && outcomes.contains(outcome)).count()
    };
    "abc".chars().map(|kind| count(one, kind).saturating_sub(count(other, kind))).sum()
}

proptest! {
    #![proptest_config(Config { cases: 500, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() })]

    #[test]
    fn names_that_look_alike_hide_no_loss_and_no_failure(before in cases(), now in cases()) {
        let result = judge(&gate("only_new_failures: true"), &observed(&now), &[&observed(&before)]);
        prop_assert!(result.lost.count >= surplus(&before, &now, &[Passed, Failed]));
        prop_assert!(result.findings.len() - result.lost.count >= surplus(&now, &before, &[Failed]));
    }

    #[test]
    fn new_addresses_in_any_order_change_nothing(before in cases()) {
        let now: Vec<_> = before.iter().rev().map(|(name, outcome)| (name.replace("0x1", "0x2"), *outcome)).collect();
        let result = judge(&gate("only_new_failures: true"), &observed(&now), &[&observed(&before)]);
        prop_assert_eq!([result.lost.count, result.added.count, result.fixed.count, result.findings.len()], [0; 4]);
    }
}
