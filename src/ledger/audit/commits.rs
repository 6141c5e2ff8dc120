//! What an audit says of one commit. These types serialize to `commits[]` of `paraph audit --json`.

use indexmap::IndexMap;
use jiff::Timestamp;
use serde::Serialize;

use super::AuditRequest;
use super::costs::Spent;
use super::counting::CountedRun;
use super::links::{LinkKind, RunLink, RunLinks};
use crate::event::{Approval, CommitId, Purpose, TreeId, Waiver};
use crate::ledger::stated::GateProof;
use crate::plan::{Digest, NodeId};
use crate::report::terminal::Tone;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum CommitStatus {
    Gated,
    Within,
    OtherPolicy,
    Carried,
    Missing,
}

#[derive(Serialize)]
pub struct AuditedCommit<'a> {
    pub commit: &'a CommitId,
    pub tree: &'a TreeId,
    pub status: CommitStatus,
    /// The audit lets it pass.
    pub accepted: bool,
    /// These three are what git says. Nothing vouches for them.
    pub time: Timestamp,
    pub author: &'a str,
    pub subject: &'a str,
    pub receipts: Vec<LinkedReceipt<'a>>,
    pub agents: Vec<CommitAgent<'a>>,
}

#[derive(Serialize)]
pub struct LinkedReceipt<'a> {
    pub digest: &'a Digest,
    pub entry: usize,
    pub run_id: &'a str,
    pub name: &'a str,
    pub link: LinkKind,
    pub policy_digest: Option<&'a Digest>,
    /// The run had the policy of the commit's parent, and any base that its verdict rests on came before the commit.
    pub own_policy: bool,
    /// The commit also brings work that was there before the run started.
    pub earlier_work: bool,
    pub gates: &'a [GateProof],
    /// The nodes whose changes the commit brings. They may be commands as well as agents.
    pub nodes: &'a [NodeId],
    pub asked_by: Option<&'a str>,
    pub pull_request: Option<u64>,
    pub issue: Option<u64>,
    /// These two leave out what belongs to the run's other commits.
    pub approvals: Vec<&'a Approval>,
    pub waivers: Vec<&'a Waiver>,
}

/// The calls that one program and model made for one node and purpose, in one run.
#[derive(Serialize)]
pub struct CommitAgent<'a> {
    pub program: &'a str,
    pub version: Option<&'a str>,
    pub model: Option<&'a str>,
    pub node: Option<&'a NodeId>,
    pub purpose: Purpose,
    pub run_id: &'a str,
    pub link: LinkKind,
    #[serde(flatten)]
    pub spent: Spent,
    pub asked_by: Option<&'a str>,
    pub approved_by: Vec<&'a str>,
    pub waived_by: Vec<&'a str>,
}

impl<'a> AuditedCommit<'a> {
    pub fn at(position: usize, links: &RunLinks<'a>, request: &AuditRequest) -> Self {
        let (commit, own_links) = (&links.history.commits[position], &links.of_commit[position]);
        let is_gated = |position: usize| {
            let mut found = links.of_commit[position].iter();
            found.any(|link| link.kind == LinkKind::Tree && has_own_policy(links, link, position))
        };
        let verdict = |link: &RunLink| {
            let is_own = has_own_policy(links, link, position);
            match link.kind {
                LinkKind::Tree if is_own => (CommitStatus::Gated, true),
                LinkKind::Inner if is_own && is_gated(link.completed_at) => (CommitStatus::Within, true),
                LinkKind::Tree | LinkKind::Inner => (CommitStatus::OtherPolicy, request.allow_other_policy),
                // Without the second flag, moving the base would be a way to pass a lax policy off as the branch's own.
                LinkKind::Merged => {
                    (CommitStatus::Carried, request.allow_carried && (is_own || request.allow_other_policy))
                }
                LinkKind::PullRequest => (CommitStatus::Missing, false),
            }
        };
        // The best verdict holds, so that one more receipt can never fail an audit.
        let best = own_links.iter().map(verdict).min_by_key(|(status, accepted)| (!accepted, *status));
        let (status, accepted) = best.unwrap_or((CommitStatus::Missing, false));
        Self {
            commit: &commit.id,
            tree: &commit.tree,
            status,
            accepted,
            time: commit.time,
            author: &commit.author,
            subject: &commit.subject,
            receipts: own_links.iter().map(|link| LinkedReceipt::of(links, link, position)).collect(),
            agents: agents_of(links, position),
        }
    }

    pub fn tone(&self) -> Tone {
        match self.status {
            CommitStatus::Gated | CommitStatus::Within => Tone::Good,
            _ if self.accepted => Tone::Careful,
            _ => Tone::Bad,
        }
    }
}

/// Tells whether a run judged the commit at `position` as the branch itself would have.
fn has_own_policy(links: &RunLinks, link: &RunLink, position: usize) -> bool {
    let run = &links.runs[link.run].stated;
    let seen_before = |tree| links.first_seen.get(tree).copied().filter(|seen| *seen < position);
    // A merged result may also have had the policy of the commit that it started from, since the base has moved since.
    let start = seen_before(&run.start.tree).filter(|_| link.kind == LinkKind::Merged);
    let mut positions = position.checked_sub(1).into_iter().chain(start);
    let Some(policy) = positions.find_map(|position| links.history.policy_of_run(position, run)) else { return false };
    // A commit that is compared with itself has no new failures, and has lost no tests.
    let rests_on_base = policy.judges_commits_of_others || run.gates.iter().any(|gate| gate.tolerated > 0);
    !rests_on_base || seen_before(run.compared_with()).is_some()
}

/// Tells whether a commit brings the start of a run's result together with what that run started from.
fn brings_earlier_work(links: &RunLinks, link: &RunLink, position: usize) -> bool {
    let parent = position.checked_sub(1).map(|parent| &links.history.commits[parent].tree);
    matches!(link.kind, LinkKind::Tree | LinkKind::Inner)
        && link.brings.contains(&0)
        && parent != Some(&links.runs[link.run].stated.start.tree)
}

/// Tells whether a commit brings the work of a run that the linked one followed, as the squash of a whole chain does.
fn brings_followed_run(links: &RunLinks, link: &RunLink, position: usize, run_id: &str) -> bool {
    let came_before = |run: &CountedRun| links.first_seen.get(run.final_tree()).is_some_and(|seen| *seen < position);
    brings_earlier_work(links, link, position)
        && !links.runs.iter().any(|run| run.stated.run_id == run_id && run.commits() > 0 && came_before(run))
}

impl<'a> LinkedReceipt<'a> {
    fn of(links: &RunLinks<'a>, link: &RunLink, position: usize) -> Self {
        let counted = &links.runs[link.run];
        let run = &counted.stated;
        let concerns = |node| link.brings.is_empty() || goes_with(counted, link, Some(node));
        let is_brought = |waiver: &&'a Waiver| match &waiver.run_id {
            Some(followed) => brings_followed_run(links, link, position, followed),
            None => concerns(&waiver.node),
        };
        Self {
            digest: &counted.receipt,
            entry: counted.entry,
            run_id: &run.run_id,
            name: &run.name,
            link: link.kind,
            policy_digest: run.policy.digest.as_ref(),
            own_policy: has_own_policy(links, link, position),
            earlier_work: brings_earlier_work(links, link, position),
            gates: &run.gates,
            nodes: landed_nodes(counted).get(link.brings.clone()).unwrap_or_default(),
            asked_by: run.identity.actor.as_deref(),
            pull_request: run.identity.pull_request,
            issue: run.identity.issue,
            approvals: run.approvals.iter().filter(|approval| concerns(&approval.node)).collect(),
            waivers: run.waivers.iter().filter(is_brought).collect(),
        }
    }
}

fn landed_nodes(run: &CountedRun) -> &[NodeId] {
    run.stated.landed.as_ref().map_or(&[], |landed| &landed.nodes)
}

/// Tells whether a node's work goes with a commit. What led to no commit, such as planning, goes with the result's last.
fn goes_with(run: &CountedRun, link: &RunLink, node: Option<&NodeId>) -> bool {
    let commit = landed_nodes(run).iter().position(|landed| Some(landed) == node);
    link.brings.contains(&commit.unwrap_or(run.commits().saturating_sub(1)))
}

/// Lists the agents behind a commit.
fn agents_of<'a>(links: &RunLinks<'a>, position: usize) -> Vec<CommitAgent<'a>> {
    let mut agents = IndexMap::new();
    let mut listed_runs = Vec::new();
    for link in links.of_commit[position].iter().filter(|link| !link.brings.is_empty()) {
        let counted = &links.runs[link.run];
        let run = &counted.stated;
        for (run_id, calls) in run.calls_by_run() {
            let is_followed = run.follows(run_id);
            // Two receipts can carry on the same earlier run.
            if listed_runs.contains(&run_id) || (is_followed && !brings_followed_run(links, link, position, run_id)) {
                continue;
            }
            listed_runs.push(run_id);
            for call in calls.iter().filter(|call| is_followed || goes_with(counted, link, call.node.as_ref())) {
                let node = call.node.as_ref();
                // A run that was only followed can have a node of the same name, with waivers of its own.
                let approvals = run.approvals.iter().filter(|approval| Some(&approval.node) == node && !is_followed);
                let waivers = run.waivers.iter().filter(|waiver| {
                    Some(&waiver.node) == node && waiver.run_id.as_deref() == is_followed.then_some(run_id)
                });
                let key = (run_id, node, call.purpose.to_string(), &call.cli, &call.model);
                let agent = agents.entry(key).or_insert_with(|| CommitAgent {
                    program: &call.cli,
                    version: call.version.as_deref(),
                    model: call.model.as_deref(),
                    node,
                    purpose: call.purpose,
                    run_id,
                    link: link.kind,
                    spent: Spent::default(),
                    asked_by: run.identity.actor.as_deref(),
                    approved_by: approvals.map(|approval| approval.by.as_str()).collect(),
                    waived_by: waivers.map(|waiver| waiver.by.as_str()).collect(),
                });
                agent.spent.add(call);
            }
        }
    }
    agents.into_values().collect()
}
