//! The bubblewrap backend: a child gets namespaces of its own, in which only what it may see is mounted.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::relay;
use super::view::View;
use crate::process::{ChildSettings, find_program};

pub struct Profile {
    /// The arguments that are the same for every child.
    argv: Vec<String>,
    /// With the network cut: paraph's own executable, which serves as the relay.
    relay: Option<PathBuf>,
}

impl Profile {
    pub fn new(view: &View, cut_network: bool) -> Result<Self> {
        let program = find_program("bwrap").context("`bwrap` is not on PATH")?;
        let mut argv = vec![text(&program)];
        let isolation = "--die-with-parent --unshare-user --unshare-pid --unshare-ipc --cap-drop ALL --proc /proc --dev /dev --tmpfs /tmp";
        argv.extend(isolation.split(' ').map(str::to_owned));
        argv.extend(cut_network.then(|| "--unshare-net".to_owned()));

        let covered = view
            .hidden
            .iter()
            .filter(|hidden| hidden.exists() && view.roots.iter().any(|root| hidden.starts_with(root)));
        let mut mounts: Vec<(&Path, Vec<String>)> =
            view.roots.iter().map(|root| (root.as_path(), bind("--ro-bind", root))).collect();
        mounts.extend(covered.map(|path| {
            let cover = if path.is_dir() { vec!["--tmpfs"] } else { vec!["--ro-bind", "/dev/null"] };
            (path.as_path(), cover.into_iter().map(str::to_owned).chain([text(path)]).collect())
        }));
        // A later mount lies on top, so the deepest go last.
        mounts.sort();
        argv.extend(mounts.into_iter().flat_map(|(_, arguments)| arguments));
        argv.extend(view.policy.read.iter().flat_map(|path| bind("--ro-bind-try", path)));
        argv.extend(view.policy.write.iter().flat_map(|path| bind("--bind-try", path)));
        Ok(Self { argv, relay: cut_network.then(std::env::current_exe).transpose()? })
    }

    pub fn wrap(&self, child: Vec<String>, settings: &ChildSettings) -> Vec<String> {
        let mut argv = self.argv.clone();
        argv.extend(settings.readable.iter().flat_map(|path| bind("--ro-bind-try", path)));
        argv.extend(settings.writable.iter().filter(|path| !path.is_symlink()).flat_map(|path| bind("--bind", path)));
        argv.extend(["--chdir".to_owned(), text(&settings.directory)]);
        let proxy_socket = self.relay.as_ref().zip(settings.proxy_socket.as_ref());
        if let Some((binary, proxy_socket)) = proxy_socket {
            argv.extend(
                ["--ro-bind", &text(binary), relay::BINARY, "--ro-bind", &text(&proxy_socket.socket), relay::SOCKET]
                    .map(str::to_owned),
            );
        }
        // A write that would vanish with the sandbox is to fail, and draw a hint.
        argv.extend(["--remount-ro", "/", "--"].map(str::to_owned));
        argv.extend(proxy_socket.into_iter().flat_map(|(_, proxy_socket)| relay::argv(proxy_socket.port)));
        argv.extend(child);
        argv
    }

    pub fn enforced(&self) -> Vec<&'static str> {
        let mut protections = vec![
            "files",
            "truncation",
            "file-modes",
            "no-new-privileges",
            "no-capabilities",
            "signals",
            "process-list",
            "unix-socket-files",
        ];
        // Abstract Unix sockets belong to the network's namespace, so they close with it.
        protections.extend(self.relay.iter().flat_map(|_| ["unix-sockets", "network"]));
        protections
    }
}

fn bind(how: &str, path: &Path) -> Vec<String> {
    vec![how.to_owned(), text(path), text(path)]
}

fn text(path: &Path) -> String {
    path.display().to_string()
}
