//! Steps 1 to 3: opens a receipt by its signature, and checks the chain and the seal of the log inside it.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::envelope::{PAYLOAD_TYPE, PREDICATE_TYPE, STATEMENT_TYPE, SignedPayload};
use crate::json::text;
use crate::layout::{CHECKPOINT, LOG, PATCH};
use crate::{Digest, PublicKey, Refusal, checkpoint};

/// Takes the lines of the log out of a receipt, for display.
///
/// The receipt must be signed by the key that it names. Nothing else is checked, so the lines prove nothing.
pub fn unverified_log(receipt: &[u8]) -> Result<Vec<String>, Refusal> {
    Ok(Receipt::open(receipt, &[])?.log)
}

/// A receipt whose signature holds.
pub(crate) struct Receipt {
    /// The digest of `receipt.json`.
    pub digest: Digest,
    pub signer: PublicKey,
    pub run_id: String,
    pub subject: Value,
    /// The predicate, less the four members that follow.
    pub predicate: Value,
    pub log: Vec<String>,
    pub checkpoint: String,
    pub files: BTreeMap<String, Digest>,
    /// The sum of the sizes of `files`.
    pub bytes: u64,
}

/// The members that bind a line of the log to the one before.
#[derive(Deserialize)]
struct Link {
    seq: usize,
    prev: Digest,
    /// Only the form of the MAC is checked, since its value takes the audit key. The seal covers it.
    #[serde(rename = "mac")]
    _mac: Digest,
    #[serde(rename = "time")]
    _time: jiff::Timestamp,
}

impl Receipt {
    pub fn open(bytes: &[u8], given_keys: &[PublicKey]) -> Result<Self, Refusal> {
        let signed = SignedPayload::decode(bytes)?;
        let mut statement: Value =
            serde_json::from_slice(&signed.payload).map_err(|_| rejection!("the receipt's payload is not JSON"))?;

        // Until the signature holds, the key is the only thing read, and only as a candidate.
        let named_key = named_key(&statement);
        let Some(signer) = signed.find_signer(named_key.iter().chain(given_keys)) else {
            return Err(rejection!("the signature does not match the receipt"));
        };

        let is_known = signed.payload_type == PAYLOAD_TYPE
            && statement["_type"] == STATEMENT_TYPE
            && statement["predicateType"] == PREDICATE_TYPE;
        if !is_known {
            let message = "this is signed, but it is not a receipt that this release of paraph knows";
            return Err(Refusal::unsupported(message));
        }
        let mut predicate = statement["predicate"].take();
        let format = &predicate["format"];
        if format != 1 {
            let message = format!("the receipt has format {format}; verify it with a newer paraph");
            return Err(Refusal::unsupported(message));
        }
        require!(
            named_key == Some(signer) && signed.key_id == signer.fingerprint(),
            "the receipt names another key than the one that signed it"
        );
        Ok(Self {
            digest: Digest::of(bytes),
            signer,
            run_id: text(&predicate["run_id"]).to_owned(),
            subject: statement["subject"].take(),
            log: take_member(&mut predicate, "log")?,
            checkpoint: take_member(&mut predicate, "checkpoint")?,
            files: take_member(&mut predicate, "files")?,
            bytes: take_member(&mut predicate, "bytes")?,
            predicate,
        })
    }

    pub fn check_chain(&self) -> Result<String, Refusal> {
        let mut previous = Digest::zero();
        for (seq, line) in self.log.iter().enumerate() {
            let follows = serde_json::from_str::<Link>(line).is_ok_and(|link| link.seq == seq && link.prev == previous);
            require!(follows && !line.contains('\n'), "line {} of the log does not follow the one before", seq + 1);
            previous = Digest::of(line.as_bytes());
        }
        Ok(format!("{} events, each bound to the one before", self.log.len()))
    }

    pub fn check_seal(&self) -> Result<String, Refusal> {
        require!(
            checkpoint::is_seal_of(&self.checkpoint, &self.run_id, &self.log, &self.signer),
            "the checkpoint is not this log's, or not the signer's"
        );
        for (name, embedded) in [(LOG, &self.log_text()), (CHECKPOINT, &self.checkpoint)] {
            let digest = Digest::of(embedded.as_bytes());
            require!(self.files.get(name) == Some(&digest), "the receipt lists another {name} than it holds");
        }
        require!(self.files.contains_key(PATCH), "the receipt does not list {PATCH}");
        Ok("the signed Merkle root covers exactly these events".to_owned())
    }

    /// Writes the embedded log as its file must hold it.
    pub fn log_text(&self) -> String {
        self.log.iter().flat_map(|line| [line, "\n"]).collect()
    }
}

/// Reads the key that a statement names as its signer's.
fn named_key(statement: &Value) -> Option<PublicKey> {
    let pem = statement["predicate"]["signer"]["public_key"].as_str()?;
    PublicKey::parse(pem).ok()?.pop()
}

fn take_member<T: DeserializeOwned>(predicate: &mut Value, name: &str) -> Result<T, Refusal> {
    let value = predicate.as_object_mut().and_then(|members| members.remove(name)).unwrap_or_default();
    serde_json::from_value(value).map_err(|error| rejection!("the receipt's `{name}` is malformed: {error}"))
}
