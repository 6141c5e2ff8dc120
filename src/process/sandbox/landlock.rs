//! The Landlock backend, which needs no install and no privilege.
//!
//! This file has paraph's side, which attaches rules to a command. The warden makes a [jail](super::jail) of them.

use anyhow::Result;
use serde_json::value::to_raw_value;

use super::backend::SandboxBackend;
use super::hint::{self, ClosedPaths};
use super::jail;
use super::landlock_rules::{ABI_SIGNALS, ABI_TRUNCATION, LandlockRules};
use super::shared_paths::{PathGrants, SharedPaths};
use crate::process::{ChildSettings, Command};

pub struct Landlock {
    /// The rules for a child that has no paths of its own.
    rules: LandlockRules,
}

impl Landlock {
    pub fn new(paths: &SharedPaths, opens_unix_sockets: bool) -> Result<Self> {
        let rules = LandlockRules {
            abi: jail::usable_abi()?,
            opens_unix_sockets,
            shared: to_raw_value(&paths.grants())?,
            own: PathGrants::default(),
        };
        Ok(Self { rules })
    }
}

impl SandboxBackend for Landlock {
    fn name(&self) -> &'static str {
        "landlock"
    }

    fn confine(&self, command: &mut Command, child: &ChildSettings) {
        let mut rules = self.rules.clone();
        rules.own.read.clone_from(&child.readable);
        rules.own.write.clone_from(&child.writable);
        command.landlock = Some(rules);
    }

    fn enforced(&self) -> Vec<&'static str> {
        let scopes_signals = self.rules.abi >= ABI_SIGNALS;
        let mut protections = vec!["environment"];
        // A child that can signal its warden can outlive it.
        if scopes_signals {
            protections.push("no-daemons");
        }
        protections.push("files");
        if self.rules.abi >= ABI_TRUNCATION {
            protections.push("truncation");
        }
        protections.extend(["no-new-privileges", "no-capabilities"]);
        if scopes_signals {
            protections.push("signals");
        }
        if !self.rules.opens_unix_sockets {
            protections.push("unix-sockets");
        }
        protections
    }

    fn explain_denial(&self, output: &str, paths: &SharedPaths, child: &ChildSettings) -> Option<String> {
        if !self.rules.opens_unix_sockets
            && let Some(hint) = hint::about_sockets(output)
        {
            return Some(hint);
        }
        hint::about_paths(output, paths, child, ClosedPaths::AreRefused)
    }
}
