//! Checks evidence. There is one verifier, it needs no repository and no network, and it fails closed.
//!
//! It shares no type with the code that writes events or schedules nodes. What it knows of a format is frozen here,
//! so that a later change elsewhere cannot turn an old receipt into a forgery. `recorded` and `replay` are no part of
//! it: they read evidence with today's types.

mod anchors;
mod bernstein;
mod bundle;
mod receipt;
pub mod recorded;
pub mod replay;
mod story;

use std::path::Path;

use serde::Serialize;
use serde_json::Value;

pub use bundle::Bundle;
use receipt::Receipt;

use crate::evidence::PublicKey;
use crate::evidence::timestamp::Certificates;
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
    /// Demands a timestamp from one of these authorities.
    pub timestamp_certificates: Option<Certificates>,
    /// Each must have cosigned the seal, with one of its keys.
    pub witnesses: Vec<Vec<PublicKey>>,
    /// The secret of a Bernstein audit directory.
    pub audit_key: Option<String>,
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
    pub format: Format,
    pub run_id: String,
    pub status: String,
    pub receipt_digest: Digest,
    /// The key's fingerprint.
    pub signer: String,
    pub pinned: bool,
    /// The signed predicate, less the log and the list of files.
    pub predicate: Value,
    /// What could have been changed unnoticed. Only Bernstein's formats have any.
    pub unsigned: Vec<String>,
    #[serde(skip)]
    pub log: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Format {
    Paraph,
    BernsteinReceipt,
    BernsteinAudit,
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

/// Takes an evidence directory, its zip, or `receipt.json` alone; or the like from Bernstein.
pub fn verify(path: &Path, demands: &Demands) -> Report {
    let mut checks = Checks::default();
    match check_all(path, demands, &mut checks) {
        Err(verdict) => Report { verdict, checks: checks.0, run: None },
        Ok(facts) => {
            let verdict = if !facts.pinned && !demands.integrity_only {
                Verdict::Unpinned
            } else if facts.format == Format::Paraph && facts.status != "passed" && !demands.allow_failed {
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
    if bernstein::is_audit_directory(&bundle) {
        return bernstein::check_audit(&mut bundle, demands, checks);
    }
    let bytes = checks.quietly("receipt", bundle.receipt())?;
    if !bundle.has_files() && bernstein::is_receipt(&bytes) {
        return bernstein::check_receipt(&bytes, demands, checks);
    }
    let receipt = checks.quietly("signature", Receipt::open(&bytes, &demands.keys))?;
    let pinned = checks.signer(&receipt.signer, demands)?;
    checks.note("chain", receipt.check_chain())?;
    checks.note("seal", receipt.check_seal())?;
    checks.note("files", bundle.check_files(&receipt))?;
    let story = checks.quietly("story", story::audit(&receipt).map_err(Refusal::from))?;
    checks.note("story", Ok(story.retell()))?;
    let receipt_digest = Digest::of(&bytes);
    anchors::check(&mut bundle, &receipt_digest, &receipt, demands, checks)?;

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
    let Receipt { run_id, signer, predicate, log, .. } = receipt;
    let (format, status, signer) = (Format::Paraph, story.status, signer.fingerprint());
    Ok(Facts { format, run_id, status, receipt_digest, signer, pinned, predicate, unsigned: Vec::new(), log })
}

#[derive(Default)]
struct Checks(Vec<Check>);

impl Checks {
    /// Notes whose signature held, and tells whether a key pins it.
    fn signer(&mut self, key: &PublicKey, demands: &Demands) -> Result<bool, Verdict> {
        let (pinned, signer) = (demands.keys.contains(key) || demands.own_key == Some(*key), key.fingerprint());
        let outcome = match (pinned, demands.keys.is_empty()) {
            (true, true) => Ok(format!("signed by your own key, {signer}")),
            (true, false) => Ok(format!("signed by the given key {signer}")),
            (false, true) => Ok(format!("signed by {signer}, which nothing pins")),
            (false, false) => Err(format!("signed by {signer}, which is not among the given keys")),
        };
        self.note("signature", outcome).map(|()| pinned)
    }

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

fn without_bom(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes)
}

#[cfg(test)]
pub fn audit_lines(lines: &[String]) -> Result<(), String> {
    story::audit_lines(lines)
}
