//! The container backend, under real podman and Docker.

use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use super::engine::{Engine, IMAGE};
use super::node;
use crate::agents::programs;
use crate::support::model::{Model, Script};
use crate::support::{BINARY, Output, Project, Run, Site, assert_contains, is_sleeping, marked_pause, wait_for};
use crate::tool;

/// Runs a check under each engine, which must have no container left afterwards.
fn under_each_engine(programs: &[&str], check: impl Fn(&mut Project, &Engine)) {
    for name in ["podman", "docker"] {
        let mut project = Project::new();
        let engine = Engine::start(name, &mut project, programs);
        check(&mut project, &engine);
        assert_eq!(engine.containers(), "", "under {name}");
    }
}

fn policy(project: &Project, sandbox: &str, more: &str, agents: &[(&str, &str)]) {
    project.policy(&format!("sandbox: {{backend: container, image: {IMAGE}, {sandbox}}}\n{more}"), agents);
}

/// The gates here need the image, so this leaves out the check on a fresh clone.
#[track_caller]
fn run(project: &Project, nodes: &[&str], code: i32) -> Run {
    let (mut command, evidence) = project.run_command(nodes, &[]);
    let run = Run::of(&mut command, evidence, code);
    project.verify(&run.evidence, &["--allow-failed"]).exits(0);
    run
}

#[test]
#[ignore = "the engines need root and cgroup v1"]
fn setup_gates_and_agents_run_in_an_image_with_no_c_library_and_the_receipt_names_it() {
    under_each_engine(&[], |project, engine| {
        project.set_env("TOKEN", "dummy-Zq8vT31xLmPa0");
        project.set_env("JAVA_HOME", "/usr");
        let more = "secrets: [TOKEN]\n\
            setup: mkdir -p ~/.cache/pip && { test -e ~/.cache/pip/a || echo cold; touch ~/.cache/pip/a /tmp/set-up; }\n\
            gates: {tests: {command: cat /etc/origin /tmp/set-up && sh run-tests.sh, junit: report.xml}}";
        policy(project, "", more, &[("a", "grep -q 'Do a' && cp /etc/origin a.txt && touch ~/.cache/pip/agents")]);
        let look =
            "echo $SHOP $CARGO_HOME $JAVA_HOME $PATH $TOKEN; ls ~/.cache/pip; ! cat /proc/1/environ && ! touch /bin/a";

        let first = run(project, &["@a"], 0);
        let second = run(project, &[&node("look", look)], 0);

        assert_eq!(project.result_file(&first, "a.txt"), "of the image");
        assert_eq!(second.output("look"), "open /opt/bin:/bin ***\na\n");
        let setup_said = |run: &Run| run.blob(&run.events("step_finished")[0]["log"]);
        assert_eq!([setup_said(&first), setup_said(&second)], ["cold\n", ""]);
        let known: serde_json::Value = serde_json::from_str(&engine.ask(&["image", "inspect", IMAGE])).unwrap();
        let image = &first.statement()["predicate"]["isolation"]["image"];
        assert_eq!(&image["digest"], known[0].get("Digest").unwrap_or(&known[0]["Id"]));
        assert_eq!((&image["name"], &first.summary["sandbox"]), (&json!(IMAGE), &json!("container")));
        assert_eq!(std::fs::read_dir(project.root.join("tmp")).unwrap().count(), 0);
    });
}

#[test]
#[ignore = "the engines need root and cgroup v1"]
fn a_real_agent_reaches_its_model_and_a_listed_port_from_a_container() {
    let claude = tool("agents/node_modules/.bin/claude").display().to_string();
    for (name, lists_hosts) in [("podman", true), ("docker", false)] {
        let site = Site::start();
        let model = Model::start(Script::shell(&format!("curl -fsS {} > said.txt", site.address)));
        let mut project = programs::project(&model, "");
        project.set_env("PATH", "/usr/local/bin:/usr/bin:/bin");
        let _engine = Engine::start(name, &mut project, &[&claude, "bash", "curl"]);
        let hosts = if lists_hosts { format!("allow_hosts: ['{}']", site.address) } else { String::new() };
        policy(&project, &hosts, "env: {SHELL: /opt/bin/bash}\ngates: {check: {command: 'true'}}", &[]);

        let run = run(&project, &["id: code, agent: backend, prompt: Fetch it., cli: claude, max_attempts: 1"], 0);

        assert_eq!(project.result_file(&run, "said.txt"), "hello");
        assert_eq!(model.keys(), [programs::KEY]);
        project.refuses(
            &["id: a, agent: backend, prompt: Do., cli: codex"],
            &[],
            "not installed in the image localhost/ci:1",
        );
    }
}

#[test]
#[ignore = "the engines need root and cgroup v1"]
fn a_timeout_and_each_limit_end_their_own_node_alone() {
    under_each_engine(&["perl"], |project, _| {
        let pause = marked_pause();
        policy(project, "", "limits: {memory_mb: 100, processes: 20}", &[]);
        let nodes = [
            format!("{}, timeout_seconds: 2", node("slow", &format!("trap '' TERM; sleep {pause}"))),
            node("greedy", "perl -e '$a = 1; $a x= 200 << 20'; sleep 300"),
            node("hoarding", "dd if=/dev/zero of=/dev/shm/a bs=1M count=200"),
            node("many", &format!("for i in $(seq 30); do sleep {pause} & done; wait")),
            node("missing", "cargo test"),
            node("modest", "perl -e '$a = 1; $a x= 50 << 20; sleep 1'"),
        ];

        let run = run(project, &nodes.each_ref().map(String::as_str), 1);

        run.assert_fates(&[("slow", "timeout"), ("greedy", "memory"), ("hoarding", "memory"), ("many", "processes")]);
        run.assert_fates(&[("modest", "succeeded")]);
        assert_contains(&run.stderr, "children have only the programs of localhost/ci:1");
        assert_eq!(run.statement()["predicate"]["isolation"]["limits"]["enforced_by"], "cgroup");
        assert!(!is_sleeping(&pause));
    });
}

#[test]
#[ignore = "the engines need root and cgroup v1"]
fn no_container_outlives_a_run_that_is_cancelled_or_killed() {
    under_each_engine(&[], |project, engine| {
        policy(project, "", "", &[]);
        for signal in [Signal::TERM, Signal::KILL] {
            let pause = marked_pause();
            let wait = node("wait", &format!("trap '' TERM; /bin/setsid /bin/env sleep {pause} & wait"));
            let (mut command, evidence) = project.run_command(&[&wait], &[]);
            let mut paraph = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
            assert!(wait_for(|| is_sleeping(&pause)));
            assert_ne!(engine.containers(), "");

            kill_process(Pid::from_child(&paraph), signal).unwrap();
            paraph.wait().unwrap();

            if signal == Signal::TERM {
                assert_eq!(engine.containers(), "");
                project.verify(&evidence, &[]).exits(4).says("interrupted");
            }
            assert!(wait_for(|| engine.containers().is_empty()) && !is_sleeping(&pause));
        }
    });
}

#[test]
#[ignore = "the engines need root and cgroup v1"]
fn a_shell_and_the_doctor_use_the_image_and_a_missing_one_is_refused() {
    under_each_engine(&[], |project, engine| {
        project.write("../a, \"b\"/table.csv", "1,2\n");
        policy(project, r#"read: ['../a, "b"']"#, "gates: {check: {command: cat /etc/origin}}", &[]);
        let typed =
            project.write("../typed", format!("cat /etc/origin {}/a*/table.csv; exit 7", project.root.display()));

        let shell =
            Output::of(project.command(BINARY).args(["shell", "--trust"]).stdin(std::fs::File::open(typed).unwrap()));

        assert_eq!(shell.exits(7).stdout, "of the image\n1,2\n");
        project.paraph(&["doctor", "--trust"]).exits(0).says("image: localhost/ci:1 (sha256:");
        engine.ask(&["rmi", IMAGE]);
        project.refuses(&[], &[], "pull localhost/ci:1` first");
    });
}
