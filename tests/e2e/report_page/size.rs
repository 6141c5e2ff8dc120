//! A huge run makes a small page, which says what it left out and where that is.

use super::*;

#[track_caller]
fn assert_smaller_than(run: &Run, bytes: usize) {
    let size = page(run).len();
    assert!(size < bytes, "{size} bytes");
}

#[test]
fn ten_thousand_nodes_make_a_small_page_that_still_shows_the_failure() {
    let project = Project::new();
    project.policy(TESTS_GATE, &[("code", "seq 300000 > numbers.txt; seq 100000")]);
    let blocked = (0..9998).map(|number| format!("id: n{number}, command: 'true', depends_on: [broken]"));
    let nodes: Vec<String> =
        blocked.chain(["@code".into(), "id: broken, command: echo the cause; exit 1".into()]).collect();

    let run = run_all(&project, &nodes, 1);

    assert_smaller_than(&run, 600_000);
    assert_reads(&heading(&run), &["1 node failed: broken. That blocked 9998 others."]);
    assert_reads(&section(&run, "Failures"), &["the cause"]);
    assert_reads(&section(&run, "Nodes"), &["Not on this page: 9600 nodes. See audit.jsonl"]);
    assert_reads(&section(&run, "Changes"), &["+300000 −0", "Not on this page: 299001 lines. See changes.patch"]);
}

#[test]
fn fifty_thousand_failed_tests_make_a_small_page_that_links_to_their_report() {
    let project = Project::empty();
    let case = "<testcase classname=\"shop\" name=\"test_%g\"><failure message=\"not equal\"/></testcase>";
    project
        .commit(&[("test.sh", &format!("(echo '<testsuite>'; seq -f '{case}' 50000; echo '</testsuite>') > r.xml"))]);
    project.policy("gates: {tests: {command: sh test.sh, junit: r.xml}}", &[]);

    let run = project.run(&[], &[], 1);

    assert_smaller_than(&run, 50_000);
    let failures = section(&run, "Failures");
    assert_reads(&failures, &["50000 of 50000 tests failed", "test_1 ", "Not on this page: 49990 findings. See r.xml"]);
    assert_contains(&follow(&run, &failures, "r.xml"), "test_50000");
}

#[test]
fn many_noisy_failures_and_many_files_stay_within_bounds() {
    let project = Project::new();
    project.policy(TESTS_GATE, &[("code", "for n in $(seq 500); do seq -f '<%g>' 200 > file-$n; done")]);
    let noisy = "yes '<<<<<<<<<<<<<<<<<<<<<<<<<<<<<<<<<<<<<<<<<<<<<<<<<<<<<<<<<<<<<<<<' | head -200; echo $PARAPH_NODE";
    let nodes =
        (0..150).map(|number| format!("id: n{number}, command: \"{noisy}\", done_when: echo $PARAPH_NODE; exit 1"));

    let run = run_all(&project, &nodes.chain(["@code".to_owned()]).collect::<Vec<_>>(), 1);

    assert_smaller_than(&run, 3 << 20);
    assert_reads(&section(&run, "Failures"), &["And 90 more nodes."]);
    assert_reads(&section(&run, "Changes"), &["500 files", "Not on this page: ", " files. See changes.patch"]);
    assert_reads(&node(&run, "n149"), &["Not on this page. See paraph show ", " --log n149"]);
}
