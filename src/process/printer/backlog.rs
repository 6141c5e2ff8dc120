//! The output that waits for its reader, oldest first. It is held in memory up to a bound, and in a file beyond that.

use std::collections::VecDeque;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use super::Target;

/// Once this much waits in memory, further output goes to the file.
const MOST_IN_MEMORY: usize = 4 << 20;
/// In the file, each piece follows a byte for its target and eight for its length.
const HEADER: usize = 9;

#[derive(Debug, PartialEq, Eq)]
pub struct Piece {
    pub target: Target,
    pub bytes: Vec<u8>,
}

pub struct Backlog {
    memory: VecDeque<Piece>,
    bytes_in_memory: usize,
    /// Everything in it is newer than everything in memory.
    overflow: Option<Overflow>,
    /// Why some output could not be kept, until the reader has been told.
    loss: Option<io::Error>,
}

/// A temporary file with no name, which is written at its end and read from its start.
struct Overflow {
    file: File,
    read: u64,
    written: u64,
}

impl Backlog {
    pub const fn new() -> Self {
        Self { memory: VecDeque::new(), bytes_in_memory: 0, overflow: None, loss: None }
    }

    pub fn is_empty(&self) -> bool {
        self.memory.is_empty() && self.overflow.is_none() && self.loss.is_none()
    }

    pub fn push(&mut self, target: Target, bytes: &[u8]) {
        if self.overflow.is_none() && self.bytes_in_memory < MOST_IN_MEMORY {
            self.bytes_in_memory += bytes.len();
            self.memory.push_back(Piece { target, bytes: bytes.to_vec() });
        } else if let Err(error) = self.push_to_file(target, bytes) {
            self.loss = Some(error);
        }
    }

    pub fn pop(&mut self) -> Option<Piece> {
        if let Some(piece) = self.memory.pop_front() {
            self.bytes_in_memory -= piece.bytes.len();
            return Some(piece);
        }
        if let Some(overflow) = &mut self.overflow
            && overflow.read < overflow.written
        {
            match overflow.read_piece() {
                Ok(piece) => return Some(piece),
                Err(error) => self.loss = Some(error),
            }
        }
        self.overflow = None;
        let error = self.loss.take()?;
        let warning = format!("warning: some output was left out: it could not wait in a temporary file: {error}\n");
        Some(Piece { target: Target::Stderr, bytes: warning.into_bytes() })
    }

    fn push_to_file(&mut self, target: Target, bytes: &[u8]) -> io::Result<()> {
        let overflow = match &mut self.overflow {
            Some(overflow) => overflow,
            None => self.overflow.insert(Overflow { file: tempfile::tempfile()?, read: 0, written: 0 }),
        };
        let record = [&[target as u8][..], &(bytes.len() as u64).to_le_bytes(), bytes].concat();
        overflow.file.write_all_at(&record, overflow.written)?;
        overflow.written += record.len() as u64;
        Ok(())
    }
}

impl Overflow {
    fn read_piece(&mut self) -> io::Result<Piece> {
        let mut header = [0; HEADER];
        self.file.read_exact_at(&mut header, self.read)?;
        let [target, length @ ..] = header;
        let mut bytes = vec![0; u64::from_le_bytes(length) as usize];
        self.file.read_exact_at(&mut bytes, self.read + HEADER as u64)?;
        self.read += (HEADER + bytes.len()) as u64;
        let target = if target == Target::Stdout as u8 { Target::Stdout } else { Target::Stderr };
        Ok(Piece { target, bytes })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pieces_keep_their_order_and_target_while_memory_stays_bounded() {
        let size = MOST_IN_MEMORY / 8;
        let piece = |number: u8| Piece {
            target: if number.is_multiple_of(3) { Target::Stdout } else { Target::Stderr },
            bytes: vec![number; size],
        };
        let mut backlog = Backlog::new();
        let mut popped = Vec::new();
        for number in 0..40 {
            let Piece { target, bytes } = piece(number);
            backlog.push(target, &bytes);
            assert!(backlog.bytes_in_memory <= MOST_IN_MEMORY);
            // The reader is slower than the writer, so memory has room again while the file is in use.
            if number.is_multiple_of(2) {
                popped.extend(backlog.pop());
            }
        }
        assert!(backlog.overflow.is_some());
        popped.extend(std::iter::from_fn(|| backlog.pop()));

        assert!(popped == (0..40).map(piece).collect::<Vec<_>>());
        assert!(backlog.is_empty());
    }
}
