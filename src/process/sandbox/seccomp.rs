//! A system-call filter that keeps a child from Unix sockets, such as Docker's, where Landlock is too old to.

use std::io;

use anyhow::{Result, bail};
use libc::{BPF_ABS, BPF_ALU, BPF_AND, BPF_JEQ, BPF_JGE, BPF_JMP, BPF_K, BPF_LD, BPF_RET, BPF_W, sock_filter};

pub struct Filter(Vec<sock_filter>);

impl Filter {
    pub fn without_unix_sockets() -> Result<Self> {
        let architecture = match std::env::consts::ARCH {
            "x86_64" => 0xC000_003E,
            "aarch64" => 0xC000_00B7,
            other => bail!("cannot close Unix sockets on {other}; set `sandbox.unix_sockets: true` to go without"),
        };
        let step = |code: u32, k: u32, jt: u8, jf: u8| sock_filter { code: code as u16, jt, jf, k };
        let load = |offset| step(BPF_LD | BPF_W | BPF_ABS, offset, 0, 0);
        let if_equal = |value: u32, then, otherwise| step(BPF_JMP | BPF_JEQ | BPF_K, value, then, otherwise);
        let answer = |action| step(BPF_RET | BPF_K, action, 0, 0);
        // Offsets into `struct seccomp_data`. Jumps count the steps to skip.
        let (number, arch, first_argument, second_argument) = (0, 4, 16, 24);
        Ok(Self(vec![
            load(arch),
            if_equal(architecture, 0, 12),
            load(number),
            // The x32 calls, and io_uring, could open a socket without `socket`.
            step(BPF_JMP | BPF_JGE | BPF_K, 0x4000_0000, 10, 0),
            if_equal(libc::SYS_io_uring_setup as u32, 9, 0),
            if_equal(libc::SYS_socket as u32, 0, 2),
            load(first_argument),
            if_equal(libc::AF_UNIX as u32, 6, 5),
            // A connected pair is harmless, unless it is of datagrams, which can be sent anywhere.
            if_equal(libc::SYS_socketpair as u32, 0, 4),
            load(second_argument),
            step(BPF_ALU | BPF_AND | BPF_K, 0xf, 0, 0),
            if_equal(libc::SOCK_STREAM as u32, 1, 0),
            if_equal(libc::SOCK_SEQPACKET as u32, 0, 1),
            answer(libc::SECCOMP_RET_ALLOW),
            answer(libc::SECCOMP_RET_ERRNO | libc::EACCES as u32),
        ]))
    }

    pub fn install(&self) -> io::Result<()> {
        let program = libc::sock_fprog { len: self.0.len() as u16, filter: self.0.as_ptr().cast_mut() };
        // SAFETY: `program` describes our instructions, which the kernel copies.
        let result =
            unsafe { libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER as usize, &raw const program) };
        if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
    }
}
