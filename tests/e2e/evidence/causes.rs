//! Why evidence is rejected, and who `verify` says had a part in the run.

use super::*;

const ISSUER: [&str; 2] = ["--issuer", "https://issuer.example.com"];

#[test]
fn another_tree_is_authentic_only_under_a_given_key_and_never_when_damaged() {
    let (project, run) = passed_run();
    let another_tree = ["--commit", "HEAD", "--json"];

    let rejected = project.verify(&run.evidence, &another_tree).exits(1).json();
    assert_eq!((&rejected["verdict"], &rejected["cause"]), (&json!("rejected"), &json!("other-tree")));
    assert_eq!((&rejected["run"], &rejected["intact_run"]["pinned"]), (&Value::Null, &json!(true)));
    let said = project.verify(&run.evidence, &another_tree[..2]).says("authentic, but about another tree");
    assert_eq!(said.says("agent code, for code").stderr, "");
    project.paraph(&["verify", run.path(), "--commit", "HEAD"]).exits(1).says("intact, but about another tree");
    project.verify(&run.evidence, &["--commit", &"f".repeat(40)]).exits(1).says("no commit here has that id");

    project.write("../evidence-1/attestations/note", "");
    let rejected = project.verify(&run.evidence, &another_tree).exits(1).json();
    assert_eq!((&rejected["cause"], &rejected["intact_run"]), (&json!("damaged"), &Value::Null));
}

#[test]
fn another_signer_is_told_from_damage_and_its_story_is_not_repeated() {
    let (mut project, run) = passed_run();
    let lie = forge(&project, &run, |_, claims| claims["status"] = "failed".into());
    project.public_key = another_key(&project, "other").1;
    let cause = |evidence: &Path| {
        let rejected = project.verify(evidence, &["--json", "--commit", "HEAD"]).exits(1).json();
        assert!(rejected["run"].is_null() && rejected["intact_run"].is_null());
        assert_eq!(rejected["checks"].as_array().unwrap().len(), 1);
        rejected["cause"].clone()
    };

    assert_eq!(cause(&run.evidence), "other-signer");
    let said = project.verify(&run.evidence, &[]).says("intact, but signed by a key that you did not give").stdout;
    assert!(!said.contains("authentic") && !said.contains("believe nothing"), "{said}");

    assert_eq!(cause(&lie), "damaged");
    fs::write(run.evidence.join("junit.xml"), "").unwrap();
    assert_eq!(cause(&run.evidence), "damaged");
    project.verify(&run.evidence, &[]).says("also damaged: junit.xml has been changed").says("believe nothing");
}

#[test]
fn any_other_demand_that_fails_is_unmet_and_no_other_verdict_has_a_cause() {
    let project = Project::new();
    let run = project.run(&["id: only, command: 'true'"], &[], 0);
    let digest = "f".repeat(64);
    let demands = [
        ("--commit", "HEAD"),
        ("--repository", "a/b"),
        ("--policy-digest", &digest),
        ("--witness", "../signer.pub.pem"),
    ];
    for (flag, value) in demands {
        assert_eq!(project.verify(&run.evidence, &["--json", flag, value]).exits(1).json()["cause"], "unmet-demand");
    }
    let newer = forge(&project, &run, |_, claims| claims["format"] = 2.into());
    assert_eq!(project.verify(&newer, &["--json"]).exits(2).json()["cause"], Value::Null);

    let alone = project.verify(&run.evidence.join("receipt.json"), &["--json"]).exits(0).json();
    let made: Vec<_> = alone["checks"].as_array().unwrap().iter().map(|check| check["made"] == true).collect();
    assert_eq!((&alone["cause"], made), (&Value::Null, vec![true, true, true, false, true]));
}

#[test]
fn it_names_the_requester_the_approver_and_the_agents_of_a_resumed_run_too() {
    let project = Project::new();
    let scripts = [("code", "echo hi > greet.txt"), ("ship", "echo hi > ship.txt")];
    project.policy(TESTS_GATE, &scripts);
    let nodes = ["@code, model: small", "@ship, depends_on: [code], interactive: true"];
    let waiting = project.run(&nodes, &[], 3);
    let run = project.run(&nodes, &["--resume", waiting.path(), "--approve", "ship"], 0);

    let approver = format!("approver {}, for ship", run.summary["approvals"][0]["by"].as_str().unwrap());
    let said = project.verify(&run.evidence, &[]).exits(0).says(&approver).says("requester not recorded");
    said.says("agent code with small, for code").says("agent ship, for ship");

    let asked = forge(&project, &run, |events, claims| {
        claims["identity"] = json!({"actor": "dev", "issue": 3});
        events[0]["identity"] = claims["identity"].clone();
    });
    project.verify(&asked, &[]).exits(0).says("requester dev, on issue #3");
}

#[test]
fn an_identity_is_never_accepted_without_its_bundle() {
    let (project, run) = passed_run();
    let verify = |flags: &[&str]| project.paraph(&[&["verify", run.path(), "--identity", "ci"], flags].concat());
    let with = |flag: &str, content: &[u8]| {
        verify(&[&ISSUER[..], &[flag, text(&project.write("../given.json", content))]].concat())
    };

    verify(&[]).exits(2).says("--issuer");
    project.verify(&run.evidence, &["--bundle", "any"]).exits(2).says("--identity");
    for more in [&["--integrity-only"][..], &["--public-key", text(&project.public_key)]] {
        verify(&[&ISSUER, more].concat()).exits(1).says("there is no Sigstore bundle");
    }
    verify(&[&ISSUER[..], &["--bundle", "nowhere"]].concat()).exits(2).says("cannot use the bundle nowhere");
    with("--bundle", b"").exits(1);
    with("--bundle", b"{}").exits(1).says("not a Sigstore bundle");
    with("--bundle", &vec![b' '; 2 << 20]).exits(2).says("larger than 1 MiB");
    for root in ["", "{}", "[", r#"{"mediaType": "application/vnd.dev.sigstore.trustedroot+json;version=0.1"}"#] {
        with("--trusted-root", root.as_bytes()).exits(2).says("not a Sigstore trusted root");
    }
}

#[test]
fn no_policy_can_give_a_child_the_means_to_sign_as_the_workflow() {
    let mut project = Project::new();
    let names = ["ACTIONS_ID_TOKEN_REQUEST_URL", "ACTIONS_ID_TOKEN_REQUEST_TOKEN"];
    names.iter().for_each(|name| project.set_env(name, "dummy-value-of-the-runner"));
    project.policy("gates: {shown: {command: env}}", &[("code", "env | tee seen.txt")]);
    let run = project.run(&["@code", "id: plain, command: env"], &[], 0);
    assert!(run.holds("PARAPH_NODE=plain") && !run.holds("ACTIONS_ID_TOKEN"));

    for name in names {
        for policy in [format!("env: [{name}]"), format!("gates: {{shown: {{command: env, secrets: [{name}]}}}}")] {
            project.policy(&policy, &[]);
            project.refuses(&[], &[], "cannot be given to a child");
        }
    }
}
