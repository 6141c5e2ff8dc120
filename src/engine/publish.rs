//! Signs another job's run again, with the real key. Nothing from the repository is executed.
//!
//! What the gates said is taken on the word of the job that ran them. Everything else is worked out afresh.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use super::earlier::EarlierEvidence;
use super::land::commit_message;
use super::{RunRequest, Sealed, close};
use crate::base::with_hint;
use crate::event::{Identity, Landing};
use crate::evidence::envelope::Envelope;
use crate::evidence::{self, BLOBS, Blobs, LOG, RECEIPT};
use crate::gate::ChangeRules;
use crate::git::Store;
use crate::plan::{Digest, Manifest, Plan};
use crate::process::{Halt, Secrets};
use crate::workspace::Stop;

/// `request` is what this job has read for itself. Its `resume` is the hand-over.
pub fn publish(request: &RunRequest, halt: &Halt) -> Result<Sealed> {
    let [path] = &request.resume[..] else { bail!("publishing takes the evidence of exactly one run") };
    let directory = request.out.as_deref().context("there is no place for the evidence")?;
    let accept = || {
        let earlier = EarlierEvidence::open(path, request)?;
        let plan = expected_plan(&earlier, request)?;
        check_origin(&earlier, &plan, request)?;
        if let Some(landed) = &earlier.state.landed {
            rebuild(&earlier, landed, &plan, request, halt)?;
        }
        anyhow::Ok(earlier)
    };
    let earlier = accept().context("the hand-over is refused")?;

    let blobs = Blobs::create(directory)?;
    for digest in listed_blobs(&earlier)? {
        blobs.put(&earlier.blob(&digest)?)?;
    }
    evidence::write_file(&directory.join(LOG), (earlier.lines.join("\n") + "\n").as_bytes())?;
    let stated = [("published", json!({"receipt": earlier.receipt, "identity": request.identity}))];
    let mut sealed = close::seal(directory, &earlier.lines, earlier.entries, &blobs, &request.signer, &stated)?;
    close::anchor(&mut sealed, request.policy.rules.timestamp_authority.as_deref(), None);
    Ok(sealed)
}

/// Only a goal's manifest comes from the evidence, since a model wrote it there.
fn expected_plan(earlier: &EarlierEvidence, request: &RunRequest) -> Result<Plan> {
    let manifest = match (&request.manifest, &request.goal, &earlier.state.run.manifest) {
        (Some(document), _, _) => document.as_manifest()?,
        (None, Some(_), Some(digest)) => Manifest::read("the planned manifest", &earlier.blob(digest)?)?,
        _ => Manifest::gates_only(),
    };
    Ok(request.plan_for(&manifest))
}

fn check_origin(earlier: &EarlierEvidence, plan: &Plan, request: &RunRequest) -> Result<()> {
    let (run, policy) = (&earlier.state.run, &request.policy);
    ensure!(
        request.resume_digests.iter().all(|digest| *digest == earlier.receipt),
        "its receipt is not the one that `resume-digest` names"
    );
    // The log has what looks like a secret masked, even in a policy or a prompt.
    let shapes = Secrets::default();
    let logged = |plan: &Plan| shapes.mask_text(&json!(plan).to_string());
    let policy_digest = policy.document.as_ref().map(|document| Digest::of(&shapes.mask(&document.bytes)));
    // Re-running only this job gives it a later attempt.
    let place = |identity: &Identity| Identity { workflow_attempt: None, stage: None, ..identity.clone() };
    let same = [
        ("repository or workflow run", place(&run.identity) == place(&request.identity)),
        ("start commit", run.start == request.start),
        ("project directory", run.directory == request.checkout.directory),
        ("policy", run.policy == policy.origin(policy_digest) && run.gates.iter().eq(policy.rules.gates.keys())),
        ("manifest or goal", logged(&run.plan) == logged(plan)),
    ];
    if let Some((what, _)) = same.iter().find(|(_, same)| !same) {
        bail!(with_hint(
            format!("it is of another {what} than this job's"),
            "if the branch has moved meanwhile, run the workflow again"
        ));
    }
    ensure!(
        run.shard.is_none() && (run.no_agents || earlier.is_ours),
        with_hint("no clean job has checked it", "hand over the evidence of the stage `recheck`")
    );
    // It becomes the name of a branch and of an artifact.
    ensure!(
        run.run_id.len() <= 32 && hex::decode(&run.run_id).is_ok_and(|id| !id.is_empty()),
        "its run id is not one of paraph's"
    );
    Ok(())
}

/// Makes the result's commits from their patches, holding each to the rules, and puts them in the checkout.
fn rebuild(earlier: &EarlierEvidence, landed: &Landing, plan: &Plan, request: &RunRequest, halt: &Halt) -> Result<()> {
    let run = &earlier.state.run;
    let store = Store::create(&request.checkout, &request.start, &evidence::random_hex(6)?, halt)?;
    let rules = ChangeRules::new(&request.policy.rules, &request.checkout.directory)?;
    let mut secrets = Secrets::default();
    for (name, value) in &request.secrets {
        secrets.add(name, value);
    }

    let (mut commit, mut tree) = (request.start.commit.clone(), request.start.tree.clone());
    for (id, patch) in landed.nodes.iter().zip(&landed.patches) {
        let node = plan.nodes.iter().find(|node| node.id == *id && node.changes());
        let node = node.with_context(|| format!("`{id}` may make no change"))?;
        let next = store
            .apply_patch(&tree, &earlier.blob(patch)?)
            .with_context(|| format!("the patch of `{id}` does not apply"))?;
        let files = store.changed_files(&tree, &next)?;
        // Combining follows a file that an earlier change has moved, so its scope is judged by its former name.
        let moved = store.renames(&request.start.tree, &tree)?;
        let scope = rules.scope(node.files.as_deref())?.following(moved);
        let paths_checked = rules.check_paths(&files, &scope).map_err(Stop::from);
        match paths_checked.and_then(|()| ChangeRules::check_secrets(&files, &store, &secrets)) {
            Ok(()) => {}
            Err(Stop::Refused(refusal)) => bail!("in the change of `{id}`, {}", refusal.message),
            Err(Stop::Error(error)) => return Err(error),
        }
        commit = store.commit(&commit, &next, &commit_message(run, id), landed.committed_at)?;
        tree = next;
    }
    let whole = store.apply_patch(&request.start.tree, &earlier.blob(&landed.patch)?)?;
    ensure!(
        (&commit, &tree, &whole) == (&landed.commit, &landed.tree, &landed.tree)
            && ["/", "-"].iter().any(|separator| landed.branch == format!("paraph{separator}{}", run.run_id)),
        "its patches do not make the result that it states"
    );
    // On a runner that keeps its checkout, the job before may have left the branch.
    if request.checkout.resolve(&landed.branch).is_ok_and(|found| found.commit == commit) {
        return Ok(());
    }
    store.export(&commit, &landed.branch)
}

fn listed_blobs(earlier: &EarlierEvidence) -> Result<Vec<Digest>> {
    let envelope: Envelope = serde_json::from_slice(&earlier.file(RECEIPT, &earlier.receipt)?)?;
    let mut statement: Value = serde_json::from_slice(&STANDARD.decode(envelope.payload)?)?;
    let files: BTreeMap<String, Digest> = serde_json::from_value(statement["predicate"]["files"].take())?;
    Ok(files.into_iter().filter(|(name, _)| name.starts_with(BLOBS)).map(|(_, digest)| digest).collect())
}
