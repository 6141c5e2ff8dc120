//! A job's own directory: its evidence, and a note of what `post` must finish if the job is cut short.

use std::cell::RefCell;
use std::fs::{self, File};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::verdict::CheckVerdict;
use super::{inputs, runner};
use crate::event::CommitId;
use crate::evidence::{self, KeyOrigin, Signer};
use crate::process::variable;

const STATE: &str = "ledger";
const NOTES: &str = "unfinished.json";
const KEY: &str = "one-time-key.pem";
const LOCK: &str = "lock";
/// The runner kills only the shim, so the paraph that it started may still be sealing and uploading.
const PATIENCE: Duration = Duration::from_secs(90);

pub struct JobRecord {
    pub directory: PathBuf,
    unfinished: RefCell<Unfinished>,
    /// Held for as long as this process lives.
    _lock: File,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Unfinished {
    /// The name of the artifact that is yet to be uploaded.
    pub upload: Option<String>,
    pub checks: Vec<OpenCheck>,
}

/// It is noted before it is created, and forgotten once it is completed.
#[derive(Clone, Serialize, Deserialize)]
pub struct OpenCheck {
    pub commit: CommitId,
    pub name: String,
    pub id: Option<u64>,
    pub verdict: Option<CheckVerdict>,
}

impl JobRecord {
    pub fn create(temp: &Path) -> Result<Self> {
        let directory = temp.join(format!("paraph-job-{}", evidence::random_hex(8)?));
        let lock = fs::DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&directory)
            .and_then(|()| File::create(directory.join(LOCK)));
        let lock = lock.with_context(|| format!("cannot create {}", directory.display()))?;
        let _ = lock.lock();
        runner::save_state(STATE, &directory.display().to_string());
        Ok(Self { directory, unfinished: RefCell::default(), _lock: lock })
    }

    /// `None` if the job never came as far as making one.
    pub fn reopen() -> Option<Self> {
        let directory = PathBuf::from(variable(&format!("STATE_{STATE}"))?);
        let (lock, deadline) = (File::open(directory.join(LOCK)).ok()?, Instant::now() + PATIENCE);
        while matches!(lock.try_lock(), Err(fs::TryLockError::WouldBlock)) && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(100));
        }
        let unfinished = fs::read(directory.join(NOTES)).ok().and_then(|notes| serde_json::from_slice(&notes).ok());
        Some(Self { directory, unfinished: RefCell::new(unfinished.unwrap_or_default()), _lock: lock })
    }

    pub fn evidence(&self) -> PathBuf {
        self.directory.join("evidence")
    }

    /// No other job has the same.
    pub fn name(&self) -> String {
        self.directory.file_name().unwrap_or_default().display().to_string()
    }

    pub fn unfinished(&self) -> Unfinished {
        self.unfinished.borrow().clone()
    }

    /// A note that cannot be written costs only what `post` would have done, so the job goes on.
    pub fn note(&self, change: impl FnOnce(&mut Unfinished)) {
        let unfinished = &mut *self.unfinished.borrow_mut();
        change(unfinished);
        let _ = evidence::write_file(&self.directory.join(NOTES), &serde_json::to_vec(unfinished).unwrap_or_default());
    }

    /// The workflow's key, or else a one-time key, which is kept here until the run is sealed.
    pub fn signer(&self) -> Result<Signer> {
        let path = self.directory.join(KEY);
        let signer = match inputs::signer()? {
            Some(signer) => signer,
            None if path.exists() => Signer::read(&path, KeyOrigin::OneTime)?,
            None => Signer::generate(KeyOrigin::OneTime).and_then(|signer| signer.save(&path).map(|()| signer))?,
        };
        Ok(inputs::with_audit_key(signer))
    }

    pub fn forget_key(&self) {
        let _ = fs::remove_file(self.directory.join(KEY));
    }
}
