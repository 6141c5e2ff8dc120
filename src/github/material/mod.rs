//! Gathers what agents are shown of GitHub: an issue, or a pull request with its reviews, and the logs of failed jobs.

mod discussion;
mod logs;
mod reviews;
mod visible;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use logs::FailedJobs;
pub use visible::without_comments;

use super::delivery::OpenPullRequest;
use super::job::Job;
use super::remote::Remote;
use crate::base::{describe, first_bytes};
use crate::event::{CommitId, Material, Revision};

/// The most bytes of a pull request's diff. Agents can have git print the rest.
const DIFF_BYTES: usize = 60_000;
const CHECKS_BYTES: usize = 4_000;

/// The context of a run.
#[derive(Default, Serialize, Deserialize)]
pub struct Gathered {
    pub materials: Vec<Material>,
    /// What could not be fetched. Each also has a material, so that the model knows of the gap.
    pub warnings: Vec<String>,
}

impl Gathered {
    /// Adds a text, unless it is empty.
    fn add(&mut self, title: &str, fetched: Result<String>) {
        let text = fetched.unwrap_or_else(|error| {
            self.warnings.push(format!("agents are not shown “{title}”: {}", describe(&error)));
            format!("(This could not be fetched: {error:#})")
        });
        if !text.is_empty() {
            self.materials.push(Material { title: title.to_owned(), text });
        }
    }

    /// Adds what a pull request changes.
    pub fn add_diff(&mut self, remote: &Remote, merge_base: &Revision, head: &Revision) {
        let introduced = |diff| format!("(`git diff $PARAPH_BASE` prints this whole.)\n{diff}");
        self.add("The changes of this branch", diff(remote, &merge_base.commit, &head.commit).map(introduced));
    }

    /// Adds the result that this run's is to replace, so that a follow-up does not lose it.
    pub fn add_earlier_result(&mut self, remote: &Remote, OpenPullRequest { start, delivered, .. }: &OpenPullRequest) {
        let introduced =
            |diff| format!("(`git diff {start} {delivered} | git apply --3way` brings this back.)\n{diff}");
        let title =
            "An earlier result, which is not in your files. This run's replaces it, so keep what is still wanted";
        self.add(title, diff(remote, start, delivered).map(introduced));
    }
}

fn diff(remote: &Remote, from: &CommitId, to: &CommitId) -> Result<String> {
    let (from, to) = (remote.revision(from)?.tree, remote.revision(to)?.tree);
    let arguments = ["diff-tree", "--patch-with-stat", "--find-renames", "--no-color", from.as_str(), to.as_str()];
    Ok(shortened(&remote.git.text(&arguments)?, DIFF_BYTES))
}

impl Job<'_> {
    /// Gathers all that comes from GitHub's API.
    pub fn gather(&self) -> Gathered {
        let mut gathered = Gathered::default();
        if let Some(number) = self.target.issue {
            gathered.add(&format!("Issue {number}"), self.opening_post(number));
            gathered.add("The comments on the issue", self.comments(number));
        } else if let Some(number) = self.target.pull_request {
            gathered.add(&format!("Pull request {number}"), self.opening_post(number));
            gathered.add("The comments on the pull request", self.comments(number));
            gathered.add("The reviews", self.reviews(number));
            gathered.add("The review thread in which this request was made", Ok(self.thread_of_request()));
            gathered.add("The open review threads", self.open_threads(number));
        }
        match self.failed_jobs() {
            Ok(FailedJobs { with_logs, others }) => {
                gathered.add("Failed checks whose logs are not shown", Ok(shortened(&others.join("\n"), CHECKS_BYTES)));
                for (job, number) in with_logs.iter().zip(1..) {
                    gathered.add(&format!("Failed CI job {number}, with the end of its log"), self.end_of_log(job));
                }
            }
            Err(error) => gathered.add("The failed CI jobs", Err(error)),
        }
        gathered
    }
}

fn shortened(text: &str, most: usize) -> String {
    if text.len() <= most { text.to_owned() } else { format!("{}\n(cut short)", first_bytes(text, most)) }
}

/// Joins texts. If they are too long together, the earliest are left out.
fn latest_that_fit(texts: &[String], most: usize) -> String {
    let mut bytes = 0;
    let fits = |text: &&String| {
        bytes += text.len();
        bytes <= most
    };
    let left_out = texts.len() - texts.iter().rev().take_while(fits).count();
    let kept = texts[left_out..].join("\n\n");
    if left_out == 0 { kept } else { format!("({left_out} earlier ones are left out for their length.)\n\n{kept}") }
}
