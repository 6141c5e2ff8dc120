//! The Action: an event in; checks, an artifact, a branch and a pull request out.

mod api;
mod artifact;
mod checks;
mod comment;
mod context;
mod delivery;
mod handover;
mod inputs;
mod job;
mod job_record;
mod post;
mod remote;
mod results;
mod retry;
mod runner;
mod task;
mod trigger;
mod verdict;

pub use job::main;
pub use post::post;
