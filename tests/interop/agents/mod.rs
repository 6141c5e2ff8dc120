//! Real agent programs, toolchains and bubblewrap.

mod backends;
mod programs;
mod suites;
mod toolchains;
