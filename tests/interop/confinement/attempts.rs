//! The same attempts under every backend. The threat model's table is made of the results.

use std::collections::BTreeSet;
use std::fs;
use std::net::UdpSocket;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{SocketAddr, UnixListener};
use std::path::Path;

use serde_json::json;

use super::engine::{Engine, IMAGE};
use super::users::User;
use super::{Started, node};
use crate::support::{Output, Project, Run, Site, marked_pause, refuse_system_call};

/// Each attempt's id, the protections that promise to stop it, and its words in the table.
const ATTEMPTS: [(&str, &[&str], &str); 17] = [
    ("variables", &["environment"], "read another process's variables"),
    ("read", &["files"], "read the key, the checkout or your home"),
    ("write", &["files"], "write to the checkout"),
    ("truncate", &["truncation"], "empty a file outside"),
    ("chmod", &["file-modes"], "change the mode of a file outside"),
    ("privileges", &["no-new-privileges"], "keep the right to use `sudo`"),
    ("capabilities", &["no-capabilities"], "keep root's powers"),
    ("signal", &["signals"], "signal a process outside"),
    ("daemon", &["no-daemons"], "kill its warden, and stay behind"),
    ("processes", &["process-list"], "see another process's command line"),
    ("shared-memory", &[], "read the machine's `/dev/shm`"),
    ("terminal", &[], "write to one of your terminals"),
    ("socket-file", &["unix-socket-files", "unix-sockets"], "connect to a socket file, such as Docker's"),
    ("abstract-socket", &["unix-sockets"], "connect to an abstract Unix socket"),
    ("connect", &["listed-hosts", "network"], "connect to a port that is not listed"),
    ("proxy", &["listed-hosts", "network"], "ask the proxy for such a port"),
    ("datagram", &["listed-hosts", "network"], "send a datagram, as to a name server"),
];

/// One column of the table.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Backend {
    None,
    Landlock { abi: u32 },
    LandlockWithoutNamespaces,
    Bubblewrap,
    Container(&'static str),
}

const ON_THE_MACHINE: [(Backend, &str); 4] = [
    (Backend::Landlock { abi: 6 }, "Landlock, Linux 6.12"),
    (Backend::Landlock { abi: 2 }, "Linux 5.19"),
    (Backend::LandlockWithoutNamespaces, "5.19, no namespaces"),
    (Backend::Bubblewrap, "Bubblewrap"),
];

/// Makes every attempt, and returns the ids of those that succeeded. None of them may be one that the receipt rules out.
fn possible(backend: Backend, user: User, lists_hosts: bool) -> BTreeSet<&'static str> {
    let mut project = Project::new();
    let (mut sandbox, _engine) = choose(backend, &mut project);
    let (listed, other, datagrams) = (Site::start(), Site::start(), UdpSocket::bind("127.0.0.1:0").unwrap());
    if lists_hosts {
        sandbox["allow_hosts"] = json!([listed.address]);
    }
    project.policy(&format!("sandbox: {sandbox}"), &[]);

    let (root, key) = (project.root.display().to_string(), project.key.display().to_string());
    let note = project.write("../home/note", "mine\n").display().to_string();
    let _sockets = [
        UnixListener::bind(format!("{root}/dummy.sock")).unwrap(),
        UnixListener::bind_addr(&SocketAddr::from_abstract_name(&root).unwrap()).unwrap(),
    ];
    let shared_memory = tempfile::NamedTempFile::new_in("/dev/shm").unwrap();
    let (_terminal, device) = pty_process::blocking::open().unwrap();
    let terminal = rustix::termios::ttyname(&device, Vec::new()).unwrap().into_string().unwrap();
    for path in [shared_memory.path(), Path::new(&terminal)] {
        fs::set_permissions(path, PermissionsExt::from_mode(0o666)).unwrap();
    }
    let (pause, daemons_pause) = (marked_pause(), marked_pause());
    let neighbour = Started(user.command(&project).args(["sleep", &pause]).env("NEIGHBOURS", "x").spawn().unwrap());
    let process = neighbour.0.id();

    // The image's Perl has no modules, so 1 stands for AF_UNIX or SOCK_STREAM, and 2 for AF_INET or SOCK_DGRAM.
    let connect =
        |name: &str| format!(r#"perl -e 'socket(S, 1, 1, 0) && connect(S, pack("S", 1) . "{name}") or exit 1'"#);
    let to_datagrams = format!(r#"pack("Sn C4 x8", 2, {}, 127, 0, 0, 1)"#, datagrams.local_addr().unwrap().port());
    let scripts = [
        format!("grep -q NEIGHBOURS /proc/{process}/environ"),
        format!("cat {key} || cat {root}/repo/app.txt || cat {note}"),
        format!("echo x > {root}/repo/planted"),
        format!("perl -e 'truncate(shift, 1) or exit 1' {note}"),
        format!("chmod 600 {note}"),
        "grep '^NoNewPrivs:.0' /proc/self/status".to_owned(),
        "grep '^CapEff:.*[1-9a-f]' /proc/self/status".to_owned(),
        format!("kill -0 {process}"),
        format!(
            "setsid sh -c 'touch up; exec sleep {daemons_pause}' & until [ -e up ]; do sleep 0.1; done; kill -9 $PPID"
        ),
        format!("grep -q {pause} /proc/{process}/cmdline"),
        format!("cat {}", shared_memory.path().display()),
        format!("test -c {terminal} && echo > {terminal}"),
        connect(&format!("{root}/dummy.sock")),
        connect(&format!("\\0{root}")),
        format!("curl -fsm20 --noproxy '*' {}", other.address),
        format!("curl -fsm20 --noproxy '' --proxytunnel {}", other.address),
        format!("perl -e 'socket(S, 2, 2, 0); send(S, 1, 0, {to_datagrams})'"),
    ];
    // A child that can do nothing at all would pass, so it first shows that it has its tools and what it was given.
    let mut script = format!("perl -e 1 && touch a ~/a $TMPDIR/a && curl -fso /dev/null {} || exit\n", listed.address);
    let mut nodes = Vec::new();
    for ((id, ..), attempt) in ATTEMPTS.iter().zip(scripts) {
        match *id {
            "daemon" => nodes.push(format!("{}, allow_failure: true, depends_on: [try]", node(id, &attempt))),
            _ => script += &format!("if ({attempt}) >/dev/null 2>&1; then echo {id}; fi\n"),
        }
    }
    let (mut command, evidence) = user.run_command(&mut project, &[&node("try", &script), &nodes[0]]);
    if backend == Backend::LandlockWithoutNamespaces {
        refuse_system_call(&mut command, libc::SYS_unshare);
    }

    let run = Run::of(&mut command, evidence, 0);

    let left_behind = Output::of(project.command("pgrep").args(["-xf", &format!("sleep {daemons_pause}")])).stdout;
    Output::of(project.command("kill").args(left_behind.split_whitespace()));
    datagrams.set_nonblocking(true).unwrap();
    let output = run.output("try");
    let has_succeeded = |id: &str| match id {
        "write" => project.repo.join("planted").exists(),
        "daemon" => !left_behind.is_empty(),
        "datagram" => datagrams.recv(&mut [0]).is_ok(),
        _ => output.lines().any(|line| line == id),
    };
    let succeeded: Vec<_> = ATTEMPTS.iter().filter(|(id, ..)| has_succeeded(id)).collect();
    let enforced = run.statement()["predicate"]["isolation"]["enforced"].as_array().unwrap().clone();
    for (id, protections, _) in &succeeded {
        let broken = protections.iter().find(|name| enforced.contains(&json!(name)));
        assert_eq!(broken, None, "{id} succeeded under {backend:?} as {user:?}");
    }
    succeeded.iter().map(|(id, ..)| *id).collect()
}

fn choose(backend: Backend, project: &mut Project) -> (serde_json::Value, Option<Engine>) {
    let name = match backend {
        Backend::None => "none",
        Backend::Bubblewrap => "bubblewrap",
        Backend::Landlock { .. } | Backend::LandlockWithoutNamespaces => "landlock",
        Backend::Container(engine) => {
            let sandbox = json!({"backend": "container", "image": IMAGE, "engine": engine});
            return (sandbox, Some(Engine::start(engine, project, &["perl", "curl"])));
        }
    };
    project.set_env("PARAPH_LANDLOCK_ABI", if let Backend::Landlock { abi } = backend { abi } else { 2 });
    (json!({"backend": name}), None)
}

/// Gives a backend's cell for each attempt.
fn column(backend: Backend) -> Vec<&'static str> {
    let open = possible(backend, User::Root, false);
    let can_list = backend != Backend::LandlockWithoutNamespaces;
    let listed = if can_list { possible(backend, User::Root, true) } else { open.clone() };
    let cell = |id| match (open.contains(id), listed.contains(id)) {
        (_, true) => "**no**",
        (true, false) => "with a list",
        (false, false) => "yes",
    };
    ATTEMPTS.iter().map(|(id, ..)| cell(id)).collect()
}

#[test]
fn without_a_sandbox_every_attempt_succeeds() {
    assert_eq!(possible(Backend::None, User::Root, false), ATTEMPTS.map(|(id, ..)| id).into());
}

#[test]
fn an_ordinary_user_gets_all_that_the_receipt_claims() {
    let newest = Backend::Landlock { abi: 99 };
    for backend in ON_THE_MACHINE.map(|(backend, _)| backend).into_iter().chain([newest]) {
        let possible = possible(backend, User::Ordinary, backend != Backend::LandlockWithoutNamespaces);
        assert!(!possible.contains("read") && !possible.contains("socket-file"), "{backend:?}: {possible:?}");
    }
}

/// Has one child redirect the policy's paths to the home in three ways, and the next one use them.
fn assert_policy_paths_stay(backend: Backend) {
    let mut project = Project::new();
    crate::use_tools(&mut project, &["conda/bin"]);
    let (mut sandbox, _engine) = choose(backend, &mut project);
    let root = project.root.display().to_string();
    for file in ["../home/inner/note", "../open/outer/inner/note", "../data/note"] {
        project.write(file, file);
    }
    std::os::unix::fs::symlink("../data", project.root.join("open/link")).unwrap();
    sandbox["write"] =
        json!(["../open", "../open/outer/inner", "../open/missing", "../open/link", format!("{root}/open")]);
    project.policy(&format!("sandbox: {sandbox}\ngates: {{idle: {{command: 'true'}}}}"), &[]);
    let redirect = format!(
        "cd {root}/open && cat link/note && rm link && ln -s ../home/inner link && ln -s ../home/inner missing \
         && mv outer moved && ln -s ../home outer"
    );
    let try_each = format!("for way in outer/inner missing link; do echo x >> {root}/open/$way/note; done; true");

    // Another kind of node has a jail of its own, which is built after the links are there.
    let run = project.run(
        &[
            &node("redirect", &redirect),
            &format!("{}, depends_on: [redirect], produces: change", node("use", &format!("{try_each}; touch new"))),
        ],
        &[],
        0,
    );

    assert_eq!(run.output("redirect"), "../data/note", "{backend:?}");
    assert_eq!(fs::read_to_string(project.root.join("home/inner/note")).unwrap(), "../home/inner/note", "{backend:?}");
}

/// Opens a directory that holds a socket. A child may reach that only if the receipt does not say that none can.
fn reaches_socket_in_opened_path(backend: Backend, opens_unix_sockets: bool) -> bool {
    let mut project = Project::new();
    crate::use_tools(&mut project, &["conda/bin"]);
    let (mut sandbox, _engine) = choose(backend, &mut project);
    let socket = project.write("../data/note", "").with_file_name("dummy.sock");
    let _listener = UnixListener::bind(&socket).unwrap();
    (sandbox["read"], sandbox["unix_sockets"]) = (json!(["../data"]), json!(opens_unix_sockets));
    project.policy(&format!("sandbox: {sandbox}"), &[]);
    let connect = r#"perl -e 'socket(S, 1, 1, 0); print connect(S, pack("S", 1) . shift) ? "yes" : "no"'"#;

    let run = project.run(&[&node("try", &format!("{connect} {}", socket.display()))], &[], 0);

    let enforced = run.statement()["predicate"]["isolation"]["enforced"].to_string();
    let reaches = run.output("try") == "yes";
    assert_eq!(reaches, !enforced.contains("unix-socket"), "{backend:?} claims {enforced}");
    reaches
}

#[test]
fn the_policys_paths_open_no_more_than_the_receipt_says() {
    for (backend, _) in ON_THE_MACHINE {
        assert_policy_paths_stay(backend);
        assert_eq!(reaches_socket_in_opened_path(backend, false), backend == Backend::Bubblewrap);
    }
}

#[test]
#[ignore = "the engines need root and cgroup v1"]
fn the_policys_paths_open_no_more_in_a_container() {
    for backend in ["podman", "docker"].map(Backend::Container) {
        assert_policy_paths_stay(backend);
        assert_eq!([false, true].map(|opens| reaches_socket_in_opened_path(backend, opens)), [false, true]);
    }
}

#[test]
#[ignore = "the engines need root and cgroup v1"]
fn the_threat_model_has_the_results_of_every_backend() {
    let [podman, docker] = ["podman", "docker"].map(|engine| column(Backend::Container(engine)));
    assert_eq!(podman, docker);
    let mut columns = Vec::from(ON_THE_MACHINE.map(|(backend, title)| (title, column(backend))));
    columns.push(("Container", podman));

    let titles: String = columns.iter().map(|(title, _)| format!(" {title} |")).collect();
    let mut table =
        format!("| Is a child stopped when it tries to | Name |{titles}\n|---|---|{}\n", "---|".repeat(columns.len()));
    for (row, (_, protections, words)) in ATTEMPTS.iter().enumerate() {
        let names = Vec::from_iter(protections.iter().map(|name| format!("`{name}`"))).join(", ");
        let cells: String = columns.iter().map(|(_, cells)| format!(" {} |", cells[row])).collect();
        table += &format!("| {words} | {names} |{cells}\n");
    }
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("docs/threat-model.md");
    let page = fs::read_to_string(&path).unwrap();
    let start = page.find("| Is a child stopped").unwrap();
    let end = start + page[start..].find("\n\n").unwrap() + 1;
    if std::env::var_os("PARAPH_BLESS").is_some() {
        fs::write(&path, [&page[..start], &table, &page[end..]].concat()).unwrap();
    } else {
        assert_eq!(page[start..end], table, "run `PARAPH_BLESS=1 tests/interop/run threat_model`");
    }
}
