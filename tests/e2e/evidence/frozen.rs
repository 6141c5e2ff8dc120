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
