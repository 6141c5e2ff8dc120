//! `record`, `audit` and `retire`. Every audit is of a fresh clone.

mod clones;
mod costs;
mod damage;
mod frozen;
mod keys;
mod statuses;
mod views;
mod writers;

use std::path::Path;

use serde_json::{Value, json};

use crate::support::{BINARY, Output, Project, Run, TESTS_GATE, assert_contains};

const LINES: &str = "1\n2\n3\n4\n5\n6\n7\n8\n9\n";
const AGENTS: [(&str, &str); 4] = [
    ("a", "echo a > a.txt"),
    ("b", "echo b > b.txt"),
    ("top", "{ echo top; cat list.txt; } > new; mv new list.txt"),
    ("red", "echo two > app.txt"),
];

/// A project with those agents. The tag `base` is where audits start.
fn project() -> Project {
    project_with(&AGENTS)
}

fn project_with(agents: &[(&str, &str)]) -> Project {
    let project = Project::new();
    project.write("list.txt", LINES);
    project.policy(TESTS_GATE, agents);
    project.git(&["tag", "base"]);
    project
}

fn result(run: &Run) -> &str {
    run.summary["result"]["commit"].as_str().unwrap()
}

fn squash(project: &Project, run: &Run) {
    project.git(&["merge", "-q", "--squash", result(run)]);
    project.commit(&[]);
}

fn rebase(project: &Project, run: &Run) {
    project.git(&["cherry-pick", &format!("{}..{}", run.summary["start"].as_str().unwrap(), result(run))]);
}

fn audit(project: &Project, flags: &[&str]) -> Output {
    project.audit_of(".", "base..main", &[&["--json"], flags].concat())
}

/// The nodes of the agents that an audit names for each commit, oldest first.
fn agents(audit: &Output) -> Value {
    let nodes = |commit: &Value| {
        Value::from_iter(commit["agents"].as_array().unwrap().iter().map(|agent| agent["node"].clone()))
    };
    audit.json()["commits"].as_array().unwrap().iter().rev().map(nodes).collect()
}

/// Commits to the ledger's branch whatever a shell script does to its files.
fn edit_ledger(project: &Project, script: &str) {
    let directory = project.root.join("ledger").display().to_string();
    project.git(&["worktree", "add", "-q", &directory, "paraph-ledger"]);
    Output::of(project.command("sh").args(["-ec", script]).current_dir(&directory)).exits(0);
    project.git(&["-C", &directory, "add", "-A"]);
    project.git(&["-C", &directory, "commit", "-q", "-m", "edit"]);
    project.git(&["worktree", "remove", &directory]);
}

/// Makes a key pair beside the repository, and gives the paths of its private and its public half.
fn new_key(project: &Project, name: &str) -> [String; 2] {
    let paths = ["pem", "pub.pem"].map(|ending| format!("{}/{name}.{ending}", project.root.display()));
    project.paraph(&["keygen", &paths[0]]).exits(0);
    paths
}

/// Makes a bare repository with the project's commits, and gives its path.
fn host(project: &Project) -> String {
    let origin = project.root.join("origin.git").display().to_string();
    project.git(&["clone", "-q", "--bare", ".", &origin]);
    project.git(&["remote", "add", "origin", &origin]);
    origin
}

fn clone(project: &Project, origin: &str, name: &str) -> std::path::PathBuf {
    let clone = project.root.join(name);
    project.git(&["clone", "-q", origin, clone.to_str().unwrap()]);
    clone
}

fn paid_project(limits: &str) -> Project {
    let mut project = Project::new();
    project.policy(&format!("{TESTS_GATE}limits: {{{limits}}}"), &[]);
    project.git(&["tag", "base"]);
    project.install_paid_agent();
    project
}

const WORK: &str = "id: work, agent: backend, prompt: Work., max_attempts: 1";
