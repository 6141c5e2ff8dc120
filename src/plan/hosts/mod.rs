//! The rule that says which hosts a child may reach. It looks nothing up and dials nothing.

pub mod presets;
#[cfg(test)]
mod tests;

use core::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::fmt;

use ipnet::{IpNet, Ipv4Net, Ipv6Net};

/// An entry without a port allows these two.
const WEB_PORTS: [u16; 2] = [80, 443];
const LONGEST_NAME: usize = 253;
const LONGEST_LABEL: usize = 63;

/// The IPv4 addresses that lead to this machine, or to its cloud's metadata. No range in a list includes them.
const OF_THIS_MACHINE: [Ipv4Net; 5] = [
    Ipv4Net::new_assert(Ipv4Addr::UNSPECIFIED, 8),
    Ipv4Net::new_assert(Ipv4Addr::new(127, 0, 0, 0), 8),
    Ipv4Net::new_assert(Ipv4Addr::new(169, 254, 0, 0), 16),
    // Alibaba Cloud and Azure serve a machine's settings at these two.
    Ipv4Net::new_assert(Ipv4Addr::new(100, 100, 100, 200), 32),
    Ipv4Net::new_assert(Ipv4Addr::new(168, 63, 129, 16), 32),
];
/// AWS serves a machine's settings in this range too.
const IPV6_METADATA: Ipv6Net = Ipv6Net::new_assert(Ipv6Addr::new(0xfd00, 0xec2, 0, 0, 0, 0, 0, 0), 32);
/// The other IPv4 addresses that are not the internet's: RFC 1918, 6598, 6890 and 2544, then multicast and above.
const PRIVATE: [Ipv4Net; 7] = [
    Ipv4Net::new_assert(Ipv4Addr::new(10, 0, 0, 0), 8),
    Ipv4Net::new_assert(Ipv4Addr::new(172, 16, 0, 0), 12),
    Ipv4Net::new_assert(Ipv4Addr::new(192, 168, 0, 0), 16),
    Ipv4Net::new_assert(Ipv4Addr::new(100, 64, 0, 0), 10),
    Ipv4Net::new_assert(Ipv4Addr::new(192, 0, 0, 0), 24),
    Ipv4Net::new_assert(Ipv4Addr::new(198, 18, 0, 0), 15),
    Ipv4Net::new_assert(Ipv4Addr::new(224, 0, 0, 0), 3),
];

/// One entry of a list, such as `*.example.org` or `127.0.0.1:5432`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct AllowedHost {
    pattern: HostPattern,
    port: Option<u16>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
enum HostPattern {
    Name(String),
    /// Every name that ends in this text, which starts with a dot.
    NamesEndingIn(String),
    Address(IpAddr),
    Range(IpNet),
}

/// The hosts that one kind of child may reach.
#[derive(Debug, Clone, Default)]
pub struct HostList(pub Vec<AllowedHost>);

impl HostList {
    /// Tells whether a child may ask for this host, which is a name or an address as a URL has it.
    pub fn lists(&self, host: &str, port: u16) -> bool {
        if let Some(address) = address_in(host) {
            return self.lists_address(SocketAddr::new(address, port));
        }
        let name = host.strip_suffix('.').unwrap_or(host).to_ascii_lowercase();
        let fits = |pattern: &HostPattern| match pattern {
            HostPattern::Name(listed) => name == *listed,
            HostPattern::NamesEndingIn(ending) => name.ends_with(ending),
            HostPattern::Address(_) | HostPattern::Range(_) => false,
        };
        is_host_name(&name) && self.patterns_for(port).any(fits)
    }

    /// Tells whether a listed name may lead to this address. A private one must be listed too.
    pub fn may_lead_to(&self, address: SocketAddr) -> bool {
        is_public(address.ip()) || self.lists_address(address)
    }

    /// Lists the ports of this machine's loopback that a child may reach.
    pub fn local_ports(&self) -> impl Iterator<Item = SocketAddr> {
        self.0.iter().filter_map(|host| match host.pattern {
            HostPattern::Address(address) if address.is_loopback() => Some(SocketAddr::new(address, host.port?)),
            _ => None,
        })
    }

    pub fn has_local_ports(&self) -> bool {
        self.local_ports().next().is_some()
    }

    fn lists_address(&self, asked: SocketAddr) -> bool {
        let address = asked.ip().to_canonical();
        self.patterns_for(asked.port()).any(|pattern| match pattern {
            HostPattern::Address(listed) => address == *listed,
            HostPattern::Range(range) => range.contains(&address) && !is_of_this_machine(address),
            HostPattern::Name(_) | HostPattern::NamesEndingIn(_) => false,
        })
    }

    fn patterns_for(&self, port: u16) -> impl Iterator<Item = &HostPattern> {
        let has_port = move |host: &&AllowedHost| host.port.map_or(WEB_PORTS.contains(&port), |listed| listed == port);
        self.0.iter().filter(has_port).map(|host| &host.pattern)
    }
}

impl AllowedHost {
    /// Reads an entry. The error says how to write it.
    pub fn parse(written: &str) -> Result<Self, &'static str> {
        let text = written.trim().to_ascii_lowercase();
        if text.contains("://") || text.contains('@') {
            return Err("give only the host and its port, such as `packages.example.com:8443`");
        }
        let (host, port) = match text.rsplit_once(':') {
            Some((host, port)) if !host.contains(':') || host.ends_with(']') => {
                let port = port.parse().ok().filter(|port| *port > 0);
                (host, Some(port.ok_or("after the colon, give one port from 1 to 65535, and no path")?))
            }
            _ => (text.as_str(), None),
        };
        match HostPattern::parse(host)? {
            HostPattern::Address(address) if address.is_loopback() && port.is_none() => {
                Err("name the port, such as `127.0.0.1:5432`")
            }
            pattern => Ok(Self { pattern, port }),
        }
    }

    /// Tells whether this is the name `localhost`, which leads only to private addresses.
    pub fn is_localhost(&self) -> bool {
        matches!(&self.pattern, HostPattern::Name(name) if name == "localhost")
    }
}

impl From<SocketAddr> for AllowedHost {
    fn from(address: SocketAddr) -> Self {
        Self { pattern: HostPattern::Address(address.ip()), port: Some(address.port()) }
    }
}

impl HostPattern {
    fn parse(host: &str) -> Result<Self, &'static str> {
        const FOR_THIS_MACHINE: &str = "for a port of this machine, write such as `127.0.0.1:5432`";
        if let Some(address) = address_in(host) {
            return if address.is_unspecified() { Err(FOR_THIS_MACHINE) } else { Ok(Self::Address(address)) };
        }
        if let Ok(range) = without_brackets(host).parse::<IpNet>() {
            if range.network().is_loopback() {
                return Err(FOR_THIS_MACHINE);
            }
            let is_one_address = range.prefix_len() == range.max_prefix_len();
            return Ok(if is_one_address { Self::Address(range.addr()) } else { Self::Range(range.trunc()) });
        }
        let host = host.strip_suffix('.').unwrap_or(host);
        match host.strip_prefix("*.") {
            Some(name) if is_host_name(name) => Ok(Self::NamesEndingIn(format!(".{name}"))),
            None if is_host_name(host) => Ok(Self::Name(host.to_owned())),
            _ if host == "*" => Err("to allow every host, remove `allow_hosts`"),
            _ if host.contains('*') || host.starts_with('.') => Err("for all names under one, write `*.example.org`"),
            _ if host.contains('/') => Err("leave out the path: a host is allowed whole"),
            _ if !host.is_ascii() => Err("write the name in its ASCII form, which starts with `xn--`"),
            _ => Err("give one name, address or range, such as `example.org`, `10.1.2.3` or `10.0.0.0/8`"),
        }
    }
}

impl fmt::Display for AllowedHost {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let host = match &self.pattern {
            HostPattern::Name(name) => name.clone(),
            HostPattern::NamesEndingIn(ending) => format!("*{ending}"),
            HostPattern::Address(address) => address.to_string(),
            HostPattern::Range(range) => range.to_string(),
        };
        match self.port {
            Some(port) if host.contains(':') => write!(out, "[{host}]:{port}"),
            Some(port) => write!(out, "{host}:{port}"),
            None => out.write_str(&host),
        }
    }
}

/// Reads a host that is an address. An IPv4 address that is written as an IPv6 one counts as the former.
pub fn address_in(host: &str) -> Option<IpAddr> {
    without_brackets(host).parse().ok().map(|address: IpAddr| address.to_canonical())
}

fn without_brackets(host: &str) -> &str {
    host.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(host)
}

/// A name's last label is no number, since a resolver would read `127.1` or `0x7f000001` as an address.
fn is_host_name(name: &str) -> bool {
    let is_label = |label: &str| {
        (1..=LONGEST_LABEL).contains(&label.len())
            && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
    };
    let last = name.rsplit('.').next().unwrap_or_default();
    let ends_in_number = last.starts_with("0x") || last.bytes().all(|byte| byte.is_ascii_digit());
    name.len() <= LONGEST_NAME && name.split('.').all(is_label) && !ends_in_number
}

fn is_of_this_machine(address: IpAddr) -> bool {
    match without_translation(address) {
        IpAddr::V4(address) => OF_THIS_MACHINE.iter().any(|range| range.contains(&address)),
        IpAddr::V6(address) => {
            address.is_loopback()
                || address.is_unspecified()
                || address.is_unicast_link_local()
                || IPV6_METADATA.contains(&address)
        }
    }
}

fn is_public(address: IpAddr) -> bool {
    match without_translation(address) {
        IpAddr::V4(address) => !OF_THIS_MACHINE.iter().chain(&PRIVATE).any(|range| range.contains(&address)),
        // The internet's addresses start with the bits 001. Teredo and 6to4 are tunnels to any IPv4 address.
        IpAddr::V6(address) => match address.segments() {
            [0x2001, 0, ..] | [0x2002, ..] => false,
            [first, ..] => first >> 13 == 1,
        },
    }
}

/// Gives the IPv4 address that an IPv6 one stands for, if it is mapped (RFC 4291) or translated (RFC 6052).
fn without_translation(address: IpAddr) -> IpAddr {
    match address {
        IpAddr::V6(address) if matches!(address.segments(), [0x64, 0xff9b, 0, 0, 0, 0, ..]) => {
            Ipv4Addr::from_bits(address.to_bits() as u32).into()
        }
        _ => address.to_canonical(),
    }
}
