//! A clone that stays in use, so that its own branch and origin's can differ.

use super::*;

/// Records a run, as a colleague with a fresh clone would.
fn record_elsewhere(project: &Project, origin: &str, run: &Run) {
    let colleague = clone(project, origin, &format!("clone-{}", run.summary["run_id"].as_str().unwrap()));
    Output::of(project.record_command(&run.evidence).arg("--push").current_dir(colleague)).exits(0);
    project.git(&["fetch", "-q", "origin"]);
}

fn push(project: &Project, run: &Run) {
    Output::of(project.record_command(&run.evidence).arg("--push")).exits(0);
}

#[test]
fn an_audit_reads_origins_branch_if_that_is_ahead_and_fails_if_the_two_have_parted() {
    let project = project();
    let origin = host(&project);
    let audit_here = || project.paraph(&["audit", "base..main", "--public-key", project.public_key.to_str().unwrap()]);
    push(&project, &project.run(&[], &[], 0));
    let run = project.run(&["@a"], &[], 0);
    squash(&project, &run);
    record_elsewhere(&project, &origin, &run);
    audit_here().exits(0).says("origin/paraph-ledger");

    let unpushed = project.recorded(&[], &[], 0);
    record_elsewhere(&project, &origin, &project.run(&[], &[], 0));
    audit_here().exits(1).says("each have commits that the other lacks");
    push(&project, &unpushed);
    audit_here().exits(0).says("4 entries");
}

#[test]
fn a_witness_notices_that_origin_was_rolled_back_and_follows_it_when_it_grows() {
    let project = project();
    let origin = host(&project);
    let [witness, _] = new_key(&project, "witness");
    let cosign = |flags: &[&str]| {
        project
            .paraph(&[&["witness", "--ledger", "--name", "w.example.com", "--signing-key", &witness], flags].concat())
    };
    push(&project, &project.run(&[], &[], 0));
    let first = project.git(&["rev-parse", "paraph-ledger"]);
    cosign(&[]).exits(0);
    record_elsewhere(&project, &origin, &project.run(&[], &[], 0));
    cosign(&["--push"]).exits(0);
    assert_contains(&project.git(&["-C", &origin, "log", "-1", "--format=%s", "paraph-ledger"]), "up to 1");

    project.git(&["-C", &origin, "branch", "-f", "paraph-ledger", &first]);
    cosign(&["--push"]).exits(1).says("rolled back");
    cosign(&[]).exits(1).says("rolled back");
    assert_eq!(project.git(&["-C", &origin, "rev-parse", "paraph-ledger"]), first);
    project.git(&["-C", &origin, "branch", "-D", "paraph-ledger"]);
    cosign(&["--push"]).exits(1).says("rolled back");
}

#[test]
fn an_unpushed_entry_does_not_hide_what_others_have_spent_today() {
    crate::support::wait_unless_day_lasts();
    let project = paid_project("budget_usd_per_day: 3");
    let origin = host(&project);
    push(&project, &project.run(&[WORK], &[], 0));
    project.recorded(&[WORK], &[], 0);
    record_elsewhere(&project, &origin, &project.run(&[], &[], 0));
    // The first dollar is on both branches, and counts once.
    record_elsewhere(&project, &origin, &project.run(&[WORK], &[], 0));

    assert_contains(&project.run(&[WORK], &[], 1).stderr, "$3.00 of $3.00");
}
