//! The stage `fetch` reads from GitHub what later jobs have no permission to read, and hands it over as artifacts.

use std::fs::{self, File};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::artifact::Artifacts;
use super::job::{EXIT_PASSED, Job};
use super::material::Gathered;
use super::{handover, runner};

const FILE: &str = "fetched.json";

/// What the stage `fetch` found, apart from evidence.
#[derive(Serialize, Deserialize)]
pub struct Fetched {
    pub context: Gathered,
    /// Who let the job into its environment, if it was given the input `approve`.
    pub approver: Option<String>,
}

impl Job<'_> {
    /// Does the work of the stage `fetch`, and returns the job's exit code.
    pub fn fetch(&self) -> Result<u8> {
        let service = Artifacts::connect(self.api)?;
        let attempt = &self.context.attempt;
        let is_approval = !self.inputs.approve.is_empty();
        if let Some(waiver) = self.target.waivers.first().filter(|_| !is_approval) {
            let refused = self.refused_run(waiver)?;
            let name = format!("paraph-fetch-{:.12}-attempt-{attempt}", refused.receipt);
            let artifact = service.upload_zip(File::open(&refused.zip)?, &name)?;
            runner::set_output("artifact-name", artifact.name);
            runner::set_output("receipt-digest", refused.receipt);
        }
        // A run that goes on from another keeps the context of that one.
        let needs_context = !is_approval && self.target.waivers.is_empty() && self.target.outsider.is_none();
        let fetched = Fetched {
            context: if needs_context { self.gather() } else { Gathered::default() },
            approver: is_approval.then(|| handover::approver(self.context, self.api)),
        };
        let directory = self.job_record.directory.join("fetched");
        fs::create_dir(&directory)?;
        fs::write(directory.join(FILE), serde_json::to_vec(&fetched)?)?;
        let artifact = service.upload(
            &directory,
            &format!("paraph-{}-attempt-{attempt}", if is_approval { "approver" } else { "context" }),
        )?;
        runner::say("artifact", &artifact.name);
        runner::set_output("fetched", artifact.name);
        runner::set_output("status", "fetched");
        Ok(EXIT_PASSED)
    }

    /// Reads the artifact that the input `fetched` names, if it names one.
    pub fn fetched(&self) -> Result<Option<Fetched>> {
        let Some(name) = &self.inputs.fetched else { return Ok(None) };
        let read = || {
            let zips = handover::download_matching(name, self.api, self.job_record)?;
            let mut archive = zip::ZipArchive::new(File::open(zips.first().context("there is none")?)?)?;
            anyhow::Ok(serde_json::from_reader(archive.by_name(FILE)?)?)
        };
        read().map(Some).with_context(|| format!("cannot read the artifact `{name}`, which the input `fetched` names"))
    }
}
