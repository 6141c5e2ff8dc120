//! The main job: a manifest in, a gated branch and a receipt out.

use crate::support::{Project, TESTS_GATE, assert_contains};

#[test]
fn the_result_is_one_commit_per_change_and_the_checkout_is_untouched() {
    let project = Project::new();
    let start = project.policy(TESTS_GATE, &[("code", "echo hi > greet.txt"), ("docs", "cp greet.txt README")]);
    project.write("app.txt", "an edit in progress\n");

    let run = project.run(&["@docs, depends_on: [code]", "@code"], &[], 0);

    assert_contains(&run.stderr, "uncommitted edits are not seen");
    let (id, spec) = (run.summary["run_id"].as_str().unwrap(), run.summary["spec_digest"].as_str().unwrap());
    let log = project.git(&["log", "--reverse", "--format=%an%n%(trailers)", &format!("{start}..paraph/{id}")]);
    let commit = |node| format!("paraph[bot]\nParaph-Node: {node}\nParaph-Spec: {spec}\nParaph-Run: {id}");
    assert_eq!(log, format!("{}\n\n{}", commit("code"), commit("docs")));
    assert_eq!(project.git(&["status", "--porcelain", "--ignored"]), " M app.txt");
    assert_eq!(project.git(&["rev-parse", "HEAD"]), start);
    assert_eq!(project.git(&["fsck", "--unreachable", "--no-reflogs"]), "");
    assert_eq!(project.root.join("tmp").read_dir().unwrap().count(), 0, "scratch files are left");
}
