//! Notices a child that tried a port of the machine which the policy does not list, such as a database's.
//!
//! Such a connection never comes to the gateway. The child's own loopback answers it with a reset, and a raw socket
//! there keeps a copy of each. Only under Landlock is there a moment at which paraph may open that socket.

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::OwnedFd;
use std::{fs, io};

use rustix::net::{RecvFlags, recv};

/// The positions of a packet's source port and TCP flags. On loopback, its IPv4 header has no options.
const SOURCE_PORT: usize = 20;
const FLAGS: usize = 33;
const BYTES_KEPT: usize = FLAGS + 1;
/// An open port answers a connection with the flags SYN and ACK.
const OPEN: u8 = 0x12;
/// The state of a listening socket in `/proc/net/tcp`.
const LISTENING: &str = "0A";

/// Opens a socket that keeps the first answer to each connection, in the calling process's network.
///
/// The filter is set through libc, because rustix has no call for that.
#[cfg(target_os = "linux")]
pub fn watch() -> io::Result<OwnedFd> {
    use std::os::fd::AsRawFd;

    use libc::{BPF_ABS, BPF_B, BPF_JEQ, BPF_JMP, BPF_K, BPF_LD, BPF_RET, BPF_W, sock_filter};
    use rustix::net::{AddressFamily, SocketFlags, SocketType, ipproto, socket_with};

    // A closed port answers with RST and ACK, and the sequence number 0 (RFC 9293, section 3.10.7.1).
    let (reset, sequence_number) = (0x14, 24);
    let step = |code: u32, k, jt, jf| sock_filter { code: code as u16, jt, jf, k };
    // A jump gives the number of steps to skip if its test holds, and then the number if it does not.
    let mut filter = [
        step(BPF_LD | BPF_B | BPF_ABS, FLAGS as u32, 0, 0),
        step(BPF_JMP | BPF_JEQ | BPF_K, OPEN.into(), 3, 0),
        step(BPF_JMP | BPF_JEQ | BPF_K, reset, 0, 3),
        step(BPF_LD | BPF_W | BPF_ABS, sequence_number, 0, 0),
        step(BPF_JMP | BPF_JEQ | BPF_K, 0, 0, 1),
        step(BPF_RET | BPF_K, BYTES_KEPT as u32, 0, 0),
        step(BPF_RET | BPF_K, 0, 0, 0),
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

/// Lists the machine's local services whose ports a child tried and never found open.
///
/// The other ports are left out, since a suite often tries that of its own server until it is up. The socket has room
/// for the first few hundred answers.
pub fn tried(watcher: &OwnedFd) -> BTreeSet<SocketAddr> {
    let (mut open, mut closed, mut packet) = (BTreeSet::new(), BTreeSet::new(), [0; BYTES_KEPT]);
    while let Ok((BYTES_KEPT, _)) = recv(watcher, &mut packet, RecvFlags::DONTWAIT) {
        let ports = if packet[FLAGS] == OPEN { &mut open } else { &mut closed };
        ports.insert(u16::from_be_bytes([packet[SOURCE_PORT], packet[SOURCE_PORT + 1]]));
    }
    let never_open = &closed - &open;
    let services = if never_open.is_empty() { BTreeSet::new() } else { local_services() };
    // Of a service's two addresses, the IPv4 one comes first.
    never_open.into_iter().filter_map(|port| services.iter().find(|service| service.port() == port).copied()).collect()
}

/// Lists the addresses on the machine's loopback at which something listens.
fn local_services() -> BTreeSet<SocketAddr> {
    let tables = ["/proc/net/tcp", "/proc/net/tcp6"].map(|file| fs::read_to_string(file).unwrap_or_default());
    let service_in = |line: &str| {
        let [_number, local, _remote, LISTENING] = Vec::from_iter(line.split_whitespace().take(4))[..] else {
            return None;
        };
        let (address, port) = local.split_once(':')?;
        // The kernel writes an address in hex, with each four bytes turned around.
        let address: IpAddr = match address.trim_start_matches('0') {
            "" | "100007F" | "FFFF00000100007F" => Ipv4Addr::LOCALHOST.into(),
            "1000000" => Ipv6Addr::LOCALHOST.into(),
            _ => return None,
        };
        Some(SocketAddr::new(address, u16::from_str_radix(port, 16).ok()?))
    };
    tables.iter().flat_map(|table| table.lines()).filter_map(service_in).collect()
}
