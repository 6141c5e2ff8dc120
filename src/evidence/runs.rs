//! Where a repository's runs are kept, and how one is found again.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;

use super::LOG;
use crate::base::with_hint;
use crate::git::Checkout;
use crate::process::variable;

/// Finds the directory that holds the user's key, their trust decisions, and links to runs that are kept elsewhere.
pub fn state_directory() -> Result<PathBuf> {
    let configured = variable("XDG_STATE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    if let Some(state_home) = configured {
        return Ok(state_home.join("paraph"));
    }
    let home = std::env::home_dir().context(with_hint("there is no home directory", "set HOME or XDG_STATE_HOME"))?;
    Ok(home.join(".local/state/paraph"))
}

pub struct Runs {
    /// The directory of runs inside the repository's git directory.
    inside: PathBuf,
    /// The directory of links to runs that were written to `--out`. Like those runs, it is out of the repository.
    links: Option<PathBuf>,
}

/// A run in a listing. The fields are in the order by which runs are sorted.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct StoredRun {
    started: jiff::Timestamp,
    id: String,
    directory: PathBuf,
}

/// The members of a log's first line that a listing needs.
#[derive(Deserialize)]
struct FirstLine {
    run_id: String,
    time: jiff::Timestamp,
}

impl Runs {
    pub fn of(checkout: &Checkout) -> Self {
        Self {
            inside: checkout.git_dir.join("paraph/runs"),
            links: state_directory().ok().map(|state| state.join("runs").join(checkout.local_id().as_str())),
        }
    }

    /// Chooses the directory for a new run's evidence, and does not create it yet.
    pub fn place_for(&self, run_id: &str, out: Option<&Path>) -> Result<PathBuf> {
        let Some(out) = out else { return Ok(self.inside.join(run_id)) };
        let is_free = !out.exists() || fs::read_dir(out).is_ok_and(|mut entries| entries.next().is_none());
        ensure!(
            is_free,
            with_hint(
                format!("{} is not an empty directory", out.display()),
                "evidence is never overwritten; choose another `--out`"
            )
        );
        Ok(std::path::absolute(out)?)
    }

    /// Makes a run findable by its id. It can always be found by its path, so a failure here is not an error.
    pub fn remember(&self, run_id: &str, evidence: &Path) {
        if let Some(links) = &self.links
            && !evidence.starts_with(&self.inside)
            && fs::create_dir_all(links).is_ok()
        {
            let _ = std::os::unix::fs::symlink(evidence, links.join(run_id));
        }
    }

    /// Lists the id and directory of each run, newest first.
    pub fn list(&self) -> Vec<(String, PathBuf)> {
        let mut runs = Vec::new();
        for directory in self.links.iter().chain([&self.inside]) {
            let Ok(entries) = fs::read_dir(directory) else { continue };
            runs.extend(entries.flatten().filter_map(|entry| StoredRun::read(&entry)));
        }
        runs.sort();
        runs.into_iter().rev().map(|run| (run.id, run.directory)).collect()
    }

    /// Finds the run whose id starts with `prefix`, or else the newest.
    pub fn find(&self, prefix: Option<&str>) -> Result<PathBuf> {
        let mut runs = self.list();
        let Some(prefix) = prefix else {
            let (_, newest) = runs.into_iter().next().context(with_hint(
                "this repository has no run yet",
                "start one with `paraph run`, or give the path of some evidence",
            ))?;
            return Ok(newest);
        };
        let wanted = prefix.trim_start_matches("paraph/").to_lowercase();
        runs.retain(|(id, _)| id.starts_with(&wanted));
        match &runs[..] {
            [] => bail!(with_hint(
                format!("there is no run or path `{prefix}`"),
                "`paraph runs` lists this repository's runs"
            )),
            [(_, path)] => Ok(path.clone()),
            [(first, _), (second, _), ..] => {
                bail!(with_hint(format!("`{prefix}` could mean {first} or {second}"), "give more of the id"))
            }
        }
    }
}

impl StoredRun {
    /// Returns `None` for a link that leads nowhere, or to a directory that another run has taken over.
    fn read(entry: &fs::DirEntry) -> Option<Self> {
        let directory = entry.path().canonicalize().ok()?;
        let id = entry.file_name().into_string().ok()?;
        let started = match FirstLine::read(&directory) {
            Some(first) if entry.path().is_symlink() && first.run_id != id => return None,
            Some(first) => first.time,
            // A damaged run stays in the list, or `verify` would quietly answer for an older one.
            None => entry.metadata().ok()?.modified().ok()?.try_into().ok()?,
        };
        Some(Self { started, id, directory })
    }
}

impl FirstLine {
    fn read(evidence: &Path) -> Option<Self> {
        let log = fs::File::open(evidence.join(LOG)).ok()?;
        let line = BufReader::new(log).lines().next()?.ok()?;
        serde_json::from_str(&line).ok()
    }
}
