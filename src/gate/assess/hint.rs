//! Finds what the user can do about a gate that did not pass.

use super::{Baselines, failures, fault};
use crate::gate::observe::Observation;
use crate::plan::Gate;

/// Gives the sandbox's hint or, if a change failed only where the start tree did, names the setting for that.
pub fn for_failed_gate(name: &str, gate: &Gate, seen: &Observation, baselines: Baselines) -> Option<String> {
    let is_change = !std::ptr::eq(baselines.baseline, seen);
    if seen.hint.is_some() || gate.only_new_failures || !is_change {
        return seen.hint.clone();
    }
    let tolerant = Gate { only_new_failures: true, ..gate.clone() };
    let failures = failures(&tolerant, seen, baselines.reference);
    let would_pass = failures.tolerated > 0 && fault(&tolerant, seen, baselines.reference, &failures).is_none();
    would_pass.then(|| {
        format!(
            "all of this failed before the change too; to let a change mend only a part of it, \
             give gate `{name}` `only_new_failures: true` in the policy"
        )
    })
}
