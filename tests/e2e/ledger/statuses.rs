//! The status that each way of merging gives a commit, and the agents that are named for it.

use super::*;

const BOTH: [&str; 2] = ["@a", "@b, depends_on: a"];

#[test]
fn a_rebase_onto_a_still_base_has_inner_commits_only_while_the_last_one_follows() {
    let project = project();
    let run = project.recorded(&BOTH, &[], 0);
    rebase(&project, &run);

    let whole = audit(&project, &[]).exits(0);
    assert_eq!((whole.statuses(), agents(&whole)), ("within gated".to_owned(), json!([["a"], ["b"]])));
    assert_eq!(project.audit_of(".", "main~..main", &["--json"]).exits(0).statuses(), "gated");
    project.git(&["reset", "-q", "--hard", "HEAD~"]);
    assert_eq!(audit(&project, &["--allow-carried", "--allow-other-policy"]).exits(1).statuses(), "missing");
}

#[test]
fn a_result_is_carried_onto_a_moved_base_only_whole_and_in_order() {
    let project = project();
    let run = project.recorded(&["@top", "@b, depends_on: top"], &[], 0);
    let (first, last) = (format!("{}~", result(&run)), result(&run));
    // One base leaves the result's files alone, one edits the same file, and one renames it.
    for moved in ["echo x > other.txt", "echo 10 >> list.txt", "git mv list.txt renamed.txt"] {
        project.git(&["reset", "-q", "--hard", "base"]);
        Output::of(project.command("sh").args(["-c", moved])).exits(0);
        let base = project.commit(&[]);
        let after = |merge: &[&str]| {
            project.git(&["reset", "-q", "--hard", &base]);
            project.git(merge);
            project.audit_of(".", &format!("{base}..main"), &["--json", "--allow-carried"])
        };

        let rebased = after(&["cherry-pick", &first, last]).exits(0);
        assert_eq!((rebased.statuses(), agents(&rebased)), ("carried carried".to_owned(), json!([["top"], ["b"]])));
        assert_eq!(project.audit_of(".", "main~..main", &["--json"]).exits(1).statuses(), "carried");
        let merged = after(&["merge", "-q", "--no-edit", last]).exits(0);
        assert_eq!((merged.statuses(), agents(&merged)), ("carried".to_owned(), json!([["top", "b"]])));
        // Out of order, only the commit that completes the result is the result merged onto its parent.
        assert_eq!(after(&["cherry-pick", last, &first]).exits(1).statuses(), "missing carried", "{moved}");
        assert_eq!(after(&["cherry-pick", &first]).exits(1).statuses(), "missing", "{moved}");
    }
}

#[test]
fn whatever_is_slipped_into_a_merge_makes_it_missing() {
    let project = project();
    let run = project.recorded(&["@top"], &[], 0);
    let base = project.commit(&[("other.txt", "moved\n")]);
    let submodule = format!("git update-index --add --cacheinfo 160000,{base},module");
    for slip in
        ["echo ' ' >> list.txt; git add -A", "chmod +x list.txt; git add -A", "touch more; git add -A", &submodule]
    {
        project.git(&["reset", "-q", "--hard", &base]);
        project.git(&["merge", "-q", "--squash", result(&run)]);
        Output::of(project.command("sh").args(["-c", slip])).exits(0);
        project.git(&["commit", "-q", "-C", result(&run)]);
        let audited = project.audit_of(".", "main~..main", &["--json", "--allow-carried"]).exits(1);
        assert_eq!((audited.statuses(), agents(&audited)), ("missing".to_owned(), json!([[]])), "{slip}");
    }
}

#[test]
fn odd_names_modes_links_and_binary_files_are_recognised_in_inner_commits() {
    let odd =
        r#"printf '\0\1' > 'a b/é"'; chmod +x list.txt; rm plain gone; ln -s app.txt plain; : > "$(printf 't\tb')""#;
    let project = project_with(&[("a", "echo a > a.txt"), ("b", odd)]);
    project.commit(&[("a b/keep", ""), ("plain", "text\n"), ("gone", "")]);
    project.git(&["tag", "-f", "base"]);
    rebase(&project, &project.recorded(&BOTH, &[], 0));
    assert_eq!(audit(&project, &[]).exits(0).statuses(), "within gated");
}

#[test]
fn a_lax_policy_shows_however_its_result_arrives() {
    let project = project();
    project.write(".paraph/policy.yaml", "gates: {lax: {command: 'true'}}\nclis: {red: {command: echo two > app.txt}}");
    let run = project.recorded(&["@red"], &[], 0);
    project.git(&["checkout", "-q", "."]);
    squash(&project, &run);
    assert_eq!(audit(&project, &["--allow-carried"]).exits(1).statuses(), "other-policy");
    audit(&project, &["--allow-other-policy"]).exits(0);

    project.git(&["reset", "-q", "--hard", "base"]);
    project.commit(&[("other.txt", "moved\n")]);
    project.git(&["tag", "-f", "base"]);
    squash(&project, &run);
    assert_eq!(audit(&project, &["--allow-carried"]).exits(1).statuses(), "carried");
    audit(&project, &["--allow-carried", "--allow-other-policy"]).exits(0);
}

#[test]
fn a_commit_that_brings_its_own_policy_is_gated_only_by_its_parents() {
    let project = project();
    project.policy("gates: {lax: {command: 'true'}}", &[]);
    project.recorded(&[], &[], 0);
    assert_eq!(audit(&project, &[]).exits(1).statuses(), "other-policy");
    project.recorded(&[], &["--policy-ref", "base"], 0);
    assert_eq!(audit(&project, &[]).exits(0).statuses(), "gated");
}

#[test]
fn another_projects_policy_does_not_gate_this_one() {
    let project = project();
    project.commit(&[("part/.paraph/policy.yaml", "gates: {lax: {command: 'true'}}")]);
    project.commit(&[("app.txt", "two\n")]);
    let (mut run, evidence) = project.run_command(&[], &[]);
    Output::of(run.current_dir(project.repo.join("part"))).exits(0);
    Output::of(&mut project.record_command(&evidence)).exits(0);

    assert_eq!(project.audit_of(".", "main~..main", &["--json"]).exits(1).statuses(), "other-policy");
    let mut in_part = project.command(BINARY);
    in_part.args(["audit", "main~..main", "--public-key"]).arg(&project.public_key);
    Output::of(in_part.current_dir(project.repo.join("part"))).exits(0);
}

#[test]
fn a_failed_run_and_one_without_gates_are_recorded_and_vouch_for_nothing() {
    let project = project();
    project.commit(&[("app.txt", "two\n")]);
    project.recorded(&[], &[], 1);
    project.write(".paraph/policy.yaml", "");
    project.recorded(&["id: look, command: 'true'"], &[], 0);

    let audited = audit(&project, &["--allow-other-policy"]).exits(1);
    assert_eq!((audited.statuses(), &audited.json()["ledger"]["entries"]), ("missing".to_owned(), &json!(2)));
}

#[test]
fn a_return_to_an_agents_tree_is_gated_but_is_not_its_work() {
    let project = project();
    squash(&project, &project.recorded(&["@a"], &[], 0));
    project.commit(&[("by-hand.txt", "x\n")]);
    project.git(&["revert", "--no-edit", "HEAD"]);

    let audited = audit(&project, &[]).exits(1);
    assert_eq!((audited.statuses(), agents(&audited)), ("gated missing gated".to_owned(), json!([["a"], [], []])));
}

#[test]
fn a_sha256_repository_is_audited_too() {
    let project = Project::empty();
    std::fs::remove_dir_all(project.repo.join(".git")).unwrap();
    project.git(&["init", "-q", "-b", "main", "--object-format=sha256"]);
    project.write("list.txt", LINES);
    project.policy("gates: {any: {command: 'true'}}", &AGENTS);
    let run = project.recorded(&["@top"], &[], 0);
    project.commit(&[("list.txt", &format!("{LINES}10\n"))]);
    squash(&project, &run);
    assert_eq!(project.audit_of(".", "main", &["--json"]).exits(1).statuses(), "missing missing carried");
}

#[test]
fn an_inner_commit_cannot_bring_the_policy_that_gates_the_last_one() {
    let project = project();
    project.git(&["switch", "-q", "-c", "lax"]);
    project.write("app.txt", "two\n");
    project.policy("gates: {lax: {command: 'true'}}", &AGENTS);
    let run = project.recorded(&BOTH, &[], 0);
    project.git(&["switch", "-q", "main"]);
    project.git(&["merge", "-q", "--squash", &format!("{}~", result(&run))]);
    project.commit(&[]);
    project.git(&["cherry-pick", result(&run)]);

    assert_eq!(audit(&project, &[]).exits(1).statuses(), "other-policy gated");
}

#[test]
fn a_commit_that_was_compared_with_itself_is_not_gated_where_the_comparison_decides() {
    let tolerant = "gates: {tests: {command: sh run-tests.sh, junit: report.xml, only_new_failures: true}}";
    let strict = format!("{TESTS_GATE}tests: {{by_others: refuse}}");
    for (policy, file, text) in [(tolerant, "app.txt", "two\n"), (&strict, "tests/app.sh", "exit 77\n")] {
        let project = Project::new();
        project.write("tests/other.sh", "true\n");
        project.policy(policy, &[]);
        project.git(&["tag", "base"]);
        project.commit(&[(file, text)]);
        project.recorded(&[], &["--base", "HEAD~"], 1);
        project.recorded(&[], &[], 0);
        assert_eq!(audit(&project, &[]).exits(1).statuses(), "other-policy", "{policy}");

        project.commit(&[("by-hand.txt", "x\n")]);
        project.recorded(&[], &["--base", "HEAD~", "--policy-ref", "HEAD~"], 0);
        assert_eq!(audit(&project, &[]).exits(1).statuses(), "other-policy gated", "{policy}");
    }
}

#[test]
fn one_more_receipt_never_fails_an_audit() {
    let project = project();
    let run = project.recorded(&["@a"], &[], 0);
    project.commit(&[("other.txt", "moved\n")]);
    project.git(&["tag", "-f", "base"]);
    squash(&project, &run);
    project.write(".paraph/policy.yaml", "gates: {lax: {command: 'true'}}");
    project.recorded(&[], &[], 0);

    assert_eq!(audit(&project, &["--allow-carried"]).exits(0).statuses(), "carried");
    assert_eq!(audit(&project, &["--allow-other-policy"]).exits(0).statuses(), "other-policy");
}

#[test]
fn the_policy_is_recognised_with_crlf_or_with_a_secret_masked_in_it() {
    let mut project = Project::new();
    let policy = "# The test database has the password hunter2-hunter2.\ngates:\n  any:\n    command: 'true'\n";
    project.commit(&[(".paraph/policy.yaml", policy)]);
    project.git(&["tag", "base"]);
    project.commit(&[("by-hand.txt", "x\n")]);
    project.write(".paraph/policy.yaml", policy.replace('\n', "\r\n"));
    project.recorded(&[], &[], 0);
    audit(&project, &[]).exits(0);

    let base = project.commit(&[(".paraph/policy.yaml", &format!("{policy}    secrets: [PASSWORD]\n"))]);
    project.commit(&[("by-hand.txt", "y\n")]);
    project.set_env("PASSWORD", "hunter2-hunter2");
    project.recorded(&[], &["--policy-ref", &base], 0);
    project.audit_of(".", "main^!", &[]).exits(0);
}

#[test]
fn each_commit_of_a_chain_of_follow_ups_names_only_the_agents_whose_work_it_brings() {
    let project = project();
    let first = project.recorded(&["@a"], &[], 0);
    let second = project.recorded(&["@b"], &["--after", first.path()], 0);
    let third = project.recorded(&["@top"], &["--after", second.path()], 0);
    let agents_after = |merges: &[&Run]| {
        project.git(&["reset", "-q", "--hard", "base"]);
        for run in merges {
            project.git(&["read-tree", "-u", "--reset", result(run)]);
            project.commit(&[]);
        }
        let mut nodes: Vec<Vec<String>> = serde_json::from_value(agents(&audit(&project, &[]).exits(0))).unwrap();
        nodes.iter_mut().for_each(|nodes| nodes.sort());
        json!(nodes)
    };

    assert_eq!(agents_after(&[&first, &second, &third]), json!([["a"], ["b"], ["top"]]));
    assert_eq!(agents_after(&[&first, &third]), json!([["a"], ["b", "top"]]));
    assert_eq!(agents_after(&[&third]), json!([["a", "b", "top"]]));
}

#[test]
fn a_persons_work_under_an_agents_is_not_credited_to_the_agent_alone() {
    let project = project();
    squash(&project, &project.recorded(&["@a"], &[], 0));
    assert!(!project.audit_of(".", "main^!", &[]).exits(0).stdout.contains("says git"));

    project.git(&["switch", "-q", "-c", "topic"]);
    project.commit(&[("by-hand.txt", "x\n")]);
    let run = project.recorded(&["@b"], &[], 0);
    project.git(&["switch", "-q", "main"]);
    squash(&project, &run);
    project.audit_of(".", "main^!", &[]).exits(0).says("b (b)").says("says git");
}
