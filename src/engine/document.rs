//! Finds and reads the two files that describe a run: its manifest and its policy.

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::path::Path;

use anyhow::{Context, Result};
use serde_json::json;

use super::question::asks_a_question;
use crate::base::with_hint;
use crate::event::{CommitId, PolicyOrigin, PolicySource, Revision, TreeId};
use crate::git::Checkout;
use crate::plan::{Digest, MAX_BYTES, Manifest, POLICY_PATH, Policy, Problems, ROLES_DIRECTORY, is_role_file};

/// A manifest or a policy as it was written, and what to call it in messages.
#[derive(Debug, Clone)]
pub struct Document {
    pub name: String,
    pub bytes: Vec<u8>,
}

/// The one agent of a run that has no manifest. Without a program or a model, its role's are taken.
#[derive(Default)]
pub struct OneAgent<'a> {
    pub role: &'a str,
    pub cli: Option<&'a str>,
    pub model: Option<&'a str>,
}

impl Document {
    /// Reads just past the size limit, so that an enormous file is refused at once.
    pub fn read(path: &Path) -> std::io::Result<Self> {
        let mut bytes = Vec::new();
        File::open(path)?.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes)?;
        Ok(Self { name: path.display().to_string(), bytes })
    }

    /// Writes the manifest that gives the goal to one agent, so that nothing has to be planned.
    pub fn for_one_agent(agent: OneAgent, goal: &str, description: Option<&str>) -> Result<Self> {
        let OneAgent { role, cli, model } = agent;
        let role = role.to_lowercase();
        let mut node = json!({"id": role, "agent": role, "prompt": "{goal}", "may_answer": asks_a_question(goal)});
        for (field, value) in [("cli", cli), ("model", model)] {
            if let Some(value) = value {
                node[field] = value.into();
            }
        }
        let manifest = json!({"name": "request", "description": description, "nodes": [node]});
        Ok(Self {
            name: format!("the manifest for the role `{role}`"),
            bytes: serde_yaml::to_string(&manifest)?.into_bytes(),
        })
    }

    pub fn as_manifest(&self) -> Result<Manifest, Problems> {
        Manifest::read(&self.name, &self.bytes)
    }
}

/// A policy, with the roles that the files beside it add.
pub struct LoadedPolicy {
    pub parsed: Policy,
    pub document: Option<Document>,
    pub commit: Option<CommitId>,
    /// The tree of that commit.
    pub(super) tree: Option<TreeId>,
}

impl LoadedPolicy {
    pub fn from_working_file(checkout: &Checkout) -> Result<Self> {
        let mut policy = Self::find(checkout, None, |path| match Document::read(&checkout.root.join(path)) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            read => Ok(Some(read.with_context(|| format!("cannot read {path}"))?.bytes)),
        })?;
        policy.parsed.add_role_files(&working_role_files(checkout)?)?;
        Ok(policy)
    }

    pub fn from_commit(checkout: &Checkout, revision: &Revision) -> Result<Self> {
        let mut policy = Self::find(checkout, Some(revision), |path| checkout.read(&revision.tree, path))?;
        let role_files = checkout.read_all(&revision.tree, &checkout.path_of(ROLES_DIRECTORY), is_role_file)?;
        policy.parsed.add_role_files(&role_files)?;
        Ok(policy)
    }

    fn find(
        checkout: &Checkout,
        revision: Option<&Revision>,
        read: impl Fn(&str) -> Result<Option<Vec<u8>>>,
    ) -> Result<Self> {
        let (commit, tree) = revision.map(|revision| (revision.commit.clone(), revision.tree.clone())).unzip();
        let name = checkout.path_of(POLICY_PATH);
        let Some(bytes) = read(&name)? else {
            // A misspelt name must not lead to a run with no gates.
            for slip in ["policy.yml", "Policy.yaml", "policy.YAML", "policy.json"]
                .map(|slip| name.replace("policy.yaml", slip))
            {
                anyhow::ensure!(
                    read(&slip)?.is_none(),
                    with_hint(format!("{slip} is not read"), format!("rename it to {name}"))
                );
            }
            return Ok(Self { parsed: Policy::default(), document: None, commit, tree });
        };
        Ok(Self { parsed: Policy::read(&name, &bytes)?, document: Some(Document { name, bytes }), commit, tree })
    }

    /// Says where the policy came from. `digest` names its stored copy.
    pub(super) fn origin(&self, digest: Option<Digest>) -> PolicyOrigin {
        let source = match (&self.document, &self.commit) {
            (None, _) => PolicySource::Defaults,
            (Some(_), None) => PolicySource::WorkingFile,
            (Some(_), Some(_)) => PolicySource::Commit,
        };
        PolicyOrigin { source, commit: self.commit.clone(), digest }
    }
}

/// Reads the role files in the working tree, each with its path from the repository's root.
fn working_role_files(checkout: &Checkout) -> Result<Vec<(String, Vec<u8>)>> {
    let directory = checkout.project().join(ROLES_DIRECTORY);
    let mut files = Vec::new();
    if !directory.is_dir() {
        return Ok(files);
    }
    for entry in walkdir::WalkDir::new(directory).follow_root_links(false).sort_by_file_name() {
        let entry = entry?;
        let name = entry.path().strip_prefix(&checkout.root)?.display().to_string();
        // In a commit a link is not followed, so a role behind one would be lost in CI.
        anyhow::ensure!(
            !entry.path_is_symlink(),
            with_hint(
                format!("{name} is a link"),
                "keep the role files themselves here, and link to them from elsewhere"
            )
        );
        if is_role_file(&name) {
            let document = Document::read(entry.path()).with_context(|| format!("cannot read {name}"))?;
            files.push((name, document.bytes));
        }
    }
    Ok(files)
}
