//! The GitHub Action. It reads an event, and writes checks, an artifact, a comment, a branch and a pull request.

mod api;
mod artifact;
mod checks;
mod comment;
mod context;
mod delivery;
mod download;
mod errors;
mod fetch;
mod handover;
mod inputs;
mod job;
mod job_record;
mod material;
mod notes;
mod post;
mod progress;
mod recording;
mod remote;
mod results;
mod retry;
mod run_request;
mod runner;
mod stages;
mod taken;
mod task;
mod trigger;
mod verdict;
mod waiver;

pub use job::main;
pub use post::post;
