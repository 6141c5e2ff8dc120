//! `paraph prune` removes the evidence of old runs, the branches of the runs that are gone, and unused caches.

use std::collections::HashSet;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;

use super::console;
use crate::base::count;
use crate::evidence::{self, LOG, Runs};
use crate::git::{Checkout, Git, KeptFolder, Store, remove_tree};
use crate::process::Halt;
use crate::report::terminal::Tone;
use crate::workspace::CacheFolder;

/// Remove old runs, their branches, and unused caches
#[derive(clap::Args)]
pub struct PruneArgs {
    /// Keep this many of the newest runs
    #[arg(long, value_name = "N", default_value_t = 10)]
    keep: usize,
    /// Also keep runs that are younger than this
    #[arg(long, value_name = "DAYS", default_value_t = 0)]
    older_than: u32,
    /// Also remove branches that HEAD does not contain
    #[arg(long)]
    unmerged: bool,
    /// Also remove this repository's caches, kept worktrees and remembered baseline, as `--keep 0` does
    #[arg(long)]
    caches: bool,
    /// Only say what would be removed
    #[arg(long, short = 'n')]
    dry_run: bool,
}

pub fn execute(args: PruneArgs) -> Result<u8> {
    let checkout = super::checkout()?;
    let kept_runs = prune_runs(&checkout, &args);
    prune_branches(&checkout, &kept_runs, &args)?;
    prune_caches(&checkout, args.caches || (args.keep == 0 && kept_runs.is_empty()), &args);
    console::out_line(Tone::Plain, "kept", &count(kept_runs.len(), "run"));
    Ok(0)
}

/// Removes the old runs, and returns the ids of those that are new, young or still running.
fn prune_runs(checkout: &Checkout, args: &PruneArgs) -> HashSet<String> {
    let least_age = Duration::from_hours(24 * u64::from(args.older_than));
    let mut kept = HashSet::new();
    for (position, (id, path)) in Runs::of(checkout).list().into_iter().enumerate() {
        let is_young = age(&path).is_some_and(|age| age < least_age);
        if position < args.keep || is_young || evidence::is_live(&path) {
            kept.insert(id);
            continue;
        }
        // Evidence that was written to `--out` is the user's to remove.
        if !path.starts_with(&checkout.git_dir) {
            continue;
        }
        if !args.dry_run {
            remove_tree(&path);
            remove_tree(&Store::scratch_root(&id));
        }
        say_removed(&format!("run {id}"), args);
    }
    kept
}

/// Gives the time since a run's log was last written.
fn age(evidence: &Path) -> Option<Duration> {
    let modified = evidence.join(LOG).metadata().ok()?.modified().ok()?;
    modified.elapsed().ok()
}

/// Removes the branches of runs that are not kept, except those that are checked out somewhere.
fn prune_branches(checkout: &Checkout, kept_runs: &HashSet<String>, args: &PruneArgs) -> Result<()> {
    let git = Git::as_user(&checkout.root, &Halt::default())?;
    let merged = list_branches(&git, &["--merged=HEAD"])?;
    for line in list_branches(&git, &[])?.lines() {
        let (branch, checked_out_at) = line.split_once(' ').unwrap_or((line, ""));
        let Some(id) = Store::run_id_of_branch(branch) else { continue };
        if kept_runs.contains(id) || !checked_out_at.is_empty() {
            continue;
        }
        if !args.unmerged && !merged.contains(branch) {
            let text = format!("branch {branch}, which is not merged; `--unmerged` removes it");
            console::out_line(Tone::Plain, "kept", &text);
            continue;
        }
        if !args.dry_run {
            git.run(&["branch", "-D", branch])?;
        }
        say_removed(&format!("branch {branch}"), args);
    }
    Ok(())
}

/// Lists the branches that may be paraph's. Each line has a name, a space, and the worktree that has it checked out.
fn list_branches(git: &Git, filters: &[&str]) -> Result<String> {
    let mut arguments = vec!["for-each-ref", "--format=%(refname:strip=2) %(worktreepath)"];
    arguments.extend(filters);
    arguments.extend(["refs/heads/paraph/", "refs/heads/paraph-*"]);
    git.text(&arguments)
}

/// Removes the caches that any repository has abandoned, and this repository's too if `with_own` is set.
fn prune_caches(checkout: &Checkout, with_own: bool, args: &PruneArgs) {
    let kept = KeptFolder::path_in(checkout);
    if with_own && kept.exists() {
        if !args.dry_run {
            remove_tree(&kept);
        }
        say_removed(&format!("kept worktrees and baseline {}", kept.display()), args);
    }
    for folder in CacheFolder::all() {
        if !(folder.is_abandoned() || (with_own && folder.belongs_to(checkout))) {
            continue;
        }
        let what = format!("caches {}", folder.path.display());
        if args.dry_run || folder.remove() {
            say_removed(&what, args);
        } else {
            console::out_line(Tone::Plain, "kept", &format!("{what}, which a run is using"));
        }
    }
}

fn say_removed(what: &str, args: &PruneArgs) {
    console::out_line(Tone::Plain, if args.dry_run { "would go" } else { "removed" }, what);
}
