//! A worktree that is used again equals a fresh clone, whatever was done in it before.

use std::collections::HashSet;

use super::{Choices, EDITS, IDLE_GATE, LIST, add_submodule, shell};
use crate::support::Project;

pub const PATHS: [&str; 9] =
    ["a", "b.bat", "link", "src", "src/f", "src/deep", "src/deep/er/f", "only/one/f", r"$(printf 'caf\351')/f"];

/// Paths that no change may touch, or that git does not show.
pub const OTHER_PATHS: [&str; 8] = [".", "lib", "lib/app.txt", "lib/tests", "stray", "build", "src/build", "only/one"];

/// Steps that alter how git writes out files whose blobs stay the same.
pub const ATTRIBUTE_EDITS: [&str; 2] =
    ["test -d $p && echo '* text eol=crlf' > $p/.gitattributes", "rm $p/.gitattributes"];

/// Steps that leave more than a tree can hold.
pub const DAMAGE: [&str; 14] = [
    "chmod 555 $p",
    "chmod 000 $p",
    "chmod g+ws $p",
    "mkdir -p $p/build/empty && echo $n > $p/build/out && chmod 500 $p/build",
    "mkdir $p/empty",
    "mkfifo $p/.gitignore",
    "test $p != . && rm -rf $p && mkfifo $p",
    "test $p != . && rm -rf $p && ln -s $HOME $p",
    "git init -q $p/nested",
    "test $p != . && git init -q $p",
    "ln $p $HOME/hard-$n",
    "test -f $p && cp -p $p $HOME/was && tr a-z A-Z < $HOME/was > $p && touch -r $HOME/was $p",
    "git update-index --assume-unchanged $p; git config stale.setting $n; git tag stale-$n",
    "echo '* text eol=crlf' > $p/.gitattributes",
];

/// Prints what earlier users left outside the files of the worktree.
const LIST_LEFTOVERS: &str = "ls $HOME $TMPDIR | grep stale; git config stale.setting; git tag; git status --short";

/// Writes the files that the paths above name.
pub fn fill(project: &Project) {
    shell(
        project,
        r"set -e; mkdir -p src/deep/er only/one stray $(printf 'caf\351')
        for file in a b.bat src/f src/deep/er/f only/one/f caf*; do test -d $file && file=$file/f; echo text > $file; done
        ln -s a link; echo build > .gitignore; echo '*.bat text eol=crlf' > .gitattributes
        git update-index --add --cacheinfo 160000,1111111111111111111111111111111111111111,stray",
    );
}

#[test]
fn a_worktree_equals_a_fresh_clone_after_random_damage() {
    let project = Project::empty();
    let _library = add_submodule(&project);
    fill(&project);
    let mut choices = Choices::seeded();
    let look = format!("pwd; git rev-parse 'HEAD^{{tree}}'; {LIST}; {LIST_LEFTOVERS}; touch $HOME/stale $TMPDIR/stale");
    let (mut scripts, mut nodes) = (Vec::new(), Vec::new());
    for step in 0..12 {
        let after = if step == 0 { String::new() } else { format!("depends_on: [edit-{}]", step - 1) };
        let edits = choices.script(3, &[&EDITS[..], &ATTRIBUTE_EDITS].concat(), &PATHS);
        scripts.push((format!("edit-{step}"), format!("{look}\n{edits}echo {step} > step")));
        nodes.push(format!("@edit-{step}, max_attempts: 1, {after}"));
        for turn in 0..2 {
            let steps = [&DAMAGE[..], &EDITS].concat();
            let damage = choices.script(10, &steps, &[&PATHS[..], &OTHER_PATHS].concat());
            scripts.push((format!("damage-{step}-{turn}"), format!("{look}\n{damage}exit 1")));
            nodes.push(format!("@damage-{step}-{turn}, max_attempts: 1, {after}"));
        }
    }
    let programs: Vec<(&str, &str)> = scripts.iter().map(|(name, script)| (name.as_str(), script.as_str())).collect();
    project.policy(IDLE_GATE, &programs);

    let run = project.run(&nodes.iter().map(String::as_str).collect::<Vec<_>>(), &["--jobs", "1"], 1);

    run.assert_fates(&[("edit-11", "succeeded")]);
    let mut worktrees = HashSet::new();
    for (name, _) in &scripts {
        let output = run.output(name);
        let [worktree, tree, seen] = output.splitn(3, '\n').collect::<Vec<_>>()[..] else { panic!("{output}") };
        assert_eq!(seen.trim(), fresh_clone(&project, tree).trim(), "in {name}");
        worktrees.insert(worktree.to_owned());
    }
    assert!(worktrees.len() <= 3, "worktrees were made anew rather than reset: {worktrees:?}");
}

#[test]
fn a_worktree_that_was_only_added_to_equals_a_fresh_clone_of_the_same_tree() {
    let project = Project::empty();
    fill(&project);
    let steps = ["echo x > $p/new", "mkdir $p/empty", "chmod g+s $p", "touch $p/gone; rm $p/gone", "git init -q $p"];
    let mut damage: Vec<String> =
        [".", "src/deep", "stray"].iter().flat_map(|path| steps.map(|step| format!("p={path}; {step}"))).collect();
    damage.push("true".to_owned());
    let scripts: Vec<(String, String)> = damage
        .iter()
        .enumerate()
        .map(|(number, step)| (format!("step-{number}"), format!("pwd; {LIST}; {LIST_LEFTOVERS}; {step}; exit 1")))
        .collect();
    let programs: Vec<(&str, &str)> = scripts.iter().map(|(name, script)| (name.as_str(), script.as_str())).collect();
    project.policy(IDLE_GATE, &programs);
    let nodes: Vec<String> = scripts.iter().map(|(name, _)| format!("@{name}, max_attempts: 1")).collect();

    let run = project.run(&nodes.iter().map(String::as_str).collect::<Vec<_>>(), &["--jobs", "1"], 1);

    let expected = fresh_clone(&project, shell(&project, "git rev-parse 'HEAD^{tree}'").trim());
    let mut worktrees = HashSet::new();
    for (name, _) in &scripts {
        let output = run.output(name);
        let (worktree, seen) = output.split_once('\n').unwrap();
        assert_eq!(seen.trim(), expected.trim(), "in {name}");
        worktrees.insert(worktree.to_owned());
    }
    assert!(worktrees.len() <= 2, "worktrees were made anew rather than reset: {worktrees:?}");
}

/// The listing of a new clone with this tree checked out.
pub fn fresh_clone(project: &Project, tree: &str) -> String {
    let script = format!(
        "set -e; clone=../clone-{tree}
        if ! test -d $clone; then
            git clone -q --no-checkout . $clone; git -C $clone checkout -q $(git -C $clone commit-tree -m x {tree})
            if test -f .gitmodules; then
                git -C $clone -c protocol.file.allow=always submodule -q update --init lib; rm $clone/lib/.git
            fi
        fi
        cd $clone; {LIST}"
    );
    shell(project, &script)
}

#[test]
fn a_reset_writes_only_the_files_that_differ() {
    let project = Project::new();
    let look = "pwd; stat -c '%i %z' tests/app.sh";
    project.policy(
        IDLE_GATE,
        &[("one", &format!("{look}; echo 1 > tests/new.sh")), ("two", &format!("{look}; echo 2 >> app.txt"))],
    );

    let run = project.run(&["@one", "@two"], &["--jobs", "1"], 0);

    assert_eq!(run.output("one"), run.output("two"));
}

#[test]
fn a_directory_that_a_change_emptied_does_not_stay() {
    let project = Project::new();
    project.commit(&[("only/one/f", "")]);
    let scripts = [("removes", "rm -r only/one"), ("looks", "test ! -e only && echo > seen")];
    project.policy(IDLE_GATE, &scripts);

    let run = project.run(&["@removes", "@looks, depends_on: [removes]"], &["--jobs", "1"], 0);

    assert_eq!(project.landed(&run), ["only/one/f", "seen"]);
}
