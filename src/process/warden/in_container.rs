//! Starts a warden as the first process of a container, and connects it to paraph.
//!
//! Such a warden serves one command. It exits when its socket closes, and the engine then removes the container.

use std::io::{self, ErrorKind, Read, Seek};
use std::os::unix::net::{UnixListener, UnixStream};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use super::WARDEN_ARGUMENT;
use crate::process::Command;
use crate::process::sandbox::mount_option;

/// The second argument that makes a warden connect to [`SOCKET`].
pub(super) const ARGUMENT: &str = "container";
/// The place of paraph's socket in the container.
const SOCKET: &str = "/.paraph/socket";
const START_TIMEOUT: Duration = Duration::from_secs(300);
const PAUSE: Duration = Duration::from_millis(5);

/// How to start the container of one command.
#[derive(Debug, Clone)]
pub struct ContainerStart {
    /// The engine's `run`, with its options.
    pub run: Command,
    pub image: String,
    /// The command line that runs paraph's executable in the container.
    pub program: Vec<String>,
}

impl ContainerStart {
    /// Returns the socket to the warden, and the engine's process, which lasts as long as the container.
    ///
    /// No warden watches the engine. When paraph is killed, the engine must live on to remove the container.
    pub(super) fn spawn(&self) -> io::Result<(UnixStream, Child)> {
        let ([engine, options @ ..], [entry, arguments @ ..]) = (self.run.argv.as_slice(), self.program.as_slice())
        else {
            return Err(ErrorKind::InvalidInput.into());
        };
        let directory = tempfile::Builder::new().prefix("paraph").tempdir()?;
        let path = directory.path().join("s");
        let cannot_listen = |error| format!("cannot listen on {}: {error}; set TMPDIR to a short path", path.display());
        let listener = UnixListener::bind(&path).map_err(|error| io::Error::other(cannot_listen(error)))?;
        listener.set_nonblocking(true)?;

        let mut complaints = tempfile::tempfile()?;
        let mut run = std::process::Command::new(engine);
        run.args(options).arg(mount_option(&path, Path::new(SOCKET), true)).arg(format!("--entrypoint={entry}"));
        run.arg(&self.image).args(arguments).args([WARDEN_ARGUMENT, ARGUMENT]);
        run.env_clear().envs(&self.run.env).current_dir(&self.run.directory).process_group(0);
        let mut process = run.stdin(Stdio::null()).stdout(Stdio::null()).stderr(complaints.try_clone()?).spawn()?;

        // An engine that is ended half-way leaves a container behind, so not even an interrupted run stops waiting.
        let deadline = Instant::now() + START_TIMEOUT;
        while process.try_wait()?.is_none() && Instant::now() < deadline {
            if let Ok((socket, _)) = listener.accept() {
                socket.set_nonblocking(false)?;
                return Ok((socket, process));
            }
            std::thread::sleep(PAUSE);
        }
        process.kill()?;
        process.wait()?;
        let mut said = Vec::new();
        complaints.rewind()?;
        complaints.read_to_end(&mut said)?;
        Err(io::Error::other(format!("the container did not start: {}", String::from_utf8_lossy(&said).trim())))
    }
}

/// Connects a warden in a container to paraph, which takes no second connection.
pub(super) fn connect() -> io::Result<UnixStream> {
    // The child has the same user, and could otherwise take over this process's socket.
    #[cfg(target_os = "linux")]
    rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::NotDumpable)?;
    UnixStream::connect(SOCKET)
}
