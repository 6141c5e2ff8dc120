//! Carries out a job's stage: it plans a matrix, fetches a refused run, makes a run, or publishes another job's run.

use std::fs::File;

use anyhow::{Result, ensure};
use serde_json::json;

use super::artifact::Artifacts;
use super::delivery::Deliverer;
use super::inputs::Stage;
use super::job::{EXIT_PASSED, Job};
use super::remote::Remote;
use super::{handover, runner};
use crate::base::with_hint;
use crate::engine::{self, Document, Mode, Rejection, RunRequest, publish};
use crate::evidence::Blobs;
use crate::plan::{Manifest, Plan};
use crate::report::{markdown, terminal};
use crate::schedule;

impl Job<'_> {
    /// Does the work of the job's stage, and returns the job's exit code.
    pub fn carry_out(&self) -> Result<u8> {
        if self.inputs.stage == Stage::Fetch {
            return self.fetch();
        }
        let remote = Remote::of(&self.checkout, self.context, self.halt)?;
        let request = self.request(&remote)?;
        let deliverer = Deliverer {
            api: self.api,
            context: self.context,
            remote: &remote,
            mode: self.inputs.deliver,
            head_branch: self.target.branch.as_deref(),
        };
        // A result that would have nowhere to go is refused before anyone pays for it.
        if self.inputs.is_final_job() && (request.manifest.is_some() || request.goal.is_some()) {
            deliverer.destination()?;
        }
        self.check_matrix_has_manifest(&request)?;
        match self.inputs.stage {
            Stage::Plan => self.plan_matrix(&request),
            Stage::Publish => self.publish(&request, &deliverer),
            _ => self.run(request, &deliverer),
        }
    }

    /// Makes the evidence that a waiver is for an artifact of this workflow run, for jobs that may not read other runs'.
    fn fetch(&self) -> Result<u8> {
        let Some(waiver) = self.target.waivers.first() else {
            runner::set_output("status", "skipped");
            return Ok(EXIT_PASSED);
        };
        let refused = self.refused_run(waiver)?;
        let name = format!("paraph-fetch-{:.12}-attempt-{}", refused.receipt, self.context.attempt);
        let artifact = Artifacts::connect(self.api)?.upload_zip(File::open(&refused.zip)?, &name)?;
        runner::say("artifact", &artifact.name);
        runner::set_output("status", "fetched");
        runner::set_output("artifact-name", artifact.name);
        runner::set_output("receipt-digest", refused.receipt);
        Ok(EXIT_PASSED)
    }

    fn check_matrix_has_manifest(&self, request: &RunRequest) -> Result<()> {
        let is_for_matrix = self.inputs.stage == Stage::Plan || self.inputs.shard.is_some();
        let has_only_goal = request.manifest.is_none() && request.goal.is_some();
        ensure!(
            !(is_for_matrix && has_only_goal),
            with_hint(
                "a matrix needs a manifest, since each job would plan a goal differently",
                "have one written with `paraph plan --goal … --output FILE`, and commit it"
            )
        );
        Ok(())
    }

    /// Divides the manifest into shards, and sets the output `matrix`. Nothing is run.
    fn plan_matrix(&self, request: &RunRequest) -> Result<u8> {
        let manifest = match request.manifest.as_ref().map(Document::as_manifest).transpose()? {
            Some(manifest) if request.mode != Mode::Delivered => manifest,
            _ => Manifest::gates_only(),
        };
        let plan = Plan::new(&manifest, &request.policy.parsed, request.goal.as_deref());
        let shards = schedule::shards(&plan, self.inputs.max_shards);
        runner::say("planned", &format!("{} as the shards {}", plan.name, shards.join(" ")));
        runner::set_output("matrix", json!({"shard": shards}));
        runner::set_output("status", "planned");
        runner::add_summary(&markdown::plan(&plan, &shards));
        self.job_record.remove_one_time_key();
        Ok(EXIT_PASSED)
    }

    fn run(&self, request: RunRequest, deliverer: &Deliverer) -> Result<u8> {
        let signer = request.signer.clone();
        let checked = match engine::preflight(request, self.halt) {
            Ok(checked) => checked,
            Err(Rejection { error, planning, .. }) => {
                // The manager's calls were paid for, so their receipt is kept although no run follows.
                if let Some(sealed) = planning {
                    self.expect_upload(&sealed.state.run.run_id);
                    self.hand_over(&sealed, &signer);
                }
                return Err(error);
            }
        };
        self.expect_upload(checked.run_id());
        for gate in checked.request().policy.parsed.gates.keys() {
            self.checks.open(&self.head, &self.gate_check_name(gate));
        }

        let lost_shards = checked.lost_shards().map(str::to_owned);
        let blobs = Blobs::at(checked.evidence());
        let sealed = checked.run(&|event, state| {
            runner::log(&(terminal::folded_output(event, &blobs) + &terminal::progress(event, state, runner::STYLE)));
        })?;
        Ok(self.conclude(&sealed, &signer, deliverer, lost_shards.as_deref()))
    }

    fn publish(&self, request: &RunRequest, deliverer: &Deliverer) -> Result<u8> {
        let sealed = publish::publish(request, self.halt)?;
        self.expect_upload(&sealed.state.run.run_id);
        Ok(self.conclude(&sealed, &request.signer, deliverer, None))
    }

    /// Notes that this run's evidence is to be uploaded, so that `post` does it if the job is cut short.
    fn expect_upload(&self, run_id: &str) {
        let name = handover::artifact_name(self.inputs, self.context, run_id);
        self.job_record.update(|unfinished| unfinished.upload = Some(name));
    }
}
