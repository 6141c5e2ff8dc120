//! Edits to tracked files are noticed after `setup`, and undone between gates.

use serde_json::Value;

use super::{IDLE_GATE, LIST, add_submodule, shell};
use crate::support::{Project, assert_contains};

/// A project with links, a submodule, a stray gitlink, converted files and odd names. The second one is the submodule.
fn unusual_project() -> (Project, Project) {
    let project = Project::new();
    let library = add_submodule(&project);
    shell(
        &project,
        r#"set -e; mkdir stray .vscode $(printf 'caf\351'); echo x > $(printf 'caf\351')/f; echo x > .vscode/settings
        ln -s app.txt link; ln -s tests directory-link; ln -s nowhere dangling; echo x > ':odd [name]*'
        printf 'one\r\n' | tee dos.txt > run.bat; echo '$Id$' > ident.c
        git update-index --add --cacheinfo 160000,1111111111111111111111111111111111111111,stray
        git add -A; echo .vscode >> .gitignore
        printf '*.txt text\n*.bat text eol=crlf\n*.c ident\n' > .gitattributes
        git add .gitignore .gitattributes; git commit -qm unusual"#,
    );
    (project, library)
}

/// Commits the policy alone, since `git add -A` would convert `dos.txt`.
fn commit_policy(project: &Project, policy: &str) {
    project.write(".paraph/policy.yaml", policy);
    project.git(&["add", ".paraph"]);
    project.git(&["commit", "-qm", "policy"]);
}

#[test]
fn setup_may_touch_every_file_of_an_unusual_repository() {
    let (project, _library) = unusual_project();
    let setup = "find . -path ./.git -prune -o -exec touch -h {} +; echo made | tee made lib/made $(echo caf*)/made";
    let agent = "echo new > new.txt; cd caf*/ && echo more >> f && echo new > g";
    commit_policy(&project, &format!("{IDLE_GATE}setup: '{setup}'\nclis:\n  code: {{command: '{agent}'}}"));

    let run = project.run(&["@code"], &[], 0);

    assert_eq!(project.landed(&run), ["caf\u{fffd}/f", "caf\u{fffd}/g", "new.txt"]);
}

#[test]
fn setup_that_alters_a_tracked_path_is_refused_by_its_name() {
    let (project, _library) = unusual_project();
    for (setup, path) in [
        ("ln -sfn run.bat link", "link"),
        ("echo two > lib/app.txt", "lib/app.txt"),
        ("echo one > run.bat", "run.bat"),
        ("chmod +x app.txt", "app.txt"),
        ("rm :odd*", ":odd [name]*"),
        ("echo y | tee caf*/f", "caf\u{fffd}/f"),
    ] {
        commit_policy(&project, &format!("setup: '{setup}'"));

        let run = project.run(&["id: idle, command: 'true'"], &[], 1);

        assert_contains(&run.stderr, &format!("setup changed the tracked file {path}"));
    }
}

#[test]
fn each_gate_sees_the_tracked_files_as_a_fresh_clone_has_them() {
    let (project, _library) = unusual_project();
    let clone = "git -c protocol.file.allow=always clone -q . ../clone; cd ../clone
        git -c protocol.file.allow=always submodule -q update --init lib; rm -r lib/.git .paraph";
    let damage = [
        "ln -sfn run.bat link; rm dangling; mkdir dangling; rm directory-link; chmod +x app.txt; rm :odd*",
        "echo one | tee run.bat dos.txt ident.c caf*/f .vscode/settings; echo '* text eol=crlf' > .gitattributes",
        "echo two > lib/app.txt; rm -r lib/tests; rmdir stray",
        "rm -r lib tests; ln -s $HOME tests; ln -s $HOME lib; rm .gitattributes; mkfifo .gitattributes",
    ];
    commit_policy(&project, "");
    let fresh = shell(&project, &format!("{clone}; ({LIST}) | cksum"));
    let mut policy = String::from("gates:\n");
    for (number, damage) in damage.iter().chain(&["true"]).enumerate() {
        let command =
            format!("rm -r .paraph; {LIST}; test \"$( ({LIST}) | cksum)\" = '{}' && {{ {damage}; }}", fresh.trim());
        policy += &format!("  gate-{number}: {{command: {}}}\n", Value::from(command));
    }
    commit_policy(&project, &policy);

    // These gates wreck the tree on purpose, so they cannot also be run one after another in a plain clone.
    let document = crate::support::Output::of(&mut project.run_command(&[], &[]).0).exits(0).json();

    assert_eq!(document["status"], "passed");
}
