//! Makes a result's commits again through GitHub's API, with the same trees and messages.
//!
//! GitHub signs a commit that an App, such as the one behind a job's own token, makes without naming an author.

use anyhow::{Context, Result, bail, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::Method;
use serde_json::{Value, json};

use super::refusals::{BRANCH_HAS_MOVED, explain_push};
use super::{BranchUpdate, Deliverer};
use crate::base::with_hint;
use crate::event::{CommitId, Landing};
use crate::git::is_object_id;
use crate::github::api::encode;
use crate::github::remote::ChangedEntry;

const DELETED: &str = "000000";
const SUBMODULE: &str = "160000";

impl Deliverer<'_> {
    /// Tells whether a ruleset wants signed commits on a branch. Older branch protection is hidden from a job's token.
    pub(super) fn demands_signatures(&self, branch: &str) -> bool {
        let is_rule = |rule: &Value| rule["type"] == "required_signatures";
        matches!(self.api.find(&format!("rules/branches/{}", encode(branch)), &[], "", is_rule), Ok(Some(_)))
    }

    /// Puts the result on a branch in signed commits, and returns the last of them.
    pub(super) fn send_signed(&self, landed: &Landing, update: &BranchUpdate) -> Result<CommitId> {
        let tip = self.make_commits(landed).context("GitHub could not sign the result's commits")?;
        let (name, is_done) = (update.name, || Ok(self.remote.is_at(update.name, &tip).then_some(Value::Null)));
        let (method, path, body) = match update.expected {
            None => (Method::POST, "git/refs".to_owned(), json!({"ref": format!("refs/heads/{name}"), "sha": tip})),
            Some(expected) if self.remote.is_at(name, expected) => {
                let segments: Vec<String> = name.split('/').map(encode).collect();
                // Only a task's own pull request is rewritten. The head's branch moves by fast-forward.
                let body = json!({"sha": tip, "force": expected != self.head});
                (Method::PATCH, format!("git/refs/heads/{}", segments.join("/")), body)
            }
            Some(_) => bail!(with_hint(format!("the result could not be pushed to {name}"), BRANCH_HAS_MOVED)),
        };
        let send = || self.api.send(method.clone(), &path, Some(&body));
        self.api.retry.once(send, is_done).map_err(|error| explain_push(error.into()))?;
        Ok(tip)
    }

    fn make_commits(&self, landed: &Landing) -> Result<CommitId> {
        let git = &self.remote.git;
        let commits = git.text(&["rev-list", "--reverse", landed.commit.as_str(), &format!("^{}", self.head), "--"])?;
        let (mut before, mut signed) = (self.remote.revision(self.head)?, self.head.clone());
        for commit in commits.lines() {
            let after = self.remote.revision(&commit.to_owned().into())?;
            if after.tree != before.tree {
                let changes = self.remote.changes_between(&before.commit, &after.commit)?;
                let entries: Vec<Value> = changes.iter().map(|entry| self.tree_entry(entry)).collect::<Result<_>>()?;
                let tree = self.create("trees", &json!({"base_tree": before.tree, "tree": entries}))?;
                ensure!(tree["sha"] == after.tree.as_str(), "it made another tree than the one that passed the gates");
            }
            let object = git.text(&["cat-file", "commit", commit])?;
            let message = object.split_once("\n\n").map_or("", |(_headers, message)| message);
            let made = self.create(
                "commits",
                &json!({"message": format!("{message}\n"), "tree": after.tree, "parents": [signed]}),
            )?;
            ensure!(
                made["verification"]["verified"] == true,
                with_hint(
                    "it left them unsigned",
                    "give `github-token` the job's own token or an App's, and not a person's"
                )
            );
            signed =
                made["sha"].as_str().filter(|id| is_object_id(id)).context("it named no commit")?.to_owned().into();
            before = after;
        }
        Ok(signed)
    }

    fn tree_entry(&self, ChangedEntry { path, mode, id }: &ChangedEntry) -> Result<Value> {
        match mode.as_str() {
            DELETED => return Ok(json!({"path": path, "mode": "100644", "type": "blob", "sha": null})),
            SUBMODULE => return Ok(json!({"path": path, "mode": mode, "type": "commit", "sha": id})),
            _ => {}
        }
        let bytes = self.remote.git.run(&["cat-file", "blob", id])?;
        // Text travels inside the tree, which saves a request for each file.
        if let Some(text) = str::from_utf8(&bytes).ok().filter(|text| !text.is_empty() && !text.contains('\0')) {
            return Ok(json!({"path": path, "mode": mode, "type": "blob", "content": text}));
        }
        self.create("blobs", &json!({"content": STANDARD.encode(&bytes), "encoding": "base64"}))?;
        Ok(json!({"path": path, "mode": mode, "type": "blob", "sha": id}))
    }

    /// Makes a git object. One that is made twice does no harm, since no branch leads to the spare.
    fn create(&self, kind: &str, body: &Value) -> Result<Value> {
        let made = self.api.retry.repeat(|| self.api.send(Method::POST, &format!("git/{kind}"), Some(body)));
        made.map_err(|error| explain_push(error.into()))
    }
}
