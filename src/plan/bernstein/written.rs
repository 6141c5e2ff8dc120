//! A Bernstein plan as it is written. Only the fields that are carried over have a name here.

use indexmap::IndexMap;
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::plan::values::{self, Strings};

/// The fields that are not carried over, whether Bernstein knows them or not.
pub type OtherFields = IndexMap<String, IgnoredAny>;

#[derive(Deserialize)]
pub struct StagedPlan {
    pub name: Option<String>,
    pub description: Option<String>,
    pub cli: Option<String>,
    #[serde(default)]
    pub constraints: Strings,
    #[serde(default)]
    pub context_files: Strings,
    #[serde(default, deserialize_with = "values::section")]
    pub stages: Vec<PlanStage>,
    #[serde(flatten)]
    pub others: OtherFields,
}

#[derive(Deserialize)]
pub struct PlanStage {
    pub name: String,
    pub description: Option<String>,
    #[serde(default)]
    pub depends_on: Strings,
    pub repo: Option<String>,
    #[serde(default, deserialize_with = "values::section")]
    pub steps: Vec<PlanStep>,
    #[serde(flatten)]
    pub others: OtherFields,
}

#[derive(Deserialize)]
pub struct PlanStep {
    title: Option<String>,
    /// The older name of `title`.
    goal: Option<String>,
    pub description: Option<String>,
    pub role: Option<String>,
    pub cli: Option<String>,
    pub model: Option<String>,
    pub effort: Option<String>,
    pub repo: Option<String>,
    #[serde(default)]
    pub files: Strings,
    #[serde(default, deserialize_with = "values::section")]
    pub completion_signals: Vec<CompletionSignal>,
    #[serde(flatten)]
    pub others: OtherFields,
}

#[derive(Deserialize)]
pub struct CompletionSignal {
    #[serde(rename = "type")]
    pub kind: SignalKind,
    pub value: Option<String>,
    pub path: Option<String>,
    pub command: Option<String>,
    pub contains: Option<String>,
    #[serde(flatten)]
    pub others: OtherFields,
}

#[derive(Clone, Copy, PartialEq, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum SignalKind {
    PathExists,
    GlobExists,
    TestPasses,
    FileContains,
    LlmReview,
    LlmJudge,
    SchemaValid,
    CriteriaMatch,
    HashStable,
    FiguresGrounded,
    AbsenceVerified,
}

impl PlanStep {
    pub fn title(&self) -> Option<&str> {
        text_of(&self.title).or(text_of(&self.goal))
    }
}

/// Gives a field's text without the space around it, or `None` if that leaves nothing.
pub fn text_of(field: &Option<String>) -> Option<&str> {
    field.as_deref().map(str::trim).filter(|text| !text.is_empty())
}
