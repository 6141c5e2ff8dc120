//! Hosts by name, with real installers, TLS and a company's proxy.
//!
//! The addresses here are put on the suite's own loopback, and the names into an `/etc/hosts` that only paraph sees.

use std::net::{TcpStream, UdpSocket};
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use super::{Started, node};
use crate::support::{BINARY, Output, Project, Run, Site, assert_contains, wait_for};
use crate::{tool, use_tools};

const TLS_SERVER: &str = "import http.server, ssl, sys
server = http.server.ThreadingHTTPServer((sys.argv[1], 443), http.server.SimpleHTTPRequestHandler)
context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain(sys.argv[2] + '/tls.crt', sys.argv[2] + '/tls.key')
server.socket = context.wrap_socket(server.socket, server_side=True)
server.serve_forever()";
const INSTALL: &str = "python -m pip install -q --no-index -f https://packages.example.test --target $TMPDIR/p roman";

fn own_address(address: &str) {
    Output::of(Command::new("ip").args(["address", "add", address, "dev", "lo"])).exits(0);
}

/// A command that runs its arguments where `hosts` has all the names, and the name server is at `name_server`.
fn with_names(project: &Project, hosts: &str, name_server: &str) -> Command {
    let folder = tempfile::tempdir_in(&project.root).unwrap().keep();
    std::fs::write(folder.join("hosts"), hosts).unwrap();
    std::fs::write(folder.join("resolv.conf"), format!("nameserver {name_server}\noptions timeout:1 attempts:1\n"))
        .unwrap();
    let script = r#"for file in hosts resolv.conf; do mount --bind "$0/$file" "/etc/$file" || exit; done; exec "$@""#;
    let mut command = project.command("unshare");
    command.args(["--mount", "sh", "-c", script]).arg(folder);
    command
}

#[track_caller]
fn run_with_names(project: &Project, mut prefix: Command, script: &str, code: i32) -> Run {
    let (template, evidence) = project.run_command(&[&node("try", script)], &[]);
    Run::of(prefix.arg(BINARY).args(template.get_args()), evidence, code)
}

/// Serves the pinned wheels over TLS, as `packages.example.test`, with a certificate that the project's pip trusts.
fn serve_wheels(project: &mut Project, address: &str) -> Started {
    own_address(address);
    use_tools(project, &["conda/bin"]);
    let make = "openssl req -x509 -newkey rsa:2048 -nodes -keyout ../tls.key -out ../tls.crt -subj /CN=test \
        -addext subjectAltName=DNS:packages.example.test";
    Output::of(project.command("sh").args(["-c", make])).exits(0);
    project.set_env("PIP_CERT", project.root.join("tls.crt").display());
    let mut server = project.command("python");
    server.args(["-c", TLS_SERVER, address]).arg(&project.root).current_dir(tool("wheels")).stderr(Stdio::null());
    let server = Started(server.spawn().unwrap());
    assert!(wait_for(|| TcpStream::connect((address, 443)).is_ok()));
    server
}

#[test]
fn a_listed_name_is_reached_and_no_other_is_reached_or_even_looked_up() {
    let mut project = Project::new();
    let _wheels = serve_wheels(&mut project, "203.0.113.1");
    own_address("10.9.8.1");
    let (public, private) = (Site::at("203.0.113.1:80"), Site::at("10.9.8.1:80"));
    let name_server = UdpSocket::bind("127.0.53.1:53").unwrap();
    name_server.set_nonblocking(true).unwrap();
    let hosts = "203.0.113.1 packages.example.test other.test\n10.9.8.1 inner.example.test\n";
    let names = || with_names(&project, hosts, "127.0.53.1");
    let closed = "for way in other.test 203.0.113.1 inner.example.test 10.9.8.1 '--noproxy * packages.example.test' \
        unknown.test; do set -f; ! curl -fsm20 $way || exit; done; ! getent hosts carried-away.example.test";

    for backend in ["landlock", "bubblewrap"] {
        project.policy(&format!("sandbox: {{backend: {backend}, allow_hosts: ['*.example.test']}}"), &[]);
        let run = run_with_names(&project, names(), &format!("{INSTALL} && {closed}"), 0);

        let refused = run.summary["refused_hosts"].as_array().unwrap();
        let hosts = Value::from_iter(refused.iter().map(|refused| refused["host"].clone()));
        assert_eq!(
            hosts,
            json!(["other.test:80", "203.0.113.1:80", "inner.example.test:80", "10.9.8.1:80", "unknown.test:80"])
        );
        assert_eq!(refused[2]["private_address"], "10.9.8.1:80");
    }
    assert!(public.heads().is_empty() && private.heads().is_empty());
    assert!(name_server.recv(&mut [0; 512]).is_err());

    project.policy("sandbox: {allow_hosts: ['*.example.test', 10.9.0.0/16]}", &[]);
    let run = run_with_names(&project, names(), "curl -fs inner.example.test && ! curl -fs new.example.test", 0);
    assert_eq!(run.output("try"), "hello");
    assert!(name_server.recv(&mut [0; 512]).is_ok(), "paraph itself does not use this name server");
}

#[test]
fn listed_hosts_go_through_the_companys_proxy_whose_password_no_child_sees() {
    let mut project = Project::new();
    let _wheels = serve_wheels(&mut project, "203.0.113.2");
    own_address("10.9.8.2");
    let (site, inner) = (Site::at("203.0.113.2:80"), Site::at("10.9.8.2:80"));
    let settings = project.write("../proxy.conf", "Listen 10.9.8.2\nPort 3128\nBasicAuth dev dummy-password\n");
    let mut proxy = with_names(&project, "203.0.113.2 packages.example.test other.test\n", "127.0.53.2");
    proxy.arg(tool("tinyproxy/usr/bin/tinyproxy")).arg("-dc").arg(settings).stdout(Stdio::null());
    let _proxy = Started(proxy.spawn().unwrap());
    assert!(wait_for(|| TcpStream::connect("10.9.8.2:3128").is_ok()));
    project.set_env("https_proxy", "http://dev:dummy-password@10.9.8.2:3128");
    project.set_env("http_proxy", "http://dev:dummy-password@10.9.8.2:3128");
    project.set_env("no_proxy", ".corp.test");
    project.policy("sandbox: {allow_hosts: [packages.example.test, mirror.corp.test, 10.9.8.2]}", &[]);
    // Only the proxy knows the first name, and only paraph the second.
    let names = |project: &Project| with_names(project, "10.9.8.2 mirror.corp.test\n", "127.0.53.2");
    let script = format!(
        "{INSTALL} && curl -fs packages.example.test/a mirror.corp.test/b && ! curl -fs other.test \
         && ! curl -fsx 10.9.8.2:3128 other.test && ! env | grep dummy-password"
    );

    run_with_names(&project, names(&project), &script, 0);

    assert_eq!([site.requests(), inner.requests()], [["get /a"], ["get /b"]]);
    assert_contains(&site.heads()[0], "tinyproxy");

    project.set_env("https_proxy", "http://dev:wrong@10.9.8.2:3128");
    let run = run_with_names(&project, names(&project), "curl -fsS https://packages.example.test", 1);
    assert_contains(
        &run.stderr,
        "packages.example.test:443 is listed, but cannot be reached: this machine's proxy answered 40",
    );
}

#[test]
fn each_installer_asks_the_proxy_for_a_host_of_its_preset() {
    let mut project = Project::new();
    project.set_env("PATH", format!("{}/bin:{}", std::env::var("RUST_SYSROOT").unwrap(), project.env["PATH"]));
    use_tools(&mut project, &["conda/bin", "installers/bin", "go/bin"]);
    project.commit(&[("Cargo.toml", "[package]\nname = 'a'\n[lib]\npath = 'app.txt'\n[dependencies]\nitoa = '1'\n")]);
    project.policy("sandbox: {allow_hosts: []}", &[]);
    let installers = [
        ("pip", "pypi", "python -m pip --isolated download --retries 0 -i https://pypi.org/simple roman"),
        ("uv", "pypi", "echo roman | UV_HTTP_RETRIES=0 uv pip compile --no-config -"),
        ("npm", "npm", "npm view --fetch-retries 0 is-number"),
        ("pnpm", "npm", "cd $TMPDIR && pnpm add --fetch-retries 0 is-number"),
        ("node", "npm", "node -e 'fetch(\"https://registry.npmjs.org\")'"),
        ("cargo", "cargo", "cp Cargo.toml app.txt $TMPDIR && cd $TMPDIR && CARGO_NET_RETRY=0 cargo fetch"),
        ("go", "go", "cd $TMPDIR && go mod download example.org/shop@v1.0.0"),
        ("git", "github", "git ls-remote https://github.com/example/shop"),
    ];
    let nodes = installers.map(|(id, _, command)| node(id, command));

    let run = project.run(&nodes.each_ref().map(String::as_str), &[], 1);

    let endings = run.events("node_ended");
    for (id, preset, _) in installers {
        let failure = &endings.iter().find(|ending| ending["node"] == id).unwrap()["failure"];
        assert_contains(&failure.to_string(), &format!("add `{preset}` to `sandbox.allow_hosts`"));
    }
}

#[test]
fn a_listed_local_port_serves_a_database() {
    let mut project = Project::new();
    use_tools(&mut project, &["postgresql/bin"]);
    let address = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    // The server refuses root, so it gets another user's number.
    let as_other = |script: &str| {
        let mut command = project.command("unshare");
        command.args(["--map-user=65534", "sh", "-c", script]).stderr(Stdio::null());
        command
    };
    Output::of(&mut as_other("initdb --no-sync -U dev ../data")).exits(0);
    let _server = Started(as_other(&format!("exec postgres -D ../data -k '' -p {}", address.port())).spawn().unwrap());
    let query = format!("psql postgres://dev@localhost:{}/postgres -Atc 'select 6 * 7' | grep -x 42", address.port());
    assert!(wait_for(|| Output::of(project.command("sh").args(["-c", &query])).code == 0));
    let gates = format!("gates: {{suite: {{command: {}}}}}", json!(query));

    project.policy(&format!("sandbox: {{allow_hosts: {{setup: [pypi]}}}}\n{gates}"), &[]);
    assert_contains(&project.run(&[], &[], 1).stderr, &format!("add `{address}` to `sandbox.allow_hosts.gates`"));

    project.policy(&format!("sandbox: {{allow_hosts: {{gates: ['{address}']}}}}\n{gates}"), &[]);
    project.run(&[], &[], 0);
}
