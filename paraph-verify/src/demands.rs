//! What the reader of some evidence wants it to show.

use crate::{Digest, PublicKey};

/// What the evidence must show, beyond being intact. The default demands a pinned signer and a run that passed.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct Demands {
    /// The keys that pin the signer. If there are any, evidence that another key signed is rejected.
    pub keys: Vec<PublicKey>,
    /// The reader's own key. It pins the signer if it matches, and is not held against the evidence if it does not.
    pub own_key: Option<PublicKey>,
    /// The identity that must have signed the receipt's digest through Sigstore. It pins the signer, as a key does.
    #[cfg(feature = "sigstore")]
    pub identity: Option<crate::sigstore::SigstoreIdentity>,
    /// The Sigstore bundle that is to show the signature of `identity`.
    #[cfg(feature = "sigstore")]
    pub bundle: Option<Vec<u8>>,
    /// The id of a tree, or of the start or result commit, that must have passed the result's round of gates.
    pub gated: Option<String>,
    /// The repository, as `OWNER/NAME` in either case, in which the run must have taken place.
    pub repository: Option<String>,
    /// The digest that the policy file must have had.
    pub policy_digest: Option<Digest>,
    /// The authorities of which one must have timestamped the receipt.
    #[cfg(feature = "timestamps")]
    pub timestamp_authorities: Option<crate::timestamp::Authorities>,
    /// The keys of each witness that must have cosigned the seal. Any one key of a witness is enough.
    pub witnesses: Vec<Vec<PublicKey>>,
    /// The text of the `audit.key` of a Bernstein audit directory.
    #[cfg(feature = "bernstein")]
    pub bernstein_audit_key: Option<String>,
    /// No person may have waived a refusal in the run.
    pub no_waivers: bool,
    /// Accepts intact evidence although no key pins its signer.
    pub integrity_only: bool,
    /// Accepts authentic evidence of a run that did not pass.
    pub allow_failed: bool,
}

impl Demands {
    pub(crate) fn wanted_identity(&self) -> Option<&str> {
        #[cfg(feature = "sigstore")]
        return self.identity.as_ref().map(crate::sigstore::SigstoreIdentity::name);
        #[cfg(not(feature = "sigstore"))]
        return None;
    }

    pub(crate) fn wants_timestamp(&self) -> bool {
        #[cfg(feature = "timestamps")]
        return self.timestamp_authorities.is_some();
        #[cfg(not(feature = "timestamps"))]
        return false;
    }
}
