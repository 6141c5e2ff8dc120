//! A witness cosigns the ledger's checkpoint, but only if the ledger extends the last one that it cosigned.

use std::fs;
use std::io::ErrorKind;

use anyhow::{Context, Result, ensure};
use paraph_verify::checkpoint;
use paraph_verify::ledger::{LedgerCheckpoint, LedgerHead, witness_file};

use super::branch::{LedgerCommit, ON_ORIGIN, damaged};
use super::contents::LedgerContents;
use super::{BRANCH, Ledger};
use crate::base::{Hinted, with_hint};
use crate::event::CommitId;
use crate::evidence::{PublicKey, Signer, state_directory, write_file};
use crate::plan::Digest;

impl Ledger {
    /// Checks the whole ledger, and adds a cosignature of its checkpoint to the branch. It gives what was cosigned.
    ///
    /// If there are any `recorders`, one of them must have signed the checkpoint. The witness tells repositories apart
    /// by `repository`, and not by the name in the checkpoint, since a rewritten ledger could have a new one.
    pub fn cosign(
        &self,
        name: &str,
        witness: &Signer,
        recorders: &[PublicKey],
        repository: &str,
        push: bool,
    ) -> Result<LedgerHead> {
        let key = witness.public_key();
        let directory = state_directory()?.join("witnessed");
        let memory = directory.join(Digest::of(format!("{} {repository}", key.fingerprint()).as_bytes()).as_str());
        let now = jiff::Timestamp::now().as_second();
        // A push would quietly bring back what origin has lost, so origin is looked at first.
        if push && self.fetch()?.is_none() {
            ensure!(self.commit_at(ON_ORIGIN)?.is_none(), lost_by_origin());
        }
        self.write(witness, push, |tip| {
            let tip = tip.with_context(|| with_hint("there is no ledger", format!("git fetch origin {BRANCH}")))?;
            let tip = &self.as_on_origin(tip)?;
            let contents = LedgerContents::read(self, tip).with_context(damaged)?;
            contents.map_entries(|_, _| ()).with_context(damaged)?;
            let head = contents.checked.head.clone();
            let recorder = head.recorder.fingerprint();
            ensure!(
                head.recorder != key,
                with_hint("the ledger's own signer is no witness", "give another key with `--signing-key`")
            );
            ensure!(
                recorders.is_empty() || recorders.contains(&head.recorder),
                "the checkpoint is signed by {recorder}, which is not among the given keys"
            );
            match fs::read_to_string(&memory) {
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                earlier => contents.checked.check_extends(&LedgerCheckpoint::parse(&earlier?)?).with_context(|| {
                    format!("this witness has cosigned another history, kept in {}", memory.display())
                })?,
            }
            fs::create_dir_all(&directory)?;
            write_file(&memory, head.checkpoint.as_bytes())?;

            let note = checkpoint::cosign(&head.checkpoint, name, now, witness).into_bytes();
            if self.read(tip, &witness_file(&key))?.as_ref() == Some(&note) {
                return Ok((tip.clone(), head));
            }
            let message = format!("Cosign the entries up to {} as {name}", head.entry.number);
            Ok((self.commit(Some(tip), &LedgerCommit { message, files: vec![(witness_file(&key), note)] })?, head))
        })
    }

    /// Gives the commit to cosign. If origin has a ledger, that is the one that others see, so it must have every entry.
    fn as_on_origin(&self, tip: &CommitId) -> Result<CommitId> {
        let Some(fetched) = self.commit_at(ON_ORIGIN)?.filter(|fetched| fetched != tip) else { return Ok(tip.clone()) };
        let own = LedgerCheckpoint::parse(&self.head(tip)?.checkpoint)?;
        let theirs = LedgerContents::read(self, &fetched).with_context(damaged)?;
        theirs.checked.check_extends(&own).with_context(lost_by_origin)?;
        Ok(if self.is_ancestor(&fetched, tip)? { tip.clone() } else { fetched })
    }
}

fn lost_by_origin() -> Hinted {
    with_hint(
        "origin's ledger lacks entries that this clone has",
        "if they were once pushed, origin's branch was rolled back or rewritten; otherwise `paraph record --push`",
    )
}
