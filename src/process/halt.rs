//! The request to stop a run, by a signal or by the engine.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering::SeqCst};

static SIGNAL: AtomicI32 = AtomicI32::new(0);

#[derive(Debug, Clone, Default)]
pub struct Halt(Arc<AtomicBool>);

#[derive(Debug, thiserror::Error)]
#[error("interrupted")]
pub struct Halted;

impl Halt {
    /// From now on SIGINT, SIGTERM and SIGHUP set every halt instead of ending paraph, so that the run is sealed.
    pub fn on_signals() -> Self {
        extern "C" fn note(signal: libc::c_int) {
            // A file-size limit is to show as a failed write, which has a file name.
            if signal != libc::SIGXFSZ {
                SIGNAL.store(signal, SeqCst);
            }
        }
        for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGXFSZ] {
            // SAFETY: the handler only stores to an atomic. Under `nohup`, SIGHUP stays ignored.
            unsafe {
                if libc::signal(signal, note as *const () as libc::sighandler_t) == libc::SIG_IGN
                    && signal == libc::SIGHUP
                {
                    libc::signal(signal, libc::SIG_IGN);
                }
            }
        }
        Self::default()
    }

    pub fn signal() -> Option<&'static str> {
        match SIGNAL.load(SeqCst) {
            0 => None,
            libc::SIGINT => Some("SIGINT"),
            libc::SIGHUP => Some("SIGHUP"),
            _ => Some("SIGTERM"),
        }
    }

    pub fn set(&self) {
        self.0.store(true, SeqCst);
    }

    pub fn is_set(&self) -> bool {
        self.0.load(SeqCst) || Self::signal().is_some()
    }

    pub fn check(&self) -> Result<(), Halted> {
        if self.is_set() { Err(Halted) } else { Ok(()) }
    }
}
