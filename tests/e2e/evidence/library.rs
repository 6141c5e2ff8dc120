//! The crate `paraph-verify`, used as a library on the evidence of a real run.

use std::collections::BTreeMap;

use paraph_verify::{Demands, FinalStatus, PublicKey, Verdict, audit_story, verify};

use super::*;

#[test]
fn files_in_memory_get_the_answer_that_the_command_prints() {
    let (project, run) = passed_run();
    let mut demands = Demands::default();
    demands.keys = PublicKey::parse(&fs::read_to_string(&project.public_key).unwrap()).unwrap();
    let mut files: BTreeMap<String, Vec<u8>> = files_in(&run.evidence).into_iter().collect();

    let printed = project.verify(&run.evidence, &["--json"]).exits(0).json();
    assert_eq!(json!(verify(&mut files, &demands)), printed);

    files.get_mut("changes.patch").unwrap()[0] ^= 1;
    let verification = verify(&mut files, &demands);
    assert_eq!(verification.verdict, Verdict::Rejected);
    assert_eq!(verification.checks.last().unwrap().detail, "changes.patch has been changed");
}

#[test]
fn a_story_is_audited_without_its_chain_or_its_blobs() {
    let (_project, run) = passed_run();
    let mut lines = Vec::new();
    for mut event in log_events(&run.evidence) {
        event.as_object_mut().unwrap().retain(|name, _| !["seq", "prev", "mac", "time"].contains(&name.as_str()));
        lines.push(event.to_string());
    }
    assert_eq!(audit_story(&lines), Ok(FinalStatus::Passed));

    lines.retain(|line| !line.contains(r#""event":"round_finished""#));
    assert!(audit_story(&lines).unwrap_err().to_string().ends_with("passed no round"));
}
