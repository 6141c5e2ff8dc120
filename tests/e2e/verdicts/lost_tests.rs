//! Which test of one tree is which test of the next, and what is said when that cannot be known.

use serde_json::{Value, json};

use crate::support::{Project, Run, assert_contains};

/// A gate that reports the cases in `cases.txt`, and exits with 1 if one failed. Without that file it writes no report.
const RUNNER: &str = r#"test -f cases.txt || exit 2
{ echo '<testsuite name="suite">'; cat cases.txt; echo '</testsuite>'; } > report.xml
! grep -q '<failure\|<error' report.xml"#;

/// A project with these cases, and with the empty files `a.js`, `b.js` and `test_calc.py`.
fn project_with(cases: &str) -> Project {
    let project = Project::empty();
    project.commit(&[("run.sh", RUNNER), ("cases.txt", cases), ("a.js", ""), ("b.js", ""), ("test_calc.py", "")]);
    project
}

/// Runs one change for each list of cases. A change is named for the fate that it deserves, up to the first `_`.
#[track_caller]
fn try_changes(project: &Project, gate_fields: &str, changes: &[(&str, String)]) -> Run {
    let scripts: Vec<String> =
        changes.iter().map(|(_, cases)| format!("cat > cases.txt <<'END'\n{cases}\nEND")).collect();
    let agents: Vec<(&str, &str)> = changes.iter().zip(&scripts).map(|((id, _), script)| (*id, &script[..])).collect();
    project.policy(&format!("gates:\n  tests: {{command: sh run.sh, junit: report.xml, {gate_fields}}}"), &agents);
    let nodes: Vec<String> = changes.iter().map(|(id, _)| format!("@{id}, max_attempts: 1")).collect();
    let fates: Vec<(&str, &str)> = changes.iter().map(|(id, _)| (*id, id.split('_').next().unwrap())).collect();
    let code = i32::from(fates.iter().any(|(_, fate)| *fate != "succeeded"));

    let run = project.run(&nodes.iter().map(String::as_str).collect::<Vec<_>>(), &[], code);

    run.assert_fates(&fates);
    run
}

fn passing(names: &[&str]) -> String {
    names.iter().map(|name| format!("<testcase classname='shop' name='{name}'/>")).collect()
}

fn failing(name: &str) -> String {
    format!("<testcase classname='shop' name='{name}'><failure/></testcase>")
}

#[test]
fn addresses_ids_and_line_numbers_may_change_but_the_number_of_such_tests_may_not() {
    let id = "finds 123e4567-e89b-12d3-a456-426614174000";
    let project = project_with(&passing(&["Price@1b6d3586", "Price@4554617c", "add (line 3)", id]));
    let other_id = "finds 9b2d11aa-0000-4c4c-8f8f-abcdefabcdef";
    let changes = [
        ("succeeded", passing(&["Price@74a14482", "Price@1540e19d", "add (line 9)", other_id])),
        ("tests-lost_fewer", passing(&["Price@74a14482", "add (line 9)", other_id])),
        ("tests-lost_renamed", passing(&["Price@74a14482", "Price@1540e19d", "sub (line 3)", other_id])),
    ];
    let run = try_changes(&project, "", &changes);
    assert_eq!(run.gate("result", "tests")["proof"], "4 tests run");
}

#[test]
fn an_old_failure_excuses_one_failure_under_a_new_address_and_not_two() {
    let project = project_with(&(failing("Price@1b6d3586") + &passing(&["Price@4554617c"])));
    let changes = [
        ("succeeded", failing("Price@74a14482") + &passing(&["Price@1540e19d"])),
        ("gate", failing("Price@74a14482") + &failing("Price@1540e19d")),
    ];
    try_changes(&project, "only_new_failures: true", &changes);
}

#[test]
fn a_namesake_in_another_file_is_another_test() {
    let case = |file: &str, inside: &str| format!("<testcase name='works' file='{file}'>{inside}</testcase>");
    let project = project_with(&(case("a.js", "<failure/>") + &case("b.js", "")));
    let changes = [
        ("gate", case("a.js", "") + &case("b.js", "<failure/>")),
        ("tests-lost", case("b.js", "") + &case("b.js", "")),
        ("succeeded", case("b.js", "") + &case("a.js", "")),
    ];
    let run = try_changes(&project, "only_new_failures: true", &changes);
    assert_contains(&run.stderr, "no longer runs suite::works in a.js");
    assert_eq!(run.gate("result", "tests")["proof"], "2 tests run, 1 turned from red to green");
}

#[test]
fn namesakes_that_declare_no_file_are_told_apart_by_their_stacks() {
    let red = |files: &[&str]| {
        let stack: String = files.iter().map(|file| format!("\n    at f ({file}:1:1)")).collect();
        format!("<testcase classname='test' name='works'><failure>not equal{stack}</failure></testcase>")
    };
    let green = "<testcase classname='test' name='works'/>";
    let project = project_with(&(red(&["run.sh", "a.js"]) + green));
    let changes = [
        ("gate_swapped", green.to_owned() + &red(&["run.sh", "b.js"])),
        ("gate_both", red(&["b.js"]) + &red(&["a.js"])),
        ("succeeded", green.to_owned() + &red(&["a.js"])),
    ];

    let run = try_changes(&project, "only_new_failures: true", &changes);

    assert_contains(&run.stderr, "gate_both: gate `tests`: 1 new failure\n            │ b.js:1: ");
}

#[test]
fn an_error_that_is_new_beside_the_old_failures_is_pointed_out() {
    let red = |error: &str| format!("<testcase name='adds'><failure message='{error}'/></testcase>");
    let project = project_with(&red("got 3 at 0x7f3a10bc"));
    let proof_after = |change: &str| {
        let gate = "gates: {tests: {command: 'cat printed; sh run.sh', junit: report.xml, only_new_failures: true}}";
        project.policy(gate, &[("code", change)]);
        let run = project.run(&["@code"], &[], 0);
        (run.gate("result", "tests")["proof"].as_str().unwrap().to_owned(), run.stderr)
    };
    project.commit(&[("printed", "error: slow, 12 ms\n")]);
    let report = |error: &str| format!("echo \"{}\" > cases.txt", red(error));

    let (proof, _) = proof_after(&format!("{}; echo 'error: slow, 9 ms' > printed", report("got 4 at 0x7e00aa10")));
    assert_eq!(proof, "1 test run, 1 failing as before");

    let (proof, said) = proof_after(&format!("{}; echo 'OSError: no disk' >> printed", report("SyntaxError: no")));
    assert_eq!(proof, "1 test run, 1 failing as before, but 2 new error messages to check");
    assert_contains(&said, "new beside the old failures: SyntaxError: no\n");
    assert_contains(&said, "new beside the old failures: OSError: no disk\n");
}

#[test]
fn a_red_gate_that_broke_off_does_not_call_its_tests_gone() {
    let project = project_with(&passing(&["adds"]));
    let gate = "gates: {tests: {command: sh run.sh, junit: report.xml}}";
    project.policy(gate, &[("code", "echo 'echo error: no shop; seq 100; exit 2' > run.sh")]);

    let run = project.run(&["@code, max_attempts: 1"], &[], 1);

    assert_contains(&run.stderr, "node code: gate `tests`: the command exited with 2\n            │ error: no shop\n");
    assert!(!run.stderr.contains("gone or skipped"), "{}", run.stderr);
}

#[test]
fn on_a_red_start_tree_the_failure_that_a_change_caused_comes_first() {
    let project = project_with(&(failing("old") + &passing(&["new"])));

    let run = try_changes(&project, "", &[("gate", failing("old") + &failing("new"))]);

    assert_contains(
        &run.stderr,
        "2 of 2 tests failed\n            │ shop::new: failed\n            │ shop::old: failed\n",
    );
}

#[test]
fn a_test_that_go_retried_in_vain_is_one_test_once_it_is_mended() {
    let project = project_with(&failing("TestSlow").repeat(3));
    let run = try_changes(&project, "", &[("succeeded", passing(&["TestSlow"]))]);
    assert_eq!(run.gate("result", "tests")["proof"], "1 test run, 1 turned from red to green");
}

#[test]
fn tests_that_did_not_load_must_run_in_the_end() {
    let module = |inside: &str| format!("<testcase classname='' name='test_calc'>{inside}</testcase>");
    let fine = passing(&["fine"]);
    let project = project_with(&(module("<error message='collection failure'/>") + &fine));
    let changes = [
        ("tests-lost_skipped", module("<skipped message='collection skipped'/>") + &fine),
        ("tests-lost_ignored", fine.clone()),
        ("tests-lost_replaced", passing(&["fine", "another"])),
        ("succeeded", format!("{fine}<testcase classname='test_calc.TestAdd' name='test_two'/>")),
    ];
    let run = try_changes(&project, "", &changes);
    let why = "(on the start tree, some tests could not be loaded or set up)";
    assert_eq!(run.gate("result", "tests")["proof"], format!("2 tests run, lost tests could not be checked {why}"));
}

#[test]
fn tests_behind_a_hook_that_failed_must_run_in_the_end() {
    let case =
        |name: &str, inside: &str| format!("<testcase classname='b' name='{name}' file='b.js'>{inside}</testcase>");
    let fine = passing(&["fine"]);
    let project = project_with(&(case(r#""before all" hook for "hello""#, "<failure/>") + &fine));
    let changes = [
        ("tests-lost_gone", fine.clone()),
        ("tests-lost_skipped", case("hello", "<skipped/>") + &fine),
        ("succeeded", case("hello", "") + &fine),
    ];
    try_changes(&project, "", &changes);
}

#[test]
fn a_title_that_looks_like_a_file_is_still_a_test() {
    let case = |inside: &str| format!("<testcase classname='loads a.js' name='loads a.js'>{inside}</testcase>");
    let project = project_with(&(case("<failure/>") + &passing(&["fine"])));
    let changes = [("tests-lost", passing(&["fine"])), ("succeeded", case("") + &passing(&["fine"]))];
    let run = try_changes(&project, "", &changes);
    assert_eq!(run.gate("result", "tests")["proof"], "2 tests run, 1 turned from red to green");
}

#[test]
fn a_start_tree_without_a_report_leaves_lost_tests_unchecked_and_the_receipt_says_so() {
    let project = project_with("");
    project.git(&["rm", "-q", "cases.txt"]);

    let run = try_changes(&project, "", &[("succeeded", passing(&["one"]))]);

    let unchecked = |round: &Value| json!([round["round"], round["gates"][0]["lost_unchecked"]]);
    let rounds: Vec<Value> = run.events("round_finished").iter().map(unchecked).collect();
    assert_eq!([&rounds[0], &rounds[rounds.len() - 1]], [&json!(["baseline", false]), &json!(["result", true])]);
    assert_eq!(
        run.statement()["predicate"]["gates"][0]["proof"],
        "1 test run, lost tests could not be checked (on the start tree, the command wrote no report)"
    );
}

#[test]
fn may_drop_takes_brackets_as_they_are_written_and_still_takes_globs() {
    let project = project_with(&passing(&["add[1-2]", "sub[a]", "sub[b]", "open[", "old1", "add[3-4]", "kept"]));
    let changes = [("succeeded", passing(&["add[3-4]", "kept"])), ("tests-lost", passing(&["kept"]))];
    let run = try_changes(&project, "may_drop: ['add[1-2]', 'shop::sub[*]', 'open[', '{old,older}?']", &changes);
    assert_eq!(run.gate("result", "tests")["proof"], "2 tests run, 5 dropped by permission");
}

#[test]
fn a_secret_in_the_name_of_a_lost_test_reaches_no_agent() {
    let mut project = project_with(&passing(&["kept", "logs in as VALUE"]));
    project.set_env("LOGIN", "dummy'login");
    let gate = r#"{command: 'sh run.sh; sed -i.old "s/VALUE/dummy\&apos;login/" report.xml', junit: report.xml, secrets: LOGIN}"#;
    let script = format!("grep 'logs in as' | rev; echo \"{}\" > cases.txt", passing(&["kept"]));
    project.policy(&format!("gates:\n  tests: {gate}"), &[("drops", &script)]);

    let run = project.run(&["@drops, max_attempts: 2"], &[], 1);

    run.assert_fates(&[("drops", "tests-lost")]);
    // The agent prints its prompt backwards, which the masking of its own output cannot recognise.
    assert!(run.holds("*** sa ni sgol") && !run.holds("nigol'ymmud") && !run.holds("dummy'login"));
}
