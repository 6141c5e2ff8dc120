//! Drives one agent program: gives it a prompt, and takes its answer, its usage and its failure.
//!
//! Imports run one way, from [`calls`] through [`running`], [`team`] and [`access`] to [`programs`] and [`proxy`], and from
//! those to [`adapter`] and the small files that it uses.

mod access;
mod acp;
mod adapter;
mod budget;
mod calls;
mod cloud;
mod files;
#[cfg(feature = "fuzzing")]
pub mod fuzzing;
mod guidance;
mod json_rpc;
mod login;
mod mcp;
mod model_names;
mod prices;
mod programs;
pub mod prompt;
mod proxy;
mod report;
mod route;
mod running;
mod split_secrets;
mod team;
mod token_fields;
mod turns;

pub use access::{check, credential_variables};
pub use budget::Budget;
pub use calls::{AgentReply, AgentRequest, Agents};
pub use login::stored_logins;
pub use prices::stand_in_charge;
pub use programs::check_role;
pub use team::TeamSettings;
pub use turns::Audience;
