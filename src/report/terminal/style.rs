//! The layout of a line: a word in the margin, and then text.

use paraph_verify::account::Mood;
use paraph_verify_cli::terminal::{self, MARGIN};

use super::Tone;
use crate::base::first_bytes;
use crate::report::text::sanitize;

const QUOTED_LINE_BYTES: usize = 300;

/// How lines are written to one stream.
#[derive(Clone, Copy)]
pub struct Style {
    pub colour: bool,
}

impl Style {
    /// Gives text the colour of a tone, if this style has colour.
    pub fn paint(self, tone: Tone, text: &str) -> String {
        terminal::paint(self.colour, mood_of(tone), text)
    }

    /// Writes a word in the margin and a text beside it. The text is sanitized, and may have several lines.
    pub fn line(self, tone: Tone, word: &str, text: &str) -> String {
        terminal::line(self.colour, mood_of(tone), word, text)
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

fn mood_of(tone: Tone) -> Mood {
    match tone {
        Tone::Good => Mood::Good,
        Tone::Bad => Mood::Bad,
        Tone::Careful => Mood::Careful,
        Tone::Plain => Mood::Plain,
    }
}
