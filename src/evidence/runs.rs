//! Where a repository's runs are kept, and how one is found again.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;

use super::LOG;
use crate::base::with_hint;
use crate::plan::Digest;
use crate::process::variable;

/// The user's key, their trust decisions, and pointers to runs kept elsewhere.
pub fn state_directory() -> Result<PathBuf> {
    let configured = variable("XDG_STATE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    let base = configured.or_else(|| Some(std::env::home_dir()?.join(".local/state")));
    Ok(base.context(with_hint("there is no home directory", "set HOME or XDG_STATE_HOME"))?.join("paraph"))
}

pub struct Runs {
    inside: PathBuf,
    /// Links to runs that were written to `--out`. They are kept out of the repository, like those runs.
    links: Option<PathBuf>,
}

/// The little of a log's first line that a listing needs.
#[derive(Deserialize)]
struct Heading {
    run_id: String,
    time: jiff::Timestamp,
}

impl Runs {
    pub fn of(git_dir: &Path) -> Self {
        let name = Digest::of(git_dir.as_os_str().as_encoded_bytes());
        Self {
            inside: git_dir.join("paraph/runs"),
            links: state_directory().ok().map(|state| state.join("runs").join(name.as_str())),
        }
    }

    /// Where a new run's evidence will go. Nothing is created yet.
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

    /// Makes a run findable by its id. Without this it still is by its path, so a failure is not an error.
    pub fn remember(&self, run_id: &str, evidence: &Path) {
        if let Some(links) = self.links.as_ref().filter(|_| !evidence.starts_with(&self.inside)) {
            let _ = fs::create_dir_all(links).and_then(|()| std::os::unix::fs::symlink(evidence, links.join(run_id)));
        }
    }

    /// Each run's id and directory, newest first.
    pub fn list(&self) -> Vec<(String, PathBuf)> {
        let entries = self
            .links
            .iter()
            .chain([&self.inside])
            .filter_map(|directory| fs::read_dir(directory).ok())
            .flatten()
            .flatten();
        let describe = |entry: fs::DirEntry| {
            let path = entry.path().canonicalize().ok()?;
            let first = fs::File::open(path.join(LOG)).ok().and_then(|log| BufReader::new(log).lines().next()?.ok());
            // A damaged run stays in the list, or `verify` would quietly answer for an older one.
            let time = match first.and_then(|line| serde_json::from_str::<Heading>(&line).ok()) {
                Some(heading) if entry.path().is_symlink() && entry.file_name() != *heading.run_id => return None,
                Some(heading) => heading.time,
                None => entry.metadata().ok()?.modified().ok()?.try_into().ok()?,
            };
            Some((time, entry.file_name().into_string().ok()?, path))
        };
        let mut runs: Vec<_> = entries.filter_map(describe).collect();
        runs.sort();
        runs.into_iter().rev().map(|(_, id, path)| (id, path)).collect()
    }

    /// The run whose id starts with `prefix`, or the newest.
    pub fn find(&self, prefix: Option<&str>) -> Result<PathBuf> {
        let mut runs = self.list();
        let Some(prefix) = prefix else {
            return Ok(runs
                .into_iter()
                .next()
                .context(with_hint(
                    "this repository has no run yet",
                    "start one with `paraph run`, or give the path of some evidence",
                ))?
                .1);
        };
        runs.retain(|(id, _)| id.starts_with(&prefix.trim_start_matches("paraph/").to_lowercase()));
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
