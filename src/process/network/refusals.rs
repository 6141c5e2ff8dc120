//! Keeps the hosts that one child was refused, and says how to allow them.

use indexmap::IndexSet;

use crate::base::first_bytes;
use crate::event::{Note, RefusedHost};
use crate::plan::preset_with;
use crate::process::Secrets;

/// A child chooses these names, so only so many are kept.
const MOST_KEPT: usize = 50;
const MOST_IN_HINT: usize = 5;
/// No host with its port is longer than this.
const LONGEST_HOST: usize = 260;

#[derive(Debug, Default)]
pub struct Refusals {
    hosts: IndexSet<RefusedHost>,
    unnamed: u64,
    /// The last thing that went wrong with a listed host. Few programs print a proxy's answer.
    pub(super) trouble: Option<String>,
}

impl Refusals {
    pub(super) fn add(&mut self, refused: RefusedHost) {
        if self.hosts.len() < MOST_KEPT {
            self.hosts.insert(refused);
        } else if !self.hosts.contains(&refused) {
            self.unnamed += 1;
        }
    }

    /// Makes the hosts fit to be stored and shown. A child that wants to send a secret away may put it into a name.
    pub fn masked(self, secrets: &Secrets) -> Self {
        let mask = |refused: RefusedHost| RefusedHost {
            host: first_bytes(&secrets.mask_text(&refused.host), LONGEST_HOST).to_owned(),
            ..refused
        };
        let trouble = self.trouble.map(|text| secrets.mask_text(&text));
        Self { hosts: self.hosts.into_iter().map(mask).collect(), unnamed: self.unnamed, trouble }
    }

    pub fn note(&self) -> Option<Note> {
        let hosts = self.hosts.iter().cloned().collect();
        (!self.hosts.is_empty()).then_some(Note::HostsRefused { hosts, unnamed: self.unnamed })
    }

    /// Names the first few hosts, and what to add to `setting` for them.
    pub fn hint(&self, setting: &str) -> Option<String> {
        if self.hosts.is_empty() {
            return self.trouble.clone();
        }
        let (mut refused, mut entries) = (Vec::new(), IndexSet::new());
        for RefusedHost { host, private_address, .. } in self.hosts.iter().take(MOST_IN_HINT) {
            let (name, entry) = match private_address {
                Some(address) => (format!("{host} (which leads to the private address {address})"), address.as_str()),
                None => (host.clone(), entry_for(host)),
            };
            refused.push(name);
            entries.insert(format!("`{entry}`"));
        }
        let (refused, entries) = (refused.join(", "), Vec::from_iter(entries).join(", "));
        let more = if self.hosts.len() > MOST_IN_HINT { " and more" } else { "" };
        Some(format!("the sandbox refused {refused}{more}; to allow that, add {entries} to `{setting}` in the policy"))
    }
}

/// Gives the entry that a person would write for a host and its port: a preset, or the name without a usual port.
fn entry_for(host: &str) -> &str {
    match host.rsplit_once(':') {
        Some((name, "80" | "443")) if name.contains('.') && !name.starts_with("127.") => {
            preset_with(name).unwrap_or(name)
        }
        _ => host,
    }
}
