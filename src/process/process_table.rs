//! Reads the machine's processes from `/proc`. A system that has none shows no process.

use std::collections::HashMap;
use std::fs;

use rustix::process::Pid;

/// In `/proc/ID/stat`, these are the positions of two fields among those that follow the process's name.
const PARENT_FIELD: usize = 1;
const THREADS_FIELD: usize = 17;

#[derive(Clone, Copy)]
pub struct ListedProcess {
    pub id: Pid,
    pub threads: u64,
}

/// Each process that has children, with those.
pub struct ProcessTable(HashMap<Pid, Vec<ListedProcess>>);

impl ProcessTable {
    pub fn read() -> Self {
        let mut children = HashMap::<Pid, Vec<ListedProcess>>::new();
        for entry in fs::read_dir("/proc").into_iter().flatten().flatten() {
            if let Some(id) = entry.file_name().to_str().and_then(parse_id)
                && let Ok(stat) = fs::read(entry.path().join("stat"))
                && let Some((parent, threads)) = parent_and_threads(&String::from_utf8_lossy(&stat))
            {
                children.entry(parent).or_default().push(ListedProcess { id, threads });
            }
        }
        Self(children)
    }

    /// Lists the children of this process.
    pub fn own_children(mut self) -> Vec<ListedProcess> {
        self.0.remove(&rustix::process::getpid()).unwrap_or_default()
    }

    /// Lists all that descends from this process.
    pub fn own_descendants(mut self) -> Vec<ListedProcess> {
        let (mut found, mut parents) = (Vec::new(), vec![rustix::process::getpid()]);
        while let Some(parent) = parents.pop() {
            let children = self.0.remove(&parent).unwrap_or_default();
            parents.extend(children.iter().map(|child| child.id));
            found.extend(children);
        }
        found
    }
}

fn parent_and_threads(stat: &str) -> Option<(Pid, u64)> {
    // A process chooses its own name, which may hold spaces and brackets.
    let (_, after_name) = stat.rsplit_once(')')?;
    let field = |position| after_name.split_whitespace().nth(position);
    Some((parse_id(field(PARENT_FIELD)?)?, field(THREADS_FIELD)?.parse().ok()?))
}

pub fn parse_id(text: &str) -> Option<Pid> {
    Pid::from_raw(text.parse::<u32>().ok()?.try_into().ok()?)
}
