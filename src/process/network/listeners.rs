//! Opens listeners on a child's own loopback, and hands them to its gateway. This runs just before the child does.

use std::ffi::OsString;
use std::io::{self, ErrorKind};
use std::net::{SocketAddr, TcpListener};
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::sync::Arc;

use rustix::io::{FdFlags, fcntl_setfd};
use serde::{Deserialize, Serialize};

use super::closed_ports;
use crate::process::passing::{self, PassedFiles};

/// The second argument that makes the binary open the listeners, and then become the child.
pub const ARGUMENT: &str = "listen";
/// Tells that process the number of the socket to the gateway.
const SOCKET_VARIABLE: &str = "PARAPH_GATEWAY_SOCKET";

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct WantedListeners {
    addresses: Vec<SocketAddr>,
    /// The loopback does not exist until the command has started, so the command opens the listeners itself.
    is_left_to_command: bool,
    /// Two sockets lead to the gateway: one for the listeners, and one for the watcher of [closed ports](closed_ports).
    #[serde(skip)]
    pub(in crate::process) sockets: PassedFiles,
}

impl WantedListeners {
    pub(super) fn new(addresses: Vec<SocketAddr>, sockets: [UnixStream; 2]) -> Self {
        Self { addresses, is_left_to_command: false, sockets: sockets.map(|socket| Arc::new(socket.into())).into() }
    }

    /// Returns the arguments with which paraph's executable, run in front of the child, opens the listeners.
    pub fn leave_to_command(&mut self) -> [String; 3] {
        self.is_left_to_command = true;
        let addresses: Vec<String> = self.addresses.iter().map(ToString::to_string).collect();
        [crate::process::WARDEN_ARGUMENT.to_owned(), ARGUMENT.to_owned(), addresses.join(",")]
    }

    /// Prepares a child that a warden is about to start.
    pub fn give_to(&self, child: &mut std::process::Command) {
        if let (true, [socket, _]) = (self.is_left_to_command, self.sockets.as_slice()) {
            child.env(SOCKET_VARIABLE, socket.as_raw_fd().to_string());
        }
    }

    /// Does what is left to do between `fork` and `exec`.
    pub fn open(&self) -> io::Result<()> {
        let [socket, for_watcher] = self.sockets.as_slice() else { return Err(ErrorKind::InvalidInput.into()) };
        if self.is_left_to_command {
            return Ok(fcntl_setfd(socket, FdFlags::empty())?);
        }
        if let Ok(watcher) = closed_ports::watch() {
            passing::send(for_watcher, &[watcher])?;
        }
        self.addresses.iter().try_for_each(|address| hand_over(*address, socket))
    }
}

fn hand_over(address: SocketAddr, socket: impl AsFd) -> io::Result<()> {
    let listener = TcpListener::bind(address)?;
    // Connections wait here while the gateway is full. The kernel takes this for the longest queue that it allows.
    rustix::net::listen(&listener, i32::MAX)?;
    passing::send(socket, &[listener])
}

/// Opens the listeners, and then becomes the child. The arguments are the addresses and the child's command line.
pub fn open_and_become_child(mut arguments: impl Iterator<Item = OsString>) -> io::Result<()> {
    let number = std::env::var(SOCKET_VARIABLE).ok().and_then(|number| number.parse::<u16>().ok());
    let (Some(number), Some(addresses), Some(program)) = (number, arguments.next(), arguments.next()) else {
        return Err(ErrorKind::InvalidInput.into());
    };
    // SAFETY: the warden left this descriptor open for this process, in which nothing else owns it.
    let socket = unsafe { OwnedFd::from_raw_fd(number.into()) };
    for address in addresses.to_string_lossy().split(',') {
        let opened = address.parse().map_err(io::Error::other).and_then(|address| hand_over(address, &socket));
        opened.inspect_err(|error| eprintln!("cannot listen on {address}: {error}"))?;
    }
    drop(socket);
    let error = std::process::Command::new(&program).args(arguments).env_remove(SOCKET_VARIABLE).exec();
    eprintln!("cannot run {}: {error}", program.display());
    Err(error)
}
