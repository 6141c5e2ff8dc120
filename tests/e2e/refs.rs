//! Children see the repository's tags and branches, in a copy of their own.

use crate::support::{Project, TESTS_GATE};

/// Runs a script as a node, and expects it to succeed.
#[track_caller]
fn assert_holds(project: &Project, script: &str) {
    let command = serde_json::Value::from(format!("set -ex; {script}"));
    project.run(&[&format!("id: looks, command: {command}")], &[], 0);
}

fn tagged_project() -> Project {
    let project = Project::new();
    project.git(&["tag", "-a", "-m", "release", "v1.0"]);
    project.git(&["tag", "v1.0-light"]);
    project.git(&["branch", "café/topic"]);
    project.policy(TESTS_GATE, &[("code", "echo > new.txt")]);
    project
}

#[test]
fn a_clones_tags_and_branches_are_seen_in_a_whole_and_in_a_shallow_one() {
    for (name, flags) in [("whole", &[][..]), ("shallow", &["--depth=2", "--no-single-branch"])] {
        let mut project = tagged_project();
        let source = format!("file://{}", project.repo.display());
        project.git(&[&["clone", "-q"], flags, &[&source, &format!("../{name}")]].concat());
        project.repo = project.root.join(name);
        let refs = project.git(&["show-ref", "--dereference"]);
        let described = project.git(&["describe", "--dirty"]);
        assert!(described.starts_with("v1.0-1-g"), "{described}");

        assert_holds(
            &project,
            &format!(
                "test \"$(git show-ref --dereference)\" = '{refs}'; test $(git describe --dirty) = {described}
                test $(git rev-parse --abbrev-ref origin/HEAD) = origin/main; git diff --quiet origin/main...
                git merge-base --is-ancestor origin/café/topic main; git fsck --connectivity-only"
            ),
        );
    }
}

#[test]
fn what_a_child_does_to_refs_reaches_neither_the_user_nor_the_next_child() {
    let project = tagged_project();
    let spoils = "set -e; git tag -d v1.0; git branch -f main HEAD^; git tag v9; git pack-refs --all; echo > a.txt";
    project.policy(TESTS_GATE, &[("spoils", spoils), ("looks", "git tag > seen")]);
    let refs = || project.git(&["show-ref", "main", "v1.0", "v9"]);
    let before = refs();

    let run = project.run(&["@spoils", "@looks, depends_on: [spoils]"], &["--jobs", "1"], 0);

    assert_eq!(project.result_file(&run, "seen"), "v1.0\nv1.0-light");
    assert_eq!(refs(), before);
}

#[test]
fn results_the_stash_and_broken_refs_are_left_out() {
    let project = tagged_project();
    project.run(&["@code"], &[], 0);
    project.git(&["branch", "paraph/mine"]);
    project.write("app.txt", "stashed\n");
    project.git(&["stash", "-q"]);
    let broken = project.write(".git/refs/heads/broken", format!("{}\n", "1".repeat(40)));
    let expected = "refs/heads/café/topic refs/heads/main refs/heads/paraph/mine refs/tags/v1.0 refs/tags/v1.0-light";
    let command = format!("test \"$(git for-each-ref --format='%(refname)' | xargs)\" = '{expected}'");

    // No clone can be made of a repository with a broken ref, so the run is not checked against one.
    let (mut run, _) = project.run_command(&[&format!("id: looks, command: {}", serde_json::json!(command))], &[]);
    crate::support::Output::of(&mut run).exits(0);
    assert!(broken.exists());
}
