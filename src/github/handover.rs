//! What passes between the jobs of a workflow run: evidence, as artifacts, and approvals.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Context as _, Result, ensure};
use globset::Glob;
use serde_json::Value;

use super::api::GitHubApi;
use super::artifact::{Artifact, Artifacts};
use super::context::Context;
use super::inputs::{Inputs, Stage};
use super::job_record::JobRecord;
use super::runner;
use crate::base::with_hint;
use crate::event::Shard;
use crate::evidence::{LOG, RECEIPT};
use crate::process::variable;

/// The run's id and the attempt keep it apart from those of other jobs and of re-runs.
pub fn artifact_name(inputs: &Inputs, context: &Context, run_id: &str) -> String {
    let part = match (inputs.shard, inputs.stage) {
        (Some(Shard { number, of }), _) => format!("shard-{number}-of-{of}"),
        (None, Stage::All | Stage::Publish) => "evidence".to_owned(),
        (None, stage) => stage.to_string(),
    };
    format!("paraph-{part}-{run_id}-attempt-{}", context.attempt)
}

/// Uploads the evidence, if that is still to do. If it fails, the evidence is on the runner alone.
pub fn upload(api: &GitHubApi, job_record: &JobRecord) -> Option<Artifact> {
    let (name, evidence) = (job_record.unfinished().upload?, job_record.evidence());
    let service = Artifacts::connect(api);
    let is_worth_repeating = service.is_ok();
    let uploaded = service.and_then(|service| service.upload(&evidence, &name));
    if uploaded.is_ok() || !is_worth_repeating {
        job_record.note(|left| left.upload = None);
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

/// Each entry is a path, or else a name or pattern of this workflow run's artifacts.
pub fn gather(entries: &[String], context: &Context, api: &GitHubApi, job_record: &JobRecord) -> Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for entry in entries {
        let path = context.workspace.join(entry);
        if path.exists() {
            found.extend(evidence_in(path));
            continue;
        }
        let mut download = || {
            let (service, pattern) = (Artifacts::connect(api)?, Glob::new(entry)?.compile_matcher());
            let mut artifacts = service.list()?;
            artifacts.retain(|artifact| pattern.is_match(&artifact.name));
            artifacts.sort_by(|a, b| a.name.cmp(&b.name));
            ensure!(
                !artifacts.is_empty(),
                with_hint("this workflow run has no such artifact", "see whether the job that makes it failed")
            );
            for artifact in artifacts {
                let zip =
                    job_record.directory.join(format!("{}-{}.zip", found.len(), super::api::encode(&artifact.name)));
                service.download(&artifact, &zip)?;
                found.push(zip);
            }
            Ok(())
        };
        download().with_context(|| format!("cannot resume `{entry}`, which is not a path"))?;
    }
    Ok(found)
}

/// actions/download-artifact makes a directory with one directory for each artifact.
fn evidence_in(path: PathBuf) -> Vec<PathBuf> {
    let children = path.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    let runs: BTreeSet<PathBuf> = children.filter(|child| child.join(RECEIPT).exists()).collect();
    if runs.is_empty() || path.join(LOG).exists() { vec![path] } else { runs.into_iter().collect() }
}

/// Whoever let this run into a protected environment, or else whoever started the job.
pub fn approver(context: &Context, api: &GitHubApi) -> String {
    let reviews = context.workflow_run.as_ref().and_then(|run| api.get(&format!("actions/runs/{run}/approvals")).ok());
    let approved = reviews.iter().filter_map(Value::as_array).flatten().filter(|review| review["state"] == "approved");
    let reviewers: BTreeSet<&str> = approved.filter_map(|review| review["user"]["login"].as_str()).collect();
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
