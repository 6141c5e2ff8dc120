//! Decides which of the ledger's receipts count for a reader, and verifies them.

use std::collections::{BTreeMap, HashSet};

use anyhow::{Context, Result, bail, ensure};
use paraph_verify::layout::{self, RECEIPT};
use paraph_verify::ledger::{BUNDLE, witness_file};
use paraph_verify::{FinalStatus, verify_receipt};
use serde::Serialize;

use super::AuditRequest;
use super::changes::ChangeName;
use crate::base::with_hint;
use crate::event::{CommitId, TreeId};
use crate::evidence::{PublicKey, intact_run};
use crate::ledger::Ledger;
use crate::ledger::branch::damaged;
use crate::ledger::contents::{EntryFiles, LedgerContents};
use crate::ledger::stated::StatedRun;
use crate::plan::Digest;

/// A run whose receipt counts.
pub struct CountedRun {
    pub entry: usize,
    pub receipt: Digest,
    pub stated: StatedRun,
    /// The run passed, and had a gate. So its final tree passed every gate.
    pub vouches: bool,
    /// The change of each landed commit, and last that of them all.
    pub changes: Vec<ChangeName>,
}

impl CountedRun {
    pub fn final_tree(&self) -> &TreeId {
        self.stated.landed.as_ref().map_or(&self.stated.start.tree, |landed| &landed.tree)
    }

    /// Gives the number of commits that it landed.
    pub fn commits(&self) -> usize {
        self.changes.len().saturating_sub(1)
    }
}

/// An entry that is intact, but that the reader has no reason to believe.
#[derive(Serialize)]
pub struct UncountedEntry {
    pub entry: usize,
    pub reason: String,
}

/// A ledger, as far as one reader believes it.
pub struct CountedLedger {
    pub contents: LedgerContents,
    pub runs: Vec<CountedRun>,
    pub uncounted: Vec<UncountedEntry>,
    /// The fingerprint of each retired key, and the entry that retired it.
    pub retired: BTreeMap<String, u64>,
    /// The number of entries that every demanded witness has seen.
    pub witnessed: Option<u64>,
}

impl CountedLedger {
    /// Fails with the cause if the ledger is damaged, or is not one that the request can accept.
    pub fn read(ledger: &Ledger, tip: &CommitId, request: &AuditRequest) -> Result<Self> {
        let contents = LedgerContents::read(ledger, tip).with_context(damaged)?;
        if let Some(earlier) = &request.since {
            contents
                .checked
                .check_extends(earlier)
                .context("the ledger does not extend the checkpoint of `--since`")?;
        }
        let seen = request.witnesses.iter().map(|keys| entries_seen_by(keys, ledger, tip, &contents));
        let witnessed = seen.collect::<Result<Vec<u64>>>()?.into_iter().min();
        let retired = contents.checked.retirements(&request.signers.keys);
        let mut counted = Self { contents, runs: Vec::new(), uncounted: Vec::new(), retired, witnessed };
        let last = counted.contents.checked.entries.len() - 1;
        counted.check_recorder(last, request).context(with_hint(
            "the checkpoint is foreign",
            "if that key is one of yours and is not retired, give it too with `--public-key`",
        ))?;

        let verdicts = counted.contents.map_entries(|entry, files| counted.count(entry, files, request));
        let mut known = HashSet::new();
        for (entry, verdict) in verdicts.with_context(damaged)?.into_iter().enumerate() {
            match verdict {
                // A receipt is recorded again when it gains an attestation or a bundle.
                Ok(run) => counted.runs.extend(run.filter(|run| known.insert(run.receipt.clone()))),
                Err(reason) => counted.uncounted.push(UncountedEntry { entry, reason: format!("{reason:#}") }),
            }
        }
        let entries = &counted.contents.checked.entries;
        let counts_elsewhere = |entry: usize| entries[entry].0.files.get(RECEIPT).is_some_and(|id| known.contains(id));
        counted.uncounted.retain(|uncounted| !counts_elsewhere(uncounted.entry));
        Ok(counted)
    }

    /// Fails with the reason if an entry does not count. It gives `None` for one that counts and is not a run.
    fn count(&self, entry: usize, files: &EntryFiles, request: &AuditRequest) -> Result<Option<CountedRun>> {
        self.check_recorder(entry, request)?;
        let Some(receipt) = files.get(RECEIPT) else { return Ok(None) };
        ensure!(self.witnessed.is_none_or(|seen| (entry as u64) < seen), "a witness has not cosigned it yet");
        let mut demands = request.signers.clone();
        demands.bundle = files.get(BUNDLE).cloned();
        ensure!(demands.identity.is_none() || demands.bundle.is_some(), "it has no Sigstore bundle");
        let run = intact_run(verify_receipt(receipt, &demands)).context("its receipt is refused")?;
        ensure!(run.pinned, "nothing pins the signer of its receipt");
        self.check_not_retired(&run.signer, entry).context("its receipt is refused")?;

        let stated = StatedRun::of(&run)?;
        let mut changes = Vec::new();
        for digest in stated.patches() {
            let patch = files.get(layout::blob(digest).as_str()).filter(|patch| Digest::of(patch) == *digest);
            changes.push(ChangeName::of_patch(patch.context("it lacks a patch that its receipt names")?));
        }
        let vouches = run.status == FinalStatus::Passed && run.claims.checked;
        Ok(Some(CountedRun { entry, receipt: run.receipt_digest, stated, vouches, changes }))
    }

    /// A reader who gives an identity and no key has nothing to hold the recorder to.
    fn check_recorder(&self, entry: usize, request: &AuditRequest) -> Result<()> {
        let (keys, (_, recorder)) = (&request.signers.keys, &self.contents.checked.entries[entry]);
        let fingerprint = recorder.fingerprint();
        ensure!(
            keys.is_empty() || keys.contains(recorder),
            "signed by {fingerprint}, which is not among the given keys"
        );
        self.check_not_retired(&fingerprint, entry)
    }

    fn check_not_retired(&self, fingerprint: &str, entry: usize) -> Result<()> {
        match self.retired.get(fingerprint) {
            Some(&retired) if retired < entry as u64 => bail!("signed by {fingerprint}, which entry {retired} retired"),
            _ => Ok(()),
        }
    }
}

/// Gives the number of entries that one witness has cosigned, with any of its keys.
fn entries_seen_by(keys: &[PublicKey], ledger: &Ledger, tip: &CommitId, contents: &LedgerContents) -> Result<u64> {
    let mut seen = None;
    for key in keys {
        if let Some(note) = ledger.read(tip, &witness_file(key))? {
            let size = contents.checked.check_cosigned(&note, key).context("the ledger is not what its witness saw")?;
            seen = seen.max(Some(size));
        }
    }
    seen.with_context(|| {
        let key = keys.first().map(PublicKey::fingerprint).unwrap_or_default();
        with_hint(format!("the ledger has no cosignature by {key}"), "have the witness run `paraph witness --ledger`")
    })
}
