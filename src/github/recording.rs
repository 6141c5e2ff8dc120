//! Adds a job's run to the ledger on GitHub, for the input `ledger`.

use anyhow::{Context, Result};

use super::context::JobContext;
use super::job::Job;
use super::job_record::JobRecord;
use super::remote::with_token;
use super::runner;
use crate::base::{describe, with_hint};
use crate::engine::RunRequest;
use crate::event::Level;
use crate::evidence::{KeyOrigin, Signer};
use crate::git::Git;
use crate::ledger::{Addition, BRANCH, Ledger};
use crate::process::{Halt, Halted};

/// Fetches the end of the ledger into a repository of the job's own, so that the checkout stays as it is.
fn fetch_ledger(context: &JobContext, job_record: &JobRecord) -> Result<Ledger> {
    let root = job_record.directory.join("ledger");
    let git = with_token(Git::as_user(&root, &Halt::default())?, context);
    let ledger = Ledger::in_own_repository(git, &root, &format!("{}.git", context.repository_url()))?;
    // The second try gets past a passing fault of the network.
    ledger.fetch().or_else(|_| ledger.fetch())?;
    Ok(ledger)
}

/// Records the job's sealed run, if that is still to be done. If a signal stops this, `post` tries again.
pub fn record(context: &JobContext, job_record: &JobRecord, signer: &Signer) -> Result<()> {
    if !job_record.unfinished().record {
        return Ok(());
    }
    let record = || {
        let addition = Addition::of_run(&job_record.evidence(), None)?;
        let appended = fetch_ledger(context, job_record)?.record(&addition, signer, true)?;
        runner::say("recorded", &format!("{} as entry {} on the branch {BRANCH}", addition.title, appended.number));
        runner::set_output("ledger-entry", appended.number);
        anyhow::Ok(())
    };
    let outcome = record();
    if outcome.as_ref().is_err_and(anyhow::Error::is::<Halted>) {
        return Ok(());
    }
    job_record.update(|unfinished| unfinished.record = false);
    if outcome.is_ok() && signer.origin == KeyOrigin::OneTime {
        runner::warn("a one-time key signed the ledger, so no audit by key counts this run; set `signing-key`");
    }
    outcome.context(with_hint(
        "the run is not in the ledger",
        format!("the job needs `contents: write`, and a rule on {BRANCH} must let it push; `paraph record` takes the run's artifact"),
    ))
}

impl Job<'_> {
    /// Tells whether this job is to record its run. An outsider's job has neither the key nor the right to push.
    pub fn records(&self) -> bool {
        let lacks_secrets = self.target.outsider.is_some() && self.target.job_is_on_head;
        self.inputs.ledger && self.inputs.is_final_job() && !lacks_secrets
    }

    /// Records the run. If that fails, it annotates the job and gives the reason.
    pub fn record(&self, signer: &Signer) -> Option<String> {
        let failure = describe(&record(self.context, self.job_record, signer).err()?);
        runner::annotate_job(Level::Failure, &failure);
        Some(failure)
    }

    /// Gives a request the ledger on GitHub, if its policy has a budget for the day.
    pub fn add_ledger(&self, request: &mut RunRequest) -> Result<()> {
        if request.policy.parsed.limits.budget_usd_per_day.is_none() {
            return Ok(());
        }
        let ledger = fetch_ledger(self.context, self.job_record);
        request.ledger = Some(ledger.context("cannot find out what is left of `limits.budget_usd_per_day`")?);
        if self.inputs.is_final_job() && !self.inputs.ledger {
            let warning = "this run will not count against `limits.budget_usd_per_day`; set the input `ledger: true`";
            request.warnings.push(warning.to_owned());
        }
        Ok(())
    }
}
