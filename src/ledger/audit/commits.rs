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
    /// The run had the policy that the branch held before the run's result arrived.
    pub own_policy: bool,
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
            links.of_commit[position].iter().any(|link| link.kind == LinkKind::Tree && has_own_policy(links, link))
        };
        let of_kind = |kind| own_links.iter().filter(move |link| link.kind == kind);
        let (status, accepted) = if is_gated(position) {
            (CommitStatus::Gated, true)
        } else if of_kind(LinkKind::Inner).any(|link| is_gated(link.completed_at)) {
            (CommitStatus::Within, true)
        } else if of_kind(LinkKind::Tree).next().is_some() {
            (CommitStatus::OtherPolicy, request.allow_other_policy)
        } else if of_kind(LinkKind::Merged).next().is_some() {
            // Or else moving the base would be a way to pass a lax policy off as the branch's own.
            let is_policy_allowed = |link| request.allow_other_policy || has_own_policy(links, link);
            (CommitStatus::Carried, request.allow_carried && of_kind(LinkKind::Merged).any(is_policy_allowed))
        } else {
            (CommitStatus::Missing, false)
        };
        Self {
            commit: &commit.id,
            tree: &commit.tree,
            status,
            accepted,
            time: commit.time,
            author: &commit.author,
            subject: &commit.subject,
            receipts: own_links.iter().map(|link| LinkedReceipt::of(links, link)).collect(),
            agents: agents_of(links.runs, own_links),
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

/// A merged result may also have had the policy of the commit that it started from, since the base has moved since.
fn has_own_policy(links: &RunLinks, link: &RunLink) -> bool {
    let run = &links.runs[link.run].stated;
    let start = links.first_seen.get(&run.start.tree).copied();
    let start = start.filter(|start| link.kind == LinkKind::Merged && *start < link.completed_at);
    let mut positions = link.completed_at.checked_sub(1).into_iter().chain(start);
    positions.any(|position| links.history.holds_policy(position, &run.directory, run.policy.digest.as_ref()))
}

impl<'a> LinkedReceipt<'a> {
    fn of(links: &RunLinks<'a>, link: &RunLink) -> Self {
        let counted = &links.runs[link.run];
        let run = &counted.stated;
        let concerns = |node| link.brings.is_empty() || goes_with(counted, link, Some(node));
        Self {
            digest: &counted.receipt,
            entry: counted.entry,
            run_id: &run.run_id,
            name: &run.name,
            link: link.kind,
            policy_digest: run.policy.digest.as_ref(),
            own_policy: has_own_policy(links, link),
            gates: &run.gates,
            nodes: landed_nodes(counted).get(link.brings.clone()).unwrap_or_default(),
            asked_by: run.identity.actor.as_deref(),
            pull_request: run.identity.pull_request,
            issue: run.identity.issue,
            approvals: run.approvals.iter().filter(|approval| concerns(&approval.node)).collect(),
            waivers: run.waivers.iter().filter(|waiver| concerns(&waiver.node)).collect(),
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
fn agents_of<'a>(runs: &'a [CountedRun], links: &[RunLink]) -> Vec<CommitAgent<'a>> {
    let mut agents = IndexMap::new();
    let mut listed_runs = Vec::new();
    for link in links.iter().filter(|link| !link.brings.is_empty()) {
        let run = &runs[link.run].stated;
        for (run_id, calls) in run.calls_by_run() {
            // Two receipts can carry on the same earlier run.
            if listed_runs.contains(&run_id) {
                continue;
            }
            listed_runs.push(run_id);
            for call in calls.iter().filter(|call| goes_with(&runs[link.run], link, call.node.as_ref())) {
                let node = call.node.as_ref();
                let approvals = run.approvals.iter().filter(|approval| Some(&approval.node) == node);
                let waivers = run.waivers.iter().filter(|waiver| Some(&waiver.node) == node);
                // A run that was only followed can have a node of the same name, with waivers of its own.
                let is_followed = run.resumes.iter().any(|earlier| earlier.followed && earlier.run_id == run_id);
                let waivers = waivers.filter(|waiver| waiver.run_id.is_some() == is_followed);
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
