//! Finds what is to be done: a standing manifest, the task that a pull request brings, a goal, or the gates alone.

use anyhow::{Context as _, Result, bail};

use super::context::Context;
use super::inputs::Inputs;
use super::remote::Remote;
use super::runner;
use super::trigger::RunTarget;
use crate::base::with_hint;
use crate::engine::Document;
use crate::event::{CommitId, Revision};
use crate::git::Checkout;
use crate::plan::Manifest;

const TASKS: &str = ".paraph/tasks";

#[derive(Default)]
pub struct JobTask {
    pub manifest: Option<Document>,
    pub goal: Option<String>,
    /// Its commits are already in the history of the head.
    pub delivered: bool,
    /// Nothing may be resumed either.
    pub gates_only: bool,
}

pub struct TaskFinder<'a> {
    pub context: &'a Context,
    pub checkout: &'a Checkout,
    pub remote: &'a Remote,
    pub head: &'a Revision,
    pub merge_base: Option<&'a Revision>,
}

impl TaskFinder<'_> {
    pub fn find(&self, inputs: &Inputs, target: &RunTarget) -> Result<JobTask> {
        let gates_only = |why: &str| {
            runner::say("gates only", why);
            Ok(JobTask { gates_only: true, ..JobTask::default() })
        };
        if let Some(outsider) = target.outsider {
            return gates_only(&format!("no task is taken from {outsider}"));
        }
        if self.context.event == "merge_group" {
            return gates_only("a merge queue takes no changes");
        }
        let manifest = match (&inputs.manifest, self.merge_base) {
            (Some(name), _) => Some(self.standing(name)?),
            // Someone who writes a goal in a comment wants that, and not the pull request's task once more.
            (None, Some(merge_base)) if target.goal.is_none() => self.brought(merge_base)?,
            (None, _) => None,
        };
        let goal = target.goal.clone().filter(|_| self.context.event == "issue_comment");
        let task =
            JobTask { manifest, goal: goal.or(inputs.goal.clone()).or(target.goal.clone()), ..JobTask::default() };
        if !target.follows_a_push {
            return Ok(task);
        }

        if let Some(document) = &task.manifest {
            let digest = Manifest::read(&document.name, &document.bytes)?.spec_digest();
            if self.delivered_specs(target.base.as_ref())?.iter().any(|spec| spec == digest.as_str()) {
                runner::say(
                    "skipped",
                    &format!("{} has been delivered; only `done_when` and the gates run", document.name),
                );
                return Ok(JobTask { delivered: true, ..task });
            }
        }
        // A task file comes only from a person. Anything else would answer each delivery with the next.
        let is_standing = inputs.manifest.is_some() || (task.manifest.is_none() && task.goal.is_some());
        if is_standing && !self.delivered_specs(None)?.is_empty() {
            return gates_only("paraph itself made this commit");
        }
        Ok(task)
    }

    /// From the head, or else from the workspace, where an earlier step may have written it.
    fn standing(&self, name: &str) -> Result<Document> {
        let given = self.checkout.project().join(name);
        let name = given.strip_prefix(self.checkout.project()).map_or(name.into(), |path| path.to_string_lossy());
        let paths = [name.to_string(), format!("{TASKS}/{name}.yaml"), format!("{TASKS}/{name}.yml")];
        for path in paths.iter().filter(|path| !path.starts_with('/') && !path.contains("..")) {
            if let Ok(Some(document)) = self.in_head(&self.checkout.path_of(path)) {
                return Ok(document);
            }
        }
        let on_disk = paths.iter().map(|path| self.checkout.project().join(path)).find(|path| path.is_file());
        let document = Document::read(on_disk.as_ref().unwrap_or(&given))
            .with_context(|| format!("cannot read the manifest {name}, in the head commit or in the workspace"))?;
        Ok(Document { name: self.checkout.path_of(&name), ..document })
    }

    /// The one task file that the pull request adds or changes.
    fn brought(&self, merge_base: &Revision) -> Result<Option<Document>> {
        let folder = format!(":(literal){}/", self.checkout.path_of(TASKS));
        let (from, to) = (merge_base.tree.as_str(), self.head.tree.as_str());
        let mut paths = self.remote.git.paths(&[
            "diff-tree",
            "-r",
            "-z",
            "--name-only",
            "--diff-filter=AMT",
            from,
            to,
            "--",
            &folder,
        ])?;
        paths.retain(|path| [".yaml", ".yml", ".json"].iter().any(|ending| path.to_lowercase().ends_with(ending)));
        match &paths[..] {
            [] => Ok(None),
            [path] => self.in_head(path),
            _ => bail!(with_hint(
                format!("this pull request brings more than one task: {}", paths.join(", ")),
                "keep one, or name one with the input `manifest`"
            )),
        }
    }

    fn in_head(&self, path: &str) -> Result<Option<Document>> {
        Ok(self.checkout.read(&self.head.tree, path)?.map(|bytes| Document { name: path.to_owned(), bytes }))
    }

    /// The `Paraph-Spec` of each commit since `base`, or of the head alone. A squash keeps them, though not as trailers.
    fn delivered_specs(&self, base: Option<&CommitId>) -> Result<Vec<String>> {
        let range = base.map_or_else(|| "--max-count=1".to_owned(), |base| format!("^{base}"));
        let messages = self.remote.git.text(&[
            "log",
            "--no-show-signature",
            "--format=%B",
            &range,
            self.head.commit.as_str(),
            "--",
        ])?;
        let specs = messages.lines().filter_map(|line| line.trim().strip_prefix("Paraph-Spec:"));
        Ok(specs.map(|spec| spec.trim().to_owned()).collect())
    }
}
