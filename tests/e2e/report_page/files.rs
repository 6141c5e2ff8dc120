//! The page among the files of the evidence: finding it, following its links, and running the commands that it prints.

use std::collections::BTreeSet;
use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process};

use super::*;
use crate::support::evidence::{files_in, passed_run};
use crate::support::{BINARY, Output, is_sleeping, marked_pause, wait_for};

/// Asserts that the page links to every file of the evidence that is not empty, and to nothing else but itself.
#[track_caller]
fn assert_links_to_everything(run: &Run) {
    let page = page(run);
    let link = Regex::new("href=\"([^\"]*)\"").unwrap();
    let mut linked = BTreeSet::new();
    for target in link.captures_iter(&page).map(|found| found[1].to_owned()) {
        match target.strip_prefix('#') {
            Some(id) => assert!(page.contains(&format!("id=\"{id}\"")), "{target} leads nowhere"),
            None if target.starts_with("data:") => {}
            None => drop(linked.insert(target)),
        }
    }
    for (name, bytes) in files_in(&run.evidence) {
        let needs_no_link = bytes.is_empty() || ["report.html", "checkpoint"].contains(&name.as_str());
        assert!(linked.remove(&name) || needs_no_link, "no link to {name}:\n{}", String::from_utf8_lossy(&bytes));
    }
    assert!(linked.is_empty(), "{linked:?} are not in the evidence");
}

#[test]
fn every_log_prompt_patch_and_report_is_linked_also_in_a_resumed_run() {
    let project = Project::new();
    let code = "id=$PARAPH_ATTEMPT.$PARAPH_CANDIDATE; echo out $id; echo err $id >&2; echo $id > $PARAPH_OUT/note
                if [ $PARAPH_ATTEMPT = 1 ]; then echo $id > app.txt; else echo $id > new.txt; fi";
    let policy = "setup: echo set up $(cat app.txt)\nreview: {cli: critic}\n\
                  gates: {tests: {command: cat app.txt; sh run-tests.sh, junit: report.xml}}";
    project.policy(policy, &[("code", code), ("critic", "cat new.txt; echo 'VERDICT: approve'")]);
    let nodes =
        ["@code, best_of: 2, fresh_context: true, done_when: echo done", "id: b, command: echo b; echo c >&2; exit 1"];

    let first = project.run(&nodes, &[], 1);
    let second = project.run(&nodes, &["--resume", first.path()], 1);

    assert_links_to_everything(&first);
    assert_links_to_everything(&second);
    assert_reads(&node(&second, "code"), &["Before, in run", "out 1."]);
}

/// Runs the page's `verify` command in its directory.
fn run_printed_command(project: &Project, run: &Run) -> Output {
    let command = words(&between(&section(run, "Verify"), "<pre class=\"command\">", &["</pre>"]));
    Output::of(project.command(BINARY).args(command.split(' ').skip(1)).current_dir(&run.evidence))
}

#[test]
fn the_printed_verify_command_works_and_the_page_names_its_exit_code() {
    let (project, passed) = passed_run();
    let failed = project.run(&["id: broken, command: exit 1"], &[], 1);

    // The project's public key is beside the evidence directories, which is where the page says to save it.
    run_printed_command(&project, &passed).exits(0);
    run_printed_command(&project, &failed).exits(4);

    assert_reads(&section(&passed, "Verify"), &["Save it outside", "It exits with 0"]);
    assert_reads(&section(&failed, "Verify"), &["exits with 4", "--allow-failed"]);
    assert!(!page(&passed).contains("one-time"));
}

#[test]
fn a_run_in_ci_with_no_key_says_that_it_names_no_signer() {
    let mut project = Project::new();
    project.policy(TESTS_GATE, &[]);
    project.set_env("CI", "true");
    let evidence = project.root.join("evidence");

    let run = Run::of(project.command(BINARY).args(["run", "--json", "--trust", "--out"]).arg(&evidence), evidence, 0);

    assert_reads(&heading(&run), &["the receipt names no signer"]);
    assert_reads(&section(&run, "Verify"), &["anyone could have made it", "nobody: a one-time key"]);
    run_printed_command(&project, &run).exits(0);
}

#[test]
fn every_run_prints_the_path_of_its_page() {
    let project = Project::new();
    project.policy(
        &format!("{TESTS_GATE}roles: {{manager: {{cli: manager}}}}"),
        &[("manager", "echo I cannot plan that.")],
    );
    let runs = [
        project.run(&["id: a, command: 'true'"], &[], 0),
        project.run(&["id: a, command: 'false'"], &[], 1),
        project.run(&["id: a, command: 'true', interactive: true"], &[], 3),
        project.run(&[], &[], 0),
        project.run(&[], &["--goal", "something"], 2),
    ];
    for run in &runs {
        assert_contains(&run.stderr, &format!("report {}/report.html\n", run.path()));
        assert_links_to_everything(run);
    }
    assert_reads(&section(&runs[4], "Nodes"), &["The planner's prompt", "I cannot plan that."]);
}

#[test]
fn an_interrupted_run_prints_the_path_of_a_page_that_has_the_turns_so_far() {
    let (project, pause) = (Project::new(), marked_pause());
    project.policy(TESTS_GATE, &[("code", &format!("echo half way; sleep {pause}"))]);
    let (mut command, evidence) =
        project.run_command(&["@code", "id: later, command: 'true', depends_on: [code]"], &[]);
    let child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let is_under_way = wait_for(|| is_sleeping(&pause));

    kill_process(Pid::from_child(&child), Signal::INT).unwrap();

    let stderr = String::from_utf8(child.wait_with_output().unwrap().stderr).unwrap();
    assert!(is_under_way, "{stderr}");
    let run = Run { summary: serde_json::Value::Null, stderr, evidence };
    assert_contains(&run.stderr, &format!("report {}/report.html\n", run.path()));
    assert_reads(&heading(&run), &["Interrupted: ", "paraph run --resume"]);
    assert_reads(&node(&run, "code"), &["interrupted before this node ended", "half way"]);
    assert_reads(&node(&run, "later"), &["interrupted before this node started"]);
    assert_links_to_everything(&run);
}
