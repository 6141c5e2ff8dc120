//! Small tools for sharing things between threads. Nothing here knows about paraph.

mod once_map;
mod pool;

pub use once_map::OnceMap;
pub use pool::{Lease, Pool, PoolLimits};
