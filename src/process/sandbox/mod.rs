//! Chooses a sandbox backend that works on this machine, and puts each child in it.

mod backend;
mod bubblewrap;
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
pub(super) mod relay;
#[cfg(target_os = "linux")]
mod seccomp;
mod shared_paths;
mod toolchains;
mod view;

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, bail};

use self::backend::{NoSandbox, SandboxBackend};
use self::bubblewrap::Bubblewrap;
pub(super) use self::jail::JailCache;
#[cfg(not(target_os = "linux"))]
pub(super) use self::jail::{Namespaces, mount_under_home};
use self::landlock::Landlock;
pub(super) use self::landlock_rules::LandlockRules;
#[cfg(target_os = "linux")]
pub(super) use self::namespaces::{Namespaces, mount_under_home};
use self::shared_paths::SharedPaths;
use super::{ChildSettings, Command, Halt, environment};
use crate::base::with_hint;
use crate::event::Isolation;
use crate::plan::{Backend, SandboxSettings};

/// How long the child that tries a backend out may take.
const TRIAL_TIMEOUT: Duration = Duration::from_secs(10);

/// The sandbox of a run: a backend that is known to work, and the paths that it opens to every child.
pub struct Sandbox {
    backend: Box<dyn SandboxBackend>,
    paths: SharedPaths,
    settings: SandboxSettings,
    /// What the user should know about this sandbox.
    pub warnings: Vec<String>,
}

impl Sandbox {
    /// Takes the first backend that the policy allows and that a child really runs in.
    ///
    /// No child may read the paths in `hidden`, wherever they lie.
    pub fn probe(settings: &SandboxSettings, project: &Path, hidden: &[PathBuf], halt: &Halt) -> Result<Self> {
        let paths = SharedPaths::new(settings, project, hidden);
        let warnings = paths.warnings();
        let mut sandbox = Self { backend: Box::new(NoSandbox), paths, settings: settings.clone(), warnings };
        let candidates: &[Backend] = match settings.backend {
            Backend::None => return Ok(sandbox),
            _ if settings.cuts_network() => &[Backend::Bubblewrap],
            Backend::Auto => &[Backend::Landlock, Backend::Bubblewrap],
            _ => std::slice::from_ref(&settings.backend),
        };
        let mut refusals = Vec::new();
        for &candidate in candidates {
            match sandbox.try_backend(candidate, halt) {
                Ok(backend) => return Ok(Self { backend, ..sandbox }),
                Err(error) => refusals.push(format!("{candidate}: {error:#}")),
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
        let warning = format!("running without a sandbox, so agents can read and change all your files ({refusals})");
        sandbox.warnings.push(warning);
        Ok(sandbox)
    }

    /// Sets a backend up, and sees that it works. Landlock goes without namespaces where they do not, with a warning.
    fn try_backend(&mut self, candidate: Backend, halt: &Halt) -> Result<Box<dyn SandboxBackend>> {
        if candidate != Backend::Landlock {
            return Self::try_out(Bubblewrap::new(&self.paths, self.cuts_network())?, halt);
        }
        let landlock = Landlock::new(&self.paths, self.settings.unix_sockets)?;
        let cause = match Self::try_out(landlock.with_view(&self.paths)?, halt) {
            Ok(backend) => return Ok(backend),
            Err(cause) => cause,
        };
        let warning = landlock.without_namespaces(&cause.root_cause().to_string());
        let backend = Self::try_out(landlock, halt)?;
        self.warnings.push(warning);
        Ok(backend)
    }

    /// Runs an empty script in a backend.
    fn try_out(backend: impl SandboxBackend + 'static, halt: &Halt) -> Result<Box<dyn SandboxBackend>> {
        let child = ChildSettings { directory: "/".into(), ..ChildSettings::default() };
        let mut command = Command::new(["/bin/sh", "-c", ":"], &child.directory);
        command.timeout = Some(TRIAL_TIMEOUT);
        backend.confine(&mut command, &child);
        let trial = command.run(halt, &|| false)?;
        if !trial.exit.is_success() {
            bail!("a trial {}: {}", trial.exit, String::from_utf8_lossy(&trial.stderr.head).trim());
        }
        Ok(Box::new(backend))
    }

    /// Tells whether children run in namespaces, and so can be given a [`HomeLayer`](super::HomeLayer).
    pub fn has_namespaces(&self) -> bool {
        self.backend.has_namespaces()
    }

    pub fn cuts_network(&self) -> bool {
        self.settings.cuts_network()
    }

    /// Changes a command so that it runs in this sandbox.
    pub(super) fn confine(&self, command: &mut Command, child: &ChildSettings) {
        command.home_holder = child.home_layer.as_ref().map(|layer| layer.holder());
        self.backend.confine(command, child);
    }

    /// Says which setting to change, if a failed child's output shows that the sandbox denied it something.
    pub(super) fn explain_denial(&self, output: &str, child: &ChildSettings) -> Option<String> {
        self.backend.explain_denial(output, &self.paths, child)
    }

    /// Describes this sandbox for the log and the receipt.
    pub fn isolation(&self) -> Isolation {
        Isolation {
            backend: self.backend.name().to_owned(),
            enforced: self.backend.enforced().into_iter().map(str::to_owned).collect(),
            read: self.settings.read.to_vec(),
            write: self.settings.write.to_vec(),
        }
    }
}
