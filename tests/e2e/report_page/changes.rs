//! What will be merged, and the characters that could hide some of it.

use super::*;

#[test]
fn every_file_that_will_be_merged_is_listed_with_its_lines() {
    let project = Project::new();
    project.commit(&[("old.txt", "gone\n"), ("long.txt", "1\n2\n3\n4\n5\n6\n7\n8\n")]);
    let first = r"rm old.txt; sed -i s/8/eight/ long.txt; printf '\0' > logo.bin; echo 'Subject: Tidy up'";
    let second = "mkdir 'a b'; echo '-- x' > 'a b/é.txt'; chmod +x app.txt";
    project.policy(TESTS_GATE, &[("first", first), ("second", second), ("bad", "echo two > app.txt; touch bad.txt")]);

    let run = project.run(&["@first", "@second", "@bad, max_attempts: 1"], &[], 1);

    let changes = section(&run, "Changes");
    let files = [
        "5 files · +2 −2",
        &format!("git merge {}", run.summary["result"]["branch"].as_str().unwrap()),
        "added a b/é.txt +1 −0",
        "changed app.txt +0 −0 · new mode",
        "added logo.bin binary",
        "changed long.txt +1 −1",
        "deleted old.txt +0 −1",
        "first Tidy up",
    ];
    assert_reads(&changes, &files);
    assert_contains(&changes, "data-line=\"8\">+eight<");
    assert_contains(&follow(&run, &changes, "changes.patch"), "+eight");
    assert!(!changes.contains("bad.txt"));
    assert_reads(&node(&run, "bad"), &["not landed", "bad.txt"]);
}

#[test]
fn line_endings_and_characters_that_cannot_be_seen_are_marked() {
    let project = Project::new();
    project.commit(&[("ends.txt", "a\n"), ("spaces.txt", "a b\n"), ("windows.txt", "a\r\n")]);
    let script = r"printf 'a\r\n' > ends.txt; printf 'root\342\200\213\n' > hidden.txt; echo 'a b ' > spaces.txt
                   printf 'b\r\n' > windows.txt; touch $(printf 'z\342\200\213')";
    project.policy(TESTS_GATE, &[("code", script)]);

    let changes = section(&project.run(&["@code"], &[], 0), "Changes");

    let cautions = [
        "ends.txt +1 −1 line endings change",
        "hidden.txt +1 −0 invisible characters",
        "spaces.txt +1 −1 only white space",
        "windows.txt +1 −1@@",
    ];
    assert_reads(&changes, &cautions);
    for marked in [">+a<mark>CR</mark><", ">+root<mark>U+200B</mark><", "<b>z<mark>U+200B</mark></b>"] {
        assert_contains(&changes, marked);
    }
}

#[test]
fn control_and_bidirectional_characters_are_made_visible_in_every_section() {
    let project = Project::new();
    let script = r#"text=$(printf 'a\342\200\256b\007c\rd'); echo "said $text"; echo "$text" > greet.txt"#;
    project.policy(TESTS_GATE, &[("code", script)]);

    let page = page(&project.run(&["@code"], &["--goal", "goal a\u{2066}b"], 0));

    let marked = "a<mark>U+202E</mark>b<mark>U+0007</mark>c<mark>CR</mark>d";
    for part in ["goal a\u{fffd}b", &format!("said {marked}"), &format!(">+{marked}<")] {
        assert_contains(&page, part);
    }
    assert!(!page.contains(['\u{202e}', '\u{2066}', '\x07', '\r']));
}
