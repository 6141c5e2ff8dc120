//! The sentences that the table and the page share.

use indexmap::{IndexMap, IndexSet};

use super::commits::{AuditedCommit, CommitAgent, CommitStatus, LinkedReceipt};
use super::links::LinkKind;
use super::{AuditReport, LedgerSummary};
use crate::base::count;
use crate::event::Purpose;
use crate::report::text::{self, headline};

/// One-line texts from a receipt or a commit are cut to this many characters.
pub const MOST_CHARACTERS: usize = 160;
/// At most this many reasons are given for entries that do not count.
const MOST_REASONS: usize = 10;

/// Counts the commits by status, such as "3 gated, 1 missing".
pub fn tally(report: &AuditReport) -> String {
    Vec::from_iter(report.counts.iter().map(|(status, number)| format!("{number} {status}"))).join(", ")
}

/// Says what each status that kept the audit from passing means, and what to do about it.
pub fn advice(report: &AuditReport) -> Vec<(CommitStatus, &'static str)> {
    let refused = |status| report.commits.iter().any(|commit| commit.status == status && !commit.accepted);
    let advice = [
        (
            CommitStatus::OtherPolicy,
            "the tree passed, but not under the policy that its parent holds, or it was not compared with an earlier \
             commit as that policy needs. `--allow-other-policy` accepts that.",
        ),
        (
            CommitStatus::Carried,
            "a passed result was merged onto a base that had moved, and no gate ran on this tree. \
             `--allow-carried` accepts that; if the result had another policy, `--allow-other-policy` is needed too.",
        ),
        (
            CommitStatus::Missing,
            "no receipt that counts vouches for the tree. To gate it now, check the commit out, and use \
             `paraph run --base HEAD~ --policy-ref HEAD~` and `paraph record` with one of the given keys.",
        ),
    ];
    advice.into_iter().filter(|(status, _)| refused(*status)).collect()
}

pub fn ledger_line(ledger: &LedgerSummary) -> String {
    let entries = if ledger.entries == 1 { "1 entry".to_owned() } else { format!("{} entries", ledger.entries) };
    let key = if ledger.pinned { "the given key" } else { "the unpinned key" };
    let witnessed = ledger.witnessed.map(|seen| format!("; {seen} cosigned")).unwrap_or_default();
    format!("{entries}, under a checkpoint by {key} {}{witnessed}", ledger.signer)
}

/// Gives a label and a text for each retired key, and for each reason why entries do not count.
pub fn ledger_notes(ledger: &LedgerSummary) -> Vec<(&'static str, String)> {
    let mut by_reason = IndexMap::<&str, Vec<usize>>::new();
    for uncounted in ledger.uncounted {
        by_reason.entry(&uncounted.reason).or_default().push(uncounted.entry);
    }
    let mut notes =
        Vec::from_iter(ledger.retired.iter().map(|(key, entry)| ("retired", format!("{key}, by entry {entry}"))));
    for (reason, entries) in by_reason.iter().take(MOST_REASONS) {
        let more = if entries.len() > 1 { format!(" and {} more", entries.len() - 1) } else { String::new() };
        notes.push(("not counted", format!("entry {}{more}: {reason}", entries[0])));
    }
    if by_reason.len() > MOST_REASONS {
        notes.push(("not counted", format!("{} in all, which --json lists", ledger.uncounted.len())));
    }
    notes
}

/// Names each agent and command that made the commit, and its author in git unless they made all of it.
pub fn writers(commit: &AuditedCommit) -> Vec<String> {
    let mut writers: Vec<String> = commit.agents.iter().map(agent).collect();
    let nodes: IndexSet<_> = commit.receipts.iter().flat_map(|receipt| receipt.nodes).collect();
    let commands = nodes
        .into_iter()
        .filter(|node| !commit.agents.iter().any(|agent| agent.node == Some(node) && agent.purpose == Purpose::Work));
    writers.extend(commands.map(|node| format!("the command of {node}")));
    let explains_it_all =
        |found: &LinkedReceipt| found.link != LinkKind::PullRequest && !found.nodes.is_empty() && !found.earlier_work;
    if !commit.receipts.iter().any(explains_it_all) {
        writers.push(format!("{}, says git", headline(commit.author, MOST_CHARACTERS)));
    }
    writers
}

fn agent(agent: &CommitAgent) -> String {
    let model = agent.model.map(|model| format!(" with {model}")).unwrap_or_default();
    let task = match (agent.purpose, agent.node) {
        (Purpose::Review, Some(node)) => format!("review of {node}"),
        (_, Some(node)) => node.to_string(),
        (_, None) => "planning".to_owned(),
    };
    let when = if agent.link == LinkKind::PullRequest { ", earlier in the pull request" } else { "" };
    format!("{}{model} ({task}{when}), cost {}", agent.program, text::money(agent.spent.usage))
}

/// Says who asked for the commit's change, who approved it and who waived a rule for it.
pub fn people(commit: &AuditedCommit) -> Vec<String> {
    let mut lines = IndexSet::new();
    for receipt in commit.receipts.iter().filter(|receipt| !receipt.nodes.is_empty()) {
        let thread = receipt.pull_request.or(receipt.issue).map(|number| format!(" on #{number}")).unwrap_or_default();
        lines.extend(receipt.asked_by.map(|person| format!("{person} asked{thread}")));
        lines.extend(receipt.approvals.iter().map(|approval| format!("{} approved {}", approval.by, approval.node)));
        lines.extend(receipt.waivers.iter().copied().map(text::waiver));
    }
    lines.into_iter().collect()
}

/// Says what the gates proved, by the receipt that is closest to the commit's own tree.
pub fn proofs(commit: &AuditedCommit) -> Vec<String> {
    let closeness = |receipt: &&LinkedReceipt| {
        (receipt.link == LinkKind::Tree && receipt.own_policy, receipt.link == LinkKind::Tree)
    };
    let vouching = commit.receipts.iter().filter(|receipt| receipt.link != LinkKind::PullRequest);
    let Some(receipt) = vouching.max_by_key(closeness) else { return Vec::new() };
    let place = match receipt.link {
        LinkKind::Inner => ", on a later commit",
        LinkKind::Merged => ", before the merge",
        LinkKind::Tree | LinkKind::PullRequest => "",
    };
    let policy = if receipt.own_policy { "" } else { ", under another policy" };
    let gates = receipt.gates.iter().map(|gate| format!("{}: {}", gate.gate, headline(&gate.proof, MOST_CHARACTERS)));
    let run = format!("run {} passed {}{place}{policy}", receipt.run_id, count(receipt.gates.len(), "gate"));
    std::iter::once(run).chain(gates).collect()
}
