//! Puts each child in a sandbox that is known to work on this machine.

mod backend;
mod bubblewrap;
mod choice;
mod container;
mod hint;
#[cfg(target_os = "linux")]
mod jail;
#[cfg(not(target_os = "linux"))]
#[path = "no_jail.rs"]
mod jail;
mod landlock;
mod landlock_rules;
#[cfg(target_os = "linux")]
mod mounts;
#[cfg(target_os = "linux")]
mod namespaces;
mod real_paths;
mod seatbelt;
#[cfg(target_os = "linux")]
mod seccomp;
mod shared_paths;
mod toolchains;
mod trial;
mod view;

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use strum::VariantArray;

use self::backend::SandboxBackend;
pub(super) use self::container::mount as mount_option;
pub(super) use self::jail::JailCache;
#[cfg(not(target_os = "linux"))]
pub(super) use self::jail::{Namespaces, mount_under_home};
pub(super) use self::landlock_rules::LandlockRules;
#[cfg(target_os = "linux")]
pub(super) use self::namespaces::{Namespaces, mount_under_home};
use self::shared_paths::SharedPaths;
use super::environment::SharedVariables;
use super::limits::{ChildLimits, DelegatedCgroup};
use super::network::{Firewall, Gateway, Refusals};
use super::{ChildSettings, Command, Halt, find_program, own_home};
use crate::event::{Exit, Isolation};
use crate::plan::{ChildKind, SandboxSettings};

/// The sandbox of a run: a backend that is known to work, and what it gives to every child.
pub struct Sandbox {
    backend: Box<dyn SandboxBackend>,
    paths: SharedPaths,
    settings: SandboxSettings,
    variables: SharedVariables,
    /// This is set if the network is cut.
    firewall: Option<Firewall>,
    limits: Option<ChildLimits>,
    /// The cgroup that enforces the limits, if one does.
    cgroup: Option<Arc<DelegatedCgroup>>,
    /// What the user should know about this sandbox.
    pub warnings: Vec<String>,
}

impl Sandbox {
    /// Tells whether children can be given a [`HomeLayer`](super::HomeLayer), which no engine can mount.
    pub fn takes_home_layers(&self) -> bool {
        self.has_namespaces() && self.backend.image().is_none()
    }

    fn has_namespaces(&self) -> bool {
        self.backend.has_namespaces()
    }

    /// Tells whether a child finds a program on its PATH.
    pub fn has_program(&self, name: &str, halt: &Halt) -> Result<bool> {
        if self.backend.image().is_none() {
            return Ok(find_program(name).is_some());
        }
        Ok(self.run_script(r#"command -v "$1""#, &[name], ChildKind::Agent, halt)?.exit.is_success())
    }

    /// Lists all the variables of a child. On a shared loopback, those that name its proxy are still to come.
    pub fn environment(&self, child: &ChildSettings) -> BTreeMap<String, String> {
        let mut env = self.variables.for_home(&child.home);
        for (name, path) in [("HOME", &child.home), ("TMPDIR", &child.temp), ("PWD", &child.directory)] {
            env.insert(name.to_owned(), path.display().to_string());
        }
        if !self.has_namespaces() || child.accounts.is_none() {
            own_home::add_java_options(&mut env, child);
        }
        env.extend(child.env.clone());
        if let Some(firewall) = self.firewall.as_ref().filter(|_| self.has_namespaces()) {
            firewall.point_at_proxy(&mut env, child);
        }
        env
    }

    /// Changes a command so that it runs in this sandbox. If the network is cut, the gateway must outlast the command.
    pub(super) fn confine(&self, command: &mut Command, child: &ChildSettings) -> Result<Option<Gateway>> {
        command.home_holder = child.home_layer.as_ref().map(|layer| layer.holder());
        command.limits.clone_from(&self.limits);
        let gateway = match &self.firewall {
            None => None,
            Some(firewall) if self.has_namespaces() => {
                let (gateway, listeners) = firewall.gateway_to_own_loopback(child)?;
                command.listeners = Some(listeners);
                Some(gateway)
            }
            Some(firewall) => {
                let (gateway, open_ports) = firewall.gateway_on_shared_loopback(child)?;
                gateway.point_at_proxy(&mut command.env);
                command.open_ports = open_ports;
                Some(gateway)
            }
        };
        self.backend.confine(command, child);
        Ok(gateway)
    }

    /// Says which setting to change, if the sandbox seems to be why a child failed.
    pub(super) fn explain_failure(
        &self,
        exit: Exit,
        output: &str,
        refusals: &Refusals,
        child: &ChildSettings,
    ) -> Option<String> {
        let about_limits = self.limits.as_ref().and_then(|limits| limits.hint(exit));
        let about_network = || {
            let hosts = &self.firewall.as_ref()?.hosts;
            let (setting, has_local_ports) =
                (hosts.setting_for(child.kind), hosts.for_kind(child.kind).has_local_ports());
            let about_taken_port = || hint::about_taken_port(output, &setting).filter(|_| has_local_ports);
            refusals.hint(&setting).or_else(about_taken_port).or_else(|| hint::about_network(output, &setting))
        };
        about_limits.or_else(about_network).or_else(|| self.backend.explain_denial(output, &self.paths, child))
    }

    /// Describes this sandbox for the log and the receipt.
    pub fn isolation(&self) -> Isolation {
        let mut enforced = self.backend.enforced();
        let mut allowed_hosts = None;
        if let Some(Firewall { hosts, .. }) = &self.firewall {
            enforced.push("listed-hosts");
            if hosts.entries().next().is_none() {
                enforced.push("network");
            }
            let list = |kind: &ChildKind| Vec::from_iter(hosts.for_kind(*kind).0.iter().map(ToString::to_string));
            allowed_hosts = Some(ChildKind::VARIANTS.iter().map(|kind| (kind.to_string(), list(kind))).collect());
        }
        Isolation {
            backend: self.backend.name().to_owned(),
            enforced: enforced.into_iter().map(str::to_owned).collect(),
            read: self.settings.read.to_vec(),
            write: self.settings.write.to_vec(),
            allowed_hosts,
            image: self.backend.image().cloned(),
            limits: self.limits.as_ref().map(ChildLimits::describe),
        }
    }
}
