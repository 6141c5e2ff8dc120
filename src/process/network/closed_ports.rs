//! Notices a child that tried a port of the machine which the policy does not list, such as a database's.
//!
//! Such a connection never comes to the gateway. The child's own loopback answers it with a reset, and a raw socket
//! there keeps a copy of each. Only under Landlock is there a moment at which paraph may open that socket.

use std::collections::BTreeSet;
use std::net::{Ipv4Addr, SocketAddr};
use std::os::fd::OwnedFd;
use std::{fs, io};

use rustix::net::{RecvFlags, recv};

/// The positions of a packet's source address and source port. On loopback, its IPv4 header has no options.
const SOURCE_ADDRESS: usize = 12;
const SOURCE_PORT: usize = 20;
/// This many bytes of a packet hold both.
const BYTES_KEPT: usize = 22;
/// The state of a listening socket in `/proc/net/tcp`.
const LISTENING: &str = "0A";

/// Opens a socket that keeps the answers to connections to a closed port, in the calling process's network.
///
/// The filter is set through libc, because rustix has no call for that.
#[cfg(target_os = "linux")]
pub fn watch() -> io::Result<OwnedFd> {
    use std::os::fd::AsRawFd;

    use libc::{BPF_ABS, BPF_B, BPF_JEQ, BPF_JMP, BPF_K, BPF_LD, BPF_RET, BPF_W, sock_filter};
    use rustix::net::{AddressFamily, SocketFlags, SocketType, ipproto, socket_with};

    // Such an answer has the flags RST and ACK, and the sequence number 0 (RFC 9293, section 3.10.7.1).
    let (flags, reset_and_acknowledge, sequence_number) = (33, 0x14, 24);
    let step = |code: u32, k, skip_if_false| sock_filter { code: code as u16, jt: 0, jf: skip_if_false, k };
    let mut filter = [
        step(BPF_LD | BPF_B | BPF_ABS, flags, 0),
        step(BPF_JMP | BPF_JEQ | BPF_K, reset_and_acknowledge, 3),
        step(BPF_LD | BPF_W | BPF_ABS, sequence_number, 0),
        step(BPF_JMP | BPF_JEQ | BPF_K, 0, 1),
        step(BPF_RET | BPF_K, BYTES_KEPT as u32, 0),
        step(BPF_RET | BPF_K, 0, 0),
    ];
    let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
    let socket = socket_with(AddressFamily::INET, SocketType::RAW, SocketFlags::CLOEXEC, Some(ipproto::TCP))?;
    let (option, size) = ((&raw const program).cast(), size_of_val(&program) as libc::socklen_t);
    // SAFETY: `program` describes our instructions, which the kernel copies.
    let result =
        unsafe { libc::setsockopt(socket.as_raw_fd(), libc::SOL_SOCKET, libc::SO_ATTACH_FILTER, option, size) };
    if result == 0 { Ok(socket) } else { Err(io::Error::last_os_error()) }
}

#[cfg(not(target_os = "linux"))]
pub fn watch() -> io::Result<OwnedFd> {
    Err(io::ErrorKind::Unsupported.into())
}

/// Lists the closed ports that a child tried, and on which something of the machine listens.
///
/// The others are left out, since a suite often tries the port of its own server until that is up.
pub fn tried(watcher: &OwnedFd) -> BTreeSet<SocketAddr> {
    let (mut tried, mut packet) = (BTreeSet::new(), [0; BYTES_KEPT]);
    while let Ok((BYTES_KEPT, _)) = recv(watcher, &mut packet, RecvFlags::DONTWAIT) {
        let address = Ipv4Addr::from(std::array::from_fn(|offset| packet[SOURCE_ADDRESS + offset]));
        tried.insert(SocketAddr::from((address, u16::from_be_bytes([packet[SOURCE_PORT], packet[SOURCE_PORT + 1]]))));
    }
    if !tried.is_empty() {
        let in_use = ports_in_use();
        tried.retain(|address| in_use.contains(&address.port()));
    }
    tried
}

fn ports_in_use() -> BTreeSet<u16> {
    let tables = ["/proc/net/tcp", "/proc/net/tcp6"].map(|file| fs::read_to_string(file).unwrap_or_default());
    let port_of = |line: &str| match Vec::from_iter(line.split_whitespace().take(4))[..] {
        [_number, local, _remote, LISTENING] => u16::from_str_radix(local.rsplit_once(':')?.1, 16).ok(),
        _ => None,
    };
    tables.iter().flat_map(|table| table.lines()).filter_map(port_of).collect()
}
