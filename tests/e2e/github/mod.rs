//! The Action.
