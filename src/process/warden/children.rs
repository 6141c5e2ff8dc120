//! Finds, kills and collects the children of a warden, including the orphans that it has adopted.

use std::fs;
use std::time::Duration;

use rustix::process::{Pid, Signal, WaitOptions, kill_process, kill_process_group, wait};

use crate::event::Exit;

/// How often the children are killed before a warden gives up on one, as it must if that is stuck on a dead disk.
const MOST_ROUNDS: u32 = 2000;

/// Makes this process the parent of every orphan among its descendants.
///
/// Only Linux can do this. Elsewhere, a process that leaves its group survives.
pub fn adopt_orphans() {
    #[cfg(target_os = "linux")]
    let _ = rustix::process::set_child_subreaper(Some(rustix::process::getpid()));
}

/// Collects children that have exited, so that none stays a zombie. Returns the exit of `leader` if it is among them.
pub fn collect(leader: Pid) -> Option<Exit> {
    while let Ok(Some((child, status))) = wait(WaitOptions::NOHANG) {
        if child == leader {
            return match status.exit_status() {
                Some(code) => Some(Exit::Code(code)),
                None => status.terminating_signal().map(Exit::Signal),
            };
        }
    }
    None
}

/// Kills the process group of `leader`, and then every child that is left.
///
/// The children of a killed child become this process's own, so it takes a round for each generation.
pub fn kill_all(leader: Pid) {
    // Each of these calls fails if its target is already gone, which is the aim.
    let _ = kill_process_group(leader, Signal::KILL);
    for _ in 0..MOST_ROUNDS {
        if !any_is_running() {
            return;
        }
        // A child's id cannot be reused before the child is collected, so no stranger is hit.
        for child in list() {
            let _ = kill_process(child, Signal::KILL);
            let _ = kill_process_group(child, Signal::KILL);
        }
        std::thread::sleep(Duration::from_millis(1));
    }
}

/// Collects the children that have exited, and tells whether any is left.
fn any_is_running() -> bool {
    loop {
        match wait(WaitOptions::NOHANG) {
            Ok(Some(_)) => {}
            Ok(None) => return true,
            Err(_) => return false,
        }
    }
}

/// The children of this process. The list is empty on a system that has no `/proc`.
fn list() -> Vec<Pid> {
    let Ok(entries) = fs::read_dir("/proc") else { return Vec::new() };
    let this_process = rustix::process::getpid();
    let mut children = Vec::new();
    for entry in entries.flatten() {
        if let Some(process) = entry.file_name().to_str().and_then(parse_id)
            && let Ok(stat) = fs::read(entry.path().join("stat"))
            && parent(&String::from_utf8_lossy(&stat)) == Some(this_process)
        {
            children.push(process);
        }
    }
    children
}

/// Reads the parent's id from the text of `/proc/ID/stat`, which starts `ID (NAME) STATE PARENT`.
fn parent(stat: &str) -> Option<Pid> {
    // A process chooses its own name, which may hold spaces and brackets.
    let (_, after_name) = stat.rsplit_once(')')?;
    parse_id(after_name.split_whitespace().nth(1)?)
}

fn parse_id(text: &str) -> Option<Pid> {
    Pid::from_raw(text.parse().ok()?)
}
