//! Passes evidence, as artifacts, and approvals between the jobs of a workflow run.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use globset::Glob;
use serde_json::Value;

use super::api::{GitHubApi, encode};
use super::artifact::{Artifact, Artifacts};
use super::context::JobContext;
use super::inputs::{Inputs, Stage};
use super::job::Job;
use super::job_record::JobRecord;
use super::runner;
use crate::base::with_hint;
use crate::engine::RunRequest;
use crate::event::Shard;
use crate::evidence::{LOG, RECEIPT};
use crate::process::variable;

/// GitHub lets a workflow run have this many attempts.
const MOST_ATTEMPTS: u32 = 50;

/// Names the artifact of a job's evidence. The run's id and the attempt keep it apart from those of other jobs and of
/// re-runs.
pub fn artifact_name(inputs: &Inputs, context: &JobContext, run_id: &str) -> String {
    format!("{}-{run_id}-attempt-{}", artifact_prefix(inputs), context.attempt)
}

fn artifact_prefix(inputs: &Inputs) -> String {
    match (inputs.shard, inputs.stage) {
        (Some(Shard { number, of }), _) => format!("paraph-shard-{number}-of-{of}"),
        (None, Stage::All | Stage::Publish) => "paraph-evidence".to_owned(),
        (None, stage) => format!("paraph-{stage}"),
    }
}

/// Finds the evidence of the latest earlier attempt of this job, if the request could resume it.
pub fn earlier_attempt(job: &Job, request: &RunRequest) -> Option<PathBuf> {
    let attempt: u32 = job.context.attempt.parse().ok()?;
    (attempt.saturating_sub(MOST_ATTEMPTS).max(1)..attempt).rev().find_map(|earlier| {
        let pattern = format!("{}-*-attempt-{earlier}", artifact_prefix(job.inputs));
        download_matching(&pattern, job.api, job.job_record).ok()?.into_iter().find(|zip| request.could_resume(zip))
    })
}

/// Uploads the evidence, if that is still to do. If it fails, the evidence is on the runner alone.
pub fn upload(api: &GitHubApi, job_record: &JobRecord) -> Option<Artifact> {
    let name = job_record.unfinished().upload?;
    let evidence = job_record.evidence();
    let service = Artifacts::connect(api);
    let is_worth_repeating = service.is_ok();
    let uploaded = service.and_then(|service| service.upload(&evidence, &name));
    if uploaded.is_ok() || !is_worth_repeating {
        job_record.update(|unfinished| unfinished.upload = None);
    }
    match &uploaded {
        Ok(artifact) => runner::say("artifact", &artifact.name),
        Err(error) => runner::warn_of(with_hint(
            format!("the evidence was not uploaded as an artifact: {error:#}"),
            format!("it is in {}, which a later step can upload", evidence.display()),
        )),
    }
    uploaded.ok()
}

/// Finds the evidence to resume. Each entry is a path, or else a name or pattern of this workflow run's artifacts.
pub fn gather(
    entries: &[String],
    context: &JobContext,
    api: &GitHubApi,
    job_record: &JobRecord,
) -> Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for entry in entries {
        let path = context.workspace.join(entry);
        if path.exists() {
            found.extend(evidence_in(path));
        } else {
            let zips = download_matching(entry, api, job_record);
            found.extend(zips.with_context(|| format!("cannot resume `{entry}`, which is not a path"))?);
        }
    }
    Ok(found)
}

/// Downloads the artifacts of this workflow run whose names match, and returns their zip files.
pub fn download_matching(pattern: &str, api: &GitHubApi, job_record: &JobRecord) -> Result<Vec<PathBuf>> {
    let service = Artifacts::connect(api)?;
    let pattern = Glob::new(pattern)?.compile_matcher();
    let mut artifacts = service.list()?;
    artifacts.retain(|artifact| pattern.is_match(&artifact.name));
    artifacts.sort_by(|one, other| one.name.cmp(&other.name));
    ensure!(
        !artifacts.is_empty(),
        with_hint("this workflow run has no such artifact", "see whether the job that makes it failed")
    );
    let mut zips = Vec::new();
    for artifact in artifacts {
        let zip = job_record.directory.join(format!("{}-{}.zip", zips.len(), encode(&artifact.name)));
        service.download(&artifact, &zip)?;
        zips.push(zip);
    }
    Ok(zips)
}

/// Gives the runs in a directory, or else the path itself. actions/download-artifact makes a directory with one
/// directory for each artifact.
fn evidence_in(path: PathBuf) -> Vec<PathBuf> {
    let children = path.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    let runs: BTreeSet<PathBuf> = children.filter(|child| child.join(RECEIPT).exists()).collect();
    if runs.is_empty() || path.join(LOG).exists() { vec![path] } else { runs.into_iter().collect() }
}

/// Lists the people who let this workflow run into a protected environment, as far as GitHub tells.
fn environment_reviewers(context: &JobContext, api: &GitHubApi) -> BTreeSet<String> {
    let mut reviewers = BTreeSet::new();
    if let Some(run) = &context.workflow_run
        && let Ok(Value::Array(reviews)) = api.get(&format!("actions/runs/{run}/approvals"))
    {
        for review in reviews {
            if review["state"] == "approved"
                && let Some(login) = review["user"]["login"].as_str()
            {
                reviewers.insert(login.to_owned());
            }
        }
    }
    reviewers
}

/// Names who approves this job's nodes: the reviewers of its environment, or else whoever started the job.
pub fn approver(context: &JobContext, api: &GitHubApi) -> String {
    let reviewers = environment_reviewers(context, api);
    if !reviewers.is_empty() {
        return Vec::from_iter(reviewers).join(", ");
    }
    let starter =
        variable("GITHUB_TRIGGERING_ACTOR").or(context.actor.clone()).unwrap_or_else(|| "the workflow".to_owned());
    runner::warn_of(with_hint(
        format!(
            "no review of an environment was found, so the approval is recorded as by {starter}, who started the job"
        ),
        "give the job `actions: read`, and an environment with required reviewers",
    ));
    starter
}
