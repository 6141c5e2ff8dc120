//! Takes the steps of format 1 in order, and stops at the first that fails.

use crate::attestations::Attestations;
use crate::checklist::{Checklist, FailedCheck, as_check};
use crate::files::{self, Files};
use crate::receipt::Receipt;
use crate::story::Story;
use crate::{Claims, Demands, Digest, EvidenceFormat, Refusal, RejectionCause, Verification, VerifiedRun};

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
    files: Option<&mut dyn Files>,
    demands: &Demands,
    checks: &mut Checklist,
) -> Result<VerifiedRun, FailedCheck> {
    let receipt = as_check("signature", Receipt::open(bytes, &demands.keys))?;
    let pinned = match check_signer(bytes, &receipt, demands, checks) {
        Ok(pinned) => pinned,
        // The rest is still checked, to tell another signer from damage. It is not listed, since it proves nothing.
        Err(other_signer) => {
            return Err(match check_intact(&receipt, files, demands, &mut Checklist::default()) {
                Ok(_) => other_signer,
                Err(damage) => other_signer.and_damaged(&damage),
            });
        }
    };
    let (story, attestations) = check_intact(&receipt, files, demands, checks)?;
    let run = VerifiedRun {
        format: EvidenceFormat::Paraph,
        run_id: receipt.run_id,
        status: story.status(),
        receipt_digest: receipt.digest,
        signer: receipt.signer.fingerprint(),
        pinned,
        attested_by: demands.wanted_identity().map(str::to_owned),
        claims: Claims::read(receipt.predicate),
        unsigned: Vec::new(),
        log: receipt.log,
        checkpoint: receipt.checkpoint,
        files: receipt.files,
    };
    match attestations.meet(demands, checks).and_then(|()| check_demands(&story, &run.claims, demands, checks)) {
        Ok(()) => Ok(run),
        Err(unmet) => {
            checks.intact_run = Some(run);
            Err(unmet)
        }
    }
}

/// Holds the receipt to the demanded keys and identity, and tells whether any of them pins its signer.
fn check_signer(
    #[cfg_attr(not(feature = "sigstore"), expect(unused_variables))] bytes: &[u8],
    receipt: &Receipt,
    demands: &Demands,
    checks: &mut Checklist,
) -> Result<bool, FailedCheck> {
    let is_key_pinned = checks.record_signer(&receipt.signer, demands)?;
    #[cfg(feature = "sigstore")]
    if let Some(identity) = &demands.identity {
        checks.record("identity", identity.check_bundle(demands.bundle.as_deref().unwrap_or_default(), bytes))?;
        return Ok(true);
    }
    Ok(is_key_pinned)
}

/// Takes steps 2 to 7, which hold for any evidence that is as it was signed, whatever is demanded of it.
fn check_intact(
    receipt: &Receipt,
    mut files: Option<&mut dyn Files>,
    demands: &Demands,
    checks: &mut Checklist,
) -> Result<(Story, Attestations), FailedCheck> {
    checks.record("chain", receipt.check_chain())?;
    checks.record("seal", receipt.check_seal())?;
    if let Some(files) = &mut files {
        checks.record("files", files::check(*files, receipt))?;
    } else {
        checks.leave_out("files", &format!("given the receipt alone, which lists {} files", receipt.files.len()));
    }
    let story = as_check("story", Story::of_receipt(receipt))?;
    checks.pass("story", story.summary());
    Ok((story, Attestations::read(files, receipt, demands, checks)?))
}

fn check_demands(story: &Story, claims: &Claims, demands: &Demands, checks: &mut Checklist) -> Result<(), FailedCheck> {
    match (story.waivers(), demands.no_waivers) {
        (Some(waivers), true) => return Err(FailedCheck::unmet("waivers", waivers)),
        (Some(waivers), false) => checks.pass("waivers", waivers),
        (None, true) => checks.pass("waivers", "nobody waived a refusal".to_owned()),
        (None, false) => {}
    }
    if let Some(wanted) = &demands.gated {
        let tree = story.gated_tree().map_err(|reason| FailedCheck::unmet("commit", reason))?;
        if !story.ends_at(wanted) {
            let refusal = rejection!("this run vouches for the tree {tree}, not for {wanted}");
            return as_check("commit", Err(refusal.because(RejectionCause::OtherTree)));
        }
        checks.pass("commit", format!("its tree, {tree}, passed every gate"));
    }
    if let Some(wanted) = &demands.repository {
        checks.record("repository", check_claim(claims.repository.as_deref(), wanted))?;
    }
    if let Some(wanted) = demands.policy_digest.as_ref().map(Digest::as_str) {
        checks.record("policy", check_claim(claims.policy_digest.as_deref(), wanted))?;
    }
    Ok(())
}

fn check_claim(stated: Option<&str>, wanted: &str) -> Result<String, Refusal> {
    match stated {
        Some(stated) if stated.eq_ignore_ascii_case(wanted) => Ok(stated.to_owned()),
        _ => {
            let refusal = rejection!("the receipt says {}, not {wanted}", stated.unwrap_or("nothing"));
            Err(refusal.because(RejectionCause::UnmetDemand))
        }
    }
}
