//! The Landlock backend, which needs no install and no privilege.
//!
//! This file has paraph's side, which attaches rules to a command. The warden makes a [jail](super::jail) of them.

use anyhow::{Result, ensure};
use serde_json::value::to_raw_value;

use super::backend::SandboxBackend;
use super::hint::{self, ClosedPaths};
use super::jail;
use super::landlock_rules::{ABI_SIGNALS, ABI_TRUNCATION, LandlockRules};
use super::shared_paths::{PathGrants, SharedPaths};
use super::view::{OwnDirectories, SharedView};
use crate::plan::SandboxSettings;
use crate::process::{ChildSettings, Command};

/// This file holds 1 where AppArmor lets only the programs that it names use user namespaces, as on Ubuntu.
const APPARMOR_RESTRICTION: &str = "/proc/sys/kernel/apparmor_restrict_unprivileged_userns";

pub struct Landlock {
    /// The rules for a child that has no paths of its own.
    rules: LandlockRules,
}

impl Landlock {
    pub fn new(paths: &SharedPaths, settings: &SandboxSettings) -> Result<Self> {
        ensure!(
            !(settings.unix_sockets && settings.cuts_network()),
            "`sandbox.unix_sockets` would lead to the network"
        );
        let rules = LandlockRules {
            abi: jail::usable_abi()?,
            opens_unix_sockets: settings.unix_sockets,
            cuts_network: settings.cuts_network(),
            shared: to_raw_value(&paths.grants())?,
            own: PathGrants::default(),
            view: None,
            hides_socket_files: false,
            directories: OwnDirectories::default(),
        };
        Ok(Self { rules })
    }

    /// Returns the same backend with a [view](super::view) for each child, which needs namespaces.
    pub fn with_view(&self, paths: &SharedPaths) -> Result<Self> {
        let view = SharedView::new(paths, self.rules.opens_unix_sockets);
        let (hides_socket_files, view) = (!view.keeps_root, Some(to_raw_value(&view)?));
        Ok(Self { rules: LandlockRules { view, hides_socket_files, ..self.rules.clone() } })
    }

    /// Says what children lack on a machine that allows no namespaces, and how to allow them.
    pub fn without_namespaces(&self, cause: &str) -> String {
        let sockets = if self.rules.needs_socket_filter() { " and cannot use Unix sockets" } else { "" };
        let remedy = Self::how_to_allow_namespaces();
        format!("children have no /tmp of their own{sockets}, for want of namespaces ({cause}); to mend that, {remedy}")
    }

    pub fn how_to_allow_namespaces() -> &'static str {
        if std::fs::read_to_string(APPARMOR_RESTRICTION).is_ok_and(|value| value.trim() == "1") {
            "give the paraph binary an AppArmor profile that allows `userns`"
        } else {
            "allow user namespaces: see `sysctl user.max_user_namespaces`, or the container's seccomp profile"
        }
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
        rules.directories = OwnDirectories::of(child);
        command.landlock = Some(rules);
    }

    fn has_namespaces(&self) -> bool {
        self.rules.view.is_some()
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
            && let Some(hint) = hint::about_sockets(output).or_else(|| hint::about_host_socket(output))
        {
            return Some(hint);
        }
        let closed = if self.has_namespaces() { ClosedPaths::LookAbsent } else { ClosedPaths::AreRefused };
        hint::about_paths(output, paths, child, closed)
    }
}
