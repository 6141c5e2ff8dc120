//! The shim's AppArmor profile. No profile is ever loaded here: a script stands in for `sudo`, and the kernel's
//! restriction is a file in a mount namespace of the test's own.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use super::SOURCE;
use crate::support::{Output, Project, assert_contains};
use crate::tool;

const RESTRICTION: &str = "/proc/sys/kernel/apparmor_restrict_unprivileged_userns";

fn write_script(project: &Project, path: &str, text: &str) -> PathBuf {
    let script = project.write(path, format!("#!/bin/sh\nPATH=/usr/bin:/bin\n{text}\n"));
    fs::set_permissions(&script, PermissionsExt::from_mode(0o755)).unwrap();
    script
}

/// A hosted runner whose `sudo` writes down what it is given, and whose paraph only exits with 3.
fn hosted_runner() -> Project {
    let mut project = Project::empty();
    let sudo =
        write_script(&project, "../bin/sudo", r#"printf %s "$*" > ../arguments; env > ../variables; cat > ../profile"#);
    project.set_env("PATH", sudo.parent().unwrap().display());
    project.set_env("RUNNER_ENVIRONMENT", "github-hosted");
    project.set_env("INPUT_AUDIT_KEY", "hunter2");
    project.set_env("INPUT_BINARY", write_script(&project, "../my tools/paraph", "exit 3").display());
    project
}

/// Runs the shim as this user, with this value of the restriction, and returns its log. paraph must have run.
fn run_shim(project: &Project, user: &str, restriction: Option<&str>) -> String {
    let mut shim = project.command(tool("conda/bin/bwrap"));
    shim.args(["--unshare-user", "--uid", user, "--dev-bind", "/", "/", "--tmpfs", "/proc/sys/kernel"]);
    if let Some(value) = restriction {
        shim.arg("--ro-bind").arg(project.write("../restriction", value)).arg(RESTRICTION);
    }
    shim.arg(tool("conda/bin/node")).arg(Path::new(SOURCE).join("action/main.js"));
    Output::of(&mut shim).exits(3).stdout
}

fn given_to_sudo(project: &Project, what: &str) -> Option<String> {
    fs::read_to_string(project.root.join(what)).ok()
}

#[test]
fn a_restricted_hosted_runner_gets_a_profile_for_the_binary_alone() {
    let mut project = hosted_runner();
    let (real, link) = (project.env["INPUT_BINARY"].clone(), project.root.join("link"));
    symlink(&real, &link).unwrap();
    project.set_env("INPUT_BINARY", link.display());

    assert_contains(&run_shim(&project, "1001", Some("1\n")), "Loaded an AppArmor profile");

    assert_eq!(given_to_sudo(&project, "arguments").unwrap(), "-n apparmor_parser --replace --skip-cache");
    let profile = format!("abi <abi/4.0>,\nprofile paraph \"{real}\" flags=(unconfined) {{\n  userns,\n}}\n");
    assert_eq!(given_to_sudo(&project, "profile").unwrap(), profile);
    assert!(!given_to_sudo(&project, "variables").unwrap().contains("hunter2"));
}

#[test]
fn no_other_job_uses_sudo() {
    let cases = [
        ("github-hosted", "all", "1001", Some("0\n")),
        ("github-hosted", "all", "1001", None),
        ("github-hosted", "all", "0", Some("1\n")),
        ("github-hosted", "publish", "1001", Some("1\n")),
        ("self-hosted", "all", "1001", Some("1\n")),
    ];
    let mut project = hosted_runner();
    for (runner, stage, user, restriction) in cases {
        project.set_env("RUNNER_ENVIRONMENT", runner);
        project.set_env("INPUT_STAGE", stage);
        assert_eq!(run_shim(&project, user, restriction), "");
        assert_eq!(given_to_sudo(&project, "arguments"), None);
    }
}

#[test]
fn where_no_profile_can_be_loaded_the_job_goes_on_with_a_notice() {
    let mut project = hosted_runner();
    let gives_notice = |project: &Project, cause: &str| {
        let log = run_shim(project, "1001", Some("1\n"));
        assert!(log.starts_with("::notice::paraph goes on without user namespaces") && log.contains(cause), "{log}");
    };
    let sudo = write_script(&project, "../bin/sudo", "echo 'sudo: a password is required' >&2; exit 1");
    gives_notice(&project, "a password is required");

    fs::remove_file(sudo).unwrap();
    gives_notice(&project, "ENOENT");

    project.set_env("INPUT_BINARY", write_script(&project, "../a*/paraph", "exit 3").display());
    gives_notice(&project, "could misread the path");
}
