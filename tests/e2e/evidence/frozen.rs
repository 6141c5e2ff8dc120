//! Evidence of format 1 that every release must accept. If this fails, mend the verifier: the files are never remade.

use super::*;

#[test]
fn the_samples_of_format_1_still_verify() {
    let mut project = Project::empty();
    project.repo = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/format-1");
    project.public_key = "signer.pub.pem".into();

    // The authority's certificates were good for one day. What counts is that they were at the stamped time.
    project
        .verify(Path::new("passed"), &["--witness", "witness.pub.pem", "--timestamp-cert", "authority.pem"])
        .exits(0);
    project.paraph(&["show", "passed"]).exits(0).says("PASSED");
    let receipts = [
        ("resumed.json", "passed", 0),
        ("failed.json", "failed", 4),
        ("waiting.json", "waiting", 4),
        ("partial.json", "partial", 4),
        ("interrupted.json", "interrupted", 4),
    ];
    for (receipt, status, code) in receipts {
        assert_eq!(project.verify(Path::new(receipt), &["--json"]).exits(code).json()["run"]["status"], status);
    }
}

#[test]
fn a_new_receipt_has_every_member_that_the_frozen_one_has() {
    let sample = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/format-1/passed/receipt.json");
    let envelope: Value = serde_json::from_slice(&fs::read(sample).unwrap()).unwrap();
    let payload = STANDARD.decode(envelope["payload"].as_str().unwrap()).unwrap();
    let frozen: Value = serde_json::from_slice(&payload).unwrap();
    let (_project, run) = passed_run();
    let new = run.statement();

    let objects =
        ["", "/predicate", "/predicate/result", "/predicate/gates/0", "/predicate/nodes/0", "/predicate/signer"];
    for object in objects {
        for member in frozen.pointer(object).unwrap().as_object().unwrap().keys() {
            assert!(new.pointer(object).unwrap().get(member).is_some(), "{object}/{member} is gone");
        }
    }
}
