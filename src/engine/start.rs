//! Opens a run's evidence, runs it, and has it sealed.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, anyhow};

use super::earlier::ResumedRuns;
use super::early_notes::EarlyNotes;
use super::follow_up::FollowUp;
use super::journal::{Journal, Observer};
use super::node_worktrees::NodeWorktrees;
use super::outputs::Outputs;
use super::{CheckedRequest, Document, Engine, RunRequest};
use crate::agent::{Agents, Audience, Budget, TeamSettings};
use crate::base::with_hint;
use crate::event::{Carried, Note, Recorder, RunStart, StoredMaterial, Waiver};
use crate::evidence::{Blobs, Log, Runs, unfinished_turns};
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
    pub follow_up: Option<FollowUp>,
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

    /// Prepares the calling of agents. Once there is a directory for the evidence, their turns go there as they come.
    pub fn agents<'a>(&'a self, tools: Tools<'a>, evidence: Option<&'a Path>) -> Agents<'a> {
        let team = TeamSettings::new(&self.store, &self.request.settings_tree);
        let open_file = Box::new(move || unfinished_turns::create(evidence?).ok());
        let audience = Audience { watcher: self.request.watcher, open_file };
        Agents::new(tools, team, audience, self.budget_left())
    }

    /// Gives this run's part of what the policy's limits leave after the resumed runs and the planning.
    pub fn budget_left(&self) -> Budget {
        let (policy, shard) = (&self.request.policy.parsed, self.request.shard);
        let (mut earlier, planning) = (self.resumed.all_earlier_runs(), self.early_notes.calls());
        earlier.retain(|run| !run.followed);
        let planned_usd: f64 = planning.iter().map(|call| call.usage.charged_usd()).sum();
        Budget::left(policy, &earlier, &planning, shard).within_day(policy, self.spent_today_usd + planned_usd, shard)
    }

    /// Makes the event that starts the log, and stores every blob that it names.
    pub fn first_event(&self, plan: Plan, carried: Carried, blobs: &Blobs) -> Result<RunStart> {
        let request = &self.request;
        let keep = |document: &Document| blobs.put(&self.launcher.secrets.mask(&document.bytes));
        self.resumed.copy_blobs(&carried, blobs)?;
        let mut resumes = self.resumed.all_earlier_runs();
        if let Some(follow_up) = &self.follow_up {
            resumes.extend(follow_up.carry_on(blobs)?);
        }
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
            resumes,
            after: self.follow_up.as_ref().map(|follow_up| follow_up.link.clone()),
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
            agents: self.agents(tools, Some(&self.evidence)),
            change_rules: ChangeRules::new(tools.policy, &run.directory)?,
            exchanges: Exchanges::new(tools.store),
            outputs: Outputs::new(tools, &journal.blobs),
            worktrees: NodeWorktrees::new(tools),
        };
        // After an error, the threads that still run must stop before the scope can end.
        std::thread::scope(|threads| {
            engine.drive(Arc::clone(&run), threads).inspect_err(|_| tools.launcher.halt.set())
        })?;
        engine.remember_baseline();
        engine.gates.worktrees().keep_spares();
        engine.worktrees.keep_for_later_runs();
        Ok(())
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
