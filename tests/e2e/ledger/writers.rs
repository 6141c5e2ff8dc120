//! Many writers at once, writers that are killed, and pushes that fail.

use std::process::{Child, Stdio};

use super::*;

fn runs(project: &Project, number: usize) -> Vec<std::path::PathBuf> {
    let run = |_| {
        let (mut command, evidence) = project.run_command(&["id: look, command: 'true'"], &[]);
        Output::of(&mut command).exits(0);
        evidence
    };
    (0..number).map(run).collect()
}

/// The number of entries, and of distinct receipts that vouch for the newest commit.
fn recorded_in(project: &Project, repository: &str) -> (Value, usize) {
    let document = project.audit_of(repository, "main^!", &["--json", "--allow-other-policy"]).exits(0).json();
    (document["ledger"]["entries"].clone(), document["commits"][0]["receipts"].as_array().unwrap().len())
}

#[test]
fn twenty_writers_at_once_lose_no_entry_in_one_repository_or_in_twenty() {
    let project = project();
    let origin = host(&project);
    let runs = runs(&project, 20);
    let finish = |writers: Vec<Child>| {
        for output in writers.into_iter().map(|writer| writer.wait_with_output().unwrap()) {
            assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        }
    };
    let start =
        |command: &mut std::process::Command| command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();

    finish(runs.iter().map(|run| start(&mut project.record_command(run))).collect());
    assert_eq!(recorded_in(&project, "."), (json!(20), 20));

    let clones: Vec<_> = (0..runs.len()).map(|number| clone(&project, &origin, &format!("clone-{number}"))).collect();
    let writers = runs.iter().zip(&clones);
    finish(writers.map(|(run, clone)| start(project.record_command(run).arg("--push").current_dir(clone))).collect());
    assert_eq!(recorded_in(&project, &origin), (json!(20), 20));
}

#[test]
fn a_write_that_is_killed_at_any_git_command_leaves_the_ledger_whole() {
    let project = project();
    let runs = runs(&project, 2);
    Output::of(&mut project.record_command(&runs[0])).exits(0);
    let before = project.git(&["rev-parse", "paraph-ledger"]);

    // This git stops after the command with a given number, so that the test can kill paraph there.
    let [count, stop, stopped] = ["count", "stop", "stopped"].map(|name| project.root.join(name).display().to_string());
    let script = format!(
        "#!/bin/sh\nPATH={} git \"$@\"\ncode=$?\necho >> {count}\n\
         if [ $(wc -l < {count}) = $(cat {stop}) ]; then touch {stopped}; sleep 60; fi\nexit $code\n",
        project.env["PATH"]
    );
    let git = project.write("../bin/git", script);
    std::fs::set_permissions(&git, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    let path = format!("{}:{}", git.parent().unwrap().display(), project.env["PATH"]);

    let mut outcomes = Vec::new();
    for number in 1.. {
        project.git(&["branch", "-f", "paraph-ledger", &before]);
        project.write("../count", "");
        project.write("../stop", number.to_string());
        let mut writer = project.record_command(&runs[1]).env("PATH", &path).stdout(Stdio::null()).spawn().unwrap();
        assert!(crate::support::wait_for(|| Path::new(&stopped).exists() || writer.try_wait().unwrap().is_some()));
        writer.kill().unwrap();
        writer.wait().unwrap();
        if std::fs::remove_file(&stopped).is_err() {
            break;
        }
        outcomes.push(recorded_in(&project, ".").1);
        Output::of(&mut project.record_command(&runs[1])).exits(0);
        assert_eq!(project.git(&["rev-list", "--count", "paraph-ledger"]), "2");
    }
    outcomes.dedup();
    assert_eq!(outcomes, [1, 2]);
}

#[test]
fn entries_that_could_not_be_pushed_follow_those_of_others_later() {
    let project = project();
    let origin = host(&project);
    let runs = runs(&project, 4);
    Output::of(project.record_command(&runs[0]).arg("--push")).exits(0);
    Output::of(project.record_command(&runs[1]).arg("--push").current_dir(clone(&project, &origin, "other"))).exits(0);

    project.git(&["remote", "set-url", "origin", "../nowhere"]);
    Output::of(project.record_command(&runs[2]).arg("--push")).exits(1).says("is written, but cannot be pushed");
    project.git(&["remote", "set-url", "origin", &origin]);
    let last = Output::of(project.record_command(&runs[3]).args(["--push", "--json"])).exits(0).json();

    assert_eq!((&last["entry"], &last["new"]), (&json!(3), &json!(true)));
    assert_eq!(recorded_in(&project, &origin), (json!(4), 4));
    Output::of(project.record_command(&runs[2]).arg("--push")).exits(0).says("already entry 2");
    assert_eq!(project.git(&["status", "--porcelain"]), "");
    assert_eq!(project.git(&["for-each-ref", "refs/paraph"]), "");
}

#[test]
fn another_keys_unpushed_entry_is_not_signed_again() {
    let project = project();
    let origin = host(&project);
    let runs = runs(&project, 3);
    let [stranger, _] = new_key(&project, "stranger");
    project.paraph(&["record", runs[0].to_str().unwrap(), "--signing-key", &stranger]).exits(0);
    Output::of(project.record_command(&runs[1]).arg("--push").current_dir(clone(&project, &origin, "other"))).exits(0);

    Output::of(project.record_command(&runs[2]).arg("--push")).exits(1).says("which another key recorded here");
    assert_eq!(recorded_in(&project, &origin), (json!(1), 1));
}
