//! The audit log: one canonical JSON line per event, each bound to those before it by a hash and by an HMAC.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use hmac::{Hmac, KeyInit, Mac};
use jiff::Timestamp;
use serde_json::{Map, Value};
use sha2::Sha256;

use super::{LOG, cannot_write};
use crate::base::with_hint;
use crate::event::{Entry, Event, RecordError};
use crate::plan::Digest;

/// The largest whole number that RFC 8785, which writes numbers as JavaScript does, is sure to keep exact.
const MAX_SAFE_INTEGER: u64 = (1 << 53) - 1;

pub struct Log {
    /// The file stays locked for as long as the run lives.
    file: File,
    path: PathBuf,
    chain: Chain,
    /// Every line so far. The seal is made from these, not from a file that others could have touched.
    lines: Vec<String>,
    /// The length of those lines together, as strings in a receipt.
    bytes: usize,
    /// The cause of a failed write. The file may then end in half a line, so nothing more can be added.
    write_error: Option<String>,
}

/// What the next line of a log must be bound to.
struct Chain {
    key: Hmac<Sha256>,
    run_id: String,
    next_seq: u64,
    previous_digest: String,
    previous_mac: String,
}

impl Chain {
    fn new(key: &[u8], run_id: &str) -> Result<Self> {
        let key = Hmac::new_from_slice(key).map_err(|_| anyhow!("the audit key is unusable"))?;
        let zeros = Digest::from([0; 32]).to_string();
        Ok(Self { key, run_id: run_id.to_owned(), next_seq: 0, previous_digest: zeros.clone(), previous_mac: zeros })
    }

    /// Adds `seq`, `prev` and `mac` to a record, and returns its line.
    fn link(&mut self, mut record: Map<String, Value>) -> serde_json::Result<String> {
        record.remove("mac");
        record.insert("seq".to_owned(), self.next_seq.into());
        record.insert("prev".to_owned(), self.previous_digest.clone().into());

        // The record is written only once: as the members that sort before `mac`, and as those that sort after it.
        // Without the braces at which they meet, the two halves make the line both with and without its MAC.
        let (before, after): (Map<_, _>, Map<_, _>) = record.into_iter().partition(|(name, _)| name.as_str() < "mac");
        let before = canonical(&before.into())?;
        let after = canonical(&after.into())?;
        let first_half = &before[..before.len() - 1];
        let second_half = &after[1..];

        let mut mac = self.key.clone();
        for part in ["paraph-audit-v1\n", &self.run_id, "\n", &self.previous_mac, "\n", first_half, ",", second_half] {
            mac.update(part.as_bytes());
        }
        let mac = hex::encode(mac.finalize().into_bytes());
        let line = format!(r#"{first_half},"mac":"{mac}",{second_half}"#);

        self.next_seq += 1;
        self.previous_digest = Digest::of(line.as_bytes()).to_string();
        self.previous_mac = mac;
        Ok(line)
    }
}

/// Writes JSON in the form of RFC 8785. The ordinary writer is several times faster, so it is used where it agrees.
fn canonical(value: &Value) -> serde_json::Result<String> {
    if is_ordinary(value) { serde_json::to_string(value) } else { serde_json_canonicalizer::to_string(value) }
}

/// Tells whether the ordinary writer gives a value the form of RFC 8785, as it does for most events.
fn is_ordinary(value: &Value) -> bool {
    match value {
        Value::Number(number) => number.as_u64().is_some_and(|whole| whole <= MAX_SAFE_INTEGER),
        Value::Array(items) => items.iter().all(is_ordinary),
        Value::Object(fields) => {
            fields.iter().all(|(name, field)| name.is_ascii() && is_ordinary(field)) && fields.keys().is_sorted()
        }
        _ => true,
    }
}

impl Log {
    pub fn create(evidence: &Path, run_id: &str, key: &[u8]) -> Result<Self> {
        let path = evidence.join(LOG);
        let file =
            File::options().append(true).create_new(true).open(&path).map_err(|error| cannot_write(&path, &error))?;
        // Some network file systems have no locks. A run there looks dead while it lives, and loses nothing else.
        let _ = file.lock();
        Ok(Self { file, path, chain: Chain::new(key, run_id)?, lines: Vec::new(), bytes: 0, write_error: None })
    }

    /// Reopens the log of a run that was killed. Every whole line must check out; a torn last line is cut off.
    pub fn recover(evidence: &Path, key: &[u8]) -> Result<Self> {
        ensure!(!is_live(evidence), "the run is still going");
        let path = evidence.join(LOG);
        let file =
            File::options().append(true).open(&path).with_context(|| format!("cannot open {}", path.display()))?;
        let _ = file.lock();
        let lines = read_whole_lines(&path)?;
        let parse = |line: &str| serde_json::from_str::<Map<String, Value>>(line).unwrap_or_default();
        let first = parse(lines.first().context("the log is empty: the run was killed before it started")?);
        let mut chain = Chain::new(key, first.get("run_id").and_then(Value::as_str).unwrap_or_default())?;
        for (number, line) in (1..).zip(&lines) {
            if chain.link(parse(line))? == *line {
                continue;
            }
            let message = format!("line {number} of {} has been changed", path.display());
            if number == 1 {
                bail!(with_hint(
                    format!("{message}, or was written under another key"),
                    "use the run's own signing key and PARAPH_AUDIT_KEY"
                ));
            }
            bail!(message);
        }
        file.set_len(lines.iter().map(|line| line.len() as u64 + 1).sum())?;
        let bytes = lines.iter().map(|line| length_as_string(line)).sum();
        Ok(Self { file, path, chain, lines, bytes, write_error: None })
    }

    /// Adds an event, and returns the time that it was given. This is the only way into the log.
    pub fn append(&mut self, event: &Event) -> Result<Timestamp, RecordError> {
        let time = Timestamp::now().round(jiff::Unit::Millisecond).unwrap_or_default();
        if self.write_error.is_none()
            && let Err(error) = self.write(event, time)
        {
            self.write_error = Some(error.to_string());
        }
        match &self.write_error {
            None => Ok(time),
            Some(cause) => Err(cannot_write(&self.path, cause)),
        }
    }

    fn write(&mut self, event: &Event, time: Timestamp) -> Result<()> {
        let Value::Object(mut record) = serde_json::to_value(event)? else { bail!("an event must be an object") };
        record.insert("time".to_owned(), format!("{time:.3}").into());
        let line = self.chain.link(record)?;
        self.file.write_all(format!("{line}\n").as_bytes())?;
        self.bytes += length_as_string(&line);
        self.lines.push(line);
        Ok(())
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn lines(&self) -> &[String] {
        &self.lines
    }

    /// Gives up the lines for sealing. The file stays locked.
    pub fn take_lines(&mut self) -> Vec<String> {
        std::mem::take(&mut self.lines)
    }
}

/// Gives the length of a line once it is a JSON string, in which each quotation mark and backslash is escaped.
fn length_as_string(line: &str) -> usize {
    line.len() + memchr::memchr2_iter(b'"', b'\\', line.as_bytes()).count()
}

/// Tells whether a running paraph holds the lock on this evidence's log.
pub fn is_live(evidence: &Path) -> bool {
    File::open(evidence.join(LOG)).is_ok_and(|file| matches!(file.try_lock_shared(), Err(fs::TryLockError::WouldBlock)))
}

/// Reads the log in a directory as it stands. Nothing is verified.
pub(super) fn read_entries(evidence: &Path) -> Result<Vec<Entry>> {
    let path = evidence.join(LOG);
    parse_entries(&read_whole_lines(&path)?).with_context(|| format!("cannot read {}", path.display()))
}

pub fn parse_entries(lines: &[String]) -> Result<Vec<Entry>> {
    let mut entries = Vec::with_capacity(lines.len());
    for (number, line) in (1..).zip(lines) {
        entries.push(serde_json::from_str(line).with_context(|| format!("line {number}"))?);
    }
    Ok(entries)
}

fn read_whole_lines(path: &Path) -> Result<Vec<String>> {
    Ok(whole_lines(&fs::read(path).with_context(|| format!("cannot read {}", path.display()))?))
}

/// Splits a log into its lines. A last line with no newline is left out, since its write had not finished.
pub(super) fn whole_lines(log: &[u8]) -> Vec<String> {
    let end = memchr::memrchr(b'\n', log).map_or(0, |newline| newline + 1);
    String::from_utf8_lossy(&log[..end]).split_terminator('\n').map(str::to_owned).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    #[test]
    fn the_fast_writer_agrees_with_rfc_8785() {
        let text: String = ('\0'..='\u{ff}').chain(['\u{2028}', '😀']).collect();
        let values = [
            json!({"b": [text, null, true], "a": {"B": 1, "_": 0}}),
            json!({"😀": 1, "\u{ffff}": 2}),
            json!([2.0, 1e-7, -1, u64::MAX]),
        ];
        for value in values {
            assert_eq!(super::canonical(&value).unwrap(), serde_json_canonicalizer::to_string(&value).unwrap());
        }
    }
}
