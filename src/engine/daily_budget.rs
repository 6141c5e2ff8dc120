//! Finds what earlier runs have spent of `limits.budget_usd_per_day`.

use anyhow::{Context, Result};

use super::RunRequest;
use crate::event::EarlierRun;
use crate::ledger::{Ledger, charge_of};
use crate::process::Halt;

/// Gives what today's recorded runs, and those of `resumed` that are not recorded, were charged. It is 0 if the policy
/// has no such limit, or the run can call no agent.
pub fn spent_today(request: &mut RunRequest, resumed: &[EarlierRun], halt: &Halt) -> Result<f64> {
    let has_work = request.manifest.is_some() || request.goal.is_some();
    let Some(limit) = request.policy.parsed.limits.budget_usd_per_day.filter(|_| has_work) else { return Ok(0.0) };
    let ledger = request.ledger.clone().map_or_else(|| Ledger::of(&request.checkout, halt), Ok)?;
    let spent = ledger.spent_today(resumed).context("cannot find out what is left of `limits.budget_usd_per_day`")?;
    let Some(spent) = spent else {
        request.warnings.push(
            "there is no ledger yet, so `limits.budget_usd_per_day` counts no other run; add each run with \
             `paraph record`, or with the Action's input `ledger: true`"
                .to_owned(),
        );
        return Ok(resumed.iter().map(|run| charge_of(run).1).sum());
    };
    if spent >= limit {
        request.warnings.push(format!(
            "the day's budget is spent (${spent:.2} of ${limit:.2}), so no agent starts before midnight in UTC, \
             unless `limits.budget_usd_per_day` is raised"
        ));
    }
    Ok(spent)
}
