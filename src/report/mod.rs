//! Renders events for people and for other tools.

pub mod html;
pub mod json;
pub mod junit;
pub mod markdown;
pub mod otlp;
mod spans;
pub mod terminal;
pub mod text;
