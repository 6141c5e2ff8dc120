//! What namespaces add to Landlock: a `/tmp` and Unix sockets of the child's own, on a kernel like a hosted runner's.

use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::net::{SocketAddr, UnixListener};
use std::path::Path;

use serde_json::json;

use crate::support::{Output, Project, assert_contains, refuse_system_call};

/// Listens on the socket that it is given, and connects to it. A name that starts with `@` is abstract.
const SOCKET_SCRIPT: &str = r#"use Socket;
my ($verb, $name) = @ARGV;
$name =~ s/^@/\0/;
my $address = pack("S", AF_UNIX) . $name;
socket(my $server, AF_UNIX, SOCK_STREAM, 0) && socket(my $client, AF_UNIX, SOCK_STREAM, 0) or die "socket: $!\n";
if ($verb eq "listen") { bind($server, $address) && listen($server, 1) or die "bind: $!\n" }
connect($client, $address) or die "connect: $!\n";
"#;

fn hosted_project() -> Project {
    let mut project = Project::new();
    project.set_env("PARAPH_LANDLOCK_ABI", 7);
    project.commit(&[("socket.pl", SOCKET_SCRIPT)]);
    project
}

fn node(script: &str) -> String {
    format!("id: try, command: {}", json!(script))
}

#[test]
fn tmp_is_shared_within_a_worktree_and_with_nobody_else() {
    let project = hosted_project();
    let hosts = tempfile::NamedTempFile::new_in("/tmp").unwrap();
    let own = format!("{}-own", hosts.path().display());
    let policy = format!(
        "setup: test ! -e {own} && echo set up > {own}\n\
         gates: {{check: {{command: grep -q 'set up' {own} && test ! -e {}}}}}",
        hosts.path().display()
    );
    project.policy(&policy, &[("a", &format!("echo spoilt > {own} && echo a > a.txt"))]);

    // The check on a fresh clone would run on the host's own `/tmp`, so this run goes without it.
    Output::of(&mut project.run_command(&["@a"], &[]).0).exits(0);

    assert!(!Path::new(&own).exists());
}

#[test]
fn a_child_has_sockets_of_its_own_and_none_of_the_hosts() {
    let project = hosted_project();
    project.write("../data/deep/table.csv", "");
    project.policy("sandbox: {read: [../data]}", &[]);
    let name = project.root.display();
    let files = ["hidden.sock", "data/near.sock", "data/deep/far.sock"].map(|path| format!("{name}/{path}"));
    let mut listeners: Vec<_> = files.iter().map(|path| UnixListener::bind(path).unwrap()).collect();
    listeners.push(UnixListener::bind_addr(&SocketAddr::from_abstract_name(name.to_string()).unwrap()).unwrap());
    let script = format!(
        "for own in /tmp/a $TMPDIR/b ~/c d @{name}-own; do perl socket.pl listen $own || exit; done
         for host in {} @{name}; do perl socket.pl connect $host && echo $host; done; true",
        files.join(" ")
    );

    let run = project.run(&[&node(&script)], &[], 0);

    assert!(!run.output("try").contains(&name.to_string()), "{}", run.output("try"));
    for listener in listeners {
        listener.set_nonblocking(true).unwrap();
        assert!(listener.accept().is_err());
    }
    assert_contains(&run.statement()["predicate"]["isolation"]["enforced"].to_string(), "unix-sockets");
}

#[test]
fn a_policy_that_opens_the_hosts_sockets_still_gets_its_own_tmp() {
    let project = hosted_project();
    project.policy("sandbox: {unix_sockets: true}", &[]);
    let socket = project.root.join("dummy.sock");
    let _listener = UnixListener::bind(&socket).unwrap();
    let script = format!("perl socket.pl connect {} && mktemp -p /tmp", socket.display());

    let run = project.run(&[&node(&format!("{script} && ! cat {}", project.key.display()))], &[], 0);

    assert!(!Path::new(run.output("try").trim()).exists());
}

#[test]
fn a_toolchain_under_tmp_is_reached_through_its_links_and_stays_read_only() {
    let mut project = hosted_project();
    let program = project.write("../tools/v1/bin/shop", "#!/bin/sh\necho shop\n");
    std::fs::set_permissions(&program, PermissionsExt::from_mode(0o755)).unwrap();
    std::fs::create_dir(project.root.join("links")).unwrap();
    symlink("v1", project.root.join("tools/current")).unwrap();
    symlink("../tools/current/bin/shop", project.root.join("links/shop")).unwrap();
    project.set_env("PATH", format!("{}/links:{}", project.root.display(), project.env["PATH"]));

    let run = project.run(&[&node(&format!("shop && ! touch {0} && ! rm {0}", program.display()))], &[], 0);

    assert_eq!(run.output("try"), "shop\n");
}

#[test]
fn a_child_keeps_its_user_its_devices_and_its_renames_but_cannot_move_its_directories() {
    let script = "echo x > $TMPDIR/a && ln $TMPDIR/a a && touch /dev/shm/a && test -c /dev/ptmx && exec 3<>/dev/ptmx
        for directory in $PWD ${PWD%/*} ~ $TMPDIR ${TMPDIR%/*}; do mv $directory $directory.old && exit 1; done
        test -f a && id -u > /dev/stdout";

    let project = hosted_project();
    let run = project.run(&[&node(script)], &[], 0);

    assert_eq!(run.output("try"), format!("{}\n", rustix::process::getuid().as_raw()));
}

#[test]
fn without_namespaces_the_confinement_stays_and_the_remedy_is_said_once() {
    // Containers refuse the first call. Under Ubuntu's AppArmor it succeeds, and mounting is what fails.
    for call in [libc::SYS_unshare, libc::SYS_open_tree] {
        let project = hosted_project();
        let script = format!("! perl socket.pl listen own && ! mktemp -p /tmp && ! cat {}", project.key.display());
        let (mut command, _) = project.run_command(&[&node(&script), "id: other, command: 'true'"], &[]);

        let output = Output::of(refuse_system_call(&mut command, call)).exits(0);

        assert_eq!(output.json()["sandbox"], "landlock");
        assert_eq!(output.stderr.matches("no /tmp of their own and cannot use Unix sockets").count(), 1);
        output.says("to mend that");
    }
}

#[test]
fn shared_memory_and_terminals_are_private_whatever_else_the_policy_opens() {
    let hosts = tempfile::NamedTempFile::new_in("/dev/shm").unwrap();
    let _terminal = pty_process::blocking::open().unwrap();
    let own = format!("{}-own", hosts.path().display());
    let script = format!("ls /dev/shm /dev/pts && touch {own} && exec 3<>/dev/ptmx && test -c /dev/pts/0");
    for sandbox in ["{}", "{unix_sockets: true}", "{write: [/dev]}", "{read: [/]}"] {
        let project = hosted_project();
        project.policy(&format!("sandbox: {sandbox}"), &[]);

        let run = project.run(&[&node(&script)], &[], 0);

        assert_eq!(run.output("try"), "/dev/pts:\nptmx\n\n/dev/shm:\n", "with {sandbox}");
        assert!(!Path::new(&own).exists(), "with {sandbox}");
    }
}

#[test]
fn what_one_round_leaves_in_shared_memory_is_gone_in_the_next() {
    let project = hosted_project();
    let gate = "gates: {check: {command: test ! -e /dev/shm/left && touch /dev/shm/left}}";
    project.policy(gate, &[("a", "echo a > a.txt"), ("b", "echo b > b.txt")]);

    // The check on a fresh clone would use the host's own shared memory, so this run goes without it.
    let output = Output::of(&mut project.run_command(&["@a", "@b"], &[]).0).exits(0);

    assert!(output.json()["gates"].as_array().unwrap().iter().all(|gate| gate["status"] == "passed"));
}
