//! Keyless signing: a Sigstore bundle shows that an identity, such as a workflow, signed the digest of a receipt.
//!
//! The receipt keeps its own signature, by a key that nobody needs to know. Everything here works offline.

use std::sync::Arc;

use serde::de::DeserializeOwned;
use sigstore_verify::trust_root::{SigstoreInstance, TrustedRoot};
use sigstore_verify::types::{Bundle, SignatureContent, Statement};
use sigstore_verify::{Error, VerificationPolicy, Verifier};

use crate::envelope::PREDICATE_TYPE;
use crate::json::without_bom;
use crate::{ParseError, Refusal, RejectionCause};

/// The size of the largest file of bundles that is read.
pub const MAX_BUNDLE_BYTES: u64 = 1 << 20;

/// The Sigstore instances whose certificates, logs and timestamps a reader trusts.
#[derive(Clone)]
pub struct TrustedRoots(Arc<[TrustedInstance]>);

struct TrustedInstance {
    verifier: Verifier,
    has_signature_log: bool,
    has_certificate_log: bool,
}

impl TrustedRoots {
    /// Gives the public instance and GitHub's own, as they were when this crate's dependencies were released.
    pub fn built_in() -> Result<Self, ParseError> {
        let roots = [SigstoreInstance::PublicGood, SigstoreInstance::GitHub];
        Self::parse(roots.map(SigstoreInstance::embedded_trusted_root_json).concat().as_bytes())
    }

    /// Reads a `trusted_root.json`, or several in a row, as `gh attestation trusted-root` prints them.
    pub fn parse(json: &[u8]) -> Result<Self, ParseError> {
        let roots: Vec<TrustedRoot> = read_documents(json).map_err(|_| ParseError::NotATrustedRoot)?;
        let instances: Option<Arc<[_]>> = roots.iter().map(TrustedInstance::new).collect();
        instances.filter(|instances| !instances.is_empty()).map(Self).ok_or(ParseError::NotATrustedRoot)
    }
}

impl TrustedInstance {
    fn new(root: &TrustedRoot) -> Option<Self> {
        if root.certificate_authorities.is_empty() {
            return None;
        }
        Some(Self {
            verifier: Verifier::new(root).ok()?,
            has_signature_log: !root.tlogs.is_empty(),
            has_certificate_log: !root.ctlogs.is_empty(),
        })
    }

    /// Demands an entry in each kind of log that the instance has. GitHub's has none, and timestamps its signatures.
    fn policy_for(&self, identity: &SigstoreIdentity) -> VerificationPolicy {
        let policy = VerificationPolicy::new(&identity.name, &identity.issuer);
        let policy = if self.has_signature_log { policy } else { policy.skip_tlog_unsafe() };
        if self.has_certificate_log { policy } else { policy.skip_sct() }
    }
}

/// An identity that signs through Sigstore. It is prepared once, so it is cheap to clone and to use for many receipts.
#[derive(Clone)]
pub struct SigstoreIdentity {
    name: String,
    issuer: String,
    roots: TrustedRoots,
}

impl SigstoreIdentity {
    /// Names an identity and its OpenID Connect issuer, both exactly as its certificates do.
    pub fn new(name: impl Into<String>, issuer: impl Into<String>, roots: TrustedRoots) -> Self {
        Self { name: name.into(), issuer: issuer.into(), roots }
    }

    /// Gives the name of the identity.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Checks that a bundle holds this identity's signature over exactly this `receipt.json`, and says what it found.
    ///
    /// `bundle` may hold several bundles in a row, of which one must hold. The receipt itself is not checked here.
    pub fn check_bundle(&self, bundle: &[u8], receipt: &[u8]) -> Result<String, Refusal> {
        self.find_signature(bundle, receipt).map_err(|refusal| refusal.because(RejectionCause::OtherSigner))
    }

    fn find_signature(&self, bundles: &[u8], receipt: &[u8]) -> Result<String, Refusal> {
        require!(bundles.len() as u64 <= MAX_BUNDLE_BYTES, "the bundle is larger than {} MiB", MAX_BUNDLE_BYTES >> 20);
        let bundles: Vec<Bundle> =
            read_documents(bundles).map_err(|error| rejection!("the bundle is not a Sigstore bundle: {error}"))?;
        let mut refusals = Vec::new();
        for bundle in &bundles {
            // An instance of the bundle's own kind is tried first, since its refusal is the one worth reading.
            let is_logged = !bundle.verification_material.tlog_entries.is_empty();
            let mut instances: Vec<_> = self.roots.0.iter().collect();
            instances.sort_by_key(|instance| instance.has_signature_log != is_logged);
            for instance in instances {
                match self.check_under(instance, bundle, receipt) {
                    Ok(found) => return Ok(found),
                    Err(refusal) => refusals.push(refusal),
                }
            }
        }
        Err(refusals.into_iter().next().unwrap_or_else(|| rejection!("there is no Sigstore bundle for this receipt")))
    }

    fn check_under(&self, instance: &TrustedInstance, bundle: &Bundle, receipt: &[u8]) -> Result<String, Refusal> {
        let signature = instance.verifier.verify(receipt, bundle, &instance.policy_for(self)).map_err(explain)?;
        // An identity may say other things of a file, such as that it built it. Those do not vouch for a receipt.
        if let SignatureContent::DsseEnvelope(envelope) = &bundle.content {
            let statement = serde_json::from_slice::<Statement>(envelope.payload.as_bytes());
            let stated_type = statement.map(|statement| statement.predicate_type).unwrap_or_default();
            require!(stated_type == PREDICATE_TYPE, "the bundle has the type {stated_type}, not {PREDICATE_TYPE}");
        }
        let time = signature.verified_timestamps().first().map(|time| format!(" at {time}")).unwrap_or_default();
        Ok(format!("{}, of {}, signed the receipt's digest{time}", self.name, self.issuer))
    }
}

fn explain(error: Error) -> Refusal {
    match error {
        Error::IdentityMismatch { expected, actual: Some(actual) } => {
            rejection!("the bundle was signed by {}, not by {expected}", actual.as_str())
        }
        Error::IssuerMismatch { expected, actual: Some(actual) } => {
            rejection!("the bundle's identity is from {actual}, not from {expected}")
        }
        Error::ArtifactMismatch { .. } => rejection!("the bundle is for another receipt"),
        other => rejection!("the bundle does not hold under the trusted root: {other}"),
    }
}

fn read_documents<T: DeserializeOwned>(json: &[u8]) -> serde_json::Result<Vec<T>> {
    serde_json::Deserializer::from_slice(without_bom(json)).into_iter().collect()
}
