//! The limit on open files. paraph needs a few for each running node, which is more than a default of 256 allows.
//!
//! Only paraph's own limit is raised. Children get the user's, so that they behave as they do in the user's shell.

use std::io;
use std::sync::OnceLock;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::variable;

/// The limit that paraph asks for. Some versions of macOS allow no more.
const WANTED: u64 = 10_240;
/// This many open files are set aside for the run itself: its log, git's packs, the model proxy and the gates.
const FOR_THE_RUN: u64 = 32;
/// This many open files are set aside for each running node: its warden, its worktree and its calls to a model.
const FOR_EACH_JOB: u64 = 8;
/// The variable that carries the user's limit to a warden.
const VARIABLE: &str = "PARAPH_USERS_DESCRIPTOR_LIMIT";

/// The soft limit that paraph was started with, if it has been raised.
static USERS_LIMIT: OnceLock<u64> = OnceLock::new();

/// Raises this process's soft limit as far as it needs and the hard limit allows.
pub fn raise_descriptor_limit() {
    let limit = getrlimit(Resource::Nofile);
    let wanted = limit.maximum.map_or(WANTED, |hard| hard.min(WANTED));
    // Most runs fit in the old limit, so a failure to raise it stops nothing.
    if let Some(soft) = limit.current
        && soft < wanted
        && set_soft_limit(wanted).is_ok()
    {
        USERS_LIMIT.get_or_init(|| soft);
    }
}

/// Lowers a number of jobs to what the limit has room for, and adds a warning if that changes it.
///
/// A hard limit cannot be raised. A run that is slower is better than one whose nodes fail.
pub fn fit_jobs_to_descriptor_limit(jobs: u32, warnings: &mut Vec<String>) -> u32 {
    let Some(limit) = getrlimit(Resource::Nofile).current else { return jobs };
    let room = (limit.saturating_sub(FOR_THE_RUN) / FOR_EACH_JOB).max(1);
    if room >= u64::from(jobs) {
        return jobs;
    }
    warnings.push(format!(
        "the limit of {limit} open files lowers the jobs from {jobs} to {room}; raise it with `ulimit -n` to run more"
    ));
    room as u32
}

/// Returns the limit that paraph was started with.
pub(super) fn users_limit() -> Rlimit {
    let limit = getrlimit(Resource::Nofile);
    Rlimit { current: USERS_LIMIT.get().copied().or(limit.current), ..limit }
}

/// Tells a warden that is about to start which limit to restore.
pub(super) fn tell_users_limit(warden: &mut std::process::Command) {
    if let Some(soft) = USERS_LIMIT.get() {
        warden.env(VARIABLE, soft.to_string());
    }
}

/// Puts a warden back under the user's limit, which its children then inherit.
pub(super) fn restore_users_limit() -> io::Result<()> {
    match variable(VARIABLE).and_then(|soft| soft.parse().ok()) {
        Some(soft) => set_soft_limit(soft),
        None => Ok(()),
    }
}

fn set_soft_limit(soft: u64) -> io::Result<()> {
    Ok(setrlimit(Resource::Nofile, Rlimit { current: Some(soft), ..getrlimit(Resource::Nofile) })?)
}
