//! A run as lines of text: its progress, the output that a GitHub log folds away, and the recap at its end.

mod folded;
mod progress;
mod recap;
mod style;
mod turns;

pub use folded::folded_output;
pub use progress::{finding_lines, progress, step_line};
pub use recap::recap;
pub use style::Style;
pub use turns::{activity_line, call_title, phase, phase_line, tool_headline, transcript};

pub use super::tone::Tone;
