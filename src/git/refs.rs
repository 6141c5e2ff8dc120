//! Gives each child's repository a copy of the user's tags, branches and remote-tracking branches.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};

use super::{Git, Store};

const SHOWN: [&[u8]; 3] = [b"refs/heads/", b"refs/remotes/", b"refs/tags/"];
/// This tells git that the refs are in order, and that each annotated tag is followed by what it points to. Git then
/// neither reads the whole file to find one ref, nor opens every tag.
const HEADER: &[u8] = b"# pack-refs with: peeled fully-peeled sorted \n";
/// This is the one symbolic ref that a clone has. It names the default branch.
const DEFAULT_BRANCH: &str = "refs/remotes/origin/HEAD";

/// The user's refs, as they were when the run began.
pub(super) struct VisibleRefs {
    /// All of them, as the content of a `packed-refs` file. That is one file to write, however many there are.
    packed: Vec<u8>,
    /// The ref that [`DEFAULT_BRANCH`] stands for.
    default_branch: Option<Vec<u8>>,
}

impl VisibleRefs {
    /// Reads the refs of the repository that `git` is prepared for. The branches of earlier results are left out.
    pub fn read(git: &Git) -> Result<Self> {
        // Without paranoia, git passes over a ref whose object is gone.
        let listing = git.clone().env("GIT_REF_PARANOIA", "0").ask(&["show-ref", "--dereference"]);
        let mut packed = HEADER.to_vec();
        let mut default_branch = None;
        for line in listing.context("cannot list the repository's tags and branches")?.stdout.split(|b| *b == b'\n') {
            let Some(space) = memchr::memchr(b' ', line) else { continue };
            let (object, name) = (&line[..space], &line[space + 1..]);
            if !is_shown(name) {
                continue;
            }
            if name == DEFAULT_BRANCH.as_bytes() {
                default_branch = git.run(&["symbolic-ref", DEFAULT_BRANCH]).ok();
            }
            if name.ends_with(b"^{}") {
                packed.push(b'^');
                packed.extend_from_slice(object);
            } else {
                packed.extend_from_slice(line);
            }
            packed.push(b'\n');
        }
        Ok(Self { packed, default_branch })
    }

    /// Writes the refs into a new git directory. They are a copy, so a child may change them as it likes.
    pub fn write_to(&self, git_dir: &Path) -> Result<()> {
        fs::write(git_dir.join("packed-refs"), &self.packed)?;
        if let Some(branch) = &self.default_branch {
            fs::create_dir_all(git_dir.join("refs/remotes/origin"))?;
            fs::write(git_dir.join(DEFAULT_BRANCH), [b"ref: ", branch.as_slice()].concat())?;
        }
        Ok(())
    }
}

fn is_shown(name: &[u8]) -> bool {
    let branch = name.strip_prefix(b"refs/heads/").and_then(|branch| str::from_utf8(branch).ok());
    SHOWN.iter().any(|prefix| name.starts_with(prefix)) && branch.and_then(Store::run_id_of_branch).is_none()
}
