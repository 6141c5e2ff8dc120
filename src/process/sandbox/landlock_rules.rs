//! The description of a Landlock jail, and the versions of the kernel's interface (its ABI) that matter to it.

use std::path::PathBuf;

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
    pub(super) cuts_network: bool,
    /// The [`PathGrants`] of every child. They are many and a warden rarely needs them, so they stay unparsed.
    pub(super) shared: Box<RawValue>,
    /// The paths of this child alone.
    pub(super) own: PathGrants,
    /// The [`SharedView`](super::view::SharedView), also unparsed. Without one, the child sees the host's mounts.
    pub(super) view: Option<Box<RawValue>>,
    /// The view lacks the host's socket files.
    pub(super) hides_socket_files: bool,
    pub(super) directories: OwnDirectories,
}

impl LandlockRules {
    /// Lists the paths that this child alone may write to.
    pub fn own_writable(&self) -> &[PathBuf] {
        &self.own.write
    }

    /// Tells whether the only way to close the host's Unix sockets is to let the child make none at all.
    pub(super) fn needs_socket_filter(&self) -> bool {
        // Abstract sockets belong to a network's namespace.
        let closes_abstract_ones = self.cuts_network || self.abi >= ABI_SIGNALS;
        let closes_files = self.hides_socket_files || self.abi >= ABI_SOCKETS;
        !(self.opens_unix_sockets || (closes_abstract_ones && closes_files))
    }
}
