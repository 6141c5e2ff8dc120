//! Stores what a node hands on, and lays it out for the nodes that follow.
//!
//! The evidence gets a masked copy. The next node gets the original bytes, names and modes, less only the values of
//! secrets that it has not been granted.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsString;
use std::fs;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, ensure};
use parking_lot::Mutex;
use walkdir::WalkDir;

use super::assignment::Assignment;
use crate::event::{Failure, FileDetails, Note, Reason, Work};
use crate::evidence::Blobs;
use crate::plan::{Digest, NodeId};
use crate::workspace::Tools;

const MOST_FILES: usize = 10_000;
const MOST_BYTES: u64 = 256 << 20;
const USUAL_MODE: u32 = 0o644;
/// The name under which a node finds the standard output, or the final message, of a dependency.
const OUTPUT_FILE: &str = "output.txt";

pub struct Outputs<'a> {
    tools: Tools<'a>,
    blobs: &'a Blobs,
    /// Whatever masking has altered, as it was before. It lasts only as long as the run.
    originals: Mutex<HashMap<OutputId, UnmaskedOutput>>,
}

/// Names the output of a piece of work, or one of its files.
#[derive(PartialEq, Eq, Hash)]
struct OutputId {
    node: NodeId,
    attempt: u32,
    candidate: u32,
    /// A file's name as the evidence has it.
    file: Option<String>,
}

#[derive(Clone)]
struct UnmaskedOutput {
    name: PathBuf,
    /// A file in the run's scratch directory, which no child can read.
    content: PathBuf,
}

/// The part of a [`Work`] that describes its outputs.
pub struct StoredOutputs {
    pub output: Digest,
    pub files: BTreeMap<String, Digest>,
    pub file_details: BTreeMap<String, FileDetails>,
    pub masked: bool,
    /// Why the files could not all be stored.
    pub refusal: Option<Failure>,
}

impl<'a> Outputs<'a> {
    pub fn new(tools: Tools<'a>, blobs: &'a Blobs) -> Self {
        Self { tools, blobs, originals: Mutex::default() }
    }

    /// Stores a candidate's output, and the files that it wrote under `$PARAPH_OUT`.
    pub fn store(&self, assignment: &Assignment, output: &[u8]) -> Result<StoredOutputs> {
        let (output, masked) = self.store_one(assignment, None, Path::new(OUTPUT_FILE), output)?;
        let mut stored =
            StoredOutputs { output, masked, files: BTreeMap::new(), file_details: BTreeMap::new(), refusal: None };
        let out = &assignment.exchange.out;
        let mut total_bytes = 0;
        // No link is followed, since it could lead to a file that its maker may not read.
        for entry in WalkDir::new(out).follow_root_links(false).min_depth(1).sort_by_file_name() {
            let path = match &entry {
                Ok(entry) if entry.file_type().is_dir() => continue,
                Ok(entry) => entry.path(),
                Err(error) => error.path().unwrap_or(out),
            };
            let name = path.strip_prefix(out).unwrap_or(path);
            let shown = self.name_in_evidence(name, &stored.files);
            let Some(metadata) = path.symlink_metadata().ok().filter(|found| entry.is_ok() && found.is_file()) else {
                self.warn(format!("$PARAPH_OUT/{shown} is not an ordinary file, and is left out"))?;
                continue;
            };
            total_bytes += metadata.len();
            if total_bytes > MOST_BYTES || stored.files.len() == MOST_FILES {
                let message = format!("$PARAPH_OUT holds more than {MOST_FILES} files or {} MiB", MOST_BYTES >> 20);
                stored.refusal = Some(Failure::new(Reason::CouldNotRun, message));
                break;
            }
            let Ok(bytes) = fs::read(path) else {
                self.warn(format!("$PARAPH_OUT/{shown} cannot be read, and is left out"))?;
                continue;
            };

            let (digest, masked) = self.store_one(assignment, Some(&shown), name, &bytes)?;
            let raw_name = name.as_os_str().as_bytes();
            let needs_raw_name = name.to_str().is_none() && !self.tools.launcher.secrets.occur_in(raw_name);
            let details = FileDetails {
                mode: Some(metadata.permissions().mode() & 0o777).filter(|mode| *mode != USUAL_MODE),
                name_hex: needs_raw_name.then(|| hex::encode(raw_name)),
            };
            if details != FileDetails::default() {
                stored.file_details.insert(shown.clone(), details);
            }
            stored.masked |= masked;
            stored.files.insert(shown, digest);
        }
        Ok(stored)
    }

    /// Stores a masked copy, keeps the original if masking alters its name or its bytes, and tells whether it did.
    fn store_one(
        &self,
        assignment: &Assignment,
        file: Option<&str>,
        name: &Path,
        bytes: &[u8],
    ) -> Result<(Digest, bool)> {
        let secrets = &self.tools.launcher.secrets;
        let is_masked = secrets.occur_in(bytes) || secrets.occur_in(name.as_os_str().as_bytes());
        if is_masked {
            let content = self.tools.store.new_directory()?.join("original");
            fs::write(&content, bytes)?;
            let id = OutputId {
                node: assignment.node.id.clone(),
                attempt: assignment.attempt.attempt,
                candidate: assignment.candidate,
                file: file.map(str::to_owned),
            };
            self.originals.lock().insert(id, UnmaskedOutput { name: name.to_owned(), content });
        }
        Ok((self.tools.recorder.keep(bytes)?, is_masked))
    }

    /// Makes a name masked text, and different from every name that is `taken`.
    fn name_in_evidence(&self, name: &Path, taken: &BTreeMap<String, Digest>) -> String {
        let masked = self.tools.launcher.secrets.mask(name.as_os_str().as_bytes());
        let mut shown = String::from_utf8_lossy(&masked).into_owned();
        while taken.contains_key(&shown) {
            shown.push('_');
        }
        shown
    }

    /// Writes a dependency's outputs into `directory` for the node `reader`, and returns the text of its output.
    pub fn hand_on(&self, work: Option<&Work>, directory: &Path, reader: &str, granted: &[String]) -> Result<Vec<u8>> {
        let secrets = &self.tools.launcher.secrets;
        fs::create_dir(directory)?;
        let mut text = Vec::new();
        if let Some(work) = work {
            for (shown, digest) in &work.files {
                let details = work.file_details.get(shown).cloned().unwrap_or_default();
                let (name, bytes) = match (self.original(work, Some(shown)), details.name_hex) {
                    (Some(original), _) => (original.name.into_os_string().into_vec(), fs::read(original.content)?),
                    (None, Some(name)) => (hex::decode(name)?, self.blobs.get(digest)?),
                    (None, None) => (shown.clone().into_bytes(), self.blobs.get(digest)?),
                };
                if secrets.mask_values(&bytes, granted) != bytes {
                    let node = &work.node;
                    self.warn(format!("the file {shown} of `{node}` holds a secret, which is masked for `{reader}`"))?;
                }
                let name = PathBuf::from(OsString::from_vec(secrets.mask_values(&name, granted).into_owned()));
                let mode = details.mode.unwrap_or(USUAL_MODE);
                write_file(directory, &name, &secrets.mask_values(&bytes, granted), mode)
                    .with_context(|| format!("cannot hand on the file {shown} of `{}`", work.node))?;
            }
            let output = match self.original(work, None) {
                Some(original) => fs::read(original.content)?,
                None => self.blobs.get(&work.output)?,
            };
            text = secrets.mask_values(&output, granted).into_owned();
        }
        // A file that the node itself gave this name wins over its standard output.
        if directory.join(OUTPUT_FILE).symlink_metadata().is_err() {
            fs::write(directory.join(OUTPUT_FILE), &text)?;
        }
        Ok(text)
    }

    fn original(&self, work: &Work, file: Option<&str>) -> Option<UnmaskedOutput> {
        let (node, file) = (work.node.clone(), file.map(str::to_owned));
        self.originals.lock().get(&OutputId { node, attempt: work.attempt, candidate: work.candidate, file }).cloned()
    }

    fn warn(&self, message: String) -> Result<()> {
        Ok(self.tools.recorder.record(Note::Warning { message })?)
    }
}

/// The name and the mode may come from another run's evidence, so neither is trusted.
fn write_file(directory: &Path, name: &Path, bytes: &[u8], mode: u32) -> Result<()> {
    ensure!(name.components().all(|part| matches!(part, Component::Normal(_))), "its name leads out of its directory");
    let path = directory.join(name);
    fs::create_dir_all(path.parent().unwrap_or(directory))?;
    fs::write(&path, bytes)?;
    Ok(fs::set_permissions(&path, fs::Permissions::from_mode(mode & 0o777))?)
}
