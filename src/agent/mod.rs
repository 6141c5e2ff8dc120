//! Drives one agent program: gives it a prompt, and takes its answer, its usage and its failure.
//!
//! Imports run one way, from [`calls`] through [`built_in`] and [`access`] to [`programs`] and [`proxy`], and from
//! those to [`adapter`] and the small files that it uses.

mod access;
mod adapter;
mod budget;
mod built_in;
mod calls;
mod cloud;
mod files;
mod login;
mod model_names;
mod prices;
mod programs;
pub mod prompt;
mod proxy;
mod report;
mod route;
mod token_fields;

pub use access::{check, credential_variables};
pub use budget::Budget;
pub use calls::{AgentReply, AgentRequest, Agents};
pub use login::stored_logins;
pub use prices::stand_in_charge;
