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

pub struct Log {
    /// Locked for as long as the run lives.
    file: File,
    path: PathBuf,
    chain: Chain,
    /// Every line so far. The seal is made from these, not from a file that others could have touched.
    lines: Vec<String>,
    /// The length of those lines together.
    bytes: usize,
    /// After a failed write the file may end in half a line, so nothing more can be added.
    failed: Option<String>,
}

struct Chain {
    key: Hmac<Sha256>,
    run_id: String,
    seq: u64,
    prev: String,
    mac: String,
}

impl Chain {
    fn new(key: &[u8], run_id: &str) -> Result<Self> {
        let key = Hmac::new_from_slice(key).map_err(|_| anyhow!("the audit key is unusable"))?;
        Ok(Self { key, run_id: run_id.to_owned(), seq: 0, prev: "0".repeat(64), mac: "0".repeat(64) })
    }

    /// Adds `seq`, `prev` and `mac` to a record, and returns its line.
    fn link(&mut self, mut record: Map<String, Value>) -> serde_json::Result<String> {
        record.remove("mac");
        record.insert("seq".to_owned(), self.seq.into());
        record.insert("prev".to_owned(), self.prev.clone().into());
        // The line is written once, in the two halves that `mac` goes between.
        let (before, after): (Map<_, _>, Map<_, _>) = record.into_iter().partition(|(name, _)| name.as_str() < "mac");
        let (before, after) = (canonical(&before.into())?, canonical(&after.into())?);
        let (before, after) = (&before[..before.len() - 1], &after[1..]);
        let parts = ["paraph-audit-v1\n", &self.run_id, "\n", &self.mac, "\n", before, ",", after];
        self.mac = hex::encode(parts.iter().fold(self.key.clone(), Mac::chain_update).finalize().into_bytes());
        let line = format!(r#"{before},"mac":"{}",{after}"#, self.mac);
        self.seq += 1;
        self.prev = Digest::of(line.as_bytes()).to_string();
        Ok(line)
    }
}

/// RFC 8785. Most events come out the same from the ordinary writer, which is several times faster.
fn canonical(value: &Value) -> serde_json::Result<String> {
    fn is_ordinary(value: &Value) -> bool {
        match value {
            Value::Number(number) => number.as_u64().is_some_and(|whole| whole < 1 << 53),
            Value::Array(items) => items.iter().all(is_ordinary),
            Value::Object(fields) => {
                fields.iter().all(|(name, field)| name.is_ascii() && is_ordinary(field)) && fields.keys().is_sorted()
            }
            _ => true,
        }
    }
    if is_ordinary(value) { serde_json::to_string(value) } else { serde_json_canonicalizer::to_string(value) }
}

impl Log {
    pub fn create(evidence: &Path, run_id: &str, key: &[u8]) -> Result<Self> {
        let path = evidence.join(LOG);
        let file =
            File::options().append(true).create_new(true).open(&path).map_err(|error| cannot_write(&path, &error))?;
        // Some network file systems have no locks. A run there looks dead while it lives, and loses nothing else.
        let _ = file.lock();
        Ok(Self { file, path, chain: Chain::new(key, run_id)?, lines: Vec::new(), bytes: 0, failed: None })
    }

    /// Reopens the log of a run that was killed. Every whole line must check out; a torn last line is cut off.
    pub fn recover(evidence: &Path, key: &[u8]) -> Result<Self> {
        ensure!(!is_live(evidence), "the run is still going");
        let path = evidence.join(LOG);
        let file =
            File::options().append(true).open(&path).with_context(|| format!("cannot open {}", path.display()))?;
        let _ = file.lock();
        let lines = whole_lines(&path)?;
        let records = lines.iter().map(|line| serde_json::from_str::<Map<String, Value>>(line).unwrap_or_default());
        let first = records.clone().next().context("the log is empty: the run was killed before it started")?;
        let mut chain = Chain::new(key, first.get("run_id").and_then(Value::as_str).unwrap_or_default())?;
        for (number, (line, record)) in (1..).zip(lines.iter().zip(records)) {
            if chain.link(record)? != *line {
                let message = format!("line {number} of {} has been changed", path.display());
                ensure!(number == 1, message);
                bail!(with_hint(
                    format!("{message}, or was written under another key"),
                    "use the run's own signing key and PARAPH_AUDIT_KEY"
                ));
            }
        }
        file.set_len(lines.iter().map(|line| line.len() as u64 + 1).sum())?;
        Ok(Self { file, path, chain, bytes: lines.iter().map(String::len).sum(), lines, failed: None })
    }

    /// The one way into the log.
    pub fn append(&mut self, event: &Event) -> Result<Timestamp, RecordError> {
        let time = Timestamp::now().round(jiff::Unit::Millisecond).unwrap_or_default();
        if self.failed.is_none() {
            self.failed = self.write(event, time).err().map(|error| error.to_string());
        }
        self.failed.as_ref().map_or(Ok(time), |cause| Err(cannot_write(&self.path, cause)))
    }

    fn write(&mut self, event: &Event, time: Timestamp) -> Result<()> {
        let Value::Object(mut record) = serde_json::to_value(event)? else { bail!("an event must be an object") };
        record.insert("time".to_owned(), format!("{time:.3}").into());
        let line = self.chain.link(record)?;
        self.file.write_all(format!("{line}\n").as_bytes())?;
        self.bytes += line.len();
        self.lines.push(line);
        Ok(())
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn lines(&self) -> &[String] {
        &self.lines
    }
}

/// Whether a running paraph holds this evidence.
pub fn is_live(evidence: &Path) -> bool {
    File::open(evidence.join(LOG)).is_ok_and(|file| matches!(file.try_lock_shared(), Err(fs::TryLockError::WouldBlock)))
}

/// Reads a log as it stands, for display. Nothing is verified.
pub fn read_entries(evidence: &Path) -> Result<Vec<Entry>> {
    let path = evidence.join(LOG);
    parse_entries(&whole_lines(&path)?).with_context(|| format!("cannot read {}", path.display()))
}

pub fn parse_entries(lines: &[impl AsRef<str>]) -> Result<Vec<Entry>> {
    let parse = |(number, line): (usize, &str)| serde_json::from_str(line).with_context(|| format!("line {number}"));
    (1..).zip(lines.iter().map(AsRef::as_ref)).map(parse).collect()
}

fn whole_lines(path: &Path) -> Result<Vec<String>> {
    let bytes = fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    let whole = &bytes[..memchr::memrchr(b'\n', &bytes).map_or(0, |end| end + 1)];
    Ok(String::from_utf8_lossy(whole).split_terminator('\n').map(str::to_owned).collect())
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
