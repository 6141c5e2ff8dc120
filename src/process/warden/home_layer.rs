//! Lays a directory under a child's home with overlayfs, so that the child sees its files and cannot change them.
//!
//! The overlay is mounted once, in namespaces that a warden holds, and every child of that home starts from there.

use std::ffi::OsString;
use std::fmt;
use std::io::{self, BufRead, ErrorKind, Read, Write};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::Warden;
use crate::process::sandbox::mount_under_home;

/// The second argument that makes a warden hold a layer.
pub(super) const ARGUMENT: &str = "layer";
/// What that warden answers once the overlay is mounted. Any other line is an error's text.
const MOUNTED: &str = "mounted\n";

/// A home directory with another directory under it. Dropping this ends the warden that holds it.
pub struct HomeLayer {
    holder: Warden,
    home: PathBuf,
}

impl HomeLayer {
    /// `lower` must not change while this lasts. `work` is an empty directory on the file system of `home`.
    pub fn mount(lower: &Path, home: &Path, work: &Path) -> Result<Self> {
        let mut holder = Warden::spawn(&[ARGUMENT.as_ref(), lower.as_os_str(), home.as_os_str(), work.as_os_str()])?;
        holder.socket.get_ref().set_read_timeout(None)?;
        let mut answer = String::new();
        holder.socket.read_line(&mut answer)?;
        ensure!(answer == MOUNTED, "{}", answer.trim_end());
        Ok(Self { holder, home: home.to_owned() })
    }

    /// Returns the id of the process whose namespaces have the overlay.
    pub(in crate::process) fn holder(&self) -> u32 {
        self.holder.process.id()
    }

    /// Returns a path by which paraph itself sees the home as its children do.
    pub fn seen_from_outside(&self) -> PathBuf {
        format!("/proc/{}/root{}", self.holder(), self.home.display()).into()
    }
}

impl fmt::Debug for HomeLayer {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.home.fmt(out)
    }
}

/// Mounts the overlay that the arguments describe, and stays until paraph closes the socket.
pub(super) fn hold(arguments: impl Iterator<Item = OsString>, mut socket: UnixStream) -> io::Result<()> {
    let paths: Vec<PathBuf> = arguments.map(PathBuf::from).collect();
    let [lower, home, work] = paths.as_slice() else { return Err(ErrorKind::InvalidInput.into()) };
    match mount_under_home(lower, home, work) {
        Ok(()) => socket.write_all(MOUNTED.as_bytes())?,
        Err(error) => writeln!(socket, "{error:#}")?,
    }
    socket.read_to_end(&mut Vec::new()).map(drop)
}
