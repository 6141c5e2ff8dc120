//! The real binary and real git, in throwaway projects. Nothing here needs the network or another tool.

#[path = "../support/mod.rs"]
mod support;

mod agents;
mod combining;
mod evidence;
mod first_use;
mod gates;
mod github;
mod house;
mod lost_tests;
mod manifests;
mod reports;
mod repositories;
mod running;
