//! Puts the blocks about a run in the order in which a reviewer needs them. Digests and commands come last, folded.

use std::path::Path;

use super::receipt::{self, Provenance};
use super::{
    BODY_BYTES, LINE_CHARACTERS, MOST_DETAILS, bullets, code, fenced, finding, gates, message, nodes, plain, quote,
};
use crate::event::{CommitId, RunState, RunStatus};
use crate::evidence::Blobs;
use crate::report::failed::failed_nodes;
use crate::report::text::{self, headline};
use crate::report::words::{AgentWords, FinalMessage};

/// The folded part of a report starts with this.
pub const FOLD: &str = "<details>";
const LEFT_OUT: &str = "… (some of this report did not fit; the evidence has it all)";
/// This much of GitHub's limit is kept free for a report's last lines, and the hidden ones that a caller puts before it.
const RESERVED_BYTES: usize = 8192;

/// A sealed run, with all that is needed to show it.
pub struct ShownRun<'a> {
    pub state: &'a RunState,
    pub evidence: &'a Path,
    pub provenance: Provenance,
}

impl ShownRun<'_> {
    /// Gives the same run, once its result is this commit on GitHub.
    pub fn delivered_as(&self, commit: &CommitId) -> Self {
        Self { provenance: Provenance { delivered: Some(commit.clone()), ..self.provenance.clone() }, ..*self }
    }

    pub fn blobs(&self) -> Blobs {
        Blobs::at(self.evidence)
    }

    pub fn words(&self) -> AgentWords {
        AgentWords::of(self.state, |digest| self.blobs().get(digest).ok())
    }

    /// Writes the whole run, short enough for a check, a comment or a pull request. The last has a title in
    /// place of a heading. `notes` are Markdown already.
    pub fn report(&self, heading: Option<&str>, notes: &[String]) -> String {
        let state = self.state;
        let words = self.words();
        let mut blocks: Vec<String> = heading.iter().map(|heading| format!("### {}", plain(heading))).collect();
        blocks.extend(cautions(state));
        blocks.extend_from_slice(notes);
        blocks.extend(self.explanations(&words).into_iter().take(MOST_DETAILS));
        blocks.extend(how_to_waive(state));
        blocks.extend(self.what_agents_said(&words, heading.is_none()));

        let mut folded = Vec::new();
        // Whoever asked a question needs no table of gates, unless one of them is red.
        let only_answers = state.landed.is_none() && !words.answers.is_empty() && state.status == RunStatus::Passed;
        if only_answers || state.run.only_planned {
            folded.push(gates::proofs(state));
        } else if state.landed.is_some() {
            blocks.push(format!("#### What the gates proved\n\n{}", gates::proofs(state)));
        } else {
            blocks.push(gates::proofs(state));
        }
        if !state.warnings.is_empty() {
            blocks.push(format!(
                "#### Warnings\n\n{}",
                bullets(&state.warnings, MOST_DETAILS, |warning| message(&headline(warning, LINE_CHARACTERS)))
            ));
        }
        if !state.nodes.is_empty() {
            folded.extend(nodes::graph(&state.run.plan, Some(state)));
            folded.push(nodes::statuses(state));
        }
        let receipt = receipt::render(state, &self.provenance);
        let mut room = BODY_BYTES.saturating_sub(RESERVED_BYTES + receipt.len());
        let blocks = as_many_as_fit(blocks, &mut room);
        let mut ending = vec![self.summary(), format!("{FOLD}<summary>Receipt and details</summary>")];
        ending.extend(as_many_as_fit(folded, &mut room));
        ending.extend([receipt, "</details>".to_owned()]);
        [blocks, ending].concat().join("\n\n") + "\n"
    }

    /// Says why each node failed and, if none of them fails the run, why the gates refused the result.
    fn explanations(&self, words: &AgentWords) -> Vec<String> {
        let state = self.state;
        let failed = failed_nodes(state);
        let of_nodes = failed.iter().filter_map(nodes::explanation);
        if failed.iter().any(|failed| !failed.is_allowed) {
            return of_nodes.collect();
        }
        // An answer must not be pushed down by failures that were there before the question.
        let of_result = state.result_round().filter(|_| words.answers.is_empty());
        of_result
            .iter()
            .flat_map(|round| &round.gates)
            .filter_map(|gate| gates::explanation(gate, &self.blobs()))
            .chain(of_nodes)
            .collect()
    }

    fn what_agents_said(&self, words: &AgentWords, is_pull_request: bool) -> Vec<String> {
        let state = self.state;
        let mut blocks = Vec::new();
        let has_several = words.of_changes.len() + words.answers.len() > 1;
        let is_titled_by_subject = is_pull_request && words.of_changes.len() == 1;
        let said = |message: &FinalMessage| {
            let subject = message.subject.as_deref().filter(|_| !is_titled_by_subject || message.text.is_empty());
            let subject = subject.map(|subject| format!("**{}**", line(subject)));
            let name = has_several.then(|| format!("{}:", code(&message.node)));
            let lead: Vec<String> = name.into_iter().chain(subject).collect();
            let text = if message.text.is_empty() { String::new() } else { quote(&message.text) };
            format!("{}\n\n{text}", lead.join(" ")).trim().to_owned()
        };
        let has_words = |message: &&FinalMessage| message.subject.is_some() || !message.text.is_empty();
        blocks.extend(words.of_changes.iter().filter(has_words).map(said));
        if !blocks.is_empty() {
            let title = if state.status == RunStatus::Passed { "What changed" } else { "The part that passed" };
            blocks.insert(0, format!("#### {title}"));
        }
        if state.landed.is_some() && !words.answers.is_empty() {
            blocks.push("#### What the agents reported".to_owned());
        }
        blocks.extend(words.answers.iter().filter(has_words).map(said));
        blocks
    }

    fn summary(&self) -> String {
        let (state, run) = (self.state, &self.state.run);
        let mut summary = format!("[paraph run {}]({})", plain(&run.run_id), self.provenance.run_url);
        if !run.directory.is_empty() {
            summary += &format!(" in {}", code(&run.directory));
        }
        match &run.plan.goal {
            Some(goal) => summary += &format!(" for “{}”", line(goal)),
            None if run.manifest.is_some() => summary += &format!(" of {}", code(&run.plan.name)),
            None => {}
        }
        summary += &format!(" took {}", text::duration(state.seconds()));
        match (state.all_calls().next(), state.total_usage()) {
            (None, _) => summary + ".",
            (Some(_), usage) if usage.cost_usd().is_some() => summary + &format!(" and cost {}.", text::money(usage)),
            (Some(_), usage) => summary + &format!(". Its cost is {}.", text::money(usage)),
        }
    }
}

/// Names what a reviewer must see before anything else: rewritten tests, and waivers.
fn cautions(state: &RunState) -> Vec<String> {
    let mut blocks = Vec::new();
    let changed = text::changed_expectations(state);
    if !changed.is_empty() {
        blocks.push(format!("⚠️ **{}.** Check that each is meant to change.", text::changed_expectations_title(state)));
        blocks.push(bullets(&changed, MOST_DETAILS, |changed| finding(changed)));
    }
    blocks.extend(state.waivers.iter().map(|waiver| format!("⚠️ {}.", plain(&text::waiver(waiver)))));
    blocks
}

/// Gives the comments with which a person could take the refused patches, if there are any.
fn how_to_waive(state: &RunState) -> Option<String> {
    let waive = |(node, patch)| format!("/paraph waive {node} {}", text::short_digest(patch));
    let comments: Vec<String> = state.waivable().take(MOST_DETAILS).map(waive).collect();
    let advice = "To take a refused patch as it is, without calling its agent again, someone with write permission can \
        comment this, if a workflow runs paraph on `issue_comment`. The patch is in the evidence, as the file in `blobs` \
        whose name starts with those digits.";
    (!comments.is_empty()).then(|| format!("{advice}\n\n{}", fenced(&comments.join("\n"))))
}

fn line(text: &str) -> String {
    plain(&headline(text, LINE_CHARACTERS))
}

/// Leaves out each block for which there is no room. A block is never cut, since that could leave a fence open.
fn as_many_as_fit(mut blocks: Vec<String>, room: &mut usize) -> Vec<String> {
    let wanted = blocks.len();
    blocks.retain(|block| room.checked_sub(block.len() + 2).map(|left| *room = left).is_some());
    if blocks.len() < wanted {
        blocks.push(LEFT_OUT.to_owned());
    }
    blocks
}
