//! A system-call filter that keeps a child from Unix sockets, such as Docker's, where Landlock is too old to.

use std::io;

use anyhow::{Result, bail};
use libc::{BPF_ABS, BPF_ALU, BPF_AND, BPF_JEQ, BPF_JGE, BPF_JMP, BPF_K, BPF_LD, BPF_RET, BPF_W, sock_filter};

// These are the offsets of the fields of the kernel's `struct seccomp_data`.
const CALL_NUMBER: u32 = 0;
const ARCHITECTURE: u32 = 4;
const FIRST_ARGUMENT: u32 = 16;
const SECOND_ARGUMENT: u32 = 24;

const AUDIT_ARCH_X86_64: u32 = 0xC000_003E;
const AUDIT_ARCH_AARCH64: u32 = 0xC000_00B7;
/// The numbers of the x32 system calls start here.
const FIRST_X32_CALL: u32 = 0x4000_0000;
/// These bits of a socket's type say what kind it is. The others are flags.
const SOCKET_KIND_MASK: u32 = 0xf;

/// A BPF program that refuses every call which could open a Unix socket to the outside.
pub struct SocketFilter(Vec<sock_filter>);

impl SocketFilter {
    pub fn new() -> Result<Self> {
        let architecture = match std::env::consts::ARCH {
            "x86_64" => AUDIT_ARCH_X86_64,
            "aarch64" => AUDIT_ARCH_AARCH64,
            other => bail!("cannot close Unix sockets on {other}; set `sandbox.unix_sockets: true` to go without"),
        };
        // A jump gives the number of instructions to skip if its test holds, and then the number if it does not.
        Ok(Self(vec![
            load(ARCHITECTURE),
            jump(BPF_JEQ, architecture, 0, 12),
            load(CALL_NUMBER),
            // The x32 calls, and io_uring, could open a socket without `socket`.
            jump(BPF_JGE, FIRST_X32_CALL, 10, 0),
            jump(BPF_JEQ, libc::SYS_io_uring_setup as u32, 9, 0),
            jump(BPF_JEQ, libc::SYS_socket as u32, 0, 2),
            load(FIRST_ARGUMENT),
            jump(BPF_JEQ, libc::AF_UNIX as u32, 6, 5),
            // A connected pair is harmless, unless it is of datagrams, which can be sent anywhere.
            jump(BPF_JEQ, libc::SYS_socketpair as u32, 0, 4),
            load(SECOND_ARGUMENT),
            instruction(BPF_ALU | BPF_AND | BPF_K, SOCKET_KIND_MASK),
            jump(BPF_JEQ, libc::SOCK_STREAM as u32, 1, 0),
            jump(BPF_JEQ, libc::SOCK_SEQPACKET as u32, 0, 1),
            instruction(BPF_RET | BPF_K, libc::SECCOMP_RET_ALLOW),
            instruction(BPF_RET | BPF_K, libc::SECCOMP_RET_ERRNO | libc::EACCES as u32),
        ]))
    }

    /// Puts the calling process under this filter for good.
    ///
    /// This goes through libc, because rustix can set a seccomp mode but cannot pass a program with it.
    pub fn install(&self) -> io::Result<()> {
        let program = libc::sock_fprog { len: self.0.len() as u16, filter: self.0.as_ptr().cast_mut() };
        // SAFETY: `program` describes our instructions, which the kernel copies.
        let result =
            unsafe { libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER as usize, &raw const program) };
        if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
    }
}

fn instruction(code: u32, operand: u32) -> sock_filter {
    sock_filter { code: code as u16, jt: 0, jf: 0, k: operand }
}

fn load(offset: u32) -> sock_filter {
    instruction(BPF_LD | BPF_W | BPF_ABS, offset)
}

fn jump(test: u32, value: u32, skip_if_true: u8, skip_if_false: u8) -> sock_filter {
    sock_filter { jt: skip_if_true, jf: skip_if_false, ..instruction(BPF_JMP | test | BPF_K, value) }
}
