//! Repositories that need a recent git, or Git LFS.

use std::fs;

use paraph_verify::Digest;

use crate::support::github::Site;
use crate::support::{Output, Project, TESTS_GATE, assert_contains};
use crate::use_tools;

#[test]
fn reftable_works_with_either_hash_and_as_the_default_format() {
    for hash in ["sha1", "sha256"] {
        let mut project = Project::new();
        use_tools(&mut project, &["git/bin"]);
        project.set_env("GIT_DEFAULT_REF_FORMAT", "reftable");
        project.set_env("GIT_DEFAULT_HASH", hash);
        fs::remove_dir_all(project.repo.join(".git")).unwrap();
        project.git(&["init", "-q", "-b", "main"]);
        project.git(&["init", "-q", "-b", "main", "../library"]);
        project.write("../library/version.txt", "7\n");
        project.git(&["-C", "../library", "add", "."]);
        project.git(&["-C", "../library", "commit", "-qm", "work"]);
        project.git(&["submodule", "add", "-q", project.root.join("library").to_str().unwrap(), "lib"]);
        let script = "set -e; git describe --abbrev=0 | cat - lib/version.txt > found; \
            git clone -q --ref-format=reftable . nested";
        project.policy(TESTS_GATE, &[("code", script)]);
        project.git(&["tag", "-a", "-m", "release", "v1.0"]);
        assert!(project.repo.join(".git/modules/lib/reftable").is_dir());
        project.write("notes.txt", "uncommitted\n");

        let run = project.run(&["@code"], &["--dirty", "--policy-ref", "main"], 0);

        assert_eq!(project.landed(&run), ["found"]);
        assert_eq!(project.result_file(&run, "found"), "v1.0\n7");
        project.verify(&run.evidence, &["--commit", run.summary["result"]["branch"].as_str().unwrap()]).exits(0);
        project.git(&["fsck", "--strict"]);
        project.git(&["worktree", "add", "-q", "../linked"]);
        project.repo = project.root.join("linked");
        project.git(&["submodule", "-q", "update", "--init"]);
        assert_eq!(project.landed(&project.run(&["@code"], &[], 0)), ["found"]);
    }
}

/// Makes a project whose test needs the real content of a file in Git LFS.
fn lfs_project(policy: &str, scripts: &[(&str, &str)]) -> Project {
    let mut project = Project::new();
    use_tools(&mut project, &["conda/bin"]);
    project.git(&["lfs", "install", "--skip-repo"]);
    project.git(&["lfs", "track", "*.bin"]);
    project.commit(&[("data.bin", "rows\n"), ("empty.bin", ""), ("tests/data.sh", "grep -qx rows data.bin\n")]);
    project.policy(&format!("{TESTS_GATE}{policy}"), scripts);
    project
}

fn stored_files(project: &Project) -> Vec<String> {
    let entries = walkdir::WalkDir::new(project.repo.join(".git/lfs/objects")).into_iter().map(Result::unwrap);
    let files = entries.filter(|entry| entry.file_type().is_file());
    let mut contents: Vec<String> = files.map(|entry| fs::read_to_string(entry.path()).unwrap()).collect();
    contents.sort();
    contents
}

#[test]
fn worktrees_hold_the_real_files_of_lfs_and_results_their_pointers() {
    let edits = "set -ex; touch data.bin; test -z \"$(git status --short)\"; rm data.bin; git checkout data.bin; \
        echo more >> data.bin; echo new > new.bin";
    let scripts = [("edits", edits), ("follows", "cp new.bin seen.txt"), ("breaks", "echo wrong > data.bin")];
    let project = lfs_project("", &scripts);

    let run = project.run(&["@edits", "@follows, depends_on: [edits]", "@breaks, max_attempts: 1"], &[], 1);

    run.assert_fates(&[("edits", "succeeded"), ("follows", "succeeded"), ("breaks", "gate")]);
    assert_eq!(project.landed(&run), ["data.bin", "new.bin", "seen.txt"]);
    assert_contains(&project.result_file(&run, "new.bin"), "oid sha256:");
    assert_eq!(project.result_file(&run, "seen.txt"), "new");
    assert_eq!(stored_files(&project), ["new\n", "rows\n", "rows\nmore\n"]);
    project.git(&["merge", "-q", run.summary["result"]["branch"].as_str().unwrap()]);
    assert_eq!(fs::read_to_string(project.repo.join("data.bin")).unwrap(), "rows\nmore\n");
    project.git(&["lfs", "fsck"]);
}

#[test]
fn a_change_cannot_hide_a_secret_in_lfs_nor_point_to_nothing_nor_keep_gates_from_the_real_files() {
    let points = "echo absent | git lfs pointer --file=/dev/stdin > lost.bin";
    // Git LFS would leave every file as a pointer, and wait for ever for the file that is to be included.
    let excludes = "git config -f .lfsconfig lfs.fetchexclude '*'; echo more >> data.bin; \
        mkfifo pipe; git config -f .lfsconfig include.path pipe";
    let scripts = [("leaks", "printf dummy-%s value-0123456789 > key.bin"), ("points", points), ("excludes", excludes)];
    let mut project = lfs_project("secrets: [SHOP_TOKEN]\n", &scripts);
    project.set_env("SHOP_TOKEN", "dummy-value-0123456789");

    let run = project.run(&["@leaks, max_attempts: 1", "@points, max_attempts: 1", "@excludes"], &[], 1);

    assert_contains(&run.stderr, "key.bin holds");
    assert_contains(&run.stderr, "`lost.bin` is stored through Git LFS, and its content is not on this machine");
    assert_eq!(project.landed(&run), [".lfsconfig", "data.bin"]);
    assert_eq!(stored_files(&project), ["rows\n", "rows\nmore\n"]);
}

#[test]
fn lfs_files_are_found_wherever_they_are_stored_and_missed_by_name() {
    let project = lfs_project("", &[("code", "cp draft.bin seen.txt; echo new > new.bin")]);
    fs::rename(project.repo.join(".git/lfs"), project.root.join("elsewhere")).unwrap();
    // Git would store the working file again, whenever it reads that to see if it has changed.
    fs::remove_file(project.repo.join("data.bin")).unwrap();
    project.refuses(&["@code"], &[], "`data.bin` is stored through Git LFS, and its content is not on this machine");

    project.git(&["config", "--global", "lfs.storage", project.root.join("elsewhere").to_str().unwrap()]);
    project.git(&["checkout", "data.bin"]);
    project.write("draft.bin", "draft\n");
    let run = project.run(&["@code"], &["--dirty"], 0);

    assert_contains(&project.result_file(&run, "draft.bin"), "oid sha256:");
    Output::of(project.command("git").arg("apply").arg(run.evidence.join("changes.patch"))).exits(0);
    let read = |name| fs::read_to_string(project.repo.join(name)).unwrap();
    assert_eq!([read("seen.txt"), read("new.bin")], ["draft\n", "new\n"]);
}

#[test]
fn a_job_fetches_and_pushes_lfs_files_and_a_later_job_refuses_a_change_that_it_has_only_the_pointer_of() {
    let site = Site::new(lfs_project("", &[("code", "echo new > new.bin")]));
    // The developer's own git leaves the server's files alone, and a job's checkout has only pointers.
    site.project.git(&["config", "core.hooksPath", "/dev/null"]);
    site.project.git(&["lfs", "install", "--skip-repo", "--skip-smudge"]);
    let task = "name: job\nnodes:\n  - {id: code, agent: backend, prompt: Do it., cli: code}\n";
    let event = site.pull_request(&[(".paraph/tasks/job.yaml", task)]);
    let oid = |content: &str| Digest::of(content.as_bytes()).to_string();

    site.job("pull_request", &event).run(2).says("cannot fetch the Git LFS files");
    site.hub.state().lfs_files.insert(oid("rows\n"), b"rows\n".to_vec());

    site.job("pull_request", &event).with("stage", "run").run(0);
    let handed_over = site.download("paraph-");
    let later = site.job("pull_request", &event).with("stage", "publish").with("resume", handed_over.to_str().unwrap());
    later.run(2).says("`new.bin` is stored through Git LFS").says("evidence holds only the pointer");

    site.job("pull_request", &event).with("deliver", "push").run(0);
    assert_contains(&site.git(&["show", "topic:new.bin"]), &oid("new\n"));
    assert_eq!(site.hub.state().lfs_files[&oid("new\n")], b"new\n");
}
