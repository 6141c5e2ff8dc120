//! Finds and reads the two files that describe a run: its manifest and its policy.

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::path::Path;

use anyhow::{Context, Result};
use serde_json::json;

use crate::base::with_hint;
use crate::event::{CommitId, PolicyOrigin, PolicySource, Revision};
use crate::git::Checkout;
use crate::plan::{Digest, MAX_BYTES, Manifest, POLICY_PATH, Policy, Problems};

/// A manifest or a policy as it was written, and what to call it in messages.
#[derive(Debug, Clone)]
pub struct Document {
    pub name: String,
    pub bytes: Vec<u8>,
}

impl Document {
    /// Reads just past the size limit, so that an enormous file is refused at once.
    pub fn read(path: &Path) -> std::io::Result<Self> {
        let mut bytes = Vec::new();
        File::open(path)?.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes)?;
        Ok(Self { name: path.display().to_string(), bytes })
    }

    /// Writes the manifest that gives the goal to one agent of this role, so that nothing has to be planned.
    pub fn for_one_agent(role: &str, goal: &str, description: Option<&str>) -> Result<Self> {
        let role = role.to_lowercase();
        // Only a goal that asks something can be met by an answer. Any other still needs its change.
        let ends_with_question_mark = |word: &str| word.trim_end_matches(['!', ')', '"', '*']).ends_with(['?', '？']);
        let is_question = goal.split_whitespace().any(ends_with_question_mark);
        let node = json!({"id": role, "agent": role, "prompt": "{goal}", "may_answer": is_question});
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

pub struct LoadedPolicy {
    pub parsed: Policy,
    pub document: Option<Document>,
    pub commit: Option<CommitId>,
}

impl LoadedPolicy {
    pub fn from_working_file(checkout: &Checkout) -> Result<Self> {
        Self::find(checkout, None, |path| match Document::read(&checkout.root.join(path)) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            read => Ok(Some(read.with_context(|| format!("cannot read {path}"))?.bytes)),
        })
    }

    pub fn from_commit(checkout: &Checkout, revision: &Revision) -> Result<Self> {
        Self::find(checkout, Some(revision.commit.clone()), |path| checkout.read(&revision.tree, path))
    }

    fn find(
        checkout: &Checkout,
        commit: Option<CommitId>,
        read: impl Fn(&str) -> Result<Option<Vec<u8>>>,
    ) -> Result<Self> {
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
            return Ok(Self { parsed: Policy::default(), document: None, commit });
        };
        Ok(Self { parsed: Policy::read(&name, &bytes)?, document: Some(Document { name, bytes }), commit })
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
