//! The request to stop a run, by a signal or by the engine.
//!
//! A first signal ends the children gently and lets the run seal itself. A second one kills them at once, and gives
//! the process a few more seconds before it exits, sealed or not.

use std::ffi::c_int;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};
use std::{io, thread};

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGXFSZ};
use signal_hook::iterator::Signals;
use signal_hook::{flag, low_level};

use super::printer::{self, Target};
use crate::base::help_line;

/// Signals this close to the first are the same request. Ctrl-C and `timeout` reach a whole process group, and a
/// parent in that group may pass its own copy on.
const SAME_REQUEST: Duration = Duration::from_millis(250);
/// The process may go on for this long after a second signal. Sealing takes far less, unless something is stuck.
const TIME_TO_SEAL: Duration = Duration::from_secs(3);

/// The number of the latest signal, or 0.
static SIGNAL: LazyLock<Arc<AtomicUsize>> = LazyLock::new(Arc::default);
/// This flag is set once a second signal has come.
static SECOND_SIGNAL: AtomicBool = AtomicBool::new(false);
/// This flag is set once the engine has set any halt, as it does when `run_seconds` have passed.
static ANY_SET: AtomicBool = AtomicBool::new(false);

/// A flag that tells a run to stop. Its clones share it, and a signal sets every one.
#[derive(Debug, Clone, Default)]
pub struct Halt(Arc<AtomicBool>);

/// The error of work that ended early because its [`Halt`] was set.
#[derive(Debug, thiserror::Error)]
#[error("interrupted")]
pub struct Halted;

impl Halted {
    /// The exit code of a command that was interrupted.
    pub const EXIT_CODE: u8 = 1;
}

impl Halt {
    /// Makes SIGINT, SIGTERM and SIGHUP set every halt instead of ending paraph, so that the run is sealed.
    pub fn on_signals() -> Self {
        if let Err(error) = listen() {
            let warning = format!("warning: cannot listen for signals, so one may leave the run unsealed: {error}\n");
            printer::print(Target::Stderr, warning.as_bytes());
        }
        Self::default()
    }

    /// Returns the name of the signal that asked paraph to stop, if one has.
    pub fn signal() -> Option<&'static str> {
        match SIGNAL.load(SeqCst) {
            0 => None,
            number => low_level::signal_name(number as c_int),
        }
    }

    /// Tells whether a second signal has come, after which children get no grace period.
    pub(super) fn is_urgent() -> bool {
        SECOND_SIGNAL.load(SeqCst)
    }

    /// Tells whether anything in this process was told to stop, by a signal or by the engine.
    pub(super) fn any_is_set() -> bool {
        ANY_SET.load(SeqCst) || Self::signal().is_some()
    }

    /// Tells everything that shares this halt to stop.
    pub fn set(&self) {
        self.0.store(true, SeqCst);
        ANY_SET.store(true, SeqCst);
    }

    pub fn is_set(&self) -> bool {
        self.0.load(SeqCst) || Self::signal().is_some()
    }

    /// Fails if this halt is set, so that `?` ends the work.
    pub fn check(&self) -> Result<(), Halted> {
        if self.is_set() { Err(Halted) } else { Ok(()) }
    }
}

/// Installs the signal handlers, and starts the thread that waits for a second signal.
fn listen() -> io::Result<()> {
    // With a handler, a limit on file size fails the write, whose error names the file. Without one, it kills paraph.
    flag::register(SIGXFSZ, Arc::default())?;

    let mut stopping = vec![SIGINT, SIGTERM];
    // Under `nohup`, SIGHUP stays ignored.
    if !is_ignored(SIGHUP) {
        stopping.push(SIGHUP);
    }
    for &signal in &stopping {
        // The handler itself notes the signal, so a child that the same signal killed is not taken to have failed.
        flag::register_usize(signal, Arc::clone(&SIGNAL), signal as usize)?;
    }
    let signals = Signals::new(stopping)?;
    thread::Builder::new().spawn(|| exit_after_second_signal(signals))?;
    Ok(())
}

/// Waits for a second signal, makes the halt urgent, and ends the process if it has not ended by itself in time.
fn exit_after_second_signal(mut signals: Signals) {
    let mut first = None;
    for _ in signals.forever() {
        if first.get_or_insert_with(Instant::now).elapsed() < SAME_REQUEST {
            continue;
        }
        SECOND_SIGNAL.store(true, SeqCst);
        let notice = format!(
            "\nstopping at once\n{}\n",
            help_line("if the run is left unsealed, `paraph seal` signs what was recorded")
        );
        printer::print(Target::Stderr, notice.as_bytes());
        thread::sleep(TIME_TO_SEAL);
        low_level::exit(Halted::EXIT_CODE.into());
    }
}

/// Tells whether the process was started with this signal ignored.
///
/// This asks libc, because neither signal-hook nor the safe part of rustix can read a signal's action.
fn is_ignored(signal: c_int) -> bool {
    // SAFETY: zeros are a valid `sigaction`, and with no new action the call only writes to `current`.
    unsafe {
        let mut current: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &raw mut current) == 0 && current.sa_sigaction == libc::SIG_IGN
    }
}
