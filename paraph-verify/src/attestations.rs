//! Step 7: checks what others added after signing. Each file must be sound, even if nothing demands it.

use crate::checkpoint::Cosignature;
use crate::layout::{self, MAX_ATTESTATION_BYTES, is_attestation};
use crate::receipt::Receipt;
use crate::verification::{Checklist, FailedCheck, as_check};
use crate::{Demands, Files, PublicKey, read_file};

const MAX_ATTESTATIONS: usize = 100;

/// What the sound attestations of some evidence show.
#[derive(Default)]
struct Attestations {
    has_trusted_timestamp: bool,
    cosignatures: Vec<Cosignature>,
}

pub(crate) fn check(
    files: Option<&mut dyn Files>,
    receipt: &Receipt,
    demands: &Demands,
    checks: &mut Checklist,
) -> Result<(), FailedCheck> {
    let advice = if files.is_some() { "" } else { "; a receipt alone has none, so give its directory or zip" };
    let found = match files {
        Some(files) => read_all(files, receipt, demands, checks)?,
        None => Attestations::default(),
    };

    if demands.wants_timestamp() && !found.has_trusted_timestamp {
        let message = format!("there is no timestamp from the given authority{advice}");
        return Err(FailedCheck::rejected("timestamp", message));
    }
    for keys in &demands.witnesses {
        let Some(cosignature) = found.cosignatures.iter().find(|cosignature| cosignature.is_by_any(keys)) else {
            let key = keys.first().map(PublicKey::fingerprint).unwrap_or_default();
            return Err(FailedCheck::rejected("witness", format!("there is no cosignature by {key}{advice}")));
        };
        checks.pass("witness", format!("{} saw this seal at {}", cosignature.name, cosignature.time));
    }
    // Without its key, the name and time of a cosignature are anybody's claim, so such cosignatures are only counted.
    let known_keys = demands.witnesses.concat();
    let unknown = found.cosignatures.iter().filter(|cosignature| !cosignature.is_by_any(&known_keys)).count();
    if unknown > 0 {
        checks.pass("witness", format!("not checked: no --witness gives the key for {unknown} of the cosignatures"));
    }
    Ok(())
}

fn read_all(
    files: &mut dyn Files,
    receipt: &Receipt,
    demands: &Demands,
    checks: &mut Checklist,
) -> Result<Attestations, FailedCheck> {
    let mut names = files.names();
    names.retain(|name| is_attestation(name));
    if names.len() > MAX_ATTESTATIONS {
        return Err(FailedCheck::rejected("files", format!("there are more than {MAX_ATTESTATIONS} attestations")));
    }
    let mut found = Attestations::default();
    for name in names {
        let content = as_check("files", read_file(files, &name, MAX_ATTESTATION_BYTES))?;
        if name == layout::timestamp(&content) {
            found.has_trusted_timestamp |= check_timestamp(&name, &content, receipt, demands, checks)?;
        } else if name == layout::cosignature(&content) {
            let Some(cosignature) = Cosignature::read(&content, &receipt.checkpoint) else {
                return Err(FailedCheck::rejected("witness", format!("{name} does not cosign this seal")));
            };
            found.cosignatures.push(cosignature);
        } else {
            return Err(FailedCheck::rejected("files", format!("{name} is damaged, or is not an attestation")));
        }
    }
    Ok(found)
}

/// Checks one timestamp, and tells whether it is from an authority that the demands name.
#[cfg(feature = "timestamps")]
fn check_timestamp(
    name: &str,
    content: &[u8],
    receipt: &Receipt,
    demands: &Demands,
    checks: &mut Checklist,
) -> Result<bool, FailedCheck> {
    let token = crate::timestamp::TimestampToken::open(content, &receipt.digest);
    let token = as_check("timestamp", token.map_err(|refusal| refusal.at(name)))?;
    let is_trusted = demands.timestamp_authorities.as_ref().is_some_and(|trusted| token.is_from(trusted));
    let source = if is_trusted { "the given authority" } else { "an authority that no --timestamp-cert pins" };
    checks.pass("timestamp", format!("the receipt existed at {}, says {source}", token.time));
    Ok(is_trusted)
}

#[cfg(not(feature = "timestamps"))]
fn check_timestamp(
    name: &str,
    _: &[u8],
    _: &Receipt,
    _: &Demands,
    checks: &mut Checklist,
) -> Result<bool, FailedCheck> {
    checks
        .pass("timestamp", format!("not checked: this verifier was built without timestamps, and cannot read {name}"));
    Ok(false)
}
