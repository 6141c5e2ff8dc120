//! Agent programs, the model proxy, secrets, the sandbox, and the parts that a model plays in a run.

mod acp;
mod backend_names;
mod everyday;
#[cfg(target_os = "linux")]
mod hosts;
#[cfg(target_os = "linux")]
mod limits;
mod mcp;
mod metering;
#[cfg(target_os = "linux")]
mod own_tmp;
mod planning;
pub mod programs;
mod proxy;
mod review;
mod role_files;
#[cfg(target_os = "linux")]
mod sandbox;
mod secrets;
mod team_settings;
mod turns;
mod unmetered;
mod waiting_run;
