//! The description of a Landlock jail, and the versions of the kernel's interface (its ABI) that matter to it.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::shared_paths::PathGrants;

/// From this ABI on, Landlock keeps a child from emptying a file outside its jail.
pub const ABI_TRUNCATION: i32 = 3;
/// From this ABI on, Landlock keeps a child from signalling a process outside its jail.
pub const ABI_SIGNALS: i32 = 6;

/// The rules of one child's jail, as they are sent to a warden.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct LandlockRules {
    pub(super) abi: i32,
    pub(super) opens_unix_sockets: bool,
    /// The [`PathGrants`] of every child. They are many and a warden rarely needs them, so they stay unparsed.
    pub(super) shared: Box<RawValue>,
    /// The paths of this child alone.
    pub(super) own: PathGrants,
}
