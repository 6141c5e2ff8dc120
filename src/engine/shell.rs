//! Prepares a worktree and a sandbox as a run would, for a person to work in. Nothing is recorded, and nothing lands.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use paraph_verify::Demands;

use super::early_notes::EarlyNotes;
use super::rebuild::{self, ChosenTree};
use super::{RunRequest, preflight};
use crate::base::{random_hex, with_hint};
use crate::event::{Entry, Exit, Failure, RunState, StepOwner};
use crate::evidence::{Evidence, intact_run, parse_entries};
use crate::git::Store;
use crate::plan::ChildKind;
use crate::process::{Halt, Launcher};
use crate::workspace::{CacheAccess, Caches, Tools, Worktrees};

/// The verified evidence of the run whose tree a shell opens.
pub struct ShellSource {
    entries: Vec<Entry>,
    evidence: Evidence,
    chosen: ChosenTree,
}

impl ShellSource {
    /// Verifies a run's evidence, chooses its tree, and moves the request to that run's start.
    pub fn open(path: &Path, node: Option<&str>, demands: &Demands, request: &mut RunRequest) -> Result<Self> {
        let mut evidence = Evidence::open(path)?;
        let verified = intact_run(evidence.verify(demands))?;
        ensure!(
            !evidence.is_receipt_alone(),
            with_hint("it is a receipt alone", "give the whole evidence directory, or its zip")
        );
        let entries = parse_entries(&verified.log)?;
        let state = RunState::of(&entries).context("its log has no start")?;
        let chosen = rebuild::choose(&state, node)?;
        ensure!(
            state.run.directory == request.checkout.directory,
            with_hint("it is a run of another project", format!("go to `./{}` in the repository", state.run.directory))
        );
        request.start = request.checkout.resolve(state.run.start.commit.as_str())?;
        request.hidden.push(path.to_owned());
        if !verified.pinned {
            // Anyone can sign a patch, and `setup` runs the code in it.
            request.policy.parsed.secrets = Default::default();
            request.warnings.push(format!(
                "another key signed this run ({}), so `setup` gets no secret; `--public-key` pins that key",
                verified.signer
            ));
        }
        Ok(Self { entries, evidence, chosen })
    }
}

/// A tree and a sandbox that are ready. Dropping this removes all their files.
pub struct Shell {
    pub request: RunRequest,
    pub chosen: ChosenTree,
    launcher: Launcher,
    store: Store,
}

impl Shell {
    /// Prepares the tree that `source` has chosen, or else that of the request's start.
    pub fn prepare(mut request: RunRequest, source: Option<ShellSource>, halt: &Halt) -> Result<Self> {
        let id = random_hex(6)?;
        let store = Store::create(&request.checkout, &request.start, &id, halt)?;
        let launcher = preflight::launcher(&mut request, [Store::scratch_root(&id)], halt)?;
        let chosen = match source {
            Some(source) => {
                rebuild::rebuild(&store, &source.entries, &source.evidence, &source.chosen.tree)?;
                source.chosen
            }
            None => ChosenTree { tree: request.start.tree.clone(), description: "HEAD".to_owned() },
        };
        Ok(Self { request, chosen, launcher, store })
    }

    /// Runs `setup` and then `argv`, with the user at its input and output. It returns the exit, and any hint.
    ///
    /// `after_setup` hears whether `setup` failed. If it lets the shell go on all the same, that gets a fresh checkout.
    pub fn run(
        &self,
        argv: Vec<String>,
        after_setup: impl FnOnce(Option<Failure>) -> Result<()>,
    ) -> Result<(Exit, Option<String>)> {
        let recorder = &EarlyNotes::new(Arc::clone(&self.launcher.secrets));
        let caches = &Caches::open(&self.request.checkout, &self.request.policy.parsed, CacheAccess::Read);
        let tools = Tools {
            policy: &self.request.policy.parsed,
            store: &self.store,
            launcher: &self.launcher,
            caches,
            recorder,
        };
        let worktrees = Worktrees::for_nodes(tools);
        let (worktree, failure) = match worktrees.set_up(&self.chosen.tree, &StepOwner::default()) {
            Ok(worktree) => (worktree, None),
            Err(stop) => {
                let failure = stop.into_failure()?;
                (worktrees.checked_out(&self.chosen.tree)?, Some(failure))
            }
        };
        after_setup(failure)?;
        self.launcher.run_attached(argv, &worktree.child_settings().of_kind(ChildKind::Gate))
    }

    pub fn has_program(&self, name: &str) -> Result<bool> {
        self.launcher.sandbox.has_program(name, &self.launcher.halt)
    }
}
