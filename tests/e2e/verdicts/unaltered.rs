//! Outputs and patches travel as they were made, and still give no secret away.

use serde_json::json;

use crate::support::{Project, TESTS_GATE, assert_contains};

const SECRET: &str = "dummy-secret-0123456789";

fn token() -> String {
    format!("ghp_{}", "a1".repeat(18))
}

fn command(id: &str, script: &str, more: &str) -> String {
    format!("id: {id}, command: {}, {more}", json!(script))
}

#[test]
fn outputs_keep_their_bytes_names_and_modes() {
    let project = Project::new();
    project.commit(&[("fixture.txt", &token())]);
    let make = r#"cat fixture.txt; cd $PARAPH_OUT; mkdir bin; echo 'exit 0' > bin/tool; chmod 750 bin/tool
        cp "$OLDPWD/fixture.txt" copy; printf '\377\0' > "$(printf 'caf\351')"; printf x > "$(printf 'caf\350')""#;
    let read = r#"set -e; cmp fixture.txt $PARAPH_INPUTS/make/copy; cmp fixture.txt $PARAPH_INPUTS/make/output.txt
        cd $PARAPH_INPUTS/make; test $(stat -c %a bin/tool) = 750; test $(cat caf* | wc -c) = 3; test -f "$(printf 'caf\351')""#;

    let run = project.run(&[&command("make", make, ""), &command("read", read, "depends_on: [make]")], &[], 0);

    assert!(!run.holds(&token()));
}

#[test]
fn a_file_named_like_the_output_is_not_overwritten() {
    let make = command("make", "echo said; echo written > $PARAPH_OUT/output.txt", "");
    let read = command("read", "cat $PARAPH_INPUTS/make/output.txt", "depends_on: [make]");
    assert_eq!(Project::new().run(&[&make, &read], &[], 0).output("read"), "written\n");
}

#[test]
fn a_secret_in_an_output_reaches_only_nodes_that_were_granted_it() {
    let mut project = Project::new();
    project.set_env("DEPLOY_KEY", SECRET);
    project.policy("secrets: [DEPLOY_KEY]", &[("agent", "wc -c < $PARAPH_INPUTS/make/config")]);
    let make = command("make", "printf $DEPLOY_KEY > $PARAPH_OUT/config", "");
    let read = command("read", "test $(cat $PARAPH_INPUTS/make/config) = $DEPLOY_KEY", "depends_on: [make]");

    let run = project.run(&[&make, &read, "@agent, produces: report, depends_on: [make]"], &[], 0);

    assert_eq!(run.output("agent").trim(), "3");
    assert_contains(&run.stderr, "holds a secret, which is masked for `agent`");
    assert!(!run.holds(SECRET));
}

#[test]
fn a_patch_applies_though_the_repository_holds_a_token_beside_the_change() {
    let project = Project::new();
    project.commit(&[("fixture.txt", &format!("{}\n", token()))]);
    project.policy(TESTS_GATE, &[("code", "echo more >> fixture.txt")]);

    let run = project.run(&["@code"], &[], 0);

    assert!(!std::fs::read_to_string(run.evidence.join("report.html")).unwrap().contains(&token()));
    project.run(&[], &["--resume", run.path(), "--no-agents"], 0).assert_fates(&[("code", "succeeded")]);
}

#[test]
fn a_patch_applies_and_hides_a_granted_secret_that_the_repository_holds() {
    let mut project = Project::new();
    project.set_env("DEPLOY_KEY", SECRET);
    let text = format!("{}key={SECRET}\n", "a long line of text\n".repeat(4000));
    let files = ["kept.txt", "cleaned.txt", "deleted.txt"].map(|name| (name, text.as_str()));
    project.commit(&[&files[..], &[("binary", &format!("\0{SECRET}\0"))]].concat());
    let edit = "echo more >> kept.txt; chmod +x kept.txt; echo > cleaned.txt; rm deleted.txt; printf x >> binary";
    project.policy(&format!("secrets: [DEPLOY_KEY]\n{TESTS_GATE}"), &[("code", edit)]);

    let run = project.run(&["@code"], &[], 0);

    assert_eq!(project.landed(&run), ["binary", "cleaned.txt", "deleted.txt", "kept.txt"]);
    assert!(!run.holds(SECRET));
    let patch = std::fs::read_to_string(run.evidence.join("changes.patch")).unwrap();
    assert_eq!(patch.matches("\ndelta ").count(), 2, "each secret that stays is copied, and never spelled out");
    project.run(&[], &["--resume", run.path(), "--no-agents"], 0).assert_fates(&[("code", "succeeded")]);
}
