//! Finds the descendants of this process in `/proc`. A system that has none shows no process.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::Path;

use rustix::process::{Pid, getpid};

/// In `/proc/ID/stat`, these are the positions of some fields among those that follow the process's name.
const PARENT_FIELD: usize = 1;
const FLAGS_FIELD: usize = 6;
const THREADS_FIELD: usize = 17;
/// The kernel's `PF_FORKNOEXEC`.
const HAS_NO_OWN_PROGRAM: u64 = 0x40;

/// What the kernel says of a process or a thread.
#[derive(Clone, Copy)]
pub struct ListedProcess {
    pub id: Pid,
    /// The first process of the machine has none.
    pub parent: Option<Pid>,
    pub threads: u64,
    /// It still runs its parent's program.
    pub is_fork: bool,
    /// It waits in the kernel, where no signal can wake it.
    pub is_blocked: bool,
}

/// Lists descendants again and again. It remembers which processes are none, since reading them all is slow.
#[derive(Default)]
pub struct Descendants {
    strangers: HashSet<Pid>,
}

impl Descendants {
    pub fn list(&mut self) -> Vec<ListedProcess> {
        let (this_process, mut strangers) = (getpid(), HashSet::new());
        let mut children = HashMap::<Option<Pid>, Vec<ListedProcess>>::new();
        for id in ids_in(Path::new("/proc")).filter(|id| *id != this_process) {
            if self.strangers.contains(&id) {
                strangers.insert(id);
            } else if let Some(process) = ListedProcess::read(id, &format!("/proc/{id}")) {
                children.entry(process.parent).or_default().push(process);
            }
        }
        // A process whose parent has just gone is in neither group, and is read again the next time.
        let roots = strangers.iter().copied().map(Some).chain([None]).collect();
        strangers.extend(take_descendants(&mut children, roots).iter().map(|process| process.id));
        self.strangers = strangers;
        take_descendants(&mut children, vec![Some(this_process)])
    }
}

impl ListedProcess {
    fn read(id: Pid, directory: &str) -> Option<Self> {
        let stat = fs::read(format!("{directory}/stat")).ok()?;
        let stat = String::from_utf8_lossy(&stat);
        // A process chooses its own name, which may hold spaces and brackets.
        let (_, after_name) = stat.rsplit_once(')')?;
        let field = |position| after_name.split_whitespace().nth(position);
        Some(Self {
            id,
            parent: parse_id(field(PARENT_FIELD)?),
            threads: field(THREADS_FIELD)?.parse().ok()?,
            is_fork: field(FLAGS_FIELD)?.parse::<u64>().ok()? & HAS_NO_OWN_PROGRAM != 0,
            is_blocked: field(0)? == "D",
        })
    }
}

pub fn threads_of(process: Pid) -> impl Iterator<Item = ListedProcess> {
    let directory = format!("/proc/{process}/task");
    ids_in(Path::new(&directory)).filter_map(move |id| ListedProcess::read(id, &format!("{directory}/{id}")))
}

fn take_descendants(
    children: &mut HashMap<Option<Pid>, Vec<ListedProcess>>,
    mut parents: Vec<Option<Pid>>,
) -> Vec<ListedProcess> {
    let mut found = Vec::new();
    while let Some(parent) = parents.pop() {
        let own = children.remove(&parent).unwrap_or_default();
        parents.extend(own.iter().map(|child| Some(child.id)));
        found.extend(own);
    }
    found
}

fn ids_in(directory: &Path) -> impl Iterator<Item = Pid> + use<> {
    fs::read_dir(directory).into_iter().flatten().flatten().filter_map(|entry| parse_id(entry.file_name().to_str()?))
}

pub fn parse_id(text: &str) -> Option<Pid> {
    Pid::from_raw(text.parse::<u32>().ok()?.try_into().ok()?)
}
