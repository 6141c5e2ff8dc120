//! `.sdd/audit`: one HMAC chain across a file for each day, with checkpoints under the same secret.
//!
//! The chain alone cannot show a lost tail, and anyone can remake the seals in `merkle/`. So a checkpoint is required.

use std::collections::BTreeMap;
use std::io::Read;

use hmac::{Hmac, KeyInit, Mac};
use serde::Deserialize;
use serde_json::json;
use serde_json::value::RawValue;
use sha2::{Digest as _, Sha256};

use crate::evidence::{LOG, RECEIPT};
use crate::plan::Digest;
use crate::verify::bundle::MAX_FILE_BYTES;
use crate::verify::{Bundle, Checks, Demands, Facts, Format, Refusal, Verdict, require};

const LEDGER: &str = "checkpoints/checkpoints.jsonl";
const LATEST: &str = "checkpoints/latest.json";

type Key = Hmac<Sha256>;
/// Each day's bytes, by the name that it has or had before it was archived.
type Days = BTreeMap<String, Vec<u8>>;

pub fn is_audit_directory(bundle: &Bundle) -> bool {
    let is_dated = |name: &str| name.strip_suffix(".jsonl").is_some_and(|day| day.parse::<jiff::civil::Date>().is_ok());
    !bundle.names().any(|name| name == RECEIPT || name == LOG)
        && bundle.names().any(|name| name == LEDGER || is_dated(name))
}

pub fn check_audit(bundle: &mut Bundle, demands: &Demands, checks: &mut Checks) -> Result<Facts, Verdict> {
    let master =
        demands.audit_key.as_ref().and_then(|key| Key::new_from_slice(key.trim().as_bytes()).ok().zip(Some(key)));
    let no_key = "this is an audit directory of Bernstein's; set PARAPH_AUDIT_KEY to the text of its audit.key";
    let (master, secret) = checks.quietly("chain", master.ok_or(Refusal::Unsupported(no_key.into())))?;
    if !demands.keys.is_empty() {
        checks.note("signature", Err("an audit directory of Bernstein's is not signed by any public key".into()))?;
    }
    let days = checks.quietly("files", read_days(bundle).map_err(Refusal::from))?;
    let chain = checks.quietly("chain", Chain::walk(&days, &master, secret.trim()).map_err(Refusal::from))?;
    checks.note("chain", Ok(format!("{} events, each bound to the one before by the audit key", chain.count)))?;
    let (pin, digest) = checks.quietly("checkpoint", last_checkpoint(bundle, &master))?;
    checks.note("checkpoint", pin.check(&days, &chain))?;
    checks.quietly("seal", check_seal(bundle, &pin, &days, &chain).map_err(Refusal::from))?;
    super::refuse_demands(demands, checks)?;

    let later = chain.count - pin.entry_count;
    let mut unsigned = vec![
        "who wrote it: whoever can verify it holds the key that could have written it".to_owned(),
        "the end: the log and its checkpoints could have been cut back together to an earlier checkpoint".to_owned(),
        "every other file in the directory".to_owned(),
    ];
    unsigned.extend((later > 0).then(|| format!("the events after the last checkpoint ({later}) could be dropped")));
    Ok(Facts {
        format: Format::BernsteinAudit,
        run_id: String::new(),
        status: "unknown".to_owned(),
        receipt_digest: digest,
        signer: "PARAPH_AUDIT_KEY".to_owned(),
        pinned: true,
        predicate: json!({"events": chain.count, "checkpointed": pin.entry_count}),
        unsigned,
        log: Vec::new(),
    })
}

fn read_days(bundle: &mut Bundle) -> Result<Days, String> {
    let (mut days, mut left) = (Days::new(), MAX_FILE_BYTES);
    for name in bundle.names().map(str::to_owned).collect::<Vec<_>>() {
        let archived = name.strip_prefix("archive/").and_then(|name| name.strip_suffix(".gz"));
        let day = archived.unwrap_or(&name);
        if !day.ends_with(".jsonl") || day.contains('/') {
            continue;
        }
        let mut bytes = bundle.read(&name)?;
        if archived.is_some() {
            let packed = std::mem::take(&mut bytes);
            let unpacked = flate2::read::MultiGzDecoder::new(&packed[..]).take(left + 1).read_to_end(&mut bytes);
            unpacked.map_err(|error| format!("cannot read {name}: {error}"))?;
        }
        left = left.checked_sub(bytes.len() as u64).ok_or("the log is larger than 1 GiB")?;
        require(days.insert(day.to_owned(), bytes).is_none(), || format!("{day} is both live and archived"))?;
    }
    Ok(days)
}

struct Chain<'a> {
    origin: &'a str,
    head: &'a str,
    count: usize,
}

#[derive(Deserialize)]
struct Record<'a> {
    hmac: &'a str,
    prev_hmac: &'a str,
    scheme: Option<u8>,
}

impl<'a> Chain<'a> {
    fn walk(days: &'a Days, master: &Key, secret: &str) -> Result<Self, String> {
        let derived = derive(secret).ok_or("the audit key is unusable")?.chain_update("bernstein:audit:v2");
        let mut chain = Self { origin: "", head: ZEROS, count: 0 };
        for (name, bytes) in days {
            require(bytes.last().is_none_or(|last| *last == b'\n'), || format!("the last line of {name} is torn"))?;
            let text = str::from_utf8(bytes).map_err(|_| format!("{name} is not UTF-8"))?;
            for (number, line) in (1..).zip(text.split('\n')).filter(|(_, line)| !line.is_empty()) {
                let or_key = if chain.count == 0 { ", or PARAPH_AUDIT_KEY is not its key" } else { "" };
                let linked = chain.link(line, master, &derived);
                linked.ok_or_else(|| format!("line {number} of {name} has been changed or moved{or_key}"))?;
            }
        }
        Ok(chain)
    }

    /// The MAC is over the line as it stands, less its own member, so nothing need be written out again.
    fn link(&mut self, line: &'a str, master: &Key, derived: &Key) -> Option<()> {
        let record: Record = serde_json::from_str(line).ok()?;
        let at = record.hmac.as_ptr().addr().checked_sub(line.as_ptr().addr())?;
        let before = line.get(..at)?.strip_suffix("\"hmac\": \"")?;
        let after = line.get(at + record.hmac.len()..)?.strip_prefix("\", ")?;
        let key = match record.scheme {
            None | Some(1) => master,
            Some(2) => derived,
            Some(_) => return None,
        };
        if record.prev_hmac != self.head || !holds(key, &[self.head, before, after], record.hmac) {
            return None;
        }
        self.origin = if self.count == 0 { record.hmac } else { self.origin };
        (self.head, self.count) = (record.hmac, self.count + 1);
        Some(())
    }
}

const ZEROS: &str = "0000000000000000000000000000000000000000000000000000000000000000";

/// One block of HKDF-SHA256, with no salt.
fn derive(secret: &str) -> Option<Key> {
    let mac = |key: &[u8], text: &[u8]| Some(Key::new_from_slice(key).ok()?.chain_update(text).finalize().into_bytes());
    Key::new_from_slice(&mac(&mac(&[0; 32], secret.as_bytes())?, b"audit\x01")?).ok()
}

fn holds(key: &Key, parts: &[&str], mac: &str) -> bool {
    let mut stated = [0; 32];
    !mac.bytes().any(|digit| digit.is_ascii_uppercase())
        && hex::decode_to_slice(mac, &mut stated).is_ok()
        && parts.iter().fold(key.clone(), Key::chain_update).verify_slice(&stated).is_ok()
}

/// What a checkpoint or a seal says that the log was.
#[derive(Deserialize, PartialEq)]
struct Pin {
    origin: String,
    entry_count: usize,
    leaves: Vec<Leaf>,
    root_hash: String,
    scheme: u8,
}

#[derive(Deserialize, PartialEq)]
struct Leaf {
    file: String,
    hash: String,
    byte_len: usize,
}

impl Pin {
    fn check(&self, days: &Days, chain: &Chain) -> Result<String, String> {
        require(chain.count >= self.entry_count, || {
            format!("the log has been cut short: it has {} of {} events", chain.count, self.entry_count)
        })?;
        require(chain.origin == self.origin, || "it is of another log".into())?;
        for Leaf { file, hash, byte_len } in &self.leaves {
            let part = days.get(file).and_then(|bytes| bytes.get(..*byte_len));
            let found = part.map(|part| hex::encode(Sha256::new().chain_update([0]).chain_update(part).finalize()));
            require(found.as_ref() == Some(hash), || format!("{file} is missing, or has been changed"))?;
        }
        let mut level: Vec<String> = self.leaves.iter().map(|leaf| leaf.hash.clone()).collect();
        while level.len() > 1 {
            let parent = |pair: &[String]| match pair {
                [left, right] => Digest::of(format!("\x01{left}{right}").as_bytes()).to_string(),
                _ => pair.concat(),
            };
            level = level.chunks(2).map(parent).collect();
        }
        require(level.first() == Some(&self.root_hash), || "its root is not that of its files".into())?;
        Ok(format!("made with the audit key, it covers {} events", self.entry_count))
    }
}

#[derive(Deserialize)]
struct Checkpoint<'a> {
    hmac: &'a str,
    #[serde(borrow)]
    payload: &'a RawValue,
}

fn last_checkpoint(bundle: &mut Bundle, master: &Key) -> Result<(Pin, Digest), Refusal> {
    #[derive(Deserialize)]
    struct Link {
        version: u8,
        prev_checkpoint_sha256: Digest,
    }
    let required = "; without a keyed checkpoint a lost tail would not show. `bernstein audit seal` writes one";
    let ledger = String::from_utf8_lossy(&bundle.read(LEDGER).map_err(|why| why + required)?).into_owned();
    let (mut previous, mut last) = (Digest::from([0; 32]), None);
    for (number, line) in (1..).zip(ledger.split_terminator('\n')) {
        let keyed = serde_json::from_str(line).ok();
        let keyed = keyed.filter(|Checkpoint { hmac, payload }| holds(master, &[payload.get()], hmac));
        let link = keyed.as_ref().and_then(|keyed| serde_json::from_str::<Link>(keyed.payload.get()).ok());
        let link = link.filter(|link| link.prev_checkpoint_sha256 == previous);
        if link.ok_or(format!("line {number} of {LEDGER} has been changed or moved"))?.version != 1 {
            return Err(Refusal::Unsupported("a newer Bernstein than 3.23 wrote this checkpoint".into()));
        }
        (previous, last) = (Digest::of(line.as_bytes()), keyed);
    }
    if bundle.names().any(|name| name == LATEST) {
        let latest = String::from_utf8_lossy(&bundle.read(LATEST)?).into_owned();
        require(ledger.lines().any(|line| line == latest.trim()), || format!("{LATEST} is not in {LEDGER}"))?;
    }
    let last = last.ok_or(format!("{LEDGER} is empty{required}"))?;
    let pin = serde_json::from_str(last.payload.get()).ok().filter(|pin: &Pin| pin.scheme == 2);
    Ok((pin.ok_or(Refusal::Unsupported("the last checkpoint is of an unknown scheme".into()))?, previous))
}

/// A seal proves nothing, but one that the log contradicts is a sign of damage.
fn check_seal(bundle: &mut Bundle, checkpoint: &Pin, days: &Days, chain: &Chain) -> Result<(), String> {
    let newest = bundle.names().filter(|name| name.starts_with("merkle/seal-")).last().map(str::to_owned);
    let Some(name) = newest else { return Ok(()) };
    let seal: Pin = serde_json::from_slice(&bundle.read(&name)?).map_err(|error| format!("{name}: {error}"))?;
    if seal == *checkpoint { Ok(()) } else { seal.check(days, chain).map(drop).map_err(|why| format!("{name}: {why}")) }
}
