//! The seal, as other people's code reads it.

use signed_note::{Note, StandardVerifier, VerifierList};

use super::*;

#[test]
fn the_seal_is_a_signed_note_of_the_logs_merkle_root() {
    let project = Project::new();
    let public = [&[1], &signing_key(&project.key).verifying_key().as_bytes()[..]].concat();
    let nodes: Vec<String> = (0..8).map(|number| format!("id: n{number}, command: 'true'")).collect();
    for count in [1, 2, 3, 8] {
        let run = project.run(&nodes[..count].iter().map(String::as_str).collect::<Vec<_>>(), &[], 0);
        let (lines, name) = (log_lines(&run.evidence), format!("paraph/{}", run.summary["run_id"].as_str().unwrap()));
        let key = format!("{name}+{:08x}+{}", signed_note::key_id(&name, &public), STANDARD.encode(&public));
        let known = VerifierList::new(vec![Box::new(StandardVerifier::new(&key).unwrap())]);

        let note = Note::from_bytes(&fs::read(run.evidence.join("checkpoint")).unwrap()).unwrap();

        assert_eq!(note.verify(&known).unwrap().0.len(), 1);
        assert_eq!(note.text(), format!("{name}\n{}\n{}\n", lines.len(), merkle_root(&lines)).as_bytes());
    }
}

#[test]
fn the_log_is_canonical_and_its_macs_follow_from_the_audit_key() {
    use hmac::{KeyInit, Mac};
    let mut project = Project::new();
    project.set_env("PARAPH_AUDIT_KEY", "a secret of the operator's\n");
    let run = project.run(&["id: only, command: 'true'"], &[], 0);
    for line in log_lines(&run.evidence) {
        assert_eq!(serde_json_canonicalizer::pipe(&line).unwrap(), line);
    }
    let mut previous = "0".repeat(64);
    for mut event in log_events(&run.evidence) {
        let stated = event.as_object_mut().unwrap().remove("mac").unwrap();
        let mac = hmac::Hmac::<Sha256>::new_from_slice(b"a secret of the operator's").unwrap();
        let message = format!("paraph-audit-v1\n{}\n{previous}\n{event}", run.summary["run_id"].as_str().unwrap());
        previous = hex::encode(mac.chain_update(message).finalize().into_bytes());
        assert_eq!(stated, previous);
    }
}
