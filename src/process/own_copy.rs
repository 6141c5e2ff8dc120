//! Starts paraph's own program again, as a helper.

use std::fs::File;
use std::io;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};

/// Prepares a helper that has no variables and prints nothing. It gets a process group of its own, where Ctrl-C does
/// not reach it. `role` is the first argument, which tells the program what to be.
pub(super) fn command(role: &str) -> io::Result<Command> {
    // This link still works after the binary has been replaced on disk.
    let binary = if cfg!(target_os = "linux") { "/proc/self/exe".into() } else { std::env::current_exe()? };
    let mut helper = Command::new(binary);
    helper.arg0("paraph").arg(role).env_clear().current_dir("/").process_group(0);
    helper.stdout(Stdio::null()).stderr(Stdio::null());
    Ok(helper)
}

/// Starts a helper that works on `path` and may outlive paraph. It holds `lock` for as long as it lives.
pub fn start_in_background(role: &str, path: &Path, lock: &File) -> io::Result<()> {
    command(role)?.arg(path).stdin(lock.try_clone()?).spawn().map(drop)
}
