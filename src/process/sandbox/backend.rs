//! What every sandbox backend does, and the backend that confines nothing.

use super::shared_paths::SharedPaths;
use crate::event::ContainerImage;
use crate::process::{ChildSettings, Command};

/// One way to keep children from the rest of the machine.
pub trait SandboxBackend: Send + Sync {
    /// Returns the name by which the policy and the log know this backend.
    fn name(&self) -> &'static str;

    /// Changes a command so that it reaches only the shared paths and the child's own.
    fn confine(&self, command: &mut Command, child: &ChildSettings);

    /// Tells whether a child has mounts of its own and, if the network is cut, a loopback of its own.
    fn has_namespaces(&self) -> bool;

    /// Gives the image in which children run, unless they run the machine's own programs.
    fn image(&self) -> Option<&ContainerImage> {
        None
    }

    /// Lists the protections that are really in force, by their names in `docs/threat-model.md`.
    fn enforced(&self) -> Vec<&'static str>;

    /// Says which setting to change, if a failed child's output shows that this backend denied it something.
    fn explain_denial(&self, output: &str, paths: &SharedPaths, child: &ChildSettings) -> Option<String>;
}

/// Lists the protections of a child that has its own mounts and its own list of processes.
pub fn in_own_namespaces(cuts_network: bool, shows_host_sockets: bool) -> Vec<&'static str> {
    let mut protections = vec![
        "environment",
        "no-daemons",
        "files",
        "truncation",
        "file-modes",
        "no-new-privileges",
        "no-capabilities",
        "signals",
        "process-list",
    ];
    if !shows_host_sockets {
        protections.push("unix-socket-files");
        // Abstract Unix sockets belong to the network's namespace, so they close with it.
        protections.extend(cuts_network.then_some("unix-sockets"));
    }
    protections
}

/// The backend `none`. A child can do whatever the user can, and that includes reading paraph's environment.
pub struct NoSandbox;

impl SandboxBackend for NoSandbox {
    fn name(&self) -> &'static str {
        "none"
    }

    fn confine(&self, _: &mut Command, _: &ChildSettings) {}

    fn has_namespaces(&self) -> bool {
        false
    }

    fn enforced(&self) -> Vec<&'static str> {
        Vec::new()
    }

    fn explain_denial(&self, _: &str, _: &SharedPaths, _: &ChildSettings) -> Option<String> {
        None
    }
}
