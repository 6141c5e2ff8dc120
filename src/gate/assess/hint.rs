//! Finds what the user can do about a gate that did not pass.

use super::{EarlierObservations, count_tests, failures, fault};
use crate::gate::observe::Observation;
use crate::plan::Gate;

/// Gives the sandbox's hint or, if a change failed only where the start tree did, names the setting for that.
pub fn for_failed_gate(name: &str, gate: &Gate, seen: &Observation, earlier: &EarlierObservations) -> Option<String> {
    let is_change = !earlier.ancestors.is_empty();
    if seen.hint.is_some() || gate.only_new_failures || !is_change {
        return seen.hint.clone();
    }
    let tolerant = Gate { only_new_failures: true, ..gate.clone() };
    let failures = failures(&tolerant, seen, earlier.reference);
    let would_pass =
        fault(&tolerant, seen, earlier.reference, &failures, count_tests(seen.contents.tests.all())).is_none();
    would_pass.then(|| {
        format!(
            "all of this failed before the change too; to let a change mend only a part of it, \
             give gate `{name}` `only_new_failures: true` in the policy"
        )
    })
}
