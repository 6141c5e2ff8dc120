//! The variables that a child gets, and those that it does not.

use std::collections::BTreeMap;

use crate::support::{Project, TESTS_GATE, assert_contains};

/// Runs a node under this policy, and returns its environment.
fn variables_of_a_node(project: &Project, policy: &str) -> BTreeMap<String, String> {
    project.policy(policy, &[]);
    let printed = project.run(&["id: look, command: env"], &[], 0).output("look");
    printed.lines().filter_map(|line| line.split_once('=')).map(|(name, value)| (name.into(), value.into())).collect()
}

#[test]
fn nothing_that_changes_a_tests_behaviour_is_forced_on_a_child() {
    let mut project = Project::new();
    project.set_env("NO_COLOR", "1");

    let mut variables = variables_of_a_node(&project, "");

    // The shell adds some of its own.
    variables.retain(|name, _| !name.starts_with("PARAPH_") && !["_", "SHLVL", "OLDPWD"].contains(&name.as_str()));
    assert_eq!(Vec::from_iter(variables.keys()), ["HOME", "LANG", "PATH", "PWD", "TMPDIR"]);
}

#[test]
fn env_as_a_map_sets_values_as_written_and_null_inherits() {
    let mut project = Project::new();
    project.set_env("SHOP_URL", "inherited");
    project.set_env("SHOP_MODE", "lax");
    let policy = "env:\n  SHOP_MODE: strict\n  SHOP_URL:\n  UNSET: null\n  LANG: C\n  EMPTY: ''\n  WORD: 'null'\n  \
        VERSION: 3.10\n  SWITCH: true\n  MODE: 0755\n  PLAIN: $HOME/a b\n";

    let variables = variables_of_a_node(&project, policy);

    let names = ["SHOP_MODE", "SHOP_URL", "LANG", "EMPTY", "WORD", "VERSION", "SWITCH", "MODE", "PLAIN"];
    let values = ["strict", "inherited", "C", "", "null", "3.10", "true", "0755", "$HOME/a b"];
    assert_eq!(names.map(|name| &variables[name]), values);
    assert!(!variables.contains_key("UNSET"));
}

#[test]
fn only_a_child_without_namespaces_is_told_its_directories_in_the_jvms_variable() {
    let project = Project::new();
    project.policy("", &[]);
    let same_home = "id: look, command: 'getent passwd $(id -u) | grep -F :$HOME: && ! echo >> /etc/passwd'";
    project.run(&[same_home], &[], 0);

    let variables = variables_of_a_node(&project, "sandbox: {backend: none}\nenv: {JAVA_TOOL_OPTIONS: -Xmx1g}");

    let options = format!("-Duser.home={} -Djava.io.tmpdir={} -Xmx1g", variables["HOME"], variables["TMPDIR"]);
    assert_eq!(variables["JAVA_TOOL_OPTIONS"], options);
}

#[test]
fn env_as_a_list_or_as_one_name_inherits() {
    let mut project = Project::new();
    project.set_env("SHOP_URL", "inherited");
    for policy in ["env: [SHOP_URL, HOME]", "env: SHOP_URL"] {
        let variables = variables_of_a_node(&project, policy);
        assert_eq!(variables["SHOP_URL"], "inherited");
        assert_ne!(variables["HOME"], project.env["HOME"]);
    }
}

#[test]
fn a_mistake_in_env_is_shown_on_its_line() {
    let project = Project::new();
    let mistakes = [
        ("  PARAPH_NODE: a", "cannot be given to a child"),
        ("  HOME: /srv", "each worktree has its own"),
        ("  SHOP MODE: a", "not the name of a variable"),
        ("  - SHOP_MODE=strict", "a map of `NAME: value`"),
        ("  - SHOP_MODE: strict", "expected string"),
        ("  SHOP_MODE: [a]", "expected string"),
        ("  SHOP_MODE: \"a\\0\"", "NUL"),
    ];
    for (line, cause) in mistakes {
        project.policy(&format!("env:\n{line}"), &[]);
        project.paraph(&["run", "--trust"]).exits(2).says(cause).says("policy.yaml:2");
    }
}

#[test]
fn a_runners_toolchain_variables_are_passed_on_and_what_they_name_is_readable() {
    let mut project = Project::new();
    let names = ["ANDROID_HOME", "JAVA_HOME_17_X64", "GOROOT_1_24_X64", "Python3_ROOT_DIR"];
    for name in names {
        let release = project.write(&format!("../installed/{name}/release"), format!("{name}\n"));
        project.set_env(name, release.parent().unwrap().display());
    }
    project.set_env("ANDROID_KEYSTORE_PASSWORD", "hunter2");
    let read: String = names.map(|name| format!("cat ${name}/release; ")).concat();

    let run = project.run(&[&format!("id: look, command: '{read} echo $ANDROID_KEYSTORE_PASSWORD'")], &[], 0);

    assert_eq!(Vec::from_iter(run.output("look").split_whitespace()), names);
}

#[test]
fn pythons_bytecode_is_never_part_of_a_change() {
    let project = Project::new();
    project.commit(&[("old/__pycache__/a.pyc", "committed by mistake"), (".gitignore", "report.xml\n!/src/**\n")]);
    let compile =
        "mkdir -p src/__pycache__; echo $$ | tee src/__pycache__/a.pyc old/__pycache__/b.pyc > old/__pycache__/a.pyc";
    project.policy(
        &format!("{TESTS_GATE}setup: echo $$ > old/__pycache__/a.pyc"),
        &[("code", &format!("{compile}; echo > src/a.py"))],
    );

    let run = project.run(&["@code"], &[], 0);

    assert_eq!(project.landed(&run), ["src/a.py"]);
}

#[test]
fn a_gate_does_not_get_the_bytecode_of_a_file_that_an_earlier_gate_edited() {
    let project = Project::new();
    project.commit(&[("src/a.py", "one = 1\n")]);
    let edit = "echo 'one = 2' > src/a.py; mkdir src/__pycache__; cp src/a.py src/__pycache__/a.pyc";
    project.policy(&format!("gates:\n  format:\n    command: {edit}\n  tests: {{command: '! grep -r 2 src'}}"), &[]);

    project.paraph(&["run", "--trust"]).exits(0);
}

#[test]
fn the_manual_names_every_variable_that_a_child_inherits() {
    let sources =
        [include_str!("../../src/process/environment.rs"), include_str!("../../src/process/version_managers/mod.rs")];
    let entry = regex::Regex::new(r#"(?m)^    (?:copied\(|in_place\()?"([A-Za-z0-9_*]+)","#).unwrap();
    let names: Vec<&str> =
        sources.iter().flat_map(|source| entry.captures_iter(source)).map(|found| found.extract::<1>().1[0]).collect();
    assert!(names.contains(&"PATH") && names.contains(&"NVM_DIR"));
    for name in names.iter().filter(|name| !name.ends_with("_proxy")) {
        assert_contains(include_str!("../../docs/environment.md"), &format!("`{name}`"));
    }
}
