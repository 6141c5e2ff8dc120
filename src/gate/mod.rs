//! Judges one tree. Only this module can make an [`Approved`], which is what landing needs.

mod assess;
mod changed_lines;
mod comparison;
mod edits;
mod keeper;
mod locate;
mod observe;
mod remembered;
mod reports;
mod rules;
mod runner;
mod verdict;
mod warnings;

pub use comparison::Basis;
pub use keeper::{Gatekeeper, Objections};
pub use locate::Locator;
pub use remembered::RememberedBaseline;
pub use reports::Name;
#[cfg(feature = "fuzzing")]
pub use reports::fuzzing;
pub use rules::ChangeRules;
pub use runner::{ObservedTrees, Subject};
pub use verdict::Approved;
