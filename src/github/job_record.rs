//! Keeps a job's own directory, with its evidence and a note of what `post` must finish if the job is cut short.

use std::cell::RefCell;
use std::fs::{self, File};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use signal_hook::consts::SIGTERM;
use signal_hook::low_level::raise;

use super::comment::Comment;
use super::verdict::CheckVerdict;
use super::{inputs, runner};
use crate::base::random_hex;
use crate::event::CommitId;
use crate::evidence::{self, KeyOrigin, Signer};
use crate::process::{Halt, variable};

/// How the name of every job's directory starts.
pub const DIRECTORY_PREFIX: &str = "paraph-job-";
/// The name of the saved state from which `post` learns the directory.
const STATE: &str = "ledger";
const NOTES: &str = "unfinished.json";
const KEY: &str = "one-time-key.pem";
const LOCK: &str = "lock";
/// `post` makes this file to stop the job's paraph. Unlike a signal to a process id, it cannot reach anything else.
const STOP: &str = "stop";
/// How long the job's paraph then has to seal and upload, before it exits and leaves the rest to `post`.
const TIME_TO_FINISH: Duration = Duration::from_secs(80);
/// How long `post` waits for the job's lock.
const LOCK_TIMEOUT: Duration = Duration::from_secs(90);
const POLL_INTERVAL: Duration = Duration::from_millis(100);

pub struct JobRecord {
    pub directory: PathBuf,
    unfinished: RefCell<Unfinished>,
    /// The lock is held for as long as this process lives.
    _lock: File,
}

/// What a job has begun on GitHub and not yet finished.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Unfinished {
    /// The name of the artifact that is yet to be uploaded.
    pub upload: Option<String>,
    /// The run is yet to be added to the ledger.
    pub record: bool,
    pub checks: Vec<OpenCheck>,
    /// The reply that still says that the work goes on.
    pub comment: Option<Comment>,
}

/// A check that is not completed. It is noted before it is created, and forgotten once it is completed.
#[derive(Clone, Serialize, Deserialize)]
pub struct OpenCheck {
    pub commit: CommitId,
    pub name: String,
    /// GitHub's id of the check, once a reply has named it.
    pub id: Option<u64>,
    /// What the check is to say, once that is known.
    pub verdict: Option<CheckVerdict>,
}

impl JobRecord {
    pub fn create(temp: &Path) -> Result<Self> {
        let directory = temp.join(format!("{DIRECTORY_PREFIX}{}", random_hex(8)?));
        let cannot_create = || format!("cannot create {}", directory.display());
        fs::DirBuilder::new().recursive(true).mode(0o700).create(&directory).with_context(cannot_create)?;
        let lock = File::create(directory.join(LOCK)).with_context(cannot_create)?;
        let _ = lock.lock();
        let stop = directory.join(STOP);
        std::thread::Builder::new().spawn(move || stop_once_asked(&stop))?;
        runner::save_state(STATE, &directory.display().to_string());
        Ok(Self { directory, unfinished: RefCell::default(), _lock: lock })
    }

    /// Opens the record of the job that `post` follows. There is none if the job ended before it made one.
    ///
    /// If the job's paraph is still running, this stops it first. The runner kills only the shim, and in a container
    /// not even that: its signals end with the `docker exec` client.
    pub fn reopen() -> Option<Self> {
        let directory = PathBuf::from(variable(&format!("STATE_{STATE}"))?);
        let lock = File::open(directory.join(LOCK)).ok()?;
        let is_running = || matches!(lock.try_lock(), Err(fs::TryLockError::WouldBlock));
        if is_running() {
            runner::say("stopping", "the run, which has outlived its step");
            if let Err(error) = File::create(directory.join(STOP)) {
                runner::warn(&format!("cannot stop the run: {error}"));
            }
        }
        let deadline = Instant::now() + LOCK_TIMEOUT;
        while is_running() && Instant::now() < deadline {
            std::thread::sleep(POLL_INTERVAL);
        }
        let unfinished = fs::read(directory.join(NOTES)).ok().and_then(|notes| serde_json::from_slice(&notes).ok());
        Some(Self { directory, unfinished: RefCell::new(unfinished.unwrap_or_default()), _lock: lock })
    }

    pub fn evidence(&self) -> PathBuf {
        self.directory.join("evidence")
    }

    /// Gives a name that no other job has.
    pub fn name(&self) -> String {
        self.directory.file_name().unwrap_or_default().display().to_string()
    }

    pub fn unfinished(&self) -> Unfinished {
        self.unfinished.borrow().clone()
    }

    /// Changes and saves the note of what is unfinished. Failing to save it costs only what `post` would have done, so
    /// the job goes on.
    pub fn update(&self, change: impl FnOnce(&mut Unfinished)) {
        let unfinished = &mut *self.unfinished.borrow_mut();
        change(unfinished);
        let _ = evidence::write_file(&self.directory.join(NOTES), &serde_json::to_vec(unfinished).unwrap_or_default());
    }

    /// Gives the workflow's key, or else a one-time key, which is kept here until the run is sealed.
    pub fn signer(&self) -> Result<Signer> {
        let path = self.directory.join(KEY);
        let signer = match inputs::signer()? {
            Some(signer) => signer,
            None if path.exists() => Signer::read(&path, KeyOrigin::OneTime)?,
            None => {
                let signer = Signer::generate(KeyOrigin::OneTime)?;
                signer.save(&path)?;
                signer
            }
        };
        Ok(inputs::with_audit_key(signer))
    }

    pub fn remove_one_time_key(&self) {
        let _ = fs::remove_file(self.directory.join(KEY));
    }
}

/// Waits until `post` has made the file `stop`, and then ends this process as the runner's signals would have.
fn stop_once_asked(stop: &Path) {
    while !stop.exists() {
        std::thread::sleep(POLL_INTERVAL);
    }
    // After a signal that did arrive, another would cut the upload short.
    if Halt::signal().is_none() {
        let _ = raise(SIGTERM);
    }
    std::thread::sleep(TIME_TO_FINISH);
    let _ = raise(SIGTERM);
}
