//! `report.html` as text. The interop suite looks at it in a browser.

use super::*;
use crate::support::assert_contains;

fn page(run: &Run) -> String {
    fs::read_to_string(run.evidence.join("report.html")).unwrap()
}

#[test]
fn the_page_has_the_verdict_proofs_diff_and_signer() {
    let (project, run) = passed_run();
    let signer = project.verify(&run.evidence, &["--json"]).json()["run"]["signer"].clone();
    let proof = &run.gate("result", "tests")["proof"];
    for part in ["job: passed", "<svg", "greet.txt", ">+hi<", "paraph verify", signer.as_str().unwrap()] {
        assert_contains(&page(&run), part);
    }
    assert_contains(&page(&run), proof.as_str().unwrap());
}

#[test]
fn a_run_without_gates_says_that_nothing_was_checked() {
    let project = Project::new();
    let run = project.run(&["id: only, command: 'true'"], &[], 0);
    assert_contains(&page(&run), "nothing was checked");
}

#[test]
fn what_an_agent_writes_stays_text() {
    let project = Project::new();
    let markup = r#"<script>alert("x")</script>"#;
    let script = format!(r#"echo '{markup}' | tee '<img src=x>' "$PARAPH_OUT/<img src=y>"; echo '{markup}' > app.txt"#);
    project.policy(TESTS_GATE, &[("code", &script)]);
    let page = page(&project.run(&["@code"], &["--goal", markup], 1));
    assert_contains(&page, "&lt;script&gt;alert(&quot;x&quot;)");
    assert_contains(&page, "&lt;img src=y&gt;");
    assert!(!page.contains("<script") && !page.contains("<img"));
}

#[test]
fn a_huge_run_makes_a_small_page_that_still_shows_its_failure() {
    let project = Project::new();
    project.policy(TESTS_GATE, &[("code", "seq 300000 > numbers.txt; seq 100000")]);
    let blocked = (0..2000).map(|number| format!("id: n{number}, command: 'true', depends_on: [broken]"));
    let nodes: Vec<String> =
        blocked.chain(["@code".into(), "id: broken, command: echo the cause; exit 1".into()]).collect();
    let page = page(&project.run(&nodes.iter().map(String::as_str).collect::<Vec<_>>(), &[], 1));
    assert!(page.len() < 400_000, "{} bytes", page.len());
    for part in ["the cause", "Not on this page: 1602 nodes", "The rest is in the whole patch"] {
        assert_contains(&page, part);
    }
}
