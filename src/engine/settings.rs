//! What a caller asks of a run.

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::event::{Identity, ObjectId, PolicyOrigin, PolicySource, Revision, Shard};
use crate::evidence::Signer;
use crate::git::Checkout;
use crate::plan::{Digest, MAX_BYTES, POLICY_PATH, Policy};

/// Asks a person whether a node may start on a tree. It gives up once its last argument says that the run is stopping.
pub type Ask = Box<dyn Fn(&str, &ObjectId, &dyn Fn() -> bool) -> bool + Sync>;

pub struct Settings {
    pub checkout: Checkout,
    pub start: Revision,
    pub policy: LoadedPolicy,
    pub signer: Signer,
    /// Without one, it comes from resumed evidence, else from the goal; else only the gates run.
    pub manifest: Option<Document>,
    pub goal: Option<String>,
    pub out: Option<PathBuf>,
    pub jobs: Option<u32>,
    pub resume: Vec<PathBuf>,
    /// Receipts that are accepted although another key signed them.
    pub resume_digests: Vec<Digest>,
    pub shard: Option<Shard>,
    pub no_agents: bool,
    /// The start already has the manifest's commits; see [`super::skip_delivered`].
    pub delivered: bool,
    pub approve: Vec<String>,
    /// Who gives the approvals.
    pub approver: String,
    pub ask: Option<Ask>,
    pub identity: Identity,
    /// The tree that `only_new_failures` compares with, if not the start tree.
    pub merge_base: Option<ObjectId>,
    /// More files and directories that no child may read.
    pub hidden: Vec<PathBuf>,
    /// More names and values to mask.
    pub secrets: Vec<(String, String)>,
    /// What the caller has to tell the user. It goes into the log.
    pub warnings: Vec<String>,
}

impl Settings {
    pub fn new(checkout: Checkout, start: Revision, policy: LoadedPolicy, signer: Signer) -> Self {
        Self {
            approver: checkout
                .user()
                .or_else(|| crate::process::variable("USER"))
                .unwrap_or_else(|| "the local user".to_owned()),
            checkout,
            start,
            policy,
            signer,
            manifest: None,
            goal: None,
            out: None,
            jobs: None,
            resume: Vec::new(),
            resume_digests: Vec::new(),
            shard: None,
            no_agents: false,
            delivered: false,
            approve: Vec::new(),
            ask: None,
            identity: Identity::default(),
            merge_base: None,
            hidden: Vec::new(),
            secrets: Vec::new(),
            warnings: Vec::new(),
        }
    }
}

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
}

pub struct LoadedPolicy {
    pub rules: Policy,
    pub document: Option<Document>,
    pub commit: Option<ObjectId>,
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
        commit: Option<ObjectId>,
        read: impl Fn(&str) -> Result<Option<Vec<u8>>>,
    ) -> Result<Self> {
        let name = checkout.path_of(POLICY_PATH);
        let Some(bytes) = read(&name)? else {
            // Going on with no gates would be the wrong way to meet a slip of the pen.
            for slip in ["policy.yml", "Policy.yaml", "policy.YAML", "policy.json"]
                .map(|slip| name.replace("policy.yaml", slip))
            {
                anyhow::ensure!(read(&slip)?.is_none(), "{slip} is not read\nhelp: rename it to {name}");
            }
            return Ok(Self { rules: Policy::default(), document: None, commit });
        };
        Ok(Self { rules: Policy::read(&name, &bytes)?, document: Some(Document { name, bytes }), commit })
    }

    /// `digest` names the stored copy.
    pub(super) fn origin(&self, digest: Option<Digest>) -> PolicyOrigin {
        let source = match (&self.document, &self.commit) {
            (None, _) => PolicySource::Defaults,
            (Some(_), None) => PolicySource::WorkingFile,
            (Some(_), Some(_)) => PolicySource::Commit,
        };
        PolicyOrigin { source, commit: self.commit.clone(), digest }
    }
}
