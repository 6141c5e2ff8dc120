//! Runs the policy's `setup` in a worktree.

use std::time::Duration;

use anyhow::Result;

use super::{Stop, Tools};
use crate::event::{Failure, Reason, Step, StepKind, StepOwner};
use crate::git::Worktree;
use crate::plan::{ChildKind, DEFAULT_TIMEOUT_SECONDS};

/// Gets a freshly checked out worktree ready for use. What `setup` leaves behind never counts as a change.
pub fn set_up(tools: Tools, worktree: &mut Worktree, owner: &StepOwner) -> Result<(), Stop> {
    let Some(script) = &tools.policy.setup else { return Ok(()) };
    let step = Step { kind: StepKind::Setup, owner: owner.clone(), tree: worktree.tree.clone() };
    let settings = worktree.child_settings().of_kind(ChildKind::Setup).granted(&tools.policy.secrets);
    let timeout = Duration::from_secs(DEFAULT_TIMEOUT_SECONDS.into());
    tools.run_step(step, script, &settings, timeout)?.check("setup", Reason::CouldNotRun)?;

    if let Some(path) = worktree.modified()?.first() {
        let advice =
            "setup must leave tracked files as they are: use `npm ci` rather than `npm install`, or `--locked`";
        let failure = Failure::new(Reason::CouldNotRun, format!("setup changed the tracked file {path}"));
        return Err(failure.with_hint(Some(advice.to_owned())).into());
    }
    tools.caches.save_after_setup(worktree, tools)?;
    Ok(worktree.ignore_untracked()?)
}

/// Keeps the gates' reports out of a change, since an agent that tries the gates for itself leaves them behind.
pub fn ignore_reports(tools: Tools, worktree: &mut Worktree) -> Result<()> {
    let mut patterns = Vec::new();
    for gate in tools.policy.gates.values() {
        for glob in gate.report_globs() {
            // A pattern that names nothing in particular, such as `*.xml`, would also hide real work.
            if glob.split('/').any(|part| !part.starts_with('*') && part != ".") {
                patterns.push(tools.store.checkout.path_of(glob.trim_start_matches("./").trim_start_matches('/')));
            }
        }
    }
    worktree.ignore(patterns.into_iter())
}
