//! Inside a warden: finds, kills and collects everything that a child left behind.

use std::fs;
use std::time::Duration;

use crate::event::Exit;

/// Only Linux can do this. Elsewhere a process that leaves its group survives.
pub fn adopt_orphans() {
    #[cfg(target_os = "linux")]
    // SAFETY: takes no pointer.
    unsafe {
        libc::prctl(libc::PR_SET_CHILD_SUBREAPER, 1);
    }
}

pub fn die_with_parent() {
    #[cfg(target_os = "linux")]
    // SAFETY: takes no pointer.
    unsafe {
        libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
    }
}

pub fn signal_group(leader: libc::pid_t, signal: libc::c_int) {
    // SAFETY: takes no pointer.
    unsafe { libc::kill(-leader, signal) };
}

/// Collects the children that have exited, up to `leader`, and gives its exit if it has.
pub fn collect(leader: libc::pid_t) -> Option<Exit> {
    loop {
        match try_wait() {
            (pid, _) if pid <= 0 => return None,
            (pid, status) if pid == leader && libc::WIFEXITED(status) => {
                return Some(Exit::Code(libc::WEXITSTATUS(status)));
            }
            (pid, status) if pid == leader => return Some(Exit::Signal(libc::WTERMSIG(status))),
            _ => {}
        }
    }
}

/// Killing a child hands its own children to us, so this repeats until none is left.
pub fn kill_all(leader: libc::pid_t) {
    signal_group(leader, libc::SIGKILL);
    // The bound is for a process that cannot be killed, such as one stuck on a dead network disk.
    for _ in 0..2000 {
        let mut outcome = try_wait().0;
        while outcome > 0 {
            outcome = try_wait().0;
        }
        if outcome < 0 {
            return;
        }
        for child in children() {
            // SAFETY: takes no pointer. The id is of our own uncollected child, so it cannot have been reused.
            unsafe { libc::kill(child, libc::SIGKILL) };
            signal_group(child, libc::SIGKILL);
        }
        std::thread::sleep(Duration::from_millis(1));
    }
}

/// A child's id and status; the id is 0 while all still run, and negative when there is none.
fn try_wait() -> (libc::pid_t, libc::c_int) {
    let mut status = 0;
    // SAFETY: `status` outlives the call.
    (unsafe { libc::waitpid(-1, &raw mut status, libc::WNOHANG) }, status)
}

fn children() -> impl Iterator<Item = libc::pid_t> {
    let us = std::process::id().to_string();
    fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(move |entry| {
        let pid = entry.file_name().to_str()?.parse().ok()?;
        let stat = fs::read(entry.path().join("stat")).ok()?;
        // The name in brackets is the process's own choice, so the fields are counted from its end.
        let fields = stat.rsplit(|byte| *byte == b')').next()?;
        (fields.split(|byte| *byte == b' ').nth(2)? == us.as_bytes()).then_some(pid)
    })
}
