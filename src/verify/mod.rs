//! Checks evidence. There is one verifier, it needs no repository and no network, and it fails closed.
//!
//! It shares no type with the code that writes events or schedules nodes. What it knows of a format is frozen here,
//! so that a later change elsewhere cannot turn an old receipt into a forgery.

mod bundle;
mod receipt;
mod story;

use std::path::Path;

use serde::Serialize;
use serde_json::Value;

pub use bundle::Bundle;
use receipt::Receipt;

use crate::evidence::PublicKey;
use crate::plan::Digest;

/// What the evidence must show, beyond being intact.
#[derive(Default)]
pub struct Demands {
    /// If there are any, the signer must be among them.
    pub keys: Vec<PublicKey>,
    /// Pins the signer if it matches, and is not held against the evidence if it does not.
    pub own_key: Option<PublicKey>,
    /// The id of a tree, or of the start or result commit, that must have passed the result's round.
    pub gated: Option<String>,
    pub repository: Option<String>,
    pub policy_digest: Option<Digest>,
    pub integrity_only: bool,
    pub allow_failed: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    Verified,
    /// Tampered, incomplete, signed by another key, or not what was demanded.
    Rejected,
    Unsupported,
    /// Intact, but no key pins the signer.
    Unpinned,
    /// Authentic, but the run did not pass.
    NotPassed,
}

#[derive(Debug, Serialize)]
pub struct Check {
    pub check: &'static str,
    pub ok: bool,
    pub detail: String,
}

#[derive(Debug, Serialize)]
pub struct Report {
    pub verdict: Verdict,
    /// In order, up to the first that failed.
    pub checks: Vec<Check>,
    /// What the receipt says. Present only when every check held.
    pub run: Option<Facts>,
}

#[derive(Debug, Serialize)]
pub struct Facts {
    pub run_id: String,
    pub status: String,
    pub receipt_digest: Digest,
    /// The key's fingerprint.
    pub signer: String,
    pub pinned: bool,
    /// The signed predicate, less the log and the list of files.
    pub predicate: Value,
    #[serde(skip)]
    pub log: Vec<String>,
}

/// Why evidence is not accepted.
#[derive(Debug)]
pub enum Refusal {
    Rejected(String),
    Unsupported(String),
}

impl From<String> for Refusal {
    fn from(why: String) -> Self {
        Self::Rejected(why)
    }
}

/// Takes an evidence directory, its zip, or `receipt.json` alone.
pub fn verify(path: &Path, demands: &Demands) -> Report {
    let mut checks = Checks::default();
    match check_all(path, demands, &mut checks) {
        Err(verdict) => Report { verdict, checks: checks.0, run: None },
        Ok(facts) => {
            let verdict = if !facts.pinned && !demands.integrity_only {
                Verdict::Unpinned
            } else if facts.status != "passed" && !demands.allow_failed {
                Verdict::NotPassed
            } else {
                Verdict::Verified
            };
            Report { verdict, checks: checks.0, run: Some(facts) }
        }
    }
}

fn check_all(path: &Path, demands: &Demands, checks: &mut Checks) -> Result<Facts, Verdict> {
    let mut bundle = checks.quietly("receipt", Bundle::open(path))?;
    let bytes = checks.quietly("receipt", bundle.receipt())?;
    let receipt = checks.quietly("signature", Receipt::open(&bytes, &demands.keys))?;
    let signer = receipt.signer.fingerprint();
    let pinned = demands.keys.iter().chain(&demands.own_key).any(|key| *key == receipt.signer);
    checks.note(
        "signature",
        match (pinned, demands.keys.is_empty()) {
            (true, true) => Ok(format!("signed by your own key, {signer}")),
            (true, false) => Ok(format!("signed by the given key {signer}")),
            (false, true) => Ok(format!("signed by {signer}, which nothing pins")),
            (false, false) => Err(format!("signed by {signer}, which is not among the given keys")),
        },
    )?;
    checks.note("chain", receipt.check_chain())?;
    checks.note("seal", receipt.check_seal())?;
    checks.note("files", bundle.check_files(&receipt))?;
    let story = checks.quietly("story", story::audit(&receipt).map_err(Refusal::from))?;
    checks.note("story", Ok(story.retell()))?;

    if let Some(wanted) = &demands.gated {
        checks.note("commit", story.check_gated(wanted))?;
    }
    let stated = |pointer: &str| receipt.predicate.pointer(pointer).and_then(Value::as_str);
    let pins = [
        ("repository", demands.repository.as_deref(), stated("/identity/repository")),
        ("policy", demands.policy_digest.as_ref().map(Digest::as_str), stated("/policy/digest")),
    ];
    for (check, wanted, found) in pins {
        let Some(wanted) = wanted else { continue };
        let matching = found.filter(|found| found.eq_ignore_ascii_case(wanted)).map(str::to_owned);
        checks.note(
            check,
            matching.ok_or_else(|| format!("the receipt says {}, not {wanted}", found.unwrap_or("nothing"))),
        )?;
    }
    let Receipt { run_id, predicate, log, .. } = receipt;
    Ok(Facts { run_id, status: story.status, receipt_digest: Digest::of(&bytes), signer, pinned, predicate, log })
}

#[derive(Default)]
struct Checks(Vec<Check>);

impl Checks {
    fn note(&mut self, check: &'static str, outcome: Result<String, String>) -> Result<(), Verdict> {
        let detail = self.quietly(check, outcome.map_err(Refusal::from))?;
        self.0.push(Check { check, ok: true, detail });
        Ok(())
    }

    /// Notes only a failure.
    fn quietly<T>(&mut self, check: &'static str, outcome: Result<T, Refusal>) -> Result<T, Verdict> {
        outcome.map_err(|refusal| {
            let (verdict, detail) = match refusal {
                Refusal::Rejected(why) => (Verdict::Rejected, why),
                Refusal::Unsupported(why) => (Verdict::Unsupported, why),
            };
            self.0.push(Check { check, ok: false, detail });
            verdict
        })
    }
}

fn require(holds: bool, otherwise: impl FnOnce() -> String) -> Result<(), String> {
    if holds { Ok(()) } else { Err(otherwise()) }
}
