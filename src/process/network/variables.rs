//! The variables by which a child's programs find the proxy of its gateway.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use crate::plan::HostList;

const PROXY_VARIABLES: [&str; 8] = [
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "ALL_PROXY",
    "http_proxy",
    "https_proxy",
    "all_proxy",
    // From its second version on, Yarn reads only its own.
    "YARN_HTTP_PROXY",
    "YARN_HTTPS_PROXY",
];
/// A suite's own servers are on the child's loopback, where the proxy cannot reach. The listed local ports are there too.
///
/// `[::1]` is left out, since Python's httpx fails on every request if it is there.
const OWN_LOOPBACK: &str = "localhost,127.0.0.1,::1,0.0.0.0,127.0.0.0/8";
/// A JVM reads no proxy from the environment. These pass it options without a line on stderr.
const JVM_VARIABLES: [&str; 2] = ["MAVEN_OPTS", "GRADLE_OPTS"];

pub fn point_at(env: &mut BTreeMap<String, String>, proxy: SocketAddr, hosts: &HostList) {
    env.extend(PROXY_VARIABLES.map(|name| (name.to_owned(), format!("http://{proxy}"))));
    env.extend(["NO_PROXY", "no_proxy"].map(|name| (name.to_owned(), own_names(hosts))));
    // Without this, Node's own `fetch` passes the proxy by.
    env.entry("NODE_USE_ENV_PROXY".to_owned()).or_insert_with(|| "1".to_owned());

    let (host, port) = (proxy.ip(), proxy.port());
    let options = format!(
        "-Dhttp.proxyHost={host} -Dhttp.proxyPort={port} -Dhttps.proxyHost={host} -Dhttps.proxyPort={port} \
         -Daether.connector.http.useSystemProperties=true"
    );
    for name in JVM_VARIABLES {
        // Of two options with one name, the later counts.
        let all = env.get(name).map_or_else(|| options.clone(), |own| format!("{own} {options}"));
        env.insert(name.to_owned(), all);
    }
}

/// Adds the machine's name to those of its loopback, unless programs would take it for the end of a listed name.
fn own_names(hosts: &HostList) -> String {
    let machine = rustix::system::uname().nodename().to_string_lossy().to_lowercase();
    let ends_alike = |host: String| host.split(':').next().is_some_and(|name| name.ends_with(&machine));
    let is_usable = !machine.is_empty() && !hosts.0.iter().map(ToString::to_string).any(ends_alike);
    if is_usable { format!("{OWN_LOOPBACK},{machine}") } else { OWN_LOOPBACK.to_owned() }
}
