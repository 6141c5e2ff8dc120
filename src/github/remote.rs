//! Fetches what the checkout lacks, and pushes. The token reaches git through its environment alone.

use std::time::Duration;

use anyhow::{Context, Result};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::context::JobContext;
use crate::base::with_hint;
use crate::event::{CommitId, Landing, Revision};
use crate::git::{Checkout, Git};
use crate::process::{Halt, Halted, variable};

/// How much more history each step of the search for a merge base asks for.
const DEEPENING: [&str; 3] = ["--deepen=64", "--deepen=1024", "--unshallow"];
/// What git says when the network or the server failed, and not the request.
const TRANSIENT_ERRORS: [&str; 8] =
    ["error: 5", "error: 429", "RPC failed", "hung up", "timed out", "Empty reply", "reset by peer", "early EOF"];
/// The pause before each further try of a fetch or a push.
const RETRY_PAUSES: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(3)];

/// The repository on GitHub, as git reaches it from the checkout.
pub struct Remote {
    pub git: Git,
    checkout: Checkout,
    /// The name of the remote, or its URL if the checkout has no `origin`.
    address: String,
    halt: Halt,
}

/// A file as a commit left it. A deleted file has zeros for its mode and its id.
pub struct ChangedEntry {
    pub path: String,
    pub mode: String,
    pub id: String,
}

/// Prepares git to talk to the job's GitHub.
pub fn with_token(mut git: Git, context: &JobContext) -> Git {
    // A transfer that has stalled for two minutes is given up.
    let mut settings =
        vec![("http.lowSpeedLimit".to_owned(), "1".to_owned()), ("http.lowSpeedTime".to_owned(), "120".to_owned())];
    if let Some(token) = &context.token {
        let header = format!("http.{}/.extraheader", context.server_url);
        let credentials = format!("Authorization: Basic {}", STANDARD.encode(format!("x-access-token:{token}")));
        // The empty value drops a header that actions/checkout left behind; GitHub refuses two.
        settings.extend([(header.clone(), String::new()), (header, credentials)]);
    }
    let first = variable("GIT_CONFIG_COUNT").and_then(|count| count.parse::<u16>().ok()).unwrap_or(0);
    for (index, (key, value)) in (u32::from(first)..).zip(settings) {
        git = git.env(&format!("GIT_CONFIG_KEY_{index}"), key).env(&format!("GIT_CONFIG_VALUE_{index}"), value);
        git = git.env("GIT_CONFIG_COUNT", index + 1);
    }
    git
}

impl Remote {
    pub fn of(checkout: &Checkout, context: &JobContext, halt: &Halt) -> Result<Self> {
        let git = with_token(Git::as_user(&checkout.root, halt)?, context);
        let has_origin = git.run(&["remote", "get-url", "origin"]).is_ok();
        let address = if has_origin { "origin".to_owned() } else { format!("{}.git", context.repository_url()) };
        Ok(Self { git, checkout: checkout.clone(), address, halt: halt.clone() })
    }

    /// Finds a commit and its tree, and fetches them if the checkout lacks them.
    pub fn revision(&self, commit: &CommitId) -> Result<Revision> {
        if let Ok(revision) = self.checkout.resolve(commit.as_str()) {
            return Ok(revision);
        }
        // A depth would make a whole clone shallow.
        let depth = if self.is_shallow() { "--depth=1" } else { "--quiet" };
        self.fetch(depth, &[commit])
            .with_context(|| format!("cannot fetch the commit {commit} (the job needs `contents: read`)"))?;
        self.checkout.resolve(commit.as_str())
    }

    /// Finds the commit at the tip of a branch on GitHub.
    pub fn tip(&self, branch: &str) -> Result<CommitId> {
        let name = format!("refs/heads/{branch}");
        let listed = self.run_with_retries(&["ls-remote", &self.address, &name])?;
        let found = listed.lines().find_map(|line| line.strip_suffix(&name)?.strip_suffix('\t'));
        Ok(found.context("there is no such branch")?.to_owned().into())
    }

    pub fn changes_between(&self, from: &CommitId, to: &CommitId) -> Result<Vec<ChangedEntry>> {
        self.changes(&format!("{to} {from}\n"))
    }

    /// Lists what each commit up to `head` changed, but for those that lead to one of `excluded`, which need not exist.
    pub fn changes_of_commits(&self, head: &CommitId, excluded: &[&str]) -> Result<Vec<ChangedEntry>> {
        let arguments = [&["rev-list", "--ignore-missing", head.as_str(), "--not"], excluded, &["--"]].concat();
        self.changes(&(self.git.text(&arguments)? + "\n"))
    }

    /// Each line of `commits` names a commit, and may then name the one to compare it with in place of its parent.
    fn changes(&self, commits: &str) -> Result<Vec<ChangedEntry>> {
        let arguments = ["diff-tree", "--stdin", "-r", "-z", "--no-renames", "--no-commit-id"];
        let fields = self.git.clone().stdin(commits.as_bytes()).paths(&arguments)?;
        let entry = |[status, path]: &[String; 2]| match status.split(' ').collect::<Vec<_>>()[..] {
            [_, mode, _, id, _] => Some(ChangedEntry { path: path.clone(), mode: mode.to_owned(), id: id.to_owned() }),
            _ => None,
        };
        Ok(fields.as_chunks().0.iter().filter_map(entry).collect())
    }

    /// Finds where `head` left `base`. A shallow checkout is deepened until that shows.
    pub fn merge_base(&self, base: &CommitId, head: &CommitId) -> Result<Revision> {
        let find = || self.git.text(&["merge-base", base.as_str(), head.as_str()]);
        for step in DEEPENING {
            if find().is_ok() || !self.is_shallow() {
                break;
            }
            self.fetch(step, &[base, head])?;
        }
        self.checkout.resolve(&find().ok().context("they have no commit in common")?)
    }

    /// Fetches what a revision's files need besides its tree: the commits of its submodules, and its files in Git LFS.
    ///
    /// A submodule is fetched from where it was cloned, whatever the revision's `.gitmodules` says. Git sends the token
    /// only if that is on the job's own server.
    pub fn complete(&self, revision: &Revision, context: &JobContext) -> Result<()> {
        if self.checkout.uses_lfs(&revision.tree, &self.halt)? {
            self.run_with_retries(&[
                "lfs",
                "fetch",
                "--include=",
                "--exclude=",
                &self.address,
                revision.commit.as_str(),
            ])
            .with_context(|| format!("cannot fetch the Git LFS files of {}", revision.commit))?;
        }
        for (checkout, commit) in self.checkout.submodules(&revision.tree, &self.halt)? {
            let mut remote = Self::of(&checkout, context, &self.halt)?;
            let mut fetched = remote.revision(&commit);
            if fetched.is_err()
                && let Some((_, host)) = context.server_url.split_once("://")
            {
                // This is how actions/checkout reaches a submodule whose address is for SSH.
                let key = format!("url.{}/.insteadOf", context.server_url);
                remote.git = remote.git.config(&key, format!("git@{host}:"));
                fetched = remote.revision(&commit);
            }
            fetched.and_then(|revision| remote.complete(&revision, context)).with_context(|| {
                with_hint(
                    format!("in the submodule {}", checkout.root.display()),
                    "see that the commit is pushed there; a private submodule needs a `github-token` that can read it",
                )
            })?;
        }
        Ok(())
    }

    /// Uploads the files in Git LFS that a result points to. The hook that does this before a push is never run.
    pub fn push_lfs_files(&self, landed: &Landing) -> Result<()> {
        if self.checkout.uses_lfs(&landed.tree, &self.halt)? {
            self.run_with_retries(&["lfs", "push", &self.address, landed.commit.as_str()])?;
        }
        Ok(())
    }

    /// Pushes a commit to a branch. With `expected`, the branch must still be at exactly that commit.
    pub fn push(&self, commit: &CommitId, branch: &str, expected: Option<&CommitId>) -> Result<()> {
        // A plain push would also go through if the branch had been rewound or deleted since.
        let lease = expected.map(|expected| format!("--force-with-lease=refs/heads/{branch}:{expected}"));
        let update = format!("{commit}:refs/heads/{branch}");
        let mut arguments = vec!["push", "--no-follow-tags", "--recurse-submodules=no"];
        if let Some(lease) = &lease {
            arguments.push(lease);
        }
        arguments.extend([self.address.as_str(), &update]);
        match self.run_with_retries(&arguments) {
            // When a reply is lost, git sends the push again and is refused because of the first.
            Err(_) if self.is_at(branch, commit) => Ok(()),
            outcome => outcome.map(drop),
        }
    }

    /// Tells whether a branch on GitHub is known to be at this commit.
    pub fn is_at(&self, branch: &str, commit: &CommitId) -> bool {
        self.tip(branch).is_ok_and(|tip| tip == *commit)
    }

    fn fetch(&self, depth: &str, commits: &[&CommitId]) -> Result<()> {
        let mut arguments = vec!["fetch", "--no-tags", "--no-recurse-submodules", depth, &self.address];
        arguments.extend(commits.iter().map(|commit| commit.as_str()));
        self.run_with_retries(&arguments).map(drop)
    }

    /// Runs a command that talks to GitHub, and again after a transient error. That is safe, since none does anything
    /// the second time.
    fn run_with_retries(&self, arguments: &[&str]) -> Result<String> {
        let is_transient = |error: &anyhow::Error| {
            !error.is::<Halted>() && TRANSIENT_ERRORS.iter().any(|phrase| error.to_string().contains(phrase))
        };
        for pause in RETRY_PAUSES {
            match self.git.text(arguments) {
                Ok(output) => return Ok(output),
                Err(error) if is_transient(&error) => std::thread::sleep(pause),
                Err(error) => return Err(error),
            }
        }
        self.git.text(arguments)
    }

    fn is_shallow(&self) -> bool {
        self.checkout.git_dir.join("shallow").exists()
    }
}
