//! Seals a run that was killed before it could seal itself.

use std::fs;
use std::path::Path;

use anyhow::{Result, ensure};
use paraph_verify::{Files, checkpoint};
use paraph_verify_cli::files::DirectoryFiles;

use super::{Sealed, Sealer, VIEWS};
use crate::base::with_hint;
use crate::evidence::{self, ATTESTATIONS, BLOBS, Blobs, CHECKPOINT, LOG, OpenLog, RECEIPT, Signer};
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
    evidence::remove_partial_files(directory);
    check_nothing_was_added(directory)?;
    for event in open.state.late_ending() {
        open.append(event)?;
    }
    remove_tree(&Store::scratch_root(&open.state.run.run_id));

    let sealer = Sealer { directory, blobs: &blobs, signer, timestamp_authority: None };
    sealer.write_and_sign(open.log.take_lines(), open.entries, open.state, None)
}

/// Refuses a file that no run writes, since `verify` would reject the evidence for it.
fn check_nothing_was_added(directory: &Path) -> Result<()> {
    for name in DirectoryFiles::list(directory)?.names() {
        let is_of_run = name == LOG || VIEWS.contains(&name.as_str());
        let is_in_folder = [BLOBS, ATTESTATIONS].iter().any(|folder| Path::new(&name).starts_with(folder));
        ensure!(is_of_run || is_in_folder, with_hint(format!("{name} was added to the evidence"), "move it elsewhere"));
    }
    Ok(())
}

/// Tells whether a log begins with the lines that an earlier checkpoint sealed.
fn extends(open: &OpenLog, note: &str) -> bool {
    let Some(count) = note.lines().nth(1).and_then(|line| line.parse().ok()) else { return false };
    let Some(covered) = open.log.lines().get(..count) else { return false };
    note.starts_with(&checkpoint::body(&open.state.run.run_id, covered))
}
