//! Finds the patch that each waiver of a run is for.

use anyhow::{Context, Result, bail, ensure};

use super::RunRequest;
use crate::base::with_hint;
use crate::event::{CarriedWork, Failure, RunState, Waiver, Work};
use crate::plan::{Digest, Plan, suggest};

/// A waiver as a person gave it.
#[derive(Debug, Clone)]
pub struct WaiverRequest {
    pub node: String,
    /// The first digits of the patch's digest, in lower case. Without them, it is the node's last patch.
    pub patch: Option<String>,
    pub by: String,
}

impl WaiverRequest {
    /// Tells whether this is the request from which a waiver came.
    pub fn gave(&self, waiver: &Waiver) -> bool {
        self.means(&waiver.node, &waiver.patch) && self.by == waiver.by
    }

    fn means(&self, node: &str, patch: &Digest) -> bool {
        self.node == node && self.patch.as_ref().is_none_or(|digits| patch.as_str().starts_with(digits))
    }
}

/// A waiver, with the work that it is for.
pub struct WaivedWork {
    pub waiver: Waiver,
    pub carried: CarriedWork,
}

/// Finds the patch that each of the request's waivers means, among those of the resumed runs.
pub fn requested(request: &RunRequest, plan: &Plan, resumed: &[&RunState]) -> Result<Vec<WaivedWork>> {
    let mut found: Vec<WaivedWork> = Vec::new();
    for asked in &request.waivers {
        let waived = find(asked, request, plan, resumed).with_context(|| format!("cannot waive `{}`", asked.node))?;
        if found.iter().all(|earlier| earlier.waiver.node != waived.waiver.node) {
            found.push(waived);
        }
    }
    Ok(found)
}

fn find(asked: &WaiverRequest, request: &RunRequest, plan: &Plan, resumed: &[&RunState]) -> Result<WaivedWork> {
    ensure!(
        request.policy.parsed.allows_waivers(),
        with_hint("the policy has `waivers: false`", "change the work, or the policy")
    );
    ensure!(
        !resumed.is_empty(),
        with_hint("a waiver is for the patch of an earlier run", "name that run with `--resume`")
    );
    if plan.nodes.iter().all(|node| node.id.as_str() != asked.node) {
        bail!(with_hint(
            "the manifest has no such node",
            suggest(&asked.node, plan.nodes.iter().map(|node| node.id.as_str()))
        ));
    }
    let mut resumed = resumed.to_vec();
    resumed.sort_by_key(|run| run.started);
    let mut patches = Vec::new();
    for run in &resumed {
        patches.extend(run.run.carried.work.iter().map(|carried| (&carried.run_id, &carried.work)));
        patches.extend(
            run.node(&asked.node).into_iter().flat_map(|node| node.patches()).map(|work| (&run.run.run_id, work)),
        );
    }
    let with_diffs = patches.into_iter().filter_map(|(run_id, work)| Some((run_id, work, work.diff.as_ref()?)));
    let last = with_diffs.rev().find(|(_, work, diff)| asked.means(&work.node, &diff.patch));
    let Some((run_id, work, diff)) = last else {
        let which = asked.patch.as_ref().map_or(String::new(), |digits| format!(" whose digest starts with {digits}"));
        bail!(with_hint(format!("it left no patch{which}"), "copy the command that the refusal gave"));
    };
    Ok(WaivedWork {
        waiver: Waiver {
            node: work.node.clone(),
            patch: diff.patch.clone(),
            by: asked.by.clone(),
            excused: Vec::new(),
            run_id: None,
        },
        carried: CarriedWork {
            run_id: run_id.clone(),
            work: work.clone(),
            accepted: false,
            refusal: refusal_of(work, &resumed, run_id),
            sent_back: false,
        },
    })
}

/// Finds why some work was refused. That stays the reason if its patch cannot be used, as when a secret in it is masked.
fn refusal_of(work: &Work, resumed: &[&RunState], run_id: &str) -> Option<Failure> {
    let node = resumed.iter().find(|run| run.run.run_id == run_id)?.node(&work.node)?;
    let attempt = node.history.iter().find(|attempt| attempt.number == work.attempt)?;
    attempt.candidates.get(&work.candidate)?.refusal.clone()
}

/// Lists the waivers of an earlier run whose patches are carried over, and were not refused in spite of them.
pub fn still_standing<'a>(earlier: &'a RunState, carried: &'a [CarriedWork]) -> impl Iterator<Item = &'a Waiver> {
    earlier.run.waivers.iter().filter(|waiver| {
        carried.iter().any(|carried| waiver.is_for(&carried.work) && carried.refusal.is_none() && !carried.sent_back)
    })
}
