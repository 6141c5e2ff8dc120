//! Sums what agents cost in every run that counts, whether it passed or not, by week and by model.

use std::collections::{BTreeMap, HashSet};

use jiff::tz::Offset;
use serde::{Serialize, Serializer};
use serde_json::json;

use super::counting::CountedRun;
use crate::event::{AgentCall, Usage};

/// Some calls of agents, and their usage.
#[derive(Clone, Copy, Default)]
pub struct Spent {
    pub calls: usize,
    pub usage: Usage,
}

impl Spent {
    pub fn add(&mut self, call: &AgentCall) {
        self.calls += 1;
        self.usage = self.usage + call.usage;
    }
}

impl Serialize for Spent {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let priced = Usage { unpriced: false, ..self.usage };
        json!({
            "calls": self.calls,
            "tokens": self.usage.tokens(),
            "cost_usd": self.usage.cost_usd(),
            "priced_usd": priced.cost_usd(),
        })
        .serialize(serializer)
    }
}

#[derive(Default, Serialize)]
pub struct Costs {
    pub total: Spent,
    /// Each key is an ISO 8601 week in UTC, such as `2026-W07`.
    pub by_week: BTreeMap<String, Spent>,
    pub by_model: BTreeMap<String, Spent>,
}

impl Costs {
    /// Counts each run once, though later receipts repeat its calls. A run that has no receipt of its own here goes
    /// into the week of the first that carries it on.
    pub fn of(runs: &[CountedRun]) -> Self {
        let runs = || runs.iter().map(|run| &run.stated);
        let own = runs().map(|run| (run.started, (run.run_id.as_str(), run.agents.as_slice())));
        let carried_on = runs().flat_map(|run| run.calls_by_run().map(|calls| (run.started, calls)));
        let mut counted = HashSet::new();
        let mut costs = Self::default();
        for (started, (_, calls)) in own.chain(carried_on).filter(|(_, (run_id, _))| counted.insert(*run_id)) {
            let date = Offset::UTC.to_datetime(started).date().iso_week_date();
            for call in calls {
                let model = call.model.clone().unwrap_or_else(|| format!("unknown ({})", call.cli));
                costs.total.add(call);
                costs.by_week.entry(format!("{}-W{:02}", date.year(), date.week())).or_default().add(call);
                costs.by_model.entry(model).or_default().add(call);
            }
        }
        costs
    }
}
