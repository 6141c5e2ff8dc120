//! Evidence written by Bernstein 3.23, so that people who move over keep what they have.
//!
//! These formats tell no story that could be audited. Accepting one means that it is authentic, and no more.

mod audit;
mod json;
mod receipt;

pub(super) use audit::{check_audit, is_audit_directory};
pub(super) use receipt::{check_receipt, is_receipt};

use super::{Checks, Demands, Verdict};

/// A fact that the format cannot show is not shown.
fn refuse_demands(demands: &Demands, checks: &mut Checks) -> Result<(), Verdict> {
    let asked = [
        ("commit", demands.gated.is_some()),
        ("repository", demands.repository.is_some()),
        ("policy", demands.policy_digest.is_some()),
        ("timestamp", demands.timestamp_certificates.is_some()),
        ("witness", !demands.witnesses.is_empty()),
    ];
    let first = asked.into_iter().find(|(_, is_asked)| *is_asked);
    first.map_or(Ok(()), |(check, _)| checks.note(check, Err(format!("Bernstein's evidence vouches for no {check}"))))
}
