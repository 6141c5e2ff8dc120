//! Small tools that every other folder may use. Nothing here knows about paraph.

mod once_map;
mod parallel;
mod pool;
mod random;
mod surplus;
mod text;

pub use once_map::OnceMap;
pub use parallel::in_slices;
pub use paraph_verify_cli::hint::{Hinted, describe, help_line, hint_of, with_hint};
pub use pool::{Lease, Pool, PoolLimits};
pub use random::{fill_randomly, random_hex};
pub use surplus::surplus;
pub use text::{count, first_bytes, last_bytes, shell_word};
