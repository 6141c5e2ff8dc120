//! Evidence to attack, and the means to attack it.

use std::fs;
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use ed25519_dalek::pkcs8::DecodePrivateKey;
use ed25519_dalek::{Signer, SigningKey};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{Project, Run, TESTS_GATE};

pub const NODES: [&str; 2] = ["@code", "id: after, command: cat greet.txt, depends_on: [code]"];

/// A project with a gate, and a run in which one change lands.
pub fn passed_run() -> (Project, Run) {
    let project = Project::new();
    project.policy(TESTS_GATE, &[("code", "echo hi > greet.txt; echo done")]);
    let run = project.run(&NODES, &[], 0);
    (project, run)
}

pub fn text(path: &Path) -> &str {
    path.to_str().unwrap()
}

pub fn sha256(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(Sha256::digest(bytes))
}

/// Each file under a directory, by its name from there.
pub fn files_in(directory: &Path) -> Vec<(String, Vec<u8>)> {
    let entries = walkdir::WalkDir::new(directory).sort_by_file_name().into_iter().flatten();
    let files = entries.filter(|entry| entry.file_type().is_file()).map(|entry| entry.into_path());
    files.map(|path| (text(path.strip_prefix(directory).unwrap()).to_owned(), fs::read(&path).unwrap())).collect()
}

pub fn copy_of(project: &Project, directory: &Path, name: &str) -> PathBuf {
    let _ = fs::remove_dir_all(project.root.join(name));
    for (file, bytes) in files_in(directory) {
        project.write(&format!("../{name}/{file}"), bytes);
    }
    project.root.join(name)
}

pub fn log_lines(evidence: &Path) -> Vec<String> {
    fs::read_to_string(evidence.join("audit.jsonl")).unwrap().lines().map(str::to_owned).collect()
}

pub fn log_text(lines: &[String]) -> String {
    lines.iter().map(|line| format!("{line}\n")).collect()
}

pub fn log_events(evidence: &Path) -> Vec<Value> {
    log_lines(evidence).iter().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// The first event of a kind.
pub fn first<'a>(events: &'a mut [Value], name: &str) -> &'a mut Value {
    events.iter_mut().find(|event| event["event"] == name).unwrap()
}

/// A JSON pointer to every value in a document, containers included.
pub fn pointers(value: &Value) -> Vec<String> {
    let children: Vec<(String, &Value)> = match value {
        Value::Object(fields) => fields.iter().map(|(name, field)| (name.replace('/', "~1"), field)).collect(),
        Value::Array(items) => items.iter().enumerate().map(|(index, item)| (index.to_string(), item)).collect(),
        _ => Vec::new(),
    };
    let under = |(name, child): (String, &Value)| {
        pointers(child).into_iter().chain([String::new()]).map(move |rest| format!("/{name}{rest}"))
    };
    children.into_iter().flat_map(under).collect()
}

/// Makes another key pair, and returns its private and its public file.
pub fn another_key(project: &Project, name: &str) -> (PathBuf, PathBuf) {
    let private = project.root.join(format!("{name}.pem"));
    project.paraph(&["keygen", text(&private)]).exits(0);
    (private, project.root.join(format!("{name}.pub.pem")))
}

pub fn signing_key(file: &Path) -> SigningKey {
    SigningKey::from_pkcs8_pem(&fs::read_to_string(file).unwrap()).unwrap()
}

pub fn merkle_root(lines: &[String]) -> String {
    let mut tree = ct_merkle::mem_backed_tree::MemoryBackedTree::<Sha256, String>::new();
    lines.iter().for_each(|line| tree.push(line.clone()));
    STANDARD.encode(tree.root().as_bytes())
}

/// A receipt as the holder of the right key could forge it: chained, sealed and signed over any events and claims.
pub fn forge(project: &Project, run: &Run, edit: impl FnOnce(&mut Vec<Value>, &mut Value)) -> PathBuf {
    let (mut events, mut statement, key) = (log_events(&run.evidence), run.statement(), signing_key(&project.key));
    edit(&mut events, &mut statement["predicate"]);
    let mut lines: Vec<String> = Vec::new();
    for mut event in events {
        event["seq"] = lines.len().into();
        event["prev"] = lines.last().map_or("0".repeat(64), sha256).into();
        lines.push(event.to_string());
    }
    let predicate = &mut statement["predicate"];
    let name = format!("paraph/{}", predicate["run_id"].as_str().unwrap());
    let body = format!("{name}\n{}\n{}\n", lines.len(), merkle_root(&lines));
    let id = signed_note::key_id(&name, &[&[1], &key.verifying_key().as_bytes()[..]].concat());
    let signature = [&id.to_be_bytes()[..], &key.sign(body.as_bytes()).to_bytes()].concat();
    let note = format!("{body}\n— {name} {}\n", STANDARD.encode(signature));
    predicate["files"]["audit.jsonl"] = sha256(log_text(&lines)).into();
    predicate["files"]["checkpoint"] = sha256(&note).into();
    (predicate["log"], predicate["checkpoint"]) = (lines.into(), note.into());

    let (kind, payload) = ("application/vnd.in-toto+json", statement.to_string());
    let signature = key.sign(format!("DSSEv1 {} {kind} {} {payload}", kind.len(), payload.len()).as_bytes());
    let mut envelope: Value = serde_json::from_slice(&fs::read(run.evidence.join("receipt.json")).unwrap()).unwrap();
    envelope["payload"] = json!(STANDARD.encode(payload));
    envelope["signatures"][0]["sig"] = json!(STANDARD.encode(signature.to_bytes()));
    project.write("../forged.json", envelope.to_string())
}

/// Runs a property on the same cases every time.
pub fn for_seeded_cases<S: proptest::strategy::Strategy>(cases: usize, strategy: S, mut check: impl FnMut(S::Value)) {
    use proptest::strategy::ValueTree;
    let mut runner = proptest::test_runner::TestRunner::deterministic();
    (0..cases).for_each(|_| check(strategy.new_tree(&mut runner).unwrap().current()));
}
