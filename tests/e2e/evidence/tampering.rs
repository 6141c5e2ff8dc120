//! Somebody without the key changes the evidence. Nothing that they do verifies.

use proptest::prelude::any;
use proptest::sample::Index;

use super::*;

fn remove(document: &mut Value, pointer: &str) {
    let (parent, last) = pointer.rsplit_once('/').unwrap();
    match document.pointer_mut(parent).unwrap() {
        Value::Array(items) => drop(items.remove(last.parse().unwrap())),
        object => drop(object.as_object_mut().unwrap().remove(&last.replace("~1", "/")).unwrap()),
    }
}

#[test]
fn no_field_of_the_receipt_can_be_changed_or_dropped() {
    let (project, run) = passed_run();
    // Signed again as this test writes JSON, so that each edit is the only difference.
    let envelope: Value = serde_json::from_slice(&fs::read(forge(&project, &run, |_, _| {})).unwrap()).unwrap();
    let statement = serde_json::from_slice(&STANDARD.decode(envelope["payload"].as_str().unwrap()).unwrap()).unwrap();
    let write_envelope = |envelope: &Value| project.write("../changed.json", envelope.to_string());
    let write_statement = |statement: &Value| {
        let mut envelope = envelope.clone();
        envelope["payload"] = STANDARD.encode(statement.to_string()).into();
        write_envelope(&envelope)
    };
    let documents = [(envelope.clone(), &write_envelope as &dyn Fn(&Value) -> PathBuf), (statement, &write_statement)];

    for (document, write) in documents {
        project.verify(&write(&document), &[]).exits(0);
        for pointer in pointers(&document) {
            let (mut changed, mut dropped) = (document.clone(), document.clone());
            *changed.pointer_mut(&pointer).unwrap() = "other".into();
            remove(&mut dropped, &pointer);
            for tampered in [changed, dropped] {
                let code = project.verify(&write(&tampered), &["--integrity-only", "--allow-failed"]).code;
                assert_eq!(code, 1, "{pointer}");
            }
        }
    }
    let mut padded = envelope.clone();
    padded["status"] = "passed".into();
    project.verify(&write_envelope(&padded), &[]).exits(1);
}

#[test]
fn no_line_of_the_log_can_be_changed_dropped_moved_doubled_or_spliced_in() {
    let (project, run) = passed_run();
    let (lines, foreign) = (log_lines(&run.evidence), log_lines(&project.run(&NODES, &["--no-cache"], 0).evidence));
    for at in 0..lines.len() {
        let edited = |edit: &dyn Fn(&mut Vec<String>)| {
            let mut lines = lines.clone();
            edit(&mut lines);
            lines
        };
        let attempts = [
            (at, edited(&|lines| lines[at] = lines[at].replacen("\"time\":\"2", "\"time\":\"1", 1))),
            (at, edited(&|lines| drop(lines.remove(at)))),
            (at + 1, edited(&|lines| lines.insert(at, lines[at].clone()))),
            (at, edited(&|lines| lines[at] = foreign[at].clone())),
            (at, edited(&|lines| lines.truncate(at))),
            (at.saturating_sub(1), edited(&|lines| lines.swap(at.max(1) - 1, at.max(1)))),
        ];
        for (first_bad, tampered) in attempts {
            fs::write(run.evidence.join("audit.jsonl"), log_text(&tampered)).unwrap();
            project.verify(&run.evidence, &[]).exits(1).says(&format!("at line {} of", first_bad + 1));
        }
    }
    fs::write(run.evidence.join("audit.jsonl"), log_text(&lines)).unwrap();
    project.verify(&run.evidence, &[]).exits(0);
}

#[test]
fn no_file_can_be_changed_cut_removed_or_swapped_with_another_runs() {
    let (project, run) = passed_run();
    let other = project.run(&NODES, &[], 0);
    for (name, bytes) in files_in(&run.evidence) {
        let path = run.evidence.join(&name);
        let mut versions = vec![[&bytes[..], b"x"].concat()];
        versions.extend(
            [0, 1, bytes.len() / 2, bytes.len().saturating_sub(1)].map(|end| bytes[..end.min(bytes.len())].to_vec()),
        );
        versions.extend(fs::read(other.evidence.join(&name)));
        for version in versions.into_iter().filter(|version| *version != bytes) {
            fs::write(&path, version).unwrap();
            project.verify(&run.evidence, &[]).exits(1).says(if name == "receipt.json" { "REJECTED" } else { &name });
        }
        fs::remove_file(&path).unwrap();
        project.verify(&run.evidence, &[]).exits(1).says(&name);
        std::os::unix::fs::symlink(project.write("../elsewhere", &bytes), &path).unwrap();
        project.verify(&run.evidence, &[]).exits(1).says("is a link");
        fs::remove_file(&path).unwrap();
        fs::write(&path, bytes).unwrap();
    }
    project.verify(&run.evidence, &[]).exits(0);
}

#[test]
fn no_file_can_be_added() {
    let (project, run) = passed_run();
    let blob = format!("blobs/{}", sha256("more"));
    for name in ["notes.txt", ".hidden", &blob, "blobs/deep/er", "attestations/approval.txt", "attestations/a/b.tsr"] {
        let copy = copy_of(&project, &run.evidence, "copy");
        project.write(&format!("../copy/{name}"), "more");
        project.verify(&copy, &[]).exits(1).says(name);
    }
}

#[test]
fn mutated_bytes_are_refused_and_nothing_panics() {
    let (project, run) = passed_run();
    let mut files = files_in(&run.evidence);
    files.retain(|(name, _)| !name.starts_with("blobs/"));
    for_seeded_cases(150, (any::<Index>(), any::<Index>(), 1..=255_u8), |(file, place, flip)| {
        let (name, bytes) = file.get(&files);
        let mut mutated = bytes.clone();
        mutated[place.index(bytes.len())] ^= flip;
        fs::write(run.evidence.join(name), mutated).unwrap();
        project.verify(&run.evidence, &["--integrity-only"]).exits(1);
        if name == "audit.jsonl" {
            for command in ["show", "replay"] {
                assert!((0..=2).contains(&project.paraph(&[command, run.path()]).code), "{command}");
            }
        }
        fs::write(run.evidence.join(name), bytes).unwrap();
    });
}
