//! `run-receipt.json`. What it signs is not stored: it is rebuilt from the chains that the receipt carries.

use std::collections::BTreeSet;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use serde::Deserialize;
use serde_json::json;

use super::json::Json;
use crate::evidence::{PublicKey, envelope};
use crate::plan::Digest;
use crate::verify::{Checks, Demands, Facts, Format, Refusal, Verdict, require, without_bom};

const RECEIPT_TYPE: &str = "https://bernstein.run/attestations/run-receipt/v1";
const PAYLOAD_TYPE: &str = "application/vnd.bernstein.run-receipt+json";
const JCS: &str = "jcs-v2";
/// The members of a journal's row that are not its payload.
const ENVELOPE: [&str; 6] = ["ts", "elapsed_s", "index", "prev_hash", "payload_hash", "event_hash"];
const UNSIGNED: [&str; 4] = [
    "subject.name, signing.key_id, signing.alg, the key's kid, and in most cases schema_version",
    "each event's index, payload_hash, ts and elapsed_s; members added to the receipt or to an artifact's entry",
    "the time of signing, and any link to the audit log's seal",
    "that the journal runs to the end of the run",
];

pub fn is_receipt(bytes: &[u8]) -> bool {
    #[derive(Deserialize)]
    struct Heading {
        receipt_type: String,
    }
    serde_json::from_slice::<Heading>(without_bom(bytes)).is_ok_and(|found| found.receipt_type.contains("bernstein"))
}

pub fn check_receipt(bytes: &[u8], demands: &Demands, checks: &mut Checks) -> Result<Facts, Verdict> {
    let receipt = checks.quietly("receipt", open(bytes))?;
    let (events, entries) = (receipt["journal"]["events"].list(), receipt["spine"]["entries"].list());
    checks.note("journal", check_journal(&receipt["journal"]))?;
    checks.note("artifacts", check_spine(&receipt["spine"]))?;
    let signer = checks.quietly("signature", signer(&receipt).map_err(Refusal::from))?;
    let pinned = checks.signer(&signer, demands)?;
    super::refuse_demands(demands, checks)?;
    Ok(Facts {
        format: Format::BernsteinReceipt,
        run_id: receipt["run_id"].text().to_owned(),
        status: "unknown".to_owned(),
        receipt_digest: Digest::of(bytes),
        signer: signer.fingerprint(),
        pinned,
        predicate: json!({"events": events.len(), "artifacts": entries.len()}),
        unsigned: UNSIGNED.map(str::to_owned).into(),
        log: Vec::new(),
    })
}

fn open(bytes: &[u8]) -> Result<Json, Refusal> {
    let receipt = Json::parse(without_bom(bytes)).map_err(|why| format!("the receipt is malformed: {why}"))?;
    let is_known = receipt["receipt_type"].text() == RECEIPT_TYPE
        && ["1.0.0", "1.1.0"].contains(&receipt["schema_version"].text())
        && ["", "py-json-v1", JCS].contains(&receipt["hash_profile"].text());
    if is_known { Ok(receipt) } else { Err(Refusal::Unsupported("this is not a receipt of Bernstein 3.23".into())) }
}

fn encode(value: &Json, profile: &Json) -> String {
    let text = value.tight(true);
    if profile.text() == JCS { serde_json_canonicalizer::pipe(&text).unwrap_or(text) } else { text }
}

fn sha256(text: &str) -> String {
    Digest::of(text.as_bytes()).to_string()
}

fn check_journal(journal: &Json) -> Result<String, String> {
    let events = journal["events"].list();
    let profile = &events.first().ok_or("the journal is empty")?["hash_profile"];
    let mut head = String::new();
    for (index, row) in events.iter().enumerate() {
        let payload = sha256(&encode(&row.only(|name, _| !ENVELOPE.contains(&name)), profile));
        let link = Json::object([
            ("event_type", row["event"].clone()),
            ("index", index.into()),
            ("payload_hash", Json::Text(payload)),
            ("prev_hash", head.as_str().into()),
        ]);
        let follows = row["prev_hash"] == link["prev_hash"];
        head = sha256(&encode(&link, profile));
        require(follows && row["event_hash"].text() == head, || format!("event {} has been changed", index + 1))?;
    }
    require(journal["head_hash"].text() == head && journal["event_count"] == events.len().into(), || {
        "the journal does not end where the receipt says".into()
    })?;
    Ok(format!("{} events, each bound to the one before", events.len()))
}

fn check_spine(spine: &Json) -> Result<String, String> {
    let always = ["prev_hash", "artifact_path", "content_hash", "actor", "step_id", "model", "timestamp"];
    let if_set = ["traceparent", "tracestate", "baggage"];
    let (entries, mut head) = (spine["entries"].list(), String::new());
    for (number, entry) in (1..).zip(entries) {
        let fields =
            entry.only(|name, value| always.contains(&name) || (if_set.contains(&name) && *value != Json::Null));
        let tag = if entry["v"] == 2.into() { "bernstein:lineage:v2" } else { "" };
        let follows = entry["prev_hash"] == head.as_str().into();
        head = format!("sha256:{}", sha256(&format!("{tag}{}", fields.tight(false))));
        require(follows && entry["entry_hash"].text() == head, || format!("artifact {number} has been changed"))?;
    }
    require(spine["head_hash"] == head.as_str().into() && spine["entry_count"] == entries.len().into(), || {
        "the artifacts do not end where the receipt says".into()
    })?;
    Ok(format!("{} entries, each bound to the one before", entries.len()))
}

/// The key that signed the heads and counts, which by now are known to be those of the chains.
fn signer(receipt: &Json) -> Result<PublicKey, String> {
    let (signing, binding) = (&receipt["signing"], encode(&binding(receipt)?, &receipt["hash_profile"]));
    let key = URL_SAFE_NO_PAD.decode(signing["public_key_jwk"]["x"].text()).ok();
    let signature = STANDARD.decode(signing["signature_b64"].text()).unwrap_or_default();
    let holds = |key: &PublicKey| {
        receipt["subject"]["digest"]["sha256"].text() == sha256(&binding)
            && signing["payload_type"].text() == PAYLOAD_TYPE
            && signing["public_key_jwk"]["kty"].text() == "OKP"
            && signing["public_key_jwk"]["crv"].text() == "Ed25519"
            && key.has_signed(&envelope::signed_bytes(PAYLOAD_TYPE, binding.as_bytes()), &signature)
    };
    let key = key.and_then(|bytes| PublicKey::from_bytes(&bytes)).filter(holds);
    key.ok_or_else(|| "the signature does not match the receipt".into())
}

fn binding(receipt: &Json) -> Result<Json, String> {
    let (journal, spine, range) = (&receipt["journal"], &receipt["spine"], &receipt["audit_range"]);
    let mut members = vec![
        ("run_id", receipt["run_id"].clone()),
        ("journal_head", journal["head_hash"].clone()),
        ("journal_event_count", journal["event_count"].clone()),
        ("spine_head", spine["head_hash"].clone()),
        ("spine_entry_count", spine["entry_count"].clone()),
        ("endpoints", endpoints(journal["events"].list())),
        ("extension_set_digest", extension_set_digest(journal["events"].list())),
    ];
    if *range != Json::Null {
        let events = range["events"].list();
        let head = sha256(&events.iter().map(|event| event.tight(true) + "\n").collect::<String>());
        require(range["head_sha256"].text() == head && range["event_count"] == events.len().into(), || {
            "the audit range has been changed".into()
        })?;
        members.push(("audit_range_head_sha256", Json::Text(head)));
    }
    if receipt["schema_version"].text() == "1.1.0" {
        members.extend([
            ("audit_range_event_count", range["event_count"].clone()),
            ("audit_range_head_hmac", range["head_hmac"].clone()),
            ("audit_range_since", range["since"].clone()),
            ("audit_range_until", range["until"].clone()),
        ]);
    }
    members.extend((receipt["hash_profile"].text() == JCS).then(|| ("hash_profile", JCS.into())));
    Ok(Json::object(members.into_iter().filter(|(_, value)| *value != Json::Null)))
}

fn endpoints(events: &[Json]) -> Json {
    let fields = ["endpoint_adapter_name", "endpoint_model", "endpoint_base_url", "endpoint_profile_name"];
    let spawned = events.iter().filter(|row| row["event"].text() == "agent_spawned");
    let distinct: BTreeSet<[&str; 4]> =
        spawned.map(|row| fields.map(|field| row[field].text())).filter(|[adapter, ..]| !adapter.is_empty()).collect();
    let named = |values: &[&str; 4]| {
        Json::object(["adapter", "model", "base_url", "profile"].into_iter().zip(values.map(Json::from)))
    };
    if distinct.is_empty() { Json::Null } else { Json::List(distinct.iter().map(named).collect()) }
}

fn extension_set_digest(events: &[Json]) -> Json {
    let is_set = |row: &&Json| {
        let objects = |items: &[Json]| items.iter().all(|item| matches!(item, Json::Object(_)));
        row["event"].text() == "loaded_extension_set" && matches!(&row["extensions"], Json::List(all) if objects(all))
    };
    events.iter().rfind(is_set).map_or(Json::Null, |row| {
        let set = Json::object([("entries", row["extensions"].clone()), ("schema_version", "1.0.0".into())]);
        Json::Text(format!("sha256:{}", sha256(&set.tight(true))))
    })
}
