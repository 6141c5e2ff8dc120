//! The output that waits for its reader, oldest first. It is held in memory up to a bound, and in a file beyond that.

use std::collections::VecDeque;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use super::Target;

/// Once this much waits in memory, further output goes to the file.
const MOST_IN_MEMORY: usize = 4 << 20;
/// In the file, each piece follows a byte for its target and eight for its length.
const HEADER_BYTES: usize = 9;

/// The bytes of one call of `print`, and the stream that they are for.
#[derive(Debug, PartialEq, Eq)]
pub struct QueuedOutput {
    pub target: Target,
    pub bytes: Vec<u8>,
}

pub struct Backlog {
    memory: VecDeque<QueuedOutput>,
    bytes_in_memory: usize,
    /// The file for what does not fit in memory. Everything in it is newer than everything in memory.
    overflow: Option<OverflowFile>,
    /// The reason why some output could not be kept. It stays here until the reader has been told.
    loss: Option<io::Error>,
}

/// A temporary file with no name, which is written at its end and read from its start.
struct OverflowFile {
    file: File,
    bytes_read: u64,
    bytes_written: u64,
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
            self.memory.push_back(QueuedOutput { target, bytes: bytes.to_vec() });
        } else if let Err(error) = self.push_to_file(target, bytes) {
            self.loss = Some(error);
        }
    }

    /// Takes the oldest piece. If output was lost, a warning follows the last piece.
    pub fn pop(&mut self) -> Option<QueuedOutput> {
        if let Some(piece) = self.memory.pop_front() {
            self.bytes_in_memory -= piece.bytes.len();
            return Some(piece);
        }
        if let Some(overflow) = &mut self.overflow
            && overflow.bytes_read < overflow.bytes_written
        {
            match overflow.read_piece() {
                Ok(piece) => return Some(piece),
                Err(error) => self.loss = Some(error),
            }
        }
        self.overflow = None;
        let error = self.loss.take()?;
        let warning = format!("warning: some output was left out: it could not wait in a temporary file: {error}\n");
        Some(QueuedOutput { target: Target::Stderr, bytes: warning.into_bytes() })
    }

    fn push_to_file(&mut self, target: Target, bytes: &[u8]) -> io::Result<()> {
        let overflow = match &mut self.overflow {
            Some(overflow) => overflow,
            None => self.overflow.insert(OverflowFile { file: tempfile::tempfile()?, bytes_read: 0, bytes_written: 0 }),
        };
        let record = [&[target as u8][..], &(bytes.len() as u64).to_le_bytes(), bytes].concat();
        overflow.file.write_all_at(&record, overflow.bytes_written)?;
        overflow.bytes_written += record.len() as u64;
        Ok(())
    }
}

impl OverflowFile {
    fn read_piece(&mut self) -> io::Result<QueuedOutput> {
        let mut header = [0; HEADER_BYTES];
        self.file.read_exact_at(&mut header, self.bytes_read)?;
        let [target, length @ ..] = header;
        let mut bytes = vec![0; u64::from_le_bytes(length) as usize];
        self.file.read_exact_at(&mut bytes, self.bytes_read + HEADER_BYTES as u64)?;
        self.bytes_read += (HEADER_BYTES + bytes.len()) as u64;
        let target = if target == Target::Stdout as u8 { Target::Stdout } else { Target::Stderr };
        Ok(QueuedOutput { target, bytes })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pieces_keep_their_order_and_target_while_memory_stays_bounded() {
        let size = MOST_IN_MEMORY / 8;
        let piece = |number: u8| QueuedOutput {
            target: if number.is_multiple_of(3) { Target::Stdout } else { Target::Stderr },
            bytes: vec![number; size],
        };
        let mut backlog = Backlog::new();
        let mut popped = Vec::new();
        for number in 0..40 {
            let QueuedOutput { target, bytes } = piece(number);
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
