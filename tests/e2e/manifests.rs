//! Manifests and policies as people write and save them.

use crate::support::{Output, Project};

const CLEAN: &str = "name: job\nnodes:\n  - id: a\n    command: |\n      echo one\n      echo two\n    timeout_seconds: 30\n    fresh_context: true\n  - id: b\n    depends_on: [a]\n    command: 'true'\n    timeout_seconds: 30\n";

fn plan(project: &Project, content: impl AsRef<[u8]>) -> Output {
    project.paraph(&["plan", project.write("job.yaml", content).to_str().unwrap(), "--json"])
}

fn digest(project: &Project, content: &str) -> String {
    plan(project, content).exits(0).json()["spec_digest"].as_str().unwrap().to_owned()
}

#[test]
fn the_digest_is_of_the_canonical_manifest_less_its_defaults() {
    let canonical = r#"{"name":"job","nodes":[{"command":"echo one\necho two\n","fresh_context":true,"id":"a","timeout_seconds":30},{"command":"true","depends_on":["a"],"id":"b","timeout_seconds":30}]}"#;
    assert_eq!(digest(&Project::new(), CLEAN), hex::encode(<sha2::Sha256 as sha2::Digest>::digest(canonical)));
}

#[test]
fn how_a_manifest_was_saved_does_not_change_its_digest() {
    let project = Project::new();
    let variants = [
        format!("\u{feff}{CLEAN}"),
        CLEAN.replace('\n', "\r\n"),
        format!("# A comment.\n---\n\n{CLEAN}\n...\n"),
        CLEAN.replace("fresh_context: true", "fresh_context: Yes").replace("30", "\"30\""),
        CLEAN.replace("'true'", "true"),
        CLEAN.replacen("30", "&slow 30", 1).replace(": 30", ": *slow"),
        CLEAN
            .replacen("timeout_seconds: 30", "<<: &common {timeout_seconds: 30}", 1)
            .replace("    timeout_seconds: 30", "    <<: *common"),
        format!(
            "version: 1.0.0\n{CLEAN}    when: null\n    run_if: success\n    interactive: no\n    best_of: 1\n    cli: ~\n"
        ),
    ];
    let clean = digest(&project, CLEAN);
    variants.iter().for_each(|variant| assert_eq!(digest(&project, variant), clean, "{variant}"));
    assert_ne!(digest(&project, &CLEAN.replace("echo two", "echo three")), clean);
}

#[test]
fn a_mistake_is_shown_at_its_place_with_a_hint() {
    let project = Project::new();
    plan(&project, CLEAN.replace("[a]", "[a, bb]")).exits(2).says(
        "job.yaml:10:21\n   |\n10 |     depends_on: [a, bb]\n   |                     ^^\n   |\n   = help: did you mean `b`?",
    );
    let mistakes = [
        ("depends_on", "depends-on", "job.yaml:10:5", "did you mean `depends_on`?"),
        ("name:", "Name:", "job.yaml:1:1", "did you mean `name`?"),
        ("id: b", "id: a", "job.yaml:9:9", "first used on line 3"),
        ("id: b", "id: ../b", "job.yaml:9:9", "not a valid name"),
        ("fresh_context: true", "depends_on: [b]", "job.yaml:8:", "a -> b -> a"),
        ("fresh_context: true", "command: again", "job.yaml:8:5", "duplicate key `command`"),
        ("fresh_context: true", "run_if: Always", "job.yaml:8:", "did you mean `always`?"),
        ("fresh_context: true", "fresh_context: maybe", "job.yaml:8:", "expected true or false"),
        ("fresh_context: true", "max_attempts: 0", "job.yaml:8:19", "use 1 to"),
        ("fresh_context: true", "max_attempts: -1", "job.yaml:8:", "expected a whole number"),
        ("fresh_context: true", "agent: qa", "job.yaml:3:9", "both `command` and `agent`"),
        ("fresh_context: true", "files: [src]", "job.yaml:8:", "produces: change"),
        ("    fresh_context", "\tfresh_context", "job.yaml:7:", "indent with spaces"),
        ("nodes:", "gates: {}\nnodes:", "job.yaml:2:1", "gates belong in .paraph/policy.yaml"),
        ("name: job\n", "", "job.yaml:", "missing field `name`"),
        (CLEAN, "# nothing\n", "job.yaml:1:1", "the manifest is empty"),
    ];
    for (good, bad, place, hint) in mistakes {
        plan(&project, CLEAN.replacen(good, bad, 1)).exits(2).says(place).says(hint);
    }
    let utf16: Vec<u8> = format!("\u{feff}{CLEAN}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    plan(&project, utf16).exits(2).says("save it as UTF-8");
}

#[test]
fn a_mistake_in_the_policy_is_shown_at_its_place_too() {
    let project = Project::new();
    let mistakes = [
        ("gates:\n  tests: {comand: make}\n", "policy.yaml:2:11", "did you mean `command`?"),
        ("gates:\n  tests: {command: ' '}\n", "policy.yaml:2:20", "would check nothing"),
        ("gates:\n  a: {command: make}\n  a: {command: 'true'}\n", "policy.yaml:3:3", "duplicate key `a`"),
        ("gates:\n  a: {command: make, junit: ../out.xml}\n", "policy.yaml:2:", "leaves the project"),
        ("protect: ['src/[']\n", "policy.yaml:1:11", "not a valid pattern"),
        ("secrets: [PARAPH_SIGNING_KEY]\n", "policy.yaml:1:11", "cannot be given to a child"),
        ("default_cli: codx\n", "policy.yaml:1:14", "did you mean `codex`?"),
        ("limits: {parallel: 0}\n", "policy.yaml:1:20", "use 1 or more"),
    ];
    for (policy, place, hint) in mistakes {
        project.write(".paraph/policy.yaml", policy);
        plan(&project, CLEAN).exits(2).says(place).says(hint);
    }
    for empty in ["", "# to do\n", "gates:\nprotect:\nlimits:\nclis:\n"] {
        project.write(".paraph/policy.yaml", empty);
        plan(&project, CLEAN).exits(0);
    }
    std::fs::rename(project.repo.join(".paraph/policy.yaml"), project.repo.join(".paraph/policy.yml")).unwrap();
    plan(&project, CLEAN).exits(2).says("rename it to .paraph/policy.yaml");
}

#[test]
fn a_long_chain_loads_and_what_is_past_the_limits_is_refused() {
    let project = Project::new();
    let chain: String =
        (1..20_000).map(|n| format!("- {{id: n{n}, command: x, depends_on: [n{}]}}\n", n - 1)).collect();
    let loaded = plan(&project, format!("name: job\nnodes:\n{chain}- {{id: n0, command: x}}\n")).exits(0).json();
    assert_eq!((&loaded["nodes"][0]["id"], &loaded["nodes"][19_999]["id"]), (&"n0".into(), &"n19999".into()));

    plan(&project, format!("name: job\nnodes:\n{}", "- id: a\n".repeat(50_001))).exits(2).says("limit of 50000");
    plan(&project, format!("{CLEAN}#{}", "x".repeat(16 << 20))).exits(2).says("limit of 16 MiB");
    let node = format!("- &n {{id: a, command: {}}}\n", "x".repeat(1 << 20));
    plan(&project, format!("name: job\nnodes:\n{node}{}", "- *n\n".repeat(10_000))).exits(2).says("too large");
}

#[test]
fn plan_prints_the_graph() {
    let project = Project::new();
    project
        .paraph(&["plan", project.write("job.yaml", CLEAN).to_str().unwrap()])
        .exits(0)
        .says("  a\n    $ echo one\n    b  <- a\n");
}

#[test]
fn a_saved_manifest_is_found_by_name_with_any_of_its_endings() {
    let project = Project::new();
    for (name, ending) in [("one", "yaml"), ("two", "YML"), ("three", "json")] {
        let manifest = format!(r#"{{"name": "saved-{name}", "nodes": [{{"id": "list", "command": "ls"}}]}}"#);
        project.write(&format!(".paraph/tasks/{name}.{ending}"), manifest);

        project.paraph(&["plan", name]).exits(0).says(&format!("saved-{name}"));
    }
}
