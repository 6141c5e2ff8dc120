//! A run ends and seals itself whatever its readers and its children do, and a second signal ends it sooner.

use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::path::Path;
use std::process::{Child, Stdio};

use rustix::fs::{Mode, OFlags};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use crate::support::{BINARY, Project, assert_contains, is_sleeping, marked_pause, wait_for};

/// A pipe that has no room for another byte.
fn full_pipe() -> (PipeReader, PipeWriter) {
    let (reader, mut writer) = io::pipe().unwrap();
    rustix::io::ioctl_fionbio(&writer, true).unwrap();
    while writer.write(b"\n").is_ok() {}
    rustix::io::ioctl_fionbio(&writer, false).unwrap();
    (reader, writer)
}

fn signal(child: &Child, signal: Signal) {
    kill_process(Pid::from_child(child), signal).unwrap();
}

/// The exit code. A process that does not exit is killed, and fails the test.
#[track_caller]
fn exit_code(child: &mut Child) -> Option<i32> {
    let has_exited = wait_for(|| child.try_wait().unwrap().is_some());
    child.kill().unwrap();
    assert!(has_exited, "paraph did not exit");
    child.wait().unwrap().code()
}

fn is_sealed(evidence: &Path) -> bool {
    evidence.join("receipt.json").exists()
}

#[test]
fn a_signal_seals_and_ends_a_run_whose_output_nobody_reads() {
    for stop in [Signal::INT, Signal::TERM] {
        let (project, pause) = (Project::new(), marked_pause());
        let (_reader, writer) = full_pipe();
        let (mut command, evidence) = project.run_command(&[&format!("id: wait, command: sleep {pause}")], &[]);
        let mut child = command.stdout(writer.try_clone().unwrap()).stderr(writer).spawn().unwrap();
        assert!(wait_for(|| is_sleeping(&pause)));

        signal(&child, stop);

        assert_eq!(exit_code(&mut child), Some(1));
        assert!(!is_sleeping(&pause));
        project.verify(&evidence, &[]).exits(4).says("interrupted");
    }
}

#[test]
fn run_seconds_seals_a_run_whose_stderr_nobody_reads_and_its_json_still_arrives() {
    let project = Project::new();
    project.policy("limits: {run_seconds: 1}", &[]);
    let (_reader, writer) = full_pipe();
    let (mut command, evidence) = project.run_command(&["id: wait, command: sleep 300"], &[]);
    let mut child = command.stdout(Stdio::piped()).stderr(writer).spawn().unwrap();

    assert_eq!(exit_code(&mut child), Some(1));

    let summary: Value = serde_json::from_reader(child.stdout.unwrap()).unwrap();
    assert_eq!(summary["status"], "interrupted");
    project.verify(&evidence, &[]).exits(4).says("interrupted");
}

#[test]
fn a_run_finishes_unread_and_a_late_reader_misses_nothing() {
    let project = Project::new();
    let (mut reader, writer) = full_pipe();
    let (mut command, evidence) = project.run_command(&["id: early, command: 'true'"], &[]);
    let mut child = command.stdout(writer.try_clone().unwrap()).stderr(writer).spawn().unwrap();
    drop(command);
    assert!(wait_for(|| is_sealed(&evidence)));

    let mut printed = String::new();
    reader.read_to_string(&mut printed).unwrap();

    assert_eq!(exit_code(&mut child), Some(0));
    let (progress, json) = printed.split_at(printed.find("\n{").unwrap());
    assert_contains(progress, "succeeded early");
    assert_eq!(serde_json::from_str::<Value>(json).unwrap()["status"], "passed");
}

#[test]
fn a_closed_pipe_does_not_fail_a_run() {
    let project = Project::new();
    let (_, writer) = io::pipe().unwrap();
    let (mut command, evidence) = project.run_command(&["id: a, command: 'true'"], &[]);
    let mut child = command.stdout(writer.try_clone().unwrap()).stderr(writer).spawn().unwrap();

    assert_eq!(exit_code(&mut child), Some(0));
    project.verify(&evidence, &[]).exits(0);
}

#[test]
fn a_second_signal_ends_a_process_that_is_stuck() {
    let project = Project::new();
    let manifest = project.root.join("stuck.yaml");
    assert!(project.command("mkfifo").arg(&manifest).status().unwrap().success());
    let mut command = project.command(BINARY);
    let mut child = command.args(["run", "--trust"]).arg(&manifest).stderr(Stdio::piped()).spawn().unwrap();
    // This succeeds once paraph has opened the manifest, whose text then never comes.
    let mut writer = None;
    assert!(wait_for(|| {
        writer = rustix::fs::open(&manifest, OFlags::WRONLY | OFlags::NONBLOCK, Mode::empty()).ok();
        writer.is_some()
    }));

    // Signals in quick succession count as one, so they are sent until one counts as the second.
    wait_for(|| {
        signal(&child, Signal::INT);
        child.try_wait().unwrap().is_some()
    });

    assert_eq!(exit_code(&mut child), Some(1));
    assert_contains(&io::read_to_string(child.stderr.unwrap()).unwrap(), "stopping at once");
}

#[test]
fn repeated_signals_kill_a_child_that_ignores_them_and_the_run_is_still_sealed() {
    let (project, pause) = (Project::new(), marked_pause());
    let node = format!("id: wait, command: trap '' TERM INT; sleep {pause}");
    let (mut command, evidence) = project.run_command(&[&node], &[]);
    let mut child = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    assert!(wait_for(|| is_sleeping(&pause)));

    wait_for(|| {
        signal(&child, Signal::TERM);
        child.try_wait().unwrap().is_some()
    });

    assert_eq!(exit_code(&mut child), Some(1));
    assert!(!is_sleeping(&pause));
    project.verify(&evidence, &[]).exits(4).says("interrupted");
}
