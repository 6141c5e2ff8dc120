//! A run in GitHub's Markdown, for job summaries, checks, comments and pull requests.

mod escape;

use escape::plain;
pub use escape::{code, cut, fenced};

use super::text::{self, count, headline, shell_word};
use crate::base::help_line;
use crate::event::{Finding, GateResult, NodeRecord, NodeStatus, RunState, RunStatus, TreeId, Usage};
use crate::plan::{Digest, Plan};

/// GitHub does not draw much larger graphs, and nobody could read them.
const MOST_DRAWN: (usize, usize) = (60, 200);
const MOST_ROWS: usize = 50;
const MOST_FINDINGS: usize = 10;

/// Who signed a run's receipt, and where it is.
pub struct Provenance {
    pub receipt: Digest,
    /// The key's fingerprint.
    pub signer: String,
    pub one_time_key: bool,
    /// The artifact's name and URL.
    pub artifact: Option<(String, String)>,
    /// The command that puts the evidence in the directory `evidence`.
    pub download: Option<String>,
    pub run_url: String,
}

/// `notes` are Markdown already. What can grow comes last, so that a cut never takes the receipt.
pub fn report(heading: &str, notes: &[String], state: &RunState, provenance: &Provenance) -> String {
    let run = &state.run;
    let time = text::duration(state.updated.duration_since(state.started).as_secs_f64());
    let mut blocks = vec![
        format!("### {}", plain(heading)),
        format!(
            "[Run {}]({}) of {} from {}: **{}** in {time}, {}. Cost: {}.",
            plain(&run.run_id),
            provenance.run_url,
            code(&run.plan.name),
            code(run.start.commit.short()),
            state.status,
            text::tally(state),
            plain(&text::cost(whole_usage(state))).replace(r"\$", "$"),
        ),
    ];
    blocks.extend(run.plan.goal.iter().map(|goal| format!("Goal: {}", plain(&headline(goal, 300)))));
    blocks.extend_from_slice(notes);
    blocks.extend([gates(state), receipt(state, provenance)]);
    if !state.nodes.is_empty() {
        blocks.push("#### Nodes".to_owned());
        blocks.extend(graph(&run.plan, |id| state.node(id).map(|node| node.status)));
        blocks.push(nodes(state));
    }
    blocks.extend(state.nodes.iter().filter_map(explanation).take(MOST_FINDINGS));
    if !state.warnings.is_empty() {
        blocks.push(format!("#### Warnings\n\n{}", bullets(&state.warnings, MOST_FINDINGS, |warning| plain(warning))));
    }
    blocks.join("\n\n") + "\n"
}

/// What this run and those that it resumes have spent.
pub fn whole_usage(state: &RunState) -> Usage {
    state.run.resumes.iter().map(|earlier| earlier.usage).sum::<Usage>() + state.usage()
}

pub fn gate(gate: &GateResult, tree: &TreeId) -> String {
    let verdict = format!("**{}** on the tree {}: {}", text::gate_word(gate), code(tree.short()), plain(&gate.proof));
    let beyond = (gate.more_findings > 0).then(|| format!("{} more are in the gate's reports.", gate.more_findings));
    let blocks = [verdict, bullets(&gate.findings, MOST_ROWS, finding)].into_iter().chain(beyond);
    blocks.collect::<Vec<_>>().join("\n\n")
}

pub fn plan(plan: &Plan, shards: &[String]) -> String {
    let (nodes, shards) = (count(plan.nodes.len(), "node"), count(shards.len(), "shard"));
    format!(
        "### paraph: {} has {nodes} in {shards}\n\n{}\n",
        code(&plan.name),
        graph(plan, |_| None).unwrap_or_default()
    )
}

fn gates(state: &RunState) -> String {
    let run = &state.run;
    if run.gates.is_empty() {
        return format!("**Note:** {}.", text::why_unchecked(run));
    }
    let mut columns = vec![(format!("On {}", code(run.start.commit.short())), &run.start.tree)];
    columns.extend(
        state.landed.iter().map(|landed| (format!("On the result, {}", code(landed.commit.short())), &landed.tree)),
    );
    let cell = |name: &str, tree| {
        let gate = state.round_on(tree).and_then(|round| round.gates.iter().find(|gate| gate.gate == name));
        gate.map_or("not run".to_owned(), |gate| {
            let mark = if gate.lets_through() { "✅" } else { "❌" };
            format!("{mark} {}: {}", text::gate_word(gate), plain(&headline(&gate.proof, 300)))
        })
    };
    let headings: Vec<&str> = ["Gate"].into_iter().chain(columns.iter().map(|(heading, _)| heading.as_str())).collect();
    let row =
        |name: &String| [code(name)].into_iter().chain(columns.iter().map(|(_, tree)| cell(name, tree))).collect();
    table(&headings, run.gates.iter().map(row))
}

fn receipt(state: &RunState, provenance: &Provenance) -> String {
    let run = &state.run;
    let mut verify = String::from("paraph verify evidence");
    verify += if provenance.one_time_key { " --integrity-only" } else { " --public-key paraph.pub.pem" };
    verify.extend(run.identity.repository.iter().map(|repository| format!(" --repository {}", shell_word(repository))));
    if state.status != RunStatus::Passed {
        verify += " --allow-failed";
    } else if !run.gates.is_empty() {
        verify += &format!(" --commit {}", state.landed.as_ref().map_or(&run.start.commit, |landed| &landed.commit));
    }
    let key = match (provenance.one_time_key, run.identity.stage.as_deref()) {
        (true, _) => "a one-time key, which shows integrity but names nobody; set the input `signing-key`",
        (false, Some("recheck")) => "in a job that ran no agent",
        (false, _) => "in the job that ran the agents and gates, with only the sandbox between them and the key",
    };
    let mut lines = vec![
        format!("Digest: `sha256:{}`", provenance.receipt),
        format!("Signed by {}, {key}", code(&provenance.signer)),
        format!("Sandbox: {}", plain(&run.isolation.backend)),
        provenance
            .artifact
            .as_ref()
            .map_or("Evidence: not uploaded; the output `evidence` has its path".to_owned(), |(name, url)| {
                format!("Evidence: [{}]({url})", plain(name))
            }),
    ];
    lines.extend(state.approvals.iter().map(|approval| {
        format!(
            "{} approved by {} on the tree {}",
            code(&approval.node),
            plain(&approval.by),
            code(approval.tree.short())
        )
    }));
    let commands: Vec<String> = provenance.download.iter().cloned().chain([verify]).collect();
    format!("#### Receipt\n\n{}\n\n{}", bullets(&lines, MOST_ROWS, String::clone), fenced(&commands.join("\n")))
}

fn graph(plan: &Plan, status: impl Fn(&str) -> Option<NodeStatus>) -> Option<String> {
    let edges: usize = plan.nodes.iter().map(|node| node.depends_on.len()).sum();
    if plan.nodes.is_empty() || plan.nodes.len() > MOST_DRAWN.0 || edges > MOST_DRAWN.1 {
        return None;
    }
    let (graph, mut text) = (plan.graph(), String::from("```mermaid\nflowchart LR\n"));
    for (index, node) in plan.nodes.iter().enumerate() {
        // An id such as `end` is a keyword, so it is only ever a label.
        let label: String =
            node.id.chars().filter(|letter| letter.is_alphanumeric() || "-_.".contains(*letter)).collect();
        text += &format!(
            "  n{index}[\"{}\"]\n",
            status(&node.id).map_or(label.clone(), |status| format!("{} {label}", mark(status)))
        );
        text.extend(graph.dependencies[index].iter().map(|need| format!("  n{need} --> n{index}\n")));
    }
    Some(text + "```")
}

fn nodes(state: &RunState) -> String {
    let mut listed: Vec<&NodeRecord> = state.nodes.iter().collect();
    if listed.len() > MOST_ROWS {
        listed.sort_by_key(|node| (node.failure.is_none(), node.status == NodeStatus::Succeeded));
    }
    let row = |node: &&NodeRecord| {
        let note = match (&node.failure, node.inherited()) {
            (Some(failure), _) => format!("{}: {}", failure.reason, plain(&headline(&failure.message, 200))),
            (None, Some(run)) => format!("inherited from run {}", plain(run)),
            (None, None) => String::new(),
        };
        let time = node.seconds().map(text::duration).unwrap_or_default();
        vec![code(&node.id), format!("{} {}", mark(node.status), node.status), node.attempts().to_string(), time, note]
    };
    let more = listed.len().checked_sub(MOST_ROWS + 1).map(|more| format!("\n\nAnd {} more.", more + 1));
    table(&["Node", "Status", "Attempts", "Time", "Note"], listed.iter().take(MOST_ROWS).map(row))
        + &more.unwrap_or_default()
}

fn explanation(node: &NodeRecord) -> Option<String> {
    let failure = node.failure.as_ref()?;
    let detail = failure.detail.trim();
    let mut body = match (failure.findings.is_empty(), detail.is_empty()) {
        (false, _) => bullets(&failure.findings, MOST_FINDINGS, finding),
        (true, false) => fenced(&detail[detail.ceil_char_boundary(detail.len().saturating_sub(1500))..]),
        (true, true) => String::new(),
    };
    if let Some(hint) = &failure.hint {
        body += &format!("\n\n{}", plain(&help_line(hint)));
    }
    (!body.is_empty()).then(|| format!("**Why {} failed**\n\n{}", code(&node.id), body.trim_start()))
}

fn finding(finding: &Finding) -> String {
    plain(&headline(&finding.to_string(), 300))
}

fn mark(status: NodeStatus) -> &'static str {
    match status {
        NodeStatus::Succeeded => "✅",
        NodeStatus::Failed => "❌",
        NodeStatus::Blocked | NodeStatus::Cancelled => "🚫",
        NodeStatus::Skipped => "➖",
        NodeStatus::Waiting | NodeStatus::Pending | NodeStatus::Running => "⏳",
    }
}

fn bullets<T>(items: &[T], most: usize, describe: impl Fn(&T) -> String) -> String {
    let mut lines: Vec<String> = items.iter().take(most).map(|item| format!("- {}", describe(item))).collect();
    lines.extend((items.len() > most).then(|| format!("- and {} more", items.len() - most)));
    lines.join("\n")
}

fn table(headings: &[&str], rows: impl Iterator<Item = Vec<String>>) -> String {
    let top = format!("| {} |\n|{}", headings.join(" | "), "---|".repeat(headings.len()));
    rows.fold(top, |text, row| format!("{text}\n| {} |", row.join(" | ")))
}
