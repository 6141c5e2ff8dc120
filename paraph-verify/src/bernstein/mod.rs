//! Evidence written by Bernstein 3.23, so that people who move over keep what they have.
//!
//! These formats tell no story that could be audited. Accepting one means that it is authentic, and no more.

mod audit;
mod chain;
mod checkpoint;
mod json;
mod receipt;

pub(crate) use audit::{check_audit, is_audit_directory};
pub(crate) use receipt::{check_receipt, is_receipt};

use crate::Demands;
use crate::checklist::FailedCheck;

/// The most that is read of one file, and of all the days of a log together.
const MAX_BYTES: u64 = 1 << 30;

/// Refuses the first demand for a fact that Bernstein's formats cannot show.
fn refuse_demands(demands: &Demands) -> Result<(), FailedCheck> {
    let facts = [
        ("identity", demands.wanted_identity().is_some()),
        ("commit", demands.gated.is_some()),
        ("repository", demands.repository.is_some()),
        ("policy", demands.policy_digest.is_some()),
        ("waivers", demands.no_waivers),
        ("timestamp", demands.wants_timestamp()),
        ("witness", !demands.witnesses.is_empty()),
    ];
    for (fact, is_demanded) in facts {
        if is_demanded {
            return Err(FailedCheck::unmet(fact, format!("Bernstein's evidence vouches for no {fact}")));
        }
    }
    Ok(())
}
