//! What others added after signing. Each file must be sound by itself, whether or not anything demands it.

use super::bundle::{Bundle, is_attestation};
use super::receipt::Receipt;
use super::{Checks, Demands, Refusal, Verdict};
use crate::evidence::checkpoint::Cosignature;
use crate::evidence::timestamp::{self, Token};
use crate::evidence::{Attestation, PublicKey};
use crate::plan::Digest;

const MAX_ATTESTATIONS: usize = 100;

pub(super) fn check(
    bundle: &mut Bundle,
    digest: &Digest,
    receipt: &Receipt,
    demands: &Demands,
    checks: &mut Checks,
) -> Result<(), Verdict> {
    let names: Vec<String> = bundle.names().filter(|name| is_attestation(name)).map(str::to_owned).collect();
    if names.len() > MAX_ATTESTATIONS {
        return checks.note("files", Err(format!("there are more than {MAX_ATTESTATIONS} attestations")));
    }
    let (mut is_stamped, mut cosignatures) = (false, Vec::new());
    for name in names {
        let bytes = checks.quietly("files", bundle.read_small(&name, timestamp::MAX_BYTES).map_err(Refusal::from))?;
        if name == Attestation::Timestamp.name(&bytes) {
            let token = Token::open(&bytes, digest).map_err(|why| format!("{name}: {why}").into());
            let token = checks.quietly("timestamp", token)?;
            let is_trusted = demands.timestamp_certificates.as_ref().is_some_and(|trusted| token.is_from(trusted));
            let source = if is_trusted { "the given authority" } else { "an authority that no --timestamp-cert pins" };
            checks.note("timestamp", Ok(format!("the receipt existed at {}, says {source}", token.time)))?;
            is_stamped |= is_trusted;
        } else if name == Attestation::Cosignature.name(&bytes) {
            let read = Cosignature::read(&bytes, &receipt.checkpoint);
            cosignatures.push(
                checks.quietly("witness", read.ok_or_else(|| format!("{name} does not cosign this seal").into()))?,
            );
        } else {
            return checks.note("files", Err(format!("{name} is damaged, or is not an attestation")));
        }
    }

    let alone = if bundle.has_files() { "" } else { "; a receipt alone has none, so give its directory or zip" };
    if demands.timestamp_certificates.is_some() && !is_stamped {
        return checks.note("timestamp", Err(format!("there is no timestamp from the given authority{alone}")));
    }
    let is_by = |cosignature: &Cosignature, keys: &[PublicKey]| keys.iter().any(|key| cosignature.is_by(key));
    for keys in &demands.witnesses {
        let found = cosignatures.iter().find(|cosignature| is_by(cosignature, keys));
        let seen = found.map(|Cosignature { name, time, .. }| format!("{name} saw this seal at {time}"));
        let key = keys.first().map(PublicKey::fingerprint).unwrap_or_default();
        checks.note("witness", seen.ok_or(format!("there is no cosignature by {key}{alone}")))?;
    }
    // Their names and times are anybody's claim, so they are only counted.
    let unknown = cosignatures.iter().filter(|found| !demands.witnesses.iter().any(|keys| is_by(found, keys))).count();
    if unknown > 0 {
        checks.note(
            "witness",
            Ok(format!("not checked: no --witness gives the key for {unknown} of the cosignatures")),
        )?;
    }
    Ok(())
}
