//! Tells where a path really leads, and by which links.

use std::path::{Component, Path, PathBuf};

/// The kernel follows no more links than this in one path.
const MOST_LINKS: usize = 40;

/// Resolves the links in a path, also if its last parts do not exist yet.
pub fn real_path(path: &Path) -> PathBuf {
    if let Ok(real) = path.canonicalize() {
        return real;
    }
    match (path.parent(), path.file_name()) {
        (Some(parent), Some(name)) => real_path(parent).join(name),
        _ => path.to_owned(),
    }
}

/// Lists each link on the way to a path, at its real place and with its target.
pub fn links_on_the_way(path: &Path) -> Vec<(PathBuf, PathBuf)> {
    let (mut path, mut links) = (path.to_owned(), Vec::new());
    while links.len() < MOST_LINKS
        && let Some((link, rest)) = split_at_first_link(&path)
        && let Ok(target) = link.read_link()
    {
        path = link.parent().unwrap_or(&link).join(&target).components().chain(rest.components()).collect();
        links.push((link, target));
    }
    links
}

/// Returns the first link in a path, and what follows it. The link's own directory has no link and no `..` in it.
fn split_at_first_link(path: &Path) -> Option<(PathBuf, &Path)> {
    let mut walked = PathBuf::new();
    let mut components = path.components();
    while let Some(component) = components.next() {
        if component == Component::ParentDir {
            walked.pop();
            continue;
        }
        walked.push(component);
        if walked.is_symlink() {
            return Some((walked, components.as_path()));
        }
    }
    None
}
