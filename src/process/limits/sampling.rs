//! Adds up what the descendants of a warden use at this moment.

use std::fs;

use rustix::process::Pid;

use super::{ChildLimits, number_after};
use crate::event::Exit;
use crate::process::process_table::ProcessTable;

/// The memory that a process holds. Mapped files are left out, since the kernel can drop them at any time.
const WHOLE: (&str, [&str; 3]) = ("status", ["RssAnon:", "RssShmem:", "VmSwap:"]);
/// The same, with each shared page divided among those who share it. This is far slower to read.
const OWN_SHARE: (&str, [&str; 3]) = ("smaps_rollup", ["Pss_Anon:", "Pss_Shmem:", "SwapPss:"]);

pub fn limit_passed(limits: &ChildLimits) -> Option<Exit> {
    let processes = ProcessTable::read().own_descendants();
    let threads: u64 = processes.iter().map(|process| process.threads).sum();
    if limits.processes.is_some_and(|most| threads > most.into()) {
        return Some(Exit::TooManyProcesses);
    }

    let most = limits.memory_bytes()?;
    let whole = |process: Pid| bytes_of(process, WHOLE).unwrap_or(0);
    // A process can close the second file to its warden, and then counts whole.
    let own_share = |process: Pid| bytes_of(process, OWN_SHARE).unwrap_or_else(|| whole(process));
    let ids = || processes.iter().map(|process| process.id);
    // Forks share their parent's pages, so the quick sum may be too high.
    (ids().map(whole).sum::<u64>() > most && ids().map(own_share).sum::<u64>() > most).then_some(Exit::OutOfMemory)
}

fn bytes_of(process: Pid, (file, names): (&str, [&str; 3])) -> Option<u64> {
    let text = fs::read(format!("/proc/{process}/{file}")).ok()?;
    let text = String::from_utf8_lossy(&text);
    names.iter().map(|name| number_after(name, &text)).sum::<Option<u64>>().map(|kilobytes| kilobytes << 10)
}
