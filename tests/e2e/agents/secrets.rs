//! Secrets are granted by name, masked by value, and refused in a change.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::json;

use crate::support::{Project, Run, TESTS_GATE, assert_contains};

const SECRET: &str = "dummy-secret/0123456789+abcdef";

fn run_leaky(script: &str, code: i32) -> (Project, Run) {
    let mut project = Project::new();
    project.set_env("MY_KEY", SECRET);
    project.policy(&format!("{TESTS_GATE}clis: {{leaky: {}}}", json!({"command": script, "secrets": ["MY_KEY"]})), &[]);
    let run = project.run(&["@leaky, max_attempts: 1"], &[], code);
    for form in [SECRET, &STANDARD.encode(SECRET)[..36]] {
        assert!(!run.holds(form) && !run.stderr.contains(form) && !run.summary.to_string().contains(form), "{script}");
    }
    (project, run)
}

#[test]
fn a_secret_is_masked_in_logs_answers_and_output_files() {
    let script = r#"echo "a $MY_KEY"; printf %s "$MY_KEY" | base64 >&2; printf '\0%s' "$MY_KEY" > "$PARAPH_OUT/dump"; echo x > x"#;
    assert_eq!(run_leaky(script, 0).1.output("leaky"), "a ***\n");
}

#[test]
fn a_change_that_holds_a_secret_in_any_form_is_refused() {
    let scripts = [
        r#"echo "key = $MY_KEY" > config"#,
        r#"echo "user:$MY_KEY" | base64 > config"#,
        r#"printf '\0\1%s\0' "$MY_KEY" > image.bin"#,
        r#"ln -s "$MY_KEY" link"#,
        r#"mkdir dummy-secret; echo x > "$MY_KEY""#,
        r#"echo "ghp_$(printf a1%.0s $(seq 18))" > token"#,
        r#"echo "-----BEGIN RSA PRIVATE" "KEY-----" > id; printf 'QUJD%.0s' $(seq 16) >> id"#,
    ];
    for script in scripts {
        let (project, run) = run_leaky(script, 1);

        run.assert_fates(&[("leaky", "secret")]);
        assert!(project.landed(&run).is_empty());
        assert!(!run.holds("GIT binary patch"), "a binary patch would carry the secret, compressed");
    }
}

#[test]
fn each_child_gets_only_the_secrets_granted_to_it() {
    let mut project = Project::new();
    let names = ["FOR_AGENT", "FOR_COMMANDS", "FOR_GATE", "FOR_NOBODY"];
    names.iter().for_each(|name| project.set_env(name, format!("dummy-value-of-{name}")));
    let only = |name: &str| format!(r#"test "$(env | grep ^FOR_ | cut -d= -f1)" = {name}"#);
    let policy = json!({
        "secrets": ["FOR_COMMANDS", "UNSET"],
        "gates": {"tests": {"command": only("FOR_GATE"), "secrets": ["FOR_GATE"]}},
        "clis": {"code": {"command": only("FOR_AGENT") + " && echo x > x", "secrets": ["FOR_AGENT"]}},
    });
    project.policy(&policy.to_string(), &[]);

    let run = project.run(&["@code", &format!("id: plain, command: {}", json!(only("FOR_COMMANDS")))], &[], 0);

    assert_contains(&run.stderr, "UNSET, which is not set");
}
