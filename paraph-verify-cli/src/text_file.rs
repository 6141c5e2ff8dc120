//! Reads the text files that flags name, in the encodings in which Windows saves them.

use std::path::Path;
use std::{fs, io};

pub fn read_text(file: &Path) -> io::Result<String> {
    fs::read(file).map(|bytes| decode(&bytes))
}

/// Decodes UTF-8, or the UTF-16 that `>` writes in Windows PowerShell. A byte order mark says which, and is dropped.
pub fn decode(bytes: &[u8]) -> String {
    match bytes {
        [0xff, 0xfe, rest @ ..] => decode_utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => decode_utf16(rest, u16::from_be_bytes),
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => String::from_utf8_lossy(rest).into_owned(),
    }
}

fn decode_utf16(bytes: &[u8], unit_of: fn([u8; 2]) -> u16) -> String {
    let (pairs, _odd_byte) = bytes.as_chunks();
    String::from_utf16_lossy(&pairs.iter().copied().map(unit_of).collect::<Vec<_>>())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_byte_order_mark_chooses_the_encoding() {
        for bytes in [&b"k\xc3\xa9"[..], b"\xef\xbb\xbfk\xc3\xa9", b"\xff\xfek\0\xe9\0", b"\xfe\xff\0k\0\xe9\0"] {
            assert_eq!(decode(bytes), "ké");
        }
    }
}
