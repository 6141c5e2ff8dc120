//! A model proxy on loopback. It holds the real key, counts what passes, and lets nothing out once the budget is spent.
//!
//! Each call of an agent gets a port and a token of its own, and both end with the call.

mod api;
mod forward;
mod meter;
mod provider;
mod reading;
mod refusals;
mod state;
mod usage;

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use axum::extract::DefaultBodyLimit;
use parking_lot::Mutex;
use tokio::net::TcpListener;
use tokio::runtime::Runtime;
use tokio::task::JoinSet;

pub use self::provider::{ApiKey, Provider};
pub use self::state::CallTotals;
use self::state::SessionState;
#[cfg(feature = "fuzzing")]
pub use self::{api::Endpoint, reading::Reading};
use super::budget::Spending;
use crate::base::random_hex;
use crate::event::Usage;

const MOST_REQUEST_BYTES: usize = 64 << 20;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);
/// A response may run for this long after its agent has gone, so that its usage is learnt.
const TIME_TO_DRAIN: Duration = Duration::from_secs(2);
/// A call's token has this many random bytes.
const TOKEN_BYTES: usize = 24;

pub struct Proxy {
    runtime: Runtime,
    client: reqwest::Client,
}

/// The port and the token of one agent call.
pub struct ProxySession<'a> {
    origin: String,
    pub address: SocketAddr,
    state: Arc<SessionState>,
    listeners: JoinSet<std::io::Result<()>>,
    runtime: &'a Runtime,
}

impl Proxy {
    pub fn start() -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
        // No redirect is followed, since the key would go along.
        let client = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none());
        Ok(Self { runtime, client: client.connect_timeout(CONNECT_TIMEOUT).build()? })
    }

    /// Starts to listen for one call, on a fresh port.
    pub fn open(&self, provider: Provider, spending: Arc<Spending>) -> Result<ProxySession<'_>> {
        let state = Arc::new(SessionState {
            provider,
            token: format!("paraph-{}", random_hex(TOKEN_BYTES)?),
            client: self.client.clone(),
            spending,
            totals: Mutex::default(),
            forwarding: Mutex::new(Some(JoinSet::new())),
        });
        let router = axum::Router::new().fallback(forward::handle).layer(DefaultBodyLimit::max(MOST_REQUEST_BYTES));
        let router = router.with_state(Arc::clone(&state));

        let listener = self.runtime.block_on(TcpListener::bind((Ipv4Addr::LOCALHOST, 0)));
        let listener = listener.context("the model proxy cannot listen on loopback")?;
        let address = listener.local_addr()?;
        let _in_runtime = self.runtime.enter();
        let mut session = ProxySession {
            origin: format!("http://{address}"),
            address,
            state,
            listeners: JoinSet::new(),
            runtime: &self.runtime,
        };
        session.listeners.spawn(axum::serve(listener, router).into_future());
        Ok(session)
    }
}

impl ProxySession<'_> {
    /// Returns the session's address, which is like `http://127.0.0.1:4000`.
    pub fn origin(&self) -> &str {
        &self.origin
    }

    pub fn token(&self) -> &str {
        &self.state.token
    }

    pub fn usage_so_far(&self) -> Usage {
        self.state.totals.lock().usage
    }

    /// Tells whether the proxy has found a reason to stop the agent, such as a refused key.
    pub fn has_failed(&self) -> bool {
        self.state.totals.lock().failure.is_some()
    }

    /// Stops taking requests, waits briefly for those that are under way, and returns what the call used.
    pub fn close(mut self) -> CallTotals {
        let mut forwarding = self.state.forwarding.lock().take().unwrap_or_default();
        self.runtime.block_on(async {
            self.listeners.shutdown().await;
            let all_done = async { while forwarding.join_next().await.is_some() {} };
            let _ = tokio::time::timeout(TIME_TO_DRAIN, all_done).await;
            forwarding.shutdown().await;
        });
        std::mem::take(&mut self.state.totals.lock())
    }
}
