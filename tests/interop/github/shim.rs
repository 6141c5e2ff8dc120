//! The shim, under Node 24: where it gets the binary, and what it does when the runner ends a job.

use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Stdio};

use serde_json::json;
use sha2::{Digest, Sha256};

use super::*;
use crate::support::github::{Fault, Job};
use crate::support::{TESTS_GATE, is_sleeping, marked_pause, wait_for};

pub const TAG: &str = concat!("v", env!("CARGO_PKG_VERSION"));

/// Releases a script as this version's binary. Unlike dash, bash passes on variables with a hyphen in their name.
pub fn release(site: &Site, script: &str) {
    let (name, script) =
        (format!("paraph-{}-unknown-linux-musl", std::env::consts::ARCH), format!("#!/bin/bash\n{script}\n"));
    let sums = format!("{}  paraph-other\n{}  {name}\n", "0".repeat(64), hex::encode(Sha256::digest(&script)));
    let files = [(&*name, script), ("SHA256SUMS", sums), ("COMMIT", "a".repeat(40) + "\n")];
    site.hub.state().releases = files.map(|(name, text)| (format!("{TAG}/{name}"), text.into_bytes())).into();
}

fn hosted(agent: &str) -> Site {
    let project = Project::new();
    project.policy(TESTS_GATE, &[("claude", agent)]);
    let site = Site::new(project);
    site.push_main();
    site
}

fn node(job: &Job, script: &str) -> Command {
    let mut node = job.command(tool("conda/bin/node"));
    node.arg(Path::new(SOURCE).join("action").join(script));
    node
}

fn at_ref<'a>(site: &'a Site, reference: &str) -> Job<'a> {
    site.job("push", &json!({})).env("GITHUB_ACTION_REPOSITORY", "OWNER/paraph").env("GITHUB_ACTION_REF", reference)
}

#[test]
fn the_release_of_the_ref_is_run_only_if_its_checksum_holds() {
    let site = hosted("true");
    release(&site, "echo \"released $1\"; exit 3");
    site.hub.state().faults = vec![("SHA256SUMS", Fault::Status(502))];
    let run = |reference: &str| Output::of(&mut node(&at_ref(&site, reference), "main.js"));

    for reference in [TAG, "v0", &"a".repeat(40)] {
        run(reference).exits(3).says("released action");
    }
    site.hub.state().hides_releases = true;
    run(TAG).exits(3).says("released action");
    site.hub.state().releases.values_mut().last().unwrap().extend(b"# changed");
    assert!(!run(TAG).exits(2).says("but SHA256SUMS lists").stdout.contains("released action"));
    Output::of(&mut node(&at_ref(&site, TAG).with("binary", "absent"), "main.js")).exits(2).says("does not exist");
}

/// A real release build takes minutes, so a script stands in for cargo.
#[test]
fn any_other_ref_is_built_from_the_actions_source_without_the_jobs_secrets() {
    let site = hosted("true");
    release(&site, "exit 3");
    let cargo = r#"#!/bin/sh
echo "cargo $1 $2 $3 in $PWD"; env; mkdir "$5/release"; printf '#!/bin/sh\necho built' > "$5/release/paraph"; chmod +x "$5/release/paraph""#;
    let cargo = site.project.write("../bin/cargo", cargo);
    fs::set_permissions(&cargo, PermissionsExt::from_mode(0o755)).unwrap();
    let path = format!("{}:/usr/bin:/bin", cargo.parent().unwrap().display());

    for reference in ["main", &"b".repeat(40)] {
        let output = Output::of(&mut node(&at_ref(&site, reference).env("PATH", &path), "main.js")).exits(0);
        let stdout = output.says(&format!("cargo build --release --locked in {SOURCE}\n")).stdout;
        assert!(stdout.ends_with("built\n") && !stdout.contains("INPUT_") && !stdout.contains("ACTIONS_"), "{stdout}");
    }
    Output::of(&mut node(&at_ref(&site, "main").env("PATH", "/absent"), "main.js"))
        .exits(2)
        .says("install a current Rust");
}

#[test]
fn a_cancelled_job_is_sealed_even_if_the_runner_kills_the_shim_meanwhile() {
    let pause = marked_pause();
    let site = hosted(&format!("sleep {pause}"));
    let event = site.pull_request(&[(TASK, "name: slow\nnodes:\n  - {id: slow, agent: backend, prompt: Wait.}\n")]);
    // The first upload hangs, and a cancelled paraph does not try twice. That leaves it to `post`.
    site.hub.state().faults = vec![("CreateArtifact", Fault::Silence)];
    let job = site.job("pull_request", &event).with("binary", BINARY);
    let mut shim = node(&job, "main.js").stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    assert!(wait_for(|| is_sleeping(&pause)));

    // SAFETY: the process is this test's own child.
    unsafe { libc::kill(shim.id() as i32, libc::SIGINT) };
    assert!(wait_for(|| site.hub.state().faults.is_empty()));
    shim.kill().and_then(|()| shim.wait()).unwrap();
    Output::of(&mut node(&job, "post.js")).exits(0);

    assert_eq!(site.hub.checks_on(&site.tip("topic")), ["paraph / tests: success", "paraph: cancelled"]);
    site.project.verify(&site.download("paraph-"), &[]).exits(4).says("interrupted");
    assert!(!is_sleeping(&pause));
}

#[test]
fn the_shim_passes_tsc_and_eslint() {
    let (project, modules) = (Project::empty(), tool("node/node_modules"));
    let node = |script: &str| {
        let mut node = project.command(tool("conda/bin/node"));
        node.arg(modules.join(script)).env("NODE_PATH", &modules).current_dir(Path::new(SOURCE).join("action"));
        node
    };
    Output::of(node("typescript/bin/tsc").args(["--project", ".", "--typeRoots"]).arg(modules.join("@types"))).exits(0);
    Output::of(node("eslint/bin/eslint.js").args(["--max-warnings", "0", "."])).exits(0);
}
