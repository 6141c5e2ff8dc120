//! What agents may spend, and what they have spent. All the agents of a run share one budget.

use std::sync::OnceLock;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::prices::{Prices, stand_in_usd};
use crate::event::{Failure, Reason, Usage};
use crate::plan::Policy;

/// Once the budget is spent no request goes out. An agent that has just had its last answer gets this long to exit,
/// so that work which is already paid for is kept.
const TIME_TO_FINISH: Duration = Duration::from_secs(3);

#[derive(Debug, Clone, Copy)]
pub struct Budget {
    pub usd: f64,
    pub tokens: u64,
    /// `usd` is what is left of the day's budget, which is less than the run's own.
    pub is_daily: bool,
}

impl Budget {
    /// Returns one of `shares` equal parts of what the policy's limits leave after `spent` and `spent_today_usd`.
    pub fn left(policy: &Policy, spent: Usage, spent_today_usd: f64, shares: u32) -> Self {
        let limits = &policy.limits;
        let for_run = limits.budget_usd - spent.priced_usd;
        let for_day = limits.budget_usd_per_day.map_or(f64::INFINITY, |usd| usd - spent_today_usd);
        Self {
            usd: for_run.min(for_day).max(0.0) / f64::from(shares),
            is_daily: for_day < for_run,
            tokens: limits.max_tokens.saturating_sub(spent.tokens()) / u64::from(shares),
        }
    }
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
        spending.charge("", Usage::default());
        spending
    }

    /// Adds to what is spent. Tokens of unknown price may be charged at a stand-in price.
    pub fn charge(&self, model: &str, mut usage: Usage) {
        if usage.unpriced {
            usage.priced_usd += stand_in_usd(model, usage);
        }
        let mut spent = self.spent.lock();
        *spent = *spent + usage;
        if spent.priced_usd >= self.budget.usd || spent.tokens() >= self.budget.tokens {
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
        self.budget.usd - self.spent().priced_usd
    }

    /// Describes the failure of a call that the budget stopped, and names the limit to raise.
    pub fn failure(&self) -> Failure {
        let spent = self.spent();
        if self.budget.is_daily && spent.tokens() < self.budget.tokens {
            let message = format!("the day's budget is spent (${:.2} was left for this run)", self.budget.usd);
            let hint = "resume the run after midnight in UTC, or raise `limits.budget_usd_per_day` in the policy";
            return Failure::new(Reason::Budget, message).with_hint(Some(hint.to_owned()));
        }
        let (amount, limit) = if spent.tokens() >= self.budget.tokens {
            (format!("{} of {} tokens", spent.tokens(), self.budget.tokens), "max_tokens")
        } else {
            (format!("${:.2} charged against ${:.2}", spent.priced_usd, self.budget.usd), "budget_usd")
        };
        Failure::new(Reason::Budget, format!("the run's budget is spent ({amount})"))
            .with_hint(Some(format!("raise `limits.{limit}` in the policy, and resume the run")))
    }

    fn spent(&self) -> Usage {
        *self.spent.lock()
    }
}
