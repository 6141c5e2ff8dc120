//! The views of a run, for people and for other tools. Each is drawn from the run's state, and changes nothing.

pub mod commit_message;
pub mod failed;
pub mod html;
pub mod json;
pub mod junit;
pub mod markdown;
pub mod otlp;
pub mod output;
pub mod sandbox;
mod spans;
pub mod terminal;
pub mod text;
mod tone;
pub mod words;
