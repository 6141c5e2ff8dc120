//! Checks `.sdd/audit`: one HMAC chain across a file for each day, with checkpoints under the same secret.
//!
//! The chain alone cannot show a lost tail, and anyone can remake the seals in `merkle/`. So a checkpoint is required.

use std::collections::BTreeMap;
use std::io::Read;

use serde_json::json;

use super::MAX_BYTES;
use super::chain::{AuditChain, AuditKeys, Days};
use super::checkpoint::{self, CHECKPOINTS};
use crate::checklist::{Checklist, FailedCheck, as_check};
use crate::layout::{LOG, RECEIPT};
use crate::{Claims, Demands, EvidenceFormat, Files, FinalStatus, Refusal, VerifiedRun, read_file};

const NO_KEY: &str = "this is an audit directory of Bernstein's; set PARAPH_AUDIT_KEY to the text of its audit.key";
const UNSIGNED: [&str; 3] = [
    "who wrote it: whoever can verify it holds the key that could have written it",
    "the end: the log and its checkpoints could have been cut back together to an earlier checkpoint",
    "every other file in the directory",
];

pub(crate) fn is_audit_directory(files: &dyn Files) -> bool {
    if files.size(RECEIPT).is_some() || files.size(LOG).is_some() {
        return false;
    }
    let is_day = |name: &str| name.strip_suffix(".jsonl").is_some_and(|day| day.parse::<jiff::civil::Date>().is_ok());
    files.names().iter().any(|name| name == CHECKPOINTS || is_day(name))
}

pub(crate) fn check_audit(
    files: &mut dyn Files,
    demands: &Demands,
    checks: &mut Checklist,
) -> Result<VerifiedRun, FailedCheck> {
    let keys = demands.bernstein_audit_key.as_deref().and_then(AuditKeys::from_secret);
    let keys = as_check("chain", keys.ok_or_else(|| Refusal::unsupported(NO_KEY)))?;
    let days = as_check("files", read_days(files))?;
    let chain = as_check("chain", AuditChain::check(&days, &keys))?;
    checks.pass("chain", format!("{} events, each bound to the one before by the audit key", chain.count));
    let last = as_check("checkpoint", checkpoint::read_last(files, &keys))?;
    as_check("checkpoint", last.extent.check(&days, &chain))?;
    let covered = last.extent.entry_count;
    checks.pass("checkpoint", format!("made with the audit key, it covers {covered} events"));
    as_check("seal", checkpoint::check_newest_seal(files, &last.extent, &days, &chain))?;
    if !demands.keys.is_empty() {
        let message = "an audit directory of Bernstein's is not signed by any public key";
        return Err(FailedCheck::unmet("signature", message));
    }
    super::refuse_demands(demands)?;

    let mut unsigned = Vec::from(UNSIGNED.map(str::to_owned));
    if chain.count > covered {
        unsigned.push(format!("the events after the last checkpoint ({}) could be dropped", chain.count - covered));
    }
    Ok(VerifiedRun {
        format: EvidenceFormat::BernsteinAudit,
        run_id: String::new(),
        status: FinalStatus::Unknown,
        receipt_digest: last.digest,
        signer: "PARAPH_AUDIT_KEY".to_owned(),
        pinned: true,
        attested_by: None,
        claims: Claims::read(json!({"events": chain.count, "checkpointed": covered})),
        unsigned,
        log: Vec::new(),
        checkpoint: String::new(),
        files: BTreeMap::new(),
    })
}

/// Reads the log of each day, and unpacks those that were archived.
fn read_days(files: &mut dyn Files) -> Result<Days, Refusal> {
    let mut days = Days::new();
    let mut bytes_left = MAX_BYTES;
    for name in files.names() {
        let archived = name.strip_prefix("archive/").and_then(|name| name.strip_suffix(".gz"));
        let day = archived.unwrap_or(&name);
        if !day.ends_with(".jsonl") || day.contains('/') {
            continue;
        }
        let mut content = read_file(files, &name, MAX_BYTES)?;
        if archived.is_some() {
            content = gunzip(&content, bytes_left + 1).map_err(|error| rejection!("cannot read {name}: {error}"))?;
        }
        require!(content.len() as u64 <= bytes_left, "the log is larger than 1 GiB");
        bytes_left -= content.len() as u64;
        require!(!days.contains_key(day), "{day} is both live and archived");
        days.insert(day.to_owned(), content);
    }
    Ok(days)
}

fn gunzip(packed: &[u8], max_bytes: u64) -> std::io::Result<Vec<u8>> {
    let mut content = Vec::new();
    flate2::read::MultiGzDecoder::new(packed).take(max_bytes).read_to_end(&mut content)?;
    Ok(content)
}
