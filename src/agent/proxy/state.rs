//! What the requests of one agent call share.

use std::collections::BTreeSet;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::task::JoinSet;

use super::provider::Provider;
use crate::agent::budget::Spending;
use crate::event::{Failure, Usage};

/// What one call of an agent has used so far.
#[derive(Default)]
pub struct CallTotals {
    /// The number of model requests that came to the proxy with the call's token.
    pub requests: u32,
    pub usage: Usage,
    /// The model that answered last.
    pub model: Option<String>,
    pub unpriced_models: BTreeSet<String>,
    /// The reason why the call cannot go on.
    pub failure: Option<Failure>,
    /// The number of requests in a row that did not reach the provider.
    pub unreached_in_a_row: u32,
}

/// The state of a proxy session, which every request's handler can reach.
pub struct SessionState {
    pub provider: Provider,
    /// The secret that the agent sends in place of a key.
    pub token: String,
    pub client: reqwest::Client,
    pub spending: Arc<Spending>,
    pub totals: Mutex<CallTotals>,
    /// The tasks of the requests that are under way. This is `None` once the session is closed.
    pub forwarding: Mutex<Option<JoinSet<()>>>,
}
