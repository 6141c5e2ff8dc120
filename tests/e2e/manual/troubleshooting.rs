//! Each heading of the troubleshooting page quotes a message, and each test here provokes those of one section.

use std::fs;

use regex::Regex;
use serde_json::json;

use super::{path_of, read};
use crate::support::github::Site;
use crate::support::{Output, Project, TESTS_GATE};

const PAGE: &str = "docs/troubleshooting.md";
const STARTING: &str = "Starting a run";
const GATES: &str = "A gate that does not work";
const REFUSALS: &str = "A change that is refused";
const VERIFYING: &str = "Verifying";
const AUDITING: &str = "Auditing";
const GITHUB: &str = "On GitHub";
const SURROUNDINGS: &str = "The machine and the provider";

const CHANGE: &str = "id: edit, produces: change, command: touch new.txt";

/// Checks that each message of a section matches a line of the text.
#[track_caller]
fn assert_section_quotes(title: &str, text: &str) {
    let page = read(PAGE);
    let section = page.split("\n## ").find(|section| section.lines().next() == Some(title)).unwrap();
    let mut messages: Vec<&str> = section.lines().filter_map(|line| line.strip_prefix("### ")).collect();
    assert!(!messages.is_empty(), "\"{title}\" quotes no message");
    messages.retain(|message| {
        let fixed_parts: Vec<String> = message.split('…').map(regex::escape).collect();
        !Regex::new(&fixed_parts.join(".+")).unwrap().is_match(text)
    });
    assert!(messages.is_empty(), "{PAGE} quotes {messages:#?}, but not from:\n{:.20000}", text);
}

fn both_streams(output: Output) -> String {
    output.stdout + &output.stderr
}

#[test]
fn every_section_has_a_test() {
    let page = read(PAGE);
    let titles: Vec<&str> = page.lines().filter_map(|line| line.strip_prefix("## ")).collect();
    assert_eq!(titles, [STARTING, GATES, REFUSALS, VERIFYING, AUDITING, GITHUB, SURROUNDINGS]);
}

#[test]
fn starting_a_run() {
    let mut said = Project::empty().paraph(&["run"]).exits(2).stderr;
    let mut project = Project::new();
    // With git alone on the path, no agent program of this machine can be found.
    let git = Output::of(project.command("sh").args(["-c", "command -v git"])).exits(0).stdout;
    let programs = project.root.join("bin");
    fs::create_dir(&programs).unwrap();
    std::os::unix::fs::symlink(git.trim_end(), programs.join("git")).unwrap();
    project.set_env("PATH", programs.display());
    let mistakes: [&[&str]; 5] = [
        &["run"],
        &["run", "--trust"],
        &["run", "--trust", "mend the till"],
        &["run", "--trust", "--agent", "codex", "--goal", "Mend it"],
        &["run", "--trust", "--agent", "backend", "--goal", "Mend it"],
    ];
    for arguments in mistakes {
        said += &project.paraph(arguments).exits(2).stderr;
    }

    project.write("app.txt", "edited\n");
    let run = project.run(&["id: look, command: 'true'"], &[], 0);
    project.commit(&[]);
    let (mut resume, _) = project.run_command(&[], &["--resume", run.path()]);
    said += &(run.stderr + &Output::of(&mut resume).exits(2).stderr);

    assert_section_quotes(STARTING, &said);
}

#[test]
fn a_gate_that_does_not_work() {
    let project = Project::new();
    let outside = project.write("../home/settings.txt", "private\n");
    let policies = [
        "gates: {lint: {command: no-such-linter}}".to_owned(),
        format!("{TESTS_GATE}setup: echo more >> app.txt"),
        "gates: {tests: {command: 'true', junit: report.xml}}".to_owned(),
        "gates: {tests: {command: \"echo '<testsuite/>' > report.xml\", junit: report.xml}}".to_owned(),
        format!("gates: {{tests: {{command: cat {}}}}}", outside.display()),
    ];
    let mut said = String::new();
    for policy in policies {
        project.policy(&policy, &[]);
        said += &project.run(&[CHANGE], &[], 1).stderr;
    }
    project.policy(TESTS_GATE, &[]);
    project.commit(&[("tests/red.sh", "false\n")]);
    said += &project.run(&[CHANGE], &[], 1).stderr;

    assert_section_quotes(GATES, &said);
}

#[test]
fn a_change_that_is_refused() {
    let project = Project::new();
    project.commit(&[("tests/red.sh", "false\n"), ("tests/apart.sh", "! ls left right\n")]);
    let agents = [
        ("breaks", "echo two > app.txt"),
        ("deletes", "rm tests/app.sh"),
        ("weakens", "echo true > tests/red.sh"),
        ("meddles", "echo >> run-tests.sh"),
        ("strays", "touch elsewhere"),
        ("talks", "echo Nothing to do."),
        ("first", "echo first > shared"),
        ("second", "echo second > shared"),
        ("left", "touch left"),
        ("right", "touch right"),
    ];
    let gate = "gates: {tests: {command: sh run-tests.sh, junit: report.xml, only_new_failures: true}}";
    project.policy(&format!("{gate}\nprotect: [run-tests.sh]"), &agents);
    let nodes =
        agents.map(|(id, _)| format!("@{id}, max_attempts: 1, files: [app.txt, tests, '*.sh', shared, left, right]"));
    let mut said = project.run(&nodes.each_ref().map(String::as_str), &[], 1).stderr;
    project.policy(TESTS_GATE, &[]);
    said += &project.run(&[CHANGE], &[], 1).stderr;
    project.policy("gates: {idle: {command: 'true'}}", &[]);
    said += &project.run(&[&format!("{CHANGE}, done_when: test -f other.txt")], &[], 1).stderr;
    crate::support::assert_contains(&said, "help: this has to succeed: test -f other.txt");
    project.policy("", &[]);
    said += &project.run(&[CHANGE], &[], 1).stderr;
    said += &commands_that_break_off();

    assert_section_quotes(REFUSALS, &said);
}

fn commands_that_break_off() -> String {
    let project = Project::new();
    let agents = [
        ("red", "touch red"),
        ("unbuilt", "touch unbuilt"),
        ("hangs", "touch hangs"),
        ("crashes", "exit 3"),
        ("slow", "sleep 60"),
    ];
    let gate = "gates: {tests: {command: 'test ! -f hangs || sleep 60; test ! -f red', timeout_seconds: 3}}";
    project.policy(&format!("{gate}\nsetup: test ! -f unbuilt"), &agents);
    let nodes = agents.map(|(id, _)| format!("@{id}, max_attempts: 1, timeout_seconds: 3"));
    let said = project.run(&nodes.each_ref().map(String::as_str), &[], 1).stderr;
    for owner in ["gate", "node"] {
        crate::support::assert_contains(&said, &format!("raise the {owner}'s `timeout_seconds`"));
    }
    said
}

#[test]
fn verifying() {
    let project = Project::new();
    project.policy(TESTS_GATE, &[]);
    let run = project.run(&[CHANGE], &[], 0);
    let other_key = Project::empty();

    let verdicts = [
        project.paraph(&["verify", run.path()]).exits(3),
        other_key.verify(&run.evidence, &[]).exits(1),
        project.verify(&run.evidence, &["--commit", "HEAD"]).exits(1),
    ];

    assert_section_quotes(VERIFYING, &verdicts.map(both_streams).concat());
}

#[test]
fn auditing_and_the_two_commands_that_mend_it() {
    let project = Project::new();
    let start = project.policy(TESTS_GATE, &[]);
    let audit = |key: &std::path::Path, exit_code| {
        let range = format!("{start}..HEAD");
        both_streams(project.paraph(&["audit", &range, "--public-key", key.to_str().unwrap()]).exits(exit_code))
    };
    let mut said = String::new();
    let mut fail_and_mend = || {
        said += &audit(&project.public_key, 1);
        project.recorded(&[], &["--base", "HEAD~", "--policy-ref", "HEAD~"], 0);
        audit(&project.public_key, 0);
    };

    // The first commit finds no ledger, and the second finds no receipt in it.
    for file in ["first.txt", "second.txt"] {
        project.commit(&[(file, "by hand\n")]);
        fail_and_mend();
    }

    let result = project.recorded(&[CHANGE], &[], 0);
    project.commit(&[("meanwhile.txt", "by hand\n")]);
    fail_and_mend();
    project.git(&["merge", "--no-edit", result.summary["result"]["commit"].as_str().unwrap()]);
    fail_and_mend();

    project.policy(&format!("{TESTS_GATE}protect: [run-tests.sh]"), &[]);
    project.recorded(&[], &[], 0);
    fail_and_mend();

    said += &audit(&Project::empty().public_key, 1);
    project.write(".git/shallow", format!("{start}\n"));
    said += &audit(&project.public_key, 2);

    assert_section_quotes(AUDITING, &said);
}

#[test]
fn on_github() {
    let mut said = both_streams(Project::new().paraph(&["init"]).exits(0));
    let project = Project::new();
    project.policy(TESTS_GATE, &[]);
    let site = Site::new(project);
    let task = format!("{{name: edit, nodes: [{{{CHANGE}}}]}}");

    let event = site.pull_request(&[(".paraph/tasks/one.yaml", &task)]);
    site.hub.state().forbids_pull_requests = true;
    site.hub.state().read_only = vec!["checks"];
    said += &site.job("pull_request", &event).with("deliver", "pull-request").run(1).log;
    let event = site.pull_request(&[(".paraph/tasks/two.yaml", &task)]);
    said += &site.job("pull_request", &event).run(2).log;
    said += &site.job("pull_request_target", &json!({})).run(2).log;

    assert_section_quotes(GITHUB, &said);
}

/// These messages depend on the kernel or on a model's provider, so they are only looked for.
#[test]
fn the_machine_and_the_provider() {
    let mut source = String::new();
    for entry in walkdir::WalkDir::new(path_of("src")) {
        let path = entry.unwrap().into_path();
        if path.extension().is_some_and(|ending| ending == "rs") {
            let text = fs::read_to_string(path).unwrap();
            let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
            source.extend(code.split_inclusive('\n').filter(|line| !line.trim_start().starts_with("//")));
        }
    }
    assert_section_quotes(SURROUNDINGS, &source);
}
