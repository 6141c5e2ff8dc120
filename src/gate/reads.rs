//! Learns which files and directories of a worktree a command opens.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::Read;
use std::path::Path;

use crate::git::ChangedFile;

/// Paths from the worktree's root, which is itself the empty path.
#[derive(Default)]
pub struct Reads {
    opened: HashSet<String>,
    /// The kernel could not tell us, so anything may have been read.
    unknown: bool,
}

pub struct Watch {
    events: File,
    directories: HashMap<i32, String>,
}

impl Reads {
    pub fn add(&mut self, watch: Option<Watch>) {
        match watch.and_then(Watch::finish) {
            Some(opened) => self.opened.extend(opened),
            None => self.unknown = true,
        }
    }

    pub fn depends_on(&self, file: &ChangedFile) -> bool {
        let comes_or_goes = file.old.is_none() || file.new.is_none();
        let was_listed = || parents(&file.path).any(|directory| self.opened.contains(directory));
        self.unknown || self.opened.contains(&file.path) || (comes_or_goes && was_listed())
    }
}

fn parents(path: &str) -> impl Iterator<Item = &str> {
    path.rmatch_indices('/').map(|(at, _)| &path[..at]).chain([""])
}

impl Watch {
    #[cfg(target_os = "linux")]
    pub fn start(root: &Path, files: &[String]) -> Option<Self> {
        use std::os::fd::{AsRawFd, FromRawFd};
        use std::os::unix::ffi::OsStringExt;

        // SAFETY: a descriptor that was just opened belongs to nobody else.
        let events = unsafe {
            let descriptor = libc::inotify_init1(libc::IN_NONBLOCK | libc::IN_CLOEXEC);
            (descriptor >= 0).then(|| File::from_raw_fd(descriptor))?
        };
        let mut directories = HashMap::new();
        for directory in files.iter().flat_map(|file| parents(file)).collect::<HashSet<_>>() {
            let path = std::ffi::CString::new(root.join(directory).into_os_string().into_vec()).ok()?;
            // SAFETY: `path` is a C string that outlives the call.
            let watch = unsafe { libc::inotify_add_watch(events.as_raw_fd(), path.as_ptr(), libc::IN_OPEN) };
            directories.insert(Some(watch).filter(|watch| *watch >= 0)?, directory.to_owned());
        }
        Some(Self { events, directories })
    }

    #[cfg(not(target_os = "linux"))]
    pub fn start(_root: &Path, _files: &[String]) -> Option<Self> {
        None
    }

    /// `None` if the queue overflowed, which comes as an event for no directory.
    fn finish(mut self) -> Option<Vec<String>> {
        let (mut opened, mut buffer) = (Vec::new(), vec![0; 64 << 10]);
        while let Ok(count @ 1..) = self.events.read(&mut buffer) {
            let mut rest = &buffer[..count];
            // `struct inotify_event`: watch, mask, cookie and the name's length, then the padded name.
            while let Some((header, after)) = rest.split_first_chunk::<16>() {
                let field =
                    |at: usize| i32::from_ne_bytes([header[at], header[at + 1], header[at + 2], header[at + 3]]);
                let (name, after) = after.split_at_checked(field(12) as usize)?;
                let path = format!("{}/{}", self.directories.get(&field(0))?, String::from_utf8_lossy(name));
                opened.push(path.trim_end_matches('\0').trim_matches('/').to_owned());
                rest = after;
            }
        }
        Some(opened)
    }
}
