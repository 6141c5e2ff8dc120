//! Reads the Action's inputs. An empty one counts as not given.

use std::fmt::Display;
use std::str::FromStr;

use anyhow::{Context, Result, anyhow, ensure};
use strum::{Display, EnumString, VariantNames};

use crate::base::with_hint;
use crate::event::Shard;
use crate::evidence::{KeyOrigin, Signer};
use crate::plan::{Digest, suggest};
use crate::process::variable;

const DEFAULT_MAX_SHARDS: u32 = 8;
const DEFAULT_TRIGGER_LABEL: &str = "paraph";

/// The inputs that are no secrets. `action.yml` describes each.
pub struct Inputs {
    pub manifest: Option<String>,
    pub goal: Option<String>,
    pub agent: Option<String>,
    pub trigger_label: String,
    pub working_directory: String,
    pub deliver: Deliver,
    pub pull_request: PullRequestSettings,
    pub sign_commits: bool,
    pub stage: Stage,
    pub fetched: Option<String>,
    pub shard: Option<Shard>,
    pub max_shards: u32,
    pub resume: Vec<String>,
    pub resume_digests: Vec<Digest>,
    pub approve: Vec<String>,
    pub comment: bool,
    pub ledger: bool,
}

/// The inputs that shape a pull request.
pub struct PullRequestSettings {
    /// In this, `{title}` stands for the title that paraph would choose.
    pub title: Option<String>,
    pub draft: bool,
    pub labels: Vec<String>,
    pub reviewers: Vec<String>,
}

/// How a result reaches GitHub.
#[derive(Clone, Copy, Default, PartialEq, Display, EnumString, VariantNames)]
#[strum(serialize_all = "kebab-case", ascii_case_insensitive)]
pub enum Deliver {
    #[default]
    None,
    Branch,
    PullRequest,
    Push,
}

/// Which part of a workflow's run this job does.
#[derive(Clone, Copy, Default, PartialEq, Display, EnumString, VariantNames)]
#[strum(serialize_all = "kebab-case", ascii_case_insensitive)]
pub enum Stage {
    #[default]
    All,
    Plan,
    /// Acknowledges a request, and reads from GitHub what the jobs after it may not.
    Fetch,
    Run,
    Recheck,
    Publish,
}

impl Inputs {
    pub fn read() -> Result<Self> {
        let words = |name| list(name, &['\n', ',', ' ']);
        let inputs = Self {
            manifest: input("manifest"),
            goal: input("goal"),
            agent: input("agent"),
            trigger_label: input("trigger-label").unwrap_or_else(|| DEFAULT_TRIGGER_LABEL.to_owned()),
            pull_request: PullRequestSettings {
                title: input("title"),
                draft: single("draft")?.unwrap_or(false),
                labels: list("labels", &['\n', ',']),
                reviewers: words("reviewers"),
            },
            sign_commits: single("sign-commits")?.unwrap_or(false),
            fetched: input("fetched"),
            working_directory: input("working-directory").unwrap_or_default(),
            deliver: choice("deliver")?,
            stage: choice("stage")?,
            shard: single("shard")?,
            max_shards: single("max-shards")?.unwrap_or(DEFAULT_MAX_SHARDS),
            resume: list("resume", &['\n', ',']),
            resume_digests: words("resume-digest")
                .iter()
                .map(|hex| parse("resume-digest", hex))
                .collect::<Result<_>>()?,
            approve: words("approve"),
            comment: single("comment")?.unwrap_or(true),
            ledger: single("ledger")?.unwrap_or(false),
        };
        ensure!(
            (1..=Shard::MOST).contains(&inputs.max_shards),
            with_hint("the input `max-shards` is out of range", format!("a matrix has 1 to {} jobs", Shard::MOST))
        );
        ensure!(
            inputs.shard.is_none() || matches!(inputs.stage, Stage::All | Stage::Run),
            with_hint(
                format!("the stage `{}` takes no `shard`", inputs.stage),
                "give it only to the jobs of the matrix"
            )
        );
        ensure!(
            inputs.agent.is_none() || inputs.manifest.is_none(),
            with_hint("the inputs `agent` and `manifest` both say who does the work", "keep one of them")
        );
        ensure!(
            inputs
                .agent
                .as_ref()
                .is_none_or(|role| role.chars().all(|part| part.is_ascii_alphanumeric() || "-_".contains(part))),
            with_hint("the input `agent` is not the name of a role", "give one such as `backend` or `analyst`")
        );
        Ok(inputs)
    }

    /// Tells whether the workflow has work of its own, which needs no request.
    pub fn has_standing_task(&self) -> bool {
        self.manifest.is_some() || self.goal.is_some()
    }

    /// Tells whether this job writes a comment. `is_reply` says that it would answer a request.
    pub fn writes_comment(&self, is_reply: bool) -> bool {
        let is_first_job = self.stage == Stage::Fetch && self.approve.is_empty();
        self.comment && token().is_some() && (self.is_final_job() || (is_reply && is_first_job))
    }

    /// Tells whether this job delivers the result and writes the checks. Other jobs only hand their evidence over.
    pub fn is_final_job(&self) -> bool {
        matches!(self.stage, Stage::All | Stage::Publish) && self.shard.is_none()
    }
}

pub fn token() -> Option<String> {
    input("github-token").or_else(|| variable("GITHUB_TOKEN"))
}

/// Reads the signing key that the workflow gave, if it gave one.
pub fn signer() -> Result<Option<Signer>> {
    if let Some(pem) = input("signing-key") {
        Ok(Some(Signer::from_pem(&pem, KeyOrigin::Provided).context("the input `signing-key` is not usable")?))
    } else if variable("PARAPH_SIGNING_KEY").is_some() {
        Ok(Some(Signer::choose(None)?))
    } else {
        Ok(None)
    }
}

pub fn with_audit_key(mut signer: Signer) -> Signer {
    signer.audit_secret = input("audit-key").or(signer.audit_secret);
    signer
}

/// Gives the names and values of the inputs that must be masked.
pub fn secrets() -> Vec<(String, String)> {
    let named = ["github-token", "signing-key", "audit-key"].into_iter();
    named.filter_map(|name| Some((format!("the input {name}"), input(name)?))).collect()
}

fn input(name: &str) -> Option<String> {
    let value = variable(&format!("INPUT_{}", name.to_uppercase()))?;
    Some(value.trim().to_owned()).filter(|value| !value.is_empty())
}

fn list(name: &str, separators: &[char]) -> Vec<String> {
    let text = input(name).unwrap_or_default();
    text.split(separators).map(str::trim).filter(|item| !item.is_empty()).map(str::to_owned).collect()
}

fn single<T: FromStr<Err: Display>>(name: &str) -> Result<Option<T>> {
    input(name).map(|text| parse(name, &text)).transpose()
}

fn parse<T: FromStr<Err: Display>>(name: &str, text: &str) -> Result<T> {
    text.to_lowercase().parse().map_err(|why| anyhow!("the input `{name}` is not usable: {why}"))
}

/// Reads an input that names a variant of an enum, and suggests the nearest for a mistake.
fn choice<T: Default + FromStr + VariantNames>(name: &str) -> Result<T> {
    let Some(text) = input(name) else { return Ok(T::default()) };
    let help = || suggest(&text, T::VARIANTS.iter().copied());
    text.parse().map_err(|_| anyhow!(with_hint(format!("the input `{name}` cannot be `{text}`"), help())))
}
