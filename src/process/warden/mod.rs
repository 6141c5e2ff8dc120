//! Wardens: small copies of paraph that each start one child at a time and see to it that nothing outlives it.
//!
//! A warden adopts whatever its child orphans, so a daemon cannot slip away. It is a process of its own, so it still
//! cleans up when paraph is killed: to a warden, a closed socket always means "kill the child and leave".

mod reap;
mod watch;

use std::io::{self, BufReader, ErrorKind, Read, Write};
use std::net::Shutdown;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Stdio};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::capture::Stream;
use super::sandbox::relay;
use super::{Command, Finished};
use crate::event::Exit;

/// The first argument that makes the binary a warden.
pub const WARDEN_ARGUMENT: &str = "__warden";
const ASK_EVERY: Duration = Duration::from_millis(50);

static IDLE: Mutex<Vec<Warden>> = Mutex::new(Vec::new());

struct Warden {
    socket: BufReader<UnixStream>,
    process: Child,
}

/// Followed on the socket by the head and tail of stdout, then of stderr.
#[derive(Serialize, Deserialize)]
struct Report {
    exit: Result<Exit, String>,
    dropped: [u64; 2],
}

pub(super) fn run(command: &Command, stop: &dyn Fn() -> bool) -> io::Result<Finished> {
    let idle = IDLE.lock().unwrap_or_else(PoisonError::into_inner).pop();
    let mut warden = idle.map_or_else(Warden::hire, Ok)?;
    let began = Instant::now();
    send(warden.socket.get_mut(), &[&serde_json::to_vec(command)?, &command.stdin])?;

    let mut line = Patient { socket: &mut warden.socket, stop, dismissed: false };
    let report: Report = serde_json::from_slice(&receive(&mut line)?)?;
    let mut stream = |dropped| io::Result::Ok(Stream { head: receive(&mut line)?, dropped, tail: receive(&mut line)? });
    let (stdout, stderr) = (stream(report.dropped[0])?, stream(report.dropped[1])?);
    if !line.dismissed {
        IDLE.lock().unwrap_or_else(PoisonError::into_inner).push(warden);
    }
    Ok(Finished { exit: report.exit.map_err(io::Error::other)?, stdout, stderr, elapsed: began.elapsed() })
}

impl Warden {
    fn hire() -> io::Result<Self> {
        let (ours, theirs) = UnixStream::pair()?;
        ours.set_read_timeout(Some(ASK_EVERY))?;
        // This link still works after the binary has been replaced on disk.
        let binary = if cfg!(target_os = "linux") { "/proc/self/exe".into() } else { std::env::current_exe()? };
        let mut warden = std::process::Command::new(binary);
        warden.arg0("paraph").arg(WARDEN_ARGUMENT).env_clear().current_dir("/").process_group(0);
        let process = warden.stdin(OwnedFd::from(theirs)).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
        Ok(Self { socket: BufReader::new(ours), process })
    }
}

impl Drop for Warden {
    fn drop(&mut self) {
        let _ = self.socket.get_ref().shutdown(Shutdown::Both);
        let _ = self.process.wait();
    }
}

/// Waits for a warden's report, and dismisses the warden once `stop` says so.
struct Patient<'a> {
    socket: &'a mut BufReader<UnixStream>,
    stop: &'a dyn Fn() -> bool,
    dismissed: bool,
}

impl Read for Patient<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            match self.socket.read(buffer) {
                Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {
                    if !self.dismissed && (self.stop)() {
                        self.dismissed = true;
                        self.socket.get_ref().shutdown(Shutdown::Write)?;
                    }
                }
                other => return other,
            }
        }
    }
}

/// A warden's whole life. It ends when paraph closes the socket.
pub fn serve_as_warden() -> io::Result<()> {
    if std::env::args_os().nth(2).is_some_and(|second| second == relay::ARGUMENT) {
        return relay::serve(std::env::args_os().skip(3));
    }
    let mut socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let mut watcher = watch::Watcher::new()?;
    loop {
        let mut command: Command = serde_json::from_slice(&receive(&mut socket)?)?;
        command.stdin = receive(&mut socket)?;
        let mut streams = [Stream::default(), Stream::default()];
        let exit = watcher.watch(&command, &socket, &mut streams).map_err(|error| format!("{error:#}"));
        streams.iter_mut().for_each(|stream| stream.finish(command.keep_ends));
        let [stdout, stderr] = streams;
        let report = serde_json::to_vec(&Report { exit, dropped: [stdout.dropped, stderr.dropped] })?;
        send(&mut socket, &[&report, &stdout.head, &stdout.tail, &stderr.head, &stderr.tail])?;
    }
}

fn send(socket: &mut UnixStream, frames: &[&[u8]]) -> io::Result<()> {
    let mut message = Vec::new();
    for frame in frames {
        message.extend((frame.len() as u64).to_le_bytes());
        message.extend_from_slice(frame);
    }
    socket.write_all(&message)
}

fn receive(socket: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut length = [0; 8];
    socket
        .read_exact(&mut length)
        .map_err(|error| io::Error::new(error.kind(), "the process that watched it was killed"))?;
    let mut frame = vec![0; u64::from_le_bytes(length) as usize];
    socket.read_exact(&mut frame)?;
    Ok(frame)
}
