//! A model proxy on loopback. It holds the real key, counts what passes, and lets nothing out once the budget is spent.
//!
//! Each call of an agent gets a port and a token of its own, and both end with the call.

mod api;
mod forward;
mod meter;

use std::collections::BTreeSet;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use axum::extract::DefaultBodyLimit;
use parking_lot::{Mutex, MutexGuard};
use tokio::net::{TcpListener, UnixListener};
use tokio::runtime::Runtime;
use tokio::task::JoinSet;

pub use api::Api;

use super::budget::Spending;
use crate::base::with_hint;
use crate::event::{Failure, Usage};
use crate::process::ProxySocket;

const MOST_REQUEST_BYTES: usize = 64 << 20;
/// How long a response may still run after its agent has gone, so that its usage is learnt.
const TIME_TO_DRAIN: Duration = Duration::from_secs(2);

pub struct Proxy {
    runtime: Runtime,
    client: reqwest::Client,
}

#[derive(Clone)]
pub struct Upstream {
    pub api: Api,
    pub base_url: String,
    /// The variable and its value. A local server may need none.
    pub key: Option<(&'static str, String)>,
}

/// What passed in one call.
#[derive(Default)]
pub struct Traffic {
    pub requests: u32,
    pub usage: Usage,
    /// The last to answer.
    pub model: Option<String>,
    pub unpriced_models: BTreeSet<String>,
    /// Why the call cannot go on.
    pub failure: Option<Failure>,
    /// Requests in a row that did not reach the provider.
    pub unreached: u32,
}

pub struct Session<'a> {
    pub origin: String,
    pub token: String,
    port: u16,
    /// Holds the Unix socket, for a child that has no network.
    socket_directory: Option<tempfile::TempDir>,
    line: Arc<Line>,
    listeners: JoinSet<std::io::Result<()>>,
    runtime: &'a Runtime,
}

/// What the requests of one session share.
struct Line {
    upstream: Upstream,
    token: String,
    client: reqwest::Client,
    spending: Arc<Spending>,
    traffic: Mutex<Traffic>,
    /// The requests under way. `None` once the session is closed.
    exchanges: Mutex<Option<JoinSet<()>>>,
}

impl Proxy {
    pub fn start() -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
        // The key would follow a redirect.
        let client = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none());
        Ok(Self { runtime, client: client.connect_timeout(Duration::from_secs(20)).build()? })
    }

    pub fn open(&self, upstream: Upstream, spending: Arc<Spending>, with_socket: bool) -> Result<Session<'_>> {
        let mut random = [0; 24];
        getrandom::fill(&mut random).map_err(|error| anyhow::anyhow!("no random numbers: {error}"))?;
        let token = format!("paraph-{}", hex::encode(random));
        let line = Arc::new(Line {
            upstream,
            token: token.clone(),
            client: self.client.clone(),
            spending,
            traffic: Mutex::default(),
            exchanges: Mutex::new(Some(JoinSet::new())),
        });
        let routes = axum::Router::new().fallback(forward::handle).layer(DefaultBodyLimit::max(MOST_REQUEST_BYTES));
        let routes = routes.with_state(Arc::clone(&line));

        let listener = self.runtime.block_on(TcpListener::bind((Ipv4Addr::LOCALHOST, 0)));
        let listener = listener.context("the model proxy cannot listen on loopback")?;
        let address = listener.local_addr()?;
        let _inside = self.runtime.enter();
        let mut listeners = JoinSet::new();
        listeners.spawn(axum::serve(listener, routes.clone()).into_future());
        let socket_directory = with_socket.then(tempfile::tempdir).transpose()?;
        let (origin, port, runtime) = (format!("http://{address}"), address.port(), &self.runtime);
        let mut session = Session { origin, token, port, socket_directory, line, listeners, runtime };
        if let Some(ProxySocket { socket, .. }) = session.proxy_socket() {
            let listener = UnixListener::bind(&socket).with_context(|| {
                with_hint(
                    format!("the model proxy cannot listen on {}", socket.display()),
                    "set TMPDIR to a short path",
                )
            })?;
            session.listeners.spawn(axum::serve(listener, routes).into_future());
        }
        Ok(session)
    }
}

impl Session<'_> {
    pub fn proxy_socket(&self) -> Option<ProxySocket> {
        Some(ProxySocket { port: self.port, socket: self.socket_directory.as_ref()?.path().join("proxy") })
    }

    pub fn has_failed(&self) -> bool {
        self.line.traffic().failure.is_some()
    }

    pub fn close(mut self) -> Traffic {
        let mut exchanges = self.line.exchanges().take().unwrap_or_default();
        self.runtime.block_on(async {
            self.listeners.shutdown().await;
            let _ = tokio::time::timeout(TIME_TO_DRAIN, async { while exchanges.join_next().await.is_some() {} }).await;
            exchanges.shutdown().await;
        });
        std::mem::take(&mut self.line.traffic())
    }
}

impl Line {
    fn traffic(&self) -> MutexGuard<'_, Traffic> {
        self.traffic.lock()
    }

    fn exchanges(&self) -> MutexGuard<'_, Option<JoinSet<()>>> {
        self.exchanges.lock()
    }
}
