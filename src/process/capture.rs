//! Keeps the two ends of a stream of any length.

/// What a child wrote to stdout or stderr. The middle of a long output is left out, so that memory stays bounded.
#[derive(Debug, Default)]
pub struct CapturedOutput {
    pub head: Vec<u8>,
    /// The number of bytes between `head` and `tail` that were not kept. When it is 0, `head` is everything.
    pub dropped: u64,
    pub tail: Vec<u8>,
}

impl CapturedOutput {
    /// Adds output. With `keep_ends`, only that many bytes are kept at each end.
    pub(super) fn push(&mut self, bytes: &[u8], keep_ends: Option<usize>) {
        let keep = keep_ends.unwrap_or(usize::MAX);
        let (front, rest) = bytes.split_at(bytes.len().min(keep - self.head.len()));
        self.head.extend_from_slice(front);
        self.tail.extend_from_slice(rest);
        // Trimming moves the whole tail, so it waits until the tail has doubled.
        if self.tail.len() / 2 > keep {
            self.trim(keep);
        }
    }

    /// Cuts the tail to its final length, and joins it to the head if nothing lies between them.
    pub(super) fn finish(&mut self, keep_ends: Option<usize>) {
        self.trim(keep_ends.unwrap_or(usize::MAX));
        if self.dropped == 0 {
            self.head.append(&mut self.tail);
        }
    }

    fn trim(&mut self, keep: usize) {
        let excess = self.tail.len().saturating_sub(keep);
        self.tail.drain(..excess);
        self.dropped += excess as u64;
    }
}
