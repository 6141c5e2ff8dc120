//! The real binary and real git, in throwaway projects. Nothing here needs the network or another tool.

#[path = "../support/mod.rs"]
mod support;

mod agents;
mod bernstein_plans;
mod caches;
mod dirty;
mod evidence;
mod explanations;
mod first_use;
mod github;
mod house;
mod init;
mod ledger;
mod manifests;
mod manual;
mod masking;
mod open_files;
mod paid_work;
mod refs;
mod report_page;
mod repositories;
mod running;
mod shell;
mod snapshots;
mod steps;
mod stopping;
mod terminal;
#[cfg(target_os = "linux")]
mod trees;
mod variables;
mod verdicts;
mod version_managers;
