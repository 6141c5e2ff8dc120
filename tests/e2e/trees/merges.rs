//! Combining changes gives what `git merge-tree` gives.

use super::{Choices, EDITS, IDLE_GATE, shell};
use crate::support::{Output, Project};

/// `docs.md` sorts between `docs` and `docs/f`.
const PATHS: [&str; 9] = ["a", "b", "docs", "docs.md", "docs/f", "src", "src/f", "src/g", "src/deep/f"];

/// Two scripts that start from the same files, in a directory of their own.
struct Case {
    ours: String,
    theirs: String,
}

/// Runs all cases as one job, and counts the conflicts. Each case must land or conflict as it does in git.
fn assert_agrees_with_git(cases: &[Case]) -> usize {
    let project = Project::empty();
    let mut scripts = Vec::new();
    for (number, case) in cases.iter().enumerate() {
        project.write(&format!("{number}/kept"), "");
        project.write(&format!("{number}/.gitattributes"), "b merge=union\n");
        for path in ["a", "b", "src/f", "src/g"] {
            let lines: String = (0..12).map(|line| format!("{number} {path} {line}\n")).collect();
            project.write(&format!("{number}/{path}"), lines);
        }
        for (side, script) in [("ours", &case.ours), ("theirs", &case.theirs)] {
            scripts.push((format!("{side}-{number}"), format!("cd {number}\n{script}\necho {side} {number} > {side}")));
        }
    }
    let programs: Vec<(&str, &str)> = scripts.iter().map(|(name, script)| (name.as_str(), script.as_str())).collect();
    let start = project.policy(IDLE_GATE, &programs);
    let nodes: Vec<String> = scripts.iter().map(|(name, _)| format!("@{name}, max_attempts: 1")).collect();

    let run = project.run(&nodes.iter().map(String::as_str).collect::<Vec<_>>(), &[], 1);

    let result = run.summary["result"]["commit"].as_str().unwrap();
    let commit = |script: &str| {
        let steps =
            format!("git checkout -q {start} && git clean -fdq && ({script}) && git add -A && git commit -qm x");
        shell(&project, &format!("{steps} && git rev-parse HEAD")).trim().to_owned()
    };
    let mut conflicts = 0;
    for (number, [(_, ours), (their_node, theirs)]) in scripts.as_chunks().0.iter().enumerate() {
        let (our_commit, their_commit) = (commit(ours), commit(theirs));
        let merged =
            Output::of(project.command("git").args(["merge-tree", "--write-tree", &our_commit, &their_commit]));
        let (expected, reason) = match merged.code {
            0 => (merged.stdout.trim(), None),
            1 => (our_commit.as_str(), Some("conflict")),
            _ => panic!("{}", merged.stderr),
        };
        let files = |tree: &str| project.git(&["ls-tree", "-r", &format!("{tree}:{number}")]);
        let story = format!("{ours}\n\n{theirs}\n\n{}", merged.stdout);
        assert_eq!(run.node(their_node)["reason"].as_str(), reason, "{story}");
        assert_eq!(files(result), files(expected), "{story}");
        conflicts += usize::from(reason.is_some());
    }
    conflicts
}

#[test]
fn random_changes_combine_as_git_merges_them() {
    let mut choices = Choices::seeded();
    let cases: Vec<Case> = (0..40)
        .map(|_| Case { ours: choices.script(3, &EDITS, &PATHS), theirs: choices.script(3, &EDITS, &PATHS) })
        .collect();

    let conflicts = assert_agrees_with_git(&cases);

    assert!((8..=32).contains(&conflicts), "{conflicts} conflicts leave one outcome hardly tested");
}

#[test]
fn clashes_of_kind_conflict_and_edits_follow_a_move() {
    let conflicting = [
        ("echo 1 > docs; echo 2 > docs.md", "mkdir docs; echo 3 > docs/f"),
        ("mkdir docs; echo 3 > docs/f", "echo 1 > docs; echo 2 > docs.md"),
        ("mv a moved", "rm a; ln -s b a"),
        ("mv a here", "mv a there"),
        ("mv src lib", "echo new > src/new"),
    ];
    let clean = [
        ("mv a moved", "echo more >> a"),
        ("chmod +x a", "echo more >> a"),
        ("echo one >> b", "echo two >> b"),
        ("rm src/f", "rm src/g"),
    ];
    let case = |(ours, theirs): &(&str, &str)| Case { ours: (*ours).to_owned(), theirs: (*theirs).to_owned() };
    let cases: Vec<Case> = conflicting.iter().chain(&clean).map(case).collect();

    assert_eq!(assert_agrees_with_git(&cases), conflicting.len());
}
