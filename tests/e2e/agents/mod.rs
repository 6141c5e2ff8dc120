//! Agent programs, the model proxy, secrets, the sandbox, and the parts that a model plays in a run.

mod backend_names;
mod metering;
#[cfg(target_os = "linux")]
mod own_tmp;
mod planning;
mod programs;
mod proxy;
mod review;
#[cfg(target_os = "linux")]
mod sandbox;
mod secrets;
mod unmetered;
mod waiting_run;
