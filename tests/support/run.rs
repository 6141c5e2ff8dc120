//! A finished run, as a test looks at it.

use std::fs;
use std::path::PathBuf;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;

pub struct Run {
    /// What `--json` printed.
    pub summary: Value,
    pub stderr: String,
    pub evidence: PathBuf,
}

impl Run {
    /// Runs a `paraph run --json`, and checks only its exit code.
    #[track_caller]
    pub fn of(command: &mut std::process::Command, evidence: PathBuf, code: i32) -> Self {
        let output = super::Output::of(command).exits(code);
        Self { summary: output.json(), stderr: output.stderr, evidence }
    }

    pub fn path(&self) -> &str {
        self.evidence.to_str().unwrap()
    }

    #[track_caller]
    pub fn node(&self, id: &str) -> &Value {
        self.summary["nodes"].as_array().unwrap().iter().find(|node| node["id"] == id).expect("no such node")
    }

    /// Each fate is a status, or a failure's reason.
    #[track_caller]
    pub fn assert_fates(&self, fates: &[(&str, &str)]) {
        let fate = |id: &str| self.node(id)["reason"].as_str().or(self.node(id)["status"].as_str()).unwrap();
        let found: Vec<(&str, &str)> = fates.iter().map(|(id, _)| (*id, fate(id))).collect();
        assert_eq!(found, fates, "{}", self.stderr);
    }

    /// The last verdict of a gate in a kind of round.
    #[track_caller]
    pub fn gate(&self, round: &str, name: &str) -> &Value {
        let mut gates = self.summary["gates"].as_array().unwrap().iter();
        gates
            .rfind(|gate| gate["round"] == round && gate["gate"] == name)
            .unwrap_or_else(|| panic!("no such round:\n{}", self.stderr))
    }

    /// The log's events of one kind.
    pub fn events(&self, name: &str) -> Vec<Value> {
        let log = fs::read_to_string(self.evidence.join("audit.jsonl")).unwrap();
        log.lines()
            .map(|line| serde_json::from_str::<Value>(line).unwrap())
            .filter(|event| event["event"] == name)
            .collect()
    }

    pub fn blob(&self, digest: &Value) -> String {
        String::from_utf8_lossy(&fs::read(self.evidence.join("blobs").join(digest.as_str().unwrap())).unwrap())
            .into_owned()
    }

    pub fn output(&self, node: &str) -> String {
        self.blob(&self.node(node)["output"])
    }

    /// The receipt's payload.
    pub fn statement(&self) -> Value {
        let envelope: Value = serde_json::from_slice(&fs::read(self.evidence.join("receipt.json")).unwrap()).unwrap();
        serde_json::from_slice(&STANDARD.decode(envelope["payload"].as_str().unwrap()).unwrap()).unwrap()
    }

    /// Whether any file of the evidence, or the receipt's payload, holds this text.
    pub fn holds(&self, text: &str) -> bool {
        let files =
            walkdir::WalkDir::new(&self.evidence).into_iter().flatten().filter_map(|entry| fs::read(entry.path()).ok());
        files
            .chain([self.statement().to_string().into_bytes()])
            .any(|bytes| memchr::memmem::find(&bytes, text.as_bytes()).is_some())
    }
}
