//! Step 7: checks what others added after signing. Each file must be sound, even if nothing demands it.

use crate::checklist::{Checklist, FailedCheck, as_check};
use crate::checkpoint::Cosignature;
use crate::layout::{self, MAX_ATTESTATION_BYTES, is_attestation};
use crate::receipt::Receipt;
use crate::{Demands, Files, PublicKey, read_file};

const MAX_ATTESTATIONS: usize = 100;

/// What the sound attestations of some evidence show.
#[derive(Default)]
pub(crate) struct Attestations {
    is_receipt_alone: bool,
    has_trusted_timestamp: bool,
    cosignatures: Vec<Cosignature>,
}

impl Attestations {
    /// Reads every attestation, and refuses one that is damaged.
    pub fn read(
        files: Option<&mut dyn Files>,
        receipt: &Receipt,
        demands: &Demands,
        checks: &mut Checklist,
    ) -> Result<Self, FailedCheck> {
        match files {
            Some(files) => read_all(files, receipt, demands, checks),
            None => Ok(Self { is_receipt_alone: true, ..Self::default() }),
        }
    }

    /// Checks that the demanded timestamp and cosignatures are among these.
    pub fn meet(&self, demands: &Demands, checks: &mut Checklist) -> Result<(), FailedCheck> {
        let advice =
            if self.is_receipt_alone { "; a receipt alone has none, so give its directory or zip" } else { "" };
        if demands.wants_timestamp() && !self.has_trusted_timestamp {
            let message = format!("there is no timestamp from the given authority{advice}");
            return Err(FailedCheck::unmet("timestamp", message));
        }
        for keys in &demands.witnesses {
            let Some(cosignature) = self.cosignatures.iter().find(|cosignature| cosignature.is_by_any(keys)) else {
                let key = keys.first().map(PublicKey::fingerprint).unwrap_or_default();
                return Err(FailedCheck::unmet("witness", format!("there is no cosignature by {key}{advice}")));
            };
            checks.pass("witness", format!("{} saw this seal at {}", cosignature.name, cosignature.time));
        }
        // Without its key, the name and time of a cosignature are anybody's claim, so such cosignatures are only counted.
        let known_keys = demands.witnesses.concat();
        let unknown = self.cosignatures.iter().filter(|cosignature| !cosignature.is_by_any(&known_keys)).count();
        if unknown > 0 {
            checks.leave_out("witness", &format!("no --witness gives the key for {unknown} of the cosignatures"));
        }
        Ok(())
    }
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
    checks.leave_out("timestamp", &format!("this verifier was built without timestamps, and cannot read {name}"));
    Ok(false)
}
