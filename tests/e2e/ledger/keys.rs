//! Whose entries count: foreign keys, retired keys and witnesses.

use super::*;

fn record_with(project: &Project, run: &Run, key: &str) -> Output {
    project.paraph(&["record", run.path(), "--signing-key", key])
}

#[test]
fn a_foreign_checkpoint_fails_and_its_entry_never_counts() {
    let project = project();
    let [stranger, strangers_public] = new_key(&project, "stranger");
    squash(&project, &project.recorded(&["@a"], &[], 0));
    let run = project.run(&["@b"], &[], 0);
    squash(&project, &run);
    record_with(&project, &run, &stranger).exits(0).says("an audit now needs both public keys");
    let vsa = project.root.join("vsa.json").display().to_string();
    audit(&project, &["--public-key", &strangers_public, "--vsa", &vsa]).exits(0);
    audit(&project, &["--vsa", &vsa]).exits(1).says("the checkpoint is foreign");
    assert_contains(&std::fs::read_to_string(&vsa).unwrap(), r#""verificationResult": "FAILED""#);

    squash(&project, &project.recorded(&["@top"], &[], 0));
    let audited = audit(&project, &[]).exits(1);
    assert_eq!(audited.statuses(), "gated missing gated");
    assert_eq!(audited.json()["ledger"]["uncounted"][0]["entry"], 1);

    Output::of(&mut project.record_command(&run.evidence)).exits(0);
    assert_eq!(audit(&project, &[]).exits(0).json()["ledger"]["uncounted"], json!([]));
}

#[test]
fn recording_a_strangers_receipt_does_not_vouch_for_it() {
    let mut project = project();
    let [stranger, _] = new_key(&project, "stranger");
    let own = std::mem::replace(&mut project.key, stranger.into());
    let (mut command, evidence) = project.run_command(&[], &[]);
    project.commit(&[("by-hand.txt", "x\n")]);
    Output::of(&mut command).exits(0);
    project.key = own;
    Output::of(&mut project.record_command(&evidence)).exits(0);
    assert_eq!(audit(&project, &[]).exits(1).says("not among the given keys").statuses(), "missing");
}

#[test]
fn a_retired_key_counts_by_the_ledgers_order_and_not_by_its_own_clock() {
    let project = project();
    let [new, new_public] = new_key(&project, "new");
    let (old, old_public) = (project.key.to_str().unwrap(), project.public_key.to_str().unwrap());
    let both = ["--public-key", &new_public];
    squash(&project, &project.recorded(&["@a"], &[], 0));
    // This receipt is signed before the retirement, and recorded after it.
    let late = project.run(&["@b"], &[], 0);
    squash(&project, &late);

    project.paraph(&["retire", old_public]).exits(2).says("--signing-key");
    project.paraph(&["retire", old_public, "--signing-key", &new]).exits(0).says("as entry 1");
    project.paraph(&["retire", old_public, "--signing-key", &new]).exits(0).says("already entry 1");
    record_with(&project, &late, old).exits(1).says("entry 1 retired the key");
    record_with(&project, &late, &new).exits(0).says("no audit counts it");
    assert_eq!(audit(&project, &both).exits(1).says("which entry 1 retired").statuses(), "gated missing");

    // Whoever holds the old key can get past `record`, but not past an audit.
    edit_ledger(&project, "rm -r index");
    project.paraph(&["retire", &new_public, "--signing-key", old]).exits(0);
    audit(&project, &both).exits(1).says("the checkpoint is foreign");
    edit_ledger(&project, "rm -r index");
    record_with(&project, &project.run(&[], &[], 0), &new).exits(0);
    assert_eq!(audit(&project, &both).exits(1).statuses(), "gated missing");
}

#[test]
fn a_witness_cosigns_only_a_ledger_that_grew_and_an_audit_can_demand_it() {
    let project = project();
    let [witness, witness_public] = new_key(&project, "witness");
    let cosign = |key: &str| {
        let pinned = project.public_key.to_str().unwrap();
        project.paraph(&[
            "witness",
            "--ledger",
            "--name",
            "w.example.com",
            "--signing-key",
            key,
            "--public-key",
            pinned,
        ])
    };
    let demand = ["--witness", &witness_public];
    cosign(&witness).exits(1).says("there is no ledger");
    squash(&project, &project.recorded(&["@a"], &[], 0));
    audit(&project, &demand).exits(1).says("no cosignature");
    cosign(project.key.to_str().unwrap()).exits(1).says("is no witness");

    cosign(&witness).exits(0);
    let cosigned_once = project.git(&["rev-parse", "paraph-ledger"]);
    squash(&project, &project.recorded(&["@b"], &[], 0));
    assert_eq!(audit(&project, &demand).exits(1).says("not cosigned it yet").statuses(), "gated missing");
    cosign(&witness).exits(0);
    assert_eq!(audit(&project, &demand).exits(0).json()["ledger"]["witnessed"], 2);

    project.git(&["branch", "-f", "paraph-ledger", &cosigned_once]);
    project.recorded(&[], &[], 0);
    cosign(&witness).exits(1).says("has cosigned another history");
}

#[test]
fn init_leaves_the_public_key_of_the_secret_that_it_names() {
    let mut project = Project::new();
    let said = project.paraph(&["init"]).exits(0).stdout;
    let secret = said.split_once("PARAPH_SIGNING_KEY < ").unwrap().1.lines().next().unwrap();
    project.key = secret.into();
    project.policy(TESTS_GATE, &[]);
    project.commit(&[("by-hand.txt", "x\n")]);
    project.recorded(&[], &[], 0);
    project.paraph(&["audit", "HEAD^!", "--public-key", ".paraph/signer.pub"]).exits(0);

    project.set_env("HOME", project.root.join("colleague").display());
    let said = project.paraph(&["init"]).exits(0).says("made elsewhere").stdout;
    assert!(!said.contains("PARAPH_SIGNING_KEY <"), "{said}");
}
