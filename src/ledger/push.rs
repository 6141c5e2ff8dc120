//! Writes the ledger so that no entry is lost, however many others write it at the same time.
//!
//! Writers of one repository take turns. Between repositories, origin takes only a push that extends its branch, so the
//! writer that loses a race adds its entries again, after the winner's.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use paraph_verify::ledger::{ENTRY, entry_directory};

use super::branch::{LOCAL, ON_ORIGIN, damaged};
use super::{Addition, BRANCH, Ledger};
use crate::base::{fill_randomly, with_hint};
use crate::event::CommitId;
use crate::evidence::Signer;

/// Each race has a winner, so one of this many writers gets through at worst last.
const MOST_RACES: u32 = 200;
/// The pauses before further tries, when a push or a fetch fails and origin's branch has not moved.
const PAUSES: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(3)];
/// After a lost race the pause is random, and its longest grows by this much for each of the first few losses.
const PAUSE_PER_RACE: Duration = Duration::from_millis(250);
const RACES_WITH_GROWING_PAUSE: u32 = 12;

impl Ledger {
    /// Moves the local branch to the commit that `change` makes on its tip, and with `push` also origin's.
    ///
    /// After a lost race, `change` is called again. It must then add nothing that the new tip has.
    pub(super) fn write<T>(
        &self,
        signer: &Signer,
        push: bool,
        mut change: impl FnMut(Option<&CommitId>) -> Result<(CommitId, T)>,
    ) -> Result<T> {
        let _lock = self.lock()?;
        let mut tip = self.newest()?;
        let mut pauses = PAUSES.into_iter();
        for race in 1..=MOST_RACES {
            let (commit, outcome) = change(tip.as_ref())?;
            self.move_to(&commit)?;
            if !push {
                return Ok(outcome);
            }
            let known = self.commit_at(ON_ORIGIN)?;
            let Err(refusal) = self.push(&commit) else { return Ok(outcome) };

            let mut random = [0];
            fill_randomly(&mut random)?;
            std::thread::sleep(PAUSE_PER_RACE * race.min(RACES_WITH_GROWING_PAUSE) * random[0].into() / 256);
            let fetched = self.fetch().unwrap_or_else(|_| known.clone());
            tip = Some(match &fetched {
                Some(fetched) => self.move_onto(&commit, fetched, signer).with_context(not_pushed)?,
                None => commit.clone(),
            });
            if fetched == known && tip == Some(commit) {
                std::thread::sleep(pauses.next().ok_or(refusal).with_context(not_pushed)?);
            }
        }
        Err(anyhow!("other writers won {MOST_RACES} races")).with_context(not_pushed)
    }

    fn push(&self, commit: &CommitId) -> Result<()> {
        // A thin pack would take the old files as bases, which a sparse repository does not have.
        let update = format!("{commit}:{LOCAL}");
        self.git.run(&["push", "--no-thin", "--no-follow-tags", "--recurse-submodules=no", "origin", &update])?;
        self.git.run(&["update-ref", ON_ORIGIN, commit.as_str()]).map(drop)
    }

    /// Fetches origin's branch, and gives its tip. It gives `None` if origin has no ledger yet.
    pub fn fetch(&self) -> Result<Option<CommitId>> {
        let mut arguments = vec!["fetch", "--quiet", "--no-tags", "--no-recurse-submodules"];
        if self.is_sparse {
            arguments.extend(["--depth=1", "--filter=blob:none"]);
        }
        let refspec = format!("+{LOCAL}:{ON_ORIGIN}");
        arguments.extend(["origin", &refspec]);
        match self.git.run(&arguments) {
            Ok(_) => self.commit_at(ON_ORIGIN),
            Err(error) if error.to_string().contains("couldn't find remote ref") => Ok(None),
            Err(error) => Err(error.context("cannot fetch the ledger")),
        }
    }

    /// Gives a commit that extends `theirs`, and has every entry of `ours`.
    fn move_onto(&self, ours: &CommitId, theirs: &CommitId, signer: &Signer) -> Result<CommitId> {
        if self.is_ancestor(theirs, ours)? {
            return Ok(ours.clone());
        }
        let mut unpushed = Vec::new();
        let mut head = self.head(ours)?;
        // An entry holds the checkpoint before it, so two ledgers that share an entry share all before it too.
        while self.read(theirs, &format!("{}/{ENTRY}", entry_directory(head.entry.number)))?.as_ref()
            != Some(&head.entry_bytes)
        {
            // Signing another key's entry again would vouch for it.
            ensure!(
                head.recorder == signer.public_key(),
                with_hint(
                    format!("origin's ledger lacks entry {}, which another key recorded here", head.entry.number),
                    format!("push with that key; or delete the local branch {BRANCH}, and record its runs again")
                )
            );
            unpushed.push(Addition::of_entry(self, ours, &head.entry).with_context(damaged)?);
            let Some(previous) = &head.entry.previous else { break };
            head = self.head_under(ours, previous).with_context(damaged)?;
        }
        let mut tip = theirs.clone();
        for addition in unpushed.iter().rev() {
            tip = self.append(Some(&tip), addition, signer)?.tip;
        }
        Ok(tip)
    }
}

fn not_pushed() -> String {
    format!("the local branch {BRANCH} is written, but cannot be pushed")
}
