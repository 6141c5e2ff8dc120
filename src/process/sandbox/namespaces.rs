//! User and mount namespaces, in which an ordinary user can mount things that the rest of the machine does not see.
//!
//! They are always made by paraph's own executable, since AppArmor grants the right to do so by a program's path.

use std::ffi::CString;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::net::UnixStream;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use rustix::fs::XattrFlags;
use rustix::mount::{MountFlags, mount};
use rustix::net::{AddressFamily, SocketType};
use rustix::process::{Pid, WaitOptions, getegid, geteuid, waitpid};
use rustix::thread::{LinkNameSpaceType, UnshareFlags, move_into_link_name_space, unshare_unsafe};

/// What a fork answers when it has done its work. Any other answer is an error's text.
const DONE: &str = "done";

/// A user namespace and a mount namespace. They last as long as this does, even with no process in them.
pub struct Namespaces {
    user: File,
    mount: File,
}

impl Namespaces {
    /// Opens the namespaces that a process is in.
    pub fn of(process: u32) -> io::Result<Self> {
        let open = |kind| File::open(format!("/proc/{process}/ns/{kind}"));
        Ok(Self { user: open("user")?, mount: open("mnt")? })
    }

    /// Makes namespaces, and has a fork do `work` in them. The calling process must have no other thread.
    ///
    /// The mounts start as a copy of those in `outer`, or else of the machine's.
    pub fn make(outer: Option<&Self>, work: impl FnOnce() -> Result<()>) -> Result<Self> {
        let (mut ours, theirs) = UnixStream::pair()?;
        // SAFETY: this process has one thread, so the fork inherits no held lock. No library can make `fork` safe.
        let fork = unsafe { libc::fork() };
        ensure!(fork >= 0, io::Error::last_os_error());
        if fork == 0 {
            drop(ours);
            answer_and_exit(theirs, move_to_new_namespaces(outer).and_then(|()| work()));
        }
        drop(theirs);
        let mut answer = String::new();
        let namespaces = ours.read_to_string(&mut answer).and_then(|_| Self::of(fork.unsigned_abs()));
        drop(ours);
        let _ = waitpid(Pid::from_raw(fork), WaitOptions::empty());
        match answer.as_str() {
            DONE => Ok(namespaces?),
            "" => bail!("the process that makes namespaces was killed"),
            _ => bail!(answer),
        }
    }

    /// Moves the calling process into these namespaces, and to `directory` there. It must have no other thread.
    pub fn enter(&self, directory: &Path) -> io::Result<()> {
        move_into_link_name_space(self.user.as_fd(), Some(LinkNameSpaceType::User))?;
        move_into_link_name_space(self.mount.as_fd(), Some(LinkNameSpaceType::Mount))?;
        std::env::set_current_dir(directory)
    }
}

/// Ends a fork. It first waits for its parent to close the socket, which the parent does once it holds the namespaces.
fn answer_and_exit(mut socket: UnixStream, outcome: Result<()>) -> ! {
    let answer = outcome.map_or_else(|error| format!("{error:#}"), |()| DONE.to_owned());
    if socket.write_all(answer.as_bytes()).and_then(|()| socket.shutdown(Shutdown::Write)).is_ok() {
        let _ = socket.read_to_end(&mut Vec::new());
    }
    // SAFETY: this ends the fork without running any of the parent's clean-up.
    unsafe { libc::_exit(0) }
}

/// Gives the calling process mounts of its own, and the right to change them. Its user and group stay as they are.
fn move_to_new_namespaces(outer: Option<&Namespaces>) -> Result<()> {
    if let Some(outer) = outer {
        outer.enter(Path::new("/"))?;
        return unshare(UnshareFlags::NEWNS);
    }
    let (user, group) = (geteuid().as_raw(), getegid().as_raw());
    unshare(UnshareFlags::NEWUSER | UnshareFlags::NEWNS)?;
    let settings = [
        ("setgroups", "deny".to_owned()),
        ("uid_map", format!("{user} {user} 1")),
        ("gid_map", format!("{group} {group} 1")),
    ];
    for (file, text) in settings {
        fs::write(format!("/proc/self/{file}"), text).context("a new user namespace gives no rights")?;
    }
    Ok(())
}

fn unshare(flags: UnshareFlags) -> Result<()> {
    // SAFETY: only the flag that unshares open files is unsafe, and no caller passes it.
    unsafe { unshare_unsafe(flags) }.context("cannot make a namespace")
}

/// Gives the calling process a network that has only a loopback. It must be in a user namespace of paraph's.
///
/// Bringing the loopback up goes through libc, because rustix has no call that changes an interface.
pub fn move_to_own_network() -> io::Result<()> {
    // SAFETY: only the flag that unshares open files is unsafe.
    unsafe { unshare_unsafe(UnshareFlags::NEWNET) }?;
    let socket = rustix::net::socket(AddressFamily::INET, SocketType::DGRAM, None)?;
    // SAFETY: zeros are a valid `ifreq`.
    let mut request: libc::ifreq = unsafe { std::mem::zeroed() };
    request.ifr_name[..2].copy_from_slice(&b"lo".map(|letter| letter as libc::c_char));
    request.ifr_ifru.ifru_flags = libc::IFF_UP as libc::c_short;
    // SAFETY: the call only reads `request`.
    let result = unsafe { libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &raw const request) };
    if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

/// Moves the calling process to new namespaces, in which `home` also shows what `lower` holds.
///
/// Every write goes to `home` itself. `work` is an empty directory on the same file system, for the kernel's own use.
pub fn mount_under_home(lower: &Path, home: &Path, work: &Path) -> Result<()> {
    move_to_new_namespaces(None)?;
    // Without these attributes the mount succeeds, but a directory of `lower` cannot be removed and made again.
    rustix::fs::setxattr(work, "user.paraph", b"", XattrFlags::empty()).context("no extended attributes")?;
    // The options name descriptors, since a path may hold a comma or a colon.
    let directories = [File::open(lower)?, File::open(home)?, File::open(work)?];
    let [lower, upper, work] = directories.each_ref().map(|file| format!("/proc/self/fd/{}", file.as_raw_fd()));
    // Without `volatile`, unmounting would wait until the whole disk has been written out.
    let options = format!("lowerdir={lower},upperdir={upper},workdir={work},userxattr,volatile");
    let options = CString::new(options)?;
    mount("overlay", home, "overlay", MountFlags::empty(), options.as_c_str()).context("cannot mount an overlay")
}
