//! A model of the engine, git and the gates, which drives the real scheduler and writes the log that a run would.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use serde_json::{Value, json};

use crate::event::*;
use crate::plan::{Digest, Manifest, Node, NodeId, Plan, Policy};
use crate::schedule::{self, AppliedChange, CombineOutcome, Combiner, Judgement, Merged, Scheduler, merge_and_judge};

/// Decides what happens in a simulated run. Every chance is drawn from the seed and from what is asked, and never
/// from when it is asked.
pub struct Chances {
    pub seed: u64,
    /// Out of 100, how often things go wrong.
    pub trouble: u64,
    /// Picks the trees that fail whatever the seed says.
    pub is_red: fn(&BTreeSet<&str>) -> bool,
    /// Whether a person answers the questions that have no standing approval.
    pub has_approver: bool,
    /// The run is interrupted after this many answers.
    pub stop_after: Option<usize>,
    /// The budget runs out after this many answers.
    pub budget_after: Option<usize>,
}

impl Chances {
    pub fn new(seed: u64, trouble: u64) -> Self {
        Self { seed, trouble, is_red: |_| false, has_approver: true, stop_after: None, budget_after: None }
    }

    fn is_unlucky(&self, what: impl Hash) -> bool {
        let mut hasher = DefaultHasher::new();
        (self.seed, what).hash(&mut hasher);
        hasher.finish() % 100 < self.trouble
    }
}

/// In the model, a tree is the names of the changes in it, each with its attempt, such as `a.1 b.2`.
pub fn parts(tree: &TreeId) -> BTreeSet<&str> {
    tree.as_str().split_whitespace().collect()
}

pub fn tree_of<'a>(parts: impl IntoIterator<Item = &'a str>) -> TreeId {
    parts.into_iter().collect::<BTreeSet<_>>().into_iter().collect::<Vec<_>>().join(" ").into()
}

/// Makes the first event of a run of these nodes, under a policy with one gate.
pub fn first_event(nodes: &[Value], slots: u32) -> RunStart {
    let manifest = Manifest::read("job.yaml", json!({"name": "job", "nodes": nodes}).to_string().as_bytes()).unwrap();
    let start = json!({
        "run_id": "0", "version": "", "plan": Plan::new(&manifest, &Policy::default(), None), "gates": ["tests"],
        "policy": {"source": "defaults"}, "start": {"commit": "", "tree": ""}, "directory": "", "identity": {},
        "isolation": {"backend": "none", "enforced": [], "read": [], "write": []}, "slots": slots,
        "no_agents": false, "resumes": [], "offers": [], "scheduler_version": schedule::VERSION,
    });
    serde_json::from_value(start).unwrap()
}

/// Makes the first event of a run that resumes `earlier`.
pub fn resuming(earlier: &RunState, no_agents: bool) -> RunStart {
    let carried = schedule::carry_over(&earlier.run.plan, &[earlier], Vec::new(), no_agents);
    let run_id = format!("{}0", earlier.run.run_id);
    RunStart {
        run_id,
        no_agents,
        offers: carried.offers(),
        carried,
        advance_approvals: Vec::new(),
        ..(*earlier.run).clone()
    }
}

/// A simulated run that has ended.
pub struct Simulated {
    pub log: Vec<Entry>,
    pub state: RunState,
    /// Whether each tree that the gates saw passed them.
    pub verdicts: BTreeMap<TreeId, bool>,
}

struct ModelEngine<'a> {
    run: &'a RunStart,
    chances: &'a Chances,
    log: RefCell<Vec<Entry>>,
    verdicts: RefCell<BTreeMap<TreeId, bool>>,
}

/// Runs to the end, answering the open orders in the order that `picks` gives.
pub fn simulate(run: RunStart, chances: &Chances, picks: &[usize]) -> Simulated {
    let run = Arc::new(run);
    let engine = ModelEngine { run: &run, chances, log: RefCell::default(), verdicts: RefCell::default() };
    engine.log(Event::Fact(Fact::RunStarted(Arc::clone(&run))));
    let (mut scheduler, mut orders) = Scheduler::start(Arc::clone(&run));
    let mut open: Vec<Order> = Vec::new();
    for (answered, pick) in picks.iter().cycle().take(100_000).enumerate() {
        for order in orders.drain(..) {
            engine.log(Event::Order(order.clone()));
            match order {
                Order::RunFinished { .. } => {
                    assert!(open.is_empty(), "the run ended with work under way");
                    let log = engine.log.into_inner();
                    return Simulated {
                        state: RunState::of(&log).unwrap(),
                        log,
                        verdicts: engine.verdicts.into_inner(),
                    };
                }
                Order::SentBack { .. } => assert!(open.is_empty(), "a change was sent back with work under way"),
                Order::NodeEnded { .. } => {}
                _ => open.push(order),
            }
        }
        assert!(!open.is_empty(), "the scheduler is stuck");
        assert!(open.iter().map(|order| engine.slots_for(order)).sum::<u32>() <= run.slots, "too much runs at once");

        let mut facts = Vec::new();
        if chances.budget_after == Some(answered) {
            facts.push(Fact::BudgetSpent);
        }
        let next = open.swap_remove(pick % open.len());
        if chances.stop_after == Some(answered) {
            // One order is still answered, and the others are cut short.
            open.clear();
            facts.extend([Fact::Stopping { cause: String::new() }, engine.answer(next), Fact::Stopped]);
        } else {
            facts.push(engine.answer(next));
        }
        for fact in facts {
            orders.extend(scheduler.apply(&fact));
            engine.log(Event::Fact(fact));
        }
    }
    panic!("the run does not end");
}

impl ModelEngine<'_> {
    fn log(&self, event: Event) {
        self.log.borrow_mut().push(Entry { time: jiff::Timestamp::UNIX_EPOCH, event });
    }

    fn planned(&self, id: &NodeId) -> &Node {
        self.run.plan.nodes.iter().find(|node| node.id == *id).unwrap()
    }

    fn slots_for(&self, order: &Order) -> u32 {
        match order {
            Order::ApprovalAsked { .. } => 0,
            Order::AttemptStarted(attempt) => self.planned(&attempt.node).best_of.min(self.run.slots),
            _ => 1,
        }
    }

    fn answer(&self, order: Order) -> Fact {
        match order {
            Order::BaselineStarted => Fact::BaselineTaken { error: None },
            Order::ConditionAsked { node, input } => {
                Fact::ConditionAnswered { holds: !self.chances.is_unlucky(("when", &node, input)), node, failure: None }
            }
            Order::ApprovalAsked { node, tree, given_by } => {
                let says_yes = self.chances.has_approver && !self.chances.is_unlucky(("ask", &node));
                Fact::ApprovalAnswered { by: given_by.or(says_yes.then(|| "in person".to_owned())), node, tree }
            }
            Order::AttemptStarted(attempt) => self.attempt(attempt),
            Order::CombineStarted { node, changes, complete, .. } => {
                Fact::Combined { outcome: self.combine(node.is_none(), &changes, complete), node }
            }
            other => panic!("{other:?} needs no answer"),
        }
    }

    fn attempt(&self, Attempt { node, attempt, input, inherited, .. }: Attempt) -> Fact {
        let planned = self.planned(&node);
        let name = format!("{node}.{attempt}");
        let mut carried = self.run.carried.work.iter().map(|carried| &carried.work);
        let work = match inherited {
            Some(_) => {
                Work { attempt, ..carried.find(|work| work.node == node && work.input == input).unwrap().clone() }
            }
            None => {
                let (tree, blob) = (tree_of(parts(&input).into_iter().chain([name.as_str()])), Digest::of(b""));
                let diff = planned.changes().then(|| Diff { tree, patch: blob.clone() });
                let work = json!({
                    "node": node, "attempt": attempt, "candidate": 1, "input": input, "exit": {"code": 0},
                    "complete": !self.chances.is_unlucky(("work", &name, &input)), "iterations": 1,
                    "stdout": blob, "stderr": blob, "output": blob, "diff": diff,
                });
                serde_json::from_value(work).unwrap()
            }
        };
        self.log(Event::Note(Note::WorkFinished(Box::new(work.clone()))));

        let tree = work.diff.map(|diff| diff.tree);
        let failure = match &tree {
            _ if !work.complete => Some(Failure::new(Reason::Exit, "")),
            Some(tree) if !planned.defer_gates && !self.round(RoundKind::Candidate, tree) => {
                Some(Failure::new(Reason::Gate, ""))
            }
            _ => None,
        };
        if let Some(failure) = failure.clone() {
            self.log(Event::Note(Note::Refused { node: node.clone(), attempt, candidate: 1, failure }));
        }
        Fact::AttemptFinished { node, attempt, candidate: 1, tree: tree.filter(|_| failure.is_none()), failure }
    }

    fn combine(&self, is_result: bool, changes: &[Change], complete: bool) -> Combination {
        let applied = match merge_and_judge(self, &tree_of([]), changes, complete).unwrap() {
            CombineOutcome::Fault(fault) => return Combination::Fault(fault),
            CombineOutcome::Passed { judged, .. } if is_result => judged,
            CombineOutcome::Passed { all, .. } => all,
        };
        let tree = applied.last().map_or(tree_of([]), |last| last.tree.clone());
        if is_result && self.round(RoundKind::Result, &tree) && !applied.is_empty() {
            let nodes: Vec<&NodeId> = applied.iter().map(|applied| &applied.change.node).collect();
            let landing = json!({
                "commit": "", "tree": tree, "branch": "", "nodes": nodes, "patches": [], "committed_at": 0,
                "patch": Digest::of(b""),
            });
            self.log(Event::Note(Note::Landed(serde_json::from_value(landing).unwrap())));
        }
        Combination::Tree(tree)
    }

    /// Logs a round on a tree, and tells whether it passed. Some changes fail alone, and some pairs only together.
    fn round(&self, kind: RoundKind, tree: &TreeId) -> bool {
        let all = parts(tree);
        let clash = |a, b| a <= b && self.chances.is_unlucky((a, b)) && self.chances.is_unlucky((b, a, 0));
        let passes = !all.iter().any(|a| all.iter().any(|b| clash(a, b))) && !(self.chances.is_red)(&all);
        self.verdicts.borrow_mut().insert(tree.clone(), passes);

        let none = Names::default();
        let gate = json!({
            "gate": "tests", "status": if passes { "passed" } else { "failed" }, "proof": "", "exit": {"code": 0},
            "millis": 0, "added": none, "fixed": none, "lost": none, "dropped": none, "tolerated": 0, "flaky": false,
            "flaky_tests": none, "findings": [], "more_findings": 0, "logs": [], "reports": {},
        });
        let gates = vec![serde_json::from_value(gate).unwrap()];
        let round = Round {
            round: kind,
            node: None,
            tree: tree.clone(),
            reused: false,
            remembered_from: None,
            clean: true,
            gates,
        };
        self.log(Event::Note(Note::RoundFinished(round)));
        passes
    }
}

impl Combiner for ModelEngine<'_> {
    type Error = Infallible;

    fn merge(&self, onto: &TreeId, change: &Change) -> Result<Merged, Infallible> {
        let (there, base) = (parts(onto), parts(&change.base));
        assert!(base.is_subset(&there), "{change:?} is applied without what it was built on");
        if there.difference(&base).any(|other| self.chances.is_unlucky(("conflict", other, &change.node))) {
            return Ok(Merged::Conflict(Failure::new(Reason::Conflict, "")));
        }
        Ok(Merged::Tree(tree_of(there.into_iter().chain(parts(&change.tree)))))
    }

    fn judge(&self, tree: &TreeId, _: &[AppliedChange]) -> Result<Judgement, Infallible> {
        let passes = self.round(RoundKind::Combined, tree);
        Ok(if passes { Judgement::Passed } else { Judgement::Refused(Failure::new(Reason::Gate, "")) })
    }
}
