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

/// The inputs that are no secrets. `action.yml` describes each.
pub struct Inputs {
    pub manifest: Option<String>,
    pub goal: Option<String>,
    pub working_directory: String,
    pub deliver: Deliver,
    pub stage: Stage,
    pub shard: Option<Shard>,
    pub max_shards: u32,
    pub resume: Vec<String>,
    pub resume_digests: Vec<Digest>,
    pub approve: Vec<String>,
    pub comment: bool,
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
    /// Brings the evidence that a waiver is for into this workflow run.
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
        Ok(inputs)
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
