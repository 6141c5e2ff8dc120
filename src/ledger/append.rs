//! Adds a run, or the retirement of a key, to the ledger.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;
use jiff::tz::Offset;
use paraph_verify::layout::{self, RECEIPT};
use paraph_verify::ledger::{BUNDLE, ENTRY, EntryContent, LedgerEntry, LedgerHead, entry_directory};
use paraph_verify::{Demands, EvidenceFormat, VerifiedRun};

use super::branch::LedgerCommit;
use super::stated::{StatedRun, charge_of};
use super::{CHECKPOINT, Ledger};
use crate::base::{fill_randomly, with_hint};
use crate::event::{CommitId, EarlierRun};
use crate::evidence::{Evidence, KeyOrigin, Signer, intact_run};
use crate::plan::Digest;

/// The size of the largest file of an entry. GitHub refuses a push with a larger one.
pub(super) const MAX_FILE_BYTES: usize = 100 << 20;

const README: &str = "# paraph's ledger\n\n\
    This branch holds the receipts of paraph's runs. `paraph record` adds to it, and `paraph audit` checks it.\n\
    Do not edit, merge or delete it.\n";

/// What one entry is to add.
pub struct Addition {
    /// What it is, for people, such as "run 1a2b3c (passed)".
    pub title: String,
    /// The name under which the index finds it again: the receipt's digest, or the retired key's fingerprint.
    name: String,
    files: BTreeMap<String, Vec<u8>>,
    retires: Option<String>,
    /// The id of each run that it tells of, and what that run was charged.
    charges: Vec<(String, f64)>,
    /// The fingerprint of the key that signed its receipt.
    receipt_signer: Option<String>,
}

/// Where an addition is in the ledger.
pub struct Appended {
    pub number: u64,
    /// The ledger did not have it before.
    pub is_new: bool,
    /// The entry that retired the key of its receipt, if one did before this.
    pub signer_retired_at: Option<u64>,
    /// The fingerprint of the key that signed the checkpoint before, if that was another.
    pub earlier_signer: Option<String>,
    pub(super) tip: CommitId,
}

impl Addition {
    /// Takes the receipt, the landed patches and the attestations from some evidence. It must be intact, but any key
    /// may have signed it, and the run may have failed.
    pub fn of_run(evidence: &Path, bundle: Option<Vec<u8>>) -> Result<Self> {
        let mut evidence = Evidence::open(evidence)?;
        let run = intact_run(evidence.verify(&Demands::default()))?;
        ensure!(run.format == EvidenceFormat::Paraph, "only paraph's own evidence goes into a ledger");
        let stated = StatedRun::of(&run)?;
        let mut files = BTreeMap::from_iter(evidence.attestations()?);
        files.insert(RECEIPT.to_owned(), evidence.receipt()?);
        files.extend(bundle.map(|bundle| (BUNDLE.to_owned(), bundle)));
        for patch in stated.patches() {
            files.insert(layout::blob(patch), evidence.blob(patch)?);
        }
        if let Some((name, _)) = files.iter().find(|(_, content)| content.len() > MAX_FILE_BYTES) {
            bail!("{name} is larger than the {} MiB that a ledger takes", MAX_FILE_BYTES >> 20);
        }
        Ok(Self::of_receipt(&run, &stated, files))
    }

    fn of_receipt(run: &VerifiedRun, stated: &StatedRun, files: BTreeMap<String, Vec<u8>>) -> Self {
        Self {
            title: format!("run {} ({})", run.run_id, run.status),
            name: run.receipt_digest.to_string(),
            files,
            retires: None,
            charges: stated.charges(),
            receipt_signer: Some(run.signer.clone()),
        }
    }

    pub fn retiring(fingerprint: String) -> Self {
        Self {
            title: format!("the retirement of {fingerprint}"),
            name: fingerprint.clone(),
            files: BTreeMap::new(),
            retires: Some(fingerprint),
            charges: Vec::new(),
            receipt_signer: None,
        }
    }

    /// Reads back what an entry added, so that it can be added to another ledger.
    pub(super) fn of_entry(ledger: &Ledger, tip: &CommitId, entry: &LedgerEntry) -> Result<Self> {
        if let Some(fingerprint) = &entry.content.retires {
            return Ok(Self::retiring(fingerprint.clone()));
        }
        let mut files = BTreeMap::new();
        for (name, digest) in &entry.content.files {
            let content = ledger.read_in_entry(tip, entry.number, name)?;
            ensure!(Digest::of(&content) == *digest, "{name} of entry {} has been changed", entry.number);
            files.insert(name.clone(), content);
        }
        let receipt = files.get(RECEIPT).with_context(|| format!("entry {} has no receipt", entry.number))?;
        let run = intact_run(paraph_verify::verify_receipt(receipt, &Demands::default()))?;
        Ok(Self::of_receipt(&run, &StatedRun::of(&run)?, files))
    }
}

impl Ledger {
    /// Adds an entry to the local branch, unless the ledger has it. With `push`, origin then gets it too.
    pub fn record(&self, addition: &Addition, signer: &Signer, push: bool) -> Result<Appended> {
        let mut is_new = false;
        let appended = self.write(signer, push, |tip| {
            let appended = self.append(tip, addition, signer)?;
            is_new |= appended.is_new;
            Ok((appended.tip.clone(), appended))
        })?;
        Ok(Appended { is_new, ..appended })
    }

    /// Makes a commit on `tip` that has one more entry, unless the addition is there already.
    pub(super) fn append(&self, tip: Option<&CommitId>, addition: &Addition, signer: &Signer) -> Result<Appended> {
        let mut content = EntryContent::default();
        content.files = addition.files.iter().map(|(name, file)| (name.clone(), Digest::of(file))).collect();
        content.retires = addition.retires.clone();
        let now = Timestamp::now();
        let Some(tip) = tip else {
            let mut id = [0; 8];
            fill_randomly(&mut id)?;
            content.spent_today_usd = total(&addition.charges);
            let head = LedgerHead::first(id, content, now, signer);
            let mut commit = commit_of(&head, addition, &addition.charges);
            commit.files.push(("README.md".to_owned(), README.into()));
            return Ok(Appended {
                number: 0,
                is_new: true,
                signer_retired_at: None,
                earlier_signer: None,
                tip: self.commit(None, &commit)?,
            });
        };

        let head = self.head(tip)?;
        let own_key = signer.public_key().fingerprint();
        let receipt_signer = addition.receipt_signer.as_ref().unwrap_or(&own_key);
        let found = self.look_up(tip, [&addition.name, &own_key, receipt_signer])?;
        let [known, own_retired_at, signer_retired_at] = found.try_into().unwrap_or_default();
        if let Some(number) = known
            && self.holds(tip, number, &content, signer)
        {
            let signer_retired_at = signer_retired_at.filter(|retired| *retired < number);
            return Ok(Appended { number, is_new: false, signer_retired_at, earlier_signer: None, tip: tip.clone() });
        }
        if let Some(number) = own_retired_at {
            let help =
                "sign with the key that followed it; if that entry is a mistake, restore the branch as it was before";
            bail!(with_hint(format!("entry {number} retired the key {own_key}"), help));
        }
        let charges = self.unrecorded(tip, addition.charges.clone())?;
        content.spent_today_usd = spent_on_day_of(now, &head) + total(&charges);
        let earlier_signer = Some(head.recorder.fingerprint()).filter(|key| *key != own_key);
        let head = head.next(content, now, signer);
        let tip = self.commit(Some(tip), &commit_of(&head, addition, &charges))?;
        Ok(Appended { number: head.entry.number, is_new: true, signer_retired_at, earlier_signer, tip })
    }

    /// Sums what was charged for the runs that were recorded today in UTC, and for those of `earlier` that never were.
    /// It gives `None` if there is no ledger.
    pub fn spent_today(&self, earlier: &[EarlierRun]) -> Result<Option<f64>> {
        let Some(tip) = self.newest()? else { return Ok(None) };
        let unrecorded = self.unrecorded(&tip, earlier.iter().map(charge_of).collect())?;
        let spent_at = |tip: &CommitId| self.head(tip).map(|head| spent_on_day_of(Timestamp::now(), &head));
        let mut spent = spent_at(&tip)? + total(&unrecorded);
        // An unpushed entry must not hide what others have recorded since.
        if let Some((local, fetched)) = self.diverged()? {
            let shared = self.git.text(&["merge-base", local.as_str(), fetched.as_str()]).ok().map(CommitId::from);
            spent += spent_at(&fetched)? - shared.as_ref().map_or(Ok(0.0), spent_at)?;
        }
        Ok(Some(spent))
    }

    /// Keeps the charges of those runs that no entry has told of yet.
    fn unrecorded(&self, tip: &CommitId, charges: Vec<(String, f64)>) -> Result<Vec<(String, f64)>> {
        let charges: Vec<_> = charges.into_iter().filter(|(_, usd)| *usd > 0.0).collect();
        let known = self.look_up(tip, charges.iter().map(|(run_id, _)| run_id))?;
        Ok(charges.into_iter().zip(known).filter(|(_, known)| known.is_none()).map(|(charge, _)| charge).collect())
    }

    /// Gives the number of the entry that the index has for each name.
    fn look_up<'a>(&self, tip: &CommitId, names: impl IntoIterator<Item = &'a String>) -> Result<Vec<Option<u64>>> {
        let paths: Vec<String> = names.into_iter().map(|name| format!("{tip}:{}", index_file(name))).collect();
        let number_in = |file: Option<Vec<u8>>| str::from_utf8(&file?).ok()?.trim().parse().ok();
        Ok(self.git.read_files(&paths)?.into_iter().map(number_in).collect())
    }

    /// Tells whether an entry has all of this content. Nothing signs the index, so it is not taken at its word.
    ///
    /// An entry by another key may not count for an audit. With a one-time key that cannot be mended, so any will do.
    fn holds(&self, tip: &CommitId, number: u64, wanted: &EntryContent, signer: &Signer) -> bool {
        let entry = self.read_in_entry(tip, number, ENTRY).ok().and_then(|bytes| LedgerEntry::parse(&bytes).ok());
        let is_own = |entry: &LedgerEntry| {
            signer.origin == KeyOrigin::OneTime || entry.recorder_key() == Ok(signer.public_key())
        };
        entry.filter(is_own).is_some_and(|LedgerEntry { content, .. }| {
            let has_file = |(name, digest)| content.files.get(name) == Some(digest);
            content.retires == wanted.retires && wanted.files.iter().all(has_file)
        })
    }
}

/// Lays out the files of a new entry. `charges` are those that it is the first to count.
fn commit_of(head: &LedgerHead, addition: &Addition, charges: &[(String, f64)]) -> LedgerCommit {
    let number = head.entry.number;
    let directory = entry_directory(number);
    let mut files = vec![
        (CHECKPOINT.to_owned(), head.checkpoint.clone().into_bytes()),
        (format!("{directory}/{ENTRY}"), head.entry_bytes.clone()),
    ];
    files.extend(addition.files.iter().map(|(name, content)| (format!("{directory}/{name}"), content.clone())));
    let charged = charges.iter().filter(|(_, usd)| *usd > 0.0).map(|(run_id, _)| run_id);
    files.extend(charged.chain([&addition.name]).map(|name| (index_file(name), format!("{number}\n").into_bytes())));
    LedgerCommit { message: format!("Record {}\n\nThis is entry {number}.", addition.title), files }
}

fn index_file(name: &str) -> String {
    let digest = Digest::of(name.as_bytes());
    let digits = digest.as_str();
    format!("index/{}/{}/{}", &digits[..2], &digits[2..3], &digits[3..])
}

fn total(charges: &[(String, f64)]) -> f64 {
    charges.iter().fold(0.0, |sum, (_, usd)| sum + usd)
}

fn spent_on_day_of(time: Timestamp, head: &LedgerHead) -> f64 {
    let day = |time| Offset::UTC.to_datetime(time).date();
    if day(head.entry.time) == day(time) { head.entry.content.spent_today_usd.max(0.0) } else { 0.0 }
}
