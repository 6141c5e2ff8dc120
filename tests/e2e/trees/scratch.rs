//! A run's scratch directory, and the objects that it borrows from the user's repository.

use std::fs;
use std::path::PathBuf;
use std::process::{Child, Stdio};

use super::IDLE_GATE;
use crate::support::{Project, assert_contains, wait_for};

/// A project with an agent that edits `app.txt` once the file `go` appears in its home.
fn project() -> Project {
    let project = Project::new();
    let script = "touch $HOME/waiting; until test -e $HOME/go; do sleep 0.05; done; echo more >> app.txt";
    project.policy(IDLE_GATE, &[("waits", script)]);
    project
}

/// Starts a run of that agent, and gives the agent's home once it waits.
fn start(project: &Project) -> (Child, PathBuf) {
    let (mut command, _) = project.run_command(&["@waits, max_attempts: 1"], &[]);
    let child = command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    let find = || {
        let mut entries = walkdir::WalkDir::new(project.root.join("tmp")).into_iter().flatten();
        entries.find(|entry| entry.file_name() == "waiting").map(walkdir::DirEntry::into_path)
    };
    assert!(wait_for(|| find().is_some()), "the agent never started");
    (child, find().unwrap().parent().unwrap().to_owned())
}

#[test]
fn a_run_removes_the_scratch_directories_of_dead_runs_and_no_others() {
    let project = project();
    let (mut child, home) = start(&project);
    let not_ours = project.write("../tmp/paraph-0123456789ab/notes", "");

    project.run(&["id: idle, command: 'true'"], &[], 0);
    let survived = home.exists();
    child.kill().unwrap();
    child.wait().unwrap();
    assert!(survived, "a live run lost its directory");

    project.run(&["id: idle, command: 'true'"], &[], 0);
    let left: Vec<PathBuf> = project.root.join("tmp").read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    assert_eq!(left, [not_ours.parent().unwrap()]);
}

#[test]
fn pruning_the_start_commit_during_a_run_is_named_as_the_cause() {
    let project = project();
    let (child, home) = start(&project);

    project.write("app.txt", "one, amended\n");
    project.git(&["commit", "-qa", "--amend", "-m", "amended"]);
    project.git(&["reflog", "expire", "--expire=now", "--all"]);
    project.git(&["gc", "-q", "--prune=now"]);
    fs::write(home.join("go"), "").unwrap();

    let output = child.wait_with_output().unwrap();
    assert!(!output.status.success());
    let said = String::from_utf8_lossy(&output.stderr);
    assert_contains(&said, "have vanished from your repository");
    assert_contains(&said, "start the run again");
}
