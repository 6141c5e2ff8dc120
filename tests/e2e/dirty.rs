//! `paraph run --dirty`, which starts from the uncommitted files.

use std::fs;

use serde_json::json;

use crate::support::{Output, Project, Run, TESTS_GATE, assert_contains};

/// A project with an edit of every kind. Its agent lists the files that it finds.
fn project_with_edits() -> Project {
    let project = Project::new();
    project.commit(&[("gone.txt", "a\n"), ("both.txt", "a\n"), (".gitignore", "report.xml\n*.log\n")]);
    project.policy(
        TESTS_GATE,
        &[("code", "set -e; git diff --quiet HEAD; grep . *.txt *.log > found; echo z >> both.txt")],
    );
    project.write("staged.txt", "staged\n");
    project.write("both.txt", "staged\n");
    project.write("forced.log", "forced\n");
    project.git(&["add", "--force", "staged.txt", "both.txt", "forced.log"]);
    project.write("both.txt", "edited again\n");
    project.write("new.txt", "untracked\n");
    project.write("ignored.log", "ignored\n");
    project.write("../home/.config/git/ignore", "mine.txt\n");
    project.write("mine.txt", "ignored by the user\n");
    fs::remove_file(project.repo.join("gone.txt")).unwrap();
    project
}

fn start(run: &Run) -> &str {
    run.summary["start"].as_str().unwrap()
}

fn next_command<'a>(run: &'a Run, first_words: &str) -> &'a str {
    let found = run.stderr.lines().find_map(|line| line.find(first_words).map(|at| &line[at..]));
    found.unwrap_or_else(|| panic!("no `{first_words}` in:\n{}", run.stderr))
}

#[test]
fn a_run_starts_from_every_kind_of_edit_and_leaves_them_as_they_are() {
    let project = project_with_edits();
    let head = project.git(&["rev-parse", "HEAD"]);
    let state = || (fs::read(project.repo.join(".git/index")).unwrap(), project.git(&["--no-optional-locks", "diff"]));
    state();
    let before = state();

    let run = project.run(&["@code"], &["--dirty"], 0);

    assert!(state() == before);
    let found = "app.txt:one\nboth.txt:edited again\nnew.txt:untracked\nstaged.txt:staged\nforced.log:forced";
    assert_eq!(project.result_file(&run, "found"), found);
    assert_eq!(project.landed(&run), ["both.txt", "found"]);
    assert_eq!(project.git(&["rev-parse", &format!("{}^", start(&run))]), head);

    let receipt = &run.statement()["predicate"];
    assert_eq!(
        (&receipt["dirty"], &receipt["head"], &run.summary["dirty"]),
        (&json!(true), &json!(head), &json!(true))
    );
    let said = format!("uncommitted files on {}", &head[..7]);
    let evidence = run.evidence.to_str().unwrap();
    assert_contains(&run.stderr, &said);
    assert!(!run.stderr.contains("are not seen"));
    assert_contains(&fs::read_to_string(run.evidence.join("report.html")).unwrap(), &said);
    project.paraph(&["show", evidence]).exits(0).says(&said);
    project.verify(&run.evidence, &[]).exits(0).says("made of uncommitted files");
}

#[test]
fn the_next_command_adds_the_result_to_the_working_files_from_any_directory() {
    for directory in ["", "tests"] {
        let mut project = project_with_edits();
        let root = project.repo.clone();
        project.repo = root.join(directory);
        let run = project.run(&["@code"], &["--dirty"], 0);
        assert!(!run.stderr.contains("git merge"));

        let apply = next_command(&run, if directory.is_empty() { "git apply" } else { "git -C" });
        Output::of(project.command("sh").args(["-c", apply])).exits(0);

        project.repo = root;
        project.commit(&[]);
        project.verify(&run.evidence, &["--commit", "HEAD"]).exits(0);
    }
}

#[test]
fn the_same_files_can_be_resumed_however_they_are_staged_and_others_cannot() {
    let mut project = project_with_edits();
    let nodes = ["@code", "id: asks, interactive: true, depends_on: [code], command: 'true'"];
    let waiting = project.run(&nodes, &["--dirty"], 3);
    assert_contains(&waiting.stderr, "paraph run --dirty --resume");
    let resume = ["--resume", waiting.evidence.to_str().unwrap(), "--approve", "asks", "--dirty"];

    project.refuses(&nodes, &resume[..4], "give it `--dirty`");
    let extra = project.write("extra.txt", "more\n");
    project.refuses(&nodes, &resume, "other uncommitted files");
    fs::remove_file(extra).unwrap();
    project.git(&["add", "--all"]);
    project.git(&["config", "commit.gpgSign", "true"]);
    project.set_env("TZ", "Asia/Tokyo");
    project.set_env("GIT_COMMITTER_DATE", "2001-01-01T00:00:00");

    let resumed = project.run(&nodes, &resume, 0);
    assert_eq!(start(&resumed), start(&waiting));
    assert_eq!(resumed.summary["agents"], json!([]));
}

#[test]
fn with_nothing_uncommitted_the_run_starts_from_head_and_is_not_called_dirty() {
    let project = Project::new();
    let head = project.policy(TESTS_GATE, &[]);
    let run = project.run(&[], &["--dirty"], 0);
    assert_eq!((start(&run), &run.summary["dirty"]), (head.as_str(), &json!(false)));
    assert_eq!(run.statement()["predicate"].get("dirty"), None);
}

#[test]
fn a_failure_is_old_only_if_head_has_it() {
    let project = Project::new();
    project.commit(&[("tests/old.sh", "false\n")]);
    project.policy(&TESTS_GATE.replace("report.xml}", "report.xml, only_new_failures: true}"), &[]);
    project.write("app.txt", "two\n");

    assert_contains(&project.run(&[], &[], 0).stderr, "unless given `--dirty`: app.txt");
    assert_contains(&project.run(&[], &["--dirty"], 1).stderr, "1 new failure");
}

#[test]
fn an_uncommitted_secret_is_refused_before_anything_runs() {
    let mut project = Project::new();
    project.policy(&format!("{TESTS_GATE}secrets: [SHOP_TOKEN]\n"), &[]);
    project.set_env("SHOP_TOKEN", "dummy-value-0123456789");
    project.write(".env", "SHOP_TOKEN=dummy-value-0123456789\n");
    project.refuses(&[], &["--dirty"], "among the uncommitted files, .env holds");

    project.write(".git/info/exclude", ".env\n");
    project.run(&[], &["--dirty"], 0);
}

#[test]
fn the_key_earlier_evidence_and_other_repositories_are_left_out() {
    let mut project = Project::new();
    project.policy(TESTS_GATE, &[]);
    project.key = project.write("keys/signer.pem", fs::read(&project.key).unwrap());
    let key = project.key.to_str().unwrap();
    project.paraph(&["run", "--trust", "--signing-key", key, "--out", "evidence"]).exits(0);
    project.git(&["init", "-q", "nested"]);
    project.write("nested/file.txt", "a\n");
    project.write("new.txt", "a\n");

    let (mut command, _) = project.run_command(&[], &["--dirty"]);
    let output = Output::of(&mut command).exits(0).says("what is uncommitted in nested/ is not seen");

    assert_eq!(project.git(&["diff", "--name-only", "HEAD", output.json()["start"].as_str().unwrap()]), "new.txt");
}

#[test]
fn files_that_a_sparse_checkout_leaves_out_are_not_taken_for_deleted() {
    let project = Project::new();
    project.commit(&[("far/away.txt", "far\n")]);
    project.policy(TESTS_GATE, &[("code", "cat far/away.txt tests/notes > found")]);
    project.git(&["sparse-checkout", "set", "--sparse-index", "tests", ".paraph"]);
    project.write("tests/notes", "near\n");
    assert_eq!(project.result_file(&project.run(&["@code"], &["--dirty"], 0), "found"), "far\nnear");
}
