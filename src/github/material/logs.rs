//! Finds the CI jobs that failed on the head, and quotes the end of each one's log.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};

use anyhow::{Context, Result};
use serde_json::Value;

use crate::base::{last_bytes, with_hint};
use crate::github::download;
use crate::github::job::Job;
use crate::process::without_colour;

const MOST_JOBS: usize = 5;
const LOG_BYTES: usize = 8_000;
/// The last error is looked for in this much of the end of a log.
const SEARCHED_BYTES: u64 = 4 << 20;
const NEEDS_PERMISSION: &str = "see that the job has `actions: read`";

#[derive(Default)]
pub struct FailedJobs {
    pub with_logs: Vec<Value>,
    /// A line for each failed check of another service, and for each job beyond the limit.
    pub others: Vec<String>,
}

impl Job<'_> {
    /// Lists the failed jobs of the workflow run that set this one off or, for a request on a pull request, of its head.
    pub(super) fn failed_jobs(&self) -> Result<FailedJobs> {
        let run = &self.payload["workflow_run"];
        let jobs = if let Some(id) = run["id"].as_u64().filter(|_| has_failed(run)) {
            let listed = self.api.list(&format!("actions/runs/{id}/jobs"), &[], "/jobs");
            listed.context(with_hint("GitHub did not list them", NEEDS_PERMISSION))?
        } else if self.user_request.is_some() && self.target.pull_request.is_some() {
            let listed = self.api.list(&format!("commits/{}/check-runs", self.head), &[], "/check_runs");
            let mut checks =
                listed.context(with_hint("GitHub did not list them", "see that the job has `checks: read`"))?;
            checks.retain(|check| !check["name"].as_str().is_some_and(|name| name.starts_with(&self.check_name)));
            checks
        } else {
            Vec::new()
        };
        let mut failed = FailedJobs::default();
        for job in jobs.into_iter().filter(has_failed) {
            // The check of a job has that job's id. A check that was written through the API has no log.
            let is_job = |url: &Value| url.as_str().is_some_and(|url| url.ends_with(&format!("/job/{}", job["id"])));
            if job.get("details_url").is_none_or(is_job) && failed.with_logs.len() < MOST_JOBS {
                failed.with_logs.push(job);
            } else {
                let said: Vec<&str> =
                    [&job["name"], &job["output"]["title"]].into_iter().filter_map(Value::as_str).collect();
                failed.others.push(said.join(": "));
            }
        }
        Ok(failed)
    }

    pub(super) fn end_of_log(&self, job: &Value) -> Result<String> {
        let mut text = format!("Job: {}\n", job["name"].as_str().unwrap_or_default());
        for step in job["steps"].as_array().into_iter().flatten().filter(|step| has_failed(step)) {
            text += &format!("Failed step: {}\n", step["name"].as_str().unwrap_or_default());
        }
        let id = job["id"].as_u64().context("the job has no id")?;
        let path = self.job_record.directory.join("job.log");
        download::through_api(self.api, self.context, &format!("actions/jobs/{id}/logs"), &path)
            .with_context(|| with_hint(format!("GitHub did not give the log of {}", job["name"]), NEEDS_PERMISSION))?;
        let mut file = File::open(&path)?;
        file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(SEARCHED_BYTES)))?;
        let mut log = Vec::new();
        file.read_to_end(&mut log)?;
        Ok(format!("{text}\n{}", up_to_last_error(&String::from_utf8_lossy(&log))))
    }
}

fn has_failed(item: &Value) -> bool {
    matches!(item["conclusion"].as_str(), Some("failure" | "timed_out"))
}

/// Gives the lines before the runner's last error, without their times. What follows that error is only cleaning up.
fn up_to_last_error(log: &str) -> String {
    let mut lines: Vec<&str> = log.trim_start_matches('\u{feff}').lines().map(without_time).collect();
    if let Some(last_error) = lines.iter().rposition(|line| line.starts_with("##[error]")) {
        lines.truncate(last_error + 1);
    }
    last_bytes(&without_colour(&lines.join("\n")), LOG_BYTES).to_owned()
}

fn without_time(line: &str) -> &str {
    match line.split_once(' ') {
        Some((time, rest)) if time.parse::<jiff::Timestamp>().is_ok() => rest,
        _ => line,
    }
}
