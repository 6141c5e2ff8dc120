//! Checks `run-receipt.json`. What it signs is not stored, but is rebuilt from the chains that the receipt carries.

use std::collections::{BTreeMap, BTreeSet};

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use serde::Deserialize;
use serde_json::json;

use super::json::PythonJson;
use crate::checklist::{Checklist, FailedCheck, as_check};
use crate::json::without_bom;
use crate::{Claims, Demands, Digest, EvidenceFormat, FinalStatus, PublicKey, Refusal, VerifiedRun, envelope};

const RECEIPT_TYPE: &str = "https://bernstein.run/attestations/run-receipt/v1";
const PAYLOAD_TYPE: &str = "application/vnd.bernstein.run-receipt+json";
/// The hash profile under which JSON is hashed in the form of RFC 8785.
const JCS_PROFILE: &str = "jcs-v2";
/// The members of a journal's event that are not its payload.
const EVENT_FRAME: [&str; 6] = ["ts", "elapsed_s", "index", "prev_hash", "payload_hash", "event_hash"];
/// The members of an artifact's entry that are always hashed.
const ARTIFACT_MEMBERS: [&str; 7] =
    ["prev_hash", "artifact_path", "content_hash", "actor", "step_id", "model", "timestamp"];
/// The members of an artifact's entry that are hashed unless they are null.
const OPTIONAL_ARTIFACT_MEMBERS: [&str; 3] = ["traceparent", "tracestate", "baggage"];
const UNSIGNED: [&str; 4] = [
    "subject.name, signing.key_id, signing.alg, the key's kid, and in most cases schema_version",
    "each event's index, payload_hash, ts and elapsed_s; members added to the receipt or to an artifact's entry",
    "the time of signing, and any link to the audit log's seal",
    "that the journal runs to the end of the run",
];

pub(crate) fn is_receipt(bytes: &[u8]) -> bool {
    #[derive(Deserialize)]
    struct ReceiptType {
        receipt_type: String,
    }
    let found = serde_json::from_slice::<ReceiptType>(without_bom(bytes));
    found.is_ok_and(|found| found.receipt_type.contains("bernstein"))
}

pub(crate) fn check_receipt(
    bytes: &[u8],
    demands: &Demands,
    checks: &mut Checklist,
) -> Result<VerifiedRun, FailedCheck> {
    let receipt = as_check("receipt", parse(bytes))?;
    checks.record("journal", check_journal(&receipt["journal"]))?;
    checks.record("artifacts", check_artifacts(&receipt["spine"]))?;
    let signer = as_check("signature", check_signature(&receipt))?;
    let pinned = checks.record_signer(&signer, demands)?;
    super::refuse_demands(demands)?;
    let events = receipt["journal"]["events"].list().len();
    let artifacts = receipt["spine"]["entries"].list().len();
    Ok(VerifiedRun {
        format: EvidenceFormat::BernsteinReceipt,
        run_id: receipt["run_id"].text().to_owned(),
        status: FinalStatus::Unknown,
        receipt_digest: Digest::of(bytes),
        signer: signer.fingerprint(),
        pinned,
        attested_by: None,
        claims: Claims::read(json!({"events": events, "artifacts": artifacts})),
        unsigned: UNSIGNED.map(str::to_owned).into(),
        log: Vec::new(),
        checkpoint: String::new(),
        files: BTreeMap::new(),
    })
}

fn parse(bytes: &[u8]) -> Result<PythonJson, Refusal> {
    let receipt =
        PythonJson::parse(without_bom(bytes)).map_err(|error| rejection!("the receipt is malformed: {error}"))?;
    let is_known = receipt["receipt_type"].text() == RECEIPT_TYPE
        && ["1.0.0", "1.1.0"].contains(&receipt["schema_version"].text())
        && ["", "py-json-v1", JCS_PROFILE].contains(&receipt["hash_profile"].text());
    if is_known { Ok(receipt) } else { Err(Refusal::unsupported("this is not a receipt of Bernstein 3.23")) }
}

/// Writes a value as the given hash profile hashes it.
fn encode(value: &PythonJson, profile: &PythonJson) -> String {
    let text = value.to_compact_ascii();
    if profile.text() == JCS_PROFILE { serde_json_canonicalizer::pipe(&text).unwrap_or(text) } else { text }
}

fn sha256(text: &str) -> String {
    Digest::of(text.as_bytes()).to_string()
}

fn check_journal(journal: &PythonJson) -> Result<String, Refusal> {
    let events = journal["events"].list();
    let profile = &events.first().ok_or_else(|| rejection!("the journal is empty"))?["hash_profile"];
    let mut head = String::new();
    for (index, event) in events.iter().enumerate() {
        let payload = event.only(|name, _| !EVENT_FRAME.contains(&name));
        let link = PythonJson::object([
            ("event_type", event["event"].clone()),
            ("index", index.into()),
            ("payload_hash", PythonJson::Text(sha256(&encode(&payload, profile)))),
            ("prev_hash", head.as_str().into()),
        ]);
        let follows = event["prev_hash"] == link["prev_hash"];
        head = sha256(&encode(&link, profile));
        require!(follows && event["event_hash"].text() == head, "event {} has been changed", index + 1);
    }
    require!(
        journal["head_hash"].text() == head && journal["event_count"] == events.len().into(),
        "the journal does not end where the receipt says"
    );
    Ok(format!("{} events, each bound to the one before", events.len()))
}

/// Checks the chain of artifacts, which Bernstein calls the spine.
fn check_artifacts(spine: &PythonJson) -> Result<String, Refusal> {
    let entries = spine["entries"].list();
    let mut head = String::new();
    for (number, entry) in (1..).zip(entries) {
        let hashed = entry.only(|name, value| {
            ARTIFACT_MEMBERS.contains(&name)
                || (OPTIONAL_ARTIFACT_MEMBERS.contains(&name) && *value != PythonJson::Null)
        });
        let prefix = if entry["v"] == 2.into() { "bernstein:lineage:v2" } else { "" };
        let follows = entry["prev_hash"] == head.as_str().into();
        head = format!("sha256:{}", sha256(&format!("{prefix}{}", hashed.to_compact())));
        require!(follows && entry["entry_hash"].text() == head, "artifact {number} has been changed");
    }
    require!(
        spine["head_hash"] == head.as_str().into() && spine["entry_count"] == entries.len().into(),
        "the artifacts do not end where the receipt says"
    );
    Ok(format!("{} entries, each bound to the one before", entries.len()))
}

/// Returns the key that signed the heads and counts, which by now are known to be those of the chains.
fn check_signature(receipt: &PythonJson) -> Result<PublicKey, Refusal> {
    let payload = encode(&signed_payload(receipt)?, &receipt["hash_profile"]);
    let signing = &receipt["signing"];
    let jwk = &signing["public_key_jwk"];
    let key = PublicKey::from_bytes(&URL_SAFE_NO_PAD.decode(jwk["x"].text()).unwrap_or_default());
    let signature = STANDARD.decode(signing["signature_b64"].text()).unwrap_or_default();
    let is_well_formed = receipt["subject"]["digest"]["sha256"].text() == sha256(&payload)
        && signing["payload_type"].text() == PAYLOAD_TYPE
        && jwk["kty"].text() == "OKP"
        && jwk["crv"].text() == "Ed25519";
    let signed = envelope::signed_bytes(PAYLOAD_TYPE, payload.as_bytes());
    match key {
        Some(key) if is_well_formed && key.has_signed(&signed, &signature) => Ok(key),
        _ => Err(rejection!("the signature does not match the receipt")),
    }
}

fn signed_payload(receipt: &PythonJson) -> Result<PythonJson, Refusal> {
    let journal = &receipt["journal"];
    let spine = &receipt["spine"];
    let range = &receipt["audit_range"];
    let mut members = vec![
        ("run_id", receipt["run_id"].clone()),
        ("journal_head", journal["head_hash"].clone()),
        ("journal_event_count", journal["event_count"].clone()),
        ("spine_head", spine["head_hash"].clone()),
        ("spine_entry_count", spine["entry_count"].clone()),
        ("endpoints", endpoints(journal["events"].list())),
        ("extension_set_digest", extension_set_digest(journal["events"].list())),
    ];
    if *range != PythonJson::Null {
        let events = range["events"].list();
        let lines: String = events.iter().map(|event| event.to_compact_ascii() + "\n").collect();
        let head = sha256(&lines);
        require!(
            range["head_sha256"].text() == head && range["event_count"] == events.len().into(),
            "the audit range has been changed"
        );
        members.push(("audit_range_head_sha256", PythonJson::Text(head)));
    }
    if receipt["schema_version"].text() == "1.1.0" {
        members.extend([
            ("audit_range_event_count", range["event_count"].clone()),
            ("audit_range_head_hmac", range["head_hmac"].clone()),
            ("audit_range_since", range["since"].clone()),
            ("audit_range_until", range["until"].clone()),
        ]);
    }
    if receipt["hash_profile"].text() == JCS_PROFILE {
        members.push(("hash_profile", JCS_PROFILE.into()));
    }
    members.retain(|(_, value)| *value != PythonJson::Null);
    Ok(PythonJson::object(members))
}

/// The model that an agent was started with. Bernstein sorts these by their fields, in this order.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct AgentEndpoint<'a> {
    adapter: &'a str,
    model: &'a str,
    base_url: &'a str,
    profile: &'a str,
}

/// Lists the distinct endpoints of the agents that the journal started, or gives null if there are none.
fn endpoints(events: &[PythonJson]) -> PythonJson {
    let mut distinct = BTreeSet::new();
    for event in events {
        let adapter = event["endpoint_adapter_name"].text();
        if event["event"].text() == "agent_spawned" && !adapter.is_empty() {
            distinct.insert(AgentEndpoint {
                adapter,
                model: event["endpoint_model"].text(),
                base_url: event["endpoint_base_url"].text(),
                profile: event["endpoint_profile_name"].text(),
            });
        }
    }
    let to_json = |endpoint: &AgentEndpoint| {
        PythonJson::object([
            ("adapter", endpoint.adapter.into()),
            ("model", endpoint.model.into()),
            ("base_url", endpoint.base_url.into()),
            ("profile", endpoint.profile.into()),
        ])
    };
    if distinct.is_empty() { PythonJson::Null } else { PythonJson::List(distinct.iter().map(to_json).collect()) }
}

/// Hashes the last well-formed set of extensions that the journal loaded, or gives null if there is none.
fn extension_set_digest(events: &[PythonJson]) -> PythonJson {
    for event in events.iter().rev().filter(|event| event["event"].text() == "loaded_extension_set") {
        if let PythonJson::List(extensions) = &event["extensions"]
            && extensions.iter().all(|extension| matches!(extension, PythonJson::Object(_)))
        {
            let members = [("entries", event["extensions"].clone()), ("schema_version", "1.0.0".into())];
            return PythonJson::Text(format!("sha256:{}", sha256(&PythonJson::object(members).to_compact_ascii())));
        }
    }
    PythonJson::Null
}
