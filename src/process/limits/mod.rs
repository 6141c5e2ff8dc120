//! Holds a child, with all that it starts, to `limits.memory_mb` and `limits.processes`.
//!
//! A cgroup stops a child at the limit. Where paraph can have none, the warden [samples](sampling) the child instead.

mod cgroup;
mod delegation;
mod sampling;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use self::cgroup::Cgroup;
pub(super) use self::delegation::DelegatedCgroup;
use self::sampling::Sampler;
use crate::event::{EnforcedLimits, Exit};
use crate::plan::Limits;

/// The shortest and the longest time between two looks at a child.
const PAUSES: (Duration, Duration) = (Duration::from_millis(20), Duration::from_millis(200));
/// The pause is this many times as long as the last look took, so that looking takes little of a busy machine.
const PAUSE_FOR_EACH_LOOK: u32 = 10;

/// The limits of each child, as they are sent to a warden.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct ChildLimits {
    pub memory_mb: Option<u32>,
    pub processes: Option<u32>,
    pub means: Means,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) enum Means {
    /// The warden makes a cgroup for the child, under this one.
    CgroupUnder(PathBuf),
    /// The engine gives the container a cgroup, which the warden shares with the child.
    ContainersCgroup,
    Sampling,
}

/// Watches what one child uses, for its warden.
pub(super) struct ChildMeter {
    limits: ChildLimits,
    pub cgroup: Option<Cgroup>,
    sampler: Sampler,
    pub next_look: Instant,
}

impl ChildLimits {
    /// Returns `None` if the policy sets neither limit.
    pub fn of(limits: &Limits, means: Means) -> Option<Self> {
        let Limits { memory_mb, processes, .. } = *limits;
        memory_mb.or(processes).map(|_| Self { memory_mb, processes, means })
    }

    pub fn memory_bytes(&self) -> Option<u64> {
        self.memory_mb.map(|megabytes| u64::from(megabytes) << 20)
    }

    /// Gives the limit on a container's processes, of which its warden is one.
    pub fn processes_in_container(&self) -> Option<u64> {
        self.processes.map(|processes| u64::from(processes) + 1)
    }

    pub fn describe(&self) -> EnforcedLimits {
        let means = if self.means == Means::Sampling { "sampling" } else { "cgroup" };
        EnforcedLimits { memory_mb: self.memory_mb, processes: self.processes, enforced_by: means.to_owned() }
    }

    /// Names the setting to raise, if one of these limits ended a child.
    pub fn hint(&self, exit: Exit) -> Option<String> {
        let (limit, setting) = match exit {
            Exit::OutOfMemory => (format!("{} MB", self.memory_mb?), "memory_mb"),
            Exit::TooManyProcesses => (format!("{} processes and threads", self.processes?), "processes"),
            _ => return None,
        };
        Some(format!("a child may have {limit}; to allow more, raise `limits.{setting}` in the policy"))
    }
}

impl ChildMeter {
    pub fn start(limits: &ChildLimits) -> Result<Self> {
        let cgroup = match &limits.means {
            Means::CgroupUnder(parent) => Some(Cgroup::make(parent, limits)?),
            Means::ContainersCgroup => Some(Cgroup::of_this_container(limits)?),
            Means::Sampling => None,
        };
        Ok(Self { limits: limits.clone(), cgroup, sampler: Sampler::default(), next_look: Instant::now() + PAUSES.0 })
    }

    /// Returns the exit that the child is to have, if it has passed a limit.
    pub fn look(&mut self) -> Option<Exit> {
        let began = Instant::now();
        let passed = self.cgroup.as_ref().map_or_else(|| self.sampler.limit_passed(&self.limits), Cgroup::limit_passed);
        self.next_look = Instant::now() + (began.elapsed() * PAUSE_FOR_EACH_LOOK).clamp(PAUSES.0, PAUSES.1);
        passed
    }
}

/// Reads the number after a name, in one of the kernel's files that has a name and a number on each line.
fn number_after(name: &str, text: &str) -> Option<u64> {
    let mut lines = text.lines().map(str::split_whitespace);
    lines.find_map(|mut words| words.next().filter(|first| *first == name).and(words.next()))?.parse().ok()
}
