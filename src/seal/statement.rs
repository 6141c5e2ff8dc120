//! The in-toto Statement that a receipt signs. Its members are part of format 1: one may be added, but none may change.

use std::collections::BTreeMap;

use jiff::Timestamp;
use paraph_verify::envelope::{PREDICATE_TYPE, STATEMENT_TYPE};
use serde::Serialize;

use crate::event::{
    AgentCall, Approval, CacheUse, ChangedCoverage, CommitId, EarlierRun, FollowedRun, GateResult, GateStatus,
    Identity, Isolation, Landing, PolicyOrigin, RefusedHost, Revision, RunState, RunStatus, StoredMaterial, TestCounts,
    TreeId, Waiver,
};
use crate::evidence::{KeyOrigin, PATCH, Signer};
use crate::plan::Digest;
use crate::report::json::ListedNode;

/// The version of everything in an evidence directory.
const FORMAT: u64 = 1;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Statement<'a> {
    #[serde(rename = "_type")]
    statement_type: &'static str,
    subject: [StatementSubject<'a>; 2],
    predicate_type: &'static str,
    predicate: Predicate<'a>,
}

#[derive(Serialize)]
struct StatementSubject<'a> {
    name: &'static str,
    digest: SubjectDigest<'a>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
enum SubjectDigest<'a> {
    Sha256(Option<&'a Digest>),
    GitTree(&'a TreeId),
}

#[derive(Serialize)]
struct Predicate<'a> {
    format: u64,
    run_id: &'a str,
    name: &'a str,
    status: RunStatus,
    started: Timestamp,
    finished: Timestamp,
    spec_digest: &'a Digest,
    identity: &'a Identity,
    start: &'a Revision,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    dirty: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    head: Option<&'a CommitId>,
    manifest: Option<&'a Digest>,
    policy: &'a PolicyOrigin,
    isolation: &'a Isolation,
    /// The first hosts that children were refused. The log has the rest.
    #[serde(skip_serializing_if = "Option::is_none")]
    refused_hosts: Option<Vec<&'a RefusedHost>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    caches: Option<&'a CacheUse>,
    context: &'a [StoredMaterial],
    resumes: &'a [EarlierRun],
    #[serde(skip_serializing_if = "Option::is_none")]
    after: Option<&'a FollowedRun>,
    /// True if the policy has a gate.
    checked: bool,
    result: Option<StatedResult<'a>>,
    /// What each gate said in the result round.
    gates: Vec<StatedGate<'a>>,
    nodes: Vec<ListedNode<'a>>,
    agents: &'a [AgentCall],
    approvals: &'a [Approval],
    waivers: &'a [Waiver],
    cost_usd: Option<f64>,
    tokens: u64,
    /// These two also count the runs in `resumes`.
    total_cost_usd: Option<f64>,
    total_tokens: u64,
    signer: StatedSigner,
    #[serde(skip_serializing_if = "Option::is_none")]
    published: Option<Publication<'a>>,
    #[serde(flatten)]
    contents: SealedFiles<'a>,
}

/// Says that a receipt signs another job's run again.
#[derive(Serialize)]
pub struct Publication<'a> {
    /// The digest of the receipt that the other job signed.
    pub receipt: &'a Digest,
    /// The job that signs it again.
    pub identity: &'a Identity,
}

/// The members with which a receipt covers the rest of the evidence.
#[derive(Serialize)]
pub struct SealedFiles<'a> {
    pub checkpoint: &'a str,
    pub files: &'a BTreeMap<String, Digest>,
    /// The sum of the sizes of `files`.
    pub bytes: u64,
    pub log: &'a [String],
}

#[derive(Serialize)]
struct StatedResult<'a> {
    commit: &'a CommitId,
    tree: &'a TreeId,
    branch: &'a str,
}

#[derive(Serialize)]
struct StatedGate<'a> {
    gate: &'a str,
    status: GateStatus,
    proof: &'a str,
    tests: Option<TestCounts>,
    flaky: bool,
    added: usize,
    fixed: usize,
    lost: usize,
    dropped: usize,
    tolerated: usize,
    clean: bool,
    lost_unchecked: bool,
    rewritten: usize,
    weakened: usize,
    renamed: usize,
    proven: usize,
    waived: usize,
    edits_unchecked: usize,
    changed_coverage: Option<ChangedCoverage>,
}

#[derive(Serialize)]
struct StatedSigner {
    public_key: String,
    origin: KeyOrigin,
}

impl<'a> Statement<'a> {
    pub fn new(
        state: &'a RunState,
        signer: &Signer,
        published: Option<Publication<'a>>,
        contents: SealedFiles<'a>,
    ) -> Self {
        let run = &state.run;
        let final_tree = state.landed.as_ref().map_or(&run.start.tree, |landed| &landed.tree);
        let subject = [
            StatementSubject { name: PATCH, digest: SubjectDigest::Sha256(contents.files.get(PATCH)) },
            StatementSubject { name: "result", digest: SubjectDigest::GitTree(final_tree) },
        ];
        let gates = match state.result_round() {
            Some(round) => round.gates.iter().map(|gate| StatedGate::of(gate, round.clean)).collect(),
            None => Vec::new(),
        };
        let usage = state.usage();
        let predicate = Predicate {
            format: FORMAT,
            run_id: &run.run_id,
            name: &run.plan.name,
            status: state.status,
            started: state.started,
            finished: state.updated,
            spec_digest: &run.plan.spec_digest,
            identity: &run.identity,
            start: &run.start,
            dirty: run.dirty,
            head: run.head.as_ref(),
            manifest: run.manifest.as_ref(),
            policy: &run.policy,
            isolation: &run.isolation,
            refused_hosts: state.first_refused_hosts(),
            caches: run.caches.as_ref(),
            context: &run.context,
            resumes: &run.resumes,
            after: run.after.as_ref(),
            checked: !run.gates.is_empty(),
            result: state.landed.as_ref().map(StatedResult::of),
            gates,
            nodes: state.nodes.iter().map(ListedNode::of).collect(),
            agents: &state.calls,
            approvals: &state.approvals,
            waivers: &state.waivers,
            cost_usd: usage.cost_usd(),
            tokens: usage.tokens(),
            total_cost_usd: state.total_usage().cost_usd(),
            total_tokens: state.total_usage().tokens(),
            signer: StatedSigner { public_key: signer.public_key().to_pem(), origin: signer.origin },
            published,
            contents,
        };
        Self { statement_type: STATEMENT_TYPE, subject, predicate_type: PREDICATE_TYPE, predicate }
    }
}

impl<'a> StatedResult<'a> {
    fn of(landed: &'a Landing) -> Self {
        Self { commit: &landed.commit, tree: &landed.tree, branch: &landed.branch }
    }
}

impl<'a> StatedGate<'a> {
    fn of(result: &'a GateResult, clean: bool) -> Self {
        Self {
            gate: &result.gate,
            status: result.status,
            proof: &result.proof,
            tests: result.tests,
            flaky: result.flaky,
            added: result.added.count,
            fixed: result.fixed.count,
            lost: result.lost.count,
            dropped: result.dropped.count,
            tolerated: result.tolerated,
            clean,
            lost_unchecked: result.lost_unchecked,
            rewritten: result.rewritten.count,
            weakened: result.weakened.count,
            renamed: result.renamed.count,
            proven: result.proven.count,
            waived: result.waived.count,
            edits_unchecked: result.edits_unchecked.count,
            changed_coverage: result.changed_coverage,
        }
    }
}
