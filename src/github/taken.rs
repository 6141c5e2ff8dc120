//! Notices that a person has taken an undelivered result by hand, so that its task is not paid for again.
//!
//! The result's check and comment carry a hidden line with a fingerprint of each file that it changed. The result has
//! been taken if later commits of the pull request hold all those files.

use std::collections::HashSet;

use anyhow::Result;

use super::comment;
use super::inputs::Stage;
use super::job::Job;
use super::remote::{ChangedEntry, Remote};
use crate::event::{CommitId, Landing, RunStart};
use crate::git::is_object_id;
use crate::plan::Digest;

const MARKER: &str = "<!-- paraph result ";
/// This many files are enough to know a result by.
const MOST_FILES: usize = 100;
/// The checks of this many of the latest commits are searched.
const MOST_COMMITS: usize = 10;

/// Writes the hidden line for a result. It is empty if git cannot say what the result changed.
pub fn marker(remote: &Remote, run: &RunStart, landed: &Landing) -> String {
    let Ok(entries) = remote.changes_between(&run.start.commit, &landed.commit) else { return String::new() };
    let files: Vec<String> = entries.iter().take(MOST_FILES).map(fingerprint).collect();
    format!("{MARKER}{} {} {} -->\n", run.plan.spec_digest, run.start.commit, files.join(" "))
}

impl Job<'_> {
    /// Tells whether the commits since `base` hold an earlier result of the manifest that has this digest.
    pub fn has_taken_result(&self, remote: &Remote, base: &CommitId, spec: &Digest) -> Result<bool> {
        for report in self.earlier_reports(remote, base)? {
            // An agent's words come later in a report, and could imitate the line.
            let line = report.lines().take(2).find_map(|line| line.strip_prefix(MARKER)?.strip_suffix(" -->"));
            let words: Vec<&str> = line.unwrap_or_default().split_whitespace().collect();
            if let [of_spec, start, files @ ..] = &words[..]
                && *of_spec == spec.as_str()
                && is_object_id(start)
                && !files.is_empty()
            {
                let later = remote.changes_of_commits(&self.head, &[base.as_str(), start])?;
                let held: HashSet<String> = later.iter().map(fingerprint).collect();
                if files.iter().all(|file| held.contains(*file)) {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    /// Lists the texts of our comments on the pull request and of our checks on its commits, as far as they can be read.
    fn earlier_reports(&self, remote: &Remote, base: &CommitId) -> Result<Vec<String>> {
        let Some(number) = self.target.pull_request else { return Ok(Vec::new()) };
        let mut comments = self.api.list(&format!("issues/{number}/comments"), &[], "").unwrap_or_default();
        comments.retain(|found| comment::is_ours(self.api, found));
        let mut reports: Vec<_> = comments.into_iter().map(|mut comment| comment["body"].take()).collect();
        // Separate jobs must all come to the same answer, and not all of them may read checks.
        if self.inputs.stage == Stage::All {
            let commits = remote.git.text(&["rev-list", self.head.as_str(), &format!("^{base}"), "--"])?;
            for commit in commits.lines().skip(1).take(MOST_COMMITS) {
                let query = [("check_name", self.check_name.as_str())];
                let checks = self.api.list(&format!("commits/{commit}/check-runs"), &query, "/check_runs");
                reports.extend(checks.into_iter().flatten().map(|mut check| check["output"]["summary"].take()));
            }
        }
        Ok(reports.iter().filter_map(|report| report.as_str().map(str::to_owned)).collect())
    }
}

fn fingerprint(entry: &ChangedEntry) -> String {
    format!("{:.12}", Digest::of(format!("{} {} {}", entry.mode, entry.id, entry.path).as_bytes()))
}
