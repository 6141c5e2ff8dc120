//! Keeps the two ends of a stream of any length.

#[derive(Debug, Default)]
pub struct Stream {
    pub head: Vec<u8>,
    /// Bytes between `head` and `tail` that were not kept. When it is 0, `head` is everything.
    pub dropped: u64,
    pub tail: Vec<u8>,
}

impl Stream {
    pub(super) fn push(&mut self, bytes: &[u8], keep_ends: Option<usize>) {
        let keep = keep_ends.unwrap_or(usize::MAX);
        let (front, rest) = bytes.split_at(bytes.len().min(keep - self.head.len()));
        self.head.extend_from_slice(front);
        self.tail.extend_from_slice(rest);
        if self.tail.len() / 2 > keep {
            self.trim(keep);
        }
    }

    pub(super) fn finish(&mut self, keep_ends: Option<usize>) {
        self.trim(keep_ends.unwrap_or(usize::MAX));
        if self.dropped == 0 {
            self.head.append(&mut self.tail);
        }
    }

    fn trim(&mut self, keep: usize) {
        self.dropped += self.tail.drain(..self.tail.len().saturating_sub(keep)).len() as u64;
    }
}
