//! Chooses a sandbox that works on this machine, and puts each child in it.

mod bubblewrap;
mod hint;
#[cfg(target_os = "linux")]
mod landlock;
#[cfg(not(target_os = "linux"))]
#[path = "no_landlock.rs"]
mod landlock;
pub(super) mod relay;
#[cfg(target_os = "linux")]
mod seccomp;
mod view;

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};

pub(super) use landlock::Jailer;
use view::View;

use super::{ChildSettings, Command, Halt, environment};
use crate::base::with_hint;
use crate::event::Isolation;
use crate::plan::{Backend, SandboxSettings};

pub struct Sandbox {
    method: Method,
    view: View,
    settings: SandboxSettings,
    /// What the user should know about this choice.
    pub warnings: Vec<String>,
}

enum Method {
    Landlock(LandlockRules),
    Bubblewrap(bubblewrap::Profile),
    None,
}

/// A Landlock jail, as it is sent to a warden.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct LandlockRules {
    /// The version of the kernel's interface to use.
    abi: i32,
    unix_sockets: bool,
    /// The grants that every child has. They are many and rarely needed, so they stay unparsed.
    system: Box<RawValue>,
    own: view::Grants,
}

impl Sandbox {
    /// Tries backends by running a child in each. `hidden` is what no child may read, wherever it lies.
    pub fn probe(settings: &SandboxSettings, project: &Path, hidden: &[PathBuf], halt: &Halt) -> Result<Self> {
        let view = View::new(settings, project, hidden);
        let mut sandbox = Self { method: Method::None, warnings: view.warnings(), view, settings: settings.clone() };
        let order: &[Backend] = match settings.backend {
            Backend::None => return Ok(sandbox),
            _ if settings.cuts_network() => &[Backend::Bubblewrap],
            Backend::Auto => &[Backend::Landlock, Backend::Bubblewrap],
            _ => std::slice::from_ref(&settings.backend),
        };
        let mut refusals = Vec::new();
        for backend in order {
            match sandbox.try_backend(*backend, halt) {
                Ok(()) => return Ok(sandbox),
                Err(error) => refusals.push(format!("{backend}: {error:#}")),
            }
        }
        let refusals = refusals.join("; ");
        if settings.cuts_network() {
            bail!(with_hint(
                format!("`sandbox.network: proxy` cannot be enforced ({refusals})"),
                "install bubblewrap and allow user namespaces, or remove that setting"
            ));
        }
        if settings.backend != Backend::Auto || environment::in_ci() {
            bail!(with_hint(
                format!("no sandbox works here ({refusals})"),
                "choose another `sandbox.backend` in the policy; `none` runs without one"
            ));
        }
        sandbox
            .warnings
            .push(format!("running without a sandbox, so agents can read and change all your files ({refusals})"));
        Ok(Self { method: Method::None, ..sandbox })
    }

    fn try_backend(&mut self, backend: Backend, halt: &Halt) -> Result<()> {
        self.method = match backend {
            Backend::Landlock => Method::Landlock(LandlockRules {
                abi: landlock::abi()?,
                unix_sockets: self.settings.unix_sockets,
                system: to_raw_value(&self.view.grants())?,
                own: view::Grants::default(),
            }),
            _ => Method::Bubblewrap(bubblewrap::Profile::new(&self.view, self.cuts_network())?),
        };
        let settings = ChildSettings { directory: "/".into(), ..ChildSettings::default() };
        let command = Command {
            timeout: Some(Duration::from_secs(10)),
            ..Command::new(["/bin/sh", "-c", ":"], &settings.directory)
        };
        let trial = self.confine(command, &settings).run(halt, &|| false)?;
        if !trial.exit.is_success() {
            bail!("a trial {}: {}", trial.exit, String::from_utf8_lossy(&trial.stderr.head).trim());
        }
        Ok(())
    }

    pub fn cuts_network(&self) -> bool {
        self.settings.cuts_network()
    }

    pub(super) fn confine(&self, mut command: Command, settings: &ChildSettings) -> Command {
        match &self.method {
            Method::None => {}
            Method::Bubblewrap(profile) => command.argv = profile.wrap(command.argv, settings),
            Method::Landlock(rules) => {
                let own = view::Grants {
                    read: settings.readable.clone(),
                    write: settings.writable.clone(),
                    list: Vec::new(),
                };
                command.landlock = Some(LandlockRules { own, ..rules.clone() });
            }
        }
        command
    }

    pub(super) fn explain_denial(&self, output: &str, settings: &ChildSettings) -> Option<String> {
        let closes_sockets = match &self.method {
            Method::None => return None,
            Method::Landlock(rules) => !rules.unix_sockets,
            Method::Bubblewrap(_) => false,
        };
        (self.cuts_network().then(|| hint::about_network(output)).flatten())
            .or_else(|| closes_sockets.then(|| hint::about_sockets(output)).flatten())
            .or_else(|| hint::about_paths(output, &self.view, settings, matches!(self.method, Method::Bubblewrap(_))))
    }

    pub fn isolation(&self) -> Isolation {
        let (backend, enforced) = match &self.method {
            Method::None => (Backend::None, Vec::new()),
            Method::Landlock(rules) => (Backend::Landlock, landlock::enforced(rules)),
            Method::Bubblewrap(profile) => (Backend::Bubblewrap, profile.enforced()),
        };
        // A child that can signal its warden can outlive it, and with no sandbox it can read paraph's environment.
        let implied = [("environment", backend != Backend::None), ("no-daemons", enforced.contains(&"signals"))];
        let implied = implied.into_iter().filter_map(|(name, holds)| holds.then_some(name));
        Isolation {
            backend,
            enforced: implied.chain(enforced).map(str::to_owned).collect(),
            read: self.settings.read.to_vec(),
            write: self.settings.write.to_vec(),
        }
    }
}
