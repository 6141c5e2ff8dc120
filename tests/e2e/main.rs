//! The real binary and real git, in throwaway projects. Nothing here needs the network or another tool.

#[path = "../support/mod.rs"]
mod support;

mod agents;
mod evidence;
mod github;
mod running;
