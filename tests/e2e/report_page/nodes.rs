//! What each node said and did, why a candidate lost, and why a node did not run.

use super::*;
use crate::agents::programs::project_with;

#[test]
fn each_candidate_shows_what_it_said_its_patch_and_why_it_lost() {
    let project = Project::new();
    let code = "id=$PARAPH_ATTEMPT.$PARAPH_CANDIDATE; echo I am $id
                case $id in 1.1) echo broken > app.txt ;; *) echo $id > new.txt ;; esac";
    let critic = "if grep -q 'PICK'; then echo 'The second is neater.\nPICK: 2'
                  elif grep -q 1.2 new.txt; then echo 'new.txt:1: wrong number\nVERDICT: reject'
                  else echo 'Looks right.\nVERDICT: approve'; fi";
    project.policy(&format!("{TESTS_GATE}review: {{cli: critic}}"), &[("code", code), ("critic", critic)]);

    let run = project.run(&["@code, best_of: 2, fresh_context: true"], &[], 0);

    let candidates: Vec<String> = node(&run, "code").split("<details class=\"attempt\"").map(str::to_owned).collect();
    let [_, chosen, loser, red, rejected] = &candidates[..] else { panic!("{candidates:#?}") };
    assert_reads(
        chosen,
        &["landed Attempt 2, candidate 2", "I am 2.2", "+2.2", "Looks right.", "The second is neater."],
    );
    assert_reads(
        loser,
        &["not chosen Attempt 2, candidate 1", "The reviewer was asked", "I am 2.1", "not landed", "+2.1"],
    );
    assert_reads(red, &["refused Attempt 1, candidate 1", "tests/app.sh is red", "I am 1.1", "+broken"]);
    assert_reads(
        rejected,
        &["refused Attempt 1, candidate 2", "new.txt:1", "I am 1.2", "did not approve", "VERDICT: reject"],
    );
    // The prompt of a retry is more than the manifest's text: it has the findings of the attempt before.
    assert_reads(loser, &["The prompt", "Do code.", "tests/app.sh is red"]);
    assert_contains(&follow(&run, loser, "prompt"), "tests/app.sh is red");
}

#[test]
fn an_agents_turns_are_on_the_page() {
    let project = project_with("claude", "success", "echo hello > hello.txt");

    let run = project.run(&["@claude"], &[], 0);

    let turns = between(&node(&run, "claude"), "class=\"turns\"", &["</details>"]);
    assert_reads(&turns, &["tool", "hello.txt", "said", "Created hello.txt."]);
}

#[test]
fn a_long_call_keeps_its_first_and_last_turns_and_links_to_all() {
    let step = r#"{"type": "assistant", "message": {"content": [{"type": "tool_use", "name": "Bash", "input": {"command": "<step %g>"}}]}}"#;
    let project = project_with("claude", "success", &format!("touch a; seq -f '{step}' 2000"));

    let run = project.run(&["@claude"], &[], 0);

    let markup = node(&run, "claude");
    assert_reads(&markup, &["Bash <step 1>", "Not on this page: ", " turns. See all the turns", "Bash <step 2000>"]);
    assert!(!markup.contains("step 1000&gt;") && !markup.contains("<step"));
    assert_contains(&follow(&run, &markup, "all the turns"), "<step 1000>");
}

#[test]
fn a_node_that_did_not_run_says_why_and_what_to_do() {
    let project = Project::new();
    let nodes = [
        "id: broken, command: exit 1",
        "id: next, command: 'true', depends_on: [broken]",
        "id: last, command: 'true', depends_on: [next]",
        "id: unneeded, command: 'true', when: echo not today; exit 1",
        "id: remedy, command: 'true', run_if: failure, depends_on: [unneeded]",
        "id: release, command: 'true', interactive: true",
        "id: announce, command: 'true', depends_on: [release]",
    ];

    let run = project.run(&nodes, &[], 1);

    let resume = format!("paraph run --resume {}", run.summary["run_id"].as_str().unwrap());
    assert_reads(&node(&run, "last"), &["It needs next,", "Mend what made broken fail.", &resume]);
    assert_reads(&node(&run, "unneeded"), &["Its when test exited with 1"]);
    assert_eq!(follow(&run, &node(&run, "unneeded"), "log of when"), "not today\n");
    assert_reads(&node(&run, "remedy"), &["no node that it depends on failed"]);
    assert_reads(&node(&run, "announce"), &["It starts after release"]);
    for markup in [heading(&run), node(&run, "release")] {
        assert_reads(&markup, &["approval", &format!("{resume} --approve release")]);
    }
}

#[test]
fn a_node_of_another_shard_says_so() {
    let project = Project::new();
    project.policy(TESTS_GATE, &[("a", "touch a"), ("b", "touch b")]);
    let run = project.run(&["@a", "@b"], &["--shard", "1/2"], 0);
    assert_reads(&node(&run, "b"), &["It is not part of shard 1/2."]);
}

#[test]
fn a_long_answer_is_whole_with_all_its_files_and_a_longer_one_says_what_is_left_out() {
    let project = Project::new();
    let files = "for n in $(seq 26); do echo $n > $PARAPH_OUT/file-$n.csv; done";
    let scripts = [("long", &*format!("seq -f 'Sentence %g.' 250; {files}")), ("longer", "seq -f 'Line %g.' 9000")];
    project.policy(TESTS_GATE, &scripts);

    let run = project.run(&["@long, produces: report", "@longer, produces: report"], &[], 0);

    let answers = section(&run, "Answers");
    let whole: Vec<String> = (1..=250).map(|number| format!("Sentence {number}.")).collect();
    assert_reads(&answers, &[&whole.join("\n"), "26 files", "Line 1.\n", "bytes left out here", "Line 9000."]);
    assert_eq!(answers.matches(" download=\"file-").count(), 26);
    assert_contains(&follow(&run, answers.split_once("Line 1.").unwrap().1, "the whole answer"), "Line 4500.");
}
