//! A wide run under a low limit of open files.

use serde_json::json;

use crate::support::{BINARY, Output, Project};

const WIDTH: usize = 60;

/// Runs `WIDTH` nodes with this script at once, after a shell's `ulimit` with these arguments. The run must pass.
fn run_wide(project: &Project, ulimit: &str, script: &str) -> Output {
    let nodes: Vec<String> = (0..WIDTH).map(|number| format!("id: n{number}, command: {}", json!(script))).collect();
    let nodes: Vec<&str> = nodes.iter().map(String::as_str).collect();
    let (run, evidence) = project.run_command(&nodes, &["--jobs", &WIDTH.to_string()]);
    let mut limited = project.command("sh");
    limited.args(["-c", &format!(r#"ulimit {ulimit} && exec "$@""#), "sh", BINARY]).args(run.get_args());
    let output = Output::of(&mut limited).exits(0);
    project.verify(&evidence, &[]).exits(0);
    output
}

#[test]
fn a_low_soft_limit_holds_no_node_back_and_children_keep_it() {
    let project = Project::new();
    let arrived = project.root.join("arrived");
    std::fs::create_dir(&arrived).unwrap();
    project.policy(&json!({"sandbox": {"write": [arrived]}, "limits": {"run_seconds": 120}}).to_string(), &[]);
    let wait_for_all = format!("mktemp ./XXXXXXXX; until [ $(ls | wc -l) = {WIDTH} ]; do sleep 1; done");

    run_wide(&project, "-S -n 48", &format!("cd {}; {wait_for_all}; test $(ulimit -n) = 48", arrived.display()));
}

#[test]
fn a_low_hard_limit_lowers_the_jobs_and_says_so() {
    run_wide(&Project::new(), "-n 64", "sleep 0.2").says("the limit of 64 open files lowers the jobs from 60 to 4");
}
