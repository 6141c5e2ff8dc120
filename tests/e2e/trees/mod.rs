//! How trees are checked out, read back and merged. The scripts use GNU tools, and names that only Linux allows.

mod kept;
mod merges;
mod resets;
mod restoring;
mod scratch;
mod snapshots;

use proptest::strategy::{Strategy, ValueTree};
use proptest::test_runner::TestRunner;

use crate::support::{Output, Project};

/// A policy's gates, for a test that is not about them.
const IDLE_GATE: &str = "gates:\n  idle: {command: 'true'}\n";

/// Prints the kind, mode, link count, link target and content of all that is here, but for the repository itself.
const LIST: &str = r"find . -path ./.git -prune -o -type f -printf '%p %m %n ' -exec sh -c 'cksum < $0' {} ';' \
    -o -printf '%p %y %m %l\n' | LC_ALL=C sort | cat -v";

/// Runs a script in the project's repository, and gives what it printed.
#[track_caller]
fn shell(project: &Project, script: &str) -> String {
    let mut command = project.command("sh");
    for role in ["AUTHOR", "COMMITTER"] {
        command.env(format!("GIT_{role}_NAME"), "dev").env(format!("GIT_{role}_EMAIL"), "dev@example.com");
    }
    Output::of(command.args(["-c", script])).exits(0).stdout
}

/// Adds a submodule at `lib`. Its origin lasts as long as the project that this gives.
fn add_submodule(project: &Project) -> Project {
    let library = Project::new();
    project.git(&["submodule", "add", "-q", library.repo.to_str().unwrap(), "lib"]);
    library
}

/// Random choices, which are the same in every run of the tests.
struct Choices(TestRunner);

impl Choices {
    fn seeded() -> Self {
        Self(TestRunner::deterministic())
    }

    fn below(&mut self, limit: usize) -> usize {
        (0..limit).new_tree(&mut self.0).unwrap().current()
    }

    fn one_of<'a>(&mut self, options: &[&'a str]) -> &'a str {
        options[self.below(options.len())]
    }

    /// A script of `count` steps. In each, `$p` and `$q` are paths, and `$n` is a number that is hardly ever repeated.
    /// A step that cannot be done has no effect.
    fn script(&mut self, count: usize, steps: &[&str], paths: &[&str]) -> String {
        let mut script = String::new();
        for _ in 0..count {
            let (p, q, n) = (self.one_of(paths), self.one_of(paths), self.below(1_000_000));
            script += &format!("(p={p} q={q} n={n}; {}) 2>/dev/null\n", self.one_of(steps));
        }
        script
    }
}

/// Steps whose outcome a tree can hold. None writes through a link.
const EDITS: [&str; 10] = [
    "rm -rf $p; mkdir -p $(dirname $p) && seq -f \"$n line %g\" 12 > $p",
    "rm -rf $p; mkdir $p && seq -f \"$n line %g\" 12 > $p/f",
    "rm -rf $p; ln -s nowhere-$n $p",
    "rm -rf $p",
    "test -f $p && sed -i \"1s/$/ $n/\" $p",
    "test -f $p && echo $n >> $p",
    "test -f $p && chmod +x $p",
    "test -f $p && chmod -x $p",
    "mkdir -p $(dirname $q) && mv -T $p $q",
    "test -e $p && test $p != $q && rm -rf $q && mv -T $p $q",
];
