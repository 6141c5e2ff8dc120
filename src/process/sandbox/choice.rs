//! Chooses a backend, and a means for the limits, that work on this machine.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};

use super::Sandbox;
use super::backend::{NoSandbox, SandboxBackend};
use super::bubblewrap::Bubblewrap;
use super::container::Container;
use super::landlock::Landlock;
use super::seatbelt::Seatbelt;
use super::shared_paths::SharedPaths;
use super::trial::succeeded;
use crate::base::with_hint;
use crate::plan::{AllowHosts, Backend, ChildKind, Limits, Policy};
use crate::process::environment::{self, SharedVariables};
use crate::process::limits::{ChildLimits, DelegatedCgroup, Means};
use crate::process::network::{CompanyProxy, Firewall};
use crate::process::{Halt, Halted};

impl Sandbox {
    /// Takes the first backend that the policy allows and that really confines a child.
    ///
    /// No child may read the paths in `hidden`, wherever they lie.
    pub fn probe(policy: &Policy, project: &Path, hidden: &[PathBuf], halt: &Halt) -> Result<Self> {
        let mut paths = SharedPaths::new(&policy.sandbox, project, hidden);
        let variables = SharedVariables::on_this_machine(&policy.env);
        let firewall = policy.sandbox.cuts_network().then(|| Firewall {
            hosts: AllowHosts::default(),
            company_proxy: Arc::new(CompanyProxy::from_variables(&variables.for_home(Path::new("/")))),
        });
        let mut sandbox = Self {
            backend: Box::new(NoSandbox),
            warnings: std::mem::take(&mut paths.warnings),
            paths,
            settings: policy.sandbox.clone(),
            variables,
            firewall,
            limits: None,
            cgroup: None,
        };
        match policy.sandbox.backend {
            Backend::None => {}
            Backend::Container => sandbox.choose_container(policy, halt)?,
            _ => sandbox.choose_backend(halt)?,
        }
        sandbox.open_listed_hosts(halt)?;
        sandbox.choose_means(&policy.limits, halt)?;
        Ok(sandbox)
    }

    /// Puts the policy's lists in the place of the empty one with which the backend was tried.
    fn open_listed_hosts(&mut self, halt: &Halt) -> Result<()> {
        let (Some(firewall), Some(hosts)) = (&mut self.firewall, self.settings.allowed_hosts()) else { return Ok(()) };
        if hosts.entries().next().is_some() {
            firewall.company_proxy.check()?;
        }
        self.warnings.extend(hosts.warnings());
        firewall.hosts = hosts;
        self.try_local_ports(halt)
    }

    fn choose_container(&mut self, policy: &Policy, halt: &Halt) -> Result<()> {
        let container = Container::new(&self.settings, &self.paths, halt)?;
        self.variables = SharedVariables::in_image(container.variables(), &policy.env);
        self.try_backend(container, halt).context(with_hint(
            "no child can run in the policy's image",
            "the image needs /bin/sh and this machine's architecture, and the engine must run on this machine",
        ))
    }

    fn choose_backend(&mut self, halt: &Halt) -> Result<()> {
        let candidates = match self.settings.backend {
            Backend::Auto if cfg!(target_os = "macos") => vec![Backend::Seatbelt],
            Backend::Auto if self.settings.prefers_bubblewrap() => vec![Backend::Bubblewrap, Backend::Landlock],
            Backend::Auto => vec![Backend::Landlock, Backend::Bubblewrap],
            chosen => vec![chosen],
        };
        let mut refusals = Vec::new();
        for candidate in candidates {
            let tried = match candidate {
                Backend::Landlock => self.try_landlock(halt),
                Backend::Seatbelt => {
                    Seatbelt::new(&self.paths, &self.settings).and_then(|it| self.try_backend(it, halt))
                }
                _ => {
                    Bubblewrap::new(&self.paths, self.settings.cuts_network()).and_then(|it| self.try_backend(it, halt))
                }
            };
            match tried {
                Ok(()) => return Ok(()),
                Err(error) if error.is::<Halted>() => return Err(error),
                Err(error) => refusals.push(format!("{candidate}: {error:#}")),
            }
        }

        let refusals = refusals.join("; ");
        if let Some(setting) = self.settings.network_setting() {
            bail!(with_hint(
                format!("{setting} cannot be enforced ({refusals})"),
                format!("{}; or use `backend: container`, or remove that setting", Landlock::how_to_allow_namespaces())
            ));
        }
        if self.settings.backend != Backend::Auto || environment::in_ci() {
            bail!(with_hint(
                format!("no sandbox works here ({refusals})"),
                "choose another `sandbox.backend` in the policy; `none` runs without one"
            ));
        }
        self.backend = Box::new(NoSandbox);
        let warning = format!("running without a sandbox, so agents can read and change all your files ({refusals})");
        self.warnings.push(warning);
        Ok(())
    }

    /// Landlock goes without namespaces where they do not work, with a warning. The network cannot be cut then.
    fn try_landlock(&mut self, halt: &Halt) -> Result<()> {
        let landlock = Landlock::new(&self.paths, &self.settings)?;
        let cause = match self.try_backend(landlock.with_view(&self.paths)?, halt) {
            Err(cause) if !self.settings.cuts_network() => cause,
            outcome => return outcome,
        };
        let warning = landlock.without_namespaces(&cause.root_cause().to_string());
        self.try_backend(landlock, halt)?;
        self.warnings.push(warning);
        Ok(())
    }

    fn try_backend(&mut self, backend: impl SandboxBackend + 'static, halt: &Halt) -> Result<()> {
        self.backend = Box::new(backend);
        self.try_out(halt)
    }

    /// Takes a cgroup if a child can run in one, and else has the wardens sample their children.
    fn choose_means(&mut self, limits: &Limits, halt: &Halt) -> Result<()> {
        let Some(sampled) = ChildLimits::of(limits, Means::Sampling) else { return Ok(()) };
        ensure!(
            cfg!(target_os = "linux"),
            with_hint(
                "`limits.memory_mb` and `limits.processes` can be enforced only on Linux",
                "remove them from the policy, or run in a Linux VM"
            )
        );
        let in_cgroup = if self.backend.image().is_some() {
            Some(Means::ContainersCgroup)
        } else {
            self.cgroup = DelegatedCgroup::take();
            self.cgroup.as_ref().map(|cgroup| Means::CgroupUnder(cgroup.directory.clone()))
        };
        self.limits = in_cgroup.and_then(|means| ChildLimits::of(limits, means));
        if self.limits.is_none() || self.run_script(":", &[], ChildKind::Command, halt).and_then(succeeded).is_err() {
            (self.limits, self.cgroup) = (Some(sampled), None);
        }
        Ok(halt.check()?)
    }
}
