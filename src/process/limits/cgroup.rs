//! The cgroup of one child, as its warden uses it.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::{ChildLimits, number_after};
use crate::event::Exit;

pub const MOUNT: &str = "/sys/fs/cgroup";
/// The child runs in this cgroup below the one with the limits. In a cgroup namespace, it could edit its own.
const INNER: &str = "child";

pub struct Cgroup {
    /// The file that counts the processes which the kernel killed for want of memory, if memory is limited.
    memory_events: Option<PathBuf>,
    /// The file that counts the processes which the kernel refused to start, if they are limited.
    process_events: Option<PathBuf>,
    /// The directory, if the warden made it and is to remove it.
    made: Option<PathBuf>,
}

impl Cgroup {
    pub(super) fn make(parent: &Path, limits: &ChildLimits) -> Result<Self> {
        let directory = parent.join(format!("warden-{}", std::process::id()));
        fs::create_dir_all(directory.join(INNER)).with_context(|| format!("cannot make {}", directory.display()))?;
        let mut cgroup = Self { memory_events: None, process_events: None, made: Some(directory.clone()) };
        let set = |file: &str, value: u64| {
            fs::write(directory.join(file), value.to_string()).with_context(|| format!("cannot set a cgroup's {file}"))
        };
        if let Some(bytes) = limits.memory_bytes() {
            set("memory.max", bytes)?;
            // A kernel without swap has no such file.
            let _ = set("memory.swap.max", 0);
            cgroup.memory_events = Some(directory.join("memory.events"));
        }
        if let Some(processes) = limits.processes {
            set("pids.max", processes.into())?;
            cgroup.process_events = Some(directory.join("pids.events"));
        }
        Ok(cgroup)
    }

    /// Finds the container's cgroup, in either version. An engine that cannot set a limit may only warn, so this checks.
    pub(super) fn of_this_container(limits: &ChildLimits) -> Result<Self> {
        let is_version_2 = Path::new(MOUNT).join("cgroup.controllers").exists();
        let (memory, processes) = if is_version_2 {
            (["memory.max", "memory.events"], ["pids.max", "pids.events"])
        } else {
            (["memory/memory.limit_in_bytes", "memory/memory.oom_control"], ["pids/pids.max", "pids/pids.events"])
        };
        let events_of = |wanted: u64, files: [&str; 2]| -> Result<PathBuf> {
            let [limit, events] = files.map(|file| Path::new(MOUNT).join(file));
            let found = fs::read_to_string(&limit).unwrap_or_default();
            ensure!(found.trim() == wanted.to_string(), "the engine has not set {}", limit.display());
            Ok(events)
        };
        Ok(Self {
            memory_events: limits.memory_bytes().map(|bytes| events_of(bytes, memory)).transpose()?,
            process_events: limits.processes_in_container().map(|most| events_of(most, processes)).transpose()?,
            made: None,
        })
    }

    /// Gives the file that a new child writes to before it runs, and what it writes.
    pub fn entrance(&self) -> (PathBuf, &'static str) {
        match &self.made {
            Some(directory) => (directory.join(INNER).join("cgroup.procs"), "0"),
            // It is in the cgroup already, with its warden. With this, the kernel kills the child first.
            None => ("/proc/self/oom_score_adj".into(), "1000"),
        }
    }

    pub(super) fn limit_passed(&self) -> Option<Exit> {
        let has_happened = |file: &Option<PathBuf>, event: &str| {
            let text = file.as_ref().and_then(|file| fs::read_to_string(file).ok());
            text.and_then(|text| number_after(event, &text)).is_some_and(|times| times > 0)
        };
        if has_happened(&self.memory_events, "oom_kill") {
            return Some(Exit::OutOfMemory);
        }
        has_happened(&self.process_events, "max").then_some(Exit::TooManyProcesses)
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        // A child may have made cgroups of its own. Their files go with them, and cannot be removed by themselves.
        for entry in self.made.iter().flat_map(|made| walkdir::WalkDir::new(made).contents_first(true)).flatten() {
            if entry.file_type().is_dir() {
                let _ = fs::remove_dir(entry.path());
            }
        }
    }
}
