//! Real agent programs, toolchains and bubblewrap.

mod acp;
mod backends;
mod mcp;
mod programs;
mod providers;
mod suites;
mod team_settings;
mod toolchains;
