//! Opens a run's evidence, runs it, and has it sealed.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, anyhow};

use super::earlier::ResumedRuns;
use super::early_notes::EarlyNotes;
use super::journal::{Journal, Observer};
use super::node_worktrees::NodeWorktrees;
use super::outputs::Outputs;
use super::{CheckedRequest, Document, Engine, RunRequest};
use crate::agent::{self, Agents, Budget};
use crate::base::with_hint;
use crate::event::{Carried, Note, Recorder, RunStart, StoredMaterial, Usage, Waiver};
use crate::evidence::{Blobs, Log, Runs};
use crate::gate::{ChangeRules, Gatekeeper, ObservedTrees};
use crate::git::Store;
use crate::plan::Plan;
use crate::process::Launcher;
use crate::schedule;
use crate::seal::{Sealed, Sealer};
use crate::workspace::{Caches, Exchanges, Tools};

/// Everything that a run has before it has a plan.
pub struct Preparation {
    pub request: RunRequest,
    pub run_id: String,
    pub evidence: PathBuf,
    pub launcher: Launcher,
    pub store: Store,
    pub caches: Caches,
    pub resumed: ResumedRuns,
    /// What planning did, kept for the log that does not exist yet.
    pub early_notes: EarlyNotes,
    pub observed: ObservedTrees,
    pub no_agents: bool,
    /// What other runs have spent of the budget for the day.
    pub spent_today_usd: f64,
    pub lost_shards: Option<String>,
    pub waivers: Vec<Waiver>,
}

impl CheckedRequest {
    /// Runs to the end and seals, however it goes. An error means that the evidence itself could not be written.
    pub fn run(self, observer: Observer) -> Result<Sealed> {
        let Self { preparation, plan, carried } = self;
        let blobs = Blobs::create(&preparation.evidence)?;
        let run = Arc::new(preparation.first_event(plan, carried, &blobs)?);
        let journal = preparation.open_journal(Arc::clone(&run), blobs, observer)?;
        let sealed = preparation.drive(&journal, run).and_then(|()| preparation.seal(journal));
        sealed.map_err(|error| {
            anyhow!(with_hint(
                format!("the run has stopped: {error:#}"),
                format!(
                    "once that is mended, `paraph seal {}` signs what was recorded",
                    preparation.evidence.display()
                )
            ))
        })
    }
}

impl Preparation {
    pub fn tools<'a>(&'a self, recorder: &'a dyn Recorder) -> Tools<'a> {
        Tools {
            policy: &self.request.policy.parsed,
            store: &self.store,
            launcher: &self.launcher,
            caches: &self.caches,
            recorder,
        }
    }

    /// Gives this run's part of what the policy's limits leave after the resumed runs and the planning.
    pub fn budget_left(&self) -> Budget {
        let (earlier, planning) = (self.resumed.all_earlier_runs(), self.early_notes.calls());
        let mut spent: Usage = earlier.iter().map(|run| run.usage).chain(planning.iter().map(|call| call.usage)).sum();
        spent.priced_usd += earlier.iter().map(|run| run.stand_in_usd).sum::<f64>() + agent::stand_in_charge(&planning);
        let planned_usd =
            planning.iter().map(|call| call.usage.priced_usd).sum::<f64>() + agent::stand_in_charge(&planning);
        let spent_today_usd = self.spent_today_usd + planned_usd;
        Budget::left(
            &self.request.policy.parsed,
            spent,
            spent_today_usd,
            self.request.shard.map_or(1, |shard| shard.of),
        )
    }

    /// Makes the event that starts the log, and stores every blob that it names.
    pub fn first_event(&self, plan: Plan, carried: Carried, blobs: &Blobs) -> Result<RunStart> {
        let request = &self.request;
        let keep = |document: &Document| blobs.put(&self.launcher.secrets.mask(&document.bytes));
        self.resumed.copy_blobs(&carried, blobs)?;
        let mut context = Vec::new();
        for material in &request.context {
            let text = blobs.put(&self.launcher.secrets.mask(material.text.as_bytes()))?;
            context.push(StoredMaterial { title: material.title.clone(), text });
        }
        Ok(RunStart {
            context,
            run_id: self.run_id.clone(),
            version: env!("CARGO_PKG_VERSION").to_owned(),
            plan,
            manifest: request.manifest.as_ref().map(keep).transpose()?,
            policy: request.policy.origin(request.policy.document.as_ref().map(keep).transpose()?),
            gates: request.policy.parsed.gates.keys().cloned().collect(),
            start: request.start.clone(),
            merge_base: request.merge_base.clone(),
            dirty: request.dirty,
            head: request.head_under_uncommitted()?.map(|head| head.commit),
            directory: request.checkout.directory.clone(),
            identity: request.identity.clone(),
            isolation: self.launcher.sandbox.isolation(),
            caches: self.caches.describe(),
            slots: request.policy.parsed.limits.slots(request.jobs),
            shard: request.shard,
            no_agents: self.no_agents,
            resumes: self.resumed.all_earlier_runs(),
            offers: carried.offers(),
            carried,
            advance_approvals: request.approvals.clone(),
            waivers: self.waivers.clone(),
            scheduler_version: schedule::VERSION,
            only_planned: false,
        })
    }

    pub fn open_journal<'a>(&self, run: Arc<RunStart>, blobs: Blobs, observer: Observer<'a>) -> Result<Journal<'a>> {
        let log = Log::create(&self.evidence, &self.run_id, &self.request.signer.audit_key())?;
        Runs::of(&self.request.checkout).remember(&self.run_id, &self.evidence);
        Ok(Journal::start(log, blobs, run, Arc::clone(&self.launcher.secrets), observer)?)
    }

    pub fn record_warnings(&self, journal: &Journal) -> Result<()> {
        for message in &self.request.warnings {
            journal.record(Note::Warning { message: message.clone() })?;
        }
        Ok(())
    }

    fn drive(&self, journal: &Journal, run: Arc<RunStart>) -> Result<()> {
        self.record_warnings(journal)?;
        self.early_notes.copy_to(journal)?;
        let tools = self.tools(journal);
        let engine = Engine {
            tools,
            journal,
            request: &self.request,
            run: &run,
            gates: Gatekeeper::new(tools, &self.observed, self.request.merge_base.clone())?,
            agents: Agents::new(tools.policy, tools.launcher, journal, self.budget_left()),
            change_rules: ChangeRules::new(tools.policy, &run.directory)?,
            exchanges: Exchanges::new(tools.store),
            outputs: Outputs::new(tools, &journal.blobs),
            worktrees: NodeWorktrees::new(tools),
        };
        // After an error, the threads that still run must stop before the scope can end.
        std::thread::scope(|threads| engine.drive(Arc::clone(&run), threads).inspect_err(|_| tools.launcher.halt.set()))
    }

    pub fn seal(&self, journal: Journal) -> Result<Sealed> {
        let (log, blobs) = journal.finish();
        let sealer = Sealer {
            directory: &self.evidence,
            blobs: &blobs,
            signer: &self.request.signer,
            timestamp_authority: self.request.policy.parsed.timestamp_authority.as_deref(),
        };
        sealer.seal_finished(log)
    }
}
