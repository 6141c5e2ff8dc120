//! Finds what is to be done: a named manifest, the task that a pull request brings, a goal, or the gates alone.

use anyhow::{Context, Result, bail};

use super::job::Job;
use super::remote::Remote;
use super::runner;
use crate::base::with_hint;
use crate::engine::Document;
use crate::event::{CommitId, Revision};
use crate::git::AUTHOR_EMAIL;
use crate::plan::{Manifest, Produces, TASKS_DIRECTORY, is_manifest_file, saved_manifest_paths};

/// What a job is asked to do.
#[derive(Default)]
pub struct JobTask {
    pub manifest: Option<Document>,
    pub goal: Option<String>,
    /// This is true if the manifest's commits are already in the history of the head.
    pub is_delivered: bool,
    /// This is true if the job may run nothing but the gates, and so may not resume anything either.
    is_gates_only: bool,
}

impl JobTask {
    /// Makes the task of running only the gates, and logs the reason for it.
    pub fn gates_only(reason: &str) -> Self {
        runner::say("gates only", reason);
        Self { is_gates_only: true, ..Self::default() }
    }

    pub fn has_manifest_or_goal(&self) -> bool {
        self.manifest.is_some() || self.goal.is_some()
    }

    /// Tells whether the run may have nodes to run, resume or approve.
    pub fn may_have_work(&self) -> bool {
        !self.is_gates_only && !self.is_delivered
    }
}

pub struct TaskFinder<'a> {
    pub job: &'a Job<'a>,
    pub remote: &'a Remote,
    pub head: &'a Revision,
    pub merge_base: Option<&'a Revision>,
}

impl TaskFinder<'_> {
    /// `events_goal` is the goal that the event brings, or the run that it resumes.
    pub fn find(&self, events_goal: Option<String>) -> Result<JobTask> {
        let Job { inputs, target, .. } = self.job;
        if let Some(outsider) = target.outsider {
            return Ok(JobTask::gates_only(&format!("no task is taken from {outsider}")));
        }
        if self.job.context.event == "merge_group" {
            return Ok(JobTask::gates_only("a merge queue takes no changes"));
        }
        let manifest = match (&inputs.manifest, self.merge_base) {
            (Some(name), _) => Some(self.named_manifest(name)?),
            // Someone who writes a goal in a comment wants that, and not the pull request's task once more.
            (None, Some(merge_base)) if events_goal.is_none() => self.task_of_pull_request(merge_base)?,
            (None, _) => None,
        };
        // A request's goal outranks the input `goal`, which outranks that of any other event.
        let goal = match self.job.user_request {
            Some(_) => events_goal.or(inputs.goal.clone()),
            None => inputs.goal.clone().or(events_goal),
        };
        let task = JobTask { manifest, goal, ..JobTask::default() };
        if !target.follows_a_push {
            return Ok(task);
        }

        if let Some(document) = &task.manifest
            && self.is_delivered(document, target.base.as_ref())?
        {
            runner::say(
                "skipped",
                &format!("{} has been delivered; only `done_when` and the gates run", document.name),
            );
            return Ok(JobTask { is_delivered: true, ..task });
        }
        // A task file comes only from a person. The workflow's own task would answer each delivery with the next.
        let is_from_workflow = inputs.manifest.is_some() || (task.manifest.is_none() && task.goal.is_some());
        if is_from_workflow && self.is_head_ours()? {
            return Ok(JobTask::gates_only("paraph itself made this commit"));
        }
        Ok(task)
    }

    /// Tells whether the pull request brings a task that is to change something, and does not have its result yet.
    pub fn has_undone_task(&self) -> bool {
        let is_undone = |merge_base| {
            let Some(document) = self.task_of_pull_request(merge_base)? else { return Ok(false) };
            let can_change = document.as_manifest()?.nodes.iter().any(|node| node.product() == Produces::Change);
            anyhow::Ok(can_change && !self.is_delivered(&document, self.job.target.base.as_ref())?)
        };
        // A task that cannot be read has not been done either.
        self.merge_base.is_some_and(|merge_base| is_undone(merge_base).unwrap_or(true))
    }

    /// Reads the input `manifest` from the head, or else from the workspace, where an earlier step may have written it.
    fn named_manifest(&self, name: &str) -> Result<Document> {
        let given = self.job.checkout.project().join(name);
        let name = given.strip_prefix(self.job.checkout.project()).map_or(name.into(), |path| path.to_string_lossy());
        let paths = [vec![name.to_string()], saved_manifest_paths(&name)].concat();
        for path in paths.iter().filter(|path| !path.starts_with('/') && !path.contains("..")) {
            if let Ok(Some(document)) = self.read_from_head(&self.job.checkout.path_of(path)) {
                return Ok(document);
            }
        }
        let on_disk = paths.iter().map(|path| self.job.checkout.project().join(path)).find(|path| path.is_file());
        let document = Document::read(on_disk.as_ref().unwrap_or(&given))
            .with_context(|| format!("cannot read the manifest {name}, in the head commit or in the workspace"))?;
        Ok(Document { name: self.job.checkout.path_of(&name), ..document })
    }

    /// Reads the one task file that the pull request adds or changes.
    fn task_of_pull_request(&self, merge_base: &Revision) -> Result<Option<Document>> {
        let folder = format!(":(literal){}/", self.job.checkout.path_of(TASKS_DIRECTORY));
        let mut arguments = vec!["diff-tree", "-r", "-z", "--name-only", "--diff-filter=AMT"];
        arguments.extend([merge_base.tree.as_str(), self.head.tree.as_str(), "--", &folder]);
        let mut paths = self.remote.git.paths(&arguments)?;
        paths.retain(|path| is_manifest_file(path));
        match &paths[..] {
            [] => Ok(None),
            [path] => self.read_from_head(path),
            _ => bail!(with_hint(
                format!("this pull request brings more than one task: {}", paths.join(", ")),
                "keep one, or name one with the input `manifest`"
            )),
        }
    }

    fn read_from_head(&self, path: &str) -> Result<Option<Document>> {
        Ok(self.job.checkout.read(&self.head.tree, path)?.map(|bytes| Document { name: path.to_owned(), bytes }))
    }

    /// Tells whether a commit since `base` is the result of this manifest.
    fn is_delivered(&self, manifest: &Document, base: Option<&CommitId>) -> Result<bool> {
        let digest = Manifest::read(&manifest.name, &manifest.bytes)?.spec_digest();
        let has_trailer = self.delivered_specs(base)?.iter().any(|spec| spec == digest.as_str());
        match base {
            Some(base) => Ok(has_trailer || self.job.has_taken_result(self.remote, base, &digest)?),
            // If CI fails on a result that a person has merged, the task that mends CI is wanted again.
            None => Ok(has_trailer && (self.job.context.event != "workflow_run" || self.is_head_ours()?)),
        }
    }

    /// Tells whether paraph itself put the head on its branch. A person's squash or rebase keeps its trailers, but has
    /// another committer.
    fn is_head_ours(&self) -> Result<bool> {
        let head = self.head.commit.as_str();
        let shown =
            self.remote.git.text(&["log", "--no-show-signature", "-1", "--format=%ce%n%cn%n%an%n%s", head, "--"])?;
        let [email, committer, author, subject] = shown.lines().collect::<Vec<_>>()[..] else { return Ok(false) };
        // GitHub commits both what it signs for us and what it squashes. It ends a squash's subject with "(#12)".
        let is_squash = subject
            .strip_suffix(')')
            .and_then(|rest| rest.rsplit_once("(#"))
            .is_some_and(|(_, number)| number.parse::<u64>().is_ok());
        let is_signed_for_us =
            author.ends_with("[bot]") && [author, "GitHub", "GitHub Enterprise"].contains(&committer) && !is_squash;
        Ok((email == AUTHOR_EMAIL || is_signed_for_us) && !self.delivered_specs(None)?.is_empty())
    }

    /// Lists the `Paraph-Spec` of each commit since `base`, or of the head alone. Every line of a message is searched,
    /// because a squash keeps these lines, though not as trailers.
    fn delivered_specs(&self, base: Option<&CommitId>) -> Result<Vec<String>> {
        let range = match base {
            Some(base) => format!("^{base}"),
            None => "--max-count=1".to_owned(),
        };
        let head = self.head.commit.as_str();
        let messages = self.remote.git.text(&["log", "--no-show-signature", "--format=%B", &range, head, "--"])?;
        let specs = messages.lines().filter_map(|line| line.trim().strip_prefix("Paraph-Spec:"));
        Ok(specs.map(|spec| spec.trim().to_owned()).collect())
    }
}
