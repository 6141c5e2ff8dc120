//! The bubblewrap backend: a child gets namespaces of its own, in which only what it may see is mounted.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::backend::SandboxBackend;
use super::hint::{self, ClosedPaths};
use super::shared_paths::{SharedPaths, is_socket};
use super::view::{TMP, first_steps_into_tmp};
use crate::process::own_home::ACCOUNTS;
use crate::process::{ChildSettings, Command, find_program};

/// The place of paraph's executable inside the sandbox.
const OWN_PROGRAM: &str = "/run/paraph/paraph";

pub struct Bubblewrap {
    /// The start of the command line, which is the same for every child.
    common: BwrapArguments,
    /// The mounts that every child has. They follow the child's `/tmp`, since some may lie under it.
    shared_mounts: BwrapArguments,
    /// The places of those mounts.
    shared_places: Vec<PathBuf>,
    /// The path of paraph's own executable, which opens the gateway's listeners. It is set only when the network is cut.
    own_program: Option<PathBuf>,
    /// The host's sockets that a child could see, such as its resolver's. They are covered when the network is cut.
    covered_sockets: Vec<PathBuf>,
    /// A path of the policy holds a socket of the host, which children can then use.
    shows_host_sockets: bool,
}

/// A command line of `bwrap` that is being put together.
#[derive(Clone)]
struct BwrapArguments(Vec<String>);

/// What is mounted at a path that all children share.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Mount {
    /// The path itself is mounted, read-only.
    Readable,
    /// An empty file covers a hidden file.
    EmptyFile,
    /// An empty directory covers a hidden directory.
    EmptyDirectory,
}

impl Bubblewrap {
    pub fn new(paths: &SharedPaths, cuts_network: bool) -> Result<Self> {
        let program = find_program("bwrap").context("`bwrap` is not on PATH")?;
        let mut common = BwrapArguments(vec![text(&program)]);
        common.add(&["--die-with-parent", "--unshare-user", "--unshare-pid", "--unshare-ipc", "--cap-drop", "ALL"]);
        common.add(&["--proc", "/proc", "--dev", "/dev"]);
        let (mut own_program, mut covered_sockets) = (None, Vec::new());
        if cuts_network {
            common.add(&["--unshare-net"]);
            own_program = Some(std::env::current_exe()?);
            covered_sockets.extend(paths.host_sockets().into_iter().filter(|socket| paths.can_read(socket)));
            covered_sockets.extend(paths.sockets_in_policy_paths());
        }
        let mut mounts = BwrapArguments(Vec::new());
        for (path, mount) in shared_mounts(paths) {
            match mount {
                Mount::Readable => mounts.bind("--ro-bind", path),
                Mount::EmptyFile => mounts.add(&["--ro-bind", "/dev/null", &text(path)]),
                Mount::EmptyDirectory => mounts.add(&["--tmpfs", &text(path)]),
            }
        }
        for path in &paths.policy.read {
            mounts.bind("--ro-bind-try", path);
        }
        for path in &paths.policy.write {
            mounts.bind("--bind-try", path);
        }
        let shared_places = [paths.roots.as_slice(), &paths.policy.read, &paths.policy.write].concat();
        let shows_host_sockets = !cuts_network && !paths.sockets_in_policy_paths().is_empty();
        Ok(Self { common, shared_mounts: mounts, shared_places, own_program, covered_sockets, shows_host_sockets })
    }

    /// Mounts the child's `/tmp`, which it shares with the other children of its worktree.
    fn add_tmp(&self, arguments: &mut BwrapArguments, child: &ChildSettings) {
        match &child.system_temp {
            Some(directory) => arguments.add(&["--bind", &text(directory), TMP]),
            None => arguments.add(&["--tmpfs", TMP]),
        }
        for step in first_steps_into_tmp(self.shared_places.iter().chain(&child.readable).chain(&child.writable)) {
            arguments.add(&["--tmpfs", &text(&step)]);
        }
    }

    fn cuts_network(&self) -> bool {
        self.own_program.is_some()
    }
}

impl SandboxBackend for Bubblewrap {
    fn name(&self) -> &'static str {
        "bubblewrap"
    }

    fn confine(&self, command: &mut Command, child: &ChildSettings) {
        let mut arguments = self.common.clone();
        self.add_tmp(&mut arguments, child);
        arguments.0.extend_from_slice(&self.shared_mounts.0);
        for path in &child.readable {
            arguments.bind("--ro-bind-try", path);
        }
        // A child must not be able to swap its directory for a link, and so open another to the next child.
        for path in child.writable.iter().filter(|path| !path.is_symlink()) {
            arguments.bind("--bind", path);
        }
        if let Some(accounts) = &child.accounts {
            arguments.add(&["--ro-bind", &text(accounts), ACCOUNTS]);
        }
        arguments.add(&["--chdir", &text(&child.directory)]);
        for socket in self.covered_sockets.iter().filter(|socket| is_socket(socket)) {
            arguments.add(&["--ro-bind", "/dev/null", &text(socket)]);
        }
        let mut in_front = Vec::new();
        if let (Some(program), Some(listeners)) = (&self.own_program, &mut command.listeners) {
            arguments.add(&["--ro-bind", &text(program), OWN_PROGRAM]);
            in_front.push(OWN_PROGRAM.to_owned());
            in_front.extend(listeners.leave_to_command());
        }
        // With a read-only root, a write that would vanish with the sandbox fails instead, and draws a hint.
        arguments.add(&["--remount-ro", "/", "--"]);
        let child_argv = std::mem::take(&mut command.argv);
        command.argv = [arguments.0, in_front, child_argv].concat();
    }

    fn has_namespaces(&self) -> bool {
        true
    }

    fn enforced(&self) -> Vec<&'static str> {
        super::backend::in_own_namespaces(self.cuts_network(), self.shows_host_sockets)
    }

    fn explain_denial(&self, output: &str, paths: &SharedPaths, child: &ChildSettings) -> Option<String> {
        hint::about_paths(output, paths, child, ClosedPaths::LookAbsent)
    }
}

impl BwrapArguments {
    fn add(&mut self, arguments: &[&str]) {
        self.0.extend(arguments.iter().map(ToString::to_string));
    }

    /// Mounts a path at the same place inside the sandbox.
    fn bind(&mut self, option: &str, path: &Path) {
        self.add(&[option, &text(path), &text(path)]);
    }
}

/// Lists the readable roots and the hidden paths within them. A later mount lies on top, so the deepest come last.
fn shared_mounts(paths: &SharedPaths) -> Vec<(&Path, Mount)> {
    let mut mounts = Vec::new();
    for root in &paths.roots {
        mounts.push((root.as_path(), Mount::Readable));
    }
    for hidden in &paths.hidden {
        if hidden.exists() && paths.roots.iter().any(|root| hidden.starts_with(root)) {
            mounts.push((hidden.as_path(), if hidden.is_dir() { Mount::EmptyDirectory } else { Mount::EmptyFile }));
        }
    }
    mounts.sort();
    mounts
}

fn text(path: &Path) -> String {
    path.display().to_string()
}
