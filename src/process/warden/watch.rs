//! The work of a warden: it starts one child, feeds it, reads its output, and ends it on time.

use std::io::{self, Read};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, Signal, kill_process_group};

use super::pipes::{InputPipe, OutputPipe};
use super::protocol::{self, CommandOutcome};
use super::{SKIP_GRACE, children};
use crate::event::Exit;
use crate::process::Command;
use crate::process::capture::CapturedOutput;
use crate::process::limits::ChildMeter;
use crate::process::network::WantedListeners;
use crate::process::sandbox::{JailCache, Namespaces};

/// A child has this long between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_secs(1);
/// One wait lasts no longer than this, since some systems refuse a very long one.
const LONGEST_WAIT: Duration = Duration::from_secs(60);

/// One read takes at most this many bytes from a pipe.
const BUFFER_BYTES: usize = 64 << 10;

/// What a warden keeps from one child to the next.
pub struct Watcher {
    /// This pipe becomes readable when a signal has come, such as the one that says that a child has exited.
    signal_pipe: UnixStream,
    /// This flag is set once paraph has asked to leave out the grace period.
    skips_grace: Arc<AtomicBool>,
    jails: JailCache,
    buffer: Vec<u8>,
}

impl Watcher {
    /// Makes this process a warden: it sets the signal handlers, and adopts orphans from now on.
    pub fn new() -> io::Result<Self> {
        // Handlers run in the order of their registration, so the flag is set before the pipe wakes anyone.
        let skips_grace = Arc::new(AtomicBool::new(false));
        signal_hook::flag::register(SKIP_GRACE.as_raw(), Arc::clone(&skips_grace))?;
        let (signal_pipe, writer) = UnixStream::pair()?;
        signal_pipe.set_nonblocking(true)?;
        // A warden exits only when paraph does, even if a supervisor signals every process of the job.
        for signal in [Signal::CHILD, Signal::INT, Signal::TERM, Signal::HUP, SKIP_GRACE] {
            signal_hook::low_level::pipe::register(signal.as_raw(), writer.try_clone()?)?;
        }
        children::adopt_orphans();
        // Children are not to inherit capabilities, and bubblewrap refuses to start with any. This fails only on a
        // kernel that has no ambient ones.
        #[cfg(target_os = "linux")]
        let _ = rustix::thread::clear_ambient_capability_set();
        Ok(Self { signal_pipe, skips_grace, jails: JailCache::default(), buffer: vec![0; BUFFER_BYTES] })
    }

    /// Runs a command until it exits, its time is up, or paraph closes `socket`. Nothing that it started is left.
    pub fn run(&mut self, command: &Command, socket: &UnixStream) -> CommandOutcome {
        let mut stdout = CapturedOutput::default();
        let mut stderr = CapturedOutput::default();
        let exit = self.watch(command, socket, &mut stdout, &mut stderr);
        CommandOutcome { exit: exit.map_err(|error| format!("{error:#}")), stdout, stderr }
    }

    fn watch(
        &mut self,
        command: &Command,
        socket: &UnixStream,
        stdout: &mut CapturedOutput,
        stderr: &mut CapturedOutput,
    ) -> Result<Exit> {
        let mut meter = command.limits.as_ref().map(ChildMeter::start).transpose()?;
        let mut child = self.spawn(command, meter.as_ref())?;
        let leader = Pid::from_child(&child);
        let mut stdin = InputPipe::new(child.stdin.take(), &command.stdin, command.keeps_stdin_open)?;
        let mut stdout = OutputPipe::new(child.stdout.take(), stdout, command.keep_ends)?;
        let mut stderr = OutputPipe::new(child.stderr.take(), stderr, command.keep_ends)?;
        let mut deadline = command.timeout.map(|timeout| Instant::now() + timeout);
        // Once the child has been asked to end, this says why. It is then the exit, however the child ends.
        let mut cut_short = None;
        let pass_on = |piece: &[u8], stdin: &mut InputPipe| {
            if command.is_followed
                && let Ok(answer) = protocol::pass_on_output(&mut &*socket, piece)
            {
                stdin.add(answer);
            }
        };

        let exit = loop {
            let open_socket = cut_short.is_none().then_some(socket);
            let pipes = [stdin.readiness(), stdout.readiness(), stderr.readiness()].into_iter().flatten().collect();
            let next_look = meter.as_ref().map(|meter| meter.next_look);
            let is_cancelled = self.wait(open_socket, pipes, deadline.into_iter().chain(next_look).min());
            stdin.write_some();
            if let Some(piece) = stdout.read_some(&mut self.buffer) {
                pass_on(piece, &mut stdin);
            }
            stderr.read_some(&mut self.buffer);

            // A last look finds the limit that made the child fail, and one that only its orphans have passed.
            let own_exit = children::exit_of(leader);
            let due = meter.as_mut().filter(|meter| own_exit.is_some() || Instant::now() >= meter.next_look);
            if let Some(exit) = due.and_then(ChildMeter::look).or(own_exit) {
                break cut_short.unwrap_or(exit);
            }
            let is_overdue = deadline.is_some_and(|deadline| Instant::now() >= deadline);
            if let Some(exit) = cut_short {
                if is_overdue || self.skips_grace.load(SeqCst) {
                    break exit;
                }
            } else if is_cancelled || is_overdue {
                cut_short = Some(if is_cancelled { Exit::Stopped } else { Exit::TimedOut });
                deadline = Some(Instant::now() + GRACE);
                let _ = kill_process_group(leader, Signal::TERM);
            }
        };

        children::kill_all(leader);
        stdout.finish(&mut self.buffer, |piece| pass_on(piece, &mut stdin));
        stderr.finish(&mut self.buffer, |_| {});
        Ok(exit)
    }

    /// Starts the command as the leader of a new session, inside its jail if it has one.
    fn spawn(&mut self, command: &Command, meter: Option<&ChildMeter>) -> Result<Child> {
        let (program, arguments) = command.argv.split_first().context("the command is empty")?;
        let mut child = std::process::Command::new(program);
        child.args(arguments).env_clear().envs(&command.env).current_dir(&command.directory);
        child.stdin(if command.stdin.is_empty() { Stdio::null() } else { Stdio::piped() });
        child.stdout(Stdio::piped()).stderr(Stdio::piped());
        let (attached, listeners) = (command.attached.clone(), command.listeners.clone());
        if let Some(streams) = &attached {
            streams.give_to(&mut child)?;
        }
        if let Some(listeners) = &listeners {
            listeners.give_to(&mut child);
        }
        let cgroup = meter.and_then(|meter| Some(meter.cgroup.as_ref()?.entrance()));
        let (jail, home_layer) = match (&command.landlock, command.home_holder) {
            (Some(rules), holder) => (Some(self.jails.get_or_build(rules, holder)?), None),
            (None, holder) => (None, holder.map(Namespaces::of).transpose()?),
        };
        let directory = command.directory.clone();
        let prepare = move || {
            // Without a controlling terminal, a child can neither prompt nor type into the user's shell.
            rustix::process::setsid()?;
            if let Some((file, text)) = &cgroup {
                std::fs::write(file, text)?;
            }
            if let Some(streams) = &attached {
                streams.take_terminal()?;
            }
            #[cfg(target_os = "linux")]
            rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?;
            if let Some(namespaces) = &home_layer {
                namespaces.enter(&directory)?;
            }
            let open_listeners = || listeners.as_ref().map_or(Ok(()), WantedListeners::open);
            match &jail {
                Some(jail) => jail.enter(&directory, open_listeners),
                None => open_listeners(),
            }
        };
        // SAFETY: the closure runs between `fork` and `exec`. A warden has one thread, so no lock is held at the fork.
        unsafe { child.pre_exec(prepare) };
        Ok(child.spawn()?)
    }

    /// Sleeps until a pipe is ready, a signal comes or the deadline passes. Returns true if paraph has closed `socket`.
    fn wait(&mut self, socket: Option<&UnixStream>, pipes: Vec<PollFd>, deadline: Option<Instant>) -> bool {
        let mut entries = Vec::new();
        if let Some(socket) = socket {
            entries.push(PollFd::new(socket, PollFlags::IN));
        }
        entries.push(PollFd::new(&self.signal_pipe, PollFlags::IN));
        entries.extend(pipes);
        let left = deadline.map_or(LONGEST_WAIT, |deadline| deadline.saturating_duration_since(Instant::now()));
        let timeout = Timespec::try_from(left.min(LONGEST_WAIT)).ok();
        // A signal makes the call fail, and is a reason to wake up like any other.
        let _ = poll(&mut entries, timeout.as_ref());
        // paraph sends nothing unasked while a command runs, so the socket is readable only when it is closed.
        let is_closed = socket.is_some() && !entries[0].revents().is_empty();
        let _ = self.signal_pipe.read(&mut self.buffer);
        is_closed
    }
}
