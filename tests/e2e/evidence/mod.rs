//! Evidence in other hands.
