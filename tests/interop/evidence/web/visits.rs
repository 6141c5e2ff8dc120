//! What the page and the Worker do besides giving the binary's verdict.

use super::*;

fn sample(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/format-1").join(name)
}

#[test]
fn the_page_tells_the_story_on_a_desktop_and_on_a_phone() {
    let project = Project::new();
    let evidence = project.as_one_file(&sample("passed"));
    for (name, width, height, dark) in [("desktop", 1280, 800, false), ("phone", 360, 740, true)] {
        // The pictures are left beside the built page, for a person to look at.
        let screenshot = Path::new(&std::env::var("PARAPH_WEB").unwrap()).join(format!("{name}.png"));
        let mut visit = json!({"evidence": evidence, "key": sample("signer.pub.pem"), "screenshot": screenshot});
        (visit["width"], visit["height"], visit["dark"]) = (width.into(), height.into(), dark.into());

        let seen = ask("visit", visit);

        assert_eq!(seen["labels"], json!(["UNPINNED", "NO VERDICT", "VERIFIED", "REJECTED"]));
        assert_eq!((&seen["width"], &seen["trouble"]), (&json!(width), &json!([])));
        let story =
            ["scripted, for left, right", "dev@example.com approved “count”", "“right” was sent back: it conflicts"];
        for part in story.into_iter().chain(["Not checked: timestamp, witness.", "built without timestamps"]) {
            assert_contains(str_of(&seen["text"]), part);
        }
    }
}

#[test]
fn the_page_can_reach_no_server_and_shows_markup_as_text() {
    assert_eq!(ask("connect", json!({})), "connect-src");

    let (project, run) = passed_run();
    let evidence = forge(&project, &run, |_, claims| claims["agents"][0]["model"] = "<img src=x>\u{202e}".into());
    let screenshot = project.root.join("page.png");
    let visit =
        json!({"evidence": evidence, "key": project.public_key, "screenshot": screenshot, "width": 800, "height": 600});
    let seen = ask("visit", visit);
    assert_contains(str_of(&seen["text"]), "code with <img src=x>\u{fffd}, for code");
    assert_eq!((&seen["markup"], &seen["trouble"]), (&json!(0), &json!([])));
}

#[test]
fn every_verdict_and_cause_is_the_binarys() {
    let mut project = Project::new();
    project.public_key = sample("signer.pub.pem");
    let receipt = sample("resumed.json");
    project.verify(&sample("failed.json"), &[]).exits(4);
    project.verify(&receipt, &["--no-waivers"]).exits(0);
    project.verify(&receipt, &["--commit", &"f".repeat(40)]).exits(1).says("another tree");
    project.verify(&receipt, &["--repository", "acme/other"]).exits(1).says("that repository");
    project.verify(&receipt, &["--policy-digest", &"f".repeat(64)]).exits(1).says("that policy");
    project.public_key = sample("witness.pub.pem");
    project.verify(&receipt, &[]).exits(1).says("a key that you did not give");
    project.public_key = sample("../bernstein/public-key.pem");
    project.verify(&sample("../bernstein/run-receipt.json"), &[]).exits(0).says("AUTHENTIC");
}

#[test]
fn the_worker_gives_the_binarys_json_and_refuses_what_it_cannot_check() {
    let mut project = Project::new();
    project.public_key = sample("signer.pub.pem");
    let key = |name: &str| fs::read_to_string(sample(name)).unwrap();
    let post = |evidence: &Path, name: &str, value: &str| {
        ask("worker", json!({"evidence": evidence, "options": [["public-key", key("signer.pub.pem")], [name, value]]}))
    };
    let receipt = sample("resumed.json");

    let answer = &post(&receipt, "allow-failed", "false")["answer"];
    // JavaScript writes a whole number without its fraction.
    let printed: Value = project.0.verify(&receipt, &["--json"]).stdout.replace(": 0.0,", ": 0,").parse().unwrap();
    for (name, value) in printed.as_object().unwrap() {
        assert_eq!(answer[name], *value, "{name}");
    }
    let witnessed = post(&project.as_one_file(&sample("passed")).unwrap(), "witness", &key("witness.pub.pem"));
    let mut not_made = witnessed["answer"]["checks"].as_array().unwrap().clone();
    not_made.retain(|check| check["made"] == false);
    assert!(witnessed["status"] == 200 && not_made.len() == 1 && not_made[0]["check"] == "timestamp", "{witnessed}");

    let mistakes = [
        ("identity", "anyone", "cannot make that check"),
        ("timestamp-cert", "", "cannot make that check"),
        ("comit", "", "no such option"),
        ("commit", "main", "give the whole id"),
        ("allow-failed", "no", "expected `true`"),
        ("public-key", "", "not an Ed25519 public key"),
    ];
    for (name, value, why) in mistakes {
        let refused = post(&receipt, name, value);
        assert_eq!(refused["status"], 400);
        assert_contains(str_of(&refused["answer"]["error"]), why);
    }
    assert_eq!(post(&project.write("../large", vec![b' '; (16 << 20) + 1]), "no-waivers", "")["status"], 413);
    assert_eq!(ask("worker", json!({"method": "GET", "options": []}))["status"], 405);
}
