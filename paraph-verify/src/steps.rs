//! Takes the steps of format 1 in order, and stops at the first that fails.

use crate::files::{self, Files};
use crate::receipt::Receipt;
use crate::story::Story;
use crate::verification::{Checklist, FailedCheck, as_check};
use crate::{Claims, Demands, Digest, EvidenceFormat, Refusal, Verification, VerifiedRun, attestations};

/// Verifies all the evidence of a run: its receipt, every file that the receipt lists, and its attestations.
///
/// With the feature `bernstein`, the files can also be an audit directory of Bernstein's.
pub fn verify(files: &mut dyn Files, demands: &Demands) -> Verification {
    let mut checks = Checklist::default();
    let outcome = check_evidence(files, demands, &mut checks);
    checks.conclude(outcome, demands)
}

/// Verifies the content of `receipt.json` alone. That checks no other file, and shows no timestamp or cosignature.
///
/// With the feature `bernstein`, the receipt can also be a `run-receipt.json` of Bernstein's.
pub fn verify_receipt(receipt: &[u8], demands: &Demands) -> Verification {
    let mut checks = Checklist::default();
    #[cfg(feature = "bernstein")]
    if crate::bernstein::is_receipt(receipt) {
        let outcome = crate::bernstein::check_receipt(receipt, demands, &mut checks);
        return checks.conclude(outcome, demands);
    }
    let outcome = check_receipt(receipt, None, demands, &mut checks);
    checks.conclude(outcome, demands)
}

fn check_evidence(
    files: &mut dyn Files,
    demands: &Demands,
    checks: &mut Checklist,
) -> Result<VerifiedRun, FailedCheck> {
    #[cfg(feature = "bernstein")]
    if crate::bernstein::is_audit_directory(files) {
        return crate::bernstein::check_audit(files, demands, checks);
    }
    let receipt = as_check("receipt", files::read_receipt(files))?;
    check_receipt(&receipt, Some(files), demands, checks)
}

fn check_receipt(
    bytes: &[u8],
    mut files: Option<&mut dyn Files>,
    demands: &Demands,
    checks: &mut Checklist,
) -> Result<VerifiedRun, FailedCheck> {
    let receipt = as_check("signature", Receipt::open(bytes, &demands.keys))?;
    let pinned = checks.record_signer(&receipt.signer, demands)?;
    checks.record("chain", receipt.check_chain())?;
    checks.record("seal", receipt.check_seal())?;
    if let Some(files) = &mut files {
        checks.record("files", files::check(*files, &receipt))?;
    } else {
        checks
            .pass("files", format!("not checked: given the receipt alone, which lists {} files", receipt.files.len()));
    }
    let story = as_check("story", Story::of_receipt(&receipt))?;
    checks.pass("story", story.summary());
    attestations::check(files, &receipt, demands, checks)?;

    match (story.waivers(), demands.no_waivers) {
        (Some(waivers), true) => return Err(FailedCheck::rejected("waivers", waivers)),
        (Some(waivers), false) => checks.pass("waivers", waivers),
        (None, true) => checks.pass("waivers", "nobody waived a refusal".to_owned()),
        (None, false) => {}
    }

    let claims = Claims::read(receipt.predicate);
    if let Some(wanted) = &demands.gated {
        checks.record("commit", story.check_gated(wanted))?;
    }
    if let Some(wanted) = &demands.repository {
        checks.record("repository", check_claim(claims.repository.as_deref(), wanted))?;
    }
    if let Some(wanted) = demands.policy_digest.as_ref().map(Digest::as_str) {
        checks.record("policy", check_claim(claims.policy_digest.as_deref(), wanted))?;
    }
    Ok(VerifiedRun {
        format: EvidenceFormat::Paraph,
        run_id: receipt.run_id,
        status: story.status(),
        receipt_digest: receipt.digest,
        signer: receipt.signer.fingerprint(),
        pinned,
        claims,
        unsigned: Vec::new(),
        log: receipt.log,
        checkpoint: receipt.checkpoint,
        files: receipt.files,
    })
}

fn check_claim(stated: Option<&str>, wanted: &str) -> Result<String, Refusal> {
    match stated {
        Some(stated) if stated.eq_ignore_ascii_case(wanted) => Ok(stated.to_owned()),
        _ => Err(rejection!("the receipt says {}, not {wanted}", stated.unwrap_or("nothing"))),
    }
}
