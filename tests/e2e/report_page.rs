//! What `report.html` does with characters that hide text, and with patches that did not land.

use std::fs;

use crate::support::{Project, Run, TESTS_GATE, assert_contains};

fn page(run: &Run) -> String {
    fs::read_to_string(run.evidence.join("report.html")).unwrap()
}

#[test]
fn control_and_bidirectional_characters_are_made_visible_in_every_section() {
    let project = Project::new();
    let script = r#"text=$(printf 'a\342\200\256b\033c\rd'); echo "said $text"; echo "$text" > greet.txt"#;
    project.policy(TESTS_GATE, &[("code", script)]);

    let page = page(&project.run(&["@code"], &["--goal", "goal a\u{2066}b"], 0));

    for part in ["goal a\u{fffd}b", "said a\u{fffd}b\u{fffd}cd", ">+a\u{fffd}b\u{fffd}cd<"] {
        assert_contains(&page, part);
    }
    assert!(!page.contains(['\u{202e}', '\u{2066}', '\x1b', '\r']));
}

#[test]
fn the_patch_that_landed_comes_first_and_each_other_candidate_follows_once() {
    let project = Project::new();
    let script = "if [ $PARAPH_ATTEMPT$PARAPH_CANDIDATE = 22 ]; then word=one; else word=broken; fi
                  echo $word $PARAPH_ATTEMPT.$PARAPH_CANDIDATE > app.txt";
    project.policy(TESTS_GATE, &[("code", script)]);

    let page = page(&project.run(&["@code, best_of: 2"], &[], 0));

    let added_lines: Vec<&str> = page.split(">+").skip(1).map(|rest| rest.split('<').next().unwrap()).collect();
    assert_eq!(added_lines, ["one 2.2", "broken 1.1", "broken 1.2", "broken 2.1"]);
    assert_eq!(page.matches(">not landed<").count(), 3);
}
