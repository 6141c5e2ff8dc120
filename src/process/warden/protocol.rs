//! What paraph and a warden say to each other on their socket: a command, then its outcome, and so on in turn.
//!
//! A message is a fixed number of frames. A frame is its length in eight bytes, and then that many bytes.

use std::io::{self, Read, Write};

use serde::{Deserialize, Serialize};

use crate::event::Exit;
use crate::process::Command;
use crate::process::capture::CapturedOutput;

/// How a command ended, and what it printed.
pub struct CommandOutcome {
    /// The command's exit, or the reason why it could not be run.
    pub exit: Result<Exit, String>,
    pub stdout: CapturedOutput,
    pub stderr: CapturedOutput,
}

/// The first frame of an outcome. The output follows in frames of its own, since it need not be text.
#[derive(Serialize, Deserialize)]
struct OutcomeHeader {
    exit: Result<Exit, String>,
    stdout_dropped: u64,
    stderr_dropped: u64,
}

pub fn send_command(socket: &mut impl Write, command: &Command) -> io::Result<()> {
    send_frames(socket, &[&serde_json::to_vec(command)?, &command.stdin])
}

pub fn receive_command(socket: &mut impl Read) -> io::Result<Command> {
    let mut command: Command = serde_json::from_slice(&receive_frame(socket)?)?;
    command.stdin = receive_frame(socket)?;
    Ok(command)
}

pub fn send_outcome(socket: &mut impl Write, outcome: CommandOutcome) -> io::Result<()> {
    let CommandOutcome { exit, stdout, stderr } = outcome;
    let header =
        serde_json::to_vec(&OutcomeHeader { exit, stdout_dropped: stdout.dropped, stderr_dropped: stderr.dropped })?;
    send_frames(socket, &[&header, &stdout.head, &stdout.tail, &stderr.head, &stderr.tail])
}

pub fn receive_outcome(socket: &mut impl Read) -> io::Result<CommandOutcome> {
    let OutcomeHeader { exit, stdout_dropped, stderr_dropped } = serde_json::from_slice(&receive_frame(socket)?)?;
    let stdout = CapturedOutput { head: receive_frame(socket)?, dropped: stdout_dropped, tail: receive_frame(socket)? };
    let stderr = CapturedOutput { head: receive_frame(socket)?, dropped: stderr_dropped, tail: receive_frame(socket)? };
    Ok(CommandOutcome { exit, stdout, stderr })
}

fn send_frames(socket: &mut impl Write, frames: &[&[u8]]) -> io::Result<()> {
    let mut message = Vec::new();
    for frame in frames {
        message.extend((frame.len() as u64).to_le_bytes());
        message.extend_from_slice(frame);
    }
    socket.write_all(&message)
}

fn receive_frame(socket: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut length = [0; 8];
    if let Err(error) = socket.read_exact(&mut length) {
        return Err(io::Error::new(error.kind(), "the process that watched it was killed"));
    }
    let mut frame = vec![0; u64::from_le_bytes(length) as usize];
    socket.read_exact(&mut frame)?;
    Ok(frame)
}
