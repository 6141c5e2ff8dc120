//! The HMAC chain through the lines of an audit directory, and the keys that it is made with.

use std::collections::BTreeMap;

use hmac::{Hmac, KeyInit, Mac};
use serde::Deserialize;
use sha2::Sha256;

use crate::Refusal;

/// The MAC that stands before the first line.
const ZEROS: &str = "0000000000000000000000000000000000000000000000000000000000000000";

type HmacKey = Hmac<Sha256>;

/// The log of each day, under the name that its file has, or had before it was archived.
pub(super) type Days = BTreeMap<String, Vec<u8>>;

pub(super) struct AuditKeys {
    /// The secret itself, which is the key of checkpoints and of lines in scheme 1.
    pub master: HmacKey,
    /// The key of lines in scheme 2, which has already been fed that scheme's prefix.
    derived: HmacKey,
}

impl AuditKeys {
    pub fn from_secret(secret: &str) -> Option<Self> {
        let secret = secret.trim().as_bytes();
        // These two steps are one block of HKDF-SHA256, with no salt.
        let extracted = HmacKey::new_from_slice(&[0; 32]).ok()?.chain_update(secret).finalize().into_bytes();
        let expanded = HmacKey::new_from_slice(&extracted).ok()?.chain_update(b"audit\x01").finalize().into_bytes();
        Some(Self {
            master: HmacKey::new_from_slice(secret).ok()?,
            derived: HmacKey::new_from_slice(&expanded).ok()?.chain_update("bernstein:audit:v2"),
        })
    }
}

/// Tells whether `mac` is the lower-case hex of the MAC of these parts, joined.
pub(super) fn mac_holds(key: &HmacKey, parts: &[&str], mac: &str) -> bool {
    let mut stated = [0; 32];
    if mac.bytes().any(|digit| digit.is_ascii_uppercase()) || hex::decode_to_slice(mac, &mut stated).is_err() {
        return false;
    }
    let mut computed = key.clone();
    for part in parts {
        computed.update(part.as_bytes());
    }
    computed.verify_slice(&stated).is_ok()
}

/// The lines of a log that have been checked.
pub(super) struct AuditChain<'a> {
    pub first_mac: &'a str,
    last_mac: &'a str,
    pub count: usize,
}

#[derive(Deserialize)]
struct AuditLine<'a> {
    hmac: &'a str,
    prev_hmac: &'a str,
    scheme: Option<u8>,
}

impl<'a> AuditChain<'a> {
    pub fn check(days: &'a Days, keys: &AuditKeys) -> Result<Self, Refusal> {
        let mut chain = Self { first_mac: "", last_mac: ZEROS, count: 0 };
        for (name, content) in days {
            require!(content.is_empty() || content.ends_with(b"\n"), "the last line of {name} is torn");
            let text = str::from_utf8(content).map_err(|_| rejection!("{name} is not UTF-8"))?;
            for (number, line) in (1..).zip(text.split('\n')).filter(|(_, line)| !line.is_empty()) {
                let Some(mac) = chain.mac_of_next(line, keys) else {
                    let or_key = if chain.count == 0 { ", or PARAPH_AUDIT_KEY is not its key" } else { "" };
                    return Err(rejection!("line {number} of {name} has been changed or moved{or_key}"));
                };
                if chain.count == 0 {
                    chain.first_mac = mac;
                }
                chain.last_mac = mac;
                chain.count += 1;
            }
        }
        Ok(chain)
    }

    /// Returns the MAC of a line if it holds, and the line continues this chain.
    fn mac_of_next(&self, line: &'a str, keys: &AuditKeys) -> Option<&'a str> {
        let parsed: AuditLine = serde_json::from_str(line).ok()?;
        let key = match parsed.scheme {
            None | Some(1) => &keys.master,
            Some(2) => &keys.derived,
            Some(_) => return None,
        };
        // The MAC is over the line as it stands, less its own member, so no JSON need be written out again. The parsed
        // MAC is a slice of the line, which gives the place of that member.
        let offset = parsed.hmac.as_ptr().addr().checked_sub(line.as_ptr().addr())?;
        let before = line.get(..offset)?.strip_suffix("\"hmac\": \"")?;
        let after = line.get(offset + parsed.hmac.len()..)?.strip_prefix("\", ")?;
        let holds = parsed.prev_hmac == self.last_mac && mac_holds(key, &[self.last_mac, before, after], parsed.hmac);
        holds.then_some(parsed.hmac)
    }
}
