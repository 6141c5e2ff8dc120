//! The blocks about gates: a table of what each proved, and why one failed.

use super::{LINE_CHARACTERS, MOST_DETAILS, MOST_ROWS, code, findings_and_output, message, plain, table};
use crate::base::help_line;
use crate::event::{GateResult, RunState, TreeId};
use crate::evidence::Blobs;
use crate::process::without_colour;
use crate::report::text::{self, headline};

/// Writes the summary of the check that stands for one gate.
pub fn gate(gate: &GateResult, tree: &TreeId, blobs: &Blobs) -> String {
    let verdict = format!("**{}** on the tree {}: {}", text::gate_word(gate), code(tree.short()), plain(&gate.proof));
    let mut blocks = vec![verdict, details_of(gate, MOST_ROWS, blobs)];
    if gate.more_findings > 0 {
        blocks.push(format!("{} more are in the gate's reports.", gate.more_findings));
    }
    blocks.extend(gate.hint.iter().map(|hint| message(&help_line(hint))));
    blocks.join("\n\n")
}

/// Says why a gate refused a tree, if it left more to say than its cell in the table does.
pub fn explanation(gate: &GateResult, blobs: &Blobs) -> Option<String> {
    let details = details_of(gate, MOST_DETAILS, blobs);
    (!gate.lets_through() && !details.is_empty())
        .then(|| format!("**Why the gate {} failed**\n\n{details}", code(&gate.gate)))
}

/// Lists a gate's findings. A gate that failed for a reason that they do not give also shows the end of its output.
fn details_of(gate: &GateResult, most: usize, blobs: &Blobs) -> String {
    let log = gate.logs.last().filter(|_| !gate.lets_through());
    let output = log.and_then(|log| blobs.get(log).ok()).unwrap_or_default();
    findings_and_output(&gate.findings, most, &without_colour(&String::from_utf8_lossy(&output))).join("\n\n")
}

/// Makes a table of what each gate said of the start and, if anything landed, of the result.
pub fn proofs(state: &RunState) -> String {
    let run = &state.run;
    if run.gates.is_empty() {
        return format!("**Note:** {}.", text::why_unchecked(run));
    }
    let start = code(run.start.commit.short());
    let (headings, trees) = match &state.landed {
        Some(landed) => (vec![format!("Before, on {start}"), "After".to_owned()], vec![&run.start.tree, &landed.tree]),
        None if run.plan.can_change() => (vec![format!("Before any change, on {start}")], vec![&run.start.tree]),
        None => (vec![format!("On {start}")], vec![&run.start.tree]),
    };
    let mut rows = Vec::new();
    for name in &run.gates {
        let mut row = vec![code(name)];
        row.extend(trees.iter().map(|tree| cell(state, name, tree)));
        rows.push(row);
    }
    table(&[vec!["Gate".to_owned()], headings].concat(), rows)
}

fn cell(state: &RunState, name: &str, tree: &TreeId) -> String {
    let found = state.round_on(tree).and_then(|round| round.gates.iter().find(|gate| gate.gate == name));
    let Some(gate) = found else { return "not run".to_owned() };
    let mark = if gate.lets_through() { "✅" } else { "❌" };
    let mut cell = format!("{mark} {}: {}", text::gate_word(gate), plain(&headline(&gate.proof, LINE_CHARACTERS)));
    if let Some(hint) = &gate.hint {
        cell += &format!("<br>{}", message(&headline(&help_line(hint), LINE_CHARACTERS)));
    }
    cell
}
