//! The turns of agents' calls that are still under way. Each call has a file in the evidence directory until it ends.
//!
//! The first line of a file is the call's heading, and each further line is a turn. These files are never sealed.

use std::path::Path;
use std::{fs, io};

use tempfile::NamedTempFile;

use super::PARTIAL;
use crate::event::{CallHeading, Turn};

const PREFIX: &str = "turns-";

pub fn create(evidence: &Path) -> io::Result<NamedTempFile> {
    tempfile::Builder::new().prefix(PREFIX).suffix(&format!(".{PARTIAL}")).tempfile_in(evidence)
}

/// Reads the turns so far of every call that is under way, or that was when its run was killed.
pub fn read_all(evidence: &Path) -> Vec<(CallHeading, Vec<Turn>)> {
    let read = |file: fs::DirEntry| {
        let is_ours = file.file_name().to_string_lossy().starts_with(PREFIX) && file.file_type().ok()?.is_file();
        let bytes = is_ours.then(|| fs::read(file.path()))?.ok()?;
        let (heading, turns) = bytes.split_at(memchr::memchr(b'\n', &bytes)?);
        Some((serde_json::from_slice(heading).ok()?, Turn::read_lines(turns)))
    };
    fs::read_dir(evidence).into_iter().flatten().flatten().filter_map(read).collect()
}
