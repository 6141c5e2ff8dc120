//! Real agent programs and toolchains.

mod acp;
mod mcp;
pub mod programs;
mod providers;
mod suites;
mod team_settings;
mod toolchains;
