//! The audit: gives each first-parent commit of a range a status, from the receipts in the ledger.

mod changes;
mod commits;
mod costs;
mod counting;
mod history;
mod links;
mod merges;
pub mod page;
pub mod table;
pub mod vsa;
mod wording;

use std::collections::{BTreeMap, HashMap};

use anyhow::{Context, Result, ensure};
use paraph_verify::Demands;
use paraph_verify::ledger::LedgerCheckpoint;
use serde::Serialize;

use super::branch::{LOCAL, ON_ORIGIN};
use super::{BRANCH, CHECKPOINT, Ledger};
use crate::base::{hint_of, random_hex, with_hint};
use crate::event::{CommitId, Revision};
use crate::evidence::PublicKey;
use crate::git::{Checkout, Git, Store};
use crate::process::{Halt, Halted};
use commits::{AuditedCommit, CommitStatus};
use costs::Costs;
use counting::{CountedLedger, UncountedEntry};
use history::{History, PastCommit};
use links::RunLinks;
use merges::MergeFinder;

/// The number of random bytes in the name of the store in which merges are done again.
const STORE_NAME_BYTES: usize = 6;

pub struct AuditRequest {
    pub range: String,
    /// The keys or the identity that must have signed a receipt. The keys must also have recorded it.
    pub signers: Demands,
    /// A checkpoint that the ledger must extend.
    pub since: Option<LedgerCheckpoint>,
    /// The keys of each witness that must have cosigned an entry.
    pub witnesses: Vec<Vec<PublicKey>>,
    pub allow_carried: bool,
    pub allow_other_policy: bool,
}

/// The outcome of an audit. It serializes to the document that `paraph audit --json` prints.
#[derive(Default, Serialize)]
pub struct AuditReport<'a> {
    pub passed: bool,
    pub range: &'a str,
    /// The commits of the range, oldest first, also if the ledger cannot be used.
    #[serde(skip)]
    in_range: &'a [PastCommit],
    /// Why the ledger cannot be used. The report then has no commits.
    pub error: Option<LedgerFault>,
    pub ledger: Option<LedgerSummary<'a>>,
    /// What this audit could not check.
    pub not_checked: Vec<String>,
    pub counts: BTreeMap<CommitStatus, usize>,
    /// The newest comes first.
    pub commits: Vec<AuditedCommit<'a>>,
    pub cost: Option<Costs>,
}

#[derive(Serialize)]
pub struct LedgerFault {
    pub message: String,
    pub help: Option<String>,
}

#[derive(Serialize)]
pub struct LedgerSummary<'a> {
    #[serde(rename = "ref")]
    pub ref_name: &'a str,
    pub commit: &'a CommitId,
    pub entries: usize,
    pub checkpoint: &'a str,
    /// The fingerprint of the key that signed the checkpoint.
    pub signer: String,
    /// That key is one of those given.
    pub pinned: bool,
    pub witnessed: Option<u64>,
    pub retired: &'a BTreeMap<String, u64>,
    pub uncounted: &'a [UncountedEntry],
}

/// Audits a range, and hands the report to `show`. An error means that there could be no audit.
pub fn run<T>(
    checkout: &Checkout,
    request: &AuditRequest,
    halt: &Halt,
    show: impl FnOnce(&AuditReport) -> Result<T>,
) -> Result<T> {
    let mut ledger = Ledger::of(checkout, halt)?;
    ledger.git = ledger.git.stored_objects_only();
    check_clone_is_whole(&ledger.git)?;
    let history = History::read(checkout, &ledger.git, &request.range)?;
    let read = || {
        let (ref_name, tip) = find_branch(&ledger)?;
        anyhow::Ok((ref_name, CountedLedger::read(&ledger, &tip, request)?, tip))
    };
    let (ref_name, counted, tip) = match read() {
        Ok(found) => found,
        Err(error) if error.is::<Halted>() => return Err(error),
        Err(error) => {
            let fault = LedgerFault { message: format!("{error:#}"), help: hint_of(&error).map(str::to_owned) };
            return show(&AuditReport {
                range: &request.range,
                in_range: history.in_range(),
                error: Some(fault),
                ..AuditReport::default()
            });
        }
    };

    let newest = history.commits.last().context("the range has no commit")?;
    let start = Revision { commit: newest.id.clone(), tree: newest.tree.clone() };
    let store = Store::without_worktrees(checkout, &start, &random_hex(STORE_NAME_BYTES)?, halt)?;
    let mut links = RunLinks::by_trees(&ledger.git, &history, &counted.runs)?;
    MergeFinder { links: &mut links, store: &store, contents: &counted.contents, patched: HashMap::new() }.find()?;
    links.add_pull_requests();
    let positions = (history.first_in_range..history.commits.len()).rev();
    let commits: Vec<_> = positions.map(|position| AuditedCommit::at(position, &links, request)).collect();
    let mut counts = BTreeMap::new();
    for commit in &commits {
        *counts.entry(commit.status).or_default() += 1;
    }

    let checked = &counted.contents.checked;
    let summary = LedgerSummary {
        ref_name,
        commit: &tip,
        entries: checked.entries.len(),
        checkpoint: &checked.head.checkpoint,
        signer: checked.head.recorder.fingerprint(),
        pinned: !request.signers.keys.is_empty(),
        witnessed: counted.witnessed,
        retired: &counted.retired,
        uncounted: &counted.uncounted,
    };
    show(&AuditReport {
        passed: commits.iter().all(|commit| commit.accepted),
        range: &request.range,
        in_range: history.in_range(),
        error: None,
        not_checked: not_checked(&summary, request),
        ledger: Some(summary),
        counts,
        commits,
        cost: Some(Costs::of(&counted.runs)),
    })
}

/// Finds the local branch, or origin's if that has all of it and more.
fn find_branch(ledger: &Ledger) -> Result<(&'static str, CommitId)> {
    ensure!(
        ledger.diverged()?.is_none(),
        with_hint(
            format!("the branches {BRANCH} and origin/{BRANCH} each have commits that the other lacks"),
            format!("`paraph record --push` joins them, and `git branch -D {BRANCH}` leaves origin's alone")
        )
    );
    let help = format!("if origin has one, `git fetch origin {BRANCH}:{BRANCH}`; otherwise `paraph record` starts it");
    let tip =
        ledger.newest()?.context(with_hint(format!("there is no ledger: this clone has no branch {BRANCH}"), help))?;
    Ok((if ledger.commit_at(LOCAL)?.as_ref() == Some(&tip) { LOCAL } else { ON_ORIGIN }, tip))
}

/// Refuses a clone that lacks commits or files, since an audit would take those for absent.
fn check_clone_is_whole(git: &Git) -> Result<()> {
    ensure!(
        git.text(&["rev-parse", "--is-shallow-repository"])? != "true",
        with_hint(
            "this clone is shallow, so it lacks commits that an audit must see",
            "git fetch --unshallow origin '+refs/heads/*:refs/remotes/origin/*'"
        )
    );
    let is_partial = git.ask(&["config", "--get-regexp", r"^remote\..*\.promisor$"])?.is_yes;
    ensure!(
        !is_partial || git.text(&["rev-list", "--objects", "--all", "--quiet", "--missing=print"])?.is_empty(),
        with_hint(
            "this is a partial clone, so it lacks files that an audit must see",
            "git fetch --refetch --no-filter origin"
        )
    );
    Ok(())
}

fn not_checked(summary: &LedgerSummary, request: &AuditRequest) -> Vec<String> {
    let mut gaps = Vec::new();
    if !summary.pinned {
        gaps.push(
            "who wrote the ledger. The identity vouches for each receipt, but no key pins the checkpoint, so anyone \
             who can push to the branch could have removed or reordered entries"
                .to_owned(),
        );
    }
    let name = summary.ref_name.trim_start_matches("refs/heads/").trim_start_matches("refs/remotes/");
    if request.since.is_none() {
        gaps.push(format!(
            "whether the ledger was rolled back whole. Keep `git show {name}:{CHECKPOINT}` in a file, and give that \
             to `--since` next time"
        ));
    }
    gaps
}
