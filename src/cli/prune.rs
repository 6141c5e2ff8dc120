//! `paraph prune`

use std::collections::HashSet;
use std::time::Duration;

use anyhow::Result;

use super::console;
use crate::evidence::{self, LOG, Runs};
use crate::git::{Git, Store, remove_tree};
use crate::process::Halt;
use crate::report::terminal::Tone;

/// Remove old runs and their branches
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
    /// Only say what would be removed
    #[arg(long, short = 'n')]
    dry_run: bool,
}

pub fn execute(args: PruneArgs) -> Result<u8> {
    let checkout = super::checkout()?;
    let say = |word: &str, text: &str| console::out(&console::out_style().line(Tone::Plain, word, text));
    let verb = if args.dry_run { "would go" } else { "removed" };
    let mut kept = HashSet::new();
    for (position, (id, path)) in Runs::of(&checkout.git_dir).list().into_iter().enumerate() {
        let age = path.join(LOG).metadata().and_then(|log| log.modified()).ok().and_then(|time| time.elapsed().ok());
        let is_young = age.is_some_and(|age| age < Duration::from_hours(24 * u64::from(args.older_than)));
        if position < args.keep || is_young || evidence::is_live(&path) {
            kept.insert(id);
        // Evidence that was written to `--out` is the user's to remove.
        } else if path.starts_with(&checkout.git_dir) {
            if !args.dry_run {
                remove_tree(&path);
                remove_tree(&Store::scratch_root(&id));
            }
            say(verb, &format!("run {id}"));
        }
    }

    let git = Git::as_user(&checkout.root, &Halt::default())?;
    let branches = |filter: &[&str]| {
        git.text(
            &[
                &["for-each-ref", "--format=%(refname:strip=2) %(worktreepath)"],
                filter,
                &["refs/heads/paraph/", "refs/heads/paraph-*"],
            ]
            .concat(),
        )
    };
    let merged = branches(&["--merged=HEAD"])?;
    for line in branches(&[])?.lines() {
        let (branch, checked_out_at) = line.split_once(' ').unwrap_or((line, ""));
        let id = branch.strip_prefix("paraph/").or(branch.strip_prefix("paraph-")).unwrap_or_default();
        let is_ours = id.len() == 12 && id.chars().all(|digit| digit.is_ascii_hexdigit());
        if !is_ours || kept.contains(id) || !checked_out_at.is_empty() {
            continue;
        }
        if args.unmerged || merged.contains(branch) {
            if !args.dry_run {
                git.run(&["branch", "-D", branch])?;
            }
            say(verb, &format!("branch {branch}"));
        } else {
            say("kept", &format!("branch {branch}, which is not merged; `--unmerged` removes it"));
        }
    }
    say("kept", &crate::report::text::count(kept.len(), "run"));
    Ok(0)
}
