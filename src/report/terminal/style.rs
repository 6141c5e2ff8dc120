//! The layout of a line: a word in the margin, and then text.

use super::Tone;
use crate::base::first_bytes;
use crate::report::text::sanitize;

/// The width of the margin, in which a line's word is aligned to the right.
const MARGIN: usize = 11;
const QUOTED_LINE_BYTES: usize = 300;

/// How lines are written to one stream.
#[derive(Clone, Copy)]
pub struct Style {
    pub colour: bool,
}

impl Style {
    /// Gives text the colour of a tone, if this style has colour.
    pub fn paint(self, tone: Tone, text: &str) -> String {
        if !self.colour {
            return text.to_owned();
        }
        let code = match tone {
            Tone::Good => "1;32",
            Tone::Bad => "1;31",
            Tone::Careful => "1;33",
            Tone::Plain => "2",
        };
        format!("\x1b[{code}m{text}\x1b[0m")
    }

    /// Writes a word in the margin and a text beside it. The text is sanitized, and may have several lines.
    pub fn line(self, tone: Tone, word: &str, text: &str) -> String {
        let word = self.paint(tone, &format!("{word:>MARGIN$}"));
        let text = sanitize(text).replace('\n', &format!("\n{:MARGIN$} ", ""));
        format!("{word} {text}\n")
    }

    /// Writes lines of other people's text behind a bar, each sanitized and shortened.
    pub(super) fn quote<'a>(self, lines: impl IntoIterator<Item = &'a str>) -> String {
        let bar = self.paint(Tone::Plain, "│");
        let mut quoted = String::new();
        for line in lines {
            quoted += &format!("{:MARGIN$} {bar} {}\n", "", sanitize(first_bytes(line, QUOTED_LINE_BYTES)));
        }
        quoted
    }
}
