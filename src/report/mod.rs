//! Renders events for people and for other tools.

pub mod html;
pub mod junit;
pub mod markdown;
pub mod otlp;
mod spans;
mod summary;
pub mod terminal;
pub mod text;

pub use summary::{NodeSummary, Summary};
