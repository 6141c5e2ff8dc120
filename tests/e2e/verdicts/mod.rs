//! What lands and what is refused. These are the tests that the README runs, so they must stay quick.

mod combining;
mod coverage;
mod edited_tests;
mod fresh_clones;
mod gates;
mod lost_tests;
mod protected_keys;
mod repeated_work;
mod reports;
mod silence;
mod unaltered;
mod waivers;
