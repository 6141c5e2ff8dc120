//! A verification in words, as `paraph verify` prints it and the web page shows it.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use serde_json::Value;

use crate::json::{list, text};
use crate::{
    AgentClaim, Check, Claims, EvidenceFormat, FinalStatus, RejectionCause, Verdict, Verification, VerifiedRun,
};

/// What is said of a run whose policy has no gate.
pub const NOTHING_CHECKED: &str = "nothing was checked: the policy has no gate";
/// What is said of a run that passed without a change.
pub const NO_CHANGE: &str = "no change was made, so there is nothing to merge";

/// The most nodes that are named beside one agent.
const MAX_NAMED_NODES: usize = 8;

/// A verification, told for people. The wording may change, so a program should act on [`Verification`] instead.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Account {
    /// One line for each check.
    pub checks: Vec<AccountLine>,
    /// What the evidence says of the run. It is empty for evidence that is damaged, or from another signer.
    pub facts: Vec<AccountLine>,
    /// The verdict, and what it means.
    pub verdict: AccountLine,
}

/// A short label, and the text that belongs to it.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct AccountLine {
    /// The kind of news.
    pub mood: Mood,
    /// A word or two, such as `ok` or `REJECTED`.
    pub label: &'static str,
    /// The text, which may have several lines. It can quote the evidence, so escape it before you display it.
    pub text: String,
}

/// A kind of news, by which to colour a line.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Mood {
    /// Something held.
    Good,
    /// Something failed.
    Bad,
    /// Nothing failed, but the reader should take notice.
    Careful,
    /// The line only states a fact.
    Plain,
}

impl Account {
    /// Puts a verification into words.
    pub fn of(verification: &Verification) -> Self {
        let facts = match verification.run.as_ref().or(verification.intact_run.as_ref()) {
            Some(run) if run.format == EvidenceFormat::Paraph => facts_of_run(run),
            Some(run) => facts_of_bernstein_run(run),
            None => Vec::new(),
        };
        Self {
            checks: verification.checks.iter().map(tell_check).collect(),
            facts: facts.into_iter().map(|(label, text)| AccountLine { mood: Mood::Plain, label, text }).collect(),
            verdict: tell_verdict(verification),
        }
    }
}

fn tell_check(check: &Check) -> AccountLine {
    let (mood, label) = match (check.ok, check.made) {
        (false, _) => (Mood::Bad, "FAILED"),
        (true, false) => (Mood::Careful, "not made"),
        (true, true) => (Mood::Good, "ok"),
    };
    AccountLine { mood, label, text: format!("{}: {}", check.name, check.detail) }
}

fn facts_of_run(run: &VerifiedRun) -> Vec<(&'static str, String)> {
    let mut facts = Vec::new();
    let mut add = |label, text: &str| facts.push((label, text.to_owned()));
    let claims = &run.claims;
    let name = or_none(&claims.name);
    add("run", &format!("{name} ({}) {}, started {}", run.run_id, run.status, or_none(&claims.started)));
    if let Some(repository) = &claims.repository {
        add("repository", repository);
    }
    if let Some(workflow) = &claims.workflow_ref {
        add("workflow", &format!("{workflow}, run {}", or_none(&claims.workflow_run)));
    }
    add("requester", &tell_requester(claims));
    for agent in tell_agents(&claims.agents) {
        add("agent", &agent);
    }
    for approval in &claims.approvals {
        add("approver", &format!("{}, for {}", approval.by, approval.node));
    }
    let origin = if claims.dirty { ", made of uncommitted files" } else { "" };
    add("start", &format!("{}{origin}", or_none(&claims.start_commit)));
    match &claims.result_commit {
        Some(commit) => add("result", &format!("{commit}, tree {}", or_none(&claims.result_tree))),
        None if run.status == FinalStatus::Passed => add("result", NO_CHANGE),
        None => add("result", "nothing landed"),
    }
    match (&claims.policy_digest, &claims.policy_commit) {
        (None, _) => add("policy", "none; the defaults held"),
        (Some(digest), None) => add("policy", &format!("{digest}, a working file")),
        (Some(digest), Some(commit)) => add("policy", &format!("{digest}, at {commit}")),
    }
    for gate in &claims.gates {
        add("gate", &format!("{} {}: {}", gate.name, gate.status, gate.proof));
    }
    if !claims.checked {
        add("gates", NOTHING_CHECKED);
    }
    add("sandbox", or_none(&claims.sandbox));
    for (label, text) in tell_confinement(&claims.predicate) {
        add(label, &text);
    }
    if claims.one_time_key && run.attested_by.is_none() {
        add("key", "made for this run alone, so it names no signer");
    }
    facts
}

fn or_none(claim: &Option<String>) -> &str {
    claim.as_deref().unwrap_or("none")
}

/// Tells the image, the hosts and the limits that a run's children had, where the policy chose them.
fn tell_confinement(predicate: &Value) -> Vec<(&'static str, String)> {
    let (isolation, mut facts) = (&predicate["isolation"], Vec::new());
    let (image, limits) = (&isolation["image"], &isolation["limits"]);
    if image.is_object() {
        facts.push(("image", format!("{}, {}", text(&image["name"]), text(&image["digest"]))));
    }
    if let Some(lists) = isolation["allowed_hosts"].as_object() {
        let allowed: BTreeSet<&str> = lists.values().flat_map(list).map(text).collect();
        let runs = list(&predicate["resumes"]).iter().chain([predicate]);
        let refused: BTreeSet<&str> =
            runs.flat_map(|run| list(&run["refused_hosts"])).map(|it| text(&it["host"])).collect();
        facts.push(("hosts", format!("{} allowed and {} refused; --json names them", allowed.len(), refused.len())));
    }
    let set =
        [("memory_mb", "MB"), ("processes", "processes")].map(|(name, unit)| Some((limits[name].as_u64()?, unit)));
    let set: Vec<String> = set.iter().flatten().map(|(most, unit)| format!("{most} {unit}")).collect();
    if !set.is_empty() {
        facts.push(("limits", format!("{} for each child, by {}", set.join(" and "), text(&limits["enforced_by"]))));
    }
    facts
}

fn tell_requester(claims: &Claims) -> String {
    let who = claims.requester.as_deref().unwrap_or("not recorded");
    match (claims.pull_request, claims.issue) {
        (Some(number), _) => format!("{who}, on pull request #{number}"),
        (None, Some(number)) => format!("{who}, on issue #{number}"),
        (None, None) => who.to_owned(),
    }
}

/// Gives one line for each program and model, with the work that it did.
fn tell_agents(calls: &[AgentClaim]) -> Vec<String> {
    let mut work_of: BTreeMap<String, Vec<String>> = BTreeMap::new();
    for call in calls {
        let version = call.version.as_ref().map(|version| format!(" {version}")).unwrap_or_default();
        let model = call.model.as_ref().map(|model| format!(" with {model}")).unwrap_or_default();
        let work = match &call.node {
            Some(node) if call.purpose == "review" => format!("the review of {node}"),
            Some(node) => node.clone(),
            None => "the plan".to_owned(),
        };
        work_of.entry(format!("{}{version}{model}", call.program)).or_default().push(work);
    }
    let tell = |(agent, mut work): (String, Vec<String>)| {
        work.sort();
        work.dedup();
        if work.len() > MAX_NAMED_NODES {
            let unnamed = work.split_off(MAX_NAMED_NODES);
            work.push(format!("and {} more", unnamed.len()));
        }
        format!("{agent}, for {}", work.join(", "))
    };
    if calls.is_empty() { vec!["this receipt names none".to_owned()] } else { work_of.into_iter().map(tell).collect() }
}

fn facts_of_bernstein_run(run: &VerifiedRun) -> Vec<(&'static str, String)> {
    let id = (!run.run_id.is_empty()).then(|| ("run", run.run_id.clone()));
    id.into_iter().chain(run.unsigned.iter().map(|part| ("unsigned", part.clone()))).collect()
}

fn tell_verdict(verification: &Verification) -> AccountLine {
    let (mood, label, text) = match (verification.verdict, &verification.run) {
        (Verdict::Verified, Some(run)) if run.pinned => tell_verified(run),
        (Verdict::Verified, _) => {
            (Mood::Careful, "INTACT", "nothing was changed after signing, but anyone could have signed it.".into())
        }
        (Verdict::Unpinned, _) => (Mood::Careful, "UNPINNED", "intact, but anyone could have signed it.".into()),
        (Verdict::NotPassed, run) => {
            let text = format!("the evidence is {}, and says that the run did not pass.", standing(run));
            (Mood::Careful, "NOT PASSED", text)
        }
        (Verdict::Unsupported, _) => (Mood::Bad, "UNSUPPORTED", "this release cannot judge it.".into()),
        (Verdict::Rejected, _) => (Mood::Bad, "REJECTED", tell_rejection(verification)),
    };
    AccountLine { mood, label, text }
}

fn tell_verified(run: &VerifiedRun) -> (Mood, &'static str, String) {
    if run.format != EvidenceFormat::Paraph {
        let text = "the holder of that key wrote this with Bernstein, apart from what is listed as unsigned.\n\
                    It does not prove that the run passed, or that any gate saw its result.";
        return (Mood::Good, "AUTHENTIC", text.into());
    }
    let signer = if run.attested_by.is_some() { "that identity" } else { "the holder of that key" };
    let (mood, limit) = if run.claims.checked {
        (Mood::Good, "It does not prove that the code is right, or that no other run took place.")
    } else {
        (Mood::Careful, "No gate judged that tree, so it proves nothing about the code.")
    };
    (mood, "VERIFIED", format!("{signer} vouches that this ran, on this tree, with this result.\n{limit}"))
}

/// Intact evidence is authentic only if something that the reader gave pins its signer.
fn standing(run: &Option<VerifiedRun>) -> &'static str {
    if run.as_ref().is_some_and(|run| run.pinned) { "authentic" } else { "intact" }
}

fn tell_rejection(verification: &Verification) -> String {
    let failed_check = verification.checks.last().map_or("", |check| check.name);
    let but = match (verification.cause, failed_check) {
        (None | Some(RejectionCause::Damaged), _) => {
            return "the evidence is damaged: believe nothing that it says.".into();
        }
        (Some(RejectionCause::OtherSigner), "identity") => {
            "nothing shows that the given identity signed it.\nAnyone could have made it."
        }
        (Some(RejectionCause::OtherSigner), _) => "signed by a key that you did not give.\nAnyone could have made it.",
        (Some(RejectionCause::OtherTree), _) => "about another tree, as after a merge onto a branch that has moved.",
        (_, "commit") => "it vouches for no tree.",
        (_, "repository") => "it does not say that the run took place in that repository.",
        (_, "policy") => "the run did not have that policy.",
        (_, "waivers") if verification.intact_run.is_some() => "a person waived a rule in this run.",
        _ => "it does not show all that you demanded.",
    };
    format!("the evidence is {}, but {but}", standing(&verification.intact_run))
}
