//! The outer form of a receipt: a DSSE envelope around an in-toto Statement.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::{Deserialize, Serialize};

use crate::json::without_bom;
use crate::{PublicKey, Refusal, Sign};

pub(crate) const PAYLOAD_TYPE: &str = "application/vnd.in-toto+json";
/// The `_type` of a receipt's statement.
pub const STATEMENT_TYPE: &str = "https://in-toto.io/Statement/v1";
/// The `predicateType` of a receipt's statement.
pub const PREDICATE_TYPE: &str = "urn:paraph:receipt:v1";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Envelope<'a> {
    payload_type: String,
    #[serde(borrow)]
    payload: Cow<'a, str>,
    signatures: Vec<Signature>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Signature {
    keyid: String,
    sig: String,
}

/// Signs the JSON of a statement, and returns the content of `receipt.json`.
pub fn sign(statement: &[u8], signer: &impl Sign) -> Vec<u8> {
    let signature = Signature {
        keyid: signer.public_key().fingerprint(),
        sig: STANDARD.encode(signer.sign(&signed_bytes(PAYLOAD_TYPE, statement))),
    };
    let envelope = Envelope {
        payload_type: PAYLOAD_TYPE.to_owned(),
        payload: STANDARD.encode(statement).into(),
        signatures: vec![signature],
    };
    // No newline is added, since a receipt that is one byte shorter must not verify. Writing strings cannot fail.
    serde_json::to_vec(&envelope).unwrap_or_default()
}

/// The decoded content of an envelope, whose signature is still to be checked.
pub(crate) struct SignedPayload {
    pub payload_type: String,
    pub payload: Vec<u8>,
    pub key_id: String,
    signature: Vec<u8>,
}

impl SignedPayload {
    pub fn decode(receipt: &[u8]) -> Result<Self, Refusal> {
        let envelope: Envelope = serde_json::from_slice(without_bom(receipt))
            .map_err(|error| rejection!("the receipt is not a DSSE envelope: {error}"))?;
        let [signature] = &envelope.signatures[..] else {
            return Err(rejection!("the receipt must have exactly one signature"));
        };
        let decode = |text: &str| STANDARD.decode(text).map_err(|_| rejection!("the receipt holds broken base64"));
        Ok(Self {
            payload_type: envelope.payload_type,
            payload: decode(&envelope.payload)?,
            key_id: signature.keyid.clone(),
            signature: decode(&signature.sig)?,
        })
    }

    /// Finds the first of these keys for which the signature holds.
    pub fn find_signer<'a>(&self, keys: impl IntoIterator<Item = &'a PublicKey>) -> Option<PublicKey> {
        let signed = signed_bytes(&self.payload_type, &self.payload);
        keys.into_iter().find(|key| key.has_signed(&signed, &self.signature)).copied()
    }
}

/// Lays out what is signed, which DSSE calls the pre-authentication encoding.
pub(crate) fn signed_bytes(payload_type: &str, payload: &[u8]) -> Vec<u8> {
    let header = format!("DSSEv1 {} {payload_type} {} ", payload_type.len(), payload.len());
    [header.as_bytes(), payload].concat()
}
