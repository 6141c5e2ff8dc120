//! Judges one tree. Only this module can make an [`Approved`], which is what landing needs.

mod assess;
mod locate;
mod observe;
mod reads;
mod reports;
mod rules;
mod setup;

use std::collections::HashMap;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

use anyhow::Result;

pub use locate::Locator;
use observe::Observation;
pub use reports::files_under;
pub use rules::Rules;
pub use setup::prepare;

use crate::event::{Event, Failure, GateStatus, Level, ObjectId, Reason, Recorder, Round, RoundKind};
use crate::git::{Store, Worktree};
use crate::plan::Policy;
use crate::process::{Launcher, Place, Ran};

/// What everything that runs a child needs.
#[derive(Clone, Copy)]
pub struct Tools<'a> {
    pub policy: &'a Policy,
    pub store: &'a Store,
    pub launcher: &'a Launcher,
    pub recorder: &'a dyn Recorder,
}

/// A tree that passed every gate, and at least one.
pub struct Approved {
    tree: ObjectId,
}

impl Approved {
    pub fn tree(&self) -> &ObjectId {
        &self.tree
    }
}

pub struct Verdict {
    round: Round,
    /// The end of the output of the first gate that did not pass.
    last_words: String,
}

pub struct Gatekeeper<'a> {
    tools: Tools<'a>,
    /// What `only_new_failures` compares with, if not the start tree.
    merge_base: Option<ObjectId>,
    /// One for each round that may run at a time.
    free: Mutex<Vec<Turn<'a>>>,
    freed: Condvar,
    observed: Mutex<HashMap<ObjectId, Arc<Mutex<Option<Observed>>>>>,
}

/// One observation for each gate.
type Observed = Arc<Vec<Observation>>;

/// The right to run, with its worktrees, which are made on first use.
#[derive(Default)]
struct Turn<'a> {
    for_gates: Option<Station<'a>>,
    /// A manifest's `done_when` must not be able to leave files for the policy's gates.
    for_tests: Option<Station<'a>>,
}

/// A worktree where no agent ever runs. It lasts for the run, so its caches stay warm.
struct Station<'a> {
    worktree: Worktree<'a>,
    setup: setup::Memory,
}

impl<'a> Gatekeeper<'a> {
    pub fn new(tools: Tools<'a>, merge_base: Option<ObjectId>) -> Self {
        let compares = tools.policy.gates.values().any(|gate| gate.only_new_failures);
        Self {
            merge_base: merge_base.filter(|tree| compares && *tree != tools.store.start.tree),
            free: Mutex::new((0..tools.policy.limits.parallel_rounds.min(64)).map(|_| Turn::default()).collect()),
            freed: Condvar::new(),
            observed: Mutex::default(),
            tools,
        }
    }

    /// Runs every gate on a tree, or reuses what they found there earlier, and records the round.
    pub fn round(&self, kind: RoundKind, node: Option<&str>, tree: &ObjectId) -> Result<Verdict> {
        let start = &self.tools.store.start.tree;
        let merge_base =
            self.merge_base.as_ref().map(|base| self.observe(RoundKind::MergeBase, None, base)).transpose()?;
        if let (Some(tree), Some((seen, false))) = (&self.merge_base, &merge_base) {
            self.conclude(
                Round { round: RoundKind::MergeBase, node: None, tree: tree.clone(), reused: false, gates: Vec::new() },
                [seen; 3],
            )?;
        }
        let (seen, reused) = self.observe(kind, node, tree)?;
        let (baseline, _) = self.observe(RoundKind::Baseline, None, start)?;
        let reference = merge_base.as_ref().map_or(&baseline, |(seen, _)| seen);
        let round = Round { round: kind, node: node.map(str::to_owned), tree: tree.clone(), reused, gates: Vec::new() };
        self.conclude(round, [&seen, &baseline, reference])
    }

    /// Runs a shell test on a tree, away from the ignored files of whoever made it.
    pub fn test(
        &self,
        tree: &ObjectId,
        script: &str,
        furnish: impl Fn(&Place) -> Place,
        timeout: Duration,
    ) -> Result<Result<Ran, Failure>> {
        self.at_station(
            |turn| &mut turn.for_tests,
            tree,
            |worktree| self.tools.launcher.shell(script, &furnish(&worktree.place()), timeout),
        )
    }

    fn conclude(&self, mut round: Round, [seen, baseline, reference]: [&Observed; 3]) -> Result<Verdict> {
        let mut last_words = None;
        for (index, (name, gate)) in self.tools.policy.gates.iter().enumerate() {
            let ancestors = if round.tree == self.tools.store.start.tree { vec![] } else { vec![&baseline[index]] };
            let earlier = assess::Earlier { baseline: &baseline[index], reference: &reference[index], ancestors };
            let result = assess::assess(name, gate, &seen[index], &earlier);
            if result.status != GateStatus::Passed {
                last_words.get_or_insert_with(|| seen[index].last_words.clone());
            }
            round.gates.push(result);
        }
        // Combining asks again and again about trees that are known, which would bury the rounds that ran.
        if !(round.reused && round.round == RoundKind::Combined) {
            self.tools.recorder.record(Event::RoundFinished(round.clone()))?;
        }
        Ok(Verdict { round, last_words: last_words.unwrap_or_default() })
    }

    /// The second value tells whether the gates had already run on this tree.
    fn observe(&self, kind: RoundKind, node: Option<&str>, tree: &ObjectId) -> Result<(Observed, bool)> {
        let slot =
            Arc::clone(self.observed.lock().unwrap_or_else(PoisonError::into_inner).entry(tree.clone()).or_default());
        let mut slot = slot.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(seen) = &*slot {
            return Ok((Arc::clone(seen), true));
        }
        let gates = &self.tools.policy.gates;
        let outcome = self.at_station(
            |turn| &mut turn.for_gates,
            tree,
            |worktree| {
                let locator = locate::Locator::new(
                    self.tools.store.files(tree)?,
                    &worktree.root,
                    &self.tools.store.checkout.directory,
                );
                let mut seen = Vec::new();
                for (name, gate) in gates {
                    // An earlier gate, such as a formatter, may have edited files. Each vouches for the tree itself.
                    if !seen.is_empty() {
                        worktree.restore()?;
                    }
                    let node = node.map(str::to_owned);
                    self.tools.recorder.record(Event::GateStarted {
                        gate: name.clone(),
                        round: kind,
                        node,
                        tree: tree.clone(),
                    })?;
                    seen.push(with_retries(self.tools, gate, worktree, &locator)?);
                }
                Ok(seen)
            },
        )?;
        let seen = match outcome {
            Ok(seen) => seen,
            Err(failure) => vec![Observation::not_run(&failure, self.tools.recorder)?; gates.len()],
        };
        Ok((Arc::clone(slot.insert(Arc::new(seen))), false))
    }

    /// Waits for a turn, and works in a worktree that holds `tree` and is set up. A failed setup is the inner error.
    fn at_station<T>(
        &self,
        choose: for<'t> fn(&'t mut Turn<'a>) -> &'t mut Option<Station<'a>>,
        tree: &ObjectId,
        work: impl FnOnce(&mut Worktree<'a>) -> Result<T>,
    ) -> Result<Result<T, Failure>> {
        let free = self.free.lock().unwrap_or_else(PoisonError::into_inner);
        let turn = self.freed.wait_while(free, |free| free.is_empty()).unwrap_or_else(PoisonError::into_inner).pop();
        let mut turn = turn.unwrap_or_default();
        let slot = choose(&mut turn);
        let outcome = (|| {
            // A gate may have wrecked the worktree; then a new one serves.
            let warm = slot.take().and_then(|mut station| station.worktree.switch(tree).is_ok().then_some(station));
            let station = slot.insert(match warm {
                Some(station) => station,
                None => {
                    Station { worktree: Worktree::create(self.tools.store, tree)?, setup: setup::Memory::default() }
                }
            });
            match station.setup.refresh(self.tools, &mut station.worktree)? {
                Some(failure) => Ok(Err(failure)),
                None => work(&mut station.worktree).map(Ok),
            }
        })();
        self.free.lock().unwrap_or_else(PoisonError::into_inner).push(turn);
        self.freed.notify_one();
        outcome
    }
}

impl Verdict {
    pub fn approved(&self) -> Option<Approved> {
        (self.round.passed() && !self.round.gates.is_empty()).then(|| Approved { tree: self.round.tree.clone() })
    }

    /// Set when some gate could not run at all.
    pub fn error(&self) -> Option<Failure> {
        let broken = self.round.gates.iter().find(|gate| gate.status == GateStatus::Error)?;
        let message = format!("gate `{}` cannot run on the start tree: {}", broken.gate, broken.proof);
        Some(Failure::new(Reason::CouldNotRun, message).with_detail(self.last_words.clone()))
    }

    pub fn refusal(&self) -> Option<Failure> {
        let gates = &self.round.gates;
        let red: Vec<_> = gates.iter().filter(|gate| gate.status != GateStatus::Passed).collect();
        if !red.is_empty() {
            let messages: Vec<String> =
                red.iter().map(|gate| format!("gate `{}`: {}", gate.gate, gate.proof)).collect();
            let mut findings: Vec<_> =
                red.iter().flat_map(|gate| &gate.findings).filter(|finding| finding.level < Level::Notice).collect();
            findings.sort_by_key(|finding| finding.level);
            let findings = findings.into_iter().take(50).cloned().collect();
            return Some(Failure {
                reason: Reason::Gate,
                message: messages.join("; "),
                findings,
                detail: self.last_words.clone(),
            });
        }
        let loser = gates.iter().find(|gate| gate.lost.count > 0)?;
        let first = loser.lost.names.first()?;
        let more = if loser.lost.count > 1 { format!(" and {} more", loser.lost.count - 1) } else { String::new() };
        let message = format!("gate `{}` no longer runs {first}{more}", loser.gate);
        let detail =
            format!("These tests ran before the change and are now gone or skipped:\n{}", loser.lost.names.join("\n"));
        Some(Failure::new(Reason::TestsLost, message).with_detail(detail))
    }
}

fn with_retries(tools: Tools, gate: &crate::plan::Gate, worktree: &Worktree, locator: &Locator) -> Result<Observation> {
    let mut seen = observe::try_once(tools, gate, worktree, locator)?;
    for _ in 0..gate.retries.unwrap_or(0) {
        if !seen.is_red() || seen.error.is_some() {
            break;
        }
        // Otherwise a formatter that fixes what it reports would pass as flaky.
        worktree.restore()?;
        seen = observe::try_once(tools, gate, worktree, locator)?.after(seen);
    }
    Ok(seen)
}
