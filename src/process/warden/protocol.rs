//! What paraph and a warden say to each other on their socket: a command, then its outcome, and so on in turn.
//!
//! While a followed command runs, the warden also sends each piece of its stdout, and waits for paraph's answer. Since
//! only one side speaks at a time, neither can block the other, and no answer is left over for the next command.
//!
//! A message is a fixed number of frames. A frame is its length in eight bytes, and then that many bytes. The open
//! files of a command follow its frames.

use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::event::Exit;
use crate::process::capture::CapturedOutput;
use crate::process::{Command, passing};

/// How a command ended, and what it printed.
pub struct CommandOutcome {
    /// The command's exit, or the reason why it could not be run.
    pub exit: Result<Exit, String>,
    pub stdout: CapturedOutput,
    pub stderr: CapturedOutput,
}

/// What paraph says to a piece of a followed command's stdout.
pub struct InputAnswer {
    /// The bytes to add to the command's stdin.
    pub bytes: Vec<u8>,
    /// More may follow, so stdin stays open after these.
    pub keeps_stdin_open: bool,
}

pub enum WardenMessage {
    Output(Vec<u8>),
    Outcome(CommandOutcome),
}

/// The first frame of a warden's message. Output follows in frames of its own, since it need not be text.
#[derive(Serialize, Deserialize)]
enum MessageHeader {
    Output,
    Outcome { exit: Result<Exit, String>, stdout_dropped: u64, stderr_dropped: u64 },
}

pub fn send_command(socket: &mut UnixStream, command: &Command) -> io::Result<()> {
    send_frames(socket, &[&serde_json::to_vec(command)?, &command.stdin])?;
    let streams = command.attached.iter().map(|streams| &streams.files);
    let mut files = streams.chain(command.listeners.iter().map(|listeners| &listeners.sockets));
    files.try_for_each(|files| passing::send(&*socket, files))
}

pub fn receive_command(socket: &mut UnixStream) -> io::Result<Command> {
    let mut command: Command = serde_json::from_slice(&receive_frame(socket)?)?;
    command.stdin = receive_frame(socket)?;
    let streams = command.attached.iter_mut().map(|streams| &mut streams.files);
    for files in streams.chain(command.listeners.iter_mut().map(|listeners| &mut listeners.sockets)) {
        *files = passing::receive(&*socket)?.into_iter().map(Arc::new).collect();
    }
    Ok(command)
}

/// Sends a piece of stdout, and waits for the answer. There is none once paraph has cancelled the command.
pub fn pass_on_output(socket: &mut (impl Read + Write), output: &[u8]) -> io::Result<InputAnswer> {
    send_frames(socket, &[&serde_json::to_vec(&MessageHeader::Output)?, output])?;
    Ok(InputAnswer {
        keeps_stdin_open: serde_json::from_slice(&receive_frame(socket)?)?,
        bytes: receive_frame(socket)?,
    })
}

pub fn send_answer(socket: &mut impl Write, answer: &InputAnswer) -> io::Result<()> {
    send_frames(socket, &[&serde_json::to_vec(&answer.keeps_stdin_open)?, &answer.bytes])
}

pub fn send_outcome(socket: &mut impl Write, outcome: CommandOutcome) -> io::Result<()> {
    let CommandOutcome { exit, stdout, stderr } = outcome;
    let header = MessageHeader::Outcome { exit, stdout_dropped: stdout.dropped, stderr_dropped: stderr.dropped };
    send_frames(socket, &[&serde_json::to_vec(&header)?, &stdout.head, &stdout.tail, &stderr.head, &stderr.tail])
}

pub fn receive_message(socket: &mut impl Read) -> io::Result<WardenMessage> {
    let MessageHeader::Outcome { exit, stdout_dropped, stderr_dropped } =
        serde_json::from_slice(&receive_frame(socket)?)?
    else {
        return Ok(WardenMessage::Output(receive_frame(socket)?));
    };
    let stdout = CapturedOutput { head: receive_frame(socket)?, dropped: stdout_dropped, tail: receive_frame(socket)? };
    let stderr = CapturedOutput { head: receive_frame(socket)?, dropped: stderr_dropped, tail: receive_frame(socket)? };
    Ok(WardenMessage::Outcome(CommandOutcome { exit, stdout, stderr }))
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
        return Err(io::Error::new(error.kind(), "the process that watched it, or its container, was killed"));
    }
    let mut frame = vec![0; u64::from_le_bytes(length) as usize];
    socket.read_exact(&mut frame)?;
    Ok(frame)
}
