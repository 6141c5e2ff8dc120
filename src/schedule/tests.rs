//! Runs the scheduler and combining against a model of git and of the gates, over random graphs and finishing orders.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::hash::{DefaultHasher, Hash, Hasher};

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::json;

use super::*;
use crate::event::{Identity, Isolation, PolicyOrigin, PolicySource, Revision, Shard};
use crate::plan::{Manifest, NodeId, Plan, Policy};

/// Every chance is drawn from the seed and from what is asked, never from when it is asked.
struct World {
    seed: u64,
    /// Out of 100, how often things go wrong.
    trouble: u64,
    /// Trees that fail whatever the seed says.
    is_red: fn(&BTreeSet<&str>) -> bool,
    verdicts: RefCell<BTreeMap<TreeId, bool>>,
}

/// A tree is the names of the changes in it, each with its attempt: `a.1 b.2`.
fn parts(tree: &TreeId) -> BTreeSet<&str> {
    tree.as_str().split_whitespace().collect()
}

fn tree_of<'a>(parts: impl IntoIterator<Item = &'a str>) -> TreeId {
    TreeId::from(parts.into_iter().collect::<BTreeSet<_>>().into_iter().collect::<Vec<_>>().join(" "))
}

impl World {
    fn new(seed: u64, trouble: u64) -> Self {
        Self { seed, trouble, is_red: |_| false, verdicts: RefCell::default() }
    }

    fn unlucky(&self, what: impl Hash) -> bool {
        let mut hasher = DefaultHasher::new();
        (self.seed, what).hash(&mut hasher);
        hasher.finish() % 100 < self.trouble
    }

    fn answer(&self, order: &Order, plan: &Plan) -> Fact {
        match order.clone() {
            Order::BaselineStarted => Fact::BaselineTaken { error: None },
            Order::ConditionAsked { node, input } => {
                Fact::ConditionAnswered { holds: !self.unlucky(("when", &node, input)), node, failure: None }
            }
            Order::ApprovalAsked { node, tree, .. } => {
                Fact::ApprovalAnswered { by: (!self.unlucky(("ask", &node))).then(|| "dev".to_owned()), node, tree }
            }
            Order::AttemptStarted(Attempt { node, attempt, input, .. }) => {
                let planned = plan.nodes.iter().find(|planned| planned.id == node).unwrap();
                let name = format!("{node}.{attempt}");
                let tree = planned.changes().then(|| tree_of(parts(&input).into_iter().chain([name.as_str()])));
                let failure = match &tree {
                    _ if self.unlucky(("work", &name, &input)) => Some(Failure::new(Reason::Exit, "")),
                    Some(tree) if !planned.defer_gates => self.refusal(tree, &[]).unwrap(),
                    _ => None,
                };
                Fact::AttemptFinished { node, attempt, candidate: 1, tree: tree.filter(|_| failure.is_none()), failure }
            }
            Order::CombineStarted { node, changes, complete } => {
                let outcome = match combine(self, &tree_of([]), &changes, complete).unwrap() {
                    Err(fault) => Combination::Fault(fault),
                    Ok(combined) => {
                        let steps = if node.is_some() { combined.all } else { combined.gated };
                        Combination::Tree(steps.last().map_or(tree_of([]), |(_, tree)| tree.clone()))
                    }
                };
                Fact::Combined { node, outcome }
            }
            other => panic!("{other:?} needs no answer"),
        }
    }
}

impl Combiner for World {
    type Error = Infallible;

    fn apply(&self, onto: &TreeId, change: &Change) -> Result<Result<TreeId, Failure>, Infallible> {
        let (there, base) = (parts(onto), parts(&change.base));
        assert!(base.is_subset(&there), "{change:?} is applied without what it was built on");
        let conflicts = there.difference(&base).any(|other| self.unlucky(("conflict", other, &change.node)));
        Ok(if conflicts {
            Err(Failure::new(Reason::Conflict, ""))
        } else {
            Ok(tree_of(there.into_iter().chain(parts(&change.tree))))
        })
    }

    fn refusal(&self, tree: &TreeId, _: &[&Change]) -> Result<Option<Failure>, Infallible> {
        let all = parts(tree);
        let clash = all.iter().any(|a| all.iter().any(|b| a <= b && self.unlucky((a, b)) && self.unlucky((b, a, 0))));
        let passes = !clash && !(self.is_red)(&all);
        self.verdicts.borrow_mut().insert(tree.clone(), passes);
        Ok((!passes).then(|| Failure::new(Reason::Gate, "")))
    }
}

#[derive(Debug, PartialEq)]
struct Outcome {
    status: RunStatus,
    tree: TreeId,
    ends: BTreeMap<NodeId, (NodeStatus, Option<Reason>)>,
    attempts: BTreeMap<NodeId, u32>,
}

fn start(nodes: &[serde_json::Value], slots: u32, shard: Option<Shard>) -> Arc<RunStart> {
    let manifest = Manifest::read("job.yaml", json!({"name": "job", "nodes": nodes}).to_string().as_bytes()).unwrap();
    Arc::new(RunStart {
        advance_approvals: Vec::new(),
        carried: Default::default(),
        only_planned: false,
        scheduler_version: super::VERSION,
        run_id: String::new(),
        version: String::new(),
        plan: Plan::new(&manifest, &Policy::default(), None),
        manifest: None,
        policy: PolicyOrigin { source: PolicySource::Defaults, commit: None, digest: None },
        gates: vec!["tests".to_owned()],
        start: Revision { commit: String::new().into(), tree: tree_of([]) },
        directory: String::new(),
        identity: Identity::default(),
        isolation: Isolation { backend: "none".into(), enforced: Vec::new(), read: Vec::new(), write: Vec::new() },
        slots,
        shard,
        no_agents: false,
        resumes: Vec::new(),
        offers: Vec::new(),
    })
}

/// Answers the open orders in the order that `luck` gives, and checks each order as it comes.
fn simulate(run: &Arc<RunStart>, world: &World, luck: &[usize]) -> Outcome {
    let (mut scheduler, mut orders) = Scheduler::start(Arc::clone(run));
    let (mut open, mut ends, mut attempts) = (Vec::new(), BTreeMap::new(), BTreeMap::new());
    let mut tree = tree_of([]);
    for pick in luck.iter().cycle().take(100_000) {
        for order in orders {
            match &order {
                Order::RunFinished { status } => {
                    assert!(open.is_empty(), "the run ended with work under way");
                    assert_eq!(ends.len(), run.plan.nodes.len(), "some node never ended");
                    return Outcome { status: *status, tree, ends, attempts };
                }
                Order::NodeEnded { node, status, failure } => {
                    let before = ends.insert(node.clone(), (*status, failure.as_ref().map(|failure| failure.reason)));
                    assert_eq!(before, None, "{node} ended twice");
                    continue;
                }
                Order::SentBack { reopened, .. } => {
                    assert!(open.is_empty(), "a change was sent back with work under way");
                    reopened.iter().for_each(|node| assert!(ends.remove(node).is_some()));
                    continue;
                }
                Order::AttemptStarted(attempt) => {
                    let node = run.plan.nodes.iter().find(|node| node.id == attempt.node).unwrap();
                    assert!(node.depends_on.iter().all(|need| ends.contains_key(need)), "{} started early", node.id);
                    attempts.insert(node.id.clone(), attempt.attempt);
                }
                _ => {}
            }
            open.push(order);
        }
        assert!(
            open.iter().filter(|order| !matches!(order, Order::ApprovalAsked { .. })).count() <= run.slots as usize
        );
        assert!(!open.is_empty(), "the scheduler is stuck");
        let fact = world.answer(&open.swap_remove(pick % open.len()), &run.plan);
        if let Fact::Combined { node: None, outcome: Combination::Tree(result) } = &fact {
            tree = result.clone();
        }
        orders = scheduler.apply(&fact);
    }
    panic!("the run does not end");
}

fn graphs() -> impl Strategy<Value = Vec<serde_json::Value>> {
    let rarely = || prop::bool::weighted(0.12);
    let run_if = prop_oneof![8 => Just("success"), 1 => Just("failure"), 1 => Just("always")];
    let node = (
        prop::collection::btree_set(0..12_usize, 0..4),
        prop::bool::weighted(0.7),
        run_if,
        1..4_u32,
        [rarely(), rarely(), rarely(), rarely()],
    );
    let written = prop::collection::vec(node, 1..12).prop_map(|nodes| {
        let write = |index: usize| {
            let (needs, changes, run_if, attempts, [when, may_fail, deferred, asks]) = Clone::clone(&nodes[index]);
            json!({
                "id": format!("n{index}"), "command": "work", "run_if": run_if, "max_attempts": attempts,
                "depends_on": needs.range(..index).map(|need| format!("n{need}")).collect::<Vec<_>>(),
                "produces": if changes { "change" } else { "report" }, "defer_gates": changes && deferred,
                "when": when.then_some("test"), "allow_failure": may_fail, "interactive": asks,
            })
        };
        (0..nodes.len()).map(write).collect::<Vec<_>>()
    });
    written.prop_shuffle()
}

proptest! {
    #![proptest_config(Config { cases: 600, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() })]

    #[test]
    fn the_outcome_is_the_same_whoever_finishes_first_and_its_tree_passed(
        nodes in graphs(), seed: u64, trouble in 0..35_u64, slots in 2..9_u32, luck in prop::collection::vec(0..64_usize, 1..40),
    ) {
        let world = World::new(seed, trouble);
        let outcome = simulate(&start(&nodes, slots, None), &world, &luck);
        prop_assert_eq!(&outcome, &simulate(&start(&nodes, 1, None), &World::new(seed, trouble), &[0]));

        let landed = parts(&outcome.tree);
        prop_assert!(landed.is_empty() || world.verdicts.borrow()[&outcome.tree], "a tree landed without passing");
        let succeeded = |id: &str| outcome.ends[id].0 == NodeStatus::Succeeded;
        prop_assert!(landed.iter().all(|part| succeeded(part.split('.').next().unwrap())), "a failed node's change landed");
        let is_complete = outcome.ends.values().all(|(status, _)| *status != NodeStatus::Waiting);
        for node in start(&nodes, 1, None).plan.nodes.iter().filter(|node| node.changes() && succeeded(&node.id)) {
            let last = format!("{}.{}", node.id, outcome.attempts[&node.id]);
            prop_assert!(landed.contains(last.as_str()) || (node.defer_gates && !is_complete), "{last} succeeded and did not land");
        }
    }

    #[test]
    fn shards_share_out_every_change_once_and_keep_ancestors_together(nodes in graphs(), of in 1..5_u32) {
        let run = start(&nodes, 1, None);
        let graph = run.plan.graph();
        let shards: Vec<Vec<bool>> = (1..=of).map(|number| shard::membership(&run.plan, &graph, Some(Shard { number, of }))).collect();
        for (index, node) in run.plan.nodes.iter().enumerate() {
            let takers: Vec<&Vec<bool>> = shards.iter().filter(|shard| shard[index]).collect();
            prop_assert!(takers.len() == 1 || (takers.is_empty() && node.is_plain()));
            prop_assert!(takers.iter().all(|shard| graph.dependencies[index].iter().all(|need| shard[*need])));
        }
    }
}

#[test]
fn one_culprit_among_many_is_found_in_a_logarithmic_number_of_rounds() {
    let nodes: Vec<_> =
        (0..64).map(|index| json!({"id": format!("n{index}"), "command": "work", "produces": "change"})).collect();
    let world = World { is_red: |tree| tree.contains("n3.1") && tree.contains("n41.1"), ..World::new(0, 0) };
    let outcome = simulate(&start(&nodes, 8, None), &world, &[0]);

    assert_eq!(outcome.ends["n41"], (NodeStatus::Failed, Some(Reason::Gate)));
    assert_eq!(parts(&outcome.tree).len(), 63);
    // Besides each change's own round: the whole, six halvings, and what is left.
    assert!(world.verdicts.borrow().len() <= 64 + 1 + 6 + 1);
}

#[test]
fn a_deferred_change_is_not_blamed_for_being_red_before_its_sequel() {
    let change = |id: &str, needs: &[&str], deferred: bool| json!({"id": id, "command": "work", "produces": "change", "depends_on": needs, "defer_gates": deferred});
    let nodes = [
        change("tests", &[], true),
        change("a", &[], false),
        change("b", &[], false),
        change("code", &["tests"], false),
    ];
    let is_red = |tree: &BTreeSet<&str>| {
        tree.contains("tests.1") != tree.contains("code.1") || (tree.contains("a.1") && tree.contains("b.1"))
    };
    let outcome = simulate(&start(&nodes, 8, None), &World { is_red, ..World::new(0, 0) }, &[0]);

    assert_eq!(outcome.tree, tree_of(["tests.1", "a.1", "code.1"]));
}
