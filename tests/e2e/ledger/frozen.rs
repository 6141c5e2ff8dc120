//! A ledger of format 1 that every release must audit alike. If this fails, mend the audit: the sample is never remade.

use super::*;

#[test]
fn the_sample_of_ledger_format_1_still_audits_and_takes_another_entry() {
    let sample = |name: &str| format!("{}/tests/fixtures/ledger-1/{name}", env!("CARGO_MANIFEST_DIR"));
    let project = Project::empty();
    project.git(&["pull", "-q", &sample("shop.bundle"), "main"]);
    project.git(&["fetch", "-q", &sample("shop.bundle"), "paraph-ledger:paraph-ledger"]);
    let [keys, witness, checkpoint] = ["signers.pub", "witness.pub", "checkpoint"].map(sample);
    let check = |more: &[&str]| {
        let demands = ["--public-key", &keys, "--witness", &witness, "--since", &checkpoint];
        let audited = project.paraph(&[&["audit", "--json"][..], &demands, more].concat()).exits(1);
        assert_eq!(audited.statuses(), "missing within gated gated carried missing other-policy");
        assert_eq!(agents(&audited), json!([[], ["code"], ["docs"], [], ["tax"], [], []]));
        audited.json()
    };

    let document = check(&[]);
    let ledger = &document["ledger"];
    assert_eq!((&ledger["entries"], &ledger["witnessed"]), (&json!(7), &json!(7)));
    assert_eq!(Vec::from_iter(ledger["retired"].as_object().unwrap().values()), [4]);
    assert_eq!((&ledger["uncounted"][0]["entry"], &document["cost"]["total"]["cost_usd"]), (&json!(5), &json!(4.0)));

    let old_receipt = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/format-1/passed");
    Output::of(&mut project.record_command(Path::new(old_receipt))).exits(0).says("as entry 7");
    check(&["--public-key", project.public_key.to_str().unwrap()]);
}
