//! The paragraphs that say where a result went, and the words of its pull request.

use super::delivery::{Delivery, DeliveryOutcome, PullRequestText};
use super::job::Job;
use crate::base::shell_word;
use crate::event::Landing;
use crate::report::commit_message::as_subject;
use crate::report::markdown::{self, ShownRun};
use crate::report::text::{headline, sanitize};

/// GitHub refuses a longer title.
const TITLE_CHARACTERS: usize = 255;

impl Job<'_> {
    pub fn pull_request_text(&self, shown: &ShownRun) -> PullRequestText {
        let mut origin = Vec::new();
        origin.extend(self.target.issue.map(|number| format!("Closes #{number}.")));
        origin.extend(self.target.pull_request.map(|number| format!("This builds on #{number}.")));
        origin.extend(self.user_request.map(|request| format!("Requested by @{}.", markdown::plain(&request.by))));
        let notes = if origin.is_empty() { Vec::new() } else { vec![origin.join(" ")] };
        let title = self.title_of_result(shown);
        let title = match &self.inputs.pull_request.title {
            Some(pattern) => sanitize(&headline(&pattern.replace("{title}", &title), TITLE_CHARACTERS)),
            None => title,
        };
        PullRequestText { title, body: shown.report(None, &notes) }
    }

    /// Names the result by the best words at hand. Those of its one author come first, and the goal's last.
    fn title_of_result(&self, shown: &ShownRun) -> String {
        let (plan, mut said) = (&shown.state.run.plan, shown.words().of_changes);
        let is_one_commit = shown.state.landed.as_ref().is_some_and(|landed| landed.nodes.len() == 1);
        let subject = said.pop().and_then(|message| message.subject).filter(|_| is_one_commit);
        let name = Some(plan.name.replace(['-', '_'], " "));
        let titles = [subject, plan.description.clone(), self.issue_title(), plan.goal.clone(), name];
        titles
            .iter()
            .flatten()
            .map(|title| as_subject(title))
            .find(|title| !title.is_empty())
            .unwrap_or("paraph".to_owned())
    }

    pub fn where_result_is(&self, shown: &ShownRun, landed: &Landing, delivery: &Delivery) -> String {
        let branch = markdown::code(delivery.branch.as_deref().unwrap_or(&landed.branch));
        let url = delivery.pull_request_url.as_deref().unwrap_or_default();
        match delivery.outcome {
            DeliveryOutcome::OnHead => format!("The result has been pushed to {branch}."),
            DeliveryOutcome::OnOwnBranch => format!("The result is on the branch {branch}."),
            DeliveryOutcome::OpenedPullRequest => format!("The result is in [a new pull request]({url})."),
            DeliveryOutcome::UpdatedPullRequest => {
                format!("The result has replaced the earlier one in [the open pull request]({url}).")
            }
            DeliveryOutcome::BesidePullRequest => format!(
                "The result is on the branch {branch}. Someone has pushed to [the open pull request]({url}) of this \
                 task, so that was left as it is."
            ),
            DeliveryOutcome::NotDelivered => self.how_to_take(shown, delivery),
        }
    }

    fn how_to_take(&self, shown: &ShownRun, delivery: &Delivery) -> String {
        let (title, run) = (shell_word(&self.title_of_result(shown)), &shown.state.run.run_id);
        let commit = format!("git commit -m {title} --trailer Paraph-Run:{run}");
        let commands =
            [shown.provenance.download.as_deref(), Some("git apply --index evidence/changes.patch"), Some(&commit)];
        let advice = if delivery.refusal.is_some() { "To take it" } else { "Set the input `deliver`, or take it" };
        format!(
            "**The result has not been delivered.** {advice} by hand:\n\n{}",
            markdown::fenced(&commands.into_iter().flatten().collect::<Vec<_>>().join("\n"))
        )
    }
}
