//! Passes open files from one process to another, over a Unix socket.

use std::io::{self, ErrorKind, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;

use rustix::io::{FdFlags, fcntl_setfd, retry_on_intr};
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage, SendFlags,
    recvmsg, sendmsg,
};

/// One message holds at most this many files, which is enough for stdin, stdout and stderr.
const MOST_FILES: usize = 3;
#[cfg(target_os = "linux")]
const CLOSED_ON_EXEC: RecvFlags = RecvFlags::CMSG_CLOEXEC;
#[cfg(not(target_os = "linux"))]
const CLOSED_ON_EXEC: RecvFlags = RecvFlags::empty();

/// Open files that go to a warden with a command.
pub type PassedFiles = Vec<Arc<OwnedFd>>;

pub fn send(socket: impl AsFd, files: &[impl AsFd]) -> io::Result<()> {
    let descriptors: Vec<_> = files.iter().map(AsFd::as_fd).collect();
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MOST_FILES))];
    let mut message = SendAncillaryBuffer::new(&mut space);
    if !message.push(SendAncillaryMessage::ScmRights(&descriptors)) {
        return Err(ErrorKind::InvalidInput.into());
    }
    // Files travel only along with some data.
    retry_on_intr(|| sendmsg(&socket, &[IoSlice::new(&[0])], &mut message, SendFlags::empty()))?;
    Ok(())
}

/// Receives the files of one message. No program that this process starts inherits them.
pub fn receive(socket: impl AsFd) -> io::Result<Vec<OwnedFd>> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MOST_FILES))];
    let mut message = RecvAncillaryBuffer::new(&mut space);
    if retry_on_intr(|| recvmsg(&socket, &mut [IoSliceMut::new(&mut [0])], &mut message, CLOSED_ON_EXEC))?.bytes == 0 {
        return Err(ErrorKind::UnexpectedEof.into());
    }
    let mut files = Vec::new();
    for part in message.drain() {
        if let RecvAncillaryMessage::ScmRights(received) = part {
            files.extend(received);
        }
    }
    // Only Linux has done this already.
    files.iter().try_for_each(|file| fcntl_setfd(file, FdFlags::CLOEXEC))?;
    Ok(files)
}
