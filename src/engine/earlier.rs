//! Opens and checks the evidence of the runs that a run resumes.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use paraph_verify::{Demands, VerifiedRun};

use super::{Document, RunRequest, waivers};
use crate::agent;
use crate::base::{describe, with_hint};
use crate::event::{
    AgentCall, Carried, EarlierRun, Entry, Failure, Isolation, Material, RunStart, RunState, Shard, TreeId, Waiver,
};
use crate::evidence::{Blobs, Evidence, intact_run, parse_entries};
use crate::plan::Plan;
use crate::schedule;

/// The verified evidence of one earlier run.
pub struct EarlierEvidence {
    pub state: RunState,
    pub entries: Vec<Entry>,
    /// What the verifier found. Its signer is pinned only if that is this run's own key.
    pub verified: VerifiedRun,
    pub evidence: Evidence,
}

/// All the runs that a request resumes.
pub struct ResumedRuns(Vec<EarlierEvidence>);

impl ResumedRuns {
    pub fn open(request: &RunRequest) -> Result<Self> {
        let mut runs = Vec::new();
        for path in &request.resume {
            let opened = EarlierEvidence::open(path, request);
            runs.push(opened.with_context(|| format!("cannot resume {}", path.display()))?);
        }
        for digest in &request.resume_digests {
            ensure!(
                request.after.is_some() || runs.iter().any(|run| run.verified.receipt_digest == *digest),
                with_hint(
                    format!("none of the evidence to resume has the receipt {digest}"),
                    "a hand-over is missing, or was replaced"
                )
            );
        }
        Ok(Self(runs))
    }

    pub fn first(&self) -> Option<&RunStart> {
        Some(&self.0.first()?.state.run)
    }

    pub fn goal(&self) -> Option<String> {
        self.0.first()?.state.run.plan.goal.clone()
    }

    pub fn merge_base(&self) -> Option<TreeId> {
        self.0.first()?.state.run.merge_base.clone()
    }

    /// Gives the context that the first of these runs was shown, so that the work goes on from the same facts.
    pub fn context(&self) -> Result<Vec<Material>> {
        self.0.first().map_or(Ok(Vec::new()), EarlierEvidence::context)
    }

    /// Says why planning failed, if that is all that these runs have to hand over.
    pub fn planning_failure(&self) -> Option<&Failure> {
        self.0.first()?.state.planning_failure().filter(|_| self.0.len() == 1)
    }

    pub fn manifest(&self) -> Result<Option<Document>> {
        for earlier in &self.0 {
            if let Some(digest) = &earlier.state.run.manifest {
                let bytes = earlier.evidence.blob(digest)?;
                return Ok(Some(Document { name: "the resumed manifest".to_owned(), bytes }));
            }
        }
        Ok(None)
    }

    /// Names the shards of a matrix that handed nothing over, if there are any.
    pub fn lost_shards(&self) -> Option<String> {
        let resumed: Vec<Shard> = self.0.iter().filter_map(|earlier| earlier.state.run.shard).collect();
        let of = resumed.iter().map(|shard| shard.of).max()?;
        let mut lost = Vec::new();
        for number in 1..=of.min(Shard::MOST) {
            if !resumed.contains(&Shard { number, of }) {
                lost.push(format!("shard {number}/{of}"));
            }
        }
        if lost.is_empty() {
            return None;
        }
        let message = format!("no evidence came from {}", lost.join(", "));
        Some(describe(&with_hint(message, "re-run the failed jobs").into()))
    }

    /// Warns of each run whose agents had other hosts or another image than this run's have.
    pub fn warnings_about_sandbox(&self, now: &Isolation) -> impl Iterator<Item = String> {
        let digest = |isolation: &Isolation| isolation.image.as_ref().map(|image| image.digest.clone());
        let differs = move |then: &Isolation| then.allowed_hosts != now.allowed_hosts || digest(then) != digest(now);
        let runs = self.0.iter().filter(|earlier| !earlier.state.calls.is_empty()).map(|earlier| &earlier.state.run);
        runs.filter(move |run| differs(&run.isolation)).map(|run| {
            format!("the agents of run {} had other hosts or another image, and their work is taken over", run.run_id)
        })
    }

    /// Checks that the earlier runs were of this job, and works out what need not be done again and what is waived.
    pub fn carry_over(&self, plan: &Plan, request: &RunRequest, no_agents: bool) -> Result<(Carried, Vec<Waiver>)> {
        let mut states = Vec::new();
        for EarlierEvidence { state, .. } in &self.0 {
            let run = &state.run;
            ensure!(
                !run.dirty || run.start == request.start,
                with_hint(
                    format!("cannot resume run {}: it started from other uncommitted files", run.run_id),
                    format!("give it `--dirty`, with the files as they are in the commit {}", run.start.commit.short())
                )
            );
            let same = [
                ("manifest", run.only_planned || run.plan.spec_digest == plan.spec_digest),
                ("goal", run.plan.goal == plan.goal),
                ("start commit", run.start == request.start),
                ("project directory", run.directory == request.checkout.directory),
            ];
            if let Some((what, _)) = same.iter().find(|(_, same)| !same) {
                bail!(with_hint(
                    format!("cannot resume run {}: it had another {what}", run.run_id),
                    format!(
                        "it ran `{}` on {}; give it the same, or start afresh",
                        run.plan.name,
                        run.start.commit.short()
                    )
                ));
            }
            if !run.only_planned {
                states.push(state);
            }
        }
        let (mut waivers, waived_work): (Vec<_>, Vec<_>) = waivers::requested(request, plan, &states)?
            .into_iter()
            .map(|waived| (waived.waiver, waived.carried))
            .unzip();
        let mut carried = schedule::carry_over(plan, &states, waived_work, no_agents);
        if request.doubts_other_signers && self.0.iter().any(|earlier| !earlier.verified.pinned) {
            carried = Carried { work: carried.work, ..Carried::default() };
        }
        if request.keeps_waivers && request.policy.parsed.allows_waivers() {
            for waiver in states.iter().flat_map(|state| waivers::still_standing(state, &carried.work)) {
                if waivers.iter().all(|known| known.node != waiver.node) {
                    waivers.push(waiver.clone());
                }
            }
        }
        Ok((carried, waivers))
    }

    /// Copies the blobs of what is carried over, and of every earlier call of an agent, into the new run's evidence.
    pub fn copy_blobs(&self, carried: &Carried, blobs: &Blobs) -> Result<()> {
        let calls = self.0.iter().flat_map(|earlier| earlier.state.all_calls());
        for digest in calls.flat_map(AgentCall::blobs).chain(carried.blobs()) {
            let found = self.0.iter().find_map(|earlier| earlier.evidence.blob(digest).ok());
            blobs.put(&found.with_context(|| format!("the resumed evidence no longer holds the blob {digest}"))?)?;
        }
        Ok(())
    }

    /// Lists these runs and all that they resumed in turn, each once, with what it spent.
    pub fn all_earlier_runs(&self) -> Vec<EarlierRun> {
        let mut runs = BTreeMap::new();
        for run in self.0.iter().flat_map(EarlierEvidence::with_its_earlier_runs) {
            runs.insert(run.run_id.clone(), run);
        }
        runs.into_values().collect()
    }
}

impl RunRequest {
    /// Tells whether some evidence is of a run of this same work, which this request's own key signed.
    pub fn could_resume(&self, path: &Path) -> bool {
        let Ok(EarlierEvidence { state, .. }) = EarlierEvidence::open(path, self) else { return false };
        let run = &state.run;
        let is_this_manifest = |document: &Document| {
            document.as_manifest().is_ok_and(|manifest| manifest.spec_digest() == run.plan.spec_digest)
        };
        (&run.start, &run.directory, &run.plan.goal, run.shard)
            == (&self.start, &self.checkout.directory, &self.goal, self.shard)
            && self.manifest.as_ref().is_none_or(is_this_manifest)
    }
}

impl EarlierEvidence {
    /// Gives the context that this run was shown.
    pub fn context(&self) -> Result<Vec<Material>> {
        let mut context = Vec::new();
        for stored in &self.state.run.context {
            let text = String::from_utf8_lossy(&self.evidence.blob(&stored.text)?).into_owned();
            context.push(Material { title: stored.title.clone(), text });
        }
        Ok(context)
    }

    /// Lists all that this run continued, and then the run itself.
    pub fn with_its_earlier_runs(&self) -> impl Iterator<Item = EarlierRun> {
        let state = &self.state;
        let own = EarlierRun {
            run_id: state.run.run_id.clone(),
            receipt: self.verified.receipt_digest.clone(),
            usage: state.usage(),
            stand_in_usd: agent::stand_in_charge(&state.calls),
            shard: state.run.shard,
            agents: state.calls.clone(),
            isolation: Some(state.run.isolation.clone()),
            refused_hosts: state.first_refused_hosts().into_iter().flatten().cloned().collect(),
            followed: false,
        };
        state.run.resumes.iter().cloned().chain([own])
    }

    /// Verifies evidence, which the request must trust: by having the key that signed it, or by naming its receipt.
    pub fn open(path: &Path, request: &RunRequest) -> Result<Self> {
        let mut evidence = Evidence::open(path)?;
        let mut demands = Demands::default();
        demands.own_key = Some(request.signer.public_key());
        let verified = intact_run(evidence.verify(&demands))?;
        ensure!(
            verified.pinned || request.resume_digests.contains(&verified.receipt_digest),
            with_hint(
                format!("another key signed it ({})", verified.signer),
                "use that key, or name the SHA-256 of its receipt, from a source that you trust, \
                 with `--resume-digest` (in the Action, `resume-digest`)"
            )
        );
        let entries = parse_entries(&verified.log)?;
        ensure!(
            !evidence.is_receipt_alone(),
            with_hint("it is a receipt alone", "give the whole evidence directory, or its zip")
        );
        let state = RunState::of(&entries).context("its log has no start")?;
        Ok(Self { state, entries, verified, evidence })
    }
}
