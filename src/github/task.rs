//! Finds what is to be done: a named manifest, the task that a pull request brings, a goal, or the gates alone.

use anyhow::{Context, Result, bail};

use super::context::JobContext;
use super::inputs::Inputs;
use super::remote::Remote;
use super::runner;
use super::trigger::RunTarget;
use crate::base::with_hint;
use crate::engine::Document;
use crate::event::{CommitId, Revision};
use crate::git::Checkout;
use crate::plan::{Manifest, TASKS_DIRECTORY, is_manifest_file, saved_manifest_paths};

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
    fn gates_only(reason: &str) -> Self {
        runner::say("gates only", reason);
        Self { is_gates_only: true, ..Self::default() }
    }

    /// Tells whether the run may have nodes to run, resume or approve.
    pub fn may_have_work(&self) -> bool {
        !self.is_gates_only && !self.is_delivered
    }
}

pub struct TaskFinder<'a> {
    pub context: &'a JobContext,
    pub checkout: &'a Checkout,
    pub remote: &'a Remote,
    pub head: &'a Revision,
    pub merge_base: Option<&'a Revision>,
}

impl TaskFinder<'_> {
    pub fn find(&self, inputs: &Inputs, target: &RunTarget) -> Result<JobTask> {
        if let Some(outsider) = target.outsider {
            return Ok(JobTask::gates_only(&format!("no task is taken from {outsider}")));
        }
        if self.context.event == "merge_group" {
            return Ok(JobTask::gates_only("a merge queue takes no changes"));
        }
        let manifest = match (&inputs.manifest, self.merge_base) {
            (Some(name), _) => Some(self.named_manifest(name)?),
            // Someone who writes a goal in a comment wants that, and not the pull request's task once more.
            (None, Some(merge_base)) if target.goal.is_none() => self.task_of_pull_request(merge_base)?,
            (None, _) => None,
        };
        let task = JobTask { manifest, goal: self.goal(inputs, target), ..JobTask::default() };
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
        if is_from_workflow && !self.delivered_specs(None)?.is_empty() {
            return Ok(JobTask::gates_only("paraph itself made this commit"));
        }
        Ok(task)
    }

    /// Chooses the goal. A comment's goal outranks the input `goal`, which outranks that of any other event.
    fn goal(&self, inputs: &Inputs, target: &RunTarget) -> Option<String> {
        if self.context.event == "issue_comment" {
            target.goal.clone().or(inputs.goal.clone())
        } else {
            inputs.goal.clone().or(target.goal.clone())
        }
    }

    /// Reads the input `manifest` from the head, or else from the workspace, where an earlier step may have written it.
    fn named_manifest(&self, name: &str) -> Result<Document> {
        let given = self.checkout.project().join(name);
        let name = given.strip_prefix(self.checkout.project()).map_or(name.into(), |path| path.to_string_lossy());
        let paths = [vec![name.to_string()], saved_manifest_paths(&name)].concat();
        for path in paths.iter().filter(|path| !path.starts_with('/') && !path.contains("..")) {
            if let Ok(Some(document)) = self.read_from_head(&self.checkout.path_of(path)) {
                return Ok(document);
            }
        }
        let on_disk = paths.iter().map(|path| self.checkout.project().join(path)).find(|path| path.is_file());
        let document = Document::read(on_disk.as_ref().unwrap_or(&given))
            .with_context(|| format!("cannot read the manifest {name}, in the head commit or in the workspace"))?;
        Ok(Document { name: self.checkout.path_of(&name), ..document })
    }

    /// Reads the one task file that the pull request adds or changes.
    fn task_of_pull_request(&self, merge_base: &Revision) -> Result<Option<Document>> {
        let folder = format!(":(literal){}/", self.checkout.path_of(TASKS_DIRECTORY));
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
        Ok(self.checkout.read(&self.head.tree, path)?.map(|bytes| Document { name: path.to_owned(), bytes }))
    }

    /// Tells whether a commit since `base` is the result of this manifest.
    fn is_delivered(&self, manifest: &Document, base: Option<&CommitId>) -> Result<bool> {
        let digest = Manifest::read(&manifest.name, &manifest.bytes)?.spec_digest();
        Ok(self.delivered_specs(base)?.iter().any(|spec| spec == digest.as_str()))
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
