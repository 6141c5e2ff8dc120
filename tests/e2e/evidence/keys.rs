//! Who signed, what can be demanded, and the exit code of each answer.

use super::*;
use crate::support::Output;

#[test]
fn each_verdict_has_its_exit_code() {
    let (project, run) = passed_run();
    let (failed, (_, other)) = (project.run(&["id: broken, command: exit 1"], &[], 1), another_key(&project, "other"));
    let verdict = |output: Output, code| output.exits(code).json()["verdict"].clone();

    assert_eq!(verdict(project.verify(&run.evidence, &["--json"]), 0), "verified");
    assert_eq!(verdict(project.paraph(&["verify", run.path(), "--json", "--public-key", text(&other)]), 1), "rejected");
    assert_eq!(verdict(project.paraph(&["verify", run.path(), "--json"]), 3), "unpinned");
    assert_eq!(verdict(project.verify(&failed.evidence, &["--json"]), 4), "not-passed");
    project.paraph(&["verify", run.path(), "--integrity-only"]).exits(0).says("anyone could have signed it");
    project.paraph(&["verify", run.path(), "--integrity-only", "--public-key", text(&other)]).exits(1);
    project.paraph(&["verify", failed.path(), "--integrity-only"]).exits(4);
    project.paraph(&["verify", failed.path(), "--allow-failed"]).exits(3);
    project.paraph(&["verify", "ffffffffffff"]).exits(2).says("paraph runs");
    project.paraph(&["verify", run.path(), "--public-key", text(&project.key)]).exits(2).says("it is a private key");
}

#[test]
fn any_of_several_keys_will_do_in_pem_or_openssh_form() {
    let (project, run) = passed_run();
    let (_, old) = another_key(&project, "old");
    let [old_pem, pem] = [&old, &project.public_key].map(|file| fs::read_to_string(file).unwrap());
    let wire = [b"\0\0\0\x0bssh-ed25519\0\0\0\x20", &signing_key(&project.key).verifying_key().as_bytes()[..]].concat();
    let ssh = format!("ssh-ed25519 {} ci", STANDARD.encode(wire));
    let files = [
        format!("{old_pem}{pem}"),
        format!("\u{feff}{}", pem.replace('\n', "\r\n")),
        format!("# signers\n\n{old_pem}\n{ssh}\n"),
    ];

    project.verify(&run.evidence, &["--public-key", text(&old)]).exits(0);
    project.paraph(&["verify", run.path(), "--public-key", &ssh]).exits(0);
    for file in files {
        project.paraph(&["verify", run.path(), "--public-key", text(&project.write("../keys", file))]).exits(0);
    }
    let revoked = project.write("../keys", format!("{old_pem}# {ssh}\n"));
    project.paraph(&["verify", run.path(), "--public-key", text(&revoked)]).exits(1);
}

#[test]
fn with_no_key_given_the_users_own_is_pinned_and_a_one_time_key_is_not() {
    let mut project = Project::new();
    project.policy(&format!("{TESTS_GATE}sandbox: {{backend: none}}"), &[]);
    project.paraph(&["run", "--trust"]).exits(0);
    project.paraph(&["verify"]).exits(0).says("your own key");
    project.set_env("CI", "true");
    project.paraph(&["run", "--trust"]).exits(0);
    project.paraph(&["verify"]).exits(3).says("made for this run alone");
}

#[test]
fn a_commit_a_repository_and_a_policy_can_be_demanded() {
    let mut project = Project::new();
    project.set_env("GITHUB_REPOSITORY", "acme/shop");
    project.policy(TESTS_GATE, &[("code", "echo hi > greet.txt")]);
    let run = project.run(&["@code"], &[], 0);
    let policy = sha256(fs::read(project.repo.join(".paraph/policy.yaml")).unwrap());
    let demands = [
        ("--commit", run.summary["result"]["branch"].as_str().unwrap(), "HEAD"),
        ("--repository", "Acme/Shop", "acme/other"),
        ("--policy-digest", &policy, &sha256("another policy")),
    ];
    for (flag, true_, untrue) in demands {
        project.verify(&run.evidence, &[flag, true_]).exits(0);
        project.verify(&run.evidence, &[flag, untrue]).exits(1);
    }

    project.policy("", &[]);
    let unchecked = project.run(&["id: only, command: 'true'"], &[], 0);
    project.verify(&unchecked.evidence, &["--commit", "HEAD"]).exits(1).says("no gate");
}
