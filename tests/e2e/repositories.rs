//! Repositories as they come. Each works, or is refused with its cause.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;

use crate::support::{Project, TESTS_GATE};

/// A project whose agent shows that git works in its worktree.
fn project() -> Project {
    let project = Project::new();
    project.commit(&[("far/away.txt", "far\n"), ("tests/far.sh", "test -f far/away.txt\n")]);
    project.policy(TESTS_GATE, &[("code", "set -e; echo more >> app.txt; git log -1 --format=%s > log.txt; git status --short | grep -q ' M app.txt'; git diff | grep -q +more")]);
    project
}

fn clone(project: &mut Project, flags: &[&str]) {
    let source = format!("file://{}", project.repo.display());
    project.git(&["config", "uploadpack.allowFilter", "true"]);
    project.git(&[&["clone", "-q"], flags, &[&source, "../clone"]].concat());
    project.repo = project.root.join("clone");
}

#[track_caller]
fn assert_works(project: &Project) {
    let run = project.run(&["@code"], &[], 0);
    assert_eq!(project.landed(&run), ["app.txt", "log.txt"]);
    project.git(&["fsck", "--connectivity-only"]);
}

#[test]
fn a_shallow_detached_clone_works() {
    let mut project = project();
    clone(&mut project, &["--depth", "1"]);
    project.git(&["checkout", "-q", "--detach"]);
    assert_works(&project);
}

#[test]
fn a_branch_that_is_called_paraph_works() {
    let project = project();
    project.git(&["switch", "-qc", "paraph"]);
    assert_works(&project);
}

#[test]
fn a_linked_worktree_works() {
    let mut project = project();
    project.git(&["worktree", "add", "-q", "../linked"]);
    project.repo = project.root.join("linked");
    project.commit(&[("only-here.txt", "")]);
    assert_works(&project);
}

#[test]
fn a_clone_that_borrows_its_objects_works() {
    let mut project = project();
    project.git(&["clone", "-q", "--shared", ".", "../with space"]);
    project.repo = project.root.join("with space");
    assert_works(&project);
}

#[test]
fn gates_see_the_whole_tree_of_a_sparse_checkout() {
    let project = project();
    project.git(&["sparse-checkout", "set", "--sparse-index", "tests", ".paraph"]);
    assert_works(&project);
}

#[test]
fn a_policy_that_a_sparse_checkout_leaves_out_is_not_taken_for_no_policy() {
    let project = project();
    project.git(&["sparse-checkout", "set", "tests"]);
    project.refuses(&["id: idle, command: 'true'"], &[], "--policy-ref HEAD");
}

#[test]
fn a_partial_clone_works_once_the_start_tree_is_all_there() {
    let mut project = project();
    clone(&mut project, &["--filter=blob:none", "--sparse"]);
    project.git(&["sparse-checkout", "set", ".paraph"]);
    project.refuses(&["@code"], &[], "partial clone");
    project.git(&["sparse-checkout", "disable"]);
    assert_works(&project);
}

#[test]
fn the_users_hooks_and_git_settings_play_no_part() {
    let project = project();
    for hook in ["post-checkout", "reference-transaction", "pre-commit", "post-index-change"] {
        let path = project
            .write(&format!(".git/hooks/{hook}"), format!("#!/bin/sh\ntouch {}/hooked\n", project.root.display()));
        fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
    }
    project.write("../home/.config/git/ignore", "log.txt\n");
    project.write("../home/.gitconfig", "[core]\nautocrlf = true\n[diff]\nnoprefix = true\n[commit]\ngpgsign = true\n");
    assert_works(&project);
    assert!(!project.root.join("hooked").exists());
}

#[test]
fn line_endings_follow_gitattributes() {
    let project = Project::new();
    project.commit(&[
        (".gitattributes", "*.bat text eol=crlf\n"),
        ("a.bat", "one\r\n"),
        ("b.bat", "one\r\n"),
        ("tests/eol.sh", "test \"$(wc -c < b.bat)\" -eq 5\n"),
    ]);
    project.policy(TESTS_GATE, &[("code", r"printf 'two\r\n' >> a.bat; touch b.bat")]);
    let run = project.run(&["@code"], &[], 0);
    assert_eq!(
        (project.landed(&run), project.result_file(&run, "a.bat")),
        (vec!["a.bat".to_owned()], "one\ntwo".to_owned())
    );
}

#[test]
fn a_file_committed_with_the_wrong_line_endings_is_not_an_agents_change() {
    let project = Project::new();
    project.commit(&[("dos.txt", "one\r\n")]);
    project.write(".gitattributes", "*.txt text\n");
    project
        .write(".paraph/policy.yaml", format!("{TESTS_GATE}setup: 'true'\nclis:\n  code: {{command: echo > new.txt}}"));
    project.git(&["add", ".gitattributes"]);
    project.git(&["commit", "-qm", "Normalise from now on"]);
    assert_eq!(project.landed(&project.run(&["@code"], &[], 0)), ["new.txt"]);
}

#[test]
fn files_stored_through_a_filter_or_in_lfs_but_absent_are_refused() {
    let project = project();
    project.commit(&[(".gitattributes", "*.psd filter=lfs\n*.key filter=crypt\n")]);
    assert_works(&project);
    project.commit(&[("a.key", "scrambled\n")]);
    project.git(&["config", "filter.crypt.smudge", "cat"]);
    project.refuses(&["@code"], &[], "`a.key` is stored through the git filter `crypt`");
    project.git(&["rm", "-q", "a.key"]);
    let pointer = format!("version https://git-lfs.github.com/spec/v1\noid sha256:{}\nsize 9\n", "a".repeat(64));
    project.commit(&[("far/art.psd", &pointer)]);
    project.refuses(&["@code"], &[], "`far/art.psd` is stored through Git LFS");
}

#[test]
fn submodules_are_there_to_read_and_cannot_be_changed() {
    let (mut project, library) = (Project::new(), Project::new());
    project.git(&["submodule", "add", "-q", library.repo.to_str().unwrap(), "lib"]);
    project.commit(&[("tests/lib.sh", "grep -q one lib/app.txt\n")]);
    project.policy(
        TESTS_GATE,
        &[
            ("reads", "cp lib/app.txt copy.txt"),
            ("edits", "echo more >> lib/app.txt; echo > x.txt"),
            ("removes", "rm -r lib"),
        ],
    );

    let run = project.run(&["@edits, max_attempts: 1", "@removes, max_attempts: 1", "@reads"], &["--jobs", "1"], 1);

    run.assert_fates(&[("reads", "succeeded"), ("edits", "protected-path"), ("removes", "protected-path")]);
    assert_eq!(project.landed(&run), ["copy.txt"]);
    clone(&mut project, &[]);
    project.refuses(&["@reads"], &[], "git submodule update --init");
}

#[test]
fn a_project_in_a_subfolder_runs_there_and_stays_there() {
    let mut project = Project::new();
    let policy = "gates:\n  lint: {command: '! grep -Hn bad main.txt | sed \"s/:bad/: error: bad/\" | grep .'}\nprotect: [Makefile]\nclis:\n  \
        inside: {command: echo more >> main.txt}\n  outside: {command: echo > ../../app.txt}\n  guarded: {command: echo > Makefile}\n  bad: {command: echo bad >> main.txt}\n";
    project.commit(&[
        ("main.txt", ""),
        ("apps/web/main.txt", "fine\n"),
        ("apps/web/src/x", ""),
        ("apps/web/.paraph/policy.yaml", policy),
    ]);
    let root = std::mem::replace(&mut project.repo, project.root.join("repo/apps/web/src"));

    let run = project.run(&["@inside, files: [main.txt]", "@outside", "@guarded", "@bad, max_attempts: 1"], &[], 1);

    project.repo = root;
    run.assert_fates(&[
        ("inside", "succeeded"),
        ("outside", "out-of-scope"),
        ("guarded", "protected-path"),
        ("bad", "gate"),
    ]);
    assert_eq!(project.landed(&run), ["apps/web/main.txt"]);
    crate::support::assert_contains(&run.stderr, "apps/web/main.txt:2: error: bad");
}

#[test]
fn a_sha256_repository_works_with_packs_merges_and_a_shallow_history() {
    let mut project = project();
    fs::remove_dir_all(project.repo.join(".git")).unwrap();
    project.git(&["init", "-q", "--object-format=sha256"]);
    project.commit(&[("list.txt", "1\n2\n3\n4\n5\n")]);
    let scripts =
        [("top", "sed -i s/1/one/ list.txt"), ("end", "sed -i s/5/five/ list.txt"), ("new", "git tag > tags")];
    project.policy(TESTS_GATE, &scripts);
    project.git(&["tag", "v1"]);
    clone(&mut project, &["--depth", "1"]);

    let run = project.run(&["@top", "@end", "@new"], &[], 0);

    assert_eq!(project.result_file(&run, "list.txt"), "one\n2\n3\n4\nfive");
    assert_eq!(project.result_file(&run, "tags"), "v1");
    project.git(&["fsck", "--strict"]);
    let result = run.summary["result"]["commit"].as_str().unwrap();
    assert_eq!(result.len(), 64);
    project.repo = project.root.clone();
    project.verify(&run.evidence, &["--commit", result]).exits(0);
}

#[test]
fn the_variables_that_git_gives_a_hook_do_not_lead_to_another_repository() {
    let (mut project, other) = (project(), Project::new());
    project.write("notes.txt", "uncommitted\n");
    for (name, path) in [("GIT_DIR", ".git"), ("GIT_INDEX_FILE", ".git/index"), ("GIT_WORK_TREE", "")] {
        project.set_env(name, other.repo.join(path).display());
    }
    let (mut command, _) = project.run_command(&["@code"], &["--dirty"]);
    crate::support::Output::of(&mut command).exits(0);

    project.env.retain(|name, _| !name.starts_with("GIT_"));
    assert_eq!(other.git(&["branch", "--list", "paraph/*"]), "");
    assert_eq!(project.git(&["log", "--branches=paraph", "-1", "--format=", "--name-only"]), "app.txt\nlog.txt");
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "elsewhere, every name is UTF-8")]
fn a_repository_or_a_project_at_a_path_that_is_not_utf_8_is_refused() {
    let mut project = project();
    let name = OsStr::from_bytes(b"caf\xe9");
    let moved = project.root.join(name);
    fs::rename(&project.repo, &moved).unwrap();
    project.repo = moved;
    project.refuses(&["@code"], &[], "is not UTF-8\nhelp: move it");

    project.repo = project.repo.join(name);
    fs::create_dir_all(project.repo.join(".paraph")).unwrap();
    project.refuses(&["@code"], &[], "is not UTF-8\nhelp: rename it");
}
