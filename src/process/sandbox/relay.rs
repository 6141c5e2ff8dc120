//! Runs inside a sandbox that has no network, and carries one loopback port to the model proxy's Unix socket.

use std::ffi::OsString;
use std::io::{self, ErrorKind};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::thread;

use crate::process::WARDEN_ARGUMENT;

/// The second argument that makes the binary a relay.
pub const ARGUMENT: &str = "relay";
/// The place of paraph's executable inside the sandbox.
pub const BINARY: &str = "/run/paraph/paraph";
/// The place of the proxy's socket inside the sandbox.
pub const SOCKET: &str = "/run/paraph/proxy";

/// Returns the words that go in front of the child's own command line.
pub fn argv(port: u16) -> Vec<String> {
    [BINARY, WARDEN_ARGUMENT, ARGUMENT, &port.to_string()].map(str::to_owned).into()
}

/// Listens on the port, and then becomes the child, so that the child's exit and signals need no passing on.
///
/// A fork stays behind to relay, and ends with the sandbox. The arguments are the port and the child's command line.
pub fn serve(mut arguments: impl Iterator<Item = OsString>) -> io::Result<()> {
    let port: u16 = arguments.next().and_then(|port| port.to_str()?.parse().ok()).ok_or(ErrorKind::InvalidInput)?;
    let program = arguments.next().ok_or(ErrorKind::InvalidInput)?;
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))?;
    // SAFETY: this process has one thread, so the fork inherits no held lock. No library can make `fork` safe.
    match unsafe { libc::fork() } {
        -1 => Err(io::Error::last_os_error()),
        0 => {
            for inside in listener.incoming().flatten() {
                thread::spawn(move || relay_connection(&inside));
            }
            Ok(())
        }
        _ => {
            let error = std::process::Command::new(&program).args(arguments).exec();
            eprintln!("cannot run {}: {error}", program.display());
            Err(error)
        }
    }
}

/// Copies bytes both ways between a connection in the sandbox and the proxy, until the proxy is done.
fn relay_connection(inside: &TcpStream) -> io::Result<()> {
    let outside = UnixStream::connect(SOCKET)?;
    inside.set_nodelay(true)?;
    thread::scope(|threads| {
        threads.spawn(|| {
            let _ = io::copy(&mut &*inside, &mut &outside);
            outside.shutdown(Shutdown::Write)
        });
        let _ = io::copy(&mut &outside, &mut &*inside);
        inside.shutdown(Shutdown::Both)
    })
}
