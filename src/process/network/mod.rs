//! The way out of a sandbox whose network is cut.
//!
//! Such a child has a loopback of its own, and nothing else. Before it starts, [listeners] are opened there and handed
//! to paraph: one for an HTTP proxy, and one for each port of the machine that the child may reach. paraph serves them
//! from outside, as the child's [`Gateway`], and dials only what the policy lists.

mod closed_ports;
mod dial;
mod http_proxy;
pub(super) mod listeners;
mod refusals;
mod variables;

use std::collections::BTreeMap;
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use rustix::process::{Resource, getrlimit};
use tokio::io::Interest;
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Runtime;
use tokio::sync::Semaphore;
use tokio::task::JoinSet;

pub(super) use self::dial::CompanyProxy;
use self::dial::Dialler;
pub(super) use self::listeners::WantedListeners;
pub(super) use self::refusals::Refusals;
use super::{ChildSettings, passing};
use crate::plan::{AllowHosts, HostList};

/// The proxy has the first free port from this one on. Linux gives out none this high by itself.
const FIRST_PROXY_PORT: u16 = 61_080;
/// A listener rests for this long when it cannot take a connection.
const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(50);

/// All the gateways together carry this many connections at a time. Each takes two of paraph's open files, and half of
/// those are left for the run itself.
static MOST_CONNECTIONS: LazyLock<usize> =
    LazyLock::new(|| getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX).clamp(8, 1 << 20) as usize / 4);
static ROOM: LazyLock<Semaphore> = LazyLock::new(|| Semaphore::new(*MOST_CONNECTIONS));
/// This is never shut down, since that would wait for a name server that does not answer.
static RUNTIME: LazyLock<io::Result<Runtime>> =
    LazyLock::new(|| tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build());

/// What the children of a run may reach.
pub(super) struct Firewall {
    pub hosts: AllowHosts,
    pub company_proxy: Arc<CompanyProxy>,
}

/// Serves one child's connections. Dropping it ends them all.
pub(super) struct Gateway {
    dialler: Arc<Dialler>,
    /// The address of the HTTP proxy, as the child sees it.
    proxy: SocketAddr,
    runtime: &'static Runtime,
    tasks: JoinSet<()>,
    /// The socket over which the watcher of closed ports comes, if the child can have one.
    from_watcher: Option<UnixStream>,
}

impl Firewall {
    /// Opens a gateway for a child that will have its own loopback, and says which listeners it needs there.
    pub fn gateway_to_own_loopback(&self, child: &ChildSettings) -> Result<(Gateway, WantedListeners)> {
        let hosts = self.hosts_of(child);
        let proxy = proxy_address(&hosts);
        let addresses = hosts.local_ports().chain([proxy]).collect();
        let mut gateway = self.gateway(child, proxy)?;

        let (ours, theirs) = UnixStream::pair()?;
        ours.set_nonblocking(true)?;
        let serving = serve_handed_listeners(ours, proxy, Arc::clone(&gateway.dialler));
        gateway.tasks.spawn_on(serving, gateway.runtime.handle());
        let (from_watcher, for_watcher) = UnixStream::pair()?;
        from_watcher.set_nonblocking(true)?;
        gateway.from_watcher = Some(from_watcher);
        Ok((gateway, WantedListeners::new(addresses, [theirs, for_watcher])))
    }

    /// Opens a gateway for a child that shares the machine's loopback, and lists the addresses to leave open for it.
    pub fn gateway_on_shared_loopback(&self, child: &ChildSettings) -> Result<(Gateway, Vec<SocketAddr>)> {
        let listener = std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).context("cannot listen on loopback")?;
        let proxy = listener.local_addr()?;
        let mut gateway = self.gateway(child, proxy)?;
        gateway.tasks.spawn_on(serve(listener.into(), proxy, Arc::clone(&gateway.dialler)), gateway.runtime.handle());
        Ok((gateway, self.hosts_of(child).local_ports().chain([proxy]).collect()))
    }

    /// Sends the programs of a child with its own loopback to the proxy there.
    pub fn point_at_proxy(&self, env: &mut BTreeMap<String, String>, child: &ChildSettings) {
        let hosts = self.hosts_of(child);
        variables::point_at(env, proxy_address(&hosts), &hosts);
    }

    fn gateway(&self, child: &ChildSettings, proxy: SocketAddr) -> Result<Gateway> {
        let runtime = RUNTIME.as_ref().map_err(|error| anyhow!("cannot start the sandbox's proxy: {error}"))?;
        let dialler = Dialler::new(self.hosts_of(child), child.kind, Arc::clone(&self.company_proxy));
        Ok(Gateway { dialler: Arc::new(dialler), proxy, runtime, tasks: JoinSet::new(), from_watcher: None })
    }

    fn hosts_of(&self, child: &ChildSettings) -> HostList {
        let mut hosts = self.hosts.for_kind(child.kind);
        if let Some(model) = child.model_proxy
            && !hosts.local_ports().any(|listed| listed == model)
        {
            hosts.0.push(model.into());
        }
        hosts
    }
}

impl Gateway {
    /// Sends a child's programs to this gateway's proxy.
    pub fn point_at_proxy(&self, env: &mut BTreeMap<String, String>) {
        variables::point_at(env, self.proxy, &self.dialler.hosts);
    }

    /// Returns what the child was refused. It must have ended.
    pub fn close(self) -> Refusals {
        let watchers = self.from_watcher.iter().flat_map(passing::receive).flatten();
        for address in watchers.flat_map(|watcher| closed_ports::tried(&watcher)) {
            self.dialler.refuse(address.to_string(), None);
        }
        std::mem::take(&mut self.dialler.refusals.lock())
    }
}

fn proxy_address(hosts: &HostList) -> SocketAddr {
    let is_free = |port: &u16| hosts.local_ports().all(|listed| listed.port() != *port);
    (Ipv4Addr::LOCALHOST, (FIRST_PROXY_PORT..=u16::MAX).find(is_free).unwrap_or(FIRST_PROXY_PORT)).into()
}

/// Serves each listener that comes over the socket, until the task is dropped.
async fn serve_handed_listeners(socket: UnixStream, proxy: SocketAddr, dialler: Arc<Dialler>) {
    let Ok(socket) = tokio::net::UnixStream::from_std(socket) else { return };
    let mut serving = JoinSet::new();
    while let Ok(listeners) = socket.async_io(Interest::READABLE, || passing::receive(&socket)).await {
        for listener in listeners {
            serving.spawn(serve(listener, proxy, Arc::clone(&dialler)));
        }
    }
    serving.join_all().await;
}

/// Serves the listener at `proxy` as an HTTP proxy. Any other leads to the same address on the machine.
async fn serve(listener: OwnedFd, proxy: SocketAddr, dialler: Arc<Dialler>) {
    let listener = std::net::TcpListener::from(listener);
    let Ok(listener) = listener.set_nonblocking(true).and_then(|()| TcpListener::from_std(listener)) else { return };
    let Ok(address) = listener.local_addr() else { return };
    let mut connections = JoinSet::new();
    loop {
        let Ok((inside, _)) = listener.accept().await else {
            tokio::time::sleep(PAUSE_AFTER_ERROR).await;
            continue;
        };
        while connections.try_join_next().is_some() {}
        // One listener gets only half of the room, so that a child does not keep the others from their models.
        let has_its_share = connections.len() >= *MOST_CONNECTIONS / 2;
        if has_its_share || ROOM.available_permits() == 0 {
            let (waiting, remedy) = (connections.len(), "open fewer at a time, or raise `ulimit -n` for paraph");
            dialler.note_trouble(format!("a connection had to wait, since the sandbox carried {waiting}; {remedy}"));
        }
        if has_its_share {
            connections.join_next().await;
        }
        let (place, dialler) = (ROOM.acquire().await, Arc::clone(&dialler));
        let _ = inside.set_nodelay(true);
        connections.spawn(async move {
            let _held = place;
            if address == proxy {
                http_proxy::serve(inside, &dialler).await;
            } else {
                carry_to_local_port(inside, address, &dialler).await;
            }
        });
    }
}

async fn carry_to_local_port(mut inside: TcpStream, address: SocketAddr, dialler: &Dialler) {
    match dialler.local_port(address).await {
        Ok(mut outside) => drop(tokio::io::copy_bidirectional(&mut inside, &mut outside).await),
        Err(error) => drop(dialler.miss(&address.to_string(), &error)),
    }
}
