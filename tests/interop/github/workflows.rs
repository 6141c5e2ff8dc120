//! The workflows that we ship: run under `act` as they are, and linted.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use super::shim::{TAG, release};
use super::*;
use crate::support::TESTS_GATE;

/// A project with one of the examples. The agent is scripted, so `npm` is a stub; the release starts the built binary.
fn with_example(name: &str) -> (Site, String) {
    let mut project = Project::new();
    let npm = project.write("../bin/npm", "#!/bin/sh\n");
    fs::set_permissions(&npm, PermissionsExt::from_mode(0o755)).unwrap();
    use_tools(&mut project, &["conda/bin"]);
    project.set_env("PATH", format!("{}:{}", npm.parent().unwrap().display(), project.env["PATH"]));
    let action = project.root.join("action");
    copy_action(&action);
    let source = |path: &str| fs::read_to_string(Path::new(SOURCE).join(path)).unwrap();
    project.write("../action/.github/workflows/strong.yml", source(".github/workflows/strong.yml"));
    project.write(".github/workflows/paraph.yml", source(&format!("examples/workflows/{name}.yml")));
    project.policy(TESTS_GATE, &[("claude", "echo $PARAPH_NODE > $PARAPH_NODE.txt")]);
    let site = Site::new(project);
    release(&site, &format!("exec {BINARY} \"$@\""));
    (site, format!("--local-repository=OWNER/paraph@{TAG}={}", action.display()))
}

fn manifest(agents: &[&str], more: &str) -> String {
    let nodes: String = agents.iter().map(|id| format!("  - {{id: {id}, agent: backend, prompt: Write.}}\n")).collect();
    format!("name: job\nnodes:\n{nodes}{more}")
}

#[test]
fn the_strong_workflow_runs_rechecks_and_publishes() {
    let (site, action) = with_example("strong");
    let event = site.pull_request(&[(TASK, &manifest(&["a"], ""))]);
    let run = json!({"event": "pull_request", "head_sha": site.tip("topic"), "head_branch": "topic", "pull_requests": [event["pull_request"]]});

    let (output, artifacts) =
        act(&site, "workflow_run", &json!({"workflow_run": run, "repository": event["repository"]}), &[&action]);

    output.exits(0).says("a from run");
    assert_eq!(site.git(&["show", "topic:a.txt"]), "a");
    assert_eq!(site.hub.checks_on(&site.tip("topic")), ["paraph / tests: success", "paraph: success"]);
    site.project.verify(&stored(&artifacts, "paraph-evidence-"), &["--commit", &site.tip("topic")]).exits(0);
    for stage in ["paraph-run-", "paraph-recheck-"] {
        site.project.verify(&stored(&artifacts, stage), &[]).exits(1).says("not among the given keys");
    }
    description::assert_described(&site);
}

#[test]
fn a_comment_waives_a_refusal_through_either_example() {
    for example in ["strong", "waive"] {
        let (site, action) = with_example(example);
        site.project.policy(&format!("{TESTS_GATE}protect: [a.txt]"), &[("claude", "echo a > a.txt")]);
        site.hub.state().writers = vec!["lead"];
        let event = site.pull_request(&[(TASK, &manifest(&["a"], ""))]);
        let refused = site.job("pull_request", &event).run(1);
        let offered = refused.summary.lines().find(|line| line.starts_with("/paraph waive")).unwrap();
        let comment = json!({
            "action": "created", "issue": {"number": 7, "pull_request": {"url": "pulls/7"}},
            "comment": {"body": offered, "user": {"login": "lead"}}, "repository": event["repository"],
        });

        let (output, artifacts) = act(&site, "issue_comment", &comment, &[&action]);

        output.exits(0);
        assert_eq!(site.git(&["show", "topic:a.txt"]), "a");
        let evidence = stored(&artifacts, "paraph-evidence-");
        site.project.verify(&evidence, &["--commit", &site.tip("topic")]).exits(0).says("\"lead\" waived");
        assert!(description::assert_described(&site).contains("actions/download-artifact"));
    }
}

#[test]
fn the_matrix_workflow_joins_its_shards() {
    let (site, action) = with_example("matrix");
    let event = site.pull_request(&[(
        TASK,
        &manifest(&["a", "b"], "  - {id: join, command: cat a.txt b.txt, depends_on: [a, b]}\n"),
    )]);

    let (output, artifacts) = act(&site, "pull_request", &event, &[&action]);

    output.exits(0).says("a from run").says("b from run");
    assert_eq!(site.git(&["diff", "--name-only", "topic~2", "topic"]), "a.txt\nb.txt");
    site.project.verify(&stored(&artifacts, "paraph-shard-2-of-2-"), &[]).exits(4);
    site.project.verify(&stored(&artifacts, "paraph-evidence-"), &["--commit", &site.tip("topic")]).exits(0);
}

#[test]
fn the_approval_workflow_waits_and_goes_on() {
    let (site, action) = with_example("approval");
    let event = site.pull_request(&[(
        TASK,
        &manifest(&["a"], "  - {id: ship, command: cat a.txt, depends_on: [a], interactive: true}\n"),
    )]);
    site.hub.state().reviews = vec![json!({"state": "approved", "user": {"login": "lead"}})];

    act(&site, "pull_request", &event, &[&action]).0.exits(0).says("WAITING").says("ship by lead");

    assert_eq!(site.git(&["show", "topic:a.txt"]), "a");
}

#[test]
fn every_workflow_passes_actionlint_and_zizmor_and_uses_only_what_the_action_has() {
    let mut project = Project::empty();
    use_tools(&mut project, &["conda/bin"]);
    copy_action(&project.repo);
    let folders =
        [".github/workflows", "examples/workflows"].map(|folder| fs::read_dir(Path::new(SOURCE).join(folder)).unwrap());
    let mut workflows: Vec<PathBuf> = folders.into_iter().flatten().map(|file| file.unwrap().path()).collect();
    assert_eq!(workflows.len(), 12);
    workflows.push(Path::new(SOURCE).join("src/cli/init/workflow.yml"));

    Output::of(project.command(tool("python/bin/zizmor")).arg("--offline").args(&workflows).arg("action.yml")).exits(0);
    Output::of(project.command(tool("conda/bin/actionlint")).args(&workflows)).exits(0);

    // actionlint checks inputs, outputs and secrets only against a local action or workflow.
    for (number, path) in workflows.iter().enumerate() {
        let text = fs::read_to_string(path).unwrap().replace(&format!("OWNER/paraph@{TAG}"), "./");
        let text =
            text.replace(&format!("OWNER/paraph/.github/workflows/strong.yml@{TAG}"), "./.github/workflows/strong.yml");
        assert!(!text.contains("uses: OWNER/"), "{} names another version", path.display());
        let name =
            if path.ends_with(".github/workflows/strong.yml") { "strong".to_owned() } else { number.to_string() };
        project.write(&format!(".github/workflows/{name}.yml"), text);
    }
    Output::of(&mut project.command(tool("conda/bin/actionlint"))).exits(0);
}
