//! The files of a large worktree are kept for the next run, where they equal a fresh clone.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use super::resets::{ATTRIBUTE_EDITS, DAMAGE, OTHER_PATHS, PATHS, fill, fresh_clone};
use super::{Choices, EDITS, IDLE_GATE, LIST, add_submodule, shell};
use crate::support::{Project, wait_for};

const FILL_BULK: &str = "mkdir bulk; cd bulk; for n in $(seq 1000); do echo $n > $n; done";
/// Prints what tells a file that was kept from one that was written anew, and then its content.
const LOOK: &str = "stat -c '%i %z' bulk/1; cat bulk/1 app.txt";
const AGENT: [&str; 1] = ["@code, max_attempts: 1"];

fn large_project(policy: &str, script: &str) -> Project {
    let project = Project::new();
    shell(&project, FILL_BULK);
    project.policy(&format!("{IDLE_GATE}{policy}"), &[("code", &format!("{LOOK}; {script}"))]);
    project
}

fn kept(project: &Project) -> PathBuf {
    project.repo.join(".git/paraph/kept")
}

fn first_line(text: &str) -> &str {
    text.lines().next().unwrap()
}

#[test]
fn a_second_run_writes_only_the_files_that_differ() {
    let project = large_project("setup: mkdir installed; echo token > installed/login", "echo edited >> app.txt");
    let first = project.run(&AGENT, &[], 0).output("code");
    assert!(!kept(&project).join("nodes-0/files/installed").exists(), "what setup made was kept");
    project.commit(&[("app.txt", "one, and more\n")]);

    let second = project.run(&AGENT, &[], 0).output("code");

    assert_eq!(second, format!("{}\n1\none, and more\n", first_line(&first)));
    let afresh = project.run(&AGENT, &["--no-cache"], 0).output("code");
    assert_ne!(first_line(&afresh), first_line(&first));
    project.paraph(&["prune", "--caches"]).exits(0);
    assert!(!kept(&project).exists());
}

#[test]
fn nothing_is_kept_of_a_small_project_or_with_the_caches_off() {
    let small = Project::new();
    small.policy(IDLE_GATE, &[("code", "echo >> app.txt")]);
    for project in [small, large_project("cache: false", "echo >> app.txt")] {
        project.run(&AGENT, &[], 0);
        assert!(!kept(&project).join("nodes-0").exists());
    }
}

#[test]
fn an_edit_between_runs_is_undone_even_if_the_record_is_made_to_fit() {
    let project = large_project("", "echo edited >> app.txt");
    let (file, record) = (kept(&project).join("nodes-0/files/bulk/1"), kept(&project).join("nodes-0/record"));
    let times = || {
        let found = file.metadata().unwrap();
        let (modified, changed) = ([found.mtime(), found.mtime_nsec()], [found.ctime(), found.ctime_nsec()]);
        format!(r#"{},"links":1,"modified":{modified:?},"changed":{changed:?}"#, found.ino()).replace(' ', "")
    };
    project.run(&AGENT, &[], 0);
    for forges_record in [false, true] {
        let before = times();
        fs::write(&file, "X\n").unwrap();
        if forges_record {
            let bytes = fs::read(&record).unwrap();
            let at = memchr::memmem::find(&bytes, before.as_bytes()).unwrap();
            fs::write(&record, [&bytes[..at], times().as_bytes(), &bytes[at + before.len()..]].concat()).unwrap();
        }

        let seen = project.run(&AGENT, &[], 0).output("code");

        assert!(seen.ends_with("\n1\none\n"), "{seen}");
    }
}

#[test]
fn a_kept_worktree_equals_a_fresh_clone_after_random_damage() {
    let project = Project::empty();
    let _library = add_submodule(&project);
    fill(&project);
    // Links are much quicker to list than files.
    shell(&project, "mkdir bulk; seq -f nowhere/%g 1000 | xargs ln -s -t bulk");
    let mut choices = Choices::seeded();
    let mut runs_with_kept_files = 0;
    for _ in 0..6 {
        let steps = [&DAMAGE[..], &EDITS].concat();
        let damage = choices.script(6, &steps, &[&PATHS[..], &OTHER_PATHS[1..]].concat());
        let edits = choices.script(3, &[&EDITS[..], &ATTRIBUTE_EDITS].concat(), &PATHS);
        let look = format!("git rev-parse 'HEAD^{{tree}}'; {LIST}");
        // The second node leaves its worktree on a tree that only this run has.
        let agents = [("edit", format!("{look}\n{edits}touch new")), ("damage", format!("{damage}exit 1"))];
        project.policy(IDLE_GATE, &agents.each_ref().map(|(name, script)| (*name, script.as_str())));
        runs_with_kept_files += usize::from(kept(&project).join("nodes-0").exists());

        let run = project.run(&["@edit", "@damage, max_attempts: 1, depends_on: [edit]"], &[], 1);

        let output = run.output("edit");
        let (tree, seen) = output.split_once('\n').unwrap();
        assert_eq!(seen.trim(), fresh_clone(&project, tree).trim());
        shell(&project, &(choices.script(2, &[&EDITS[..], &ATTRIBUTE_EDITS].concat(), &PATHS) + "true"));
    }
    assert!(runs_with_kept_files >= 3, "only {runs_with_kept_files} runs found a kept worktree");
}

#[test]
fn the_files_of_a_large_run_are_removed_after_it_has_exited() {
    let project = Project::new();
    project.run(&["id: install, command: seq 2500 | xargs touch"], &[], 0);
    assert!(wait_for(|| project.root.join("tmp").read_dir().unwrap().count() == 0), "scratch files are left");
}
