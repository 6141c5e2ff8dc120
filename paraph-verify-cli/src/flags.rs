//! The flags of `paraph verify`, and the demands for the verifier that they stand for.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use paraph_verify::timestamp::Authorities;
use paraph_verify::{Demands, Digest, PublicKey, Verification};

use crate::form;
use crate::signers::{SignerArgs, load_public_keys, read_bundle};
use crate::text_file::{decode, read_text};

/// The number of hex digits in an object's id, in a SHA-1 repository and in a SHA-256 one.
const SHA1_DIGITS: usize = 40;
pub const SHA256_DIGITS: usize = 64;

/// Check a run's evidence, offline
#[derive(clap::Args)]
pub struct VerifyArgs {
    /// An evidence directory, its zip, receipt.json alone, or a run's id [default: the newest run]
    pub run: Option<PathBuf>,
    #[command(flatten)]
    signers: SignerArgs,
    /// The Sigstore bundle over the receipt [default: the evidence's path with .sigstore.json added]
    #[arg(long, value_name = "FILE", requires = "identity")]
    bundle: Option<PathBuf>,
    /// Demand that this commit's tree is the one that passed the gates
    #[arg(long, value_name = "REV")]
    pub commit: Option<String>,
    /// Demand that the run took place in this repository
    #[arg(long, value_name = "OWNER/NAME")]
    repository: Option<String>,
    /// Demand that the policy file had this SHA-256
    #[arg(long, value_name = "HEX")]
    policy_digest: Option<Digest>,
    /// Demand an RFC 3161 timestamp from the authority with this certificate, or from one that it certified
    #[arg(long, value_name = "PEM")]
    timestamp_cert: Option<PathBuf>,
    /// Demand that the witness with this public key cosigned the seal. Can be repeated
    #[arg(long, value_name = "KEY", allow_hyphen_values = true)]
    witness: Vec<String>,
    /// Accept intact evidence although no key pins its signer
    #[arg(long)]
    integrity_only: bool,
    /// Accept authentic evidence of a run that did not pass
    #[arg(long)]
    allow_failed: bool,
    /// Demand that nobody waived a refusal
    #[arg(long)]
    no_waivers: bool,
    /// Print one JSON document
    #[arg(long)]
    pub json: bool,
}

impl VerifyArgs {
    /// Loads the files that the flags name. The caller has resolved `--commit` to the id in `gated`.
    pub fn demands(&self, gated: Option<String>, own_key: Option<PublicKey>) -> Result<Demands> {
        let authorities = self.timestamp_cert.as_deref().map(load_authorities).transpose()?;
        let witnesses = self.witness.iter().map(|key| load_public_keys(key)).collect::<Result<_>>()?;
        let mut demands = self.signers.demands(own_key)?;
        demands.gated = gated;
        demands.repository = self.repository.clone();
        demands.policy_digest = self.policy_digest.clone();
        demands.timestamp_authorities = authorities;
        demands.witnesses = witnesses;
        demands.bernstein_audit_key = std::env::var("PARAPH_AUDIT_KEY").ok().filter(|key| !key.is_empty());
        demands.integrity_only = self.integrity_only;
        demands.no_waivers = self.no_waivers;
        demands.allow_failed = self.allow_failed;
        Ok(demands)
    }

    /// Verifies the evidence at a path, with its bundle if an identity is demanded.
    pub fn verify(&self, evidence: &Path, mut demands: Demands) -> Result<Verification> {
        if demands.identity.is_some() {
            demands.bundle = load_bundle(self.bundle.as_deref(), evidence)?;
        }
        Ok(form::verify(evidence, &demands))
    }
}

/// Tells whether a text is a whole object id, of either kind of repository.
pub fn is_object_id(text: &str) -> bool {
    matches!(text.len(), SHA1_DIGITS | SHA256_DIGITS) && text.bytes().all(|digit| digit.is_ascii_hexdigit())
}

/// Reads the bundle that was named, or else the one beside the evidence, if that is there.
fn load_bundle(named: Option<&Path>, evidence: &Path) -> Result<Option<Vec<u8>>> {
    let beside = std::path::absolute(evidence)?.components().as_path().with_added_extension("sigstore.json");
    let bundle = named.or(beside.exists().then_some(&beside)).map(read_bundle).transpose()?;
    Ok(bundle.map(|bytes| decode(&bytes).into_bytes()))
}

fn load_authorities(file: &Path) -> Result<Authorities> {
    let read = || -> Result<_> { Ok(Authorities::parse(&read_text(file)?)?) };
    read().with_context(|| format!("cannot use the certificate {}", file.display()))
}
