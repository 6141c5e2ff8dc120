//! Opens a receipt by its signature, and checks the log and the seal inside it.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{Refusal, require, without_bom};
use crate::evidence::envelope::{self, Envelope, PAYLOAD_TYPE, PREDICATE_TYPE, STATEMENT_TYPE};
use crate::evidence::{CHECKPOINT, LOG, PATCH, PublicKey, checkpoint};
use crate::plan::Digest;

/// A receipt whose signature holds.
pub struct Receipt {
    pub signer: PublicKey,
    pub run_id: String,
    pub subject: Value,
    /// Less `log`, `checkpoint`, `files` and `bytes`.
    pub predicate: Value,
    pub log: Vec<String>,
    pub checkpoint: String,
    pub files: BTreeMap<String, Digest>,
    /// Their sizes, summed.
    pub bytes: u64,
}

#[derive(Deserialize)]
struct Link {
    seq: usize,
    prev: Digest,
    // Only a holder of the audit key can check it. The seal covers it.
    #[serde(rename = "mac")]
    _mac: Digest,
    #[serde(rename = "time")]
    _time: jiff::Timestamp,
}

impl Receipt {
    pub fn open(bytes: &[u8], given_keys: &[PublicKey]) -> Result<Self, Refusal> {
        let envelope: Envelope = serde_json::from_slice(without_bom(bytes))
            .map_err(|error| format!("the receipt is not a DSSE envelope: {error}"))?;
        let [signature] = &envelope.signatures[..] else {
            return Err("the receipt must have exactly one signature".to_owned().into());
        };
        let decode = |text: &str| STANDARD.decode(text).map_err(|_| "the receipt holds broken base64".to_owned());
        let (payload, sig) = (decode(&envelope.payload)?, decode(&signature.sig)?);
        let mut statement: Value =
            serde_json::from_slice(&payload).map_err(|_| "the receipt's payload is not JSON".to_owned())?;

        // Until the signature holds, the key is the only thing read, and only as a candidate.
        let named =
            statement["predicate"]["signer"]["public_key"].as_str().and_then(|pem| PublicKey::parse(pem).ok()?.pop());
        let signed = envelope::signed_bytes(&envelope.payload_type, &payload);
        let signer = *named
            .iter()
            .chain(given_keys)
            .find(|key| key.has_signed(&signed, &sig))
            .ok_or("the signature does not match the receipt".to_owned())?;

        if envelope.payload_type != PAYLOAD_TYPE
            || statement["_type"] != STATEMENT_TYPE
            || statement["predicateType"] != PREDICATE_TYPE
        {
            return Err(Refusal::Unsupported(
                "this is signed, but it is not a receipt that this release of paraph knows".to_owned(),
            ));
        }
        let mut predicate = statement["predicate"].take();
        if predicate["format"] != 1 {
            return Err(Refusal::Unsupported(format!(
                "the receipt has format {}; verify it with a newer paraph",
                predicate["format"]
            )));
        }
        require(named == Some(signer) && signature.keyid == signer.fingerprint(), || {
            "the receipt names another key than the one that signed it".into()
        })?;
        Ok(Self {
            signer,
            run_id: predicate["run_id"].as_str().unwrap_or_default().to_owned(),
            subject: statement["subject"].take(),
            log: take(&mut predicate, "log")?,
            checkpoint: take(&mut predicate, "checkpoint")?,
            files: take(&mut predicate, "files")?,
            bytes: take(&mut predicate, "bytes")?,
            predicate,
        })
    }

    pub fn check_chain(&self) -> Result<String, String> {
        let mut previous = Digest::from([0; 32]);
        for (seq, line) in self.log.iter().enumerate() {
            let link = serde_json::from_str::<Link>(line)
                .ok()
                .filter(|link| link.seq == seq && link.prev == previous && !line.contains('\n'));
            require(link.is_some(), || format!("line {} of the log does not follow the one before", seq + 1))?;
            previous = Digest::of(line.as_bytes());
        }
        Ok(format!("{} events, each bound to the one before", self.log.len()))
    }

    pub fn check_seal(&self) -> Result<String, String> {
        let body = checkpoint::body(&self.run_id, &self.log);
        require(checkpoint::is_signed(&self.checkpoint, &body, &self.run_id, &self.signer), || {
            "the checkpoint is not this log's, or not the signer's".into()
        })?;
        for (name, text) in [(LOG, &self.log_text()), (CHECKPOINT, &self.checkpoint)] {
            require(self.files.get(name) == Some(&Digest::of(text.as_bytes())), || {
                format!("the receipt lists another {name} than it holds")
            })?;
        }
        require(self.files.contains_key(PATCH), || format!("the receipt does not list {PATCH}"))?;
        Ok("the signed Merkle root covers exactly these events".to_owned())
    }

    pub fn log_text(&self) -> String {
        self.log.iter().flat_map(|line| [line, "\n"]).collect()
    }
}

fn take<T: DeserializeOwned>(predicate: &mut Value, name: &str) -> Result<T, String> {
    let value = predicate.as_object_mut().and_then(|fields| fields.remove(name)).unwrap_or_default();
    serde_json::from_value(value).map_err(|error| format!("the receipt's `{name}` is malformed: {error}"))
}
