//! The pipes between a warden and its child. They never block, so a silent child holds nothing up.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::OwnedFd;

use rustix::event::{PollFd, PollFlags};

use crate::process::capture::CapturedOutput;

/// This many reads empty any pipe. With no bound, a writer that got away could keep the warden reading for ever.
const MOST_FINAL_READS: usize = 32;

/// The child's stdin, with the bytes that it has not taken yet.
pub struct InputPipe<'a> {
    /// This is `None` once the pipe is closed.
    pipe: Option<File>,
    unsent: &'a [u8],
}

/// The child's stdout or stderr, with what has been read from it.
pub struct OutputPipe<'a> {
    /// This is `None` once the pipe is closed.
    pipe: Option<File>,
    stream: &'a mut CapturedOutput,
    keep_ends: Option<usize>,
}

impl<'a> InputPipe<'a> {
    pub fn new(pipe: Option<impl Into<OwnedFd>>, bytes: &'a [u8]) -> io::Result<Self> {
        Ok(Self { pipe: pipe.map(nonblocking).transpose()?, unsent: bytes })
    }

    /// Returns what to poll for to learn that the pipe has room.
    pub fn readiness(&self) -> Option<PollFd<'_>> {
        self.pipe.as_ref().map(|pipe| PollFd::new(pipe, PollFlags::OUT))
    }

    /// Writes as much as fits. The pipe is closed after the last byte, or when the child has closed its end.
    pub fn write_some(&mut self) {
        let Some(pipe) = &mut self.pipe else { return };
        match pipe.write(self.unsent) {
            Ok(sent) if sent < self.unsent.len() => self.unsent = &self.unsent[sent..],
            Err(error) if error.kind() == ErrorKind::WouldBlock => {}
            _ => self.pipe = None,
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

    /// Reads once, by way of `buffer`, and tells whether there was anything to read.
    pub fn read_some(&mut self, buffer: &mut [u8]) -> bool {
        let Some(pipe) = &mut self.pipe else { return false };
        match pipe.read(buffer) {
            Ok(count) if count > 0 => {
                self.stream.push(&buffer[..count], self.keep_ends);
                return true;
            }
            Err(error) if error.kind() == ErrorKind::WouldBlock => {}
            _ => self.pipe = None,
        }
        false
    }

    /// Reads what is left after the child has ended, and completes the stream.
    pub fn finish(mut self, buffer: &mut [u8]) {
        for _ in 0..MOST_FINAL_READS {
            if !self.read_some(buffer) {
                break;
            }
        }
        self.stream.finish(self.keep_ends);
    }
}

fn nonblocking(pipe: impl Into<OwnedFd>) -> io::Result<File> {
    let file = File::from(pipe.into());
    rustix::io::ioctl_fionbio(&file, true)?;
    Ok(file)
}
