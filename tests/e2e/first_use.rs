//! The first five minutes: demo, init, doctor, and tidying up afterwards.

use std::fs;

use crate::support::{Project, TESTS_GATE, assert_contains};

#[test]
fn the_demo_refuses_a_cheat_lands_the_fix_and_rejects_a_forgery() {
    let project = Project::empty();
    let demo = project.paraph(&["demo"]).exits(0);
    let demo =
        demo.says("scripted").says("no longer runs till::discount").says("PASSED").says("VERIFIED").says("REJECTED");
    assert_contains(&demo.stderr, "3 tests run, 1 added, 1 turned from red to green");
    assert_eq!(project.git(&["status", "--porcelain"]), "");
}

#[test]
fn init_knows_each_kind_of_project_and_writes_what_loads() {
    let kinds = [
        ("Cargo.toml", "", "--workspace"),
        ("pyproject.toml", "[project]\ndependencies = ['six']\n", "pip install --quiet pytest -e ."),
        ("package.json", "{}", "node --test --test-reporter=junit"),
        ("package.json", "\u{feff}{\"devDependencies\": {\"jest\": \"30\"}}", "/node_modules/jest-junit\""),
        ("go.mod", "", "gotestsum"),
        ("pom.xml", "", "surefire-reports"),
        ("build.gradle.kts", "", "test-results"),
        ("Makefile", "", "#     command: make test"),
    ];
    for (file, content, expected) in kinds {
        let project = Project::empty();
        project.write(file, content);
        project.paraph(&["init"]).exits(0).says("gh secret set PARAPH_SIGNING_KEY < ");
        assert_contains(&fs::read_to_string(project.repo.join(".paraph/policy.yaml")).unwrap(), expected);
        project.paraph(&["plan", "first"]).exits(0);
        assert_eq!(project.git(&["status", "--porcelain", "-uall"]).lines().count(), 5);
        assert_eq!(project.git(&["grep", "--untracked", "-h", "BEGIN"]), "-----BEGIN PUBLIC KEY-----");
    }
}

#[test]
fn init_overwrites_nothing_grants_trust_and_its_templates_load() {
    let project = Project::new();
    project.policy(TESTS_GATE, &[]);
    project.commit(&[(".github/workflows/paraph.yml", "mine\n")]);
    project.paraph(&["init"]).exits(0).says("kept .paraph/policy.yaml");
    assert_eq!(project.git(&["diff", "--stat"]), "");
    project.paraph(&["doctor"]).exits(0).says("READY").says("`claude` is not installed\n        fix run `");
    assert!(!project.paraph(&["run", "first"]).exits(0).stderr.contains("warning"));
    project.paraph(&["verify"]).exits(0);

    for template in ["feature", "hotfix", "refactor", "dependency-bump", "docs", "security-review"] {
        project.paraph(&["init", "--template", template]).exits(0);
        project.paraph(&["plan", template]).exits(0);
    }
    project.paraph(&["doctor"]).exits(2).says("`claude` is not installed");
}

#[test]
fn doctor_names_each_problem_with_its_fix() {
    let mut project = Project::new();
    project.paraph(&["doctor"]).exits(2).says("paraph trust");
    project.paraph(&["trust"]).exits(0);
    project.paraph(&["doctor"]).exits(1).says("there is no gate");

    project.policy(
        "gates:\n  lint: {command: no-such-linter}\n  tests: {command: \"echo '<testsuite/>' > r.xml\", junit: r.xml}",
        &[],
    );
    project
        .paraph(&["doctor"])
        .exits(1)
        .says("no-such-linter")
        .says("install the missing tool")
        .says("it ran no test")
        .says("2 problems");

    project.policy("gates:\n  tests: {command: python}", &[]);
    let python = project.write("../venv/bin/python", "#!/bin/sh\n");
    fs::set_permissions(python, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    project.set_env("PATH", format!("{}/venv/bin:{}", project.root.display(), project.env["PATH"]));
    project.paraph(&["doctor"]).exits(0);
    project.write(
        "../venv/lib/python3.12/site-packages/__editable__.app.pth",
        format!("{}/src\n", project.repo.display()),
    );
    project.paraph(&["doctor"]).exits(1).says("is an editable install");
    project.paraph(&["verify"]).exits(2).says("no run yet");
}

#[test]
fn prune_keeps_new_runs_and_work_that_was_not_merged() {
    let project = Project::new();
    project.policy(TESTS_GATE, &[("code", "echo more >> app.txt")]);
    let manifest = project.manifest(&["@code"]).display().to_string();
    let run = || {
        project.paraph(&["run", &manifest, "--trust", "--json"]).exits(0).json()["run_id"].as_str().unwrap().to_owned()
    };
    let [merged, unmerged, newest] = [run(), run(), run()];
    project.git(&["merge", "-q", &format!("paraph/{merged}")]);
    project.git(&["branch", "paraph/mine"]);
    let has_branch = |id: &str| !project.git(&["branch", "--list", &format!("paraph/{id}")]).is_empty();

    project.paraph(&["prune", "--keep", "0", "--unmerged", "--dry-run"]).exits(0).says(&newest);
    project.paraph(&["prune", "--keep", "0", "--older-than", "1"]).exits(0).says("kept 3 runs");
    project.paraph(&["prune", "--keep", "1"]).exits(0);

    assert_eq!([&merged, &unmerged, &newest].map(|id| project.paraph(&["verify", id]).code), [2, 2, 0]);
    assert_eq!([&merged, &unmerged, &newest].map(|id| has_branch(id)), [false, true, true]);
    project.paraph(&["prune", "--keep", "1", "--unmerged"]).exits(0);
    assert_eq!([&unmerged, &newest, "mine"].map(has_branch), [false, true, true]);
}

#[test]
fn completions_know_the_commands() {
    for shell in ["bash", "zsh", "fish"] {
        Project::empty().paraph(&["completions", shell]).exits(0).says("policy-ref");
    }
}
