//! A run in GitHub's Markdown, for job summaries, checks, comments and pull requests.

mod escape;
mod gates;
mod nodes;
mod prose;
mod receipt;
mod run;

use escape::message;
pub use escape::{code, cut, fenced, plain};
pub use gates::gate;
pub use nodes::progress;
use prose::quote;
pub use receipt::Provenance;
pub use run::{FOLD, ShownRun};

use super::output::is_explained_by;
use super::text::headline;
use crate::base::count;
use crate::event::Finding;
use crate::plan::Plan;
use crate::process::end_with_first_error;

/// The limit of a check's summary, a comment and the text of a pull request. GitHub's description says characters, but
/// its server counts bytes.
pub const BODY_BYTES: usize = 65_535;
/// The most rows of a table, and the most items of a list that is a block's main content.
const MOST_ROWS: usize = 50;
/// The most warnings, the most failures that are explained, and the most findings of each of those.
const MOST_DETAILS: usize = 10;
/// A goal, a gate's proof and a finding are each cut to this length.
const LINE_CHARACTERS: usize = 400;
/// How much of the end of a failed command's output is shown.
const OUTPUT_BYTES: usize = 1500;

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

fn finding(finding: &Finding) -> String {
    plain(&headline(&finding.to_string(), LINE_CHARACTERS))
}

/// Makes a block of the first `most` findings, and one of the end of the output if they do not explain the failure.
fn findings_and_output(findings: &[Finding], most: usize, output: &str) -> Vec<String> {
    let mut blocks = Vec::new();
    if !findings.is_empty() {
        blocks.push(bullets(findings, most, finding));
    }
    if !is_explained_by(findings) && !output.trim().is_empty() {
        blocks.push(fenced(&end_with_first_error(output, OUTPUT_BYTES, usize::MAX)));
    }
    blocks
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
