//! Adds up what the descendants of a warden use at this moment.

use std::collections::HashSet;
use std::fs;

use rustix::process::Pid;

use super::{ChildLimits, number_after};
use crate::event::Exit;
use crate::process::process_table::{Descendants, ListedProcess, threads_of};

/// The memory that a process holds. Mapped files are left out, since the kernel can drop them at any time.
const WHOLE: (&str, [&str; 3]) = ("status", ["RssAnon:", "RssShmem:", "VmSwap:"]);
/// The same, with each shared page divided among those who share it. This is far slower to read.
const OWN_SHARE: (&str, [&str; 3]) = ("smaps_rollup", ["Pss_Anon:", "Pss_Shmem:", "SwapPss:"]);

#[derive(Default)]
pub struct Sampler {
    descendants: Descendants,
    /// The processes that the last sample had.
    seen: HashSet<Pid>,
}

impl Sampler {
    pub fn limit_passed(&mut self, limits: &ChildLimits) -> Option<Exit> {
        let mut processes = self.descendants.list();
        let threads: u64 = processes.iter().map(|process| process.threads).sum();
        if limits.processes.is_some_and(|most| threads > most.into()) {
            return Some(Exit::TooManyProcesses);
        }

        let most = limits.memory_bytes()?;
        let seen = std::mem::replace(&mut self.seen, processes.iter().map(|process| process.id).collect());
        let whole = |process: &ListedProcess| bytes_of(process.id, WHOLE).unwrap_or(0);
        if processes.iter().map(whole).sum::<u64>() <= most {
            return None;
        }
        // Forks share their parent's pages, so that sum may be too high.
        processes.retain(|process| !(process.is_fork && (!seen.contains(&process.id) || has_waiting_parent(process))));
        // A process can close the second file to its warden, and then counts whole.
        let own_share = |process: &ListedProcess| bytes_of(process.id, OWN_SHARE).unwrap_or_else(|| whole(process));
        (processes.iter().map(own_share).sum::<u64>() > most).then_some(Exit::OutOfMemory)
    }
}

/// After `vfork`, a process runs in its parent's own memory until it starts a program, and both report all of that.
///
/// The parent is blocked meanwhile. It may not be so yet just after the fork, so a new fork is not counted either.
fn has_waiting_parent(fork: &ListedProcess) -> bool {
    fork.parent.into_iter().flat_map(threads_of).any(|thread| thread.is_blocked)
}

fn bytes_of(process: Pid, (file, names): (&str, [&str; 3])) -> Option<u64> {
    let bytes_by = |thread: Pid| {
        let text = fs::read(format!("/proc/{process}/task/{thread}/{file}")).ok()?;
        let text = String::from_utf8_lossy(&text);
        names.iter().map(|name| number_after(name, &text)).sum::<Option<u64>>().map(|kilobytes| kilobytes << 10)
    };
    // Once the first thread has ended, only the others tell.
    bytes_by(process).or_else(|| threads_of(process).find_map(|thread| bytes_by(thread.id)))
}
