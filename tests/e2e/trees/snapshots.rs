//! An odd file never costs an agent the rest of its work, and whatever is left out is named.

use super::IDLE_GATE;
use crate::support::{Project, assert_contains};

/// Runs an agent that also writes `work.txt`. Gives the other paths that landed, and the warnings.
fn outcome_of(script: &str) -> (Vec<String>, String) {
    let project = Project::new();
    project.policy(IDLE_GATE, &[("odd", &format!("set -e; echo work > work.txt; {script}"))]);
    let run = project.run(&["@odd, max_attempts: 1"], &[], 0);
    assert_eq!(project.result_file(&run, "work.txt"), "work");
    project.git(&["fsck", "--strict"]);
    let mut landed = project.landed(&run);
    landed.retain(|path| path != "work.txt");
    (landed, run.summary["warnings"].to_string())
}

#[track_caller]
fn assert_left_out(warnings: &str, path: &str, reason: &str) {
    assert_contains(warnings, &format!("`{path}` is left out of the change, because {reason}"));
}

#[test]
fn special_files_are_left_out_even_where_git_would_open_them() {
    let (landed, warnings) = outcome_of(
        "mkdir new; echo x > new/kept; mkfifo pipe .gitattributes .gitmodules new/.gitignore tests/.gitignore",
    );

    assert_eq!(landed, ["new/kept"]);
    for path in ["pipe", ".gitattributes", ".gitmodules", "new/.gitignore", "tests/.gitignore"] {
        assert_left_out(&warnings, path, "it is a FIFO, a socket or a device");
    }
}

#[test]
fn names_that_git_or_the_evidence_cannot_hold_are_left_out() {
    let (landed, warnings) = outcome_of(
        r#"mkdir .GIT; echo x | tee git~1 .GIT/f $(printf 'caf\351') ':(top)x' ./-n '*' "$(printf 'a\nb')"
        ln -s app.txt .gitmodules"#,
    );

    assert_eq!(landed, ["*", "-n", ":(top)x", "a\nb"]);
    for path in ["git~1", ".GIT/f", ".gitmodules"] {
        assert_left_out(&warnings, path, "git does not allow its name");
    }
    assert_left_out(&warnings, "caf\u{fffd}", "its name is not UTF-8");
}

#[test]
fn a_file_that_git_cannot_convert_is_left_out() {
    let (landed, warnings) = outcome_of("echo '*.ps1 working-tree-encoding=UTF-16' > .gitattributes; echo xy > a.ps1");

    assert_eq!(landed, [".gitattributes"]);
    assert_left_out(&warnings, "a.ps1", "git cannot store it");
}

#[test]
fn a_path_that_is_too_long_to_open_is_left_out() {
    let (landed, warnings) = outcome_of(
        "name=$(printf %0200d 0); mkdir deep; echo x > deep/f
        for level in $(seq 25); do mkdir outer; mv deep outer/$name; mv outer deep; done",
    );

    assert_eq!(landed, [""; 0]);
    assert_contains(&warnings, "is left out of the change");
}

#[test]
fn files_and_directories_without_permissions_still_land() {
    let (landed, _) = outcome_of(
        "mkdir new; echo x | tee new/f locked >> tests/app.sh; chmod 000 new/f new locked tests/app.sh tests",
    );

    assert_eq!(landed, ["locked", "new/f", "tests/app.sh"]);
}

#[test]
fn an_agents_own_worktrees_and_repositories_are_left_out() {
    let (landed, warnings) = outcome_of(
        "git worktree add -q .agent/helper; git clone -q . cloned; git init -q own; cd own; echo x > f; git add f
        git -c user.name=a -c user.email=a@example.com commit -qm x",
    );

    assert_eq!(landed, [""; 0]);
    for path in [".agent/helper", "cloned", "own"] {
        assert_left_out(&warnings, path, "it is another git worktree or repository");
    }
}

#[test]
fn what_an_agent_did_only_to_its_index_is_named() {
    let (landed, warnings) = outcome_of("git rm -q --cached app.txt; echo x > report.xml; git add -f report.xml");

    assert_eq!(landed, [""; 0]);
    assert_contains(&warnings, "`app.txt` stays in the tree");
    assert_left_out(&warnings, "report.xml", "it is ignored");
}
