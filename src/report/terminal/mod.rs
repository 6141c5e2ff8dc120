//! A run as lines of text: its progress, the output that a GitHub log folds away, and the recap at its end.

mod folded;
mod progress;
mod recap;
mod style;

pub use folded::folded_output;
pub use progress::{progress, step_line};
pub use recap::recap;
pub use style::Style;

pub use super::tone::Tone;
