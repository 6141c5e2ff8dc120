//! The description of a Landlock jail, and the versions of the kernel's interface (its ABI) that matter to it.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::shared_paths::PathGrants;
use super::view::OwnDirectories;

/// From this ABI on, Landlock keeps a child from emptying a file outside its jail.
pub const ABI_TRUNCATION: i32 = 3;
/// From this ABI on, Landlock keeps a child from signalling a process outside its jail, and from its abstract sockets.
pub const ABI_SIGNALS: i32 = 6;
/// From this ABI on, Landlock itself closes the host's socket files.
pub const ABI_SOCKETS: i32 = 9;

/// The rules of one child's jail, as they are sent to a warden.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct LandlockRules {
    pub(super) abi: i32,
    pub(super) opens_unix_sockets: bool,
    /// The [`PathGrants`] of every child. They are many and a warden rarely needs them, so they stay unparsed.
    pub(super) shared: Box<RawValue>,
    /// The paths of this child alone.
    pub(super) own: PathGrants,
    /// The [`SharedView`](super::view::SharedView), also unparsed. Without one, the child sees the host's mounts.
    pub(super) view: Option<Box<RawValue>>,
    pub(super) directories: OwnDirectories,
}

impl LandlockRules {
    /// Tells whether the only way to close the host's Unix sockets is to let the child make none at all.
    pub(super) fn needs_socket_filter(&self) -> bool {
        let closed_from = if self.view.is_some() { ABI_SIGNALS } else { ABI_SOCKETS };
        !self.opens_unix_sockets && self.abi < closed_from
    }
}
