//! The bodies of the fuzz targets in `fuzz/`. Each takes any bytes, and must neither panic nor hang.
//!
//! This module exists only for those targets, and is no part of paraph's interface.

use std::path::Path;
use std::sync::LazyLock;

use paraph_verify::account::Account;
use paraph_verify::ledger::{CheckedLedger, LedgerEntry, LedgerHead};
use paraph_verify::{Demands, Digest, audit_story, checkpoint, envelope, layout, verify_zip_or_receipt};
use serde_json::Value;

pub use crate::agent::fuzzing::streams;
use crate::event::RunState;
use crate::evidence::{Blobs, KeyOrigin, Signer, parse_entries};
pub use crate::gate::fuzzing::reports;
use crate::plan::{Manifest, Plan, Policy};
use crate::report::terminal::{self, Style};
use crate::report::{html, json, junit};
use crate::schedule::replay::replay;

static SIGNER: LazyLock<Option<Signer>> = LazyLock::new(|| Signer::generate(KeyOrigin::OneTime).ok());
/// The receipt for which the timestamp among the seeds was made has this digest.
const STAMPED_RECEIPT: &str = "81235c6e3b0cdf6d1aa1083496a61956cdb2ff11b23c10a0b12ec4f9da98a9fc";

/// Reads a manifest or a plan of Bernstein's, and either plans it or writes out its problems.
pub fn manifest(input: &[u8]) {
    match Manifest::read("job.yaml", input) {
        Ok(manifest) => drop(Plan::new(&manifest, &Policy::default(), Some("a goal")).graph()),
        Err(problems) => drop(problems.to_string()),
    }
}

/// Reads the input as a policy, and as a role's file.
pub fn policy(input: &[u8]) {
    let as_policy = Policy::read("policy.yaml", input).map(drop);
    let as_role = Policy::default().add_role_files(&[(".paraph/roles/backend.md".to_owned(), input.to_vec())]);
    for problems in [as_policy, as_role].into_iter().filter_map(Result::err) {
        drop(problems.to_string());
    }
}

/// Reads a log that nobody has signed: as the verifier does, and as `replay` and the views do.
pub fn log(input: &[u8]) {
    let lines: Vec<String> = String::from_utf8_lossy(input).lines().map(str::to_owned).collect();
    drop(audit_story(&lines));
    let Ok(entries) = parse_entries(&lines) else { return };
    drop(replay(&entries, true));
    let (Some(state), Some(signer)) = (RunState::of(&entries), &*SIGNER) else { return };
    let nowhere = Path::new("/dev/null");
    drop(terminal::recap(&state, nowhere, None, Style { colour: false }));
    drop(json::document(&state, nowhere));
    drop(junit::render(&state));
    drop(html::render(&state, &entries, nowhere, &Blobs::at(nowhere), signer));
}

/// Verifies a zip or a receipt. A bare statement is signed first, since anyone can sign any statement.
pub fn evidence(input: &[u8]) {
    let signed = signed_statement(input);
    drop(Account::of(&verify_zip_or_receipt(signed.as_deref().unwrap_or(input), &Demands::default())));
}

/// Mends the chain, the seal and the signature of a statement, so that the verifier goes on to what it says.
fn signed_statement(input: &[u8]) -> Option<Vec<u8>> {
    let (mut statement, signer): (Value, _) = (serde_json::from_slice(input).ok()?, SIGNER.as_ref()?);
    let predicate = statement.get_mut("predicate")?;
    let mut log: Vec<String> = Vec::new();
    for line in predicate.get("log")?.as_array()? {
        let mut event: serde_json::Map<String, Value> = serde_json::from_str(line.as_str()?).ok()?;
        let previous = log.last().map_or(Digest::from([0; 32]), |line| Digest::of(line.as_bytes()));
        event.extend([("seq".to_owned(), log.len().into()), ("prev".to_owned(), previous.as_str().into())]);
        log.push(Value::from(event).to_string());
    }
    let seal = checkpoint::sign(predicate.get("run_id")?.as_str()?, &log, signer);
    for (name, text) in [(layout::LOG, log.join("\n") + "\n"), (layout::CHECKPOINT, seal.clone())] {
        *predicate.get_mut("files")?.get_mut(name)? = Digest::of(text.as_bytes()).as_str().into();
    }
    *predicate.pointer_mut("/signer/public_key")? = signer.public_key().to_pem().into();
    *predicate.get_mut("checkpoint")? = seal.into();
    *predicate.get_mut("log")? = log.into();
    Some(envelope::sign(statement.to_string().as_bytes(), signer))
}

/// Checks a ledger, which is given as a witness's cosignature, the checkpoint and the entries, with a NUL between them.
pub fn ledger(input: &[u8]) {
    let mut parts = input.split(|byte| *byte == 0);
    let cosigned = parts.next().unwrap_or_default();
    let checkpoint = String::from_utf8_lossy(parts.next().unwrap_or_default());
    let entries: Vec<&[u8]> = parts.collect();
    if let (Ok(ledger), Some(witness)) = (CheckedLedger::check(&checkpoint, &entries), &*SIGNER) {
        drop(ledger.check_cosigned(cosigned, &witness.public_key()));
    }
    drop(LedgerHead::open(&checkpoint, entries.last().unwrap_or(&input)));
    for entry in entries {
        drop(LedgerEntry::parse(entry).map(|entry| entry.recorder_key()));
    }
}

/// Reads the input as an authority's timestamp.
pub fn timestamp(input: &[u8]) {
    if let Ok(receipt) = Digest::try_from(STAMPED_RECEIPT.to_owned()) {
        drop(paraph_verify::timestamp::check_response(input, &receipt));
    }
}
