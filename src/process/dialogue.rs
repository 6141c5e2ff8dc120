//! Lets a caller read a process's stdout line by line while the process runs, and answer on its stdin.

/// A line of more bytes than this is not passed on, so that memory stays bounded.
const LONGEST_LINE: usize = 16 << 20;

/// The caller's side of a process that it follows.
pub trait Listener {
    /// Takes one line of stdout, unmasked and with its line break. The bytes that it returns go to the process's stdin.
    fn hear(&mut self, line: &[u8]) -> Vec<u8>;

    /// Tells whether the listener may still have something to say. Until it has not, stdin stays open.
    fn may_answer(&self) -> bool {
        false
    }

    /// This is asked now and then, and ends the process early.
    fn wants_to_stop(&mut self) -> bool;
}

/// Cuts a stream into lines.
#[derive(Default)]
pub(super) struct LineSplitter {
    unfinished: Vec<u8>,
    /// The line under way has passed [`LONGEST_LINE`], so the rest of it is dropped too.
    is_too_long: bool,
}

impl LineSplitter {
    /// Gives the listener each line that these bytes complete, and returns its answers.
    pub fn feed(&mut self, bytes: &[u8], listener: &mut dyn Listener) -> Vec<u8> {
        let mut answers = Vec::new();
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            self.is_too_long |= self.unfinished.len() + piece.len() > LONGEST_LINE;
            if !self.is_too_long {
                self.unfinished.extend_from_slice(piece);
            }
            if piece.ends_with(b"\n") {
                answers.extend(self.finish_line(listener));
            }
        }
        answers
    }

    /// Gives the listener the line under way, even if it has no line break.
    pub fn finish_line(&mut self, listener: &mut dyn Listener) -> Vec<u8> {
        let Self { unfinished, is_too_long } = std::mem::take(self);
        if is_too_long || unfinished.is_empty() { Vec::new() } else { listener.hear(&unfinished) }
    }
}
