//! A jail is a Landlock ruleset that the kernel holds ready, with the namespaces of a view where there is one.
//!
//! A warden builds it, and a child enters it before `exec`.

use std::collections::HashMap;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, ensure};
use landlock::{
    ABI, Access, AccessFs, BitFlags, CompatLevel, Compatible, PathBeneath, PathFd, Ruleset, RulesetAttr,
    RulesetCreated, RulesetCreatedAttr, RulesetStatus, Scope,
};
use rustix::process::{Resource, getrlimit};
use rustix::thread::{CapabilitySet, CapabilitySets, set_capabilities, set_no_new_privs};

use super::landlock_rules::{ABI_SIGNALS, ABI_SOCKETS, LandlockRules};
use super::mounts;
use super::namespaces::{self, Namespaces};
use super::seccomp::SocketFilter;
use super::shared_paths::PathGrants;
use super::view::{OwnDirectories, SharedView, ViewEntry};
use crate::process::{raise_descriptor_limit, variable};

/// The oldest ABI that paraph uses. Below it, files cannot move between directories, which compilers rely on.
const OLDEST_ABI: i32 = 2;
/// The newest ABI that paraph uses.
const NEWEST_ABI: i32 = ABI_SOCKETS;
/// A warden keeps at most this many jails.
const MOST_KEPT: usize = 16;
/// A jail holds up to three open files. A warden keeps only one for each so many that the user's limit allows.
const DESCRIPTORS_FOR_EACH: u64 = 16;

/// Every child may read and write these devices.
const DEVICES: [&str; 9] = [
    "/dev/null",
    "/dev/zero",
    "/dev/full",
    "/dev/random",
    "/dev/urandom",
    "/dev/tty",
    "/dev/ptmx",
    "/dev/pts",
    "/dev/shm",
];

/// Returns the newest ABI that both paraph and this kernel have, or fails if that is too old.
pub fn usable_abi() -> Result<i32> {
    let mut abi = kernel_abi().min(NEWEST_ABI);
    // This variable lets a new kernel stand in for an older one, such as a hosted runner's.
    if let Some(limit) = variable("PARAPH_LANDLOCK_ABI").and_then(|text| text.parse().ok()) {
        abi = abi.min(limit);
    }
    ensure!(abi >= OLDEST_ABI, "this kernel has no Landlock, or one older than Linux 5.19's");
    Ok(abi)
}

/// Asks the kernel for its ABI. The answer is negative if it has no Landlock.
///
/// This goes through libc, because rustix has no Landlock calls and the landlock crate keeps this question private.
fn kernel_abi() -> i32 {
    const ASK_VERSION: libc::c_uint = 1;
    // SAFETY: with this flag the call reads no memory.
    unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, std::ptr::null::<u8>(), 0_usize, ASK_VERSION) as i32 }
}

/// The jails that a warden has built.
///
/// Building a jail costs more than starting a process, and command nodes keep asking for the same few.
#[derive(Default)]
pub struct JailCache {
    built: HashMap<JailKey, Arc<Jail>>,
}

/// Everything that makes one jail differ from another.
#[derive(PartialEq, Eq, Hash)]
struct JailKey {
    abi: i32,
    opens_unix_sockets: bool,
    cuts_network: bool,
    shared: String,
    view: Option<String>,
    directories: OwnDirectories,
    home_holder: Option<u32>,
    own_readable: Vec<Option<Inode>>,
    own_writable: Vec<Option<Inode>>,
}

/// Identifies a child's own directory. A rule holds on to the directory itself, whose name may pass to a new one.
#[derive(PartialEq, Eq, Hash)]
struct Inode {
    device: u64,
    number: u64,
}

pub struct Jail {
    ruleset: RulesetCreated,
    /// This filter closes Unix sockets on a kernel whose Landlock cannot.
    socket_filter: Option<SocketFilter>,
    view: Option<Namespaces>,
    /// Each child that enters gets a network of its own.
    cuts_network: bool,
}

impl JailCache {
    /// Returns the jail for these rules, and builds it first if there is none.
    pub fn get_or_build(&mut self, rules: &LandlockRules, home_holder: Option<u32>) -> Result<Arc<Jail>> {
        let key = JailKey {
            abi: rules.abi,
            opens_unix_sockets: rules.opens_unix_sockets,
            cuts_network: rules.cuts_network,
            shared: rules.shared.get().to_owned(),
            view: rules.view.as_ref().map(|view| view.get().to_owned()),
            directories: rules.directories.clone(),
            home_holder,
            own_readable: rules.own.read.iter().map(|path| Inode::of(path)).collect(),
            own_writable: rules.own.write.iter().map(|path| Inode::of(path)).collect(),
        };
        if let Some(jail) = self.built.get(&key) {
            return Ok(Arc::clone(jail));
        }
        let room = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX) / DESCRIPTORS_FOR_EACH;
        if self.built.len() >= MOST_KEPT || self.built.len() as u64 >= room {
            self.built.clear();
        }
        let jail = Arc::new(Jail::build(rules, home_holder)?);
        self.built.insert(key, Arc::clone(&jail));
        Ok(jail)
    }
}

impl Inode {
    fn of(path: &Path) -> Option<Self> {
        let metadata = path.symlink_metadata().ok()?;
        Some(Self { device: metadata.dev(), number: metadata.ino() })
    }
}

impl Jail {
    fn build(rules: &LandlockRules, home_holder: Option<u32>) -> Result<Self> {
        let abi = ABI::from(rules.abi);
        let read = AccessFs::Execute | AccessFs::ReadFile | AccessFs::ReadDir;
        let mut all = AccessFs::from_all(abi);
        if rules.opens_unix_sockets {
            all.remove(AccessFs::ResolveUnix);
        }
        let mut ruleset = Ruleset::default().set_compatibility(CompatLevel::HardRequirement).handle_access(all)?;
        if rules.abi >= ABI_SIGNALS {
            let scopes = if rules.opens_unix_sockets { Scope::Signal.into() } else { Scope::from_all(abi) };
            ruleset = ruleset.scope(scopes)?;
        }

        let shared: PathGrants = serde_json::from_str(rules.shared.get())?;
        let mut jail =
            Self { ruleset: ruleset.create()?, socket_filter: None, view: None, cuts_network: rules.cuts_network };
        jail.allow(&shared.read, read, abi)?;
        jail.allow(&["/proc"], read, abi)?;
        jail.allow(rules.directories.accounts.as_slice(), read, abi)?;
        jail.allow(&shared.list, AccessFs::ReadDir.into(), abi)?;
        jail.allow(&shared.write, all, abi)?;
        jail.allow(&DEVICES, all & !AccessFs::ResolveUnix, abi)?;
        // A child must not be able to swap its directory for a link, and so widen the next child's jail.
        jail.allow(&without_links(&rules.own.read), read, abi)?;
        jail.allow(&without_links(&rules.own.write), all, abi)?;
        if rules.needs_socket_filter() {
            jail.socket_filter = Some(SocketFilter::new()?);
        }
        if let Some(view) = &rules.view {
            let view: SharedView = serde_json::from_str(view.get())?;
            let home_layer = home_holder.map(Namespaces::of).transpose()?;
            // The fork that makes the view shares the ruleset, so it can add rules for what exists only there.
            let make = || jail.allow(&make_view(view, rules, home_layer.is_some())?, all, abi);
            jail.view = Some(Namespaces::make(home_layer.as_ref(), make)?);
        }
        Ok(jail)
    }

    /// Grants access to each of the paths that exists, and to everything under it.
    fn allow(&mut self, paths: &[impl AsRef<Path>], access: BitFlags<AccessFs>, abi: ABI) -> Result<()> {
        for path in paths {
            let Ok(descriptor) = PathFd::new(path) else { continue };
            let access = if path.as_ref().is_dir() { access } else { access & AccessFs::from_file(abi) };
            (&mut self.ruleset).add_rule(PathBeneath::new(descriptor, access))?;
        }
        Ok(())
    }

    /// Puts the calling process in this jail for good, in `directory`. A child calls it between `fork` and `exec`.
    ///
    /// `open_listeners` runs once the process is in the jail's namespaces, and before it gives up its rights there.
    pub fn enter(&self, directory: &Path, open_listeners: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
        if let Some(view) = &self.view {
            view.enter(directory)?;
        }
        if self.cuts_network {
            namespaces::move_to_own_network()?;
        }
        open_listeners()?;
        // With no new privileges, not even root gets its capabilities back through `exec`.
        set_no_new_privs(true)?;
        let none = CapabilitySet::empty();
        set_capabilities(None, CapabilitySets { effective: none, permitted: none, inheritable: none })?;
        // Only an error's number gets from the child back to its warden.
        let status = match self.ruleset.try_clone()?.restrict_self() {
            Ok(status) => status,
            Err(error) => return Err(io::Error::from_raw_os_error(*landlock::Errno::from(error))),
        };
        if status.ruleset != RulesetStatus::FullyEnforced {
            return Err(rustix::io::Errno::NOTSUP.into());
        }
        if let Some(filter) = &self.socket_filter {
            filter.install()?;
        }
        Ok(())
    }
}

/// Makes a child's view around the calling process, and lists the writable directories that are not the host's.
///
/// A rule covers every mount under its directory. So under `/tmp`, only the mounts keep a path read-only or hidden.
fn make_view(view: SharedView, rules: &LandlockRules, has_home_layer: bool) -> Result<Vec<PathBuf>> {
    // Each mount is an open file until it is placed. No child descends from this process, so none inherits its limit.
    raise_descriptor_limit();
    let keeps_root = view.keeps_root;
    let entries = view.complete(&rules.own, &rules.directories);
    mounts::make_view(&entries, keeps_root)?;
    let mut directories = Vec::new();
    for (path, entry) in entries {
        if matches!(entry, ViewEntry::Memory | ViewEntry::Terminals | ViewEntry::Elsewhere(_)) {
            directories.push(path);
        }
    }
    if has_home_layer {
        directories.push(rules.directories.home.clone());
    }
    Ok(directories)
}

fn without_links(paths: &[PathBuf]) -> Vec<&PathBuf> {
    paths.iter().filter(|path| !path.is_symlink()).collect()
}
