//! Asks a second model whether a change may land, and which of several is best.

use std::fs;
use std::sync::LazyLock;
use std::time::Duration;

use anyhow::Result;
use regex::Regex;

use super::Engine;
use super::assignment::Assignment;
use super::attempt::Accepted;
use crate::agent::{AgentReply, AgentRequest, prompt};
use crate::base::last_bytes;
use crate::event::{Attempt, Caller, Failure, Finding, Level, Note, Purpose, Reason, Recorder, Review, TreeId};
use crate::gate::Locator;
use crate::plan::{Escalation, Node, NodeId, Role};
use crate::workspace::Stop;

const MOST_FINDINGS: usize = 50;
/// How much of the end of a review goes to the author's next attempt.
const QUOTED_BYTES: usize = 8000;

/// A point on several lines, as in `cart.py:3-5: text`, goes on the first of them.
static LINE_RANGE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?m)^(\S+:\d+)[-–]\d+:").expect("this is a valid pattern"));

/// What a reviewer is asked, and what it is given to look at.
struct Question<'a> {
    caller: Caller,
    prompt: String,
    tree: &'a TreeId,
    patch: &'a str,
}

impl Engine<'_> {
    /// Refuses a change that the policy's reviewer does not approve.
    pub(super) fn check_review(&self, assignment: &Assignment, tree: &TreeId) -> Result<(), Stop> {
        let Some(reviewer) = &self.tools.policy.review else { return Ok(()) };
        let answer = match self.carried_review(&assignment.node.id, tree)? {
            Some(answer) => answer,
            None => self.ask_for_review(reviewer, assignment, tree)?,
        };
        let approved = prompt::approves(&answer);
        let findings = self.findings_in(&answer, tree, if approved { Level::Notice } else { Level::Failure })?;
        self.journal.record(Note::Reviewed(Review {
            node: assignment.node.id.clone(),
            tree: tree.clone(),
            approved,
            comments: self.journal.keep(answer.as_bytes())?,
            findings: findings.clone(),
        }))?;
        if approved {
            return Ok(());
        }
        let ending = last_bytes(&answer, QUOTED_BYTES).trim();
        let failure = Failure::new(Reason::Review, "the reviewer did not approve").with_detail(ending.to_owned());
        Err(Failure { findings, ..failure }.into())
    }

    /// Finds what a reviewer said of exactly this change in an earlier run.
    fn carried_review(&self, id: &NodeId, tree: &TreeId) -> Result<Option<String>> {
        let found = self.run.carried.reviews.iter().rfind(|review| review.node == *id && review.tree == *tree);
        let Some(review) = found else { return Ok(None) };
        Ok(Some(String::from_utf8_lossy(&self.journal.blobs.get(&review.comments)?).into_owned()))
    }

    fn ask_for_review(&self, reviewer: &Role, assignment: &Assignment, tree: &TreeId) -> Result<String, Stop> {
        if self.run.no_agents {
            let message = "no earlier run reviewed this change, and agents may not run here";
            return Err(Failure::new(Reason::Review, message).into());
        }
        let patch = self.readable_patch(&assignment.attempt.input, tree)?;
        let question = Question {
            caller: assignment.caller(Purpose::Review),
            prompt: prompt::review(self.tools.policy, assignment.node, &self.request.context, &patch),
            tree,
            patch: &patch,
        };
        let reply = self.ask_reviewer(reviewer, assignment.node, assignment.attempt, question)?;
        let Some(failure) = reply.failure else { return Ok(reply.answer) };
        let reason = if failure.reason.is_worth_retrying() { Reason::Review } else { failure.reason };
        Err(Failure { reason, message: format!("the reviewer gave no verdict: {}", failure.message), ..failure }.into())
    }

    /// Reads the comments of the form `path:line: text` in a review.
    pub(super) fn findings_in(&self, answer: &str, tree: &TreeId, level: Level) -> Result<Vec<Finding>> {
        let store = self.tools.store;
        let locator = Locator::new(store.files(tree)?, &store.checkout.root, &self.run.directory);
        let comments: Vec<&str> = answer.lines().map(without_list_marker).collect();
        let comments = comments.join("\n").replace('`', "").replace("**", "");
        let placed = locator.diagnostics(&LINE_RANGE.replace_all(&comments, "$1:")).into_iter().take(MOST_FINDINGS);
        Ok(placed.map(|finding| Finding { level, title: Some("review".to_owned()), ..finding }).collect())
    }

    /// Chooses among the accepted candidates. The reviewer does if they differ; otherwise the lowest number wins.
    pub(super) fn pick(&self, node: &Node, attempt: &Attempt, accepted: &[Accepted]) -> Result<Option<Accepted>> {
        let Some(lowest) = accepted.first() else { return Ok(None) };
        let differ = accepted.iter().any(|other| other.tree != lowest.tree);
        let Some(reviewer) = self.tools.policy.review.as_ref().filter(|_| differ && !self.run.no_agents) else {
            return Ok(Some(lowest.clone()));
        };
        let mut patches = Vec::new();
        for Accepted { candidate, tree } in accepted {
            patches.push((*candidate, self.readable_patch(&attempt.input, tree.as_ref().unwrap_or(&attempt.input))?));
        }
        let question = Question {
            caller: Caller {
                purpose: Purpose::Review,
                node: Some(node.id.clone()),
                attempt: attempt.attempt,
                candidate: None,
            },
            prompt: prompt::pick(self.tools.policy, node, &self.request.context, &patches),
            tree: &attempt.input,
            patch: "",
        };
        let picked = prompt::picked(&self.ask_reviewer(reviewer, node, attempt, question)?.answer);
        Ok(Some(accepted.iter().find(|choice| Some(choice.candidate) == picked).unwrap_or(lowest).clone()))
    }

    fn readable_patch(&self, from: &TreeId, to: &TreeId) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.tools.store.patch(from, to, false)?).into_owned())
    }

    fn ask_reviewer(&self, reviewer: &Role, node: &Node, attempt: &Attempt, question: Question) -> Result<AgentReply> {
        let worktree = self.worktrees.pool.checked_out(question.tree)?;
        let mut settings = worktree.child_settings();
        let patch_file = settings.temp.join("change.patch");
        fs::write(&patch_file, question.patch)?;
        settings.set("PARAPH_PATCH", patch_file.display());
        settings.set("PARAPH_NODE", &node.id);
        settings.set("PARAPH_ATTEMPT", attempt.attempt);
        let escalation = Escalation::of_role(Some(reviewer), self.tools.policy);
        self.agents.call(AgentRequest {
            caller: question.caller,
            role: Some(reviewer),
            tree: question.tree,
            changing: None,
            choice: escalation.at(attempt.attempt),
            prompt: question.prompt,
            settings,
            timeout: Duration::from_secs(node.timeout_seconds.into()),
        })
    }
}

/// Takes the bullet or the number off an item of a Markdown list.
fn without_list_marker(line: &str) -> &str {
    let line = line.trim_start_matches(['-', '*', ' ']);
    match line.split_once(". ") {
        Some((number, item)) if number.parse::<u32>().is_ok() => item,
        _ => line,
    }
}
