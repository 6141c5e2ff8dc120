//! Reads the text files that flags name, in the encodings in which Windows saves them.

use std::path::Path;
use std::{fs, io};

pub fn read_text(file: &Path) -> io::Result<String> {
    fs::read(file).map(|bytes| decode(&bytes))
}

/// Decodes UTF-8, or the UTF-16 that `>` writes in Windows PowerShell. A byte order mark says which, and is dropped.
pub fn decode(bytes: &[u8]) -> String {
    encoding_rs::UTF_8.decode(bytes).0.into_owned()
}
