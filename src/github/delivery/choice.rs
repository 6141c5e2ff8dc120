//! Decides how a job's result is to be delivered, and whether one that waits in a pull request makes the task needless.

use serde_json::json;

use super::{Deliverer, OpenPullRequest, TaskKey};
use crate::github::inputs::{Deliver, Stage};
use crate::github::job::Job;
use crate::github::remote::Remote;
use crate::github::task::JobTask;
use crate::github::trigger::RequestPlace;

impl Job<'_> {
    pub fn deliverer<'a>(&'a self, remote: &'a Remote, task: &JobTask) -> Deliverer<'a> {
        let head_branch = self.target.branch.as_deref();
        let is_default_branch =
            head_branch.is_some_and(|branch| self.payload["repository"]["default_branch"] == branch);
        // What a sentence in a comment sets off must be reviewed before it reaches the default branch.
        let needs_review = self.target.issue.is_some() || (self.user_request.is_some() && is_default_branch);
        let mode = if self.inputs.deliver == Deliver::Push && needs_review {
            Deliver::PullRequest
        } else {
            self.inputs.deliver
        };
        // The same words in another review, or in another thread, ask for something else.
        let review = self.user_request.and_then(|request| match request.place {
            RequestPlace::Review => Some(request.id),
            RequestPlace::ReviewThread(first) => Some(first),
            RequestPlace::Comment | RequestPlace::Label => None,
        });
        let work = match self.target.issue {
            Some(number) => json!(number),
            None => json!([task.manifest.as_ref().map(|manifest| &manifest.name), task.goal, review]),
        };
        let Self { api, context, inputs, .. } = self;
        let task = TaskKey::of(&json!([self.check_name, work]));
        Deliverer { api, context, inputs, remote, mode, head: &self.head, head_branch, task }
    }

    /// Drops a task whose result for this very commit waits in a pull request, unless a person asks for it again.
    /// Returns that pull request.
    pub fn leave_out_needless_task(&self, task: &mut JobTask, deliverer: &Deliverer) -> Option<OpenPullRequest> {
        let has_task = task.may_have_work() && task.has_manifest_or_goal();
        let is_unasked =
            self.user_request.is_none() && self.context.event != "workflow_dispatch" && self.context.attempt == "1";
        let is_only_job =
            self.inputs.stage == Stage::All && self.inputs.shard.is_none() && self.inputs.resume.is_empty();
        if !is_unasked || !is_only_job || !has_task {
            return None;
        }
        let open = deliverer.open_pull_request_of_task().filter(|open| open.start == self.head)?;
        *task = JobTask::gates_only(&format!("the result for this commit is in {}", open.url));
        Some(open)
    }
}
