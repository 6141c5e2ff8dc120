//! The Landlock backend. It needs no install and no privilege.

use std::collections::HashMap;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use landlock::{
    ABI, Access, AccessFs, BitFlags, CompatLevel, Compatible, PathBeneath, PathFd, Ruleset, RulesetAttr,
    RulesetCreatedAttr, Scope,
};

use super::{Rules, seccomp};
use crate::process::variable;

/// Below this, files cannot move between directories, which compilers rely on.
const OLDEST: i32 = 2;
const GUARDS_TRUNCATION: i32 = 3;
const SCOPES_SIGNALS: i32 = 6;
const GUARDS_SOCKETS: i32 = 9;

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

pub fn enforced(rules: &Rules) -> Vec<&'static str> {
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
    /// System paths are opened once.
    opened: HashMap<PathBuf, Option<Opened>>,
}

struct Opened {
    descriptor: PathFd,
    is_directory: bool,
}

pub struct Jail {
    ruleset: OwnedFd,
    /// For kernels whose Landlock cannot close the host's Unix sockets.
    filter: Option<seccomp::Filter>,
}

impl Jailer {
    pub fn prepare(&mut self, rules: &Rules) -> Result<Jail> {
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
        let mut allow = |opened: &Option<Opened>, access: BitFlags<AccessFs>| -> Result<()> {
            if let Some(Opened { descriptor, is_directory }) = opened {
                let access = if *is_directory { access } else { access & AccessFs::from_file(abi) };
                (&mut ruleset).add_rule(PathBeneath::new(descriptor, access))?;
            }
            Ok(())
        };

        let (devices, proc) = (DEVICES.map(PathBuf::from), [PathBuf::from("/proc")]);
        let system: [(&[PathBuf], _); 5] = [
            (&rules.system.read, read),
            (&proc, read),
            (&rules.system.list, AccessFs::ReadDir.into()),
            (&rules.system.write, all),
            (&devices, all & !AccessFs::ResolveUnix),
        ];
        for (paths, access) in system {
            for path in paths {
                allow(self.opened.entry(path.clone()).or_insert_with(|| open(path)), access)?;
            }
        }
        for (paths, access) in [(&rules.own.read, read), (&rules.own.write, all)] {
            // A child must not be able to swap its directory for a link and so widen the next child's jail.
            paths.iter().filter(|path| !path.is_symlink()).try_for_each(|path| allow(&open(path), access))?;
        }
        let filter = (rules.abi < GUARDS_SOCKETS && !rules.unix_sockets)
            .then(seccomp::Filter::without_unix_sockets)
            .transpose()?;
        Ok(Jail { ruleset: Option::from(ruleset).context("the kernel refused the Landlock rules")?, filter })
    }
}

fn open(path: &Path) -> Option<Opened> {
    Some(Opened { descriptor: PathFd::new(path).ok()?, is_directory: path.is_dir() })
}

impl Jail {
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
