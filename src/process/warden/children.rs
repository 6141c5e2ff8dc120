//! Finds, kills and collects the children of a warden, including the orphans that it has adopted.

use std::time::Duration;

use rustix::process::{
    Pid, Signal, WaitId, WaitIdOptions, WaitIdStatus, WaitOptions, kill_process, kill_process_group, wait, waitid,
    waitpid,
};

use crate::event::Exit;
use crate::process::process_table::Descendants;

/// A warden gives up after this many rounds of killing, as it must if a child is stuck on a dead disk.
const MOST_ROUNDS: u32 = 2000;
/// The killed children get this long to exit before the next round.
const PAUSE: Duration = Duration::from_millis(1);

/// Makes this process the parent of every orphan among its descendants.
///
/// Only Linux can do this. Elsewhere, a process that leaves its group survives.
pub fn adopt_orphans() {
    #[cfg(target_os = "linux")]
    let _ = rustix::process::set_child_subreaper(Some(rustix::process::getpid()));
}

/// Returns the exit of `leader` if it has exited. Otherwise it collects the orphans that have, so none stays a zombie.
///
/// The leader itself is left uncollected for [`kill_all`]. Its id is also the id of its process group, and only a
/// process that has not been collected keeps the system from giving that id to a stranger.
pub fn exit_of(leader: Pid) -> Option<Exit> {
    // The usual case, in which no child has exited, takes one system call.
    peek_at_exit(WaitId::All)?;
    if let Some(status) = peek_at_exit(WaitId::Pid(leader)) {
        return match status.exit_status() {
            Some(code) => Some(Exit::Code(code)),
            None => status.terminating_signal().map(Exit::Signal),
        };
    }
    // A wait for any child could collect the leader, which may exit at this moment, so each orphan is named.
    for child in list() {
        if child != leader {
            let _ = waitpid(Some(child), WaitOptions::NOHANG);
        }
    }
    None
}

/// Returns the status of a child that has exited, without collecting it.
fn peek_at_exit(child: WaitId) -> Option<WaitIdStatus> {
    waitid(child, WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT).ok()?
}

/// Kills the process group of `leader`, which must not have been collected. Then it kills and collects every child.
///
/// The children of a killed child become this process's own, so it takes a round for each generation.
pub fn kill_all(leader: Pid) {
    // Each of these calls fails if its target is already gone, which is the aim.
    let _ = kill_process_group(leader, Signal::KILL);
    for _ in 0..MOST_ROUNDS {
        if !any_is_running() {
            return;
        }
        // No child is collected between this listing and its signals. So its id is still its own, and a group with
        // that id can only be one that the child made.
        for child in list() {
            let _ = kill_process(child, Signal::KILL);
            let _ = kill_process_group(child, Signal::KILL);
        }
        std::thread::sleep(PAUSE);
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

/// Lists the children of this process. The list is empty on a system that has no `/proc`.
fn list() -> impl Iterator<Item = Pid> {
    let this_process = Some(rustix::process::getpid());
    Descendants::default()
        .list()
        .into_iter()
        .filter(move |process| process.parent == this_process)
        .map(|child| child.id)
}
