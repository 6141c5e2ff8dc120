//! A warden is a small copy of paraph that runs one command at a time, and sees to it that nothing outlives it.
//!
//! A warden adopts whatever its child orphans, so a daemon cannot slip away. It is a process of its own, so it still
//! cleans up when paraph is killed: to a warden, a closed socket always means "end the child and exit". The child gets
//! a moment to end by itself first, unless the warden is also sent [`SKIP_GRACE`].
//!
//! This file has paraph's side, and the warden's main loop. [`watch`] has what a warden does with a command.

mod children;
mod home_layer;
mod in_container;
mod pipes;
mod protocol;
mod watch;

use std::ffi::OsStr;
use std::io::{self, BufReader, ErrorKind, Read};
use std::net::Shutdown;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::Child;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process};

pub use self::home_layer::HomeLayer;
pub(super) use self::in_container::ContainerStart;
use self::protocol::{CommandOutcome, InputAnswer, WardenMessage};
use super::dialogue::LineSplitter;
use super::network::listeners;
use super::sandbox::LandlockRules;
use super::{Command, Halt, Listener, ProcessResult, descriptors, own_copy};

/// The first argument that makes the binary a warden.
pub const WARDEN_ARGUMENT: &str = "__warden";
/// A caller is asked this often whether its command is to be stopped.
const ASK_EVERY: Duration = Duration::from_millis(50);
/// The signal that tells a warden to kill the child that it is ending, without the grace period.
const SKIP_GRACE: Signal = Signal::USR1;

/// The wardens that wait for a command. They are kept because starting one costs as much as a short command.
///
/// A warden comes back only after a command that ran to its end. A pool would also take back one that is exiting.
static IDLE: Mutex<Vec<Warden>> = Mutex::new(Vec::new());

/// A running warden, as paraph holds it. Dropping it ends the warden.
struct Warden {
    socket: BufReader<UnixStream>,
    /// The warden itself, or the engine that runs its container and passes signals on to it.
    process: Child,
    /// The paths that its last confined child could write to, for which it still has a jail.
    jailed_in: Vec<PathBuf>,
}

/// Has a warden run the command, and ends the command early on a halt or when the listener wants that.
pub(super) fn run(command: &Command, halt: &Halt, listener: &mut dyn Listener) -> io::Result<ProcessResult> {
    let idle = if command.container.is_some() { None } else { take_idle(command) };
    let mut warden = match (idle, &command.container) {
        (Some(warden), _) => warden,
        (None, Some(container)) => container.spawn().and_then(|(socket, engine)| Warden::new(socket, engine))?,
        (None, None) => Warden::spawn(&[])?,
    };
    let began = Instant::now();
    protocol::send_command(warden.socket.get_mut(), command)?;

    let mut reader = CancellableReader { warden: &mut warden, halt, listener, is_cancelled: false };
    let CommandOutcome { exit, stdout, stderr } = reader.follow()?;
    if !reader.is_cancelled && command.container.is_none() {
        if let Some(rules) = &command.landlock {
            warden.jailed_in = rules.own_writable().to_vec();
        }
        IDLE.lock().push(warden);
    }
    Ok(ProcessResult { exit: exit.map_err(io::Error::other)?, stdout, stderr, elapsed: began.elapsed() })
}

/// Takes the idle warden that has the command's jail, or else one that has none, or else the one that has waited longest.
fn take_idle(command: &Command) -> Option<Warden> {
    let mut idle = IDLE.lock();
    let wanted = command.landlock.as_ref().map_or(&[][..], LandlockRules::own_writable);
    let with_jail = |paths: &[PathBuf]| idle.iter().rposition(|warden| warden.jailed_in == paths);
    let position = with_jail(wanted).or_else(|| with_jail(&[])).unwrap_or(0);
    (position < idle.len()).then(|| idle.remove(position))
}

impl Warden {
    /// Starts a warden, whose stdin is the socket.
    fn spawn(arguments: &[&OsStr]) -> io::Result<Self> {
        let (ours, theirs) = UnixStream::pair()?;
        let mut warden = own_copy::command(WARDEN_ARGUMENT)?;
        descriptors::tell_users_limit(&mut warden);
        let process = warden.args(arguments).stdin(OwnedFd::from(theirs)).spawn()?;
        Self::new(ours, process)
    }

    fn new(socket: UnixStream, process: Child) -> io::Result<Self> {
        socket.set_read_timeout(Some(ASK_EVERY))?;
        Ok(Self { socket: BufReader::new(socket), process, jailed_in: Vec::new() })
    }
}

impl Drop for Warden {
    fn drop(&mut self) {
        let _ = self.socket.get_ref().shutdown(Shutdown::Both);
        let _ = self.process.wait();
    }
}

/// Reads from a warden's socket. While it waits, it cancels the warden's command as soon as that is wanted.
struct CancellableReader<'a> {
    warden: &'a mut Warden,
    halt: &'a Halt,
    listener: &'a mut dyn Listener,
    /// This is true once the socket has been closed for writing. The warden then sends its outcome, and exits.
    is_cancelled: bool,
}

impl CancellableReader<'_> {
    /// Hands the command's output to the listener, and its answers to the warden, until the command has ended.
    fn follow(&mut self) -> io::Result<CommandOutcome> {
        let mut lines = LineSplitter::default();
        loop {
            let output = match protocol::receive_message(self)? {
                WardenMessage::Output(output) => output,
                WardenMessage::Outcome(outcome) => {
                    lines.finish_line(self.listener);
                    return Ok(outcome);
                }
            };
            let bytes = lines.feed(&output, self.listener);
            if !self.is_cancelled {
                let answer = InputAnswer { bytes, keeps_stdin_open: self.listener.may_answer() };
                protocol::send_answer(self.warden.socket.get_mut(), &answer)?;
            }
            // A command that never stops printing never lets a read time out.
            self.cancel_if_wanted()?;
        }
    }

    fn cancel_if_wanted(&mut self) -> io::Result<()> {
        if !self.is_cancelled && (self.halt.is_set() || self.listener.wants_to_stop()) {
            self.is_cancelled = true;
            self.warden.socket.get_ref().shutdown(Shutdown::Write)?;
        }
        if self.is_cancelled && Halt::is_urgent() {
            // The warden may have just exited, and then its answer is still there to be read.
            let _ = kill_process(Pid::from_child(&self.warden.process), SKIP_GRACE);
        }
        Ok(())
    }
}

impl Read for CancellableReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            match self.warden.socket.read(buffer) {
                Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {}
                other => return other,
            }
            self.cancel_if_wanted()?;
        }
    }
}

/// Serves as a warden until paraph closes the socket. The process must have no other thread.
pub fn serve_as_warden() -> io::Result<()> {
    let (role, arguments) = (std::env::args_os().nth(2).unwrap_or_default(), std::env::args_os().skip(3));
    if role == listeners::ARGUMENT {
        return listeners::open_and_become_child(arguments);
    }
    descriptors::restore_users_limit()?;
    let mut socket = if role == in_container::ARGUMENT {
        in_container::connect()?
    } else {
        UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?)
    };
    if role == home_layer::ARGUMENT {
        return home_layer::hold(arguments, socket);
    }
    let mut watcher = watch::Watcher::new()?;
    loop {
        let command = protocol::receive_command(&mut socket)?;
        let outcome = watcher.run(&command, &socket);
        protocol::send_outcome(&mut socket, outcome)?;
    }
}
