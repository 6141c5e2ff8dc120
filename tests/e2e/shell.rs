//! `paraph shell`, with commands on its stdin and on a real pseudo-terminal.

use std::fs;
use std::io::{Read, Write};
use std::process::Child;
use std::sync::Arc;

use parking_lot::Mutex;
use pty_process::Size;
use pty_process::blocking::{Command, Pty};
use rustix::process::{Pid, Signal, kill_process};
use rustix::termios::{LocalModes, tcgetattr};

use crate::support::{BINARY, Output, Project, TESTS_GATE, is_sleeping, marked_pause, wait_for};

fn shell(project: &Project, arguments: &[&str], commands: &str) -> Output {
    let commands = fs::File::open(project.write("../commands.sh", commands)).unwrap();
    let output = Output::of(project.command(BINARY).args(["shell", "--trust"]).args(arguments).stdin(commands));
    assert_no_files_are_left(project);
    output
}

#[track_caller]
fn assert_no_files_are_left(project: &Project) {
    assert_eq!(fs::read_dir(project.root.join("tmp")).unwrap().count(), 0);
}

#[test]
fn it_runs_commands_on_head_after_setup_in_the_sandbox_and_leaves_nothing() {
    let mut project = Project::new();
    project.set_env("SHOP_TOKEN", "a-long-secret-value");
    project
        .policy("setup: test -n \"$SHOP_TOKEN\" && echo ready > made\nsecrets: SHOP_TOKEN\nenv: {MODE: strict}", &[]);
    project.write("app.txt", "uncommitted\n");
    let (pause, key) = (marked_pause(), project.key.display());
    let commands =
        format!("cat app.txt made; echo $MODE $SHOP_TOKEN; cat {key}; echo > new\nsetsid sleep {pause} &\nexit 7\n");

    let output = shell(&project, &[], &commands).exits(7).says("uncommitted edits are not seen");

    assert_eq!(output.stdout, "one\nready\nstrict\n");
    assert!(!is_sleeping(&pause) && !project.repo.join("new").exists());
    project.paraph(&["runs"]).says("no run yet");
    shell(&project, &[], "kill -KILL $$").exits(137);
}

#[test]
fn it_needs_trust() {
    let project = Project::new();
    project.paraph(&["shell"]).exits(2).says("is not trusted");
    project.paraph(&["trust"]).exits(0);
    project.paraph(&["shell"]).exits(0);
}

#[test]
fn it_opens_a_runs_result_although_the_branch_is_gone_and_head_has_moved() {
    let project = Project::new();
    project.policy(TESTS_GATE, &[("a", "echo a > a.txt")]);
    let run = project.run(&["@a"], &[], 0);
    project.git(&["branch", "-D", run.summary["result"]["branch"].as_str().unwrap()]);
    project.git(&["gc", "-q", "--prune=now"]);
    project.commit(&[("later.txt", "later\n")]);

    assert_eq!(shell(&project, &[run.path()], "cat *.txt").exits(0).stdout, "a\none\n");
}

#[test]
fn it_opens_each_nodes_last_tree_even_a_refused_one_on_top_of_a_merge() {
    let project = Project::new();
    let agents = [("a", "echo a > a.txt"), ("b", "echo b > b.txt"), ("bad", "echo try $PARAPH_ATTEMPT > app.txt")];
    project.policy(TESTS_GATE, &agents);
    let nodes = [
        "@a",
        "@b",
        "@bad, depends_on: [a, b], max_attempts: 2",
        "id: look, command: 'true', depends_on: [b]",
        "id: never, command: 'true', depends_on: [bad]",
    ];
    let run = project.run(&nodes, &[], 1);
    let files = |arguments: &[&str]| shell(&project, arguments, "cat *.txt").exits(0).stdout;

    assert_eq!(files(&[run.path(), "--node", "bad"]), "a\ntry 2\nb\n");
    assert_eq!(files(&[run.path(), "--node", "look"]), "one\nb\n");
    assert_eq!(files(&["--node", "a"]), "a\none\n");
    assert_eq!(files(&[run.path()]), "a\none\nb\n");
    shell(&project, &["--node", "never"], "").exits(2).says("never started");
    shell(&project, &["--node", "bda"], "").exits(2).says("has no node `bda`");

    let fruitless = project.run(&["@bad, max_attempts: 1"], &[], 1);
    project.commit(&[("later.txt", "later\n")]);
    assert_eq!(files(&[fruitless.path()]), "one\n");
}

#[test]
fn it_takes_no_patch_from_damaged_evidence_and_gives_a_strangers_no_secret() {
    let mut project = Project::new();
    project.set_env("SHOP_TOKEN", "a-long-secret-value");
    let policy = format!("{TESTS_GATE}secrets: SHOP_TOKEN\nsetup: echo ${{SHOP_TOKEN:+granted}} > ~/seen");
    project.policy(&policy, &[("a", "echo a > a.txt")]);
    let run = project.run(&["@a"], &[], 0);
    let pinned = [run.path(), "--public-key", project.public_key.to_str().unwrap()];

    assert_eq!(shell(&project, &pinned, "cat ~/seen").exits(0).stdout, "granted\n");
    assert_eq!(shell(&project, &[run.path()], "cat ~/seen").exits(0).says("another key signed").stdout, "\n");
    project.paraph(&["keygen", "../other.pem"]).exits(0);
    assert_eq!(shell(&project, &[run.path(), "--public-key", "../other.pub.pem"], "echo ran").exits(2).stdout, "");

    let patch = run.evidence.join("blobs").join(run.events("landed")[0]["patch"].as_str().unwrap());
    fs::write(&patch, fs::read_to_string(&patch).unwrap().replace("+a", "+b")).unwrap();
    assert_eq!(shell(&project, &pinned, "echo ran").exits(2).says("cannot take a tree").stdout, "");
}

#[test]
fn a_change_whose_secret_was_masked_cannot_be_opened() {
    let project = Project::new();
    project.policy(TESTS_GATE, &[("a", "echo ghp_$(printf %s 0123456789abcdefgh 0123456789ABCDEFGH) > a.txt")]);
    project.run(&["@a, max_attempts: 1"], &[], 1).assert_fates(&[("a", "secret")]);

    shell(&project, &["--node", "a"], "").exits(2).says("a secret in it may be masked");
}

#[test]
fn after_a_failed_setup_only_a_person_gets_a_shell() {
    let project = Project::new();
    project.policy("setup: echo no such package; exit 3", &[]);

    assert_eq!(shell(&project, &[], "echo ran").exits(2).says("no such package").stdout, "");

    let mut session = Session::start(&project);
    session.expect("so this shell starts without it");
    session.send("cat app.txt; exit\n");
    session.expect("one\r\n");
    assert_eq!(session.exit_code(), Some(0));
}

#[test]
fn on_a_terminal_it_has_job_control_and_follows_the_windows_size() {
    let project = Project::new();
    project.policy(TESTS_GATE, &[]);
    let pause = marked_pause();
    let mut session = Session::start(&project);
    session.expect("tests: sh run-tests.sh");

    session.send(&format!("sleep {pause}\n"));
    assert!(wait_for(|| is_sleeping(&pause)));
    session.send("\x1a");
    session.expect("Stopped");
    // This program reads nothing, so it cannot swallow the line that is typed while it ends.
    let second_pause = marked_pause();
    session.send(&format!("kill -KILL %1; sleep {second_pause}\n"));
    assert!(wait_for(|| is_sleeping(&second_pause)));
    session.send("\x03");
    assert!(wait_for(|| !is_sleeping(&second_pause)));
    session.send("echo code-$?; stty size\n");
    session.expect("code-130");
    session.expect("24 200");

    session.terminal.resize(Size::new(30, 150)).unwrap();
    session.send("until stty size | grep '^30 '; do sleep 0.1; done; exit 5\n");
    session.expect("30 150");
    assert_eq!(session.exit_code(), Some(5));
    assert_no_files_are_left(&project);
}

#[test]
fn a_signal_to_paraph_ends_the_shell_and_all_that_it_started() {
    let project = Project::new();
    let pause = marked_pause();
    let mut session = Session::start(&project);
    session.send(&format!("sleep {pause}\n"));
    assert!(wait_for(|| is_sleeping(&pause)));

    kill_process(Pid::from_child(&session.child), Signal::TERM).unwrap();

    assert_eq!(session.exit_code(), Some(1));
    assert!(!is_sleeping(&pause));
    assert_no_files_are_left(&project);
}

/// `paraph shell` on a terminal, and all that it has printed there.
struct Session {
    child: Child,
    terminal: Arc<Pty>,
    printed: Arc<Mutex<String>>,
}

impl Session {
    fn start(project: &Project) -> Self {
        let (terminal, device) = pty_process::blocking::open().unwrap();
        terminal.resize(Size::new(24, 200)).unwrap();
        let command = Command::new(BINARY).env_clear().envs(&project.env).current_dir(&project.repo);
        let child = command.args(["shell", "--trust"]).spawn(device).unwrap();
        let session = Self { child, terminal: Arc::new(terminal), printed: Arc::default() };
        let (terminal, printed) = (Arc::clone(&session.terminal), Arc::clone(&session.printed));
        std::thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let Ok(length @ 1..) = (&*terminal).read(&mut buffer) {
                printed.lock().push_str(&String::from_utf8_lossy(&buffer[..length]));
            }
        });
        session
    }

    fn send(&self, keys: &str) {
        (&*self.terminal).write_all(keys.as_bytes()).unwrap();
    }

    #[track_caller]
    fn expect(&self, text: &str) {
        assert!(wait_for(|| self.printed.lock().contains(text)), "expected {text:?} in:\n{}", self.printed.lock());
    }

    /// Waits for the end, and checks that the terminal is back in its usual mode.
    #[track_caller]
    fn exit_code(&mut self) -> Option<i32> {
        assert!(wait_for(|| self.child.try_wait().unwrap().is_some()), "{}", self.printed.lock());
        assert!(tcgetattr(&*self.terminal).unwrap().local_modes.contains(LocalModes::ICANON | LocalModes::ECHO));
        self.child.wait().unwrap().code()
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        let _ = self.child.kill();
    }
}
