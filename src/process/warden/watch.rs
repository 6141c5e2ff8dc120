//! Inside a warden: starts one child, feeds it, reads it, and ends it on time.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::{AsRawFd, IntoRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Stdio};
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::reap;
use crate::event::Exit;
use crate::process::Command;
use crate::process::capture::Stream;
use crate::process::sandbox::Jailer;

/// Between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_secs(1);

static BELL: AtomicI32 = AtomicI32::new(-1);

pub struct Watcher {
    /// Becomes readable when some child has exited.
    bell: UnixStream,
    jailer: Jailer,
    buffer: Vec<u8>,
}

impl Watcher {
    pub fn new() -> io::Result<Self> {
        extern "C" fn ring(_: libc::c_int) {
            // SAFETY: `write` is async-signal-safe, and the descriptor is never closed.
            unsafe { libc::write(BELL.load(Relaxed), [0_u8].as_ptr().cast(), 1) };
        }
        let (bell, rope) = UnixStream::pair()?;
        bell.set_nonblocking(true)?;
        rope.set_nonblocking(true)?;
        BELL.store(rope.into_raw_fd(), Relaxed);
        // A warden leaves only when paraph does, even if a supervisor signals every process of the job.
        for signal in [libc::SIGCHLD, libc::SIGINT, libc::SIGTERM, libc::SIGHUP] {
            // SAFETY: see `ring`.
            unsafe { libc::signal(signal, ring as *const () as libc::sighandler_t) };
        }
        reap::adopt_orphans();
        // Children are not to inherit capabilities, and bubblewrap refuses to start with any.
        #[cfg(target_os = "linux")]
        // SAFETY: takes no pointer.
        unsafe {
            libc::prctl(libc::PR_CAP_AMBIENT, libc::PR_CAP_AMBIENT_CLEAR_ALL as usize, 0_usize, 0_usize, 0_usize);
        }
        Ok(Self { bell, jailer: Jailer::default(), buffer: vec![0; 64 << 10] })
    }

    pub fn watch(&mut self, command: &Command, paraph: &UnixStream, streams: &mut [Stream; 2]) -> Result<Exit> {
        let mut child = self.spawn(command)?;
        let leader = child.id() as libc::pid_t;
        let mut input = child.stdin.take().map(nonblocking);
        let mut unsent = &command.stdin[..];
        let mut outputs = [child.stdout.take().map(nonblocking), child.stderr.take().map(nonblocking)];
        let mut deadline = command.timeout.map(|timeout| Instant::now() + timeout);
        let mut cut_short = None;

        let exit = loop {
            let descriptor = |file: &Option<File>| file.as_ref().map_or(-1, File::as_raw_fd);
            let listen = if cut_short.is_none() { paraph.as_raw_fd() } else { -1 };
            let readable = [listen, self.bell.as_raw_fd(), descriptor(&outputs[0]), descriptor(&outputs[1])];
            let dismissed = wait(readable, descriptor(&input), deadline);

            if let Some(pipe) = &mut input {
                match pipe.write(unsent) {
                    Ok(sent) if sent < unsent.len() => unsent = &unsent[sent..],
                    Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                    _ => input = None,
                }
            }
            self.read_some(&mut outputs, streams, command.keep_ends);
            let _ = self.bell.read(&mut self.buffer);
            if let Some(exit) = reap::collect(leader) {
                break cut_short.unwrap_or(exit);
            }
            if dismissed || deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                if let Some(exit) = cut_short {
                    break exit;
                }
                cut_short = Some(if dismissed { Exit::Stopped } else { Exit::TimedOut });
                deadline = Some(Instant::now() + GRACE);
                reap::signal_group(leader, libc::SIGTERM);
            }
        };

        reap::kill_all(leader);
        // Only what is already in the pipes is read, so a writer that got away cannot hold us.
        for _ in 0..32 {
            if !self.read_some(&mut outputs, streams, command.keep_ends) {
                break;
            }
        }
        Ok(exit)
    }

    fn spawn(&mut self, command: &Command) -> Result<Child> {
        let (program, arguments) = command.argv.split_first().context("the command is empty")?;
        let mut child = std::process::Command::new(program);
        child.args(arguments).env_clear().envs(&command.env).current_dir(&command.directory);
        child.stdin(if command.stdin.is_empty() { Stdio::null() } else { Stdio::piped() });
        child.stdout(Stdio::piped()).stderr(Stdio::piped());
        let jail = command.landlock.as_ref().map(|rules| self.jailer.prepare(rules)).transpose()?;
        // SAFETY: a warden has one thread, and the closure only makes system calls.
        unsafe {
            child.pre_exec(move || {
                // Without a controlling terminal, a child can neither prompt nor type into the user's shell.
                libc::setsid();
                reap::die_with_parent();
                jail.as_ref().map_or(Ok(()), |jail| jail.enter())
            });
        }
        Ok(child.spawn()?)
    }

    /// Whether there was anything to read.
    fn read_some(
        &mut self,
        pipes: &mut [Option<File>; 2],
        streams: &mut [Stream; 2],
        keep_ends: Option<usize>,
    ) -> bool {
        let mut progress = false;
        for (pipe, stream) in pipes.iter_mut().zip(streams) {
            match pipe.as_mut().map(|pipe| pipe.read(&mut self.buffer)) {
                Some(Ok(count)) if count > 0 => {
                    stream.push(&self.buffer[..count], keep_ends);
                    progress = true;
                }
                Some(Err(error)) if error.kind() == ErrorKind::WouldBlock => {}
                _ => *pipe = None,
            }
        }
        progress
    }
}

fn nonblocking(pipe: impl Into<OwnedFd>) -> File {
    let file = File::from(pipe.into());
    // SAFETY: the descriptor is open, and `fcntl` touches no memory.
    unsafe { libc::fcntl(file.as_raw_fd(), libc::F_SETFL, libc::O_NONBLOCK) };
    file
}

/// Sleeps until there is something to do, and tells whether the first descriptor is ready. Negative ones are ignored.
fn wait(readable: [RawFd; 4], writable: RawFd, deadline: Option<Instant>) -> bool {
    let entry = |fd, events| libc::pollfd { fd, events, revents: 0 };
    let [a, b, c, d] = readable.map(|fd| entry(fd, libc::POLLIN));
    let mut entries = [a, b, c, d, entry(writable, libc::POLLOUT)];
    let left =
        |deadline: Instant| deadline.saturating_duration_since(Instant::now()).as_millis().min(60_000) as i32 + 1;
    // SAFETY: the pointer and length describe `entries`.
    unsafe { libc::poll(entries.as_mut_ptr(), entries.len() as libc::nfds_t, deadline.map_or(-1, left)) };
    entries[0].revents != 0
}
