//! Our evidence in other people's programs, and theirs in ours.

mod browser;
pub mod keyless;
mod services;
mod web;

use std::fs;
use std::path::{Path, PathBuf};

use crate::support::evidence::text;
use crate::support::{BINARY, Output, Project, Run, TESTS_GATE};
use crate::tool;

fn passed_run() -> (Project, Run) {
    let project = Project::new();
    project.policy(TESTS_GATE, &[("code", "echo hi > greet.txt")]);
    let run = project.run(&["@code"], &[], 0);
    (project, run)
}

fn script(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/interop/evidence").join(name)
}

#[track_caller]
fn shell(project: &Project, script: &str) -> Output {
    Output::of(project.command("sh").args(["-ec", script]).current_dir(&project.root)).exits(0)
}

#[test]
fn cosign_accepts_the_receipt_for_its_patch_and_key_only() {
    let (project, run) = passed_run();
    project.paraph(&["keygen", "../other.pem"]).exits(0);
    let cosign = |key: &Path, subject: &Path| {
        let mut command = project.command(tool("conda/bin/cosign"));
        command.args(["verify-blob-attestation", "--insecure-ignore-tlog", "--type", "urn:paraph:receipt:v1"]);
        Output::of(command.arg("--key").arg(key).arg("--signature").arg(run.evidence.join("receipt.json")).arg(subject))
    };
    let patch = run.evidence.join("changes.patch");

    cosign(&project.public_key, &patch).exits(0).says("Verified OK");
    cosign(&project.public_key, &project.write("../other.patch", "other")).exits(1);
    cosign(&project.root.join("other.pub.pem"), &patch).exits(1);
}

#[test]
fn keys_made_by_openssl_sign_and_ssh_keygen_agrees_on_the_fingerprint() {
    let project = Project::new();
    shell(
        &project,
        "openssl genpkey -algorithm ed25519 -out signer.pem; openssl pkey -in signer.pem -pubout -out signer.pub.pem",
    );
    let run = project.run(&["id: only, command: 'true'"], &[], 0);

    let listed = shell(&project, "ssh-keygen -q -t ed25519 -N '' -f ssh; ssh-keygen -l -f ssh.pub").stdout;
    let fingerprint = listed.split(' ').nth(1).unwrap();
    project
        .verify(&run.evidence, &["--witness", "../ssh.pub"])
        .exits(1)
        .says(&format!("no cosignature by {fingerprint}"));
}

#[test]
fn a_verifier_written_from_the_format_page_agrees() {
    let project = Project::new();
    let scripts =
        [("left", "echo left >> both.txt"), ("right", "echo right >> both.txt"), ("bad", "echo two > app.txt")];
    project.policy(TESTS_GATE, &scripts);
    // Bernstein's environment has the `cryptography` package.
    let second = |run: &Run| {
        let mut command = project.command(tool("bernstein/bin/python"));
        Output::of(command.arg(script("second_verifier.py")).arg(&run.evidence).arg(&project.public_key))
    };
    let runs: [(&[&str], &[&str], i32); 5] = [
        (&[], &[], 0),
        (&["@left", "@right", "id: not, command: 'true', when: 'false'"], &[], 0),
        (&["@left", "@bad", "id: after, command: 'true', depends_on: [bad]"], &[], 1),
        (&["id: ask, command: 'true', interactive: true"], &[], 3),
        (&["@left", "@right"], &["--shard", "2/2"], 0),
    ];
    for (nodes, flags, code) in runs {
        let run = project.run(nodes, flags, code);
        assert_eq!(run.summary["status"], second(&run).exits(0).stdout.trim());

        fs::remove_file(run.evidence.join("receipt.json")).unwrap();
        project.paraph(&["seal", run.path(), "--signing-key", text(&project.key)]).exits(0);
        assert_eq!(second(&run).exits(0).stdout, "interrupted\n");
        fs::write(run.evidence.join("junit.xml"), "").unwrap();
        second(&run).exits(1);
    }
}

#[test]
fn what_bernstein_writes_verifies() {
    let mut project = Project::new();
    let python = || project.command(tool("bernstein/bin/python"));
    let seal = || Output::of(project.command(tool("bernstein/bin/bernstein")).args(["audit", "seal"])).exits(0);
    Output::of(python().arg(script("write_with_bernstein.py")).arg(&project.key).arg("5")).exits(0);
    seal();
    let archive = "from pathlib import Path; from bernstein.core.security.audit import AuditLog\n\
                   log = AuditLog(Path('.sdd/audit')); log.archive(); log.log('late', 'tester', 'task', '1')";
    Output::of(python().args(["-c", archive])).exits(0);

    for run in ["plain", "ranged", "jcs"] {
        let receipt = project.repo.join(format!(".sdd/runs/{run}/run-receipt.json"));
        project.verify(&receipt, &[]).exits(0).says("5 events").says("2 entries");
        let changed = if run == "ranged" { ("tester", "toaster") } else { ("alpha", "omega") };
        fs::write(&receipt, fs::read_to_string(&receipt).unwrap().replace(changed.0, changed.1)).unwrap();
        project.verify(&receipt, &[]).exits(1);
    }
    let key = fs::read_to_string(project.root.join("home/.local/state/bernstein/audit.key")).unwrap();
    project.set_env("PARAPH_AUDIT_KEY", key);
    project.paraph(&["verify", ".sdd/audit"]).exits(0).says("16 events").says("after the last checkpoint (1)");
    fs::remove_file(project.repo.join(".sdd/audit/archive/2020-01-02.jsonl.gz")).unwrap();
    project.paraph(&["verify", ".sdd/audit"]).exits(1);
}

#[test]
fn a_run_that_fills_a_real_disk_is_sealed_once_there_is_room_and_resumes() {
    let project = Project::new();
    project.policy(TESTS_GATE, &[("code", "od -An -N8 -tx8 /dev/urandom > nonce.txt")]);
    let many: Vec<String> =
        (0..60).map(|number| format!("id: n{number}, command: echo {number}, depends_on: [code]")).collect();
    let nodes: Vec<&str> = many.iter().map(String::as_str).chain(["@code"]).collect();
    let (run, evidence) = project.run_command(&nodes, &[]);
    // The mount lasts as long as this shell's own namespace.
    let on_a_small_disk = r#"disk=$1 key=$2; shift 2
        mkdir "$disk"; mount -t tmpfs -o size=160k tmpfs "$disk"
        if "$@"; then exit 9; fi
        mount -o remount,size=8m "$disk"
        "$1" seal "$disk" --signing-key "$key"; cp -r "$disk" ../saved"#;
    let mut command = project.command("unshare");
    command.args(["--mount", "sh", "-ec", on_a_small_disk, "sh", text(&evidence), text(&project.key), BINARY]);

    Output::of(command.args(run.get_args())).exits(0).says("No space left on device");

    let resumed = project.run(&nodes, &["--resume", "../saved"], 0);
    assert!(resumed.node("code")["inherited"] == true && resumed.events("agent_called").is_empty());
}
