//! The GitHub Action. It reads an event, and writes checks, an artifact, a branch and a pull request.

mod api;
mod artifact;
mod checks;
mod comment;
mod context;
mod delivery;
mod errors;
mod handover;
mod inputs;
mod job;
mod job_record;
mod post;
mod remote;
mod request;
mod results;
mod retry;
mod runner;
mod stages;
mod task;
mod trigger;
mod verdict;
mod waiver;

pub use job::main;
pub use post::post;
