//! The Landlock backend. It needs no install and no privilege.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use landlock::{
    ABI, Access, AccessFs, BitFlags, CompatLevel, Compatible, PathBeneath, PathFd, Ruleset, RulesetAttr,
    RulesetCreatedAttr, Scope,
};

use super::view::Grants;
use super::{LandlockRules, seccomp};
use crate::process::variable;

/// Below this, files cannot move between directories, which compilers rely on.
const OLDEST: i32 = 2;
const GUARDS_TRUNCATION: i32 = 3;
const SCOPES_SIGNALS: i32 = 6;
const GUARDS_SOCKETS: i32 = 9;
const MOST_KEPT: usize = 64;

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

pub fn abi() -> Result<i32> {
    const ASK_VERSION: libc::c_uint = 1;
    // SAFETY: with this flag the call reads no memory.
    let found =
        unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, std::ptr::null::<u8>(), 0_usize, ASK_VERSION) }
            as i32;
    // Lets a new kernel stand in for an older one, such as a hosted runner's.
    let most = variable("PARAPH_LANDLOCK_ABI").and_then(|text| text.parse().ok()).unwrap_or(GUARDS_SOCKETS);
    let abi = found.min(most).min(GUARDS_SOCKETS);
    ensure!(abi >= OLDEST, "this kernel has no Landlock, or one older than Linux 5.19's");
    Ok(abi)
}

pub fn enforced(rules: &LandlockRules) -> Vec<&'static str> {
    let protections = [
        ("files", true),
        ("truncation", rules.abi >= GUARDS_TRUNCATION),
        ("no-new-privileges", true),
        ("no-capabilities", true),
        ("signals", rules.abi >= SCOPES_SIGNALS),
        ("unix-sockets", !rules.unix_sockets),
    ];
    protections.into_iter().filter_map(|(name, holds)| holds.then_some(name)).collect()
}

/// Builds jails inside a warden.
#[derive(Default)]
pub struct Jailer {
    /// Building a jail costs as much as starting a process, and plain commands keep asking for the same few.
    built: HashMap<Blueprint, Arc<Jail>>,
}

/// A rule holds on to a directory, not to its name, so the child's own directories are known by device and inode.
type Blueprint = (i32, bool, String, [Vec<Option<(u64, u64)>>; 2]);

pub struct Jail {
    ruleset: OwnedFd,
    /// For kernels whose Landlock cannot close the host's Unix sockets.
    filter: Option<seccomp::Filter>,
}

impl Jailer {
    pub fn prepare(&mut self, rules: &LandlockRules) -> Result<Arc<Jail>> {
        let identify = |path: &PathBuf| path.symlink_metadata().ok().map(|found| (found.dev(), found.ino()));
        let own = [&rules.own.read, &rules.own.write].map(|paths| paths.iter().map(identify).collect());
        if self.built.len() >= MOST_KEPT {
            self.built.clear();
        }
        Ok(Arc::clone(match self.built.entry((rules.abi, rules.unix_sockets, rules.system.get().to_owned(), own)) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(settings) => settings.insert(Arc::new(Jail::build(rules)?)),
        }))
    }
}

impl Jail {
    fn build(rules: &LandlockRules) -> Result<Self> {
        let abi = ABI::from(rules.abi);
        let mut all = AccessFs::from_all(abi);
        if rules.unix_sockets {
            all.remove(AccessFs::ResolveUnix);
        }
        let read = AccessFs::Execute | AccessFs::ReadFile | AccessFs::ReadDir;
        let mut ruleset = Ruleset::default().set_compatibility(CompatLevel::HardRequirement).handle_access(all)?;
        if rules.abi >= SCOPES_SIGNALS {
            ruleset = ruleset.scope(if rules.unix_sockets { Scope::Signal.into() } else { Scope::from_all(abi) })?;
        }
        let mut ruleset = ruleset.create()?;
        let system: Grants = serde_json::from_str(rules.system.get())?;
        // A child must not be able to swap its directory for a link and so widen the next child's jail.
        let own = |paths: &[PathBuf]| paths.iter().filter(|path| !path.is_symlink()).cloned().collect();
        let grants: [(Vec<PathBuf>, BitFlags<AccessFs>); 7] = [
            (system.read, read),
            (vec!["/proc".into()], read),
            (system.list, AccessFs::ReadDir.into()),
            (system.write, all),
            (DEVICES.map(PathBuf::from).into(), all & !AccessFs::ResolveUnix),
            (own(&rules.own.read), read),
            (own(&rules.own.write), all),
        ];
        for (paths, access) in grants {
            for (path, descriptor) in paths.iter().filter_map(|path| Some((path, PathFd::new(path).ok()?))) {
                let access = if path.is_dir() { access } else { access & AccessFs::from_file(abi) };
                ruleset = ruleset.add_rule(PathBeneath::new(descriptor, access))?;
            }
        }
        let filter = (rules.abi < GUARDS_SOCKETS && !rules.unix_sockets)
            .then(seccomp::Filter::without_unix_sockets)
            .transpose()?;
        Ok(Self { ruleset: Option::from(ruleset).context("the kernel refused the Landlock rules")?, filter })
    }

    /// Runs in the child, between fork and exec.
    pub fn enter(&self) -> io::Result<()> {
        const CAPABILITY_VERSION_3: u32 = 0x2008_0522;
        let succeeded = |result: libc::c_long| if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) };
        let (header, no_capabilities) = ([CAPABILITY_VERSION_3, 0], [0_u32; 6]);
        // SAFETY: the pointers are to the layouts that `capset` expects, and outlive the call.
        unsafe {
            // With no new privileges, not even root gets its capabilities back through exec.
            succeeded(libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1_usize, 0_usize, 0_usize, 0_usize).into())?;
            succeeded(libc::syscall(libc::SYS_capset, header.as_ptr(), no_capabilities.as_ptr()))?;
            succeeded(libc::syscall(libc::SYS_landlock_restrict_self, self.ruleset.as_raw_fd(), 0))?;
        }
        self.filter.as_ref().map_or(Ok(()), seccomp::Filter::install)
    }
}
