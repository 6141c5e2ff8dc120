//! Asks a second model whether a change may land, and which of several is best.

use std::fs;

use anyhow::Result;

use super::Engine;
use super::work::Assignment;
use crate::agent::{Reply, Request, prompt};
use crate::event::{Attempt, Diff, Event, Failure, Finding, Level, ObjectId, Purpose, Reason, Recorder};
use crate::gate::Locator;
use crate::plan::{Ladder, Node, Role};

impl Engine<'_> {
    /// `None` if the change is approved, or the policy asks for no review.
    pub(super) fn review(&self, job: &Assignment, diff: &Diff) -> Result<Option<Failure>> {
        let Some(reviewer) = &self.tools.policy.review else { return Ok(None) };
        let answer = match self.inheritance.review(&job.node.id, &diff.tree)? {
            Some(answer) => answer,
            None if self.run.no_agents => {
                return Ok(Some(Failure::new(
                    Reason::Review,
                    "no earlier run reviewed this change, and agents may not run here",
                )));
            }
            None => {
                let patch = self.readable_patch(&job.attempt.input, &diff.tree)?;
                let prompt = prompt::review(self.tools.policy, job.node, &patch);
                let reply = self.ask_reviewer(reviewer, job.node, job.attempt, &diff.tree, prompt, &patch)?;
                if let Some(failure) = reply.failure {
                    let reason = if failure.reason.is_worth_retrying() { Reason::Review } else { failure.reason };
                    return Ok(Some(Failure {
                        reason,
                        message: format!("the reviewer gave no verdict: {}", failure.message),
                        ..failure
                    }));
                }
                reply.answer
            }
        };

        let approved = prompt::approves(&answer);
        let locator =
            Locator::new(self.tools.store.files(&diff.tree)?, &self.tools.store.checkout.root, &self.run.directory);
        let comments: Vec<&str> = answer.lines().map(|line| line.trim_start_matches(['-', '*', ' '])).collect();
        let level = if approved { Level::Notice } else { Level::Failure };
        let placed = locator.diagnostics(&comments.join("\n").replace('`', "")).into_iter().take(50);
        let findings: Vec<Finding> =
            placed.map(|finding| Finding { level, title: Some("review".to_owned()), ..finding }).collect();
        let comments = self.journal.keep(answer.as_bytes())?;
        self.journal.record(Event::Reviewed {
            node: job.node.id.clone(),
            tree: diff.tree.clone(),
            approved,
            comments,
            findings: findings.clone(),
        })?;
        let detail = answer[answer.ceil_char_boundary(answer.len().saturating_sub(8000))..].trim().to_owned();
        Ok((!approved).then(|| Failure {
            reason: Reason::Review,
            message: "the reviewer did not approve".to_owned(),
            findings,
            detail,
        }))
    }

    /// The reviewer's choice among the accepted candidates, else the lowest number. `None` if there are none.
    pub(super) fn pick(
        &self,
        node: &Node,
        attempt: &Attempt,
        accepted: &[(u32, Option<ObjectId>)],
    ) -> Result<Option<u32>> {
        let lowest = accepted.first().map(|(number, _)| *number);
        let differ = accepted.iter().any(|(_, tree)| *tree != accepted[0].1);
        let Some(reviewer) = self.tools.policy.review.as_ref().filter(|_| differ && !self.run.no_agents) else {
            return Ok(lowest);
        };
        let patch_of = |(number, tree): &(u32, Option<ObjectId>)| {
            Ok((*number, self.readable_patch(&attempt.input, tree.as_ref().unwrap_or(&attempt.input))?))
        };
        let patches = accepted.iter().map(patch_of).collect::<Result<Vec<_>>>()?;
        let reply = self.ask_reviewer(
            reviewer,
            node,
            attempt,
            &attempt.input,
            prompt::pick(self.tools.policy, node, &patches),
            "",
        )?;
        let picked = prompt::picked(&reply.answer).filter(|picked| accepted.iter().any(|(number, _)| number == picked));
        Ok(picked.or(lowest))
    }

    fn readable_patch(&self, from: &ObjectId, to: &ObjectId) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.tools.store.patch(from, to, false)?).into_owned())
    }

    fn ask_reviewer(
        &self,
        reviewer: &Role,
        node: &Node,
        attempt: &Attempt,
        tree: &ObjectId,
        prompt: String,
        patch: &str,
    ) -> Result<Reply> {
        let worktree = self.worktrees.bare(tree)?;
        let mut place = worktree.place();
        let patch_file = place.temp.join("change.patch");
        fs::write(&patch_file, patch)?;
        place.set("PARAPH_PATCH", patch_file.display());
        place.set("PARAPH_NODE", &node.id);
        place.set("PARAPH_ATTEMPT", attempt.attempt);
        let ladder = Ladder::of_role(Some(reviewer), self.tools.policy);
        let timeout = std::time::Duration::from_secs(node.timeout_seconds.into());
        let reply = self.agents.call(Request {
            purpose: Purpose::Review,
            node: Some(&node.id),
            choice: ladder.at(attempt.attempt),
            prompt,
            place,
            timeout,
        });
        self.worktrees.give_back(worktree);
        reply
    }
}
