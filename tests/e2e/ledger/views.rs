//! The table, the page and the VSA.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::*;

#[test]
fn the_table_and_the_page_say_who_wrote_and_waived_what_and_keep_text_as_text() {
    let project = project_with(&[("a", "rm tests/more.sh")]);
    project.commit(&[("tests/more.sh", ": more\n")]);
    project.git(&["tag", "-f", "base"]);
    project.git(&["config", "user.email", "lead@example.com"]);
    let refused = project.recorded(&["@a, max_attempts: 1"], &[], 1);
    squash(&project, &project.recorded(&[], &["--resume", refused.path(), "--waive", "a"], 0));
    project.write("by-hand.txt", "x\n");
    project.git(&["add", "-A"]);
    project.git(&["commit", "-q", "-m", "<script>alert(1)</script> \x1b[2J ##[error]"]);
    let file = project.root.join("audit.html");

    let table = project.audit_of(".", "base..main", &["--html", file.to_str().unwrap()]).exits(1).stdout;

    let page = std::fs::read_to_string(file).unwrap();
    for text in [&table, &page] {
        for part in
            ["a (a), cost unknown", "lead@example.com waived tests-lost", "tests: ", "says git", "1 gated, 1 missing"]
        {
            assert_contains(text, part);
        }
        assert!(!text.contains('\x1b'));
    }
    assert!(!table.contains("##[") && !page.contains("<script>"));
    assert_eq!(audit(&project, &[]).json()["commits"][1]["agents"][0]["waived_by"], json!(["lead@example.com"]));
}

#[test]
fn a_vsa_states_the_audit_of_the_newest_commit_and_holds_no_password() {
    let project = project();
    squash(&project, &project.recorded(&["@a"], &[], 0));
    project.git(&["remote", "add", "origin", "https://dev:dummy-password@git.example.com/acme/shop.git"]);
    let export = |flags: &[&str], code| -> Value {
        let key = project.public_key.to_str().unwrap();
        project
            .paraph(&[&["audit", "base..main", "--public-key", key, "--vsa", "../vsa.json"], flags].concat())
            .exits(code);
        serde_json::from_slice(&std::fs::read(project.root.join("vsa.json")).unwrap()).unwrap()
    };

    let vsa = export(&[], 0);
    let digest =
        json!({"gitCommit": project.git(&["rev-parse", "main"]), "gitTree": project.git(&["rev-parse", "main:"])});
    assert_eq!(vsa["subject"], json!([{"digest": digest, "annotations": {"sourceRefs": ["refs/heads/main"]}}]));
    assert_eq!(vsa["predicateType"], "https://slsa.dev/verification_summary/v1");
    assert_eq!(vsa["predicate"]["resourceUri"], "git+https://git.example.com/acme/shop");
    assert_eq!(vsa["predicate"]["verifiedLevels"], json!(["SLSA_SOURCE_LEVEL_1", "ORG_SOURCE_PARAPH_GATED"]));
    assert_eq!(vsa["predicate"]["verificationResult"], "PASSED");

    project.commit(&[("by-hand.txt", "x\n")]);
    project.git(&["remote", "set-url", "origin", "git@git.example.com:acme/shop.git"]);
    let envelope = export(&["--signing-key", project.key.to_str().unwrap()], 1);
    let vsa: Value = serde_json::from_slice(&STANDARD.decode(envelope["payload"].as_str().unwrap()).unwrap()).unwrap();
    assert_eq!(vsa["predicate"]["resourceUri"], "git+ssh://git.example.com/acme/shop");
    assert_eq!(vsa["predicate"]["verificationResult"], "FAILED");
    assert_eq!(vsa["predicate"]["verifiedLevels"], json!(["FAILED"]));
}
