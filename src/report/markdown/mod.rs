//! A run in GitHub's Markdown, for job summaries, checks, comments and pull requests.

mod escape;
mod nodes;
mod receipt;

use escape::plain;
pub use escape::{code, cut, fenced};
pub use receipt::Provenance;

use super::text::{self, headline};
use crate::base::{count, help_line};
use crate::event::{Finding, GateResult, RunState, TreeId, Usage};
use crate::plan::Plan;

/// The most rows of a table, and the most items of a list that is a block's main content.
const MOST_ROWS: usize = 50;
/// The most warnings, the most failures that are explained, and the most findings of each of those.
const MOST_DETAILS: usize = 10;
/// A goal, a gate's proof and a finding are each cut to this length.
const LINE_CHARACTERS: usize = 400;

/// Writes a whole run. `notes` are Markdown already.
///
/// The blocks that can grow come last, so that [`cut`] never takes the receipt away.
pub fn report(heading: &str, notes: &[String], state: &RunState, provenance: &Provenance) -> String {
    let mut blocks = vec![format!("### {}", plain(heading))];
    let changed = text::changed_expectations(state);
    if !changed.is_empty() {
        blocks.push(format!("⚠️ **{}.** Check that each is meant to change.", text::changed_expectations_title(state)));
        blocks.push(bullets(&changed, MOST_DETAILS, |changed| finding(changed)));
    }
    blocks.extend(state.waivers.iter().map(|waiver| format!("⚠️ {}.", plain(&text::waiver(waiver)))));
    blocks.push(summary(state, provenance));
    if let Some(goal) = &state.run.plan.goal {
        blocks.push(format!("Goal: {}", plain(&headline(goal, LINE_CHARACTERS))));
    }
    blocks.extend_from_slice(notes);
    blocks.extend(how_to_waive(state));
    blocks.push(gates(state));
    blocks.push(receipt::render(state, provenance));
    if !state.nodes.is_empty() {
        blocks.push("#### Nodes".to_owned());
        if let Some(graph) = nodes::graph(&state.run.plan, Some(state)) {
            blocks.push(graph);
        }
        blocks.push(nodes::statuses(state));
    }
    blocks.extend(state.nodes.iter().filter_map(nodes::explanation).take(MOST_DETAILS));
    if !state.warnings.is_empty() {
        blocks.push("#### Warnings".to_owned());
        blocks.push(bullets(&state.warnings, MOST_DETAILS, |warning| plain(warning)));
    }
    blocks.join("\n\n") + "\n"
}

/// Sums what this run and the runs that it resumes have spent.
pub fn whole_usage(state: &RunState) -> Usage {
    state.run.resumes.iter().map(|earlier| earlier.usage).sum::<Usage>() + state.usage()
}

/// Writes the summary of the check that stands for one gate.
pub fn gate(gate: &GateResult, tree: &TreeId) -> String {
    let verdict = format!("**{}** on the tree {}: {}", text::gate_word(gate), code(tree.short()), plain(&gate.proof));
    let mut blocks = vec![verdict, bullets(&gate.findings, MOST_ROWS, finding)];
    if gate.more_findings > 0 {
        blocks.push(format!("{} more are in the gate's reports.", gate.more_findings));
    }
    blocks.extend(gate.hint.iter().map(|hint| plain(&help_line(hint))));
    blocks.join("\n\n")
}

/// Writes the summary of a job that only deals a plan out to shards.
pub fn plan(plan: &Plan, shards: &[String]) -> String {
    format!(
        "### paraph: {} has {} in {}\n\n{}\n",
        code(&plan.name),
        count(plan.nodes.len(), "node"),
        count(shards.len(), "shard"),
        nodes::graph(plan, None).unwrap_or_default()
    )
}

fn summary(state: &RunState, provenance: &Provenance) -> String {
    let run = &state.run;
    format!(
        "[Run {}]({}) of {} from {}{}: **{}** in {}, {}. Cost: {}.",
        plain(&run.run_id),
        provenance.run_url,
        code(&run.plan.name),
        code(run.start.commit.short()),
        text::uncommitted(run),
        state.status,
        text::duration(state.seconds()),
        text::tally(state),
        text::cost(whole_usage(state)),
    )
}

/// Gives the comments with which a person could take the refused patches, if there are any.
fn how_to_waive(state: &RunState) -> Option<String> {
    let waive = |(node, patch)| format!("/paraph waive {node} {}", text::short_digest(patch));
    let comments: Vec<String> = state.waivable().take(MOST_DETAILS).map(waive).collect();
    let advice = "To take a refused patch as it is, without calling its agent again, someone with write permission can \
        comment this, if a workflow runs paraph on `issue_comment`. The patch is in the evidence, as the file in `blobs` whose name starts with those digits.";
    (!comments.is_empty()).then(|| format!("{advice}\n\n{}", fenced(&comments.join("\n"))))
}

/// Makes a table of what each gate said of the start and, if anything landed, of the result.
fn gates(state: &RunState) -> String {
    let run = &state.run;
    if run.gates.is_empty() {
        return format!("**Note:** {}.", text::why_unchecked(run));
    }
    let mut headings = vec!["Gate".to_owned(), format!("On {}", code(run.start.commit.short()))];
    let mut trees = vec![&run.start.tree];
    if let Some(landed) = &state.landed {
        headings.push(format!("On the result, {}", code(landed.commit.short())));
        trees.push(&landed.tree);
    }
    let mut rows = Vec::new();
    for name in &run.gates {
        let mut row = vec![code(name)];
        row.extend(trees.iter().map(|tree| gate_cell(state, name, tree)));
        rows.push(row);
    }
    table(&headings, rows)
}

fn gate_cell(state: &RunState, name: &str, tree: &TreeId) -> String {
    let found = state.round_on(tree).and_then(|round| round.gates.iter().find(|gate| gate.gate == name));
    let Some(gate) = found else { return "not run".to_owned() };
    let mark = if gate.lets_through() { "✅" } else { "❌" };
    let mut cell = format!("{mark} {}: {}", text::gate_word(gate), plain(&headline(&gate.proof, LINE_CHARACTERS)));
    if let Some(hint) = &gate.hint {
        cell += &format!("<br>{}", plain(&headline(&help_line(hint), LINE_CHARACTERS)));
    }
    cell
}

fn finding(finding: &Finding) -> String {
    plain(&headline(&finding.to_string(), LINE_CHARACTERS))
}

/// Lists the first `most` items, and says how many more there are. `describe` gives Markdown.
fn bullets<T>(items: &[T], most: usize, describe: impl Fn(&T) -> String) -> String {
    let mut lines: Vec<String> = items.iter().take(most).map(|item| format!("- {}", describe(item))).collect();
    if items.len() > most {
        lines.push(format!("- and {} more", items.len() - most));
    }
    lines.join("\n")
}

/// Makes a table of cells that are Markdown already.
fn table(headings: &[String], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let mut table = format!("| {} |\n|{}", headings.join(" | "), "---|".repeat(headings.len()));
    for row in rows {
        table += &format!("\n| {} |", row.join(" | "));
    }
    table
}
