//! Fetches what the checkout lacks, and pushes. The token reaches git through its environment alone.

use std::time::Duration;

use anyhow::{Context as _, Result};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::context::Context;
use crate::event::{CommitId, Revision};
use crate::git::{Checkout, Git};
use crate::process::{Halt, Halted, variable};

/// How much more history each step of the search for a merge base asks for.
const DEEPENING: [&str; 3] = ["--deepen=64", "--deepen=1024", "--unshallow"];
/// What git says when the network or the server failed, and not the request.
const PASSING_TROUBLE: [&str; 8] =
    ["error: 5", "error: 429", "RPC failed", "hung up", "timed out", "Empty reply", "reset by peer", "early EOF"];

pub struct Remote {
    pub git: Git,
    checkout: Checkout,
    address: String,
}

impl Remote {
    pub fn of(checkout: &Checkout, context: &Context, halt: &Halt) -> Result<Self> {
        let mut git = Git::as_user(&checkout.root, halt)?;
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
        let has_origin = git.run(&["remote", "get-url", "origin"]).is_ok();
        let address = if has_origin { "origin".to_owned() } else { format!("{}.git", context.repository_url()) };
        Ok(Self { git, checkout: checkout.clone(), address })
    }

    pub fn revision(&self, commit: &CommitId) -> Result<Revision> {
        self.checkout.resolve(commit.as_str()).or_else(|_| {
            // A depth would make a whole clone shallow.
            let depth = if self.is_shallow() { "--depth=1" } else { "--quiet" };
            self.fetch(depth, &[commit])
                .with_context(|| format!("cannot fetch the commit {commit} (the job needs `contents: read`)"))?;
            self.checkout.resolve(commit.as_str())
        })
    }

    /// Where `head` left `base`. A shallow checkout is deepened until that shows.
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

    /// With `expected`, the branch must still be at exactly that commit, which `commit` descends from.
    pub fn push(&self, commit: &CommitId, branch: &str, expected: Option<&CommitId>) -> Result<()> {
        // A plain push would also go through if the branch had been rewound or deleted since.
        let lease = expected.map(|expected| format!("--force-with-lease=refs/heads/{branch}:{expected}"));
        let update = format!("{commit}:refs/heads/{branch}");
        let mut arguments = vec!["push", "--no-follow-tags", "--recurse-submodules=no"];
        arguments.extend(lease.as_deref().into_iter().chain([self.address.as_str(), &update]));
        // When a reply is lost, git sends the push again and is refused because of the first.
        let has_arrived = || {
            let listed = self.git.text(&["ls-remote", &self.address, &format!("refs/heads/{branch}")]);
            listed.is_ok_and(|listed| listed.starts_with(commit.as_str()))
        };
        self.over_the_network(&arguments).or_else(|error| if has_arrived() { Ok(()) } else { Err(error) })
    }

    fn fetch(&self, depth: &str, commits: &[&CommitId]) -> Result<()> {
        let mut arguments = vec!["fetch", "--no-tags", "--no-recurse-submodules", depth, &self.address];
        arguments.extend(commits.iter().map(|commit| commit.as_str()));
        self.over_the_network(&arguments)
    }

    /// Neither a fetch nor a push does anything the second time.
    fn over_the_network(&self, arguments: &[&str]) -> Result<()> {
        let may_pass = |error: &anyhow::Error| {
            !error.is::<Halted>() && PASSING_TROUBLE.iter().any(|trouble| error.to_string().contains(trouble))
        };
        for seconds in [1, 3] {
            match self.git.run(arguments) {
                Err(error) if may_pass(&error) => std::thread::sleep(Duration::from_secs(seconds)),
                outcome => return outcome.map(drop),
            }
        }
        self.git.run(arguments).map(drop)
    }

    fn is_shallow(&self) -> bool {
        self.checkout.git_dir.join("shallow").exists()
    }
}
