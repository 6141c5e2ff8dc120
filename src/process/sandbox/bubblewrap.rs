//! The bubblewrap backend: a child gets namespaces of its own, in which only what it may see is mounted.

use std::path::Path;

use anyhow::{Context, Result};

use super::view::View;
use crate::process::{Place, find_program};

/// The arguments that are the same for every child.
pub struct Profile(Vec<String>);

impl Profile {
    pub fn new(view: &View) -> Result<Self> {
        let program = find_program("bwrap").context("`bwrap` is not on PATH")?;
        let mut argv = vec![text(&program)];
        let isolation = "--die-with-parent --unshare-user --unshare-pid --unshare-ipc --cap-drop ALL --proc /proc --dev /dev --tmpfs /tmp";
        argv.extend(isolation.split(' ').map(str::to_owned));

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
        Ok(Self(argv))
    }

    pub fn wrap(&self, child: Vec<String>, place: &Place) -> Vec<String> {
        let mut argv = self.0.clone();
        argv.extend(place.readable.iter().flat_map(|path| bind("--ro-bind-try", path)));
        argv.extend(place.writable.iter().filter(|path| !path.is_symlink()).flat_map(|path| bind("--bind", path)));
        argv.extend(["--chdir".to_owned(), text(&place.directory), "--".to_owned()]);
        argv.extend(child);
        argv
    }

    pub fn enforced(&self) -> Vec<&'static str> {
        vec![
            "files",
            "truncation",
            "file-modes",
            "no-new-privileges",
            "no-capabilities",
            "signals",
            "process-list",
            "unix-socket-files",
        ]
    }
}

fn bind(how: &str, path: &Path) -> Vec<String> {
    vec![how.to_owned(), text(path), text(path)]
}

fn text(path: &Path) -> String {
    path.display().to_string()
}
