//! Seals a run: writes its views and its checkpoint, signs a receipt over everything, and tells outside services.

mod anchors;
mod http;
mod late;
mod self_check;
mod statement;
mod traces;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use paraph_verify::{checkpoint, envelope, layout};

pub use late::seal_late;
pub use statement::Publication;
use statement::{SealedFiles, Statement};
use traces::TraceExport;

use crate::event::{Entry, RunState};
use crate::evidence::{
    ATTESTATIONS, BLOBS, Blobs, CHECKPOINT, LOG, OpenLog, PATCH, RECEIPT, Signer, sync_to_disk, write_durably,
    write_file,
};
use crate::git::remove_tree;
use crate::plan::Digest;
use crate::report::{html, junit};

/// The files that follow from the log.
const VIEWS: [&str; 4] = [PATCH, "junit.xml", html::FILE_NAME, CHECKPOINT];

/// A run that has been sealed and signed.
pub struct Sealed {
    pub state: RunState,
    pub evidence: PathBuf,
    /// The SHA-256 of `receipt.json`.
    pub receipt: Digest,
    /// What went wrong after signing, too late for the log.
    pub warnings: Vec<String>,
}

/// All that it takes to seal one evidence directory, apart from its log.
pub struct Sealer<'a> {
    pub directory: &'a Path,
    pub blobs: &'a Blobs,
    pub signer: &'a Signer,
    /// The URL of the authority that is to timestamp the receipt.
    pub timestamp_authority: Option<&'a str>,
}

impl Sealer<'_> {
    /// Seals a run that has just ended, and exports its traces if the environment asks for them.
    pub fn seal_finished(&self, mut open: OpenLog) -> Result<Sealed> {
        let traces = TraceExport::if_wanted(&open.state, &open.entries);
        let mut sealed = self.write_and_sign(open.log.take_lines(), open.entries, open.state, None)?;
        sealed.warnings = anchors::anchor(&sealed, self.timestamp_authority, traces);
        Ok(sealed)
    }

    /// Writes the log of another job's run into the directory, and seals it again. `entries` are its `lines`, parsed.
    pub fn seal_published(
        &self,
        lines: Vec<String>,
        entries: Vec<Entry>,
        state: RunState,
        publication: Publication,
    ) -> Result<Sealed> {
        write_file(&self.directory.join(LOG), log_text(&lines).as_bytes())?;
        let mut sealed = self.write_and_sign(lines, entries, state, Some(publication))?;
        sealed.warnings = anchors::anchor(&sealed, self.timestamp_authority, None);
        Ok(sealed)
    }

    /// Writes the views, the checkpoint and the receipt for the log that the directory holds.
    fn write_and_sign(
        &self,
        lines: Vec<String>,
        entries: Vec<Entry>,
        state: RunState,
        publication: Option<Publication>,
    ) -> Result<Sealed> {
        let checkpoint = checkpoint::sign(&state.run.run_id, &lines, self.signer);
        let mut files = self.write_views(&state, entries, &checkpoint)?;
        files.insert(LOG.to_owned(), Digest::of(log_text(&lines).as_bytes()));
        for digest in self.blobs.list() {
            files.insert(layout::blob(&digest), digest);
        }
        let bytes = self.total_size(&files)?;
        // Whatever attested to an earlier receipt says nothing of this one.
        remove_tree(&self.directory.join(ATTESTATIONS));

        let contents = SealedFiles { checkpoint: &checkpoint, files: &files, bytes, log: &lines };
        let statement = serde_json::to_vec(&Statement::new(&state, self.signer, publication, contents))?;
        // A large run needs less memory if each of these goes as soon as it can.
        drop(lines);
        let receipt = envelope::sign(&statement, self.signer);
        drop(statement);
        self_check::check(&receipt)?;
        // A receipt must not reach the disk before what it vouches for.
        let names = files.keys().map(String::as_str).chain([BLOBS, "."]);
        sync_to_disk(&names.map(|name| self.directory.join(name)).collect::<Vec<_>>())?;
        write_durably(&self.directory.join(RECEIPT), &receipt)?;
        Ok(Sealed { state, evidence: self.directory.to_owned(), receipt: Digest::of(&receipt), warnings: Vec::new() })
    }

    /// Writes the [`VIEWS`], and returns their digests. It consumes the entries, so that those of
    /// a large run are freed before its receipt is built.
    fn write_views(&self, state: &RunState, entries: Vec<Entry>, checkpoint: &str) -> Result<BTreeMap<String, Digest>> {
        let patch = match &state.landed {
            Some(landed) => self.blobs.get(&landed.patch)?,
            None => Vec::new(),
        };
        let page = html::render(state, &entries, self.directory, self.blobs, self.signer);
        let contents = [patch, junit::render(state)?, page.into_bytes(), checkpoint.as_bytes().to_vec()];
        let mut digests = BTreeMap::new();
        for (name, bytes) in VIEWS.into_iter().zip(contents) {
            write_file(&self.directory.join(name), &bytes)?;
            digests.insert(name.to_owned(), Digest::of(&bytes));
        }
        Ok(digests)
    }

    fn total_size(&self, files: &BTreeMap<String, Digest>) -> Result<u64> {
        let mut bytes = 0;
        for name in files.keys() {
            bytes += fs::metadata(self.directory.join(name)).with_context(|| format!("{name} is gone"))?.len();
        }
        Ok(bytes)
    }
}

fn log_text(lines: &[String]) -> String {
    lines.join("\n") + "\n"
}
