//! The real binary and real git, in throwaway projects. Nothing here needs the network or another tool.

#[path = "../support/mod.rs"]
mod support;

mod agents;
mod bernstein_plans;
mod caches;
mod clean_verdicts;
mod combining;
mod coverage;
mod dirty;
mod edited_tests;
mod evidence;
mod explanations;
mod first_use;
mod gates;
mod github;
mod house;
mod init;
mod ledger;
mod lost_tests;
mod manifests;
mod manual;
mod masking;
mod open_files;
mod paid_work;
mod protected_keys;
mod refs;
mod repeated_work;
mod report_page;
mod reports;
mod repositories;
mod running;
mod shell;
mod silence;
mod snapshots;
mod steps;
mod stopping;
mod terminal;
#[cfg(target_os = "linux")]
mod trees;
mod unaltered;
mod variables;
mod version_managers;
mod waivers;
