//! Real agent programs, toolchains and bubblewrap.

mod backends;
mod programs;
mod providers;
mod suites;
mod toolchains;
