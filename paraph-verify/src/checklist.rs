//! The list of checks from which the verifier's answer is made.

use crate::{
    Check, Demands, EvidenceFormat, FinalStatus, PublicKey, Refusal, RejectionCause, Verdict, Verification, VerifiedRun,
};

/// The check that ends a verification.
pub(crate) struct FailedCheck {
    name: &'static str,
    refusal: Refusal,
}

impl FailedCheck {
    pub fn rejected(name: &'static str, message: impl Into<String>) -> Self {
        Self { name, refusal: Refusal::rejected(message) }
    }

    /// Rejects evidence that has been found intact, but does not show what was demanded.
    pub fn unmet(name: &'static str, message: impl Into<String>) -> Self {
        Self { name, refusal: Refusal::rejected(message).because(RejectionCause::UnmetDemand) }
    }

    /// Says that evidence from the wrong signer is damaged as well, and how.
    pub fn and_damaged(self, damage: &Self) -> Self {
        Self::rejected(self.name, format!("{}. It is also damaged: {}", self.refusal, damage.refusal))
    }
}

/// Names the check that a step belongs to, so that its refusal is listed under that name.
pub(crate) fn as_check<T>(name: &'static str, outcome: Result<T, Refusal>) -> Result<T, FailedCheck> {
    outcome.map_err(|refusal| FailedCheck { name, refusal })
}

/// The checks that have held so far.
#[derive(Default)]
pub(crate) struct Checklist {
    checks: Vec<Check>,
    /// The run, if its evidence is intact and has failed a demand.
    pub intact_run: Option<VerifiedRun>,
}

impl Checklist {
    pub fn pass(&mut self, name: &'static str, detail: String) {
        self.checks.push(Check { name, ok: true, made: true, detail });
    }

    /// Lists a check that could not be made, with the reason.
    pub fn leave_out(&mut self, name: &'static str, reason: &str) {
        self.checks.push(Check { name, ok: true, made: false, detail: format!("not checked: {reason}") });
    }

    /// Lists a check that held with what it found, or ends the verification with its refusal.
    pub fn record(&mut self, name: &'static str, outcome: Result<String, Refusal>) -> Result<(), FailedCheck> {
        let detail = as_check(name, outcome)?;
        self.pass(name, detail);
        Ok(())
    }

    /// Holds the key whose signature held against the demanded keys, and tells whether one of them pins it.
    pub fn record_signer(&mut self, key: &PublicKey, demands: &Demands) -> Result<bool, FailedCheck> {
        let is_pinned = demands.keys.contains(key) || demands.own_key == Some(*key);
        let signer = key.fingerprint();
        let outcome = match (is_pinned, demands.keys.is_empty()) {
            (true, true) => Ok(format!("signed by your own key, {signer}")),
            (true, false) => Ok(format!("signed by the given key {signer}")),
            (false, true) if demands.wanted_identity().is_some() => Ok(format!("signed by {signer}")),
            (false, true) => Ok(format!("signed by {signer}, which nothing pins")),
            (false, false) => Err(rejection!("signed by {signer}, which is not among the given keys")),
        };
        self.record("signature", outcome.map_err(|refusal| refusal.because(RejectionCause::OtherSigner)))?;
        Ok(is_pinned)
    }

    pub fn conclude(self, outcome: Result<VerifiedRun, FailedCheck>, demands: &Demands) -> Verification {
        let Self { mut checks, intact_run } = self;
        match outcome {
            Ok(run) => {
                Verification { verdict: verdict_on(&run, demands), checks, run: Some(run), cause: None, intact_run }
            }
            Err(FailedCheck { name, refusal: Refusal { verdict, cause, message } }) => {
                checks.push(Check { name, ok: false, made: true, detail: message });
                let cause = (verdict == Verdict::Rejected).then_some(cause);
                Verification { verdict, checks, run: None, cause, intact_run }
            }
        }
    }
}

fn verdict_on(run: &VerifiedRun, demands: &Demands) -> Verdict {
    if !run.pinned && !demands.integrity_only {
        Verdict::Unpinned
    } else if run.format == EvidenceFormat::Paraph && run.status != FinalStatus::Passed && !demands.allow_failed {
        Verdict::NotPassed
    } else {
        Verdict::Verified
    }
}
