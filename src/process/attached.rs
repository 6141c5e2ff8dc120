//! Connects a child to the user, who then types to it and reads it directly. Nothing is captured or masked.
//!
//! On a terminal the child gets a pseudo-terminal of its own, and paraph copies the bytes both ways. So job control and
//! Ctrl-C work, and the child never holds the terminal in which the user's own shell will go on.

use std::io::{self, IsTerminal, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;

use anyhow::{Context, Result};
use pty_process::blocking::Pty;
use rustix::termios::{OptionalActions, tcgetattr, tcgetwinsize, tcsetattr, tcsetwinsize};
use serde::{Deserialize, Serialize};

use super::passing::PassedFiles;
use super::{Command, Halt};
use crate::event::Exit;

/// The stdin, stdout and stderr for a command.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct AttachedStreams {
    #[serde(skip)]
    pub files: PassedFiles,
    /// They are a pseudo-terminal, which is to control the command's session.
    is_terminal: bool,
}

impl AttachedStreams {
    /// Hands the streams to a child that a warden is about to start.
    pub fn give_to(&self, child: &mut std::process::Command) -> io::Result<()> {
        let [stdin, stdout, stderr] = self.files.as_slice() else { return Err(io::ErrorKind::InvalidInput.into()) };
        child.stdin(stdin.try_clone()?).stdout(stdout.try_clone()?).stderr(stderr.try_clone()?);
        Ok(())
    }

    /// Makes the pseudo-terminal that of the calling process, which has just started a session.
    pub fn take_terminal(&self) -> io::Result<()> {
        if self.is_terminal {
            rustix::process::ioctl_tiocsctty(io::stdin())?;
        }
        Ok(())
    }
}

/// Runs a command to its end, with the user at its input and output.
pub(super) fn run(command: Command, halt: &Halt) -> Result<Exit> {
    let (stdin, stdout, stderr) = (io::stdin(), io::stdout(), io::stderr());
    if !stdin.is_terminal() {
        return run_on([stdin.as_fd(), stdout.as_fd(), stderr.as_fd()], command, halt, None);
    }
    let (terminal, device) = pty_process::blocking::open().context("cannot open a pseudo-terminal")?;
    let usual_mode = tcgetattr(&stdin)?;
    tcsetattr(&device, OptionalActions::Now, &usual_mode)?;
    copy_size_to(&terminal);

    // In raw mode every key, Ctrl-C included, reaches the child's terminal as a byte.
    let mut raw_mode = usual_mode.clone();
    raw_mode.make_raw();
    tcsetattr(&stdin, OptionalActions::Drain, &raw_mode)?;
    scopeguard::defer! {
        let _ = tcsetattr(&stdin, OptionalActions::Drain, &usual_mode);
    }
    // This thread waits for the next key until paraph exits.
    let keys = std::fs::File::from(terminal.as_fd().try_clone_to_owned()?);
    std::thread::Builder::new().spawn(move || copy_as_it_comes(io::stdin(), keys))?;
    std::thread::scope(|threads| {
        // This thread ends when the last descriptor of the device is closed.
        threads.spawn(|| copy_as_it_comes(&terminal, io::stdout()));
        let ended = run_on([device.as_fd(); 3], command, halt, Some(&terminal));
        drop(device);
        ended
    })
}

fn run_on(streams: [BorrowedFd; 3], mut command: Command, halt: &Halt, terminal: Option<&Pty>) -> Result<Exit> {
    let files = streams.iter().map(|stream| stream.try_clone_to_owned().map(Arc::new)).collect::<io::Result<_>>()?;
    command.attached = Some(AttachedStreams { files, is_terminal: terminal.is_some() });
    // The command is never stopped from here. Being asked now and then is the chance to follow a resized window.
    let follow_size = || {
        if let Some(terminal) = terminal {
            copy_size_to(terminal);
        }
        false
    };
    Ok(command.run(halt, &follow_size)?.exit)
}

/// Gives a pseudo-terminal the size of the user's. The kernel tells the child only if that is a change.
fn copy_size_to(terminal: &Pty) {
    if let Ok(size) = tcgetwinsize(io::stdin()) {
        let _ = tcsetwinsize(terminal, size);
    }
}

/// Copies until the source ends. If nobody takes the bytes any more they are dropped, so the source is never held up.
fn copy_as_it_comes(mut from: impl Read, mut to: impl Write) {
    let mut buffer = [0; 4096];
    while let Ok(length @ 1..) = from.read(&mut buffer) {
        let _ = to.write_all(&buffer[..length]).and_then(|()| to.flush());
    }
}
