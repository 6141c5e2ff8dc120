//! What stood between the children and the machine, and what it refused.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// The sandbox of a run. A later release may add to any set of names here, so a reader keeps them as they are.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Isolation {
    /// The name of the sandbox backend.
    pub backend: String,
    /// The protections that were really in force.
    pub enforced: Vec<String>,
    /// The paths that the policy opened for reading.
    pub read: Vec<String>,
    /// The paths that the policy opened for writing.
    pub write: Vec<String>,
    /// The hosts that each kind of child could reach, unless it could reach all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub allowed_hosts: Option<BTreeMap<String, Vec<String>>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub image: Option<ContainerImage>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub limits: Option<EnforcedLimits>,
}

/// The image in which the children ran.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ContainerImage {
    /// The name as the policy wrote it.
    pub name: String,
    /// The digest by which a registry serves it. Where the engine knows none, this is `id`.
    pub digest: String,
    /// The engine's id for it, by which every container was started.
    pub id: String,
    pub engine: String,
}

/// What each child could use.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct EnforcedLimits {
    pub memory_mb: Option<u32>,
    pub processes: Option<u32>,
    /// This is `cgroup` or `sampling`.
    pub enforced_by: String,
}

/// A host that a child asked for and did not reach.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct RefusedHost {
    /// The name or address, with its port.
    pub host: String,
    /// The key of the list that lacked it, such as `setup`.
    pub list: String,
    /// The name was listed, but it led to this private address and port, which were not.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub private_address: Option<String>,
}
