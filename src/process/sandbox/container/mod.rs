//! The container backend: each child runs in a new container of the team's image, under podman or docker.
//!
//! The container's first process is a warden. So a child is started, fed, timed and ended as under any other backend,
//! the engine never sees its variables, and the container ends when paraph does.

mod engine;
mod own_program;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use rustix::process::{Resource, Rlimit, getrlimit};

use self::engine::InstalledEngine;
use self::own_program::OwnProgram;
use super::backend::SandboxBackend;
use super::hint::{self, ClosedPaths};
use super::shared_paths::{PathGrants, SharedPaths, is_socket};
use super::view::{TMP, first_steps_into_tmp};
use crate::base::with_hint;
use crate::event::ContainerImage;
use crate::plan::SandboxSettings;
use crate::process::limits::{ChildLimits, Means};
use crate::process::own_home::ACCOUNTS;
use crate::process::warden::ContainerStart;
use crate::process::{ChildSettings, Command, Halt, descriptors};

const OPTIONS: [&str; 12] = [
    "run",
    "--rm",
    "--pull=never",
    "--read-only",
    "--cap-drop=ALL",
    "--security-opt=no-new-privileges",
    // SELinux would close the worktree to the container, unless the engine relabelled the user's files.
    "--security-opt=label=disable",
    "--no-healthcheck",
    "--workdir=/",
    "--label=paraph",
    // podman has a limit of its own, which no message would name. A later option overrules this one.
    "--pids-limit=-1",
    // The default is too small for a browser.
    "--shm-size=2g",
];
const OWN_NETWORK: [&str; 3] = [
    "--network=none",
    // Servers look up their machine's name, and Docker would give one that leads nowhere.
    "--hostname=localhost",
    // A listed local port may be a low one, and the warden that opens it has no capabilities.
    "--sysctl=net.ipv4.ip_unprivileged_port_start=0",
];

pub struct Container {
    engine: InstalledEngine,
    image: ContainerImage,
    variables: BTreeMap<String, String>,
    program: OwnProgram,
    user_options: Vec<String>,
    policy: PathGrants,
    cuts_network: bool,
    /// The host's sockets within the policy's paths. They are covered, unless `opens_unix_sockets` is set.
    host_sockets: BTreeSet<PathBuf>,
    opens_unix_sockets: bool,
}

impl Container {
    pub fn new(settings: &SandboxSettings, paths: &SharedPaths, halt: &Halt) -> Result<Self> {
        ensure!(
            cfg!(target_os = "linux"),
            with_hint("the backend `container` works only on Linux", "remove `sandbox.backend`, or run in a Linux VM")
        );
        let name = settings.image.as_deref().unwrap_or_default();
        let (engine, image) = InstalledEngine::with_image(name, settings.engine, halt)?;
        Ok(Self {
            image: engine.describe(name, &image),
            variables: image.variables(),
            program: OwnProgram::find()?,
            user_options: engine.user_options(halt)?,
            policy: paths.policy.clone(),
            cuts_network: settings.cuts_network(),
            host_sockets: paths.sockets_in_policy_paths(),
            opens_unix_sockets: settings.unix_sockets,
            engine,
        })
    }

    /// Lists the variables that the image sets.
    pub fn variables(&self) -> &BTreeMap<String, String> {
        &self.variables
    }

    /// Gives the options that mount what a child is to see. The engine itself puts the deeper mounts on top.
    fn mounts(&self, child: &ChildSettings) -> Vec<String> {
        // A child must not be able to swap its directory for a link, which the engine would follow on the machine.
        let own = |paths: &[PathBuf]| Vec::from_iter(paths.iter().filter(|path| !path.is_symlink()).cloned());
        let mut is_writable = BTreeMap::new();
        is_writable.extend(self.policy.read.iter().cloned().chain(own(&child.readable)).map(|path| (path, false)));
        is_writable.extend(self.policy.write.iter().cloned().chain(own(&child.writable)).map(|path| (path, true)));
        is_writable.retain(|path, _| path.exists());

        let mut sources: BTreeMap<&Path, (&Path, bool)> =
            is_writable.iter().map(|(path, writable)| (path.as_path(), (path.as_path(), *writable))).collect();
        let covered = self.host_sockets.iter().filter(|socket| !self.opens_unix_sockets && is_socket(socket));
        sources.extend(covered.map(|socket| (socket.as_path(), (Path::new("/dev/null"), false))));
        sources.extend(self.program.files.iter().map(|(file, place)| (place.as_path(), (file.as_path(), false))));
        sources.extend(child.accounts.iter().map(|accounts| (Path::new(ACCOUNTS), (accounts.as_path(), false))));

        let mut options =
            Vec::from_iter(sources.iter().map(|(place, (source, writable))| mount(source, place, *writable)));
        if is_writable.contains_key(Path::new(TMP)) {
            return options;
        }
        let Some(system_temp) = &child.system_temp else {
            options.push(format!("--tmpfs={TMP}:exec,mode=1777"));
            return options;
        };
        options.push(mount(system_temp, Path::new(TMP), true));
        for step in first_steps_into_tmp(is_writable.keys()) {
            // The engine would make this directory as root, and paraph could then not remove it.
            let _ = fs::create_dir(system_temp.join(step.file_name().unwrap_or_default()));
            options.push(format!("--tmpfs={}:mode=755", step.display()));
        }
        options
    }
}

impl SandboxBackend for Container {
    fn name(&self) -> &'static str {
        "container"
    }

    fn confine(&self, command: &mut Command, child: &ChildSettings) {
        let mut run = self.engine.command(&OPTIONS);
        let network: &[&str] = if self.cuts_network { &OWN_NETWORK } else { &["--network=host"] };
        run.argv.extend(network.iter().map(ToString::to_string));
        run.argv.extend_from_slice(&self.user_options);
        run.argv.extend([ulimit("nofile", descriptors::users_limit()), ulimit("nproc", getrlimit(Resource::Nproc))]);
        run.argv.extend(command.limits.iter().flat_map(limit_options));
        run.argv.extend(self.mounts(child));
        let (image, program) = (self.image.id.clone(), self.program.argv.clone());
        command.container = Some(Box::new(ContainerStart { run, image, program }));
    }

    fn has_namespaces(&self) -> bool {
        true
    }

    fn image(&self) -> Option<&ContainerImage> {
        Some(&self.image)
    }

    fn enforced(&self) -> Vec<&'static str> {
        super::backend::in_own_namespaces(self.cuts_network, self.opens_unix_sockets && !self.host_sockets.is_empty())
    }

    fn explain_denial(&self, output: &str, paths: &SharedPaths, child: &ChildSettings) -> Option<String> {
        hint::about_image(output, &self.image.name, child)
            .or_else(|| {
                hint::about_host_socket(output).filter(|_| !self.opens_unix_sockets && !self.host_sockets.is_empty())
            })
            .or_else(|| hint::about_paths(output, paths, child, ClosedPaths::LookAbsent))
    }
}

/// Writes the option that mounts a path of the machine. Its value is a line of CSV, so a path is quoted as in that.
pub(in crate::process) fn mount(source: &Path, place: &Path, is_writable: bool) -> String {
    let [source, place] = [source, place].map(|path| path.display().to_string().replace('"', "\"\""));
    let access = if is_writable { "" } else { ",readonly" };
    format!("--mount=type=bind,\"source={source}\",\"target={place}\"{access}")
}

/// Passes one of the user's own limits on, so that a child behaves as in the user's shell.
fn ulimit(name: &str, limit: Rlimit) -> String {
    let [soft, hard] =
        [limit.current, limit.maximum].map(|value| value.map_or("-1".to_owned(), |most| most.to_string()));
    format!("--ulimit={name}={soft}:{hard}")
}

fn limit_options(limits: &ChildLimits) -> Vec<String> {
    let mut options = Vec::new();
    if limits.means == Means::ContainersCgroup {
        if let Some(bytes) = limits.memory_bytes() {
            options.extend([format!("--memory={bytes}"), format!("--memory-swap={bytes}")]);
        }
        options.extend(limits.processes_in_container().map(|most| format!("--pids-limit={most}")));
    }
    options
}
