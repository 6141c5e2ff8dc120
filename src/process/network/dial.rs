//! Makes a child's connections, to the hosts of its list and to no others.

use std::collections::BTreeMap;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use futures_util::future::select_ok;
use http::{HeaderValue, Uri};
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use parking_lot::Mutex;
use tokio::net::{TcpStream, lookup_host};

use super::refusals::Refusals;
use crate::base::with_hint;
use crate::event::RefusedHost;
use crate::plan::{ChildKind, HostList, address_in};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
/// Each further address of a host is tried this much later, without waiting for the last to fail (RFC 8305).
const NEXT_ADDRESS_AFTER: Duration = Duration::from_millis(250);

/// The proxy through which this machine reaches the network, if it has one.
pub struct CompanyProxy(Matcher);

pub(super) struct Dialler {
    pub hosts: HostList,
    kind: ChildKind,
    company_proxy: Arc<CompanyProxy>,
    pub refusals: Mutex<Refusals>,
}

pub(super) enum OpenedStream {
    ToHost(TcpStream),
    /// This one leads to the company's proxy, which is still to be asked for the host.
    ToProxy {
        stream: TcpStream,
        authorization: Option<HeaderValue>,
    },
}

#[derive(Debug, thiserror::Error)]
pub(super) enum DialError {
    #[error("it is not in `sandbox.allow_hosts`")]
    NotListed,
    #[error("it leads to the private address {0}, which is not in `sandbox.allow_hosts`")]
    Private(SocketAddr),
    #[error(transparent)]
    Unreachable(#[from] io::Error),
}

impl CompanyProxy {
    /// Reads the variables that children would have if their network were open.
    pub fn from_variables(env: &BTreeMap<String, String>) -> Self {
        let value = |name: &str| env.get(name).or_else(|| env.get(&name.to_lowercase())).cloned().unwrap_or_default();
        let proxies = Matcher::builder().http(value("HTTP_PROXY")).https(value("HTTPS_PROXY"));
        Self(proxies.all(value("ALL_PROXY")).no(value("NO_PROXY")).build())
    }

    /// Refuses a proxy that the gateway cannot speak to. The message leaves out its URL, which may hold a password.
    pub fn check(&self) -> Result<()> {
        for any_host in ["http://host.invalid", "https://host.invalid"] {
            let proxy = self.0.intercept(&Uri::from_static(any_host));
            let scheme = proxy.as_ref().and_then(|proxy| proxy.uri().scheme_str()).unwrap_or("http");
            ensure!(
                scheme == "http",
                with_hint(
                    format!("`sandbox.allow_hosts` cannot go through this machine's {scheme}:// proxy"),
                    "set HTTP_PROXY and HTTPS_PROXY to a proxy whose URL starts with http://"
                )
            );
        }
        Ok(())
    }

    fn for_host(&self, scheme: &str, host: &str, port: u16) -> Option<Intercept> {
        self.0.intercept(&format!("{scheme}://{host}:{port}").parse().ok()?)
    }
}

impl Dialler {
    pub fn new(hosts: HostList, kind: ChildKind, company_proxy: Arc<CompanyProxy>) -> Self {
        Self { hosts, kind, company_proxy, refusals: Mutex::default() }
    }

    /// Connects to a host for a URL of this scheme. A name that is not listed is not even looked up.
    pub async fn host(&self, scheme: &str, host: &str, port: u16) -> Result<OpenedStream, DialError> {
        if !self.hosts.lists(host, port) {
            self.refuse(format!("{host}:{port}"), None);
            return Err(DialError::NotListed);
        }
        // The name is looked up once, and only the addresses that were checked are dialled.
        let found = addresses_of(host, port).await;
        let (allowed, private): (Vec<SocketAddr>, Vec<SocketAddr>) =
            found.iter().flatten().partition(|address| self.hosts.may_lead_to(**address));
        let is_local = allowed.iter().any(|address| address.ip().is_loopback());
        let proxy = self.company_proxy.for_host(scheme, host, port).filter(|_| !is_local);
        // The company's proxy looks the name up again, and could take any of its addresses.
        if let Some(&address) = private.iter().min().filter(|_| allowed.is_empty() || proxy.is_some()) {
            self.refuse(format!("{host}:{port}"), Some(address));
            return Err(DialError::Private(address));
        }
        let Some(proxy) = proxy else { return Ok(OpenedStream::ToHost(connect(&found.map(|_| allowed)?).await?)) };
        // Behind such a proxy, a machine often cannot look up any name of the internet. So that is no reason to refuse.
        let (proxy_host, proxy_port) = (proxy.uri().host().unwrap_or_default(), proxy.uri().port_u16().unwrap_or(80));
        let stream = async { connect(&addresses_of(proxy_host, proxy_port).await?).await }.await;
        let stream =
            stream.map_err(|error| io::Error::other(format!("this machine's proxy does not answer: {error}")))?;
        Ok(OpenedStream::ToProxy { stream, authorization: proxy.basic_auth().cloned() })
    }

    pub async fn local_port(&self, address: SocketAddr) -> Result<TcpStream, DialError> {
        if !self.hosts.local_ports().any(|listed| listed == address) {
            return Err(DialError::NotListed);
        }
        Ok(connect(&[address]).await?)
    }

    /// Notes that a listed host could not be reached, and returns the words for that.
    pub fn miss(&self, host: &str, cause: &DialError) -> String {
        let text = format!("{host} is listed, but cannot be reached: {cause}");
        self.note_trouble(text.clone());
        text
    }

    pub fn note_trouble(&self, text: String) {
        self.refusals.lock().trouble = Some(text);
    }

    pub fn refuse(&self, host: String, private_address: Option<SocketAddr>) {
        self.refusals.lock().add(RefusedHost {
            host,
            list: self.kind.to_string(),
            private_address: private_address.map(|address| address.to_string()),
        });
    }
}

async fn addresses_of(host: &str, port: u16) -> io::Result<Vec<SocketAddr>> {
    match address_in(host) {
        Some(address) => Ok(vec![SocketAddr::new(address, port)]),
        None => Ok(lookup_host((host, port)).await?.collect()),
    }
}

async fn connect(addresses: &[SocketAddr]) -> io::Result<TcpStream> {
    if addresses.is_empty() {
        return Err(io::Error::other("it has no address"));
    }
    let tries = addresses.iter().zip(0..).map(|(address, position)| {
        Box::pin(async move {
            if position > 0 {
                tokio::time::sleep(NEXT_ADDRESS_AFTER * position).await;
            }
            TcpStream::connect(address).await
        })
    });
    let (stream, _) = tokio::time::timeout(CONNECT_TIMEOUT, select_ok(tries)).await??;
    stream.set_nodelay(true)?;
    Ok(stream)
}
