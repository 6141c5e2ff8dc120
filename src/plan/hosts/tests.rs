use super::*;

fn list(entries: &[&str]) -> HostList {
    HostList(entries.iter().map(|entry| AllowedHost::parse(entry).unwrap()).collect())
}

fn at(address: &str, port: u16) -> SocketAddr {
    SocketAddr::new(address.parse().unwrap(), port)
}

#[test]
fn a_name_is_listed_whole_and_on_its_ports_only() {
    let hosts = list(&["Packages.Example.com.", "*.example.org", "git.example.net:22"]);

    for (host, port) in [
        ("packages.example.com", 443),
        ("PACKAGES.example.com.", 80),
        ("a.example.org", 443),
        ("a.b.example.org", 80),
        ("git.example.net", 22),
    ] {
        assert!(hosts.lists(host, port), "{host}:{port}");
    }
    for (host, port) in [
        ("packages.example.com", 22),
        ("git.example.net", 443),
        ("a.packages.example.com", 443),
        ("packages.example.com.other.test", 443),
        ("packages.example.com..", 443),
        ("example.org", 443),
        (".example.org", 443),
        ("notexample.org", 443),
        ("other.test\0.example.org", 443),
        ("other.test%.example.org", 443),
        ("", 443),
    ] {
        assert!(!hosts.lists(host, port), "{host}:{port}");
    }
}

#[test]
fn a_listed_name_leads_to_no_private_address() {
    let hosts = list(&["example.org"]);

    let private = "0.0.0.0 0.1.2.3 127.0.0.1 127.255.0.9 10.0.0.1 172.16.0.1 172.31.255.255 192.168.1.1 169.254.169.254 \
        100.64.0.1 100.100.100.200 168.63.129.16 192.0.0.192 198.18.0.1 224.0.0.1 255.255.255.255 :: ::1 fe80::1 fc00::1 \
        fd00:ec2::254 fec0::1 ff02::1 ::ffff:127.0.0.1 ::ffff:10.0.0.1 ::127.0.0.1 64:ff9b::a9fe:a9fe 64:ff9b:1::1 \
        2002:7f00:1:: 2001::1";
    for address in private.split_whitespace() {
        assert!(!hosts.may_lead_to(at(address, 443)), "{address}");
    }
    let public = "203.0.113.7 172.15.255.255 172.32.0.0 100.63.0.1 100.128.0.1 223.0.0.1 2001:db8::1 ::ffff:203.0.113.7 \
        64:ff9b::cb00:7107";
    for address in public.split_whitespace() {
        assert!(hosts.may_lead_to(at(address, 443)), "{address}");
        assert!(!hosts.lists(address, 443), "{address}");
    }
}

#[test]
fn a_private_address_counts_once_it_is_listed_itself() {
    let hosts = list(&["10.1.0.0/16", "192.168.0.5:8081", "[fd12::/16]:8443", "127.0.0.1:5432", "[::1]:6379"]);

    for (address, port, is_allowed) in [
        ("10.1.2.3", 443, true),
        ("::ffff:10.1.2.3", 443, true),
        ("10.1.2.3", 22, false),
        ("10.2.0.1", 443, false),
        ("192.168.0.5", 8081, true),
        ("192.168.0.5", 443, false),
        ("fd12::9", 8443, true),
        ("127.0.0.1", 5432, true),
        ("127.0.0.2", 5432, false),
        ("::1", 5432, false),
    ] {
        assert_eq!(hosts.may_lead_to(at(address, port)), is_allowed, "{address} {port}");
        assert_eq!(hosts.lists(address, port), is_allowed, "{address} {port}");
    }
    assert_eq!(Vec::from_iter(hosts.local_ports()), [at("127.0.0.1", 5432), at("::1", 6379)]);
}

#[test]
fn no_range_includes_this_machine_or_its_metadata() {
    let hosts = list(&["0.0.0.0/0", "::/0"]);

    assert!(hosts.lists("10.0.0.1", 80) && hosts.lists("[fd12::1]", 80));
    let closed = "127.0.0.1 0.0.0.0 169.254.169.254 168.63.129.16 [::1] [::] [fe80::1] [fd00:ec2::254] \
        [::ffff:127.0.0.1] [64:ff9b::a9fe:a9fe] 127.1 2130706433 0x7f000001 0177.0.0.1";
    for host in closed.split_whitespace() {
        assert!(!hosts.lists(host, 80), "{host}");
    }
}

#[test]
fn an_entry_is_shown_as_it_can_be_written() {
    let presets = presets::names().flat_map(|name| presets::hosts_of(name).unwrap());
    for entry in ["*.example.org:8443", "10.0.0.0/8", "fd12::1", "[fd12::/16]:1", "[::1]:80"].iter().chain(presets) {
        assert_eq!(AllowedHost::parse(entry).unwrap().to_string(), *entry);
    }
}
