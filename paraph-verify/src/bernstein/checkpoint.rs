//! The checkpoints and seals of an audit directory, which say how far its log once reached.

use serde::Deserialize;
use serde_json::value::RawValue;
use sha2::{Digest as _, Sha256};

use super::MAX_BYTES;
use super::chain::{AuditChain, AuditKeys, Days, mac_holds};
use crate::{Digest, Files, Refusal, read_file};

pub(super) const CHECKPOINTS: &str = "checkpoints/checkpoints.jsonl";
const LATEST: &str = "checkpoints/latest.json";
const WHY_REQUIRED: &str = "without a keyed checkpoint a lost tail would not show. `bernstein audit seal` writes one";
const KNOWN_VERSION: u8 = 1;
const KNOWN_SCHEME: u8 = 2;

/// What a checkpoint or a seal says that the log held.
#[derive(Deserialize, PartialEq)]
pub(super) struct LogExtent {
    /// The MAC of the first line.
    origin: String,
    pub entry_count: usize,
    leaves: Vec<DayExtent>,
    root_hash: String,
    scheme: u8,
}

#[derive(Deserialize, PartialEq)]
struct DayExtent {
    file: String,
    hash: String,
    byte_len: usize,
}

impl LogExtent {
    /// Checks that the log still begins with all that it held then.
    pub fn check(&self, days: &Days, chain: &AuditChain) -> Result<(), Refusal> {
        require!(
            chain.count >= self.entry_count,
            "the log has been cut short: it has {} of {} events",
            chain.count,
            self.entry_count
        );
        require!(chain.first_mac == self.origin, "it is of another log");
        for DayExtent { file, hash, byte_len } in &self.leaves {
            let covered = days.get(file).and_then(|content| content.get(..*byte_len));
            require!(covered.is_some_and(|part| leaf_hash(part) == *hash), "{file} is missing, or has been changed");
        }
        require!(self.merkle_root().as_ref() == Some(&self.root_hash), "its root is not that of its files");
        Ok(())
    }

    /// Computes Bernstein's Merkle root, which hashes hex digits and lifts an odd node to the next level as it is.
    fn merkle_root(&self) -> Option<String> {
        let parent = |pair: &[String]| match pair {
            [left, right] => Digest::of(format!("\x01{left}{right}").as_bytes()).to_string(),
            _ => pair.concat(),
        };
        let mut level: Vec<String> = self.leaves.iter().map(|leaf| leaf.hash.clone()).collect();
        while level.len() > 1 {
            level = level.chunks(2).map(parent).collect();
        }
        level.pop()
    }
}

fn leaf_hash(content: &[u8]) -> String {
    hex::encode(Sha256::new().chain_update([0x00]).chain_update(content).finalize())
}

pub(super) struct LastCheckpoint {
    pub extent: LogExtent,
    /// The digest of its line.
    pub digest: Digest,
}

#[derive(Deserialize)]
struct CheckpointLine<'a> {
    hmac: &'a str,
    #[serde(borrow)]
    payload: &'a RawValue,
}

/// The members of a checkpoint's payload that bind it to the one before.
#[derive(Deserialize)]
struct CheckpointLink {
    version: u8,
    prev_checkpoint_sha256: Digest,
}

/// Checks the chain of all checkpoints, and returns the last.
pub(super) fn read_last(files: &mut dyn Files, keys: &AuditKeys) -> Result<LastCheckpoint, Refusal> {
    let lines = read_text(files, CHECKPOINTS).map_err(|refusal| rejection!("{refusal}; {WHY_REQUIRED}"))?;
    let mut previous = Digest::zero();
    let mut last_payload = None;
    for (number, line) in (1..).zip(lines.split_terminator('\n')) {
        let changed = || rejection!("line {number} of {CHECKPOINTS} has been changed or moved");
        let CheckpointLine { hmac, payload } = serde_json::from_str(line).map_err(|_| changed())?;
        if !mac_holds(&keys.master, &[payload.get()], hmac) {
            return Err(changed());
        }
        let link: CheckpointLink = serde_json::from_str(payload.get()).map_err(|_| changed())?;
        if link.prev_checkpoint_sha256 != previous {
            return Err(changed());
        }
        if link.version != KNOWN_VERSION {
            return Err(Refusal::unsupported("a newer Bernstein than 3.23 wrote this checkpoint"));
        }
        previous = Digest::of(line.as_bytes());
        last_payload = Some(payload);
    }
    if files.size(LATEST).is_some() {
        let latest = read_text(files, LATEST)?;
        require!(lines.lines().any(|line| line == latest.trim()), "{LATEST} is not in {CHECKPOINTS}");
    }
    let payload = last_payload.ok_or_else(|| rejection!("{CHECKPOINTS} is empty; {WHY_REQUIRED}"))?;
    match serde_json::from_str::<LogExtent>(payload.get()) {
        Ok(extent) if extent.scheme == KNOWN_SCHEME => Ok(LastCheckpoint { extent, digest: previous }),
        _ => Err(Refusal::unsupported("the last checkpoint is of an unknown scheme")),
    }
}

/// Checks the newest seal, if there is one. A seal proves nothing, but one that the log contradicts shows damage.
pub(super) fn check_newest_seal(
    files: &mut dyn Files,
    checkpoint: &LogExtent,
    days: &Days,
    chain: &AuditChain,
) -> Result<(), Refusal> {
    let Some(name) = files.names().into_iter().rfind(|name| name.starts_with("merkle/seal-")) else { return Ok(()) };
    let content = read_file(files, &name, MAX_BYTES)?;
    let seal: LogExtent = serde_json::from_slice(&content).map_err(|error| rejection!("{name}: {error}"))?;
    if seal == *checkpoint {
        return Ok(());
    }
    seal.check(days, chain).map_err(|refusal| refusal.at(name))
}

fn read_text(files: &mut dyn Files, name: &str) -> Result<String, Refusal> {
    Ok(String::from_utf8_lossy(&read_file(files, name, MAX_BYTES)?).into_owned())
}
