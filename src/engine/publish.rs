//! Signs another job's run again, with the real key. Nothing from the repository is executed.
//!
//! What the gates said is taken on the word of the job that ran them. Everything else is worked out afresh.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use super::combining::commit_message;
use super::resume::{Earlier, skip_delivered};
use super::{Sealed, Settings, close};
use crate::event::{Identity, Landing};
use crate::evidence::envelope::Envelope;
use crate::evidence::{self, BLOBS, Blobs, LOG, RECEIPT};
use crate::gate::Rules;
use crate::git::Store;
use crate::plan::{Digest, Manifest, Plan};
use crate::process::{Halt, Secrets};

/// `settings` is what this job has read for itself. Its `resume` is the hand-over.
pub fn publish(settings: &Settings, halt: &Halt) -> Result<Sealed> {
    let [path] = &settings.resume[..] else { bail!("publishing takes the evidence of exactly one run") };
    let directory = settings.out.as_deref().context("there is no place for the evidence")?;
    let accept = || {
        let earlier = Earlier::open(path, settings)?;
        let plan = expected_plan(&earlier, settings)?;
        check_origin(&earlier, &plan, settings)?;
        if let Some(landed) = &earlier.summary.landed {
            rebuild(&earlier, landed, &plan, settings, halt)?;
        }
        anyhow::Ok(earlier)
    };
    let earlier = accept().context("the hand-over is refused")?;

    let blobs = Blobs::create(directory)?;
    for digest in listed_blobs(&earlier)? {
        blobs.put(&earlier.blob(&digest)?)?;
    }
    evidence::write_file(&directory.join(LOG), (earlier.lines.join("\n") + "\n").as_bytes())?;
    let stated = [("published", json!({"receipt": earlier.receipt, "identity": settings.identity}))];
    let mut sealed = close::seal(directory, &earlier.lines, earlier.entries, &blobs, &settings.signer, &stated)?;
    close::anchor(&mut sealed, settings.policy.rules.timestamp_authority.as_deref(), None);
    Ok(sealed)
}

/// Only a goal's manifest comes from the evidence, since a model wrote it there.
fn expected_plan(earlier: &Earlier, settings: &Settings) -> Result<Plan> {
    let manifest = match (&settings.manifest, &settings.goal, &earlier.summary.run.manifest) {
        (Some(document), _, _) => Manifest::read(&document.name, &document.bytes)?,
        (None, Some(_), Some(digest)) => Manifest::read("the planned manifest", &earlier.blob(digest)?)?,
        _ => Manifest::gates_only(),
    };
    let mut plan = Plan::new(&manifest, &settings.policy.rules, settings.goal.as_deref());
    if settings.delivered {
        skip_delivered(&mut plan);
    }
    Ok(plan)
}

fn check_origin(earlier: &Earlier, plan: &Plan, settings: &Settings) -> Result<()> {
    let (run, policy) = (&earlier.summary.run, &settings.policy);
    ensure!(
        settings.resume_digests.iter().all(|digest| *digest == earlier.receipt),
        "its receipt is not the one that `resume-digest` names"
    );
    // The log has what looks like a secret masked, even in a policy or a prompt.
    let shapes = Secrets::default();
    let logged = |plan: &Plan| shapes.mask_text(&json!(plan).to_string());
    let policy_digest = policy.document.as_ref().map(|document| Digest::of(&shapes.mask(&document.bytes)));
    // Re-running only this job gives it a later attempt.
    let place = |identity: &Identity| Identity { workflow_attempt: None, stage: None, ..identity.clone() };
    let same = [
        ("repository or workflow run", place(&run.identity) == place(&settings.identity)),
        ("start commit", run.start == settings.start),
        ("project directory", run.directory == settings.checkout.directory),
        ("policy", run.policy == policy.origin(policy_digest) && run.gates.iter().eq(policy.rules.gates.keys())),
        ("manifest or goal", logged(&run.plan) == logged(plan)),
    ];
    if let Some((what, _)) = same.iter().find(|(_, same)| !same) {
        bail!(
            "it is of another {what} than this job's\nhelp: if the branch has moved meanwhile, run the workflow again"
        );
    }
    ensure!(
        run.shard.is_none() && (run.no_agents || earlier.is_ours),
        "no clean job has checked it\nhelp: hand over the evidence of the stage `recheck`"
    );
    // It becomes the name of a branch and of an artifact.
    ensure!(
        run.run_id.len() <= 32 && hex::decode(&run.run_id).is_ok_and(|id| !id.is_empty()),
        "its run id is not one of paraph's"
    );
    Ok(())
}

/// Makes the result's commits from their patches, holding each to the rules, and puts them in the checkout.
fn rebuild(earlier: &Earlier, landed: &Landing, plan: &Plan, settings: &Settings, halt: &Halt) -> Result<()> {
    let run = &earlier.summary.run;
    let store = Store::create(&settings.checkout, &settings.start, &evidence::random_hex(6)?, halt)?;
    let rules = Rules::new(&settings.policy.rules, &settings.checkout.directory)?;
    let mut secrets = Secrets::default();
    for (name, value) in &settings.secrets {
        secrets.add(name, value);
    }

    let (mut commit, mut tree) = (settings.start.commit.clone(), settings.start.tree.clone());
    for (id, patch) in landed.nodes.iter().zip(&landed.patches) {
        let node = plan.nodes.iter().find(|node| node.id == *id && node.changes());
        let node = node.with_context(|| format!("`{id}` may make no change"))?;
        let next = store
            .apply_patch(&tree, &earlier.blob(patch)?)
            .with_context(|| format!("the patch of `{id}` does not apply"))?;
        let files = store.changed_files(&tree, &next)?;
        let refusal = rules.check_paths(&files, node.files.as_deref())?;
        if let Some(refusal) = refusal.or(Rules::check_secrets(&files, &store, &secrets)?) {
            bail!("in the change of `{id}`, {}", refusal.message);
        }
        commit = store.commit(&commit, &next, &commit_message(run, id), landed.committed_at)?;
        tree = next;
    }
    let whole = store.apply_patch(&settings.start.tree, &earlier.blob(&landed.patch)?)?;
    ensure!(
        (&commit, &tree, &whole) == (&landed.commit, &landed.tree, &landed.tree)
            && ["/", "-"].iter().any(|separator| landed.branch == format!("paraph{separator}{}", run.run_id)),
        "its patches do not make the result that it states"
    );
    // On a runner that keeps its checkout, the job before may have left the branch.
    if settings.checkout.resolve(&landed.branch).is_ok_and(|found| found.commit == commit) {
        return Ok(());
    }
    store.export(&commit, &landed.branch)
}

fn listed_blobs(earlier: &Earlier) -> Result<Vec<Digest>> {
    let envelope: Envelope = serde_json::from_slice(&earlier.file(RECEIPT, &earlier.receipt)?)?;
    let mut statement: Value = serde_json::from_slice(&STANDARD.decode(envelope.payload)?)?;
    let files: BTreeMap<String, Digest> = serde_json::from_value(statement["predicate"]["files"].take())?;
    Ok(files.into_iter().filter(|(name, _)| name.starts_with(BLOBS)).map(|(_, digest)| digest).collect())
}
