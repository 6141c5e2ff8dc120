//! Brings a result to GitHub: as a branch, a pull request, or a push onto the head.

mod choice;
mod pull_request;
mod refusals;
mod signed;

use anyhow::{Context, Result};

use pull_request::TaskKey;
pub use pull_request::{OpenPullRequest, PullRequestText};
use refusals::{explain_push, wants_signatures};

use super::api::GitHubApi;
use super::context::JobContext;
use super::inputs::{Deliver, Inputs};
use super::remote::Remote;
use super::runner;
use crate::base::{describe, with_hint};
use crate::event::{CommitId, Landing};

/// How far a result got on its way to GitHub.
#[derive(Default)]
pub struct Delivery {
    /// The branch on GitHub that has the result.
    pub branch: Option<String>,
    /// The tip of that branch. If GitHub has signed the commits, this is not the commit that the receipt names.
    pub commit: Option<CommitId>,
    pub outcome: DeliveryOutcome,
    pub pull_request_url: Option<String>,
    /// Why the delivery stopped short, and what to do about it.
    pub refusal: Option<String>,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum DeliveryOutcome {
    #[default]
    NotDelivered,
    OnHead,
    OnOwnBranch,
    OpenedPullRequest,
    /// The result has replaced an earlier one in the task's open pull request.
    UpdatedPullRequest,
    /// The result is on its own branch, since a person has pushed to the task's open pull request.
    BesidePullRequest,
}

pub struct Deliverer<'a> {
    pub api: &'a GitHubApi,
    pub context: &'a JobContext,
    pub inputs: &'a Inputs,
    pub remote: &'a Remote,
    pub mode: Deliver,
    /// The commit that the run starts from.
    pub head: &'a CommitId,
    /// The branch that has the head at its tip, if the event names one.
    pub head_branch: Option<&'a str>,
    task: TaskKey,
}

/// A branch that is to get a result.
struct BranchUpdate<'a> {
    name: &'a str,
    /// The commit at which the branch must still be, or `None` for a new branch.
    expected: Option<&'a CommitId>,
}

impl Deliverer<'_> {
    /// Gives the branch that the result is pushed onto or proposed for, if the mode needs one.
    pub fn destination(&self) -> Result<Option<&str>> {
        if matches!(self.mode, Deliver::None | Deliver::Branch) {
            return Ok(None);
        }
        let missing = || {
            with_hint(
                format!("`deliver: {}` needs a branch, and this event has none", self.mode),
                "use `deliver: branch`",
            )
        };
        self.head_branch.with_context(missing).map(Some)
    }

    /// Delivers a run's result as the mode says. `text` describes a pull request that ends at the given commit.
    pub fn deliver(&self, landed: &Landing, text: &dyn Fn(&CommitId) -> PullRequestText) -> Delivery {
        let mut delivery = Delivery::default();
        if self.mode != Deliver::None
            && let Err(error) = self.try_to_deliver(landed, text, &mut delivery)
        {
            delivery.refusal = Some(format!("{}\nThe work is in the evidence, as changes.patch.", describe(&error)));
        }
        delivery
    }

    /// Notes each step in `delivery` as it succeeds, since a branch stays pushed even if its pull request fails.
    fn try_to_deliver(
        &self,
        landed: &Landing,
        text: &dyn Fn(&CommitId) -> PullRequestText,
        delivery: &mut Delivery,
    ) -> Result<()> {
        self.remote.push_lfs_files(landed).map_err(explain_push)?;
        let destination = self.destination()?;
        let open = self.open_pull_request_of_task();
        let untouched = open.as_ref().filter(|open| self.remote.is_at(&open.branch, &open.delivered));
        let (update, outcome) = match (self.mode, destination, untouched) {
            (Deliver::Push, Some(name), _) => {
                (BranchUpdate { name, expected: Some(self.head) }, DeliveryOutcome::OnHead)
            }
            (.., Some(open)) => (
                BranchUpdate { name: &open.branch, expected: Some(&open.delivered) },
                DeliveryOutcome::UpdatedPullRequest,
            ),
            _ => (BranchUpdate { name: &landed.branch, expected: None }, DeliveryOutcome::OnOwnBranch),
        };
        let commit = self.send(landed, &update)?;
        *delivery = Delivery {
            branch: Some(update.name.to_owned()),
            commit: Some(commit.clone()),
            outcome,
            pull_request_url: open.as_ref().map(|open| open.url.clone()),
            refusal: None,
        };
        match (&open, destination) {
            (Some(open), _) if untouched.is_some() => self.update_pull_request(open, &commit, &text(&commit))?,
            (Some(_), _) => delivery.outcome = DeliveryOutcome::BesidePullRequest,
            (None, Some(base)) if self.mode == Deliver::PullRequest => {
                delivery.pull_request_url =
                    Some(self.create_pull_request(update.name, base, &commit, &text(&commit))?);
                delivery.outcome = DeliveryOutcome::OpenedPullRequest;
            }
            (None, _) => {}
        }
        Ok(())
    }

    /// Puts the result on a branch, in signed commits where those are wanted, and returns the branch's new tip.
    fn send(&self, landed: &Landing, update: &BranchUpdate) -> Result<CommitId> {
        if self.inputs.sign_commits {
            return self.send_signed(landed, update);
        }
        let has_rule = self.head_branch.is_some_and(|branch| self.demands_signatures(branch));
        if has_rule {
            match self.send_signed(landed, update) {
                Ok(commit) => return Ok(commit),
                // Unsigned commits may still do, as on a branch of their own.
                Err(error) => runner::warn_of(error),
            }
        }
        match self.remote.push(&landed.commit, update.name, update.expected) {
            Ok(()) => Ok(landed.commit.clone()),
            Err(error) if wants_signatures(&error) && !has_rule => self.send_signed(landed, update),
            Err(error) => Err(explain_push(error)),
        }
    }
}
