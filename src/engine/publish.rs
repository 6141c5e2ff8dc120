//! Signs another job's run again, with the real key. Nothing from the repository is executed.
//!
//! What the gates said is taken on the word of the job that ran them. Everything else is worked out afresh.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use serde_json::json;

use super::RunRequest;
use super::earlier::EarlierEvidence;
use super::planning_run::planning_plan;
use crate::base::{random_hex, with_hint};
use crate::event::{Identity, Landing, RunStatus};
use crate::evidence::{BLOBS, Blobs};
use crate::gate::ChangeRules;
use crate::git::Store;
use crate::plan::{Digest, Manifest, Plan};
use crate::process::{Halt, Secrets};
use crate::report::commit_message;
use crate::seal::{Publication, Sealed, Sealer};
use crate::workspace::Stop;

/// The most hex digits that the id of a handed-over run can have.
const MAX_RUN_ID_LENGTH: usize = 32;
/// The number of random bytes in the name of the store in which the commits are rebuilt.
const STORE_NAME_BYTES: usize = 6;

/// Checks the hand-over that `request.resume` names against what this job has read for itself, and seals it again.
pub fn publish(request: &RunRequest, halt: &Halt) -> Result<Sealed> {
    let [path] = &request.resume[..] else { bail!("publishing takes the evidence of exactly one run") };
    let directory = request.out.as_deref().context("there is no place for the evidence")?;
    let EarlierEvidence { state, entries, verified, evidence } =
        accept(path, request, halt).context("the hand-over is refused")?;

    let blobs = Blobs::create(directory)?;
    for (name, digest) in &verified.files {
        if name.starts_with(BLOBS) {
            blobs.put(&evidence.blob(digest)?)?;
        }
    }
    let sealer = Sealer {
        directory,
        blobs: &blobs,
        signer: &request.signer,
        timestamp_authority: request.policy.parsed.timestamp_authority.as_deref(),
    };
    let publication = Publication { receipt: &verified.receipt_digest, identity: &request.identity };
    sealer.seal_published(verified.log, entries, state, publication)
}

fn accept(path: &Path, request: &RunRequest, halt: &Halt) -> Result<EarlierEvidence> {
    let earlier = EarlierEvidence::open(path, request)?;
    let plan = expected_plan(&earlier, request)?;
    check_origin(&earlier, &plan, request)?;
    if let Some(landed) = &earlier.state.landed {
        rebuild(&earlier, landed, &plan, request, halt)?;
    }
    Ok(earlier)
}

/// Works out the plan that the run must have had. Only a goal's manifest comes from the evidence, since a model
/// wrote it there.
fn expected_plan(earlier: &EarlierEvidence, request: &RunRequest) -> Result<Plan> {
    if is_failed_planning(earlier) && request.goal.is_some() {
        return planning_plan(request);
    }
    let manifest = match (&request.manifest, &request.goal, &earlier.state.run.manifest) {
        (Some(document), _, _) => document.as_manifest()?,
        (None, Some(_), Some(digest)) => Manifest::read("the planned manifest", &earlier.evidence.blob(digest)?)?,
        _ => Manifest::gates_only(),
    };
    Ok(request.plan_for(&manifest))
}

/// Tells whether the run failed before it had a plan. It then vouches for nothing, and has nothing to recheck.
fn is_failed_planning(EarlierEvidence { state, .. }: &EarlierEvidence) -> bool {
    state.planning_failure().is_some() && state.status == RunStatus::Failed && state.landed.is_none()
}

/// Checks that the run belongs to this job, and that a job without agents, or this same key, vouches for it.
fn check_origin(earlier: &EarlierEvidence, plan: &Plan, request: &RunRequest) -> Result<()> {
    let run = &earlier.state.run;
    let policy = &request.policy;
    ensure!(
        request.resume_digests.iter().all(|digest| *digest == earlier.verified.receipt_digest),
        "its receipt is not the one that `resume-digest` names"
    );
    // The log has what looks like a secret masked, even in a policy or a prompt.
    let masker = Secrets::default();
    let as_logged = |plan: &Plan| masker.mask_text(&json!(plan).to_string());
    let policy_digest = policy.document.as_ref().map(|document| Digest::of(&masker.mask(&document.bytes)));
    // The attempt is not compared, since re-running only this job gives it a later one.
    let workflow_run = |identity: &Identity| Identity { workflow_attempt: None, stage: None, ..identity.clone() };
    let has_the_gates = run.gates.iter().eq(policy.parsed.gates.keys()) || is_failed_planning(earlier);
    let same = [
        ("repository or workflow run", workflow_run(&run.identity) == workflow_run(&request.identity)),
        ("start commit", run.start == request.start),
        ("project directory", run.directory == request.checkout.directory),
        // The policy's commit is not compared, since the base branch may move between two jobs.
        ("policy", run.policy.digest == policy_digest && has_the_gates),
        ("manifest or goal", as_logged(&run.plan) == as_logged(plan)),
    ];
    if let Some((what, _)) = same.iter().find(|(_, same)| !same) {
        bail!(with_hint(
            format!("it is of another {what} than this job's"),
            "if the branch has moved meanwhile, run the workflow again"
        ));
    }
    ensure!(
        run.waivers.iter().all(|waiver| request.waivers.iter().any(|asked| asked.gave(waiver))),
        "it has a waiver that this job's event did not give"
    );
    ensure!(
        run.shard.is_none() && (run.no_agents || earlier.verified.pinned || is_failed_planning(earlier)),
        with_hint("no clean job has checked it", "hand over the evidence of the stage `recheck`")
    );
    // The id becomes the name of a branch and of an artifact.
    ensure!(
        run.run_id.len() <= MAX_RUN_ID_LENGTH && hex::decode(&run.run_id).is_ok_and(|id| !id.is_empty()),
        "its run id is not one of paraph's"
    );
    Ok(())
}

/// Makes the result's commits from their patches, holding each to the rules, and puts them in the checkout.
fn rebuild(earlier: &EarlierEvidence, landed: &Landing, plan: &Plan, request: &RunRequest, halt: &Halt) -> Result<()> {
    let run = &earlier.state.run;
    let store = Store::create(&request.checkout, &request.start, &random_hex(STORE_NAME_BYTES)?, halt)?;
    let rules = ChangeRules::new(&request.policy.parsed, &request.checkout.directory)?;
    let mut secrets = Secrets::default();
    for (name, value) in &request.secrets {
        secrets.add(name, value);
    }

    let mut commit = request.start.commit.clone();
    let mut tree = request.start.tree.clone();
    for (id, patch) in landed.nodes.iter().zip(&landed.patches) {
        let node = plan.nodes.iter().find(|node| node.id == *id && node.changes());
        let node = node.with_context(|| format!("`{id}` may make no change"))?;
        let next = store
            .apply_patch(&tree, &earlier.evidence.blob(patch)?)
            .with_context(|| format!("the patch of `{id}` does not apply"))?;
        let files = store.changed_files(&tree, &next)?;
        // Combining follows a file that an earlier change has moved, so its scope is judged by its former name.
        let moved = store.renames(&request.start.tree, &tree)?;
        let scope = rules.scope(node.files.as_deref())?.following(moved);
        let is_waived = earlier
            .state
            .node(id)
            .and_then(|node| node.work.as_ref())
            .is_some_and(|work| run.waivers.iter().any(|waiver| waiver.is_for(work)));
        match rules
            .check_paths(&files, &scope, &store, is_waived)
            .and_then(|_excused| ChangeRules::check_secrets(&files, &store, &secrets))
        {
            Ok(()) => {}
            Err(Stop::Refused(refusal)) => bail!("in the change of `{id}`, {}", refusal.message),
            Err(Stop::Error(error)) => return Err(error),
        }
        let read_blob = |digest: &Digest| earlier.evidence.blob(digest).ok();
        let message = commit_message::write(&earlier.state, id, landed.message_style, read_blob);
        commit = store.commit(&commit, &next, &message, landed.committed_at)?;
        tree = next;
    }
    let patched_at_once = store.apply_patch(&request.start.tree, &earlier.evidence.blob(&landed.patch)?)?;
    let is_own_branch =
        Store::RESULT_BRANCH_PREFIXES.iter().any(|prefix| landed.branch == format!("{prefix}{}", run.run_id));
    ensure!(
        commit == landed.commit && tree == landed.tree && patched_at_once == landed.tree && is_own_branch,
        "its patches do not make the result that it states"
    );
    // On a runner that keeps its checkout, the job before may have left the branch.
    if request.checkout.resolve(&landed.branch).is_ok_and(|found| found.commit == commit) {
        return Ok(());
    }
    store.export(&commit, &landed.branch)
}
