//! The main loop: log an order, start a thread for it, log what comes back, and tell the scheduler.

use std::sync::Arc;
use std::sync::mpsc::{self, Sender};
use std::thread::{self, Scope};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};

use super::journal::{Journal, Observer};
use super::trays::Trays;
use super::worktrees::Worktrees;
use super::{Engine, Ready, Sealed, close};
use crate::agent::{Agents, Budget};
use crate::event::{Event, ObjectId, Recorder, RoundKind, RunStart};
use crate::evidence::{Blobs, Log, Runs};
use crate::gate::{Gatekeeper, Rules, Tools};
use crate::process::{Halt, Halted};
use crate::schedule::Scheduler;

/// How soon a signal or the run's deadline is noticed.
const TICK: Duration = Duration::from_millis(50);

impl Ready {
    /// Runs to the end and seals, however it goes. An error means that the evidence itself could not be written.
    pub fn run(self, observer: Observer) -> Result<Sealed> {
        let Self { settings, launcher, store, inheritance, .. } = &self;
        let policy = &settings.policy.rules;
        let blobs = Blobs::create(&self.evidence)?;
        let run = Arc::new(self.opening(&blobs)?);
        let log = Log::create(&self.evidence, &run.run_id, &settings.signer.audit_key())?;
        Runs::of(&settings.checkout.git_dir).remember(&run.run_id, &self.evidence);
        let journal = Journal::start(log, blobs, Arc::clone(&run), Arc::clone(&launcher.secrets), observer)?;

        let tools = Tools { policy, store, launcher, recorder: &journal };
        let spent = run.resumes.iter().map(|earlier| earlier.usage).chain([self.notebook.usage()]).sum();
        let driven = (|| {
            settings
                .warnings
                .iter()
                .try_for_each(|message| journal.record(Event::Warning { message: message.clone() }))?;
            self.notebook.copy_to(&journal)?;
            let engine = Engine {
                gates: Gatekeeper::new(tools, settings.merge_base.clone()),
                agents: Agents::new(
                    policy,
                    launcher,
                    &journal,
                    Budget::left(policy, spent, run.shard.map_or(1, |shard| shard.of)),
                ),
                rules: Rules::new(policy, &run.directory)?,
                trays: Trays::default(),
                worktrees: Worktrees::new(tools),
                journal: &journal,
                run: &run,
                tools,
                settings,
                inheritance,
            };
            thread::scope(|threads| engine.drive(Arc::clone(&run), threads).inspect_err(|_| launcher.halt.set()))
        })();
        let sealed = driven.and_then(|()| {
            let (pages, blobs) = journal.finish();
            close::finish(&self.evidence, pages, &blobs, settings)
        });
        sealed.map_err(|error| {
            anyhow!(
                "the run has stopped: {error:#}\nhelp: once that is mended, `paraph seal {}` signs what was recorded",
                self.evidence.display()
            )
        })
    }

    fn opening(&self, blobs: &Blobs) -> Result<RunStart> {
        let settings = &self.settings;
        let keep = |document: &super::Document| blobs.put(&self.launcher.secrets.mask(&document.bytes));
        Ok(RunStart {
            run_id: self.run_id.clone(),
            version: env!("CARGO_PKG_VERSION").to_owned(),
            plan: self.plan.clone(),
            manifest: settings.manifest.as_ref().map(keep).transpose()?,
            policy: settings.policy.origin(settings.policy.document.as_ref().map(keep).transpose()?),
            gates: settings.policy.rules.gates.keys().cloned().collect(),
            start: settings.start.clone(),
            directory: settings.checkout.directory.clone(),
            identity: settings.identity.clone(),
            isolation: self.launcher.sandbox.isolation(),
            slots: settings.policy.rules.limits.slots(settings.jobs),
            shard: settings.shard,
            no_agents: settings.no_agents,
            resumes: self.inheritance.earlier_runs(),
            offers: self.inheritance.offers(),
        })
    }
}

impl Engine<'_> {
    fn drive<'s>(&'s self, run: Arc<RunStart>, threads: &'s Scope<'s, '_>) -> Result<()> {
        let halt = &self.tools.launcher.halt;
        let limit = self.tools.policy.limits.run_seconds;
        let deadline = Instant::now() + Duration::from_secs(limit.into());
        let (answers, inbox) = mpsc::channel();
        let (mut scheduler, mut orders) = Scheduler::start(run);
        let (mut busy, mut stopping, mut budget_spent) = (0, false, false);
        loop {
            for order in std::mem::take(&mut orders) {
                self.journal.record(order.clone())?;
                match &order {
                    Event::RunFinished { .. } => return Ok(()),
                    Event::NodeEnded { node, .. } => self.worktrees.release(node),
                    Event::SentBack { .. } => {}
                    _ => {
                        self.dispatch(order, threads, answers.clone())?;
                        busy += 1;
                    }
                }
            }

            let mut facts = Vec::new();
            let mut trouble = None;
            if let Ok(answer) = inbox.recv_timeout(if busy == 0 { Duration::ZERO } else { TICK }) {
                busy -= 1;
                match answer {
                    Ok(fact) => facts.push(fact),
                    Err(error) => trouble = (!error.is::<Halted>()).then(|| format!("{error:#}")),
                }
            }
            let overdue =
                || (Instant::now() >= deadline).then(|| format!("it reached the policy's `run_seconds` of {limit}"));
            if let Some(cause) = Halt::signal()
                .map(|signal| format!("received {signal}"))
                .or(trouble)
                .or_else(overdue)
                .filter(|_| !stopping)
            {
                stopping = true;
                halt.set();
                facts.insert(0, Event::Stopping { cause });
            }
            if !budget_spent && !facts.is_empty() && self.agents.budget_spent() {
                budget_spent = true;
                facts.insert(0, Event::BudgetSpent);
            }
            if stopping && busy == 0 {
                facts.push(Event::Stopped);
            }
            for fact in facts {
                orders.extend(scheduler.apply(&fact));
                self.journal.record(fact)?;
            }
        }
    }

    fn dispatch<'s>(&'s self, order: Event, threads: &'s Scope<'s, '_>, answers: Sender<Result<Event>>) -> Result<()> {
        let work = move || {
            // Even a bug must end in a sealed run, not in a loop that waits for ever.
            let answer = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| self.carry_out(order)));
            let _ = answers
                .send(answer.unwrap_or_else(|_| Err(anyhow!("paraph has a bug; please report the message above"))));
        };
        thread::Builder::new().spawn_scoped(threads, work).map(drop).context("cannot start a thread")
    }

    fn carry_out(&self, order: Event) -> Result<Event> {
        match order {
            Event::BaselineStarted => {
                let verdict = self.gates.round(RoundKind::Baseline, None, &self.run.start.tree)?;
                Ok(Event::BaselineTaken { error: verdict.error() })
            }
            Event::CombineStarted { node, changes, complete } => {
                Ok(Event::Combined { outcome: self.combine(node.as_deref(), &changes, complete)?, node })
            }
            Event::ConditionAsked { node, input } => self.ask_condition(&node, &input),
            Event::ApprovalAsked { node, tree } => {
                Ok(Event::ApprovalAnswered { by: self.approver(&node, &tree), node, tree })
            }
            Event::AttemptStarted(attempt) => self.attempt(&attempt),
            other => Err(anyhow!("{other:?} is not work")),
        }
    }

    /// `--approve` is for the tree that the node waited on, or else for the first that it meets.
    fn approver(&self, node: &str, tree: &ObjectId) -> Option<String> {
        let settings = self.settings;
        let is_first = !self.journal.pages().summary.approvals.iter().any(|approval| approval.node == node);
        let by_flag =
            settings.approve.iter().any(|id| id == node) && self.inheritance.was_shown(node, tree).unwrap_or(is_first);
        let in_person =
            || settings.ask.as_ref().is_some_and(|ask| ask(node, tree, &|| self.tools.launcher.halt.is_set()));
        self.inheritance.approver(node, tree).or_else(|| (by_flag || in_person()).then(|| settings.approver.clone()))
    }
}
