//! Takes over the cgroup that paraph was started in, where that is paraph's alone.
//!
//! A cgroup that limits the ones below it may hold no process itself. So paraph moves down into one of its own.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use rustix::process::Pid;

use super::cgroup::MOUNT;
use crate::process::process_table::{Descendants, parse_id};

/// The cgroup to which paraph and its wardens move.
const OWN: &str = "paraph";

/// `doctor` has two sandboxes at a time, and they share the one cgroup.
static TAKEN: Mutex<Weak<DelegatedCgroup>> = Mutex::new(Weak::new());

/// A cgroup in which wardens can make cgroups with limits. Dropping this puts it back as it was.
pub struct DelegatedCgroup {
    pub directory: PathBuf,
}

impl DelegatedCgroup {
    /// Returns `None` unless the cgroup is of version 2, is writable, has the controllers and holds no other program.
    pub fn take() -> Option<Arc<Self>> {
        let mut taken = TAKEN.lock();
        let cgroup = taken.upgrade().or_else(|| Self::move_down().map(Arc::new))?;
        *taken = Arc::downgrade(&cgroup);
        Some(cgroup)
    }

    fn move_down() -> Option<Self> {
        let own = fs::read_to_string("/proc/self/cgroup").ok()?;
        let directory = Path::new(MOUNT).join(own.lines().find_map(|line| line.strip_prefix("0::/"))?);
        let controllers = fs::read_to_string(directory.join("cgroup.controllers")).ok()?;
        let has = |wanted: &str| controllers.split_whitespace().any(|controller| controller == wanted);
        let is_unused = fs::read_to_string(directory.join("cgroup.subtree_control")).ok()?.trim().is_empty();
        let mut ours: Vec<Pid> = Descendants::default().list().iter().map(|process| process.id).collect();
        ours.push(rustix::process::getpid());
        let is_alone = members(&directory).ok()?.iter().all(|member| ours.contains(member));
        if !(has("memory") && has("pids") && is_unused && is_alone) {
            return None;
        }

        fs::create_dir(directory.join(OWN)).ok()?;
        let cgroup = Self { directory };
        move_members(&cgroup.directory, &cgroup.directory.join(OWN)).ok()?;
        fs::write(cgroup.directory.join("cgroup.subtree_control"), "+memory +pids").ok()?;
        Some(cgroup)
    }
}

impl Drop for DelegatedCgroup {
    fn drop(&mut self) {
        let own = self.directory.join(OWN);
        // Whoever made the cgroup removes it whole in the end, so a failure here leaves nothing for good.
        let _ = fs::write(self.directory.join("cgroup.subtree_control"), "-memory -pids")
            .and_then(|()| move_members(&own, &self.directory))
            .and_then(|()| fs::remove_dir(own));
    }
}

fn members(cgroup: &Path) -> io::Result<Vec<Pid>> {
    Ok(fs::read_to_string(cgroup.join("cgroup.procs"))?.lines().filter_map(parse_id).collect())
}

fn move_members(from: &Path, to: &Path) -> io::Result<()> {
    members(from)?.iter().try_for_each(|member| fs::write(to.join("cgroup.procs"), member.to_string()))
}
