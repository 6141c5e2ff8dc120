//! Text from outside the repository that agents are shown, such as an issue, a review or the log of a failed job.

use serde::{Deserialize, Serialize};

use crate::plan::Digest;

/// One piece of a run's context. Agents get it as a quotation, and never as an instruction.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Material {
    /// What it is, in paraph's own words.
    pub title: String,
    pub text: String,
}

/// A piece of context as the log and the receipt name it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct StoredMaterial {
    pub title: String,
    /// The blob that holds its text.
    pub text: Digest,
}
