//! Landlock, at each version of its interface (its ABI) that changes what paraph does.

use std::os::unix::net::UnixListener;

use serde_json::json;

use crate::support::{Output, Project, assert_contains, is_sleeping, marked_pause};

/// From this ABI on, Landlock keeps a child from emptying a file outside.
const ABI_TRUNCATION: i64 = 3;
/// From this ABI on, Landlock keeps a child from signalling a process outside.
const ABI_SIGNALS: i64 = 6;
/// The oldest ABI that paraph supports, the two above, and the one that closes Unix sockets without a filter.
const ABIS: [i64; 4] = [2, ABI_TRUNCATION, ABI_SIGNALS, 9];

/// Asks the kernel for its ABI, and lowers that if the whole suite is held down.
fn newest_abi() -> i64 {
    // SAFETY: with the flag 1, the call only returns the version, and reads no memory.
    let kernel = unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, std::ptr::null::<u8>(), 0_usize, 1) };
    assert!(kernel >= ABIS[0], "these tests need Landlock, as Linux 5.19 and later have it");
    std::env::var("PARAPH_LANDLOCK_ABI").map_or(kernel, |limit| kernel.min(limit.parse().unwrap()))
}

/// Runs a check on a fresh project at each of the ABIs that this kernel has.
fn at_each_abi(check: impl Fn(Project, i64)) {
    for abi in ABIS.into_iter().filter(|abi| *abi <= newest_abi()) {
        let mut project = Project::new();
        project.set_env("PARAPH_LANDLOCK_ABI", abi);
        check(project, abi);
    }
}

fn node(script: &str) -> String {
    format!("id: try, command: {}", json!(script))
}

#[test]
fn a_child_has_its_worktree_and_nothing_of_the_users() {
    at_each_abi(|project, abi| {
        let (root, note) = (project.root.display(), project.write("../home/note", "mine\n"));
        let mut neighbour = project.command("sleep").arg("60").env("NEIGHBOURS", "value").spawn().unwrap();
        let signal = format!("kill -0 {}", neighbour.id());
        let closed = [
            format!("cat {}", project.key.display()),
            format!("cat {}", note.display()),
            format!("cat {root}/repo/app.txt"),
            format!("cat {root}/repo/.git/config"),
            format!("cat {root}/evidence-1/audit.jsonl"),
            format!("touch {root}/repo/planted"),
            format!("truncate -s 0 {}", note.display()),
            format!("cat /proc/{}/environ", neighbour.id()),
            signal.clone(),
        ];
        let tries: String = closed.iter().map(|text| format!("{text} >/dev/null 2>&1 && echo '{text}'\n")).collect();

        let run = project.run(&[&node(&format!("{tries}touch new ~/new $TMPDIR/new && git status --short"))], &[], 0);

        neighbour.kill().and_then(|()| neighbour.wait()).unwrap();
        let still_open = if abi < ABI_SIGNALS { format!("{signal}\n") } else { String::new() };
        assert_eq!(run.output("try"), format!("{still_open}?? new\n"), "at ABI {abi}");
        assert_eq!(run.summary["sandbox"], "landlock");
    });
}

#[test]
fn a_denial_names_the_setting_that_lifts_it() {
    at_each_abi(|project, _| {
        let data = project.write("../data/table.csv", "1,2\n");
        let directory = data.parent().unwrap().display();
        let (read, write) = (node(&format!("cat {}", data.display())), node(&format!("mkdir {directory}/cache")));

        assert_contains(
            &project.run(&[&read], &[], 1).stderr,
            &format!("closes {}; to open it, add it to `sandbox.read`", data.display()),
        );
        project.policy("sandbox: {read: [../data]}", &[]);
        assert_eq!(project.run(&[&read], &[], 0).output("try"), "1,2\n");

        assert_contains(
            &project.run(&[&write], &[], 1).stderr,
            &format!("closes {directory}; to open it, add it to `sandbox.write`"),
        );
        project.policy("sandbox: {write: [../data]}", &[]);
        project.run(&[&write], &[], 0);
    });
}

#[test]
fn a_failure_of_the_projects_own_gets_no_hint() {
    let run = Project::new().run(&[&node("cat missing.txt /no/such/file; no-such-program; ./app.txt")], &[], 1);

    assert!(!run.stderr.contains("hint:") && !run.stderr.contains("the sandbox"), "{}", run.stderr);
}

#[test]
fn the_hosts_unix_sockets_are_closed_until_the_policy_opens_them() {
    at_each_abi(|project, _| {
        let socket = project.root.join("dummy.sock");
        let listener = UnixListener::bind(&socket).unwrap();
        listener.set_nonblocking(true).unwrap();
        // Git connects to the socket that it is told to write its trace to.
        let connect =
            node(&format!("GIT_TRACE2_DST_DEBUG=1 GIT_TRACE2=af_unix:stream:{} git version; false", socket.display()));

        assert_contains(&project.run(&[&connect], &[], 1).stderr, "`sandbox.unix_sockets: true`");
        assert!(listener.accept().is_err());

        project.policy("sandbox: {unix_sockets: true}", &[]);
        let run = project.run(&[&connect], &[], 1);
        assert!(listener.accept().is_ok());
        assert!(!run.statement()["predicate"]["isolation"]["enforced"].to_string().contains("unix-sockets"));
    });
}

#[test]
fn the_receipt_claims_only_what_the_kernel_enforces() {
    at_each_abi(|project, abi| {
        let run = project.run(&[&node("true")], &[], 0);

        let mut enforced = vec![
            "environment",
            "no-daemons",
            "files",
            "truncation",
            "no-new-privileges",
            "no-capabilities",
            "signals",
            "unix-sockets",
        ];
        if abi < ABI_SIGNALS {
            enforced.retain(|name| !["no-daemons", "signals"].contains(name));
        }
        if abi < ABI_TRUNCATION {
            enforced.retain(|name| *name != "truncation");
        }
        assert_eq!(run.statement()["predicate"]["isolation"]["enforced"], json!(enforced), "at ABI {abi}");
    });
}

#[test]
fn a_backend_that_does_not_work_is_refused() {
    let mut project = Project::new();
    project.set_env("PARAPH_LANDLOCK_ABI", 0);
    project.policy("sandbox: {backend: landlock}", &[]);

    project.refuses(&[&node("true")], &[], "no sandbox works here");
}

#[test]
fn no_daemon_outlives_its_node() {
    at_each_abi(|project, _| {
        let pause = marked_pause();
        let script = format!(
            "(setsid sh -c 'trap \"\" TERM HUP; touch up; sleep {pause} & wait' &); until [ -e up ]; do sleep 0.05; done"
        );

        project.run(&[&node(&script)], &[], 0);

        assert!(!is_sleeping(&pause));
    });
}

#[test]
fn an_orphan_that_exits_is_collected_while_its_node_still_runs() {
    // A zombie keeps its entry in /proc, so the loop ends only once the warden has collected the orphan.
    let script =
        "(sleep 0.1 & echo $! > $TMPDIR/id); while [ -e /proc/$(cat $TMPDIR/id) ]; do sleep 0.05; done; exit 7";

    let run = Project::new().run(&[&format!("{}, timeout_seconds: 60", node(script))], &[], 1);

    run.assert_fates(&[("try", "exit")]);
    assert_contains(&run.stderr, "exited with 7");
}

#[test]
fn a_backend_that_runs_a_child_and_confines_nothing_is_refused() {
    let mut project = Project::new();
    let program =
        project.write("../bin/bwrap", "#!/bin/sh\nwhile [ \"$1\" != -- ]; do shift; done; shift; exec \"$@\"\n");
    std::fs::set_permissions(&program, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    project.set_env("PATH", format!("{}/bin:{}", project.root.display(), project.env["PATH"]));
    project.policy("sandbox: {backend: bubblewrap}", &[]);

    project.refuses(&[&node("true")], &[], "a trial could read a file outside");
}

#[test]
fn a_container_that_cannot_be_had_is_refused_with_the_remedy() {
    let mut project = Project::new();
    let git = Output::of(project.command("sh").args(["-c", "command -v git"])).exits(0).stdout;
    std::fs::create_dir(project.root.join("bin")).unwrap();
    std::os::unix::fs::symlink(git.trim(), project.root.join("bin/git")).unwrap();
    project.set_env("PATH", project.root.join("bin").display());

    for (sandbox, remedy) in [
        ("backend: container, image: example.org/ci:1", "install podman or docker"),
        ("backend: container, image: example.org/ci:1, engine: docker", "install docker"),
        ("backend: container", "a container needs an image"),
        ("image: example.org/ci:1", "add `backend: container`"),
        ("backend: container, image: --privileged", "not the name of an image"),
    ] {
        project.policy(&format!("sandbox: {{{sandbox}}}"), &[]);
        project.refuses(&[&node("true")], &[], remedy);
    }
}
