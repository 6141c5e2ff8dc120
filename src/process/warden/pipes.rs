//! The pipes between a warden and its child. They never block, so a silent child holds nothing up.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::OwnedFd;

use rustix::event::{PollFd, PollFlags};

use super::protocol::InputAnswer;
use crate::process::capture::CapturedOutput;

/// This many reads empty any pipe. With no bound, a writer that got away could keep the warden reading for ever.
const MOST_FINAL_READS: usize = 32;
/// A child that leaves this many bytes of answers unread gets no more, and finds its stdin closed after them.
const MOST_UNSENT: usize = 64 << 20;

/// The child's stdin, with the bytes that it has not taken yet.
pub struct InputPipe {
    /// This is `None` once the pipe is closed.
    pipe: Option<File>,
    unsent: VecDeque<u8>,
    stays_open: bool,
}

/// The child's stdout or stderr, with what has been read from it.
pub struct OutputPipe<'a> {
    /// This is `None` once the pipe is closed.
    pipe: Option<File>,
    stream: &'a mut CapturedOutput,
    keep_ends: Option<usize>,
}

impl InputPipe {
    pub fn new(pipe: Option<impl Into<OwnedFd>>, bytes: &[u8], stays_open: bool) -> io::Result<Self> {
        Ok(Self { pipe: pipe.map(nonblocking).transpose()?, unsent: bytes.to_vec().into(), stays_open })
    }

    pub fn add(&mut self, answer: InputAnswer) {
        if self.stays_open && self.pipe.is_some() {
            self.unsent.extend(answer.bytes);
            self.stays_open = answer.keeps_stdin_open && self.unsent.len() < MOST_UNSENT;
        }
    }

    /// Returns what to poll for to learn that the pipe has room, if there is anything to do then.
    pub fn readiness(&self) -> Option<PollFd<'_>> {
        let is_idle = self.stays_open && self.unsent.is_empty();
        self.pipe.as_ref().filter(|_| !is_idle).map(|pipe| PollFd::new(pipe, PollFlags::OUT))
    }

    /// Writes as much as fits. The pipe is closed after the last byte, or when the child has closed its end.
    pub fn write_some(&mut self) {
        let Some(pipe) = &mut self.pipe else { return };
        match pipe.write(self.unsent.as_slices().0) {
            Ok(sent) => drop(self.unsent.drain(..sent)),
            Err(error) if error.kind() == ErrorKind::WouldBlock => {}
            Err(_) => self.pipe = None,
        }
        if self.unsent.is_empty() && !self.stays_open {
            self.pipe = None;
        }
    }
}

impl<'a> OutputPipe<'a> {
    pub fn new(
        pipe: Option<impl Into<OwnedFd>>,
        stream: &'a mut CapturedOutput,
        keep_ends: Option<usize>,
    ) -> io::Result<Self> {
        Ok(Self { pipe: pipe.map(nonblocking).transpose()?, stream, keep_ends })
    }

    /// Returns what to poll for to learn that the pipe has something to read.
    pub fn readiness(&self) -> Option<PollFd<'_>> {
        self.pipe.as_ref().map(|pipe| PollFd::new(pipe, PollFlags::IN))
    }

    /// Reads once, by way of `buffer`, and returns what there was to read.
    pub fn read_some<'b>(&mut self, buffer: &'b mut [u8]) -> Option<&'b [u8]> {
        match self.pipe.as_mut()?.read(buffer) {
            Ok(count) if count > 0 => {
                self.stream.push(&buffer[..count], self.keep_ends);
                return Some(&buffer[..count]);
            }
            Err(error) if error.kind() == ErrorKind::WouldBlock => {}
            _ => self.pipe = None,
        }
        None
    }

    /// Reads what is left after the child has ended, shows each piece to `see`, and completes the stream.
    pub fn finish(mut self, buffer: &mut [u8], mut see: impl FnMut(&[u8])) {
        for _ in 0..MOST_FINAL_READS {
            let Some(piece) = self.read_some(buffer) else { break };
            see(piece);
        }
        self.stream.finish(self.keep_ends);
    }
}

fn nonblocking(pipe: impl Into<OwnedFd>) -> io::Result<File> {
    let file = File::from(pipe.into());
    rustix::io::ioctl_fionbio(&file, true)?;
    Ok(file)
}
