//! Runs the policy's `setup`, and in a gate's worktree runs it again only when what it read has changed.

use std::time::Duration;

use anyhow::Result;

use super::Tools;
use super::reads::{Reads, Watch};
use crate::event::{Failure, ObjectId, Reason};
use crate::git::Worktree;
use crate::plan::DEFAULT_TIMEOUT_SECONDS;

/// Prepares a worktree for use. What setup leaves behind never counts as a change.
pub fn prepare(tools: Tools, worktree: &mut Worktree) -> Result<Option<Failure>> {
    // An agent that tries the gates for itself leaves their reports behind.
    let reports = tools.policy.gates.values().flat_map(|gate| gate.junit.iter().chain(gate.sarif.iter()));
    // A pattern such as `*.xml` would also hide real work.
    let reports = reports.filter(|glob| glob.split('/').any(|part| !part.starts_with('*') && part != "."));
    worktree.ignore(
        reports.map(|glob| tools.store.checkout.path_of(glob.trim_start_matches("./").trim_start_matches('/'))),
    )?;
    let failure = run_setup(tools, worktree)?;
    if failure.is_some() { Ok(failure) } else { accept_leavings(tools, worktree) }
}

fn run_setup(tools: Tools, worktree: &Worktree) -> Result<Option<Failure>> {
    let Some(script) = &tools.policy.setup else { return Ok(None) };
    let place = worktree.place().granted(&tools.policy.secrets);
    let ran = tools.launcher.shell(script, &place, Duration::from_secs(DEFAULT_TIMEOUT_SECONDS.into()))?;
    Ok(ran.failure("setup", Reason::CouldNotRun))
}

fn accept_leavings(tools: Tools, worktree: &mut Worktree) -> Result<Option<Failure>> {
    if tools.policy.setup.is_none() {
        return Ok(None);
    }
    if let Some(path) = worktree.modified()?.first() {
        let advice =
            "setup must leave tracked files as they are: use `npm ci` rather than `npm install`, or `--locked`";
        return Ok(Some(
            Failure::new(Reason::CouldNotRun, format!("setup changed the tracked file {path}"))
                .with_detail(advice.to_owned()),
        ));
    }
    worktree.ignore_untracked().map(|()| None)
}

#[derive(Default)]
pub struct Memory {
    /// The tree on which setup last succeeded.
    tree: Option<ObjectId>,
    /// Of every time that it ran: an incremental setup does not read everything again.
    reads: Reads,
}

impl Memory {
    pub fn refresh(&mut self, tools: Tools, worktree: &mut Worktree) -> Result<Option<Failure>> {
        let Some(script) = &tools.policy.setup else { return Ok(None) };
        if let Some(prepared) = &self.tree {
            let changed = tools.store.changed_files(prepared, &worktree.tree)?;
            // A script can depend on a file without opening it, as `test -f` does.
            let is_named = |path: &str| path.rsplit('/').next().is_some_and(|name| script.contains(name));
            if !changed.iter().any(|file| self.reads.depends_on(file) || is_named(&file.path)) {
                return Ok(None);
            }
        }
        self.tree = None;
        let watch = Watch::start(&worktree.root, &tools.store.files(&worktree.tree)?);
        let failure = run_setup(tools, worktree)?;
        self.reads.add(watch);
        let failure = if failure.is_some() { failure } else { accept_leavings(tools, worktree)? };
        self.tree = failure.is_none().then(|| worktree.tree.clone());
        Ok(failure)
    }
}
