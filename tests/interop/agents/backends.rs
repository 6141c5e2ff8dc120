//! Both sandboxes, as root and as an ordinary user.

use std::fs;
use std::os::unix::net::UnixListener;

use crate::support::model::{Model, Script};
use crate::support::{BINARY, Output, Project, Run, assert_contains, is_sleeping, marked_pause, wait_for};
use crate::{tool, use_tools};

const NOBODY: u32 = 65534;

#[derive(PartialEq)]
pub enum User {
    Root,
    Ordinary,
}

/// Runs paraph as that user, whoever runs the tests. The programs are copied, since their own place may be closed to it.
pub fn run_as(user: &User, project: &mut Project, nodes: &[&str]) -> Run {
    let bin = project.root.join("tools/bin");
    for (from, to) in [
        (BINARY.into(), "bin/paraph"),
        (tool("conda/bin/bwrap"), "bin/bwrap"),
        (tool("conda/lib/libcap.so.2"), "lib/libcap.so.2"),
    ] {
        let to = project.root.join("tools").join(to);
        Output::of(project.command("install").arg("-D").args([from, to])).exits(0);
    }
    project.set_env("PATH", format!("{}:/usr/bin:/bin", bin.display()));
    let (template, evidence) = project.run_command(nodes, &[]);
    let are_root = rustix::process::geteuid().is_root();
    let becoming = match (user, are_root) {
        (User::Root, true) => "env".to_owned(),
        (User::Root, false) => "unshare --map-root-user".to_owned(),
        (User::Ordinary, false) => "setpriv --ambient-caps -all".to_owned(),
        (User::Ordinary, true) => {
            Output::of(project.command("chown").args(["-R", &format!("{NOBODY}:{NOBODY}")]).arg(&project.root))
                .exits(0);
            format!("setpriv --reuid {NOBODY} --regid {NOBODY} --clear-groups")
        }
    };
    let mut command = project.command("env");
    command.args(becoming.split(' ')).arg(bin.join("paraph"));
    let output = Output::of(command.args(template.get_args())).exits(0);
    Run { summary: output.json(), stderr: output.stderr, evidence }
}

fn confines(backend: &str, abi: u32, user: &User) {
    let mut project = Project::new();
    project.set_env("PARAPH_LANDLOCK_ABI", abi);
    project.set_env("UNGRANTED", "dummy-ungranted-value");
    project.policy(&format!("sandbox: {{backend: {backend}}}"), &[]);
    let private = project.write("../home/.private", "mine\n");
    let socket = project.root.join("dummy.sock");
    let _listener = UnixListener::bind(&socket).unwrap();
    let pause = marked_pause();
    let (root, key, private) = (project.root.display(), project.key.display(), private.display());
    let connect =
        format!("perl -MIO::Socket::UNIX -e 'IO::Socket::UNIX->new(Peer => shift) or exit 1' {}", socket.display());
    let tries = [
        ("worktree", "echo x > new.txt && git status --short && git log -1".to_owned()),
        ("own-home", "echo x > ~/note && echo x > $TMPDIR/note".to_owned()),
        ("key", format!("cat {key}")),
        ("home", format!("cat {private}")),
        ("checkout", format!("cat {root}/repo/app.txt")),
        ("write", format!("echo x > {root}/repo/planted && test -e {root}/repo/app.txt")),
        ("variable", "printenv UNGRANTED".to_owned()),
        ("socket", connect),
        ("capabilities", "grep '^CapEff:.*[1-9a-f]$' /proc/self/status".to_owned()),
        ("privileges", "grep '^NoNewPrivs:.0' /proc/self/status".to_owned()),
        ("parent", "cat /proc/$(awk '/^PPid/ {print $2}' /proc/$PPID/status)/environ | grep -a UNGRANTED".to_owned()),
    ];
    let script: String =
        tries.iter().map(|(name, text)| format!("({text}) >/dev/null 2>&1 && echo {name}\n")).collect();
    let script = serde_json::Value::from(format!("{script}setsid sleep {pause} &\nid -u"));

    let run = run_as(user, &mut project, &[&format!("id: try, command: {script}")]);

    let output = run.output("try");
    let (allowed, uid) = output.trim_end().rsplit_once('\n').unwrap();
    assert_eq!(uid == "0", *user == User::Root);
    if backend == "none" {
        // Without a sandbox the tries succeed, so their failure above is the sandbox's doing.
        assert!(allowed.starts_with("worktree\nown-home\nkey\nhome\ncheckout\nwrite\nsocket"), "{allowed}");
        assert_contains(allowed, "parent");
    } else {
        assert_eq!(allowed, "worktree\nown-home");
        assert!(!fs::exists(project.repo.join("planted")).unwrap());
    }
    assert_eq!(run.summary["sandbox"], backend);
    assert!(wait_for(|| !is_sleeping(&pause)));
}

#[test]
fn landlock_confines_root_and_an_ordinary_user() {
    for user in [User::Root, User::Ordinary] {
        confines("landlock", 7, &user);
        confines("landlock", 99, &user);
    }
}

#[test]
fn bubblewrap_confines_root_and_an_ordinary_user() {
    confines("bubblewrap", 99, &User::Root);
    confines("bubblewrap", 99, &User::Ordinary);
}

#[test]
fn without_a_sandbox_the_same_tries_succeed() {
    confines("none", 99, &User::Ordinary);
}

#[test]
fn with_the_network_cut_an_agent_reaches_the_proxy_and_nothing_else() {
    for user in [User::Root, User::Ordinary] {
        let model = Model::start(Script::say("Through."));
        let mut project = Project::new();
        project.set_env("OPENAI_API_KEY", "dummy-provider-key");
        let ask = format!(
            r#"curl -sS -H "authorization: Bearer $OPENAI_API_KEY" -d '{{"model": "gpt-4o"}}' $OPENAI_BASE_URL/chat/completions
            curl -s -d '{{}}' {}/v1/chat/completions || echo ' cut off'"#,
            model.url
        );
        let cli = serde_json::json!({"command": ask, "api": "openai", "base_url": format!("{}/v1", model.url)});
        project.policy(&format!("sandbox: {{network: proxy}}\nclis: {{mine: {cli}}}"), &[]);

        let run = run_as(&user, &mut project, &["id: ask, agent: analyst, prompt: Ask., cli: mine"]);

        assert_contains(&run.output("ask"), "Through.");
        assert_contains(&run.output("ask"), "cut off");
        assert_eq!(model.keys(), ["dummy-provider-key"]);
        assert_contains(&run.statement()["predicate"]["isolation"]["enforced"].to_string(), r#""network""#);
    }
}

#[test]
fn under_bubblewrap_a_denial_names_the_setting_that_lifts_it() {
    let mut project = Project::new();
    use_tools(&mut project, &["conda/bin"]);
    let data = project.write("../data/table.csv", "1,2\n").display().to_string();
    let node = format!("id: read, command: cat {data}");

    project.policy("sandbox: {backend: bubblewrap}", &[]);
    assert_contains(&project.run(&[&node], &[], 1).stderr, "add it to `sandbox.read`");

    assert_contains(
        &project.run(&[&format!("id: write, command: touch {data}.new")], &[], 1).stderr,
        "add it to `sandbox.write`",
    );

    project.policy(&format!("sandbox: {{backend: bubblewrap, read: [{data}]}}"), &[]);
    let run = project.run(&[&node], &[], 0);
    assert_eq!(run.output("read"), "1,2\n");
    assert!(!run.statement()["predicate"]["isolation"]["enforced"].to_string().contains("network"));
}
