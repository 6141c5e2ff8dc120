//! Landlock, as this kernel has it and as a hosted runner's does.

use std::os::unix::net::UnixListener;

use serde_json::json;

use crate::support::{Project, assert_contains, is_sleeping, marked_pause};

fn at_each_level(check: impl Fn(Project)) {
    for abi in [7, 99] {
        let mut project = Project::new();
        project.set_env("PARAPH_LANDLOCK_ABI", abi);
        check(project);
    }
}

fn node(script: &str) -> String {
    format!("id: try, command: {}", json!(script))
}

#[test]
fn a_child_has_its_worktree_and_nothing_of_the_users() {
    at_each_level(|project| {
        let (root, note) = (project.root.display(), project.write("../home/note", "mine\n"));
        let mut neighbour = project.command("sleep").arg("60").env("NEIGHBOURS", "value").spawn().unwrap();
        let closed = [
            format!("cat {}", project.key.display()),
            format!("cat {}", note.display()),
            format!("cat {root}/repo/app.txt"),
            format!("cat {root}/repo/.git/config"),
            format!("cat {root}/evidence-1/audit.jsonl"),
            format!("touch {root}/repo/planted"),
            format!("truncate -s 0 {}", note.display()),
            format!("cat /proc/{}/environ", neighbour.id()),
            format!("kill -0 {}", neighbour.id()),
        ];
        let tries: String = closed.iter().map(|text| format!("{text} >/dev/null 2>&1 && echo '{text}'\n")).collect();

        let run = project.run(&[&node(&format!("{tries}touch new ~/new $TMPDIR/new && git status --short"))], &[], 0);

        neighbour.kill().and_then(|()| neighbour.wait()).unwrap();
        assert_eq!(run.output("try"), "?? new\n");
        assert_eq!(run.summary["sandbox"], "landlock");
    });
}

#[test]
fn a_denial_names_the_setting_that_lifts_it() {
    at_each_level(|project| {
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

    assert!(!run.stderr.contains("hint:"), "{}", run.stderr);
}

#[test]
fn the_hosts_unix_sockets_are_closed_until_the_policy_opens_them() {
    at_each_level(|project| {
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
    let mut project = Project::new();
    project.set_env("PARAPH_LANDLOCK_ABI", 2);

    let run = project.run(&[&node("true")], &[], 0);

    let enforced = json!(["environment", "files", "no-new-privileges", "no-capabilities", "unix-sockets"]);
    assert_eq!(run.statement()["predicate"]["isolation"]["enforced"], enforced);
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
    at_each_level(|project| {
        let pause = marked_pause();
        let script = format!(
            "(setsid sh -c 'trap \"\" TERM HUP; touch up; sleep {pause} & wait' &); until [ -e up ]; do sleep 0.05; done"
        );

        project.run(&[&node(&script)], &[], 0);

        assert!(!is_sleeping(&pause));
    });
}
