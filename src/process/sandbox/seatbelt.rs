//! The Seatbelt backend, for macOS: a child runs under `sandbox-exec`, with a profile that is written for it.

use std::net::SocketAddr;
use std::path::Path;

use anyhow::{Result, ensure};

use super::backend::SandboxBackend;
use super::hint::{self, ClosedPaths};
use super::real_paths::real_path;
use super::shared_paths::SharedPaths;
use crate::plan::SandboxSettings;
use crate::process::{ChildSettings, Command};

/// The whole path is given, so that nothing on PATH can stand in for it.
const PROGRAM: &str = "/usr/bin/sandbox-exec";
/// The rules that every child has.
const BASE: &str = include_str!("seatbelt.sb");
const OPEN_NETWORK: &str = r#"(allow network-bind network-inbound (local ip "*:*"))
(allow network-outbound (remote ip "*:*") (literal "/private/var/run/mDNSResponder"))
(allow mach-lookup
  (global-name "com.apple.SystemConfiguration.DNSConfiguration")
  (global-name "com.apple.SystemConfiguration.configd")
  (global-name "com.apple.dnssd.service")
  (global-name "com.apple.networkd"))
"#;
/// A rule that names an operation outranks one with a `*`, so these name what [`HIDE`] names.
const READ: &str = "allow file-read* file-read-data file-read-xattr file-map-executable";
const WRITE: &str = "allow file-read* file-read-data file-read-xattr file-map-executable file-write*";
const HIDE: &str = "deny file-read-data file-read-xattr";

pub struct Seatbelt {
    /// The rules that all the children of the run share.
    shared: Profile,
    cuts_network: bool,
    opens_unix_sockets: bool,
}

/// A profile, in which a later rule overrules an earlier one. Its paths are parameters, and so need no quoting.
#[derive(Clone)]
struct Profile {
    rules: String,
    parameters: Vec<String>,
}

impl Seatbelt {
    pub fn new(paths: &SharedPaths, settings: &SandboxSettings) -> Result<Self> {
        ensure!(cfg!(target_os = "macos"), "it exists only on macOS");
        Ok(Self::with_rules(paths, settings.cuts_network(), settings.unix_sockets))
    }

    fn with_rules(paths: &SharedPaths, cuts_network: bool, opens_unix_sockets: bool) -> Self {
        let mut shared = Profile { rules: BASE.to_owned(), parameters: Vec::new() };
        // Between a root and a hidden path the nearer one decides, so the deepest come last.
        let roots = paths.roots.iter().map(|root| (real_path(root), READ));
        let mut rules: Vec<_> = roots.chain(paths.hidden.iter().map(|hidden| (hidden.clone(), HIDE))).collect();
        rules.sort();
        for (path, rule) in rules {
            shared.add(rule, &path);
        }
        for path in &paths.policy.read {
            shared.add(READ, path);
        }
        for path in &paths.policy.write {
            shared.add_writable(path);
        }
        if !cuts_network {
            shared.rules += OPEN_NETWORK;
        }
        if opens_unix_sockets {
            shared.rules += "(allow network-outbound (remote unix-socket))\n";
        }
        Self { shared, cuts_network, opens_unix_sockets }
    }
}

impl SandboxBackend for Seatbelt {
    fn name(&self) -> &'static str {
        "seatbelt"
    }

    fn confine(&self, command: &mut Command, child: &ChildSettings) {
        let mut profile = self.shared.clone();
        // A child must not be able to swap its directory for a link, and so widen the next child's profile.
        for path in child.readable.iter().filter(|path| !path.is_symlink()) {
            profile.add(READ, path);
        }
        for path in child.writable.iter().filter(|path| !path.is_symlink()) {
            profile.add_writable(path);
        }
        for port in command.open_ports.iter().map(SocketAddr::port) {
            profile.rules += &format!("(allow network-outbound (remote tcp \"localhost:{port}\"))\n");
        }
        let start = vec![PROGRAM.to_owned(), "-p".to_owned(), profile.rules];
        command.argv = [start, profile.parameters, vec!["--".to_owned()], std::mem::take(&mut command.argv)].concat();
    }

    fn has_namespaces(&self) -> bool {
        false
    }

    fn enforced(&self) -> Vec<&'static str> {
        let mut protections = vec!["files", "truncation", "signals"];
        if !self.opens_unix_sockets {
            protections.push("unix-sockets");
        }
        protections
    }

    fn explain_denial(&self, output: &str, paths: &SharedPaths, child: &ChildSettings) -> Option<String> {
        // A refused connection to a port reads like one to a socket.
        let about_sockets = hint::about_sockets(output).filter(|_| !self.opens_unix_sockets && !self.cuts_network);
        about_sockets.or_else(|| hint::about_paths(output, paths, child, ClosedPaths::AreRefused))
    }
}

impl Profile {
    /// Adds a rule for a path and all under it. Seatbelt judges real paths, such as `/private/tmp` for `/tmp`.
    fn add(&mut self, rule: &str, path: &Path) {
        let name = format!("PATH_{}", self.parameters.len());
        self.rules += &format!("({rule} (subpath (param \"{name}\")))\n");
        self.parameters.push(format!("-D{name}={}", real_path(path).display()));
    }

    /// Lets a child change a directory, and have Unix sockets of its own there.
    fn add_writable(&mut self, path: &Path) {
        self.add(&format!("{WRITE} network-bind network-inbound network-outbound"), path);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns the rules after the base, with each parameter's value in its place, and the child's command line.
    fn confined(cuts_network: bool, child: &ChildSettings, open_ports: &[&str]) -> (Vec<String>, Vec<String>) {
        let roots = vec!["/no/home/tools".into(), "/no".into()];
        let paths = SharedPaths { roots, hidden: vec!["/no/home".into()], ..SharedPaths::default() };
        let mut command = Command::new(["-c", "true"], Path::new("/"));
        command.open_ports = open_ports.iter().map(|address| address.parse().unwrap()).collect();
        Seatbelt::with_rules(&paths, cuts_network, false).confine(&mut command, child);

        assert_eq!(command.argv[..2], [PROGRAM, "-p"]);
        let mut rules = command.argv[2].strip_prefix(BASE).unwrap().to_owned();
        assert!(!rules.contains("/no"), "a path is in the profile's own text");
        let end = command.argv.iter().position(|word| word == "--").unwrap();
        for (name, value) in command.argv[3..end].iter().map(|word| word[2..].split_once('=').unwrap()) {
            rules = rules.replace(&format!("(param \"{name}\")"), value);
        }
        (rules.lines().map(str::to_owned).collect(), command.argv[end + 1..].to_vec())
    }

    #[test]
    fn the_nearest_rule_for_a_path_comes_last() {
        let child = ChildSettings { writable: vec!["/no/home/a \") (b".into()], ..ChildSettings::default() };

        let (rules, argv) = confined(true, &child, &[]);

        let expected = [
            format!("({READ} (subpath /no))"),
            format!("({HIDE} (subpath /no/home))"),
            format!("({READ} (subpath /no/home/tools))"),
            format!("({WRITE} network-bind network-inbound network-outbound (subpath /no/home/a \") (b))"),
        ];
        assert_eq!(rules, expected);
        assert_eq!(argv, ["-c", "true"]);
    }

    #[test]
    fn a_cut_network_leaves_only_the_gateways_ports() {
        let about_network = |cuts_network, ports| {
            let (mut rules, _) = confined(cuts_network, &ChildSettings::default(), ports);
            rules.retain(|rule| rule.contains("network-outbound"));
            rules
        };

        assert!(!BASE.contains("network-outbound") && BASE.contains("(deny default)"));
        assert_eq!(
            about_network(true, &["127.0.0.1:4000"]),
            ["(allow network-outbound (remote tcp \"localhost:4000\"))"]
        );
        assert!(about_network(false, &[])[0].contains("(remote ip \"*:*\")"));
    }
}
