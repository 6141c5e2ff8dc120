//! Reads where the job runs from the environment that GitHub's runner sets.

use std::path::PathBuf;

use anyhow::{Context, Result};

use super::inputs::{self, Stage};
use crate::base::with_hint;
use crate::event::Identity;
use crate::process::variable;

/// The repository, the workflow run and the runner that a job belongs to.
pub struct JobContext {
    /// The repository's name, as `owner/name`.
    pub repository: String,
    /// The name of the event, such as `pull_request`.
    pub event: String,
    pub server_url: String,
    pub api_url: String,
    pub token: Option<String>,
    pub workspace: PathBuf,
    pub temp: PathBuf,
    pub workflow_run: Option<String>,
    pub attempt: String,
    pub actor: Option<String>,
}

impl JobContext {
    pub fn read() -> Result<Self> {
        let required = |name: &str| {
            variable(name).with_context(|| {
                with_hint(
                    format!("{name} is not set"),
                    "`paraph action` is for GitHub Actions; elsewhere use `paraph run`",
                )
            })
        };
        let url = |name, default: &str| variable(name).as_deref().unwrap_or(default).trim_end_matches('/').to_owned();
        Ok(Self {
            event: required("GITHUB_EVENT_NAME")?,
            repository: required("GITHUB_REPOSITORY")?,
            server_url: url("GITHUB_SERVER_URL", "https://github.com"),
            api_url: url("GITHUB_API_URL", "https://api.github.com"),
            token: inputs::token(),
            workspace: std::path::absolute(variable("GITHUB_WORKSPACE").as_deref().unwrap_or("."))?,
            temp: std::path::absolute(variable("RUNNER_TEMP").map_or_else(std::env::temp_dir, PathBuf::from))?,
            workflow_run: variable("GITHUB_RUN_ID"),
            attempt: variable("GITHUB_RUN_ATTEMPT").unwrap_or_else(|| "1".to_owned()),
            actor: variable("GITHUB_ACTOR"),
        })
    }

    pub fn repository_url(&self) -> String {
        format!("{}/{}", self.server_url, self.repository)
    }

    /// Gives the address of the workflow run's page, or of the list of runs if its id is not known.
    pub fn run_url(&self) -> String {
        match &self.workflow_run {
            Some(run) => format!("{}/actions/runs/{run}", self.repository_url()),
            None => format!("{}/actions", self.repository_url()),
        }
    }

    pub fn identity(&self, pull_request: Option<u64>, issue: Option<u64>, stage: Stage) -> Identity {
        Identity {
            repository: Some(self.repository.clone()),
            event: Some(self.event.clone()),
            workflow_ref: variable("GITHUB_WORKFLOW_REF"),
            workflow_run: self.workflow_run.clone(),
            workflow_attempt: Some(self.attempt.clone()),
            pull_request,
            issue,
            actor: self.actor.clone(),
            stage: Some(stage.to_string()),
        }
    }
}
