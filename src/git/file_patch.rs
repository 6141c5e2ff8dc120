//! Splits a git patch into the part for each file, and can write such a part as git's binary delta.

use std::io::Write;
use std::ops::Range;

use anyhow::Result;
use flate2::Compression;
use flate2::write::ZlibEncoder;
use memchr::memmem;

use crate::event::FileId;

const BASE85: &[u8; 85] = b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~";
/// The character at the start of a line of base85 gives the number of bytes in it, from 1.
const LINE_LENGTHS: &[u8; 52] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
const LONGEST_LITERAL: usize = 0x7f;
const LONGEST_COPY: usize = 0xffff;

/// The part of a patch that concerns one file. The patch must come from `Store::patch`, whose `index` lines name whole
/// blob ids.
pub struct FilePatch<'a>(&'a [u8]);

/// A stretch of a file's new content.
pub enum DeltaPiece<'a> {
    Literal(&'a [u8]),
    /// The stretch equals these bytes of the old content.
    Copied(Range<usize>),
}

impl<'a> FilePatch<'a> {
    /// Splits a patch by file. No line of a file can be taken for the start of a part, since git puts a mark in front
    /// of each.
    pub fn split(patch: &'a [u8]) -> Vec<Self> {
        let mut parts = Vec::new();
        let mut start = 0;
        for line_break in memmem::find_iter(patch, "\ndiff --git ") {
            parts.push(Self(&patch[start..=line_break]));
            start = line_break + 1;
        }
        parts.push(Self(&patch[start..]));
        parts
    }

    pub fn bytes(&self) -> &'a [u8] {
        self.0
    }

    pub fn is_binary(&self) -> bool {
        self.0[self.header().len()..].starts_with(b"GIT binary patch\n")
    }

    /// Gives the lines up to and including the `index` line. A change of mode alone has none, and is all header.
    pub fn header(&self) -> &'a [u8] {
        let mut length = 0;
        for line in self.0.split_inclusive(|byte| *byte == b'\n') {
            length += line.len();
            if line.starts_with(b"index ") {
                break;
            }
        }
        &self.0[..length]
    }

    /// Gives the file's content before the change, unless the file is added.
    pub fn old_blob(&self) -> Option<FileId> {
        blob_id(self.blob_range()?.split_once("..")?.0)
    }

    /// Gives the file's content after the change, unless the file is deleted.
    pub fn new_blob(&self) -> Option<FileId> {
        blob_id(self.blob_range()?.split_once("..")?.1)
    }

    /// Gives the `old..new` of the `index` line.
    fn blob_range(&self) -> Option<String> {
        let header = String::from_utf8_lossy(self.header());
        let range = header.lines().last()?.strip_prefix("index ")?.split(' ').next()?;
        Some(range.to_owned())
    }

    /// Writes this part as a binary patch that makes the new content from `pieces`. It cannot be applied in reverse.
    pub fn as_delta(&self, old_length: usize, pieces: &[DeltaPiece]) -> Result<Vec<u8>> {
        let copies = pieces.iter().any(|piece| matches!(piece, DeltaPiece::Copied(_)));
        let (kind, data) = if copies { ("delta", delta(old_length, pieces)) } else { ("literal", literals(pieces)) };
        let mut deflater = ZlibEncoder::new(Vec::new(), Compression::default());
        deflater.write_all(&data)?;

        let mut part = self.header().to_vec();
        writeln!(part, "GIT binary patch\n{kind} {}", data.len())?;
        for line in deflater.finish()?.chunks(LINE_LENGTHS.len()) {
            part.push(LINE_LENGTHS[line.len() - 1]);
            part.extend(line.chunks(4).flat_map(base85));
            part.push(b'\n');
        }
        part.push(b'\n');
        Ok(part)
    }
}

/// Reads one id of an `index` line, in which zeros stand for no file.
fn blob_id(text: &str) -> Option<FileId> {
    if text.chars().all(|digit| digit == '0') { None } else { Some(FileId::from(text.to_owned())) }
}

fn literals(pieces: &[DeltaPiece]) -> Vec<u8> {
    let mut bytes = Vec::new();
    for piece in pieces {
        if let DeltaPiece::Literal(literal) = piece {
            bytes.extend_from_slice(literal);
        }
    }
    bytes
}

/// Encodes the pieces in the delta format of git's pack files.
fn delta(old_length: usize, pieces: &[DeltaPiece]) -> Vec<u8> {
    let mut instructions = Vec::new();
    let mut new_length = 0;
    for piece in pieces {
        match piece {
            DeltaPiece::Literal(literal) => {
                new_length += literal.len();
                for chunk in literal.chunks(LONGEST_LITERAL) {
                    instructions.push(chunk.len() as u8);
                    instructions.extend_from_slice(chunk);
                }
            }
            DeltaPiece::Copied(range) => {
                new_length += range.len();
                for start in range.clone().step_by(LONGEST_COPY) {
                    // These bits announce a copy with four bytes of offset and two of length.
                    instructions.push(0b1011_1111);
                    instructions.extend((start as u32).to_le_bytes());
                    instructions.extend(((range.end - start).min(LONGEST_COPY) as u16).to_le_bytes());
                }
            }
        }
    }
    [varint(old_length), varint(new_length), instructions].concat()
}

/// Writes a number seven bits at a time, lowest first. The top bit of a byte says that another follows.
fn varint(mut number: usize) -> Vec<u8> {
    let mut bytes = Vec::new();
    while number > 0x7f {
        bytes.push(0x80 | (number & 0x7f) as u8);
        number >>= 7;
    }
    bytes.push(number as u8);
    bytes
}

/// Encodes up to four bytes, padded with zeros, as five characters.
fn base85(group: &[u8]) -> [u8; 5] {
    let mut padded = [0; 4];
    padded[..group.len()].copy_from_slice(group);
    let number = u32::from_be_bytes(padded);
    [4, 3, 2, 1, 0].map(|place| BASE85[(number / 85u32.pow(place) % 85) as usize])
}
