//! What agents may spend, and what they have spent. All the agents of a run share one budget.

use std::sync::OnceLock;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::prices::Prices;
use crate::event::{AgentCall, EarlierRun, Failure, Reason, Shard, Usage};
use crate::plan::Policy;

/// Once the budget is spent no request goes out. An agent that has just had its last answer gets this long to exit,
/// so that work which is already paid for is kept.
const TIME_TO_FINISH: Duration = Duration::from_secs(3);

/// Providers, gateways and programs say in these words that an account is empty. "You exceeded your current quota" is
/// not among them, since Gemini says that of a rate limit.
const EMPTY_ACCOUNT_PHRASES: [&str; 12] = [
    "credit balance is too low",
    "reached your specified api usage limits",
    "billing_error",
    "insufficient_quota",
    "billing_hard_limit_reached",
    "billing_not_active",
    "quota exceeded. check your plan",
    "credits are depleted",
    "insufficient credits",
    "insufficient balance",
    "key limit exceeded",
    "budget_exceeded",
];

#[derive(Debug, Clone, Copy)]
pub struct Budget {
    pub usd: f64,
    pub tokens: u64,
    /// This is less than the policy's limits, since other runs or shards have a part of them.
    is_part: bool,
    /// `usd` is what is left of the day's budget, which is less than the run's own.
    is_daily: bool,
}

impl Budget {
    /// Returns what the policy's limits leave for a run, after the runs that it resumes and its own planning.
    ///
    /// A shard has an equal part of the limits, from which it pays for its own earlier runs.
    pub fn left(policy: &Policy, earlier: &[EarlierRun], planning: &[AgentCall], shard: Option<Shard>) -> Self {
        let mut by_this_shard = Usage::default();
        let mut by_others: Usage = planning.iter().map(|call| call.usage).sum();
        for run in earlier {
            let spent = if run.shard == shard { &mut by_this_shard } else { &mut by_others };
            *spent = *spent + Usage { stand_in_usd: run.stand_in_usd, ..run.usage };
        }
        let (limits, shares) = (&policy.limits, shard.map_or(1, |shard| shard.of));
        let whole = Self { usd: limits.budget_usd, tokens: limits.max_tokens, is_part: shares > 1, is_daily: false }
            .after(by_others);
        Self { usd: whole.usd / f64::from(shares), tokens: whole.tokens / u64::from(shares), ..whole }
            .after(by_this_shard)
    }

    /// Lowers this to a run's part of what the day's budget leaves after `spent_today_usd`, if that is less.
    pub fn within_day(self, policy: &Policy, spent_today_usd: f64, shard: Option<Shard>) -> Self {
        let Some(limit) = policy.limits.budget_usd_per_day else { return self };
        let usd = (limit - spent_today_usd).max(0.0) / f64::from(shard.map_or(1, |shard| shard.of));
        if usd < self.usd { Self { usd, is_daily: true, ..self } } else { self }
    }

    fn after(self, spent: Usage) -> Self {
        Self {
            usd: (self.usd - spent.charged_usd()).max(0.0),
            tokens: self.tokens.saturating_sub(spent.charged_tokens()),
            is_part: self.is_part || spent.charged_usd() > 0.0 || spent.charged_tokens() > 0,
            ..self
        }
    }
}

/// Tells whether a provider's error says that there is no money left in the user's account there.
pub fn says_account_is_empty(error: &str) -> bool {
    let error = error.to_lowercase();
    EMPTY_ACCOUNT_PHRASES.iter().any(|phrase| error.contains(phrase))
}

/// What the agents of a run have spent of their budget.
pub struct Spending {
    pub prices: Prices,
    budget: Budget,
    spent: Mutex<Usage>,
    /// The moment at which the budget was first found to be spent.
    ran_out: OnceLock<Instant>,
}

impl Spending {
    pub fn new(budget: Budget, prices: Prices) -> Self {
        let spending = Self { prices, budget, spent: Mutex::default(), ran_out: OnceLock::new() };
        // A charge of nothing finds a budget that is spent from the start.
        spending.charge(Usage::default());
        spending
    }

    /// Adds to what is spent.
    pub fn charge(&self, usage: Usage) {
        let mut spent = self.spent.lock();
        *spent = *spent + usage;
        if spent.charged_usd() >= self.budget.usd || spent.charged_tokens() >= self.budget.tokens {
            self.ran_out.get_or_init(Instant::now);
        }
    }

    pub fn is_spent(&self) -> bool {
        self.ran_out.get().is_some()
    }

    /// Tells whether agents that still run are to be stopped.
    pub fn is_overdue(&self) -> bool {
        self.ran_out.get().is_some_and(|since| since.elapsed() > TIME_TO_FINISH)
    }

    pub fn usd_left(&self) -> f64 {
        self.budget.usd - self.spent().charged_usd()
    }

    /// Describes the failure of a call that the budget stopped, and names the limit to raise.
    pub fn failure(&self) -> Failure {
        let spent = self.spent();
        if self.budget.is_daily && spent.charged_tokens() < self.budget.tokens {
            let message = format!("the day's budget is spent (${:.2} was left for this run)", self.budget.usd);
            let hint = "resume the run after midnight in UTC, or raise `limits.budget_usd_per_day` in the policy";
            return Failure::new(Reason::Budget, message).with_hint(Some(hint.to_owned()));
        }
        let (amount, limit) = if spent.charged_tokens() >= self.budget.tokens {
            (format!("{} of {} tokens", spent.charged_tokens(), self.budget.tokens), "max_tokens")
        } else {
            (format!("${:.2} charged against ${:.2}", spent.charged_usd(), self.budget.usd), "budget_usd")
        };
        let remark = if self.budget.is_part { ", which is what was left for it" } else { "" };
        Failure::new(Reason::Budget, format!("the run's budget is spent ({amount}{remark})"))
            .with_hint(Some(format!("raise `limits.{limit}` in the policy, and resume the run")))
    }

    fn spent(&self) -> Usage {
        *self.spent.lock()
    }
}
