//! Judges one tree. Only this module can make an [`Approved`], which is what landing needs.

mod assess;
mod keeper;
mod locate;
mod observe;
mod reports;
mod rules;
mod verdict;

pub use keeper::Gatekeeper;
pub use locate::Locator;
pub use reports::Name;
pub use rules::ChangeRules;
pub use verdict::Approved;
