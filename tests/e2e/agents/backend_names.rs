//! A log may name any sandbox backend, since a later release may add one. A policy may name only the known ones.

use std::fs;

use hmac::{Hmac, KeyInit, Mac};
use serde_json::Value;
use sha2::Sha256;

use crate::support::{Project, Run, assert_contains};

const AUDIT_KEY: &str = "dummy-audit-key-0123456789-0123456789";
const NODES: [&str; 1] = ["id: greet, command: echo hi"];

/// Makes the sealed evidence of a run that used this backend, and that was killed just after it started.
fn run_with_backend(project: &mut Project, backend: &str) -> Run {
    project.set_env("PARAPH_AUDIT_KEY", AUDIT_KEY);
    let run = project.run(&NODES, &[], 0);
    let mut start = run.events("run_started").remove(0);
    start["isolation"]["backend"] = backend.into();
    start.as_object_mut().unwrap().remove("mac");
    let canonical = |event: &Value| serde_json_canonicalizer::to_string(event).unwrap();
    let run_id = start["run_id"].as_str().unwrap();
    let signed = format!("paraph-audit-v1\n{run_id}\n{}\n{}", "0".repeat(64), canonical(&start));
    let mac = Hmac::<Sha256>::new_from_slice(AUDIT_KEY.as_bytes()).unwrap().chain_update(signed).finalize();
    start["mac"] = hex::encode(mac.into_bytes()).into();

    for entry in fs::read_dir(&run.evidence).unwrap() {
        let path = entry.unwrap().path();
        if path.is_file() {
            fs::remove_file(path).unwrap();
        }
    }
    fs::write(run.evidence.join("audit.jsonl"), format!("{}\n", canonical(&start))).unwrap();
    project.paraph(&["seal", run.path(), "--signing-key", project.key.to_str().unwrap()]).exits(0);
    run
}

#[test]
fn a_log_that_names_an_unknown_backend_is_shown_verified_replayed_and_resumed() {
    let mut project = Project::new();
    let run = run_with_backend(&mut project, "micro-vm");

    assert_eq!(project.paraph(&["show", run.path(), "--json"]).exits(0).json()["sandbox"], "micro-vm");
    project.paraph(&["show", run.path()]).exits(0);
    project.verify(&run.evidence, &["--allow-failed"]).exits(0).says("micro-vm");
    project.paraph(&["replay", run.path()]).exits(0);
    let resumed = project.run(&NODES, &["--resume", run.path()], 0);

    assert_eq!(run.statement()["predicate"]["isolation"]["backend"], "micro-vm");
    assert_eq!(resumed.output("greet"), "hi\n");
    assert_ne!(resumed.summary["sandbox"], "micro-vm", "a resumed run names the backend that it used itself");
}

#[test]
fn a_backends_name_stays_text_in_every_view() {
    let mut project = Project::new();
    let run = run_with_backend(&mut project, "<b>vm\u{1b}[2J");

    let page = fs::read_to_string(run.evidence.join("report.html")).unwrap();
    assert!(page.contains("b&gt;vm") || page.contains("b&#62;vm"), "{page}");
    assert!(!page.contains("<b>vm"));
    let verified = project.verify(&run.evidence, &["--allow-failed"]).exits(0).stdout;
    assert_contains(&verified, "<b>vm");
    assert!(!verified.contains('\u{1b}'));
    let replayed = project.paraph(&["replay", run.path()]).exits(0);
    assert!(!replayed.stdout.contains('\u{1b}') && !replayed.stderr.contains('\u{1b}'));
}

#[test]
fn a_policy_that_names_an_unknown_backend_is_refused() {
    let project = Project::new();
    project.policy("sandbox: {backend: micro-vm}", &[]);

    project.refuses(&NODES, &[], "micro-vm");
}
