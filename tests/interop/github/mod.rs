//! The Action under `act` and Node, and its requests and workflows before other people's checkers.

mod description;
mod namespaces;
mod shim;
mod week;
mod workflows;

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::support::github::{REPOSITORY, Site, TOKEN};
use crate::support::model::{Model, Script};
use crate::support::{BINARY, Output, Project, assert_contains};
use crate::{tool, use_tools};

const SOURCE: &str = env!("CARGO_MANIFEST_DIR");
const TASK: &str = ".paraph/tasks/task.yaml";

/// Puts what a runner needs of the action in a directory.
fn copy_action(to: &Path) {
    fs::create_dir_all(to.join("action")).unwrap();
    let shim = fs::read_dir(Path::new(SOURCE).join("action"))
        .unwrap()
        .map(|file| Path::new("action").join(file.unwrap().file_name()));
    for file in shim.chain(["action.yml".into(), "Cargo.toml".into()]) {
        fs::copy(Path::new(SOURCE).join(&file), to.join(&file)).unwrap();
    }
}

/// Runs a workflow under `act`, in the checkout that a runner would have, and returns where its artifacts are.
#[track_caller]
fn act(site: &Site, event: &str, payload: &Value, flags: &[&str]) -> (Output, PathBuf) {
    let job = site.job(event, payload);
    let artifacts = job.directory.join("artifacts");
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port().to_string();
    let mut act = site.project.command(tool("conda/bin/act"));
    act.current_dir(job.workspace()).env("ACT_DISABLE_VERSION_CHECK", "1");
    act.env("DOCKER_HOST", format!("unix://{}/none.sock", job.directory.display()));
    act.args([event, "--eventpath", &job.env["GITHUB_EVENT_PATH"], "--platform", "ubuntu-latest=-self-hosted"]);
    act.args(["--no-cache-server", "--action-offline-mode", "--artifact-server-addr", "127.0.0.1"]);
    act.args(["--artifact-server-port", &port, "--artifact-server-path"]).arg(&artifacts);
    for name in ["GITHUB_API_URL", "GITHUB_SERVER_URL", "GITHUB_REPOSITORY", "GITHUB_RUN_ID"] {
        act.args(["--env", &format!("{name}={}", job.env[name])]);
    }
    // Not through the environment, which every step would inherit.
    let key = format!("PARAPH_SIGNING_KEY={}", job.env["INPUT_SIGNING-KEY"]);
    let output = Output::of(act.args(["--secret", &format!("GITHUB_TOKEN={TOKEN}"), "--secret", &key]).args(flags));
    assert_eq!(site.hub.state().violations, [""; 0]);
    (output, artifacts.join("42"))
}

/// The zip of the one artifact that `act` has stored under a name that starts so.
#[track_caller]
fn stored(artifacts: &Path, name: &str) -> PathBuf {
    let files = walkdir::WalkDir::new(artifacts).min_depth(2).into_iter().flatten();
    let found: Vec<_> = files.filter(|file| file.file_name().to_str().unwrap().starts_with(name)).collect();
    assert_eq!(found.len(), 1, "artifacts named {name}");
    found[0].path().to_owned()
}

#[test]
fn a_pull_request_has_claude_fix_a_pytest_project() {
    let model = Model::start(Script::shell("sed -i 's/a - b/a + b/' calc.py").saying("It subtracted."));
    let mut project = Project::empty();
    let claude = "agents/node_modules/@anthropic-ai/claude-code-linux-x64";
    use_tools(&mut project, &["python/bin", "conda/bin", claude]);
    copy_action(&project.repo);
    let workflow = format!(
        "on: pull_request
jobs:
  run:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - id: paraph
        uses: ./
        with:
          binary: {BINARY}
          deliver: push
          signing-key: ${{{{ secrets.PARAPH_SIGNING_KEY }}}}
        env:
          ANTHROPIC_API_KEY: dummy-model-key
          ANTHROPIC_BASE_URL: {}
      - run: echo \"the run ${{{{ steps.paraph.outputs.status }}}}\"
",
        model.url
    );
    project.commit(&[
        (".github/workflows/paraph.yml", &workflow),
        (".paraph/policy.yaml", "gates:\n  tests: {command: pytest --junitxml=report.xml, junit: report.xml}\n"),
        (".gitignore", "report.xml\n"),
        ("calc.py", "def add(a, b):\n    return a - b\n"),
    ]);
    let site = Site::new(project);
    let event = site.pull_request(&[
        ("test_calc.py", "from calc import add\n\n\ndef test_add():\n    assert add(2, 3) == 5\n"),
        (TASK, "name: fix-add\nnodes:\n  - {id: fix, agent: backend, prompt: Make test_add pass., files: [calc.py]}\n"),
    ]);
    let head = site.tip("topic");

    let (output, artifacts) = act(&site, "pull_request", &event, &[]);

    output.exits(0).says("the run passed");
    assert!(model.heard("Make test_add pass."));
    let result = site.tip("topic");
    assert_contains(&site.git(&["show", "topic:calc.py"]), "a + b");
    assert_eq!(site.hub.checks_on(&head), ["paraph / tests: failure", "paraph: failure"]);
    assert_eq!(site.hub.checks_on(&result), ["paraph / tests: success", "paraph: success"]);
    let note = &site.hub.check(&head, "paraph / tests")["annotations"][0];
    assert_eq!((note["path"].as_str(), note["start_line"].as_u64()), (Some("test_calc.py"), Some(5)));
    description::assert_described(&site);

    let elsewhere = tempfile::tempdir().unwrap();
    let mut unzip = site.project.command(tool("conda/bin/python"));
    Output::of(
        unzip
            .args(["-m", "zipfile", "-e"])
            .arg(stored(&artifacts, "paraph-evidence-"))
            .arg(elsewhere.path().join("evidence")),
    )
    .exits(0);
    fs::copy(&site.project.public_key, elsewhere.path().join("key.pem")).unwrap();
    let mut verify = std::process::Command::new(BINARY);
    verify.env_clear().current_dir(elsewhere.path()).args(["verify", "evidence", "--public-key", "key.pem"]);
    Output::of(verify.args(["--repository", REPOSITORY, "--commit", &result])).exits(0).says("VERIFIED");
}
