//! Seals a run that was killed before it could seal itself.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use paraph_verify::{Demands, checkpoint};

use super::{Sealed, Sealer};
use crate::base::with_hint;
use crate::evidence::{self, Blobs, CHECKPOINT, OpenLog, RECEIPT, Signer};
use crate::git::{Store, remove_tree};

/// Closes and signs the evidence of a run that was killed.
///
/// An edit to its log is noticed, but a lost tail cannot be. So the run always counts as interrupted.
pub fn seal_late(directory: &Path, signer: &Signer) -> Result<Sealed> {
    ensure!(!directory.join(RECEIPT).exists(), with_hint("this run is already sealed", "`paraph verify` checks it"));
    let mut open = OpenLog::recover(directory, &signer.audit_key())?;
    if let Ok(note) = fs::read_to_string(directory.join(CHECKPOINT)) {
        ensure!(extends(&open, &note), "the log is shorter than its checkpoint, or is not the one that it sealed");
    }
    let blobs = Blobs::recover(directory)?;
    for event in open.state.late_ending() {
        open.append(event)?;
    }
    remove_tree(&Store::scratch_root(&open.state.run.run_id));
    evidence::remove_partial_files(directory);

    let sealer = Sealer { directory, blobs: &blobs, signer, timestamp_authority: None };
    let sealed = sealer.write_and_sign(open.log.take_lines(), open.entries, open.state, None)?;
    if let Err(fault) = evidence::intact_run(evidence::verify(directory, &Demands::default())) {
        fs::remove_file(directory.join(RECEIPT)).context("cannot withdraw the receipt")?;
        bail!("the evidence is not whole: {fault}");
    }
    Ok(sealed)
}

/// Tells whether a log begins with the lines that an earlier checkpoint sealed.
fn extends(open: &OpenLog, note: &str) -> bool {
    let Some(count) = note.lines().nth(1).and_then(|line| line.parse().ok()) else { return false };
    let Some(covered) = open.log.lines().get(..count) else { return false };
    note.starts_with(&checkpoint::body(&open.state.run.run_id, covered))
}
