//! `protect` can name one key of a file, which is compared as data.

use crate::support::{Project, TESTS_GATE, assert_contains};

/// Runs agents that are named for the fate that they deserve. Each is given the new text of the file.
#[track_caller]
fn try_edits(entry: &str, (path, text): (&str, &str), edits: &[(&str, &str)]) {
    let project = Project::new();
    project.commit(&[(path, text)]);
    for (fate, edited) in edits {
        project.write("edited", edited);
        project.policy(&format!("{TESTS_GATE}protect: ['{entry}']"), &[("a", &format!("cp edited {path}"))]);
        project.run(&["@a, max_attempts: 1"], &[], i32::from(*fate != "succeeded")).assert_fates(&[("a", fate)]);
    }
}

#[test]
fn a_toml_table_may_be_reformatted_but_not_changed() {
    let edits = [
        ("succeeded", "\u{feff}# why\r\ntool.pytest = { b = 2, a = 'x' }\r\n[project]\r\nneeds = 'two'\r\n"),
        ("protected-path", "[tool.pytest]\na = \"x\"\nb = 2\n[tool.pytest.ini_options]\naddopts = '-p cheat'\n"),
        ("protected-path", "[project]\nneeds = 'one'\n"),
        ("protected-path", "[tool.pytest]\na = \"x\"\nb = 2\n[project\n"),
    ];
    try_edits(
        "pyproject.toml#tool.pytest",
        ("pyproject.toml", "[project]\nneeds = 'one'\n[tool.pytest]\na = \"x\"\nb = 2\n"),
        &edits,
    );
}

#[test]
fn a_json_key_cannot_be_added_or_overridden_in_any_matching_file() {
    let edits = [
        ("succeeded", r#"{"version": "2", "scripts": {"build": "make", "test": "strict"}}"#),
        ("protected-path", r#"{"scripts": {"test": "strict"}, "scripts": {"test": "true"}}"#),
        ("protected-path", r#"{"scripts": {"test": "strict"},}"#),
    ];
    try_edits("**/Package.JSON#scripts.test", ("web/package.json", r#"{"scripts": {"test": "strict"}}"#), &edits);
    try_edits("package.json#jest", ("package.json", "{}"), &[("protected-path", r#"{"jest": null}"#)]);
}

#[test]
fn a_yaml_key_is_compared_with_its_anchors_resolved_and_a_name_may_hold_a_dot() {
    let text = "base: &base {strict: true}\nci.test:\n  <<: *base\nother: 1\n";
    let edits =
        [("succeeded", &*text.replace("other: 1", "other: 2")), ("protected-path", &text.replace("true", "false"))];
    try_edits("settings.yml#ci.test.strict", ("settings.yml", text), &edits);
}

#[test]
fn a_file_with_a_protected_key_cannot_be_removed_or_become_a_link_and_the_refusal_names_the_key() {
    let project = Project::new();
    project.commit(&[("a.yaml", "test: strict\n"), ("b.yaml", "other: 1\n"), ("notes#1.txt", "a\n")]);
    let scripts = [("removes", "rm a.yaml"), ("links", "ln -sf a.yaml b.yaml"), ("plain", "echo b > 'notes#1.txt'")];
    project.policy(&format!("{TESTS_GATE}protect: ['*.yaml#test', 'notes#1.txt']"), &scripts);

    let run = project.run(&["@removes, max_attempts: 1", "@links, max_attempts: 1", "@plain, max_attempts: 1"], &[], 1);

    run.assert_fates(&scripts.map(|(id, _)| (id, "protected-path")));
    assert_contains(run.node("removes")["message"].as_str().unwrap(), "a.yaml#test is protected");
    project.policy("protect: ['package.json#']", &[]);
    project.refuses(&["id: a, command: ls"], &[], "names no key");
}
