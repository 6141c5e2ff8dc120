//! The workflows that we ship: run under `act` as they are, and linted.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use super::shim::{TAG, release};
use super::*;
use crate::evidence::keyless::{IDENTITY, ISSUER, attest_command};
use crate::support::TESTS_GATE;

/// A project with one of the examples. Its agent is scripted.
fn with_example(name: &str) -> (Site, String) {
    let project = Project::new();
    project.write(".github/workflows/paraph.yml", source(&format!("examples/workflows/{name}.yml")));
    project.policy(TESTS_GATE, &[("claude", "echo $PARAPH_NODE > $PARAPH_NODE.txt")]);
    with_released_action(project)
}

pub fn source(path: &str) -> String {
    fs::read_to_string(Path::new(SOURCE).join(path)).unwrap()
}

/// Hosts a project, and returns the flag with which `act` finds the action. The release starts the built binary.
pub fn with_released_action(mut project: Project) -> (Site, String) {
    // There is no network, so a workflow's installing steps do nothing, and find their programs already there.
    for installer in ["npm", "pipx"] {
        let stub = project.write(&format!("../bin/{installer}"), "#!/bin/sh\n");
        fs::set_permissions(&stub, PermissionsExt::from_mode(0o755)).unwrap();
    }
    use_tools(&mut project, &["conda/bin"]);
    project.set_env("PATH", format!("{}:{}", project.root.join("bin").display(), project.env["PATH"]));
    let action = project.root.join("action");
    copy_action(&action);
    project.write("../action/.github/workflows/strong.yml", source(".github/workflows/strong.yml"));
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
fn the_strong_workflow_passes_on_a_gateways_address_and_waits_for_an_approval() {
    let (site, action) = with_example("strong");
    let inputs = "deliver: push\n      approve: ship\n      anthropic-base-url: http://gateway.localhost/v";
    site.project.write(
        ".github/workflows/paraph.yml",
        source("examples/workflows/strong.yml").replace("deliver: push", inputs),
    );
    site.project.policy(
        &format!("{TESTS_GATE}env: [ANTHROPIC_BASE_URL]"),
        &[("claude", "echo $ANTHROPIC_BASE_URL > $PARAPH_NODE.txt")],
    );
    let ship = "  - {id: ship, agent: backend, prompt: Ship., depends_on: [a], interactive: true}\n";
    let event = site.pull_request(&[(TASK, &manifest(&["a"], ship))]);
    site.hub.state().reviews = vec![json!({"state": "approved", "user": {"login": "lead"}})];
    let run = json!({"event": "pull_request", "head_sha": site.tip("topic"), "head_branch": "topic", "pull_requests": [event["pull_request"]]});

    let (output, _) =
        act(&site, "workflow_run", &json!({"workflow_run": run, "repository": event["repository"]}), &[&action]);

    output.exits(0).says("WAITING");
    assert_eq!(site.git(&["show", "topic:a.txt", "topic:ship.txt"]), ["http://gateway.localhost/v"; 2].join("\n"));
    assert_contains(site.hub.state().comments[0]["body"].as_str().unwrap(), "`ship` approved by lead");
}

#[test]
fn a_release_is_refused_while_a_workflow_names_another() {
    let project = Project::empty();
    let workflows = [".github/workflows/strong.yml", "src/cli/init/workflow.yml"];
    project.write("Cargo.toml", source("Cargo.toml"));
    let check = |owner: &str, times: usize, tag: &str| {
        workflows.iter().for_each(|path| drop(project.write(path, source(path).replacen("OWNER", owner, times))));
        let mut script = project.command(Path::new(SOURCE).join(".ci/check-release"));
        Output::of(script.env("GITHUB_REPOSITORY", "acme/paraph").env("GITHUB_REF_NAME", tag))
    };

    check("acme", usize::MAX, TAG).exits(0);
    check("acme", usize::MAX, "v99.0.0").exits(1).says("Cargo.toml does not have");
    check("OWNER", 0, TAG).exits(1).says("does not have uses: acme/paraph");
    check("acme", 1, TAG).exits(1).says("names another release");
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
fn the_keyless_workflow_has_the_digest_of_its_receipt_signed() {
    let (site, action) = with_example("keyless");
    // Neither of GitHub's two actions can be fetched. The first is played by its library, against Sigstore's mock.
    let signed = site.project.root.join("signed");
    let inputs = "'${{ inputs.subject-digest }}' '${{ inputs.predicate-type }}' public '${{ inputs.predicate }}'";
    let scripts =
        [("attest", format!("{} {} {inputs}", attest_command(), signed.display())), ("upload-artifact", ":".into())];
    let stand_ins = scripts.map(|(name, script)| {
        let steps = json!({
            "inputs": {"subject-digest": {}, "predicate-type": {}, "predicate": {}},
            "runs": {"using": "composite", "steps": [{"shell": "bash", "run": script}]},
        });
        let file = site.project.write(&format!("../{name}/action.yml"), steps.to_string());
        let workflow = source("examples/workflows/keyless.yml");
        let used = workflow.split_whitespace().find(|word| word.starts_with(&format!("actions/{name}@"))).unwrap();
        format!("--local-repository={used}={}", file.parent().unwrap().display())
    });
    let head = site.push_main();
    let event = json!({"ref": "refs/heads/main", "after": head, "repository": {"default_branch": "main"}});

    let (output, artifacts) = act(&site, "push", &event, &[&action, &stand_ins[0], &stand_ins[1]]);

    output.exits(0);
    let mut verify = site.project.command(BINARY);
    verify.arg("verify").arg(stored(&artifacts, "paraph-evidence-")).args(["--commit", &head]);
    verify.args(["--identity", IDENTITY, "--issuer", ISSUER]);
    verify.arg("--bundle").arg(signed.join("attestation.json")).arg("--trusted-root").arg(signed.join("root.json"));
    Output::of(&mut verify).exits(0).says("that identity vouches");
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
    assert_eq!(workflows.len(), 14);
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
