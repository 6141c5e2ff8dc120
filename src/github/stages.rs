//! Carries out a job's stage: it plans a matrix, makes a run, or publishes another job's run.

use anyhow::{Result, ensure};
use serde_json::json;

use super::inputs::Stage;
use super::job::{EXIT_PASSED, Job};
use super::progress::ProgressFeed;
use super::remote::Remote;
use super::run_request::PreparedJob;
use super::{handover, runner};
use crate::base::{describe, with_hint};
use crate::engine::{self, Document, Mode, Rejection, RunRequest, publish};
use crate::evidence::Blobs;
use crate::plan::{Manifest, Plan};
use crate::report::{markdown, terminal};
use crate::schedule;
use crate::seal::Sealed;

impl Job<'_> {
    /// Does the work of the job's stage, and returns the job's exit code.
    pub fn carry_out(&self) -> Result<u8> {
        if self.inputs.stage == Stage::Fetch {
            return self.fetch();
        }
        let remote = Remote::of(&self.checkout, self.context, self.halt)?;
        let PreparedJob { request, deliverer, mut circumstances } = self.prepare(&remote)?;
        // A result that would have nowhere to go is refused before anyone pays for it.
        if self.inputs.is_final_job() && (request.manifest.is_some() || request.goal.is_some()) {
            deliverer.destination()?;
        }
        self.check_matrix_has_manifest(&request)?;
        let signer = request.signer.clone();
        let sealed = match self.inputs.stage {
            Stage::Plan => return self.plan_matrix(&request),
            Stage::Publish => publish::publish(&request, self.halt)?,
            _ => self.showing_progress(|feed| self.run(request, feed, &mut circumstances.lost_shards))?,
        };
        self.expect_upload(&sealed.state.run.run_id);
        Ok(self.conclude(&sealed, &signer, &deliverer, &circumstances))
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

    /// Plans and runs. If planning fails, its own receipt is the result, since the manager's calls were paid for.
    fn run(&self, request: RunRequest, feed: &ProgressFeed, lost_shards: &mut Option<String>) -> Result<Sealed> {
        if request.starts_with_planning() {
            runner::say("planning", "the gates run first, so that the manager knows what fails");
            feed.tell("The gates run first, and then the work is planned.");
        }
        let checked = match engine::preflight(request, self.halt) {
            Ok(checked) => checked,
            Err(Rejection { error, planning: Some(sealed), .. }) => {
                runner::say("error", &describe(&error));
                return Ok(*sealed);
            }
            Err(rejection) => return Err(rejection.error),
        };
        self.expect_upload(checked.run_id());
        if self.always_judges_head() {
            for gate in checked.request().policy.parsed.gates.keys() {
                self.checks.open(&self.head, &self.gate_check_name(gate));
            }
        }

        *lost_shards = checked.lost_shards().map(str::to_owned);
        let blobs = Blobs::at(checked.evidence());
        checked.run(&|event, state| {
            let lines =
                terminal::progress(event, state, &blobs, runner::STYLE) + &terminal::phase_line(event, runner::STYLE);
            runner::log(&(terminal::folded_output(event, &blobs) + &lines));
            feed.observe(event, state);
        })
    }

    /// Notes that this run's evidence is to be uploaded and recorded, so that `post` does it if the job is cut short.
    fn expect_upload(&self, run_id: &str) {
        let name = handover::artifact_name(self.inputs, self.context, run_id);
        self.job_record.update(|unfinished| (unfinished.upload, unfinished.record) = (Some(name), self.records()));
    }
}
