//! `report.html` as a part of the evidence. `report_page` has the tests of what it tells a reviewer.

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
